//! Pings one broker, and while it is late, tries whether its kernel accepts a TCP connect in time.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::net::TcpStream;

use super::{LONG_BACKOFF, Prober, State, now};
use crate::kafka::protocol::{ProtocolError, SocketOptions, Timing};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::measure::diagnose::probes::transfers::within;
use crate::model::{Address, Seconds, Seen};
use crate::system::clock::{self, Instant, sleep, sleep_until};
use crate::system::limits::Exhausted;

/// Long enough that a ping outlasts a pause, and so measures it.
const PING_TIMEOUT: Duration = Duration::from_secs(60);
/// The network is checked once two pings in a row take twice the fastest and this much more.
const LATE: Duration = Duration::from_millis(10);
/// Also the shortest time between two attempts to connect.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(990);
/// The time between handshakes doubles from this on, since a stopped broker's queue of new
/// connections must not fill up with ours.
const FIRST_HANDSHAKE_INTERVAL: Duration = Duration::from_secs(1);
/// After so many failed handshakes the connection is given up. TCP would try its ping again ever more
/// seldom, and so miss the end of the outage.
const MAX_FAILED_HANDSHAKES: u32 = 2;

impl Prober {
    pub(super) async fn ping(&self) {
        // While it is cut off: the address that it advertises, and what that resolved to.
        let mut silent_address = None;
        let mut refused_at: Option<Instant> = None;
        loop {
            let attempted = Instant::now();
            let mut sent = now();
            let pings = self.ping_until_failure(&mut sent, &mut silent_address);
            let Err(why) = self.limiter.while_allowed(Use::WatchPings, pings).await;
            self.state.set(State::Disconnected);
            // Other failures are no fault of the broker's, and the diagnoses report them.
            if matches!(why, ProtocolError::Released) {
                sleep(HANDSHAKE_TIMEOUT).await;
            } else if why.is_transient() {
                self.send(sent, Seen::Failed(why.to_string()));
                sleep_until(attempted + HANDSHAKE_TIMEOUT).await;
            } else {
                // A broker that is just starting may refuse once.
                let is_again = refused_at
                    .replace(Instant::now())
                    .is_some_and(|at| at.elapsed() < 2 * LONG_BACKOFF);
                sleep(if is_again { LONG_BACKOFF } else { HANDSHAKE_TIMEOUT }).await;
            }
        }
    }

    /// `sent` is set to the time of each ping.
    async fn ping_until_failure(
        &self,
        sent: &mut Seconds,
        silent_address: &mut Option<(Address, SocketAddr)>,
    ) -> Result<Infallible, ProtocolError> {
        let advertised = self.address().await;
        // A bare handshake has a shorter timeout than a login, and so sees sooner that the network is back.
        if let Some((_, address)) =
            silent_address.as_ref().filter(|(known, _)| *known == advertised)
            && let _turn = self.limiter.turn(Use::WatchPings).await
            && clock::timeout(HANDSHAKE_TIMEOUT, TcpStream::connect(*address)).await.is_none()
        {
            return Err(ProtocolError::ConnectTimeout(Duration::from_secs(1)));
        }
        *silent_address = None;
        let mut connection = self.connect(Use::WatchPings, SocketOptions::default()).await?;
        let address = connection.peer_addr()?;
        let mut fastest = PING_TIMEOUT;
        let mut was_late = false;
        loop {
            // The broker would hold the next ping back for a quota.
            sleep(connection.throttle_left().unwrap_or_default()).await;
            within(PING_TIMEOUT, connection.renew_login()).await?;
            let before = connection.tcp_info();
            let next = Instant::now() + self.shared.interval();
            *sent = now();
            let timing = self.response(&mut connection, *sent, address, fastest).await;
            if self.state.get() == State::CutOff && timing.is_err() {
                *silent_address = Some((advertised.clone(), address));
            }
            let Timing { total, spans_pause, .. } = timing?;
            let has_waited = total > self.shared.interval();
            // Across a pause of our own the time is too short, but a long one was long all the same.
            if !spans_pause || has_waited {
                let packets =
                    connection.tcp_info().zip(before).map(|(now, then)| now.sent_since(then));
                let retransmitted = packets.is_some_and(|packets| packets.retransmitted > 0);
                self.send(*sent, Seen::Ping { time: total.into(), retransmitted });
                fastest = fastest.min(total);
            }
            let is_late = total > 2 * fastest + LATE;
            let stays_late = is_late && (was_late || has_waited);
            self.state.set(if stays_late { State::Late(address) } else { State::Responding });
            was_late = is_late;
            sleep_until(next).await;
        }
    }

    /// Sends a ping, and tells at each interval that it is still waiting.
    async fn response(
        &self,
        connection: &mut Held,
        sent: Seconds,
        address: SocketAddr,
        fastest: Duration,
    ) -> Result<Timing, ProtocolError> {
        let started = Instant::now();
        let mut ping = pin!(within(PING_TIMEOUT, connection.ping()));
        loop {
            if let Some(timing) = clock::timeout(self.shared.interval(), &mut ping).await {
                return timing;
            }
            if self.state.get() == State::CutOff {
                return Err(ProtocolError::ConnectTimeout(Duration::from_secs(1)));
            }
            if started.elapsed() > 2 * fastest {
                self.state.set(State::Late(address));
            }
            self.send(sent, Seen::Waiting(started.elapsed().into()));
        }
    }

    pub(super) async fn check_network(&self) {
        let mut interval = FIRST_HANDSHAKE_INTERVAL;
        let mut last: Option<Instant> = None;
        let mut failures = 0;
        loop {
            sleep(self.shared.interval() / 2).await;
            let State::Late(address) = self.state.get() else {
                interval = FIRST_HANDSHAKE_INTERVAL;
                failures = 0;
                continue;
            };
            if last.is_some_and(|last| last.elapsed() < interval) {
                continue;
            }
            let turn = self.limiter.turn(Use::WatchHandshake);
            let Some(_turn) = clock::timeout(self.shared.interval(), turn).await else { continue };
            let (at, started, mark) = (now(), Instant::now(), clock::Mark::now());
            last = Some(started);
            let time = match clock::timeout(HANDSHAKE_TIMEOUT, TcpStream::connect(address)).await {
                Some(Err(error)) if Exhausted::of(&error).is_some() => continue,
                _ if mark.has_stood_still() => continue,
                Some(Ok(_)) => Some(started.elapsed().into()),
                Some(Err(_)) | None => None,
            };
            self.send(at, Seen::Handshake(time));
            failures = if time.is_some() { 0 } else { failures + 1 };
            interval = if time.is_some() {
                PING_TIMEOUT.min(2 * interval)
            } else {
                FIRST_HANDSHAKE_INTERVAL
            };
            if failures >= MAX_FAILED_HANDSHAKES && self.state.get() == State::Late(address) {
                self.state.set(State::CutOff);
            }
        }
    }
}
