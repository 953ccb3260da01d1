//! One broker's part in a round: a ping, a large read, a look-up elsewhere, the large one again,
//! and a small fetch.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::schedule::NextRound;
use crate::kafka::protocol::batch::{BatchError, Batches};
use crate::kafka::protocol::fetch::{self, Replica};
use crate::kafka::protocol::records::{self, CountRange, Counted, RecordCounter};
use crate::kafka::protocol::{ProtocolError, SocketOptions, Timing, error_problem};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::measure::diagnose::probes::{Context, REQUEST_TIMEOUT, transfers};
use crate::measure::{BrokerStats, Sample, SampleKind};
use crate::model::{
    BatchCount, Broker, Millis, Problem, ProblemKind, Read, ReplicaTimes, TopicPartition, lock,
};
use crate::system::clock::{self, Instant};

/// TCP may begin its slow start anew once a connection has been idle for a round trip and this long.
const IDLE_AFTER: Duration = Duration::from_millis(200);
/// A read of this size opens the window as far as a broker's default send buffer lets it.
const WARM_UP_BYTES: u32 = 256 << 10;
/// On a shorter round trip, a slow start takes less time than any disk.
const WARM_UP_FROM: Millis = Millis(0.1);

/// Why a broker gave no times in a round.
pub enum ProbeError {
    /// This replica does not hold the offset.
    OffsetMissing,
    NotLeader,
    /// It leads the partition, and its replica selector sends us to a follower.
    Redirected,
    Throttled(Duration),
    Failed(Problem),
    /// This process stood still, or this host has run out of something.
    OwnTrouble,
    /// The broker's limits leave no connection for the rounds.
    NoRoom,
}

/// A read that the broker has served, and so has in its page cache.
#[derive(Clone, PartialEq)]
struct Cached {
    id: TopicPartition,
    offset: i64,
    bytes: u32,
    replica: Replica,
}

pub struct Prober<'a, 'b> {
    context: &'a Context<'b>,
    broker: &'a Broker,
    /// The size of this round's large reads.
    read_bytes: u32,
    stats: Arc<Mutex<BrokerStats>>,
    connection: Option<Held>,
    counter: RecordCounter,
    /// The way of asking in which this broker last served a read.
    as_follower: Replica,
    /// Its latest reads in two partitions, the newer first.
    cached: Vec<Cached>,
    /// When the first of those ended, if that was on this connection.
    carried_at: Option<Instant>,
    /// Those of the last read.
    batches: BatchCount,
    /// Read in this round.
    bytes: u64,
    /// What a round may read without a wait.
    allowance: u64,
    /// The part of `bytes` beyond the round's allowance that has been waited for already.
    waited_for: u64,
}

impl<'a, 'b> Prober<'a, 'b> {
    pub fn new(context: &'a Context<'b>, broker: &'a Broker) -> Self {
        Self {
            context,
            broker,
            read_bytes: 0,
            stats: context.recorder.stats(broker.id),
            connection: None,
            counter: RecordCounter::new(false),
            as_follower: Replica::Follower,
            cached: Vec::new(),
            carried_at: None,
            batches: BatchCount::default(),
            bytes: 0,
            allowance: 3 * u64::from(context.experiment.read_bytes()),
            waited_for: 0,
        }
    }

    /// The bytes read since the last call.
    pub fn take_bytes(&mut self) -> u64 {
        self.waited_for = 0;
        std::mem::take(&mut self.bytes)
    }

    pub fn close_if_wanted_back(&mut self) {
        self.connection.take_if(|connection| connection.is_wanted_back());
    }

    /// Goes on with another connection.
    pub fn replace(&mut self, connection: Held) {
        self.connection = Some(connection);
        self.carried_at = None;
    }

    /// Connects, unless it is connected.
    pub async fn connect(&mut self) -> Result<(), ProbeError> {
        if self.connection.is_none() {
            let Self { context, broker, .. } = *self;
            let limiter = context.limiter(broker.id);
            // The other brokers' rounds wait meanwhile.
            if !limiter.has_room(Use::Rounds, Duration::ZERO) {
                return Err(ProbeError::NoRoom);
            }
            let turn = clock::timeout(REQUEST_TIMEOUT, limiter.turn(Use::Rounds)).await;
            let start = Instant::now();
            let turn = turn.ok_or(ProbeError::NoRoom)?;
            let opened = turn
                .connect(
                    context.settings,
                    &broker.address,
                    REQUEST_TIMEOUT,
                    SocketOptions::default(),
                )
                .await;
            let connection = opened.map_err(|why| self.failed(&why))?;
            self.replace(connection);
            self.close_if_wanted_back();
            let waits = &mut lock(&self.stats).waits;
            waits.connections += 1;
            waits.connect_s += start.elapsed().into();
        }
        self.connection.as_ref().map(drop).ok_or(ProbeError::NoRoom)
    }

    /// Returns its times in the `round`, and the offset after its large read. `row` is the replica's row
    /// in the result.
    pub async fn probe(
        &mut self,
        id: &TopicPartition,
        round: &NextRound,
        row: usize,
    ) -> Result<(ReplicaTimes, i64), ProbeError> {
        self.connect().await?;
        self.read_bytes = round.bytes;
        let from = fetch::Position { id, offset: round.offset, leader_epoch: -1 };
        let is_warm = self.warm_up().await?;
        let at_s = self.context.since_start(Instant::now());
        let ping = self.ping().await?;
        let (first, replica, next_offset) = self.first_read(from, row).await?;
        if self.context.experiment.targets[round.target].leader == Some(self.broker.id) {
            self.context.with_broker_stats(self.broker.id, |stats| {
                stats.profile.get_or_insert_default().batches.add(self.batches);
            });
        }
        // A batch that fills the first read by itself is no small read.
        let second = match round.second.filter(|_| first.bytes < 2 * u64::from(round.bytes)) {
            Some(offset) => self.look_up(fetch::Position { offset, ..from }, replica, row).await?,
            None => None,
        };
        // The small fetch comes last, or it would bring the first read's bytes into the cache.
        let (cached, _) = self.read(&[from], self.read_bytes, replica, row).await?;
        self.carried_at = Some(Instant::now());
        let (small_fetch, _) = self.read(&[from], 1, replica, row).await?;
        self.cached.retain(|other| other.id != *id);
        let bytes = round.bytes;
        self.cached.insert(0, Cached { id: id.clone(), offset: round.offset, bytes, replica });
        self.cached.truncate(2);
        let (broker, small_fetch) = (self.broker.id, small_fetch.total);
        let times =
            ReplicaTimes { broker, at_s, ping, first, second, cached, small_fetch, is_warm };
        Ok((times, next_offset))
    }

    /// Repeats a recent read on a connection that has been idle, or the first read alone would have a
    /// slow start, and that would pass for the disk's time. Returns whether the window is surely open.
    async fn warm_up(&mut self) -> Result<bool, ProbeError> {
        let wanted = self.read_bytes.min(WARM_UP_BYTES);
        let rtt = self.context.with_broker_stats(self.broker.id, |stats| stats.rtt);
        let largest = self.cached.iter().max_by_key(|it| it.bytes);
        let Some(last) = largest.filter(|_| rtt >= Some(WARM_UP_FROM)).cloned() else {
            return Ok(false);
        };
        // The ping takes that round trip.
        if self.carried_at.is_none_or(|at| at.elapsed() >= IDLE_AFTER) {
            self.check_throttle()?;
            let connection = self.connection.as_mut().expect("a failure ends the round");
            let from = [fetch::Position { id: &last.id, offset: last.offset, leader_epoch: -1 }];
            let options = fetch::Options::new(wanted.min(last.bytes), last.replica, Duration::ZERO);
            let fetch = async { Ok(connection.fetch(&from, options).await?.0) };
            let timing = transfers::within(REQUEST_TIMEOUT, fetch).await;
            lock(&self.stats).waits.unanswered_fetches +=
                u32::from(matches!(timing, Err(ProtocolError::Timeout(_))));
            let timing = timing.map_err(|why| self.failed(&why))?;
            self.bytes += timing.bytes;
            lock(&self.stats).sample(Sample::of(&timing, SampleKind::BytesOnly));
            return Ok(timing.bytes >= wanted.into());
        }
        // The last round has read its bytes twice.
        Ok(2 * self.cached[0].bytes >= wanted)
    }

    async fn ping(&mut self) -> Result<Millis, ProbeError> {
        self.check_throttle()?;
        let connection = self.connection.as_mut().expect("a failure ends the round");
        let ping = transfers::within(REQUEST_TIMEOUT, connection.ping()).await;
        let ping = ping.map_err(|why| self.failed(&why))?;
        self.check_throttle()?;
        if ping.spans_pause {
            return Err(ProbeError::OwnTrouble);
        }
        Ok(ping.total.into())
    }

    /// Also returns the way of asking that the broker served, and the offset after the read.
    async fn first_read(
        &mut self,
        from: fetch::Position<'_>,
        row: usize,
    ) -> Result<(Read, Replica, i64), ProbeError> {
        // Leaders get the same request as followers, unless they will not serve it.
        let mut replica = self.as_follower;
        let (first, counted) = loop {
            match (self.read(&[from], self.read_bytes, replica, row).await, replica.next()) {
                (Err(ProbeError::NotLeader), Some(next)) => replica = next,
                (Err(ProbeError::Redirected), _) if replica != Replica::Leader => {
                    replica = Replica::Leader
                }
                (read, _) => break read?,
            }
        };
        if replica != Replica::Leader {
            self.as_follower = replica;
        }
        // The round's other two reads bring the same records again.
        let range = (from.offset, counted.next_offset);
        lock(&self.stats).records(row, range, counted.records, 0, Instant::now());
        Ok((first, replica, counted.next_offset))
    }

    /// Has the broker find an unread place in its log, which it does on a request handler, where a wait
    /// for the disk holds nobody up. It would read the batch there on a network thread. But only the first
    /// partition of a fetch gets a batch beyond the limit, so a cached one goes first.
    async fn look_up(
        &mut self,
        unread: fetch::Position<'_>,
        replica: Replica,
        row: usize,
    ) -> Result<Option<Read>, ProbeError> {
        let other =
            self.cached.iter().find(|it| it.id != *unread.id && it.replica == replica).cloned();
        let cached =
            other.as_ref().map(|it| fetch::Position { id: &it.id, offset: it.offset, ..unread });
        let from = Vec::from_iter(cached.into_iter().chain([unread]));
        let read = self.read(&from, 1, replica, row).await;
        self.cached.retain(|place| read.is_ok() || Some(place) != other.as_ref());
        match read {
            Ok((Read { bytes, first_byte, .. }, _)) if cached.is_some() => {
                Ok(Some(Read { bytes, first_byte, total: first_byte, ..Read::default() }))
            }
            Ok((read, _)) => Ok(Some(read)),
            Err(ProbeError::OffsetMissing | ProbeError::NotLeader | ProbeError::Redirected) => {
                Ok(None)
            }
            // The other partition's own rounds tell of its errors.
            Err(ProbeError::Failed(_)) if cached.is_some() && self.connection.is_some() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn check_throttle(&self) -> Result<(), ProbeError> {
        let left = self.connection.as_ref().and_then(|connection| connection.throttle_left());
        left.map_or(Ok(()), |left| Err(ProbeError::Throttled(left)))
    }

    /// Counts the records from the first of the `places`.
    async fn read(
        &mut self,
        places: &[fetch::Position<'_>],
        bytes: u32,
        replica: Replica,
        row: usize,
    ) -> Result<(Read, Counted), ProbeError> {
        let from = places[0];
        // A batch comes whole even if it is larger than was asked for, so wait until the cap allows more.
        let over_allowance = self.bytes.saturating_sub(self.allowance);
        if over_allowance > self.waited_for {
            clock::sleep(Duration::from_secs_f64(
                (over_allowance - self.waited_for) as f64 / self.context.experiment.round_rate(),
            ))
            .await;
            self.waited_for = over_allowance;
        }
        let connection = self.connection.as_mut().expect("a failure ends the round");
        let fetch = async {
            // That may open a new connection.
            connection.renew_login().await?;
            connection.watch_packet_order();
            let options = fetch::Options::new(bytes, replica, REQUEST_TIMEOUT / 2);
            let (timing, response) = connection.fetch(places, options).await?;
            let counted = count(&response, from, &mut self.counter)?;
            self.batches = count_batches(&response);
            Ok((timing, counted))
        };
        let (timing, counted) = match clock::timeout(REQUEST_TIMEOUT, fetch).await {
            Some(fetched) => fetched.map_err(|why| self.failed(&why))?,
            None => {
                self.bytes += u64::from(bytes);
                lock(&self.stats).waits.unanswered_fetches += 1;
                self.connection = None;
                let waited = ProtocolError::Timeout(REQUEST_TIMEOUT);
                let why = format!("a fetch of {} got {waited}", from.id);
                return Err(ProbeError::Failed(ProblemKind::NoResponse.because(why)));
            }
        };
        self.bytes += timing.bytes;
        let counted = counted?;
        let Timing { sent, first_byte, total, spans_pause, .. } = timing;
        let is_timed = bytes == self.read_bytes && !spans_pause;
        let mut stats = lock(&self.stats);
        stats.sample(Sample {
            partition: Some(row),
            sent,
            time: total,
            queued: None,
            first_byte: Some(first_byte),
            bytes: timing.bytes,
            kind: if is_timed { SampleKind::Timed } else { SampleKind::BytesOnly },
        });
        stats.active([(row, false)], sent, sent + total);
        if spans_pause {
            return Err(ProbeError::OwnTrouble);
        }
        Ok((transfers::saved(timing), counted))
    }

    fn failed(&mut self, why: &ProtocolError) -> ProbeError {
        self.connection = None;
        if matches!(why, ProtocolError::Released) {
            return ProbeError::NoRoom;
        }
        self.context.problem(self.broker, why).map_or(ProbeError::OwnTrouble, ProbeError::Failed)
    }
}

fn count_batches(response: &fetch::Response) -> BatchCount {
    let mut count = BatchCount::default();
    let batches = response.partitions.iter().flat_map(|part| Batches(part.records).flatten());
    for batch in batches.filter(|batch| !batch.is_control()) {
        let bytes = batch.bytes() as u64;
        count.add(BatchCount { batches: 1, records: batch.count.into(), bytes });
    }
    count
}

/// The outer error is this host's own.
fn count(
    response: &fetch::Response,
    from: fetch::Position,
    counter: &mut RecordCounter,
) -> Result<Result<Counted, ProbeError>, ProtocolError> {
    let part = match with_records(response, from) {
        Ok(part) => part,
        Err(error) => return Ok(Err(error)),
    };
    let checked = part.check_offsets(from.offset).and_then(|()| records::verify(part.records));
    let all = CountRange { from: from.offset, end: i64::MAX, max_records: u64::MAX };
    Ok(match checked.and_then(|()| counter.count(part.records, &[], all)) {
        Ok(counted) => Ok(counted),
        Err(BatchError::Exhausted(exhausted)) => return Err(exhausted.into()),
        Err(why @ BatchError::Corrupt(_)) => Err(failed_fetch(from, why.problem())),
        // The times hold even for batches that cannot be counted, such as the oldest formats.
        Err(_) => Ok(Counted { records: 0, payload_bytes: None, next_offset: from.offset + 1 }),
    })
}

fn with_records<'a>(
    response: &'a fetch::Response,
    from: fetch::Position,
) -> Result<&'a fetch::Partition<'a>, ProbeError> {
    if !response.throttle.is_zero() {
        return Err(ProbeError::Throttled(response.throttle));
    }
    let part = response.partitions.first();
    let code = part.map_or(response.error, |part| part.error);
    match (ResponseError::try_from_code(code), part) {
        (None, Some(part)) if !part.records.is_empty() => Ok(part),
        (None, Some(part)) if part.is_redirected => Err(ProbeError::Redirected),
        // A follower that trails has nothing there yet.
        (None, Some(part)) if part.high_watermark <= from.offset => Err(ProbeError::OffsetMissing),
        (None, _) => Err(failed_fetch(
            from,
            ProblemKind::BadResponse.because("it responded without records"),
        )),
        (Some(ResponseError::OffsetOutOfRange | ResponseError::OffsetNotAvailable), _) => {
            Err(ProbeError::OffsetMissing)
        }
        (Some(ResponseError::NotLeaderOrFollower | ResponseError::ReplicaNotAvailable), _) => {
            Err(ProbeError::NotLeader)
        }
        (Some(_), _) => Err(failed_fetch(from, error_problem("it", code))),
    }
}

fn failed_fetch(from: fetch::Position, problem: Problem) -> ProbeError {
    ProbeError::Failed(problem.kind.because(format!("in a fetch of {}, {problem}", from.id)))
}
