//! A connection that the limiter has admitted, and which tells it what the broker responds.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::connections::Ticket;
use super::{BrokerLimiter, Use};
use crate::kafka::config::Settings;
use crate::kafka::protocol::{Connection, Opening, ProtocolError, SocketOptions, Timing, fetch};
use crate::model::{Address, ClientLimit};
use crate::system::clock::{self, Instant};
use crate::system::stop::Stop;

/// A spare connection gets this long, beyond twice what the one before it took.
const SPARE_TIMEOUT: Duration = Duration::from_millis(200);

/// The right to open one connection, and its place among the broker's until this is dropped.
pub struct Turn {
    limiter: BrokerLimiter,
    ticket: Ticket,
    recall: Stop,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.limiter.state().connections.close(self.ticket);
    }
}

impl Turn {
    pub(super) fn ask(limiter: &BrokerLimiter, purpose: Use) -> Self {
        let connections = &mut limiter.state().connections;
        let (ticket, recall) = (connections.ask(purpose), connections.recall_of(purpose));
        Self { limiter: limiter.clone(), ticket, recall }
    }

    pub(super) fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// As [`Connection::open_with`]. It fails with [`ProtocolError::Released`] where it has met a limit.
    pub async fn open(
        self,
        settings: &Settings,
        address: &Address,
        timeout: Duration,
        socket: SocketOptions,
        opening: &mut Opening,
    ) -> Result<Held, ProtocolError> {
        let started = Instant::now();
        let connection = self.try_open(settings, address, timeout, socket, opening, 0).await?;
        let wait = opening.times.tls.or(opening.times.first_request).unwrap_or_default();
        let may_be_delayed =
            self.limiter.state().connections.note_served(wait.seconds().duration(), Instant::now());
        let mut held = Held { connection, turn: self };
        if may_be_delayed && held.is_sound(wait.seconds().duration() / 2).await? {
            let sign = ClientLimit::Delay { ms: wait };
            held.turn.limiter.state().connections.slow_down(sign, Instant::now());
        } else if held.turn.limiter.state().connections.needs_spare(Instant::now()) {
            held.turn.try_spare(settings, address, SPARE_TIMEOUT + 2 * started.elapsed()).await?;
        }
        held.turn.limiter.state().connections.note_open(held.turn.ticket);
        Ok(held)
    }

    /// The same, for a probe that does not time the steps.
    pub async fn connect(
        self,
        settings: &Settings,
        address: &Address,
        timeout: Duration,
        socket: SocketOptions,
    ) -> Result<Held, ProtocolError> {
        self.open(settings, address, timeout, socket, &mut Opening::default()).await
    }

    /// `also_served` are our connections that the broker has served and that are not yet open.
    async fn try_open(
        &self,
        settings: &Settings,
        address: &Address,
        timeout: Duration,
        socket: SocketOptions,
        opening: &mut Opening,
        also_served: usize,
    ) -> Result<Connection, ProtocolError> {
        let connected = Cell::new(None);
        let on_connect = || {
            connected.set(Some(Instant::now()));
            self.limiter.state().connections.note_connected(self.ticket, Instant::now());
        };
        let opened =
            Connection::open_watched(settings, address, timeout, socket, opening, on_connect).await;
        let Err(why) = opened else { return opened };
        let (connections, now) = (&mut self.limiter.state().connections, Instant::now());
        let is_limit = match (&why, connected.get()) {
            (ProtocolError::Hangup(_), _) => connections.note_refusal(also_served, now),
            (ProtocolError::Timeout(_), Some(at)) if opening.times.first_request.is_none() => {
                connections.note_unserved(also_served, at, now)
            }
            (ProtocolError::TooManyLogins, _) => {
                connections.slow_down(ClientLimit::LoginRate, now);
                true
            }
            _ => false,
        };
        Err(if is_limit { ProtocolError::Released } else { why })
    }

    /// Opens one more connection and closes it at once. If that is refused, ours has taken the last
    /// place, and the limiter takes back what it has to.
    async fn try_spare(
        &self,
        settings: &Settings,
        address: &Address,
        timeout: Duration,
    ) -> Result<(), ProtocolError> {
        const TRIES: usize = 2;
        for _ in 0..TRIES {
            self.limiter.state().connections.charge(Instant::now());
            let (socket, opening) = (SocketOptions::default(), &mut Opening::default());
            match self.try_open(settings, address, timeout, socket, opening, 1).await {
                Ok(_) => self.limiter.state().connections.note_spare(),
                Err(ProtocolError::Timeout(_)) => continue,
                Err(why @ ProtocolError::Exhausted(_)) => return Err(why),
                Err(_) => {}
            }
            break;
        }
        Ok(())
    }
}

pub struct Held {
    connection: Connection,
    turn: Turn,
}

impl Held {
    /// For a holder that does not run [while it is allowed](BrokerLimiter::while_allowed).
    pub fn is_wanted_back(&self) -> bool {
        self.turn.recall.is_raised()
    }

    /// For a holder that sends requests of its own. It must keep the turn as long as the connection.
    pub fn into_parts(self) -> (Connection, Turn) {
        (self.connection, self.turn)
    }

    /// Whether it has lost no packet, and responds `within` that time. Then only its start was slow.
    async fn is_sound(&mut self, within: Duration) -> Result<bool, ProtocolError> {
        const TIMEOUT: Duration = Duration::from_millis(1500);
        let ping = clock::timeout(TIMEOUT, self.ping()).await;
        let is_quick = ping.ok_or(ProtocolError::Timeout(TIMEOUT))??.total < within;
        let has_lost =
            self.tcp_info().is_some_and(|info| info.sent.retransmitted + info.out_of_order > 0);
        Ok(is_quick && !has_lost)
    }

    /// As [`Connection::ping`]. Only a quota on the broker's time throttles it.
    pub async fn ping(&mut self) -> Result<Timing, ProtocolError> {
        let timing = self.connection.ping().await?;
        let state = &mut *self.turn.limiter.state();
        state.connections.note_response(timing.total, Instant::now());
        if self.connection.throttle_left().is_some() {
            state.quota.note_throttled_ping(Instant::now());
            state.connections.keep_essentials();
        }
        Ok(timing)
    }

    /// As [`Connection::finish_fetch`].
    pub async fn finish_fetch(
        &mut self,
        begun: fetch::Begun,
        is_paced: bool,
    ) -> Result<fetch::Response<'_>, ProtocolError> {
        let response = self.connection.finish_fetch(begun, is_paced).await?;
        let (state, now) = (&mut *self.turn.limiter.state(), Instant::now());
        state.connections.note_response(begun.timing.total, now);
        state.quota.note_read(begun.size as u64, !response.throttle.is_zero(), now);
        Ok(response)
    }

    /// As [`Connection::fetch`].
    pub async fn fetch(
        &mut self,
        from: &[fetch::Position<'_>],
        options: fetch::Options,
    ) -> Result<(Timing, fetch::Response<'_>), ProtocolError> {
        let begun = self.begin_fetch(from.iter().copied(), options, None).await?;
        Ok((begun.timing, self.finish_fetch(begun, false).await?))
    }
}

impl Deref for Held {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}
