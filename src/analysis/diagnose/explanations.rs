//! Busy is not broken: a broker may be slower than its peers for its load, or for a setting that differs.
//!
//! Either explains only so much. What goes beyond that keeps its cause.

use crate::analysis::baselines::Replicas;
use crate::analysis::estimates::{ProbedBroker, most_round_trips};
use crate::analysis::thresholds::{LATE_REQUEST, LOW_QUANTILE, MIN_PAUSE};
use crate::model::{Cause, Check, Device, Evidence, Figure, MibPerSec, Outcome, Profile, Untested};

/// A load or a setting differs from this many times the peers' on.
const DIFFERENT: f64 = 2.0;
/// Fewer records a second are no load.
const MIN_WRITES_PER_S: f64 = 100.0;
/// A byte that a broker takes in is also sent to its followers and to consumers, from its page cache.
const READS_PER_WRITE: f64 = 5.0;
/// A peak rate is timed over 48 KiB. A smaller send buffer than this lowers it, as one of any size lowers BBR's pace.
const BUFFER_FOR_PEAK: f64 = 65_536.0;

const OF_THREADS: &[Check] = &[Check::Latency, Check::Overload, Check::SlowFetches];
const OF_APPENDS: &[Check] = &[Check::SlowWrites, Check::SlowAcks];

/// The settings with which a smaller value makes a broker slower, and the checks in which that shows.
const SETTINGS: [(&str, &[Check]); 7] = [
    ("socket.send.buffer.bytes", &[Check::Bandwidth, Check::SlowFetches]),
    ("socket.receive.buffer.bytes", &[Check::BandwidthToBroker]),
    ("num.network.threads", OF_THREADS),
    ("num.io.threads", OF_THREADS),
    ("log.flush.interval.messages", OF_APPENDS),
    ("num.replica.fetchers", &[Check::Replication]),
    ("replica.fetch.max.bytes", &[Check::Replication]),
];

/// The `outcome` of a `check`, with the cause `config` or `load` where that explains it.
pub fn apply(
    measured: &Replicas,
    probed: &ProbedBroker,
    check: Check,
    outcome: Outcome,
) -> Outcome {
    let found = outcome.evidence().filter(|found| found.cause != Some(Cause::LOSS));
    let explanation = found.and_then(|found| {
        let by_setting = setting(measured, probed, check, found).map(|it| (Cause::CONFIG, it));
        by_setting.or_else(|| Some((Cause::LOAD, load(measured, probed, check, found)?)))
    });
    match (outcome, explanation) {
        (Outcome::Proven(mut found), Some((cause, figure))) => {
            found.supporting.insert(0, figure);
            Outcome::Proven(Evidence { cause: Some(cause), ..found })
        }
        (Outcome::Doubtful(..), Some(_)) => Outcome::Untested(Untested::Explained),
        (outcome, _) => outcome,
    }
}

fn setting(
    measured: &Replicas,
    probed: &ProbedBroker,
    check: Check,
    found: &Evidence,
) -> Option<Figure> {
    let mut keys = SETTINGS.iter().filter(|(_, checks)| checks.contains(&check));
    keys.find_map(|&(key, _)| {
        let stated = |of: &ProbedBroker| of.pings.profile.as_ref()?.settings.get(key)?.parse().ok();
        // With -1, a buffer is left to the kernel, which lets it grow to 4 MiB.
        let value = |of: &ProbedBroker| {
            stated(of).map(|value: i64| if value < 0 { f64::from(4 << 20) } else { value as f64 })
        };
        let (ours, theirs) = (value(probed)?, measured.among_peers(probed, value)?);
        let explains = match &found.main {
            Figure::Shift(time) => time.ratio() <= DIFFERENT * theirs / ours,
            Figure::Rate(rate) => {
                let is_paced = probed.link.as_ref().is_some_and(|link| link.may_be_paced);
                (ours < BUFFER_FOR_PEAK || is_paced)
                    && rate.baseline / rate.ours <= DIFFERENT * theirs / ours
            }
            Figure::LateShare(late) => late.by < MIN_PAUSE,
            Figure::WriteWaits(waits) => waits.time < MIN_PAUSE,
            Figure::SlowReplication(slow) => slow.p90 < MIN_PAUSE,
            _ => false,
        };
        let baseline = stated(measured.peers(probed).find(|peer| value(peer) == Some(theirs))?)?;
        (theirs >= DIFFERENT * ours && explains && !is_in_network(measured, probed, check))
            .then_some(Figure::Setting { key, ours: stated(probed)?, baseline })
    })
}

fn load(
    measured: &Replicas,
    probed: &ProbedBroker,
    check: Check,
    found: &Evidence,
) -> Option<Figure> {
    let profile = probed.pings.profile.as_ref()?;
    let rates: [fn(&Profile) -> Option<f64>; 2] = [|it| it.writes_per_s, |it| it.led_writes_per_s];
    let (ours, baseline) = rates.into_iter().find_map(|rate| {
        let theirs = measured.among_peers(probed, |peer| rate(peer.pings.profile.as_ref()?))?;
        let ours =
            rate(profile).filter(|&ours| ours >= MIN_WRITES_PER_S.max(DIFFERENT * theirs))?;
        Some((ours, theirs))
    })?;
    // Beside idle peers, the ratio has no bound, and what it explains must have one.
    let times = (ours / baseline).min(2.0 * DIFFERENT);
    let record_bytes = profile.batches.bytes as f64 / profile.batches.records.max(1) as f64;
    let extra_traffic = |of| {
        let copies = if of == Device::Link { READS_PER_WRITE } else { 1.0 };
        MibPerSec::from_bytes_per_s((copies * (ours - baseline) * record_bytes) as u64)
    };
    // Each window of a transfer waits for a thread, as a ping does. The rest of its time is the link's.
    let in_queues = |bytes| {
        let ping = |q| probed.pings.ping_ms.quantile(q).unwrap_or_default();
        let distance = measured.distances.of(probed.id()).beyond_nearest;
        (ping(0.9) - ping(LOW_QUANTILE) + distance) * most_round_trips(bytes)
    };
    let explains = match &found.main {
        _ if is_in_network(measured, probed, check) => false,
        // Its own traffic takes that much of a disk or a link.
        Figure::Rate(rate) => {
            rate.is_against_peers
                && rate.baseline - rate.ours <= extra_traffic(rate.of)
                && rate.baseline / rate.ours <= times * times
        }
        // A queue grows faster than its load.
        Figure::Shift(time) => {
            probed.is_busy()
                && time.ratio() <= times * times
                && time.bytes.is_none_or(|bytes| time.extra_time() <= in_queues(bytes))
        }
        // More garbage gives more collections, each as short as before.
        Figure::LateShare(late) => {
            late.by < LATE_REQUEST * 2.0 && late.share() <= times * late.baseline.max(0.02)
        }
        // An append may lose its core while it holds the lock, but most do not.
        Figure::WriteWaits(waits) => {
            check == Check::SlowWrites && probed.is_busy() && 4 * waits.count < waits.requests
        }
        _ => false,
    };
    explains.then_some(Figure::Writes { ours, baseline })
}

fn is_in_network(measured: &Replicas, probed: &ProbedBroker, check: Check) -> bool {
    check == Check::NetworkDelay
        || measured.round_trips.of(probed.id()).is_some_and(|it| it.is_too_long())
}
