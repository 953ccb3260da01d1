//! Fetches from the group's offsets with its consumer's settings, and then with some of them changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::fetcher::{Failure, Fetcher, Setup, TIMEOUT, check, positions};
use super::{Subject, delays, position};
use crate::kafka::cluster::Cluster;
use crate::kafka::protocol::Timing;
use crate::measure::Selection;
use crate::measure::diagnose::{Experiment, within};
use crate::model::error::Result;
use crate::model::{
    Broker, BrokerId, ConsumerSettings, FetchSettings, Millis, PartitionLag, TestRead, TestReads,
    TopicPartition, Tuning, quantile,
};
use crate::system::clock::{self, Instant};
use crate::system::runtime::runtime;

/// Those with the largest backlogs. The others are taken to be like them.
const MAX_BROKERS: usize = 12;
const MAX_TIME: Duration = Duration::from_secs(20);
/// The most fetches with one set of settings, and the round trips that are enough.
const WARM_UP: (u32, f64) = (3, 5.0);
const TIMED: (u32, f64) = (5, 10.0);
/// Near the brokers, a few round trips would be mostly noise.
const MIN_TIME: Millis = Millis(100.0);

type Starts = Vec<(TopicPartition, i64)>;

/// It follows the `experiment` of a diagnosis, and keeps to its caps and to the limits that it has met.
pub fn test_reads(
    cluster: &mut Cluster,
    subject: &Subject,
    consumer: &ConsumerSettings,
    experiment: &Experiment,
) -> Result<TestReads> {
    let mut results = TestReads::default();
    let ids = subject.rows.iter().map(PartitionLag::id).collect();
    let logs = Selection::default().look_up(cluster, ids, consumer.isolation_level)?;
    cluster.disconnect();
    let setup = Setup { settings: cluster.settings(), experiment, consumer };
    let mut partitions = Vec::new();
    for (row, log) in subject.rows.iter().zip(logs) {
        let (Some(leader), Ok(offsets)) = (log.leader, log.offsets) else { continue };
        let first = log.local_start.unwrap_or(offsets.start);
        let at = position(row).unwrap_or(first);
        results.remote.extend((at < first && log.local_start.is_some()).then(|| row.id()));
        // A group that has caught up would get full fetches only with a backlog.
        let bytes = setup.max_bytes() as f64 * 1.25;
        let full = subject.bytes_per_offset(&log.id).map_or(0.0, |each| bytes / each);
        let start = at.min(offsets.end - full as i64).max(first);
        partitions.extend((start < offsets.end).then_some(Partition {
            row,
            leader,
            start,
            end: offsets.end,
        }));
    }
    let brokers = &cluster.topology().brokers;
    let work = async {
        results.followers = followers(setup, brokers, &partitions).await;
        let chosen = choose(&partitions, &results.followers);
        let chosen =
            Vec::from_iter(chosen.into_iter().filter_map(|(id, it)| Some((brokers.get(&id)?, it))));
        let logs =
            |of: &[&Partition]| of.iter().map(|it| (it.row.id(), it.start..it.end)).collect();
        let fetchers = chosen.iter().map(|(broker, of)| Fetcher::new(setup, broker, logs(of)));
        let mut series = Series { setup, fetchers: fetchers.collect(), results: &mut results };
        let is_whole = clock::timeout(MAX_TIME, series.run()).await.is_some();
        series.finish(is_whole);
        if consumer.fetch.min_bytes > 1 || !results.followers.is_empty() {
            let delays = chosen.iter().map(async |(broker, of)| {
                let ids = Vec::from_iter(of.iter().map(|it| (it.row.id(), it.leader)));
                Some((broker.id, delays::measure(setup, brokers, broker, &ids).await.ok()??))
            });
            results.delays_ms.extend(join_all(delays).await.into_iter().flatten());
        }
    };
    runtime()?.block_on(cluster.stop().or(work))?;
    Ok(results)
}

/// One that holds records.
struct Partition<'a> {
    row: &'a PartitionLag,
    leader: BrokerId,
    start: i64,
    end: i64,
}

/// Asks each leader where it sends the consumer. At the end of a log, that reads next to nothing.
async fn followers(
    setup: Setup<'_>,
    brokers: &BTreeMap<BrokerId, Broker>,
    partitions: &[Partition<'_>],
) -> Vec<(TopicPartition, BrokerId)> {
    let mut by_leader = BTreeMap::<_, Starts>::new();
    for partition in partitions {
        by_leader.entry(partition.leader).or_default().push((partition.row.id(), partition.end));
    }
    let ask = async |(leader, mut ends): (BrokerId, Starts)| {
        ends.sort();
        let mut connection = setup.connect(brokers.get(&leader)?, None).await.ok()?;
        let ends = Vec::from_iter(positions(&ends));
        let (_, response) =
            within(TIMEOUT, connection.fetch(&ends, setup.options(1))).await.ok()?;
        check(&response).ok()?;
        Some(Vec::from_iter(response.partitions.iter().filter_map(|part| {
            Some((TopicPartition::new(part.topic, part.partition), part.redirect?))
        })))
    };
    join_all(by_leader.into_iter().map(ask)).await.into_iter().flatten().flatten().collect()
}

/// For each broker, the partitions that it serves to the member with the most of them.
fn choose<'a, 'b>(
    partitions: &'a [Partition<'b>],
    followers: &[(TopicPartition, BrokerId)],
) -> Vec<(BrokerId, Vec<&'a Partition<'b>>)> {
    let followers = BTreeMap::from_iter(followers.iter().cloned());
    let mut served = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for partition in partitions {
        let broker = followers.get(&partition.row.id()).copied().unwrap_or(partition.leader);
        served
            .entry(broker)
            .or_default()
            .entry(&partition.row.member_id)
            .or_default()
            .push(partition);
    }
    let backlog = |of: &[&Partition]| of.iter().filter_map(|it| it.row.backlog).sum::<u64>();
    let mut chosen = Vec::from_iter(served.into_iter().filter_map(|(broker, members)| {
        Some((broker, members.into_values().max_by_key(|of| (of.len(), backlog(of)))?))
    }));
    chosen.sort_by_key(|(_, of)| Reverse(backlog(of)));
    chosen.truncate(MAX_BROKERS);
    chosen
}

/// The fetches with one set of settings after another. All brokers get each at the same moment, so that
/// they share this host's link as a consumer's do.
struct Series<'a, 'b> {
    setup: Setup<'a>,
    /// Those that have not failed.
    fetchers: Vec<Fetcher<'a>>,
    results: &'b mut TestReads,
}

impl Series<'_, '_> {
    async fn run(&mut self) {
        let fetch = self.setup.consumer.fetch;
        let is_small = |it: &Fetcher| fetch.bytes_for(it.starts.len()) < self.setup.max_bytes();
        let mut on_one_connection = vec![vec![]];
        if self.fetchers.iter().any(is_small) && fetch.with(&[Tuning::LargerFetches]) != fetch {
            on_one_connection.push(vec![Tuning::LargerFetches]);
        }
        let tuned = fetch.receive_buffer.map(|_| vec![Tuning::TunedBuffer]);
        for buffer in [vec![]].into_iter().chain(tuned) {
            self.on_each(async |it| it.connect(fetch.with(&buffer).receive_buffer).await).await;
            for size in &on_one_connection {
                let tunings = [&size[..], &buffer].concat();
                if self.time(&tunings).await {
                    self.time(&[&tunings[..], &[Tuning::NoMinimum]].concat()).await;
                }
            }
        }
    }

    /// Returns whether a broker held the fetches back.
    async fn time(&mut self, tunings: &[Tuning]) -> bool {
        let fetch = self.setup.consumer.fetch.with(tunings);
        self.on_each(async |it| it.prepare(fetch, WARM_UP.0 + TIMED.0).await).await;
        self.repeat(fetch, WARM_UP).await;
        let times = self.repeat(fetch, TIMED).await;
        for fetcher in &self.fetchers {
            let times = &times[&fetcher.broker.id];
            let median = |of: fn(&Timing) -> Duration| {
                quantile(times.iter().map(|(it, _)| Millis::from(of(it))), 0.5).unwrap_or_default()
            };
            self.results.test_reads.push(TestRead {
                broker: fetcher.broker.id,
                tunings: tunings.into(),
                bytes: times[0].0.bytes,
                first_byte_ms: median(|it| it.first_byte),
                total_ms: median(|it| it.total),
                was_held_back: times[0].1,
                ping_ms: fetcher.ping,
            });
        }
        times.values().any(|times| times[0].1)
    }

    /// Makes so many fetches, or fewer once they have taken so many round trips on some broker.
    async fn repeat(
        &mut self,
        fetch: FetchSettings,
        (fetches, round_trips): (u32, f64),
    ) -> BTreeMap<BrokerId, Vec<(Timing, bool)>> {
        let pings = self.fetchers.iter().map(|it| it.ping);
        let enough = (pings.fold(Millis::ZERO, Millis::max) * round_trips).max(MIN_TIME);
        let (start, mut times) = (Instant::now(), BTreeMap::<_, Vec<_>>::new());
        for _ in 0..fetches {
            let fetched = self.on_each(async |it| Ok((it.broker.id, it.fetch(fetch).await?))).await;
            fetched.into_iter().for_each(|(id, time)| times.entry(id).or_default().push(time));
            if Millis::from(start.elapsed()) >= enough {
                break;
            }
        }
        times
    }

    /// Runs `step` on all fetchers at once, and gives up those on which it fails.
    async fn on_each<T>(
        &mut self,
        step: impl AsyncFn(&mut Fetcher) -> Result<T, Failure>,
    ) -> Vec<T> {
        let outcomes = join_all(self.fetchers.iter_mut().map(|fetcher| step(fetcher))).await;
        let mut done = Vec::new();
        for (fetcher, outcome) in std::mem::take(&mut self.fetchers).into_iter().zip(outcomes) {
            match outcome {
                Ok(value) => {
                    done.push(value);
                    self.fetchers.push(fetcher);
                }
                Err(why) => self.end(fetcher, Some(why.to_string())),
            }
        }
        done
    }

    fn end(&mut self, fetcher: Fetcher, problem: Option<String>) {
        let broker = fetcher.broker.id;
        self.results.batches.extend(fetcher.batches);
        let has_none = self.results.test_reads.iter().all(|read| read.broker != broker);
        self.results.untested.extend(problem.filter(|_| has_none).map(|why| (broker, why)));
    }

    fn finish(mut self, is_whole: bool) {
        for fetcher in std::mem::take(&mut self.fetchers) {
            self.end(fetcher, (!is_whole).then(|| "the caps left too little time".into()));
        }
    }
}
