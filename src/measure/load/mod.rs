//! Writes to partitions of the scratch topic at a set rate, and reads every record back.

mod flush;
mod leftover;
mod network;
mod others;
mod producer;
mod reader;
mod replay;
mod room;
mod schedule;
mod scratch;
mod stamp;
mod totals;
mod waits;

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

pub use flush::FlushTest;
pub use others::in_use;
pub use replay::Replay;
pub use scratch::{Scratch, ScratchOptions, ScratchSpace, Shape};

use super::diagnose::Limiter;
use super::host::HostCounters;
use super::lane::{Lane, TIMEOUT, Task};
use crate::kafka::cluster::Cluster;
use crate::model::error::{Error, Result, failed};
use crate::model::{
    BrokerId, Host, LoadTrial, MIB, MibPerSec, NetworkRates, TopicPartition, Workload,
};
use crate::system::stop::Stop;
use crate::system::{limits, runtime};
use producer::{Producer, Written};
use reader::{Reader, Seen};
use schedule::Schedule;
use stamp::Tally;

/// Its connections last from one trial to the next.
pub struct Load {
    workload: Workload,
    partitions: Vec<Partition>,
    limiter: Limiter,
    /// All that hold a replica.
    brokers: Vec<BrokerId>,
    sampler: Option<Lane<2>>,
    replay: Option<(Lane, Replay)>,
}

struct Partition {
    id: TopicPartition,
    leader: BrokerId,
    producer: (Lane, Producer),
    readers: Vec<(Lane, Reader)>,
    end_offset: i64,
}

#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub rate: MibPerSec,
    pub duration: Duration,
    pub budget: Duration,
    /// Ends it early, and in good order.
    pub until: Option<&'a Stop>,
}

/// After a failure the trial holds what was counted until then, and the load is of no further use.
pub struct Tried {
    pub trial: LoadTrial,
    pub host: Host,
    /// The largest share of the time for which one of its threads was computing.
    pub thread_share: f64,
    pub failure: Option<Error>,
}

/// What each partition's producer and readers did.
type Counts = Vec<(Written, Vec<Seen>)>;

impl Load {
    /// Each of these partitions, which must still be empty, gets a producer.
    pub fn open(
        cluster: &mut Cluster,
        scratch: &Scratch,
        numbers: impl IntoIterator<Item = i32>,
        workload: Workload,
    ) -> Result<Self> {
        let ids =
            Vec::from_iter(numbers.into_iter().map(|it| TopicPartition::new(scratch.name(), it)));
        let lanes = ids.len() * (1 + workload.readers as usize) + 2;
        limits::require_open_files(
            lanes * (1 + runtime::OPEN_FILES),
            "lower producers or readers",
        )?;
        let limiter = scratch.space.limiter.clone();
        let replicas = |id| cluster.topology().partition(id).map_or(&[][..], |it| &it.replicas);
        let leader = |id| {
            let leader =
                cluster.topology().leader(id).filter(|it| replicas(id).first() == Some(it));
            leader.ok_or(failed!("{id} is not led by the broker that was chosen for it"))
        };
        let partition = |(place, id): (usize, _)| {
            let lane = || Lane::open(cluster, &limiter, leader(id)?);
            let phase = place as f64 / ids.len() as f64;
            let reader = |_| Ok((lane()?, Reader::new(id.clone())));
            Ok(Partition {
                producer: (lane()?, Producer::new(id.clone(), workload, phase)),
                readers: (0..workload.readers).map(reader).collect::<Result<_>>()?,
                id: id.clone(),
                leader: leader(id)?,
                end_offset: 0,
            })
        };
        Ok(Self {
            workload,
            partitions: ids.iter().enumerate().map(partition).collect::<Result<_>>()?,
            brokers: Vec::from_iter(BTreeSet::from_iter(ids.iter().flat_map(replicas).copied())),
            sampler: Some(Lane::open(cluster, &limiter, leader(&ids[0])?)?),
            replay: None,
            limiter,
        })
    }

    /// That of the first partition, which is sampled.
    fn leader(&self) -> BrokerId {
        self.partitions[0].leader
    }

    /// Has every later trial replay from its leader too.
    pub fn add_replay(&mut self, cluster: &Cluster, replay: Replay) -> Result<()> {
        let lane = Lane::open(cluster, &self.limiter, self.leader())?;
        self.replay = Some((lane.for_bulk_reads(), replay));
        Ok(())
    }

    /// For a load beside which something else times the brokers.
    pub fn stop_sampling(&mut self) {
        self.sampler = None;
    }

    pub fn ids(&self) -> impl Iterator<Item = &TopicPartition> {
        self.partitions.iter().map(|partition| &partition.id)
    }

    /// It has twice the connections that the load has either way, so that round trips bound it less.
    pub fn network(&self, cluster: &Cluster, max_rate: Option<u64>) -> Result<NetworkRates> {
        let Workload { producers, readers, record_bytes, compressibility, .. } = self.workload;
        let stored = f64::from(record_bytes) * (1.0 - compressibility).max(0.05);
        let back = (f64::from(network::LARGEST) / stored) as i64 + 1;
        let recent = |it: &Partition| (it.id.clone(), (it.end_offset - back).max(0));
        let from = Vec::from_iter(self.partitions.iter().map(recent));
        let open = |_| Lane::open(cluster, &self.limiter, self.leader()).map(Lane::for_bulk_reads);
        let lanes = (0..2 * producers * readers.max(1)).map(open).collect::<Result<_>>()?;
        network::measure(cluster, lanes, &from, max_rate)
    }

    pub fn trial(
        &mut self,
        cluster: &mut Cluster,
        scratch: &mut Scratch,
        order: Order,
    ) -> Result<Tried> {
        let bytes_per_s = order.rate.0 * MIB;
        let each =
            bytes_per_s / f64::from(self.workload.record_bytes) / self.partitions.len() as f64;
        // A record takes up to this much more in a batch, and a batch of one its header.
        let stored_per_s = bytes_per_s * (1.0 + 12.0 / f64::from(self.workload.record_bytes))
            + 61.0 * (each * self.partitions.len() as f64).min(10_000.0);
        let brokers = self.brokers.clone();
        let was_throttled = scratch.space.is_throttled;
        let mut out_of_space = !was_throttled && !scratch.reserve(&brokers, stored_per_s as u64);
        let host = HostCounters::start();
        let started_at = jiff::Timestamp::now();
        let duration = if was_throttled || out_of_space { Duration::ZERO } else { order.duration };
        let schedule = Schedule::new(duration, each, order.budget);
        let supervise = || {
            let mut reserved = schedule.start + Duration::from_secs(1);
            while !schedule.is_over() {
                if let Some(why) = scratch.readers.refusal() {
                    return Err(failed!("{why}"));
                } else if order.until.is_some_and(Stop::is_raised) {
                    schedule.cut();
                } else if reserved.remaining().is_zero() && reserved < schedule.end() {
                    reserved += Duration::from_secs(1);
                    out_of_space = !scratch.reserve(&brokers, stored_per_s as u64);
                    if out_of_space {
                        schedule.cut();
                    }
                }
                cluster.stop().sleep(Duration::from_millis(20))?;
            }
            Ok(())
        };
        let (mut counts, mut trial, failure) = self.run(&schedule, supervise);
        let host = host.read();
        let unbroken =
            self.partitions.iter().filter(|it| it.end_offset as u64 == it.producer.1.sent);
        if failure.is_none() {
            scratch.own_ends.extend(unbroken.map(|it| (it.id.clone(), it.end_offset)));
        }
        cluster.stop().sleep(Duration::ZERO)?;
        let is_counted =
            failure.is_none() || self.read_rest(cluster, &schedule, &mut counts).is_ok();
        let thread_share = totals::fill(&mut trial, &counts, &schedule, self.workload);
        trial.records.lost = trial.records.lost.filter(|_| is_counted);
        trial.throttled |= was_throttled;
        scratch.space.is_throttled = trial.throttled;
        if self.workload.replicas > 1 && cluster.has_topic(scratch.name()).is_ok() {
            let mut partitions = self.ids().filter_map(|id| cluster.topology().partition(id));
            trial.lost_follower = partitions.any(|it| !it.out_of_sync.is_empty());
        }
        let trial = LoadTrial { started_at, target_mib_per_s: order.rate, out_of_space, ..trial };
        Ok(Tried { trial, host, thread_share, failure })
    }

    /// Runs each lane on a thread of its own, and `supervise` on this one. Any failure ends the trial.
    fn run(
        &mut self,
        schedule: &Schedule,
        supervise: impl FnOnce() -> Result<()>,
    ) -> (Counts, LoadTrial, Option<Error>) {
        let seen = |it: &Partition| {
            let tally = || Tally::starting_at(it.producer.1.sent);
            it.readers.iter().map(|_| Seen { tally: tally(), ..Seen::default() }).collect()
        };
        let mut counts: Counts =
            self.partitions.iter().map(|it| (Written::default(), seen(it))).collect();
        let ends = Vec::from_iter(self.partitions.iter().map(|_| OnceLock::new()));
        let mut trial = LoadTrial::default();
        let failure = OnceLock::new();
        let guarded = |outcome: Result<()>| {
            if let Err(error) = outcome {
                let _ = failure.set(error);
                schedule.cut();
            }
            Ok(())
        };
        let sampled = Vec::from_iter(
            self.partitions.iter().filter(|it| it.leader == self.leader()).map(|it| it.id.clone()),
        );
        let has_followers = self.workload.replicas > 1;
        let LoadTrial { waits, replay: replayed, throttled, .. } = &mut trial;
        std::thread::scope(|scope| {
            let mut tasks = Vec::new();
            let partitions = self.partitions.iter_mut().zip(&mut counts).zip(&ends);
            for ((partition, (written, seen)), end) in partitions {
                let Partition { producer: (lane, producer), readers, end_offset, .. } = partition;
                let producing = Task::start(scope, move || {
                    let outcome = lane.run(async |[it]| producer.run(it, schedule, written).await);
                    *end_offset = written.end_offset.unwrap_or(*end_offset);
                    // After a failure, the rest is read from whoever leads by then.
                    let _ = end.set(if outcome.is_ok() { *end_offset } else { 0 });
                    guarded(outcome)
                });
                for ((lane, reader), seen) in readers.iter_mut().zip(seen) {
                    if !producing.has_failed_to_start() {
                        tasks.push(Task::start(scope, move || {
                            guarded(
                                lane.run(async |[it]| reader.run(it, schedule, end, seen).await),
                            )
                        }));
                    }
                }
                tasks.push(producing);
            }
            if let Some(lane) = &mut self.sampler {
                tasks.push(Task::start(scope, move || {
                    let outcome = lane.run(async |both| {
                        waits::sample(both, &sampled, has_followers, schedule).await
                    });
                    guarded(outcome.map(|sampled| *waits = sampled))
                }));
            }
            if let Some((lane, replay)) = &mut self.replay {
                tasks.push(Task::start(scope, move || {
                    let outcome = lane.run(async |[it]| replay.run(it, schedule).await);
                    guarded(outcome.map(|(read, is_throttled)| {
                        (*replayed, *throttled) = (Some(read), is_throttled)
                    }))
                }));
            }
            match tasks.iter().any(Task::has_failed_to_start) {
                true => schedule.cut(),
                false => drop(guarded(supervise())),
            }
            tasks.into_iter().for_each(|task| drop(guarded(task.join())));
        });
        (counts, trial, failure.into_inner())
    }

    /// After a failure, reads to the end of each log on its present leader, to see what was lost.
    fn read_rest(
        &mut self,
        cluster: &mut Cluster,
        schedule: &Schedule,
        counts: &mut Counts,
    ) -> Result<()> {
        let topic = self.partitions[0].id.topic.clone();
        let logs = scratch::await_logs(cluster, &topic, TIMEOUT)?;
        for (partition, (_, seen)) in self.partitions.iter_mut().zip(counts) {
            let id = &partition.id;
            let (leader, log) =
                cluster.topology().leader(id).zip(logs.get(id)).ok_or(failed!("{id} is gone"))?;
            // Kafka shows readers only what all followers have, which may be less than the log holds.
            let mut lane = Lane::open(cluster, &self.limiter, leader)?;
            let own_end =
                lane.run(async |[it]| crate::kafka::cluster::log_ends(it, &[id]).await)?;
            let end = OnceLock::from(own_end.get(id).map_or(log.end, |&end| end.max(log.end)));
            for ((_, reader), seen) in partition.readers.iter_mut().zip(seen) {
                lane.run(async |[it]| reader.run(it, schedule, &end, seen).await)?;
            }
        }
        Ok(())
    }
}
