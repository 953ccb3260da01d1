//! One flow: it is set up, pings, reads and uploads.

use std::io::ErrorKind;
use std::time::Duration;

use super::Sampler;
use crate::kafka::protocol::pace::CAP_PERIODS;
use crate::kafka::protocol::{Opening, ProtocolError, SocketOptions};
use crate::measure::diagnose::limiter::{DiskReader, FIRST_READ_BYTES, Held, Use};
use crate::measure::diagnose::probes::transfers::{self, within};
use crate::model::{Flow, Millis, Read, Setup, Transfers, Upload, lock};
use crate::system::clock::{self, Instant};

/// For each step. It outlasts one lost SYN, which is sent again after a second.
const TIMEOUT: Duration = Duration::from_millis(1500);
/// Ethernet's. On a path with jumbo frames, the same bytes would hold too few packets to count loss.
const MAX_SEGMENT: u32 = 1460;
/// Enough that the fastest is not one that was late by chance.
const PINGS: usize = 3;

impl Sampler<'_, '_> {
    /// The flow, and its connection if that is sound. `None` if it says nothing about the broker or
    /// the path.
    pub(super) async fn sample(
        &self,
        purpose: Use,
        source_port: u16,
    ) -> Option<(Flow, Option<Held>)> {
        let Self { context, broker, .. } = self;
        let turn = context.limiter(broker.id).turn_or_yield(purpose).await.ok()?;
        let mark = clock::Mark::now();
        let mut flow = Flow {
            broker: broker.id,
            source_port,
            at_s: context.since_start(Instant::now()),
            setup: Setup::default(),
            ping: None,
            rtt: None,
            window_scaling: None,
            broker_window: None,
            read: None,
            upload: None,
            problem: None,
            repeats: Vec::new(),
        };
        let socket = SocketOptions {
            source_port: Some(source_port),
            max_segment: Some(MAX_SEGMENT),
            receive_buffer: None,
        };
        let mut opening = Opening::default();
        let opened =
            turn.open(context.settings, &broker.address, TIMEOUT, socket, &mut opening).await;
        flow.setup = opening.times;
        context.with_broker_stats(broker.id, |stats| {
            let known = stats.certificate_expires.into_iter();
            stats.certificate_expires = known.chain(opening.certificate_expires).min();
        });
        let measured = match opened {
            Ok(mut connection) => {
                let measured = self.measure(&mut connection, &mut flow).await;
                if self.pause_if_throttled(&connection) {
                    return None;
                }
                measured.map(|()| connection)
            }
            Err(why) => Err(why),
        };
        let connection = match measured {
            Ok(connection) => Some(connection),
            Err(ProtocolError::Connect(error))
                if [ErrorKind::AddrInUse, ErrorKind::AddrNotAvailable].contains(&error.kind()) =>
            {
                return None;
            }
            // The resolver is this host's.
            Err(ProtocolError::Resolve(_)) => return None,
            Err(ProtocolError::Released) => return None,
            Err(why) if why.is_transient() => {
                flow.problem = Some(why.to_string());
                None
            }
            // Many refused logins could lock the user out.
            Err(why) => {
                context.note(broker.id, context.problem(broker, &why)?);
                self.paused_until.set(Instant::now() + 2 * context.experiment.duration);
                return None;
            }
        };
        (!mark.has_stood_still()).then_some((flow, connection))
    }

    /// Another read and upload on the connection of the flow at `index`. Returns whether the
    /// connection is of further use.
    pub(super) async fn repeat(&self, connection: &mut Held, index: usize) -> bool {
        let mark = clock::Mark::now();
        let mut transfers = Transfers { read: None, upload: None };
        let ended: Result<(), ProtocolError> = async {
            transfers.read = self.read(connection).await?;
            transfers.upload = self.upload(connection).await?;
            Ok(())
        }
        .await;
        if self.pause_if_throttled(connection) || mark.has_stood_still() {
            return false;
        }
        let flow = &mut lock(&self.context.results).flows[index];
        flow.repeats.push(transfers);
        let problem = ended.as_ref().err().filter(|why| why.is_transient());
        flow.problem = problem.map(ToString::to_string);
        ended.is_ok()
    }

    fn pause_if_throttled(&self, connection: &Held) -> bool {
        let left = connection.throttle_left();
        left.inspect(|&left| self.paused_until.set(Instant::now() + left)).is_some()
    }

    /// It ends early once the broker throttles the connection.
    async fn measure(&self, connection: &mut Held, flow: &mut Flow) -> Result<(), ProtocolError> {
        for _ in 0..PINGS {
            if connection.throttle_left().is_some() {
                return Ok(());
            }
            let time = Millis::from(within(TIMEOUT, connection.ping()).await?.total);
            flow.ping = Some(flow.ping.map_or(time, |fastest| fastest.min(time)));
        }
        flow.read = self.read(connection).await?;
        flow.upload = match self.upload(connection).await {
            // A proxy or another server may take no padding.
            Err(
                ProtocolError::Lost(_) | ProtocolError::Malformed(_) | ProtocolError::Refused(_),
            ) if self.takes_padding.get().is_none() => {
                self.takes_padding.set(Some(false));
                None
            }
            upload => upload?,
        };
        let info = connection.tcp_info();
        flow.rtt = info.map(|info| info.min_rtt.into());
        flow.window_scaling = info.map(|info| info.window_scaling);
        flow.broker_window = info.map(|info| info.peer_window);
        Ok(())
    }

    async fn read(&self, connection: &mut Held) -> Result<Option<Read>, ProtocolError> {
        let Self { context, broker, .. } = *self;
        let (wanted, expected) = (context.experiment.flow_bytes(), self.read_bytes.get());
        let left_by_quota = context.limiter(broker.id).read_rate();
        let Some(records) = self.records.filter(|_| {
            connection.throttle_left().is_none()
                && left_by_quota.is_none_or(|rate| rate >= context.experiment.max_rate as f64)
                && transfers::try_take(&context.allowances(broker.id).reads, expected as f64)
        }) else {
            return Ok(None);
        };
        let mut allowed = expected;
        let mut read = async |bytes, may_be_cold| {
            let allowed = std::mem::take(&mut allowed);
            records.read(context, connection, bytes, allowed, may_be_cold, TIMEOUT).await
        };
        let cached = records.bytes(context).min(wanted);
        if cached == wanted || cached > 0 && !records.may_be_cold(context) {
            let timing = read(cached, false).await?;
            self.read_bytes.set(timing.map_or(expected, |timing| timing.bytes));
            return Ok(timing.map(transfers::saved));
        }
        if !records.may_be_cold(context) {
            return Ok(None);
        }
        let _turn = context.limiter(broker.id).disk_turn(DiskReader::NetworkChecks).await;
        // The records may come from a slow disk, so each of these reads adds only a little.
        while records.bytes(context) < wanted && records.may_be_cold(context) {
            let bytes = (2 * records.bytes(context)).max(FIRST_READ_BYTES).min(wanted);
            // The kernel has read ahead for the earlier ones, which may have used up a cap on the disk.
            if bytes > 2 * FIRST_READ_BYTES {
                clock::sleep(CAP_PERIODS).await;
            }
            let Some(timing) = read(bytes, true).await? else { break };
            self.read_bytes.set(timing.bytes);
        }
        Ok(None)
    }

    async fn upload(&self, connection: &mut Held) -> Result<Option<Upload>, ProtocolError> {
        let bytes = self.context.experiment.flow_bytes();
        let allowance = &self.context.allowances(self.broker.id).padding;
        if !connection.can_pad()
            || self.takes_padding.get() == Some(false)
            || connection.throttle_left().is_some()
            || !transfers::try_take(allowance, bytes.into())
        {
            return Ok(None);
        }
        let before = connection.tcp_info();
        let total = within(TIMEOUT, connection.padded_ping(bytes)).await?.total.into();
        self.takes_padding.set(Some(true));
        if connection.throttle_left().is_some() {
            return Ok(None);
        }
        // By its response, the broker's kernel has reported all that it got twice.
        within(TIMEOUT, connection.ping()).await?;
        let packets =
            before.zip(connection.tcp_info()).map(|(before, after)| after.sent_since(before));
        if packets.is_some_and(|packets| packets.lost() > 0) {
            self.lossy_uploads.update(|count| count + 1);
        }
        Ok(Some(Upload { bytes, total, packets }))
    }
}
