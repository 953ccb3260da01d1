//! Names the part that kept a broker from carrying more.

use super::search::{is_saturated, passes, sustained};
use super::{ROUNDED, exceeds_disks};
use crate::analysis::estimates::LEAST_WINDOW;
use crate::model::{LoadCapacity, LoadLimit, LoadTrial, MIB, MibPerSec, Millis};

/// A partition that waits for one thing for this share of the time is held up by it.
const MOSTLY: f64 = 0.5;
/// A network is full at this share of what short bursts got through.
const FULL: f64 = 0.75;
/// From this share of what it delivered when it fell behind, the same part limits a broker within its budget.
const NEAR_CEILING: f64 = 0.7;
/// A ping that takes this many times as long as under light load, and this much longer, has queued.
const QUEUED: (f64, Millis) = (3.0, Millis(1.0));

/// Also returns the place of the trial that shows it.
pub fn of(found: &LoadCapacity) -> (LoadLimit, Option<usize>) {
    let trials = || found.trials.iter().enumerate();
    if trials().any(|(_, it)| passes(it, found.budget_ms) && exceeds_disks(found, it)) {
        return (LoadLimit::Disk, None);
    } else if let Some((place, trial)) = trials().find(|(_, it)| it.throttled || it.out_of_space) {
        return (if trial.throttled { LoadLimit::Quota } else { LoadLimit::Space }, Some(place));
    }
    let best = found.best().map(|trial| trial.target_mib_per_s);
    let failed = || {
        trials().filter(|(_, it)| !passes(it, found.budget_ms) && Some(it.target_mib_per_s) > best)
    };
    let by_rate = |a: &(_, &LoadTrial), b: &(_, &LoadTrial)| {
        a.1.target_mib_per_s.total_cmp(&b.1.target_mib_per_s)
    };
    let Some((place, lowest)) = failed().min_by(by_rate) else {
        let limit = match best {
            None => LoadLimit::Unfinished,
            Some(best) if found.disk_rate().is_some_and(|disk| best >= disk * ROUNDED) => {
                LoadLimit::Disk
            }
            Some(_) => LoadLimit::MaxRate,
        };
        return (limit, None);
    };
    // A full disk can block all request handlers, and then shows only in a trial that is just too high.
    let in_appends = failed().find(|(_, it)| is_mostly(it.waits.append_share) && !it.client_busy);
    if let Some((place, _)) = in_appends {
        return (LoadLimit::Disk, Some(place));
    }
    // Any other part shows best where it fell furthest behind.
    let behind = failed().filter(|(_, it)| is_saturated(it));
    let saturated =
        behind.filter(|(_, it)| best.is_none_or(|best| best >= sustained(it) * NEAR_CEILING));
    let shortfall = |trial: &LoadTrial| trial.target_mib_per_s / sustained(trial);
    if let Some((place, trial)) = saturated.max_by(|a, b| shortfall(a.1).total_cmp(&shortfall(b.1)))
    {
        return (of_saturated(found, trial), Some(place));
    }
    let limit = match of_replay(found, lowest) {
        _ if lowest.client_busy => LoadLimit::Client,
        Some(limit) => limit,
        None if lowest.latency().median() <= Some(found.budget_ms * 0.5) => LoadLimit::Stalls,
        None => of_saturated(found, lowest),
    };
    (limit, Some(place))
}

fn is_mostly(share: Option<f64>) -> bool {
    share >= Some(MOSTLY)
}

/// Bursts may get more through than a load does, but not much less.
fn is_full(rate: Option<MibPerSec>, load: MibPerSec) -> bool {
    rate.is_some_and(|rate| load >= rate * FULL && load * FULL * FULL <= rate)
}

/// Its followers may read over the same link as its clients, or over another.
fn is_full_outbound(found: &LoadCapacity, trial: &LoadTrial) -> bool {
    let written = sustained(trial) * trial.wire_share;
    let replayed = trial.replay.map_or(MibPerSec::ZERO, |replay| replay.mib_per_s);
    let to_clients = written * f64::from(found.workload.readers) + replayed;
    let to_followers = written * f64::from(found.workload.replicas.saturating_sub(1));
    let rate = found.network.and_then(|network| network.from_broker_mib_per_s);
    is_full(rate, to_clients) || is_full(rate, to_clients + to_followers)
}

fn of_replay(found: &LoadCapacity, trial: &LoadTrial) -> Option<LoadLimit> {
    let replay = trial.replay?;
    is_mostly(replay.disk_share)
        .then_some(LoadLimit::Disk)
        .or(is_full_outbound(found, trial).then_some(LoadLimit::NetworkOut))
}

fn of_saturated(found: &LoadCapacity, trial: &LoadTrial) -> LoadLimit {
    let written = sustained(trial) * trial.wire_share;
    let waits = trial.waits;
    let light = found.trials.iter().filter_map(|it| it.waits.ping_ms).reduce(Millis::min);
    let has_queued = waits
        .ping_ms
        .zip(light)
        .is_some_and(|(full, light)| full >= light * QUEUED.0 && full >= light + QUEUED.1);
    let per_round_trip = written.0 * MIB / f64::from(found.workload.producers)
        * waits.rtt_ms.unwrap_or_default().seconds().0;
    let inbound = found.network.and_then(|network| network.to_broker_mib_per_s);
    let signs = [
        (trial.client_busy, LoadLimit::Client),
        (is_full(inbound, written), LoadLimit::NetworkIn),
        (is_full_outbound(found, trial), LoadLimit::NetworkOut),
        (is_mostly(waits.follower_share) || trial.lost_follower, LoadLimit::Replication),
        (is_mostly(trial.replay.and_then(|replay| replay.disk_share)), LoadLimit::Disk),
        (per_round_trip >= LEAST_WINDOW, LoadLimit::Connections),
        // A full link or a full disk would delay pings too.
        (has_queued && inbound.is_some() && waits.append_share.is_some(), LoadLimit::Broker),
    ];
    signs.into_iter().find(|(is_seen, _)| *is_seen).map_or(LoadLimit::Unknown, |(_, limit)| limit)
}
