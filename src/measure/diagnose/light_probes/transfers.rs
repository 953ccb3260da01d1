//! Sends one broker padding and reads cached records from it in turn, in small packets, to see loss.

use std::convert::Infallible;
use std::time::Duration;

use super::{LONG_BACKOFF, Prober, State, now};
use crate::kafka::protocol::{ProtocolError, SocketOptions, Timing};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::measure::diagnose::plan::Target;
use crate::measure::diagnose::probes::transfers::{read_cached, saved, within};
use crate::model::{Seen, SentPackets, Upload, lock};
use crate::system::clock::{Instant, sleep, sleep_until};

/// The smallest that every IPv4 host takes. It makes 46 packets of one transfer.
const MAX_SEGMENT: u32 = 536;
const BYTES: u32 = 24 << 10;
/// Of what a quota leaves to us, until the next diagnosis has planned with it.
const SHARE_OF_QUOTA: f64 = 0.05;
const TIMEOUT: Duration = Duration::from_secs(15);
const BACKOFF: Duration = Duration::from_secs(2);
/// Records this near the end of a log are cached, and are the last to be deleted or moved.
const MAX_FROM_END: i64 = 2000;

/// What has been read on one connection.
struct Reads {
    /// The last target, and whether it gave records. One that did not is left alone.
    last: Option<(Target, bool)>,
    /// A batch comes whole, so a large one has to be waited off.
    not_before: Instant,
}

#[derive(Default)]
struct Uploads {
    has_succeeded: bool,
    failures: u64,
}

impl Uploads {
    /// A proxy or another server may take no padding. One failure may be any broken connection.
    fn are_refused(&self) -> bool {
        !self.has_succeeded && self.failures >= 2
    }
}

impl Prober {
    pub(super) async fn transfer(&self) {
        let mut uploads = Uploads::default();
        loop {
            // A broker in trouble gets no more connections than the pings need.
            while self.state.get() != State::Responding {
                sleep(self.shared.interval() / 2).await;
            }
            let transfers = self.transfer_until_failure(&mut uploads);
            let Err(why) = self.limiter.while_allowed(Use::WatchTransfers, transfers).await;
            sleep(if why.is_transient() { BACKOFF } else { LONG_BACKOFF }).await;
        }
    }

    async fn transfer_until_failure(
        &self,
        uploads: &mut Uploads,
    ) -> Result<Infallible, ProtocolError> {
        let socket = SocketOptions { max_segment: Some(MAX_SEGMENT), ..SocketOptions::default() };
        let mut connection = self.connect(Use::WatchTransfers, socket).await?;
        let mut reads = Reads { last: None, not_before: Instant::now() };
        loop {
            let interval = self.shared.interval();
            let rate = lock(&self.shared.plan).rate;
            let bytes = BYTES.min((2.0 * interval.as_secs_f64() * rate) as u32);
            let next = self.wait_for_turn(&mut connection, Instant::now()).await?;
            let (sent, before) = (now(), connection.tcp_info());
            let mut upload = None;
            if connection.can_pad() && !uploads.are_refused() {
                let timing = within(TIMEOUT, connection.padded_ping(bytes)).await;
                match timing {
                    Ok(_) => uploads.has_succeeded = true,
                    Err(ProtocolError::Timeout(_)) => {}
                    Err(_) => uploads.failures += 1,
                }
                upload = Some(timing?).filter(|timing| !timing.spans_pause);
            }
            let after = connection.tcp_info();

            let next = self.wait_for_turn(&mut connection, next).await?;
            let read_at = now();
            let read = self.read(&mut connection, &mut reads, bytes, rate).await?;
            let info = connection.tcp_info();
            if let Some(timing) = upload {
                // Only by the next response has the broker's kernel reported all that it got twice.
                let packets = before.zip(after).zip(info).map(|((before, after), now)| {
                    let duplicates = now.sent_since(before).duplicates;
                    SentPackets { duplicates, ..after.sent_since(before) }
                });
                self.send(
                    sent,
                    Seen::Upload(Upload { bytes, total: timing.total.into(), packets }),
                );
            }
            if let Some(timing) = read.filter(|timing| !timing.spans_pause) {
                self.send(read_at, Seen::Read(saved(timing), info.map(|info| info.min_rtt.into())));
            }
            sleep_until(next).await;
        }
    }

    /// Waits until `due`, and for a quota or a login. Returns when the request after this one is due.
    async fn wait_for_turn(
        &self,
        connection: &mut Held,
        due: Instant,
    ) -> Result<Instant, ProtocolError> {
        sleep(due.remaining().max(connection.throttle_left().unwrap_or_default())).await;
        within(TIMEOUT, connection.renew_login()).await?;
        Ok(Instant::now() + self.shared.interval())
    }

    /// `None` unless it was a read of cached records. With nothing to read, it pings.
    async fn read(
        &self,
        connection: &mut Held,
        reads: &mut Reads,
        bytes: u32,
        rate: f64,
    ) -> Result<Option<Timing>, ProtocolError> {
        let target =
            lock(&self.shared.plan).brokers.get(&self.broker).and_then(|it| it.target.clone());
        let gave_records = reads
            .last
            .as_ref()
            .filter(|(last, _)| Some(last) == target.as_ref())
            .map(|(_, gave)| *gave);
        // The first read of a target may come from the disk, and bring a large batch.
        let may_read = gave_records
            .unwrap_or_else(|| self.limiter.cold_reads(|disks| disks.have_kept_up()))
            && reads.not_before.remaining().is_zero();
        let Some(target) = target.filter(|_| may_read) else {
            return within(TIMEOUT, connection.ping()).await.map(|_| None);
        };
        let offset = (target.offsets.end - MAX_FROM_END).max(target.offsets.start);
        let may_be_cold = gave_records.is_none();
        let read =
            read_cached(connection, self.broker, &target, offset, bytes, may_be_cold, TIMEOUT)
                .await?;
        let rate = self.limiter.read_rate().map_or(rate, |left| rate.min(left * SHARE_OF_QUOTA));
        reads.not_before =
            read.timing.sent + Duration::from_secs_f64(read.timing.bytes as f64 / rate);
        reads.last = Some((target, read.has_records));
        Ok(read.sample().filter(|_| !may_be_cold))
    }
}
