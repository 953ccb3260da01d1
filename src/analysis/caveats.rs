//! Finds what a reader must know before trusting a run's figures.

use std::collections::BTreeMap;

use super::host;
use super::thresholds::{BUSY_CPU, MIN_FETCHES, MIN_POINTS, NEARLY_FULL_DISK};
use crate::model::{
    AffectedPartition, BrokerId, BrokerRow, Caveat, Engine, MibPerSec, PartitionOutcome,
    ProbeResults, ReplicaTrouble, Run, Seconds,
};

/// A shorter run says too little about what limits it.
const MIN_DURATION_FOR_LIMITS: Seconds = Seconds(1.0);
/// A shorter time in which this process stood still is left out without a word.
const NOTABLE_OWN_PAUSE: Seconds = Seconds(0.5);
/// With this share of the time between fetches, this tool limits the rates.
const TOOL_TIME_SHARE: f64 = 0.5;
/// A broker that reads this many times faster alone shared a limit with the others.
const FASTER_ALONE: f64 = 1.8;
/// A broker has kept a set rate if it delivered this share of it.
const KEPT_RATE: f64 = 0.9;

pub fn of_run(run: &Run) -> Vec<Caveat> {
    let stolen = host::stolen_share(&run.host).map(Caveat::StolenCpu);
    let paused =
        Some(run.host.paused_s).filter(|&time| time >= NOTABLE_OWN_PAUSE).map(Caveat::OwnPause);
    let cpu_limit = host::cpu_limit(&run.host).map(Caveat::CpuLimit);
    let found = match &run.probes {
        None => vec![
            amount(run),
            moved(run),
            reconnected(run),
            throttled(run),
            cpu_limit.or_else(|| client_cpu(run)),
            shared_limit(run),
            stolen,
            paused,
            remote(run),
            run.settings.options.single_consumer.then_some(Caveat::PerBrokerOnly),
            behind_rate(run),
        ],
        Some(probes) => vec![
            (!probes.uncovered.is_empty()).then(|| Caveat::Uncovered(probes.uncovered.clone())),
            probes
                .compares_leaders()
                .then_some(Caveat::LeadersOnly { followers_refused: probes.followers_refused }),
            over_cap(run, probes),
            throttled(run),
            cpu_limit,
            stolen,
            paused,
            remote(run),
        ],
    };
    failures(run).into_iter().chain(found.into_iter().flatten()).chain(of_state(run)).collect()
}

/// What the cluster says of its replicas and disks.
pub fn of_state(run: &Run) -> Vec<Caveat> {
    let dirs =
        run.probes.iter().flat_map(|probes| &probes.write_path).flat_map(|path| &path.log_dirs);
    let full = dirs.filter_map(|dir| {
        let used_share = dir.used_share.filter(|&share| share >= NEARLY_FULL_DISK)?;
        Some(Caveat::FullDisk { broker: dir.broker, log_dir: dir.path.clone(), used_share })
    });
    of_replicas(&run.affected_partitions).into_iter().chain(full).collect()
}

/// Each partition counts once, under its gravest trouble.
pub fn of_replicas(affected: &[AffectedPartition]) -> Vec<Caveat> {
    let mut by_trouble = BTreeMap::<_, Vec<_>>::new();
    for partition in affected {
        let trouble = match partition {
            p if p.leader.is_none() => ReplicaTrouble::Leaderless,
            p if p.is_under_min_isr() => ReplicaTrouble::UnderMinIsr,
            p if !p.offline.is_empty() => ReplicaTrouble::Offline,
            p if p.is_reassigning == Some(true) => ReplicaTrouble::Reassigning,
            _ => ReplicaTrouble::UnderReplicated,
        };
        by_trouble.entry(trouble).or_default().push(partition);
    }
    let caveat = |(trouble, partitions): (_, Vec<&AffectedPartition>)| {
        let misses = |p: &&AffectedPartition, id: &BrokerId| {
            p.out_of_sync.contains(id)
                || p.offline.contains(id)
                || p.leader.is_none() && p.replicas.contains(id)
        };
        let in_common = partitions[0]
            .replicas
            .iter()
            .copied()
            .filter(|id| partitions.iter().all(|p| misses(p, id)))
            .collect();
        Caveat::Replicas {
            trouble,
            partitions: partitions.iter().map(|p| p.id.clone()).collect(),
            in_common,
        }
    };
    by_trouble.into_iter().map(caveat).collect()
}

/// The brokers that `pick` chooses; `None` if there are none.
fn brokers(run: &Run, pick: impl Fn(&BrokerRow) -> bool) -> Option<Vec<BrokerId>> {
    let ids: Vec<_> = run.brokers.iter().filter(|row| pick(row)).map(|row| row.broker.id).collect();
    (!ids.is_empty()).then_some(ids)
}

fn failures(run: &Run) -> Vec<Caveat> {
    let mut by_problem = BTreeMap::<_, Vec<_>>::new();
    for row in run.partitions.iter().filter(|row| row.outcome.is_failure()) {
        by_problem.entry(row.problem.clone().unwrap_or_default()).or_default().push(row.id());
    }
    by_problem
        .into_iter()
        .map(|(problem, partitions)| Caveat::NotReadToEnd { partitions, problem })
        .collect()
}

/// Less was read than was asked for.
fn amount(run: &Run) -> Option<Caveat> {
    if run.partitions.iter().any(|row| row.outcome == PartitionOutcome::Interrupted) {
        return Some(Caveat::Interrupted);
    }
    let read = run.totals.volume.records;
    let had_time_left = !run.totals.out_of_time;
    let has_offsets_left =
        !had_time_left && run.partitions.iter().any(|row| row.next_offset < row.end_offset);
    match (run.record_limit(), run.settings.options.duration_s) {
        _ if run.is_incomplete() => None,
        // The quota's own warning says why.
        _ if read == 0 && has_offsets_left => {
            throttled(run).is_none().then_some(Caveat::NothingInTime)
        }
        (Some(asked), _) if read < asked && had_time_left => {
            Some(Caveat::FewerRecords { read, asked })
        }
        _ if read == 0 => Some(Caveat::NoRecords),
        (None, Some(_)) if had_time_left => {
            Some(Caveat::DataRanOut(run.totals.elapsed_s.unwrap_or_default()))
        }
        _ => None,
    }
}

fn remote(run: &Run) -> Option<Caveat> {
    let was_chosen = run.probes.as_ref().is_some_and(|probes| !probes.remote.is_empty());
    (was_chosen || run.brokers.iter().any(|row| row.remote_ms.is_some()))
        .then_some(Caveat::RemoteReads)
}

fn reconnected(run: &Run) -> Option<Caveat> {
    let options = &run.settings.options;
    let ids = brokers(run, |row| {
        // The client engine reads from tiered storage on connections of their own.
        let per_lane = 1 + u32::from(options.engine == Engine::Client && row.remote_ms.is_some());
        row.waits.connections > options.concurrency * per_lane
    });
    ids.map(Caveat::Reconnected)
}

fn moved(run: &Run) -> Option<Caveat> {
    let moved = run.partitions.iter().filter(|row| row.outcome == PartitionOutcome::Moved);
    let ids: Vec<_> = moved.map(|row| row.id()).collect();
    (!ids.is_empty()).then_some(Caveat::LeaderMoved(ids))
}

fn throttled(run: &Run) -> Option<Caveat> {
    let brokers = brokers(run, |row| row.waits.throttled_s > Seconds::ZERO)?;
    Some(Caveat::Throttled {
        brokers,
        time: run.brokers.iter().map(|row| row.waits.throttled_s).sum(),
    })
}

fn client_cpu(run: &Run) -> Option<Caveat> {
    let elapsed = run.totals.elapsed_s.filter(|&elapsed| elapsed >= MIN_DURATION_FOR_LIMITS)?;
    let options = run.settings.options;
    let cores = run.host.cores.max(1);
    let used = run.host.cpu_s / elapsed;
    if used >= BUSY_CPU * f64::from(cores) {
        return Some(Caveat::CoresFull { used: used.min(cores.into()), cores, options });
    }
    let sum = |part: fn(&BrokerRow) -> Seconds| run.brokers.iter().map(part).sum::<Seconds>();
    let in_tool = sum(|row| row.waits.tool_s);
    let waiting =
        sum(|row| row.fetch_ms.total().seconds() + row.waits.throttled_s + row.waits.empty_s)
            + sum(|row| row.remote_ms.iter().map(|remote| remote.total().seconds()).sum());
    let share = in_tool / (in_tool + waiting);
    let kept_its_rate = options.rate.is_some() && behind_rate(run).is_none();
    (share >= TOOL_TIME_SHARE && !kept_its_rate)
        .then_some(Caveat::BusyBetweenFetches { share, options })
}

fn behind_rate(run: &Run) -> Option<Caveat> {
    let asked = MibPerSec::from_bytes_per_s(run.settings.options.rate?);
    let brokers = brokers(run, |row| {
        // No fetch falls due while a lane waits for new records.
        let delivered = match run.totals.followed {
            true => row.volume.over(Some(row.active_s)),
            false => row.volume,
        };
        row.fetch_ms.count() >= MIN_FETCHES && delivered.mib_per_s < Some(asked * KEPT_RATE)
    })?;
    Some(Caveat::BehindRate { brokers, asked })
}

fn over_cap(run: &Run, probes: &ProbeResults) -> Option<Caveat> {
    let allowed = probes.max_rate as f64 * probes.elapsed_s.0;
    brokers(run, |row| row.volume.wire_bytes.is_some_and(|bytes| bytes as f64 > allowed))
        .map(Caveat::OverCap)
}

fn shared_limit(run: &Run) -> Option<Caveat> {
    run.totals.elapsed_s.filter(|&elapsed| elapsed >= MIN_DURATION_FOR_LIMITS)?;
    match host::full_link(run) {
        Some(link) => {
            Some(Caveat::LinkFull { name: link.name.clone(), speed_mbit: link.speed_mbit })
        }
        None => brokers(run, |row| is_faster_alone(run, row)).map(Caveat::FasterAlone),
    }
}

/// Independent brokers add up. If one speeds up when the others stop, they share a limit.
fn is_faster_alone(run: &Run, row: &BrokerRow) -> bool {
    // A window's bytes, if the broker was read throughout it.
    let bytes = |row: &BrokerRow, at: usize| {
        let around = row.series.windows.get(at.checked_sub(1)?..at + 2)?;
        around.iter().all(|window| window.wire_bytes > 0).then_some(around[1].wire_bytes as f64)
    };
    let mean = |alone: bool| {
        let is_alone =
            |at: usize| run.brokers.iter().filter(|other| bytes(other, at).is_some()).count() == 1;
        let windows = (0..row.series.windows.len()).filter(|&at| is_alone(at) == alone);
        let values: Vec<_> = windows.filter_map(|at| bytes(row, at)).collect();
        (values.len() >= MIN_POINTS).then(|| values.iter().sum::<f64>() / values.len() as f64)
    };
    mean(true).zip(mean(false)).is_some_and(|(alone, together)| alone >= FASTER_ALONE * together)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Link;
    use crate::model::testing::Shape;
    use crate::model::testing::perf_run;

    fn healthy() -> Run {
        perf_run(&[Shape::steady(2.0), Shape::steady(2.0), Shape::steady(2.0)])
    }

    #[test]
    fn a_good_run_has_no_warnings() {
        assert_eq!(of_run(&healthy()), []);
    }

    #[test]
    fn a_busy_tool_says_so() {
        let mut run = healthy();
        run.host.cpu_s = run.totals.elapsed_s.unwrap() * f64::from(run.host.cores);
        assert!(matches!(of_run(&run)[..], [Caveat::CoresFull { cores: 4, .. }]));
        let mut run = healthy();
        run.brokers.iter_mut().for_each(|row| row.waits.tool_s = row.active_s * 2.0);
        assert!(matches!(of_run(&run)[..], [Caveat::BusyBetweenFetches { .. }]));
    }

    #[test]
    fn a_full_interface_is_named() {
        let mut run = healthy();
        let received_bytes = (120e6 * run.totals.elapsed_s.unwrap().0) as u64;
        run.host.link = Some(Link { name: "eth0".into(), speed_mbit: 1000, received_bytes });
        assert_eq!(of_run(&run), [Caveat::LinkFull { name: "eth0".into(), speed_mbit: 1000 }]);
    }

    #[test]
    fn a_broker_that_speeds_up_alone_shows_a_shared_limit() {
        let short = || Shape { fetches: 500, ..Shape::steady(3.0) };
        let long = Shape { fetches: 2000, time: |i, _| if i < 500 { 3.0 } else { 1.0 }, ..short() };
        assert_eq!(
            of_run(&perf_run(&[short(), short(), long])),
            [Caveat::FasterAlone(vec![BrokerId(3)])]
        );
    }
}
