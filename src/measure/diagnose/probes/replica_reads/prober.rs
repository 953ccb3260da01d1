//! One broker's part in a round: a ping, a large read, a look-up elsewhere, the large one again,
//! and a small fetch.

use std::time::Duration;

use super::connections::Kind;
use super::fetcher::{Fetcher, ProbeError, Request};
use super::schedule::NextRound;
use crate::kafka::protocol::fetch::{self, Replica};
use crate::kafka::protocol::pace::Cut;
use crate::kafka::protocol::responses::ListedOffset;
use crate::kafka::protocol::{ProtocolError, batch};
use crate::measure::diagnose::limiter::{DiskReader, Held, Received, STALL};
use crate::measure::diagnose::plan::Target;
use crate::measure::diagnose::probes::preload::Preloaded;
use crate::measure::diagnose::probes::{Context, REQUEST_TIMEOUT, transfers};
use crate::model::{Broker, Millis, Read, ReplicaTimes, TopicPartition, lock};
use crate::system::clock::Instant;

/// TCP may begin its slow start anew once a connection has been idle for a round trip and this long.
const IDLE_AFTER: Duration = Duration::from_millis(200);
/// A read of this size opens the window as far as a broker's default send buffer lets it.
const WARM_UP_BYTES: u32 = 256 << 10;
/// On a shorter round trip, a slow start takes less time than any disk.
const WARM_UP_FROM: Millis = Millis(0.1);

/// A broker's part in a round.
pub struct Probed {
    pub times: ReplicaTimes,
    pub received: Received,
    /// The offset after its first response.
    pub next_offset: i64,
}

/// What is known of the batch of a first read, from a look-up by time.
#[derive(Default)]
struct LookedUp {
    /// For the disk.
    waited: Option<Millis>,
    /// Whether the look-up found that very batch.
    is_cached: bool,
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
    fetcher: Fetcher<'a, 'b>,
    /// That of this round's large reads.
    kind: Kind,
    /// The way of asking in which this broker last served a read.
    as_follower: Replica,
    /// Its latest reads in two partitions, the newer first.
    cached: Vec<Cached>,
    /// When the first of those ended, if that was on this connection.
    carried_at: Option<Instant>,
}

impl<'a, 'b> Prober<'a, 'b> {
    pub fn new(context: &'a Context<'b>, broker: &'a Broker) -> Self {
        Self {
            context,
            broker,
            fetcher: Fetcher::new(context, broker),
            kind: Kind::Ordinary,
            as_follower: Replica::Follower,
            cached: Vec::new(),
            carried_at: None,
        }
    }

    /// The bytes read since the last call.
    pub fn take_bytes(&mut self) -> u64 {
        self.fetcher.take_bytes()
    }

    pub fn close_if_wanted_back(&mut self) {
        self.fetcher.connections.close_if_wanted_back();
    }

    /// Goes on with another connection.
    pub fn replace(&mut self, connection: Held) {
        self.fetcher.connections.replace(connection);
        self.carried_at = None;
    }

    /// Connects, unless it is connected.
    pub async fn connect(&mut self) -> Result<(), ProbeError> {
        if !self.fetcher.connections.is_open() {
            let opened = self.fetcher.connections.open(self.context, self.broker).await;
            opened.map_err(|why| self.fetcher.failed(&why))?;
            self.carried_at = None;
        }
        Ok(())
    }

    /// `row` is the replica's row in the result.
    pub async fn probe(
        &mut self,
        id: &TopicPartition,
        round: &NextRound,
        row: usize,
    ) -> Result<Probed, ProbeError> {
        self.connect().await?;
        self.choose_connection(round).await?;
        self.fetcher.begin_round(round.bytes);
        let from = fetch::Position { id, offset: round.offset, leader_epoch: -1 };
        let turn = match round.is_repeat {
            true => None,
            false => self.context.limiter(self.broker.id).disk_turn(DiskReader::Rounds).await,
        };
        let preloaded = match round.preload {
            Some(timestamp) => {
                self.preload(id, timestamp).await?.filter(|it| it.offset == round.offset)
            }
            None => None,
        };
        let is_warm = self.warm_up(round.bytes).await?;
        let at_s = self.context.since_start(Instant::now());
        let ping = self.ping().await?;
        let mut large = Request {
            places: &[from],
            bytes: round.bytes,
            cut: round.cut,
            replica: self.as_follower,
            on: self.kind,
            row,
        };
        let (begun, second, next_offset) =
            self.first_reads(&mut large, round, ping, preloaded).await?;
        drop(turn);
        // The small fetch comes last, or it would bring the first read's bytes into the cache.
        let cached = self.fetcher.read(large, false).await?;
        self.carried_at = Some(Instant::now());
        let small = Request { bytes: 1, cut: None, on: Kind::Ordinary, ..large };
        let small_fetch = self.fetcher.read(small, false).await?.total;
        self.cached.retain(|other| other.id != *id);
        let Request { bytes, replica, .. } = large;
        self.cached.insert(0, Cached { id: id.clone(), offset: round.offset, bytes, replica });
        self.cached.truncate(2);
        let (broker, first) = (self.broker.id, transfers::saved(begun.timing));
        let times = ReplicaTimes {
            broker,
            at_s,
            ping,
            first,
            second,
            cached,
            small_fetch,
            is_warm,
            is_disk_spared: false,
        };
        let received = Received {
            bytes: begun.size as u64,
            held_up: self.fetcher.held_up.into(),
            is_preloaded: preloaded.is_some(),
        };
        Ok(Probed { times, received, next_offset })
    }

    /// A batch that is chosen by its time, and its size, which the page cache then gives.
    pub async fn sample(
        &mut self,
        target: &Target,
        share: f64,
    ) -> Result<Option<(ListedOffset, u64)>, ProbeError> {
        self.connect().await?;
        let (context, broker) = (self.context, self.broker.id);
        let _turn = context.limiter(broker).disk_turn(DiskReader::Rounds).await;
        let connection = self.fetcher.connections.get(Kind::Ordinary);
        let read = async {
            let found =
                context.allowances(broker).preloads.later(connection, target, share).await?;
            let Some(found) = found.filter(|_| connection.throttle_left().is_none()) else {
                return Ok(None);
            };
            let read = transfers::read_cached(
                connection,
                broker,
                target,
                found.offset,
                1,
                false,
                REQUEST_TIMEOUT,
            );
            Ok(Some((found, read.await?)))
        };
        let Some((found, read)) = read.await.map_err(|why| self.fetcher.failed(&why))? else {
            return Ok(None);
        };
        self.fetcher.count_untimed(&read.timing);
        Ok(read.has_records.then_some((found, read.timing.bytes)))
    }

    async fn choose_connection(&mut self, round: &NextRound) -> Result<(), ProbeError> {
        let kind = match round.is_paced {
            true => {
                self.fetcher.connections.open_paced(self.context, self.broker, round.is_far).await
            }
            false => Ok(Kind::Ordinary),
        };
        let kind = kind.map_err(|why| self.fetcher.failed(&why))?;
        if std::mem::replace(&mut self.kind, kind) != kind {
            self.carried_at = None;
        }
        Ok(())
    }

    /// It takes the ordinary connection, since a read on the paced one may be unfinished.
    async fn preload(
        &mut self,
        id: &TopicPartition,
        timestamp: i64,
    ) -> Result<Option<Preloaded>, ProbeError> {
        let preloads = &self.context.allowances(self.broker.id).preloads;
        let preloaded =
            preloads.timed(self.fetcher.connections.get(Kind::Ordinary), id, timestamp).await;
        preloaded.map_err(|why| self.fetcher.failed(&why))
    }

    /// Repeats a recent read on a connection that has been idle, or the first read alone would have a
    /// slow start, and that would pass for the disk's time. Returns whether the window is surely open.
    async fn warm_up(&mut self, bytes: u32) -> Result<bool, ProbeError> {
        let wanted = bytes.min(WARM_UP_BYTES);
        let rtt = self.context.with_broker_stats(self.broker.id, |stats| stats.rtt);
        let largest = self.cached.iter().max_by_key(|it| it.bytes);
        let Some(last) = largest.filter(|_| rtt >= Some(WARM_UP_FROM)).cloned() else {
            return Ok(false);
        };
        // The ping takes that round trip.
        if self.carried_at.is_none_or(|at| at.elapsed() >= IDLE_AFTER) {
            self.check_throttle()?;
            let connection = self.fetcher.connections.get(self.kind);
            let from = [fetch::Position { id: &last.id, offset: last.offset, leader_epoch: -1 }];
            let options = fetch::Options::new(wanted.min(last.bytes), last.replica, Duration::ZERO);
            let fetch = async { Ok(connection.fetch(&from, options).await?.0) };
            let timing = transfers::within(REQUEST_TIMEOUT, fetch).await;
            lock(&self.fetcher.stats).waits.unanswered_fetches +=
                u32::from(matches!(timing, Err(ProtocolError::Timeout(_))));
            let timing = timing.map_err(|why| self.fetcher.failed(&why))?;
            self.fetcher.count_untimed(&timing);
            return Ok(timing.bytes >= wanted.into());
        }
        // The last round has read its bytes twice.
        Ok(2 * self.cached[0].bytes >= wanted)
    }

    async fn ping(&mut self) -> Result<Millis, ProbeError> {
        self.check_throttle()?;
        let connection = self.fetcher.connections.get(self.kind);
        let ping = transfers::within(REQUEST_TIMEOUT, connection.ping()).await;
        let ping = ping.map_err(|why| self.fetcher.failed(&why))?;
        self.check_throttle()?;
        if ping.spans_pause {
            return Err(ProbeError::OwnTrouble);
        }
        Ok(ping.total.into())
    }

    /// The first read, its look-up unless its batch is `preloaded`, and the offset after the read. `large` is
    /// left with the way of asking that the broker served.
    async fn first_reads(
        &mut self,
        large: &mut Request<'_>,
        round: &NextRound,
        ping: Millis,
        preloaded: Option<Preloaded>,
    ) -> Result<(fetch::Begun, Option<Read>, i64), ProbeError> {
        // Leaders get the same request as followers, unless they will not serve it.
        let (begun, waited, counted) = loop {
            let begun = self.fetcher.begin(*large).await?;
            if begun.is_cut() && !round.is_paced && preloaded.is_none() {
                return Err(self.fetcher.abandon(begun));
            }
            let LookedUp { waited, is_cached } = match preloaded {
                Some(batch) => LookedUp { waited: Some(batch.waited), is_cached: true },
                None => self.look_up_cut(*large, begun).await?,
            };
            match (self.fetcher.finish(*large, begun, !is_cached).await, large.replica.next()) {
                (Err(ProbeError::NotLeader), Some(next)) => large.replica = next,
                (Err(ProbeError::Redirected), _) if large.replica != Replica::Leader => {
                    large.replica = Replica::Leader
                }
                (counted, _) => break (begun, waited, counted?),
            }
        };
        if large.replica != Replica::Leader {
            self.as_follower = large.replica;
        }
        // The round's other two reads bring the same records again.
        let range = (round.offset, counted.next_offset);
        lock(&self.fetcher.stats).records(large.row, range, counted.records, 0, Instant::now());
        if self.context.experiment.targets[round.target].leader == Some(self.broker.id) {
            self.context.with_broker_stats(self.broker.id, |stats| {
                stats.profile.get_or_insert_default().batches.add(self.fetcher.batches);
            });
        }
        let is_one_batch = begun.size >= 2 * round.bytes as usize;
        let second = match begun.is_cut() {
            true => waited.map(|waited| waited + ping).map(|total| Read {
                first_byte: total,
                total,
                ..Read::default()
            }),
            false => self.look_up(*large, round.second, is_one_batch).await?,
        };
        Ok((begun, second, counted.next_offset))
    }

    /// The look-up after a read that was cut. Where it finds another batch, that may have been in the page
    /// cache, so only a stall counts.
    async fn look_up_cut(
        &mut self,
        first: Request<'_>,
        begun: fetch::Begun,
    ) -> Result<LookedUp, ProbeError> {
        if !begun.is_cut() || first.on != Kind::Paced {
            return Ok(LookedUp::default());
        }
        let records = self.fetcher.connections.get(first.on).records_so_far(begun);
        let Some((offsets, timestamp)) = batch::span(records) else {
            return Ok(LookedUp::default());
        };
        let preloaded = self.preload(first.places[0].id, timestamp).await?;
        let is_cached = preloaded.is_some_and(|it| offsets.contains(&it.offset));
        let waited = preloaded.map(|it| it.waited).filter(|&waited| is_cached || waited >= STALL);
        Ok(LookedUp { waited, is_cached })
    }

    /// Has the broker find an unread place in its log, which it does on a request handler, where a wait
    /// for the disk holds nobody up. It would read the batch there on a network thread. But only the first
    /// partition of a fetch gets a batch beyond the limit, so a cached one goes first. Without one, a batch
    /// that `may_be_large` is left unread, and so is any after the broker's very first read.
    async fn look_up(
        &mut self,
        first: Request<'_>,
        offset: Option<i64>,
        may_be_large: bool,
    ) -> Result<Option<Read>, ProbeError> {
        let Some(offset) = offset else { return Ok(None) };
        let unread = fetch::Position { offset, ..first.places[0] };
        let other = self
            .cached
            .iter()
            .find(|it| it.id != *unread.id && it.replica == first.replica)
            .cloned();
        if other.is_none() && (may_be_large || self.cached.is_empty()) {
            return Ok(None);
        }
        let cached =
            other.as_ref().map(|it| fetch::Position { id: &it.id, offset: it.offset, ..unread });
        let places = &Vec::from_iter(cached.into_iter().chain([unread]));
        let cut = cached.is_none().then_some(Cut::BEYOND_BUFFERS);
        let read = self
            .fetcher
            .read(Request { places, bytes: 1, cut, on: Kind::Ordinary, ..first }, true)
            .await;
        self.cached.retain(|place| read.is_ok() || Some(place) != other.as_ref());
        match read {
            Ok(Read { bytes, first_byte, .. }) if cached.is_some() => {
                Ok(Some(Read { bytes, first_byte, total: first_byte, ..Read::default() }))
            }
            Ok(read) => Ok(Some(read)),
            Err(ProbeError::OffsetMissing | ProbeError::NotLeader | ProbeError::Redirected) => {
                Ok(None)
            }
            // The other partition's own rounds tell of its errors.
            Err(ProbeError::Failed(_))
                if cached.is_some() && self.fetcher.connections.is_open() =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn check_throttle(&mut self) -> Result<(), ProbeError> {
        let left = self.fetcher.connections.get(self.kind).throttle_left();
        left.map_or(Ok(()), |left| Err(ProbeError::Throttled(left)))
    }
}
