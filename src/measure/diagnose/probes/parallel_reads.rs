//! Reads cached records on several connections at once, where one is too slow to show the link.
//!
//! A broker that uses BBR spreads each window over a round trip, so from afar any link seems slow. But it paces
//! each connection by itself.

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::Mutex;

use super::cached_records::CachedRecords;
use super::{BACKOFF, Context, REQUEST_TIMEOUT, flows, transfers};
use crate::kafka::protocol::pace::BUFFERED;
use crate::kafka::protocol::{Opening, ProtocolError, SocketOptions, read_jointly};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::model::{Broker, Millis, ParallelRead, Read, Round, lock, may_be_pace, quantile};
use crate::system::clock::{Instant, Mark, sleep, sleep_until};

pub const BROKERS_AT_ONCE: usize = 6;
/// By this share of the duration, the rounds have shown a rate.
const START_AT: f64 = 0.25;
/// Where connections are opened slowly, so many go to the flows first.
const FLOWS_FIRST: usize = 17;
/// On the last set of connections. The first two have a slow start, and some show no peak.
const READS: usize = 16;

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    async {
        sleep_until(context.recorder.origin() + context.experiment.duration.mul_f64(START_AT))
            .await;
        // The others are read too, as its peers.
        let is_needed = context.brokers.iter().any(|broker| seems_paced(context, broker));
        if !is_needed || context.experiment.close_look_duration.is_some() {
            return;
        }
        // One broker at a time, so that they do not compete for this host's link.
        let turn = Mutex::new(());
        let probe = async |broker: &&Broker| {
            if let Some(reader) = Reader::new(context, broker, &turn) {
                // What a failure says about the broker is left to the pings.
                let limiter = context.limiter(broker.id);
                let _ = limiter.while_allowed(Use::ParallelReads, reader.run()).await;
            }
        };
        stream::iter(&context.brokers).for_each_concurrent(BROKERS_AT_ONCE, probe).await;
    }
    .boxed_local()
}

fn far_round_trip(context: &Context<'_>, broker: &Broker) -> Option<Millis> {
    context.with_broker_stats(broker.id, |stats| stats.rtt).filter(|&rtt| rtt >= Round::FAR)
}

/// By its reads so far.
fn seems_paced(context: &Context<'_>, broker: &Broker) -> bool {
    let rtt = far_round_trip(context, broker);
    let results = lock(&context.results);
    let peaks = results.replica_times(broker.id).filter_map(|times| times.cached.peak_mib_per_s);
    let window = Round::SHORT_READ_BYTES.into();
    quantile(peaks, 0.5).zip(rtt).is_some_and(|(peak, rtt)| may_be_pace(peak, 1, window, rtt))
}

struct Reader<'a, 'b> {
    context: &'a Context<'b>,
    broker: &'a Broker,
    records: CachedRecords<'a>,
    /// On each connection.
    bytes: u32,
    rtt: Millis,
    turn: &'a Mutex<()>,
}

impl<'a, 'b> Reader<'a, 'b> {
    /// `None` for a broker that is near, holds no records, or limits its clients.
    fn new(context: &'a Context<'b>, broker: &'a Broker, turn: &'a Mutex<()>) -> Option<Self> {
        let experiment = context.experiment;
        let records = CachedRecords::on(broker.id, experiment)?;
        let bytes = experiment.flow_bytes().min(Round::SHORT_READ_BYTES);
        let rtt = far_round_trip(context, broker)?;
        experiment.limits_of(broker.id).is_empty().then_some(Self {
            context,
            broker,
            records,
            bytes,
            rtt,
            turn,
        })
    }

    /// The connections double while all their bytes pass within a round trip, and so leave no queue.
    async fn run(&self) -> Result<(), ProtocolError> {
        let Self { context, broker, records, bytes, .. } = *self;
        let flows =
            || lock(&context.results).flows.iter().filter(|it| it.broker == broker.id).count();
        // The flows also bring the records into the page cache.
        while records.bytes(context) < bytes
            || context.limiter(broker.id).is_ramping() && flows() < FLOWS_FIRST
        {
            sleep(BACKOFF / 4).await;
        }
        // A large batch would come whole on each connection.
        if records.bytes(context) as usize > BUFFERED {
            return Ok(());
        }
        let mut connections = vec![self.connect().await?, self.connect().await?];
        let mut left = READS;
        while left > 0 {
            let Read { bytes, peak_mib_per_s, .. } = self.read(&mut connections).await?;
            let fits = peak_mib_per_s.is_some_and(|peak| peak.time_for(bytes) <= self.rtt * 1.25);
            left -= 1;
            if fits && connections.len() < ParallelRead::MAX_CONNECTIONS {
                for _ in 0..connections.len() {
                    connections.push(self.connect().await?);
                }
                left = READS;
            }
        }
        Ok(())
    }

    async fn connect(&self) -> Result<Held, ProtocolError> {
        let Self { context, broker, .. } = *self;
        let turn = context.limiter(broker.id).turn_or_yield(Use::ParallelReads).await?;
        let (socket, mut opening) = (SocketOptions::default(), Opening::default());
        let connection = turn
            .open(context.settings, &broker.address, REQUEST_TIMEOUT, socket, &mut opening)
            .await?;
        sleep(flows::rest_after_handshake(opening.times).unwrap_or_default()).await;
        Ok(connection)
    }

    async fn read(&self, connections: &mut [Held]) -> Result<Read, ProtocolError> {
        let Self { context, broker, records, bytes, .. } = *self;
        for _ in 0..connections.len() {
            transfers::take(&context.allowances(broker.id).reads, bytes.into()).await;
        }
        let _turn = self.turn.lock().await;
        let (at_s, mark) = (context.since_start(Instant::now()), Mark::now());
        let read = async |connection: &mut Held| {
            let timing =
                records.read(context, connection, bytes, bytes.into(), false, REQUEST_TIMEOUT);
            timing.await?.map(transfers::saved).ok_or(ProtocolError::Released)
        };
        let (reads, peak) = read_jointly(connections, read).await?;
        let read = Read {
            bytes: reads.iter().map(|read| read.bytes).sum(),
            first_byte: reads
                .iter()
                .map(|read| read.first_byte)
                .reduce(Millis::min)
                .unwrap_or_default(),
            total: reads.iter().map(|read| read.total).reduce(Millis::max).unwrap_or_default(),
            peak_mib_per_s: peak.filter(|_| !mark.has_stood_still()).map(transfers::saved_rate),
            ..Read::default()
        };
        let connections = connections.len() as u32;
        lock(&context.results).parallel_reads.push(ParallelRead {
            broker: broker.id,
            at_s,
            connections,
            read,
        });
        Ok(read)
    }
}
