//! Runs a `load` step: on each broker in turn, without a replay and then with one.

use std::time::Duration;

use jiff::Timestamp;

use super::trials::{Trials, wait_until};
use super::writes::LoadStep;
use crate::analysis::load::{conclude, search};
use crate::cli::console;
use crate::kafka::cluster::Cluster;
use crate::measure::diagnose::{DEFAULT_RATE, Limiter};
use crate::measure::load::{
    self, FlushTest, Load, Replay, Scratch, ScratchOptions, ScratchSpace, Shape,
};
use crate::measure::{Range, seed};
use crate::model::error::{Result, usage};
use crate::model::{
    BrokerId, Flush, LoadCapacity, MibPerSec, ReplaySource, Seconds, Shard, Warning, WarningCode,
    Workload, text,
};

/// Shards cannot search together, so they try so many even steps up to the cap.
const SHARD_RUNGS: u64 = 8;
/// Between two trials of shards: for the last records, and for new connections.
const SHARD_GAP: Duration = Duration::from_secs(4);

/// This host's part of a load.
#[derive(Debug, Clone, Copy)]
pub struct Hosts {
    pub shard: Shard,
    /// When the next trial begins on all of them.
    pub next_start: Timestamp,
}

pub struct LoadRun {
    step: LoadStep,
    brokers: Vec<BrokerId>,
    layout: Vec<Vec<BrokerId>>,
    space: ScratchSpace,
    /// Why it has a cap that nobody asked for.
    in_use: Option<Warning>,
}

/// What is done for one broker before any load.
struct Prepared {
    /// Without a replay, and beside it.
    flushes: [Option<Flush>; 2],
    /// Of the chosen topics. It goes on after the records that it has brought into the cache.
    replay: Option<Replay>,
}

impl LoadRun {
    /// Refuses what cannot be done, before anything is written.
    pub fn new(
        cluster: &mut Cluster,
        step: &LoadStep,
        chosen: Option<&[BrokerId]>,
        scratch: &ScratchOptions,
        limiter: &Limiter,
        is_shard: bool,
    ) -> Result<Self> {
        let live =
            cluster.live_brokers().filter(|it| chosen.is_none_or(|ids| ids.contains(&it.id)));
        let live = Vec::from_iter(live);
        let mut step = step.clone();
        if step.has_own_replicas && step.workload.replicas as usize > live.len() {
            return Err(usage!(
                "replicas can be at most {}, the number of chosen brokers",
                live.len()
            ));
        }
        step.workload.replicas = step.workload.replicas.min(live.len() as u32);
        step.rates = step.capped_rates();
        if is_shard && step.rates.is_empty() {
            let cap = step.max_rate.ok_or(usage!(
                "shards cannot search together; give --max-rate, up to which they go in eight steps, or \
                 set the step's rate"
            ))?;
            step.rates = (1..=SHARD_RUNGS).map(|rung| cap * rung / SHARD_RUNGS).collect();
            step.duration = step.hold;
        }
        let Workload { producers, replicas, .. } = step.workload;
        let mut ring = seed::layout(&live, live.len(), replicas as usize);
        ring.sort();
        let brokers = Vec::from_iter(ring.iter().map(|replicas| replicas[0]));
        let layout = ring.into_iter().flat_map(|it| vec![it; producers as usize]).collect();
        let space = scratch.space(cluster, &brokers, limiter)?;
        let mut run = Self { step, brokers, layout, space, in_use: None };
        run.cap_if_in_use(cluster).map(|()| run)
    }

    fn cap_if_in_use(&mut self, cluster: &mut Cluster) -> Result<()> {
        if !self.step.saturates() {
            return Ok(());
        }
        let in_use = load::in_use(cluster, &self.brokers, self.space.name())?;
        if !in_use.is_empty() {
            self.step.cap(DEFAULT_RATE);
            let message = format!(
                "other clients may use the topics on {}, so the load stays under {}; give --max-rate to \
                 go higher, at their cost",
                text::named("broker", &in_use),
                MibPerSec::from_bytes_per_s(DEFAULT_RATE).in_mb()
            );
            self.in_use = Some(Warning::new(WarningCode::InUse, message));
        }
        Ok(())
    }

    pub fn step(&self) -> &LoadStep {
        &self.step
    }

    /// The longest time, and the most bytes for one broker.
    pub fn forecast(&self) -> (Seconds, u64) {
        let step = &self.step;
        let trials = match step.rates.len() as u32 {
            0 => step.duration * search::MAX_TRIES as u32 + step.hold * search::MAX_HOLDS as u32,
            rates => step.duration * rates,
        };
        let each = Seconds::from(
            step.warmup + (FlushTest::TIME + trials) * (1 + u32::from(step.has_replay)),
        );
        let room = self.space.most_bytes();
        let paced = step
            .highest_rate()
            .map(|rate| (rate as f64 * each.0 * f64::from(step.workload.replicas)) as u64);
        (each * self.brokers.len() as f64, paced.map_or(room, |bytes| bytes.min(room)))
    }

    /// `old` are the ranges to replay, where the flags chose any. After a failure, `all` holds what was
    /// measured until then.
    pub fn run(
        &mut self,
        cluster: &mut Cluster,
        old: &[Range],
        hosts: &mut Option<Hosts>,
        all: &mut Vec<LoadCapacity>,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        // Partitions may have been moved there during the earlier steps.
        self.cap_if_in_use(cluster)?;
        warnings.extend(
            self.in_use.clone().filter(|it| warnings.iter().all(|other| other.code != it.code)),
        );
        let space = &mut self.space.clone();
        if let Some(hosts) = hosts {
            wait_until(cluster, hosts.next_start)?;
            let tests =
                self.brokers.len() * (1 + usize::from(self.step.has_replay && !old.is_empty()));
            hosts.next_start += FlushTest::TIME * tests as u32;
        }
        // These come first, while the disks have none of the load left to write.
        let prepare = |&broker| self.prepare(cluster, space, broker, old, *hosts, warnings);
        let prepared = self.brokers.iter().map(prepare).collect::<Result<Vec<_>>>()?;
        space.with(cluster, Shape::of(&self.layout), warnings, |cluster, scratch| {
            prepared.into_iter().enumerate().try_for_each(|turn| {
                scratch.space.require_unthrottled()?;
                self.on_broker(cluster, scratch, turn, hosts, all)
            })
        })
    }

    /// Of several hosts only the first times the disks, since their flushes would slow each other.
    fn prepare(
        &self,
        cluster: &mut Cluster,
        space: &mut ScratchSpace,
        broker: BrokerId,
        old: &[Range],
        hosts: Option<Hosts>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Prepared> {
        let step = &self.step;
        let led = old.iter().filter(|range| step.has_replay && range.leader == Some(broker));
        let chosen = led.filter_map(|range| Some((range.id.clone(), range.offsets.clone().ok()?)));
        let mut replay = Replay::new(chosen.collect(), step.replay_rate);
        if hosts.is_some_and(|hosts| hosts.shard.index > 0) {
            return Ok(Prepared { flushes: [None; 2], replay });
        }
        console::note(&format!("Broker {broker}: its disks, without the page cache"));
        let max_rate = step.highest_rate();
        let enough = max_rate.map(MibPerSec::from_bytes_per_s);
        let test = FlushTest { broker, workload: step.workload, max_rate, enough };
        let alone = test.run(cluster, space, warnings)?;
        // The scratch topic is replayed from the cache, which takes nothing from the disks.
        let beside = replay.as_mut().map(|replay| {
            replay
                .beside(cluster, space, broker, |cluster, space| test.run(cluster, space, warnings))
        });
        Ok(Prepared { flushes: [alone, beside.transpose()?.flatten().or(alone)], replay })
    }

    fn on_broker(
        &self,
        cluster: &mut Cluster,
        scratch: &mut Scratch,
        (place, Prepared { flushes, mut replay }): (usize, Prepared),
        hosts: &mut Option<Hosts>,
        all: &mut Vec<LoadCapacity>,
    ) -> Result<()> {
        let (step, broker) = (&self.step, self.brokers[place]);
        let first = place as i32 * step.workload.producers as i32;
        let load = &mut Load::open(
            cluster,
            scratch,
            first..first + step.workload.producers as i32,
            step.workload,
        )?;
        if let Some(hosts) = hosts {
            wait_until(cluster, hosts.next_start)?;
            hosts.next_start += step.warmup + SHARD_GAP;
        }
        let mut trials = Trials { cluster, scratch, load, step };
        for has_replay in [false].into_iter().chain(step.has_replay.then_some(true)) {
            console::note(&format!(
                "Broker {broker}{}",
                if has_replay { ", during a replay" } else { "" }
            ));
            let mut found = LoadCapacity {
                flush: flushes[usize::from(has_replay)],
                ..LoadCapacity::new(broker, step.workload, step.budget.into())
            };
            let begun = match has_replay {
                true => {
                    let hosts = hosts.map_or(1, |hosts| hosts.shard.of);
                    let rate = step.replay_rate.map(|rate| rate / u64::from(hosts));
                    found.replay = add_replay(&mut trials, replay.take(), rate)?;
                    if found.replay.is_none() {
                        break;
                    }
                    Ok(())
                }
                false => trials.warm_up(&mut found.trials),
            };
            let measured = begun.and_then(|()| self.measure(&mut trials, &mut found, hosts));
            let has_ended = found.trials.last().is_some_and(search::ends_search);
            all.extend((!found.trials.is_empty()).then_some(found));
            measured?;
            if has_ended && hosts.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn measure(
        &self,
        trials: &mut Trials,
        found: &mut LoadCapacity,
        hosts: &mut Option<Hosts>,
    ) -> Result<()> {
        let step = &self.step;
        let share = hosts.map_or(1.0, |hosts| 1.0 / f64::from(hosts.shard.of));
        if step.rates.is_empty() {
            trials.search(found, trials.first_rate())?;
            return trials.explain(found);
        }
        let rung = |&rate: &u64| {
            let start = hosts.as_mut().map(|hosts| {
                let following = hosts.next_start + step.duration + SHARD_GAP;
                std::mem::replace(&mut hosts.next_start, following)
            });
            (MibPerSec::from_bytes_per_s(rate) * share, start)
        };
        trials.ladder(found, Vec::from_iter(step.rates.iter().map(rung)))?;
        if hosts.is_none() {
            return trials.explain(found);
        }
        // Bursts of one host would say nothing of the broker's network, and disturb the others.
        conclude(found, step.target_rate.map(MibPerSec::from_bytes_per_s));
        Ok(())
    }
}

/// Without a replay of `chosen` topics, it is one of the scratch topic. `None` if that is empty.
fn add_replay(
    trials: &mut Trials,
    chosen: Option<Replay>,
    rate: Option<u64>,
) -> Result<Option<ReplaySource>> {
    let logs = trials.cluster.topic_bounds(trials.scratch.name())?;
    let own = trials
        .load
        .ids()
        .filter_map(|id| Some((id.clone(), logs.get(id)?.start..logs.get(id)?.end)));
    let source = if chosen.is_some() { ReplaySource::Topic } else { ReplaySource::Scratch };
    let Some(mut replay) = chosen.or(Replay::new(own.collect(), rate)) else { return Ok(None) };
    replay.max_rate = rate;
    trials.load.add_replay(trials.cluster, replay).map(|()| Some(source))
}
