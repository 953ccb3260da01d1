//! The search for one broker's highest rate within a latency budget, and what limits that rate.

use super::host::is_cpu_bound;
use crate::model::error::Result;
use crate::model::{
    BrokerId, Capacity, CapacityTrial, Limit, LimitReason, MibPerSec, Millis, Run, WarningCode,
};

/// The search ends when it knows the rate to this share. Each step closer costs a trial.
const CAPACITY_PRECISION: f64 = 0.04;
/// A trial must deliver this share of the rate that it asked for; pacing itself loses a little.
const CAPACITY_KEPT_UP: f64 = 0.95;
/// From this share of the unpaced rate on, what limits the unpaced rate also limits the capacity.
const CAPACITY_NEAR_UNPACED: f64 = 0.7;
/// A broker is far below its peers if they deliver this many times as much. Healthy ones differ by a
/// third, and a link of 10 Gbit/s among those of 25 by 2.5 times.
const CAPACITY_BELOW_PEERS: f64 = 2.0;
/// Its responses must have this share of the size of theirs, since smaller ones alone lower a rate.
const CAPACITY_LIKE_SIZE: f64 = 0.75;
/// A first byte that takes this many times as long under load has queued in the broker.
const FIRST_BYTE_UNDER_LOAD: f64 = 2.0;

/// The most trials for one broker, the unpaced one included.
pub const MAX_TRIALS: usize = 9;

/// The figures of `broker` in a run that asked for the rate `target`.
pub fn trial(run: &Run, broker: BrokerId, target: Option<MibPerSec>) -> CapacityTrial {
    let warns =
        |codes: &[WarningCode]| run.warnings.iter().any(|warning| codes.contains(&warning.code));
    let Some(row) = run.broker(broker).filter(|_| !run.is_incomplete()) else {
        return CapacityTrial { target_mib_per_s: target, ..CapacityTrial::default() };
    };
    CapacityTrial {
        target_mib_per_s: target,
        mib_per_s: row.volume.mib_per_s,
        p50_ms: row.fetch_ms.median(),
        p99_ms: row.fetch_ms.quantile(0.99),
        first_byte_p50_ms: row.first_byte_ms.as_ref().and_then(|times| times.median()),
        transfer_p50_ms: row.transfer_ms.as_ref().and_then(|times| times.median()),
        response_bytes: row.response_bytes,
        throttled: warns(&[WarningCode::Throttled]),
        client_busy: warns(&[WarningCode::ClientCpu, WarningCode::SharedLimit])
            || is_cpu_bound(run),
    }
}

/// `measure` runs one trial at a rate, or unpaced. No trial goes above `max_rate`.
/// The result's `why` is left for the caller, to be worded from the reason.
pub fn search(
    broker: BrokerId,
    budget_ms: Millis,
    max_rate: Option<MibPerSec>,
    mut measure: impl FnMut(Option<MibPerSec>) -> Result<CapacityTrial>,
) -> Result<(Capacity, LimitReason)> {
    let passes = |trial: &CapacityTrial| {
        let rates = trial.mib_per_s.zip(trial.target_mib_per_s);
        let kept_up = rates.is_some_and(|(got, asked)| got >= asked * CAPACITY_KEPT_UP);
        kept_up && !trial.throttled && trial.p99_ms.is_some_and(|ms| ms <= budget_ms)
    };
    let mut trials = vec![measure(max_rate)?];
    let ceiling = trials[0].mib_per_s.filter(|_| !passes(&trials[0])).unwrap_or_default();
    let (mut low, mut high) = (MibPerSec::ZERO, ceiling);
    let mut retried = false;
    while trials.len() < MAX_TRIALS && high - low > high * CAPACITY_PRECISION {
        // A light load shows what a fetch costs without a queue; most limits lie near the ceiling.
        let rate = match trials.len() {
            1 => ceiling * 0.25,
            _ if low > MibPerSec::ZERO && high == ceiling => {
                (ceiling * 0.96).max(low + ceiling * CAPACITY_PRECISION)
            }
            _ => (low + high) * 0.5,
        };
        let trial = measure(Some(rate))?;
        // One slow fetch spoils a p99, and every later trial would stay below its rate.
        let median_is_within_budget = trial.p50_ms.is_some_and(|ms| ms <= budget_ms);
        let is_light_trial = trials.len() == 1;
        match passes(&trial) {
            true => (low, retried) = (rate, false),
            false if median_is_within_budget && is_light_trial => {
                // Above zero, so that the search goes on near the ceiling.
                low = MibPerSec(f64::MIN_POSITIVE)
            }
            false if median_is_within_budget && !retried => retried = true,
            false => (high, retried) = (rate, false),
        }
        trials.push(trial);
    }
    let best = trials
        .iter()
        .filter(|trial| passes(trial))
        .max_by(|a, b| a.mib_per_s.partial_cmp(&b.mib_per_s).expect("finite"));
    let reason =
        if passes(&trials[0]) { LimitReason::MaxRate } else { limit(&trials, best, budget_ms) };
    let capacity = Capacity {
        broker,
        budget_ms,
        mib_per_s: best.and_then(|trial| trial.mib_per_s),
        p99_ms: best.and_then(|trial| trial.p99_ms),
        unpaced_mib_per_s: trials[0].mib_per_s.filter(|_| reason.limit() != Limit::MaxRate),
        limit: reason.limit(),
        why: String::new(),
        peers_mib_per_s: None,
        trials,
    };
    Ok((capacity, reason))
}

/// The peer to hold `broker` against: the lower median, so that it stands out only against a majority.
/// Each broker's first trial is the one under full load.
pub fn typical_peer(found: &[Capacity], broker: BrokerId) -> Option<&CapacityTrial> {
    let peers = found.iter().filter(|peer| peer.broker != broker).map(|peer| &peer.trials[0]);
    let mut peers = Vec::from_iter(peers.filter(|trial| trial.mib_per_s.is_some()));
    peers.sort_by(|a, b| a.mib_per_s.partial_cmp(&b.mib_per_s).expect("finite"));
    peers.get(peers.len().checked_sub(1)? / 2).copied()
}

/// Whether a trial under full load is far below a peer's, and neither its lanes, its data, a quota
/// nor this host explains that.
pub fn is_far_below(ours: &CapacityTrial, peer: &CapacityTrial) -> bool {
    let figures = |trial: &CapacityTrial| {
        Some((trial.mib_per_s?, trial.p50_ms?, trial.response_bytes? as f64))
    };
    let Some(((rate, time, size), (peer_rate, peer_time, peer_size))) =
        figures(ours).zip(figures(peer))
    else {
        return false;
    };
    peer_rate >= rate * CAPACITY_BELOW_PEERS
        && time.0 / size >= peer_time.0 / peer_size * CAPACITY_BELOW_PEERS
        && size >= peer_size * CAPACITY_LIKE_SIZE
        && !ours.throttled
        && !ours.client_busy
}

/// What replaces this client as the limit of a broker that is far below its peers.
pub fn late_responses(capacity: &Capacity, peer: &CapacityTrial) -> Option<LimitReason> {
    let first_byte = capacity.trials[0].first_byte_p50_ms?;
    let peers = peer.first_byte_p50_ms?;
    (capacity.limit == Limit::Client).then_some(LimitReason::LateResponses { first_byte, peers })
}

/// What held the rate down, from where the time went under full load.
fn limit(trials: &[CapacityTrial], best: Option<&CapacityTrial>, budget: Millis) -> LimitReason {
    let full = &trials[0];
    let (Some(first_byte), Some(transfer), Some(unpaced)) =
        (full.first_byte_p50_ms, full.transfer_p50_ms, full.mib_per_s)
    else {
        return LimitReason::NothingRead;
    };
    let light = trials.get(1).and_then(|trial| trial.first_byte_p50_ms).unwrap_or(first_byte);
    let best_rate = best.and_then(|trial| trial.mib_per_s);
    let is_near_unpaced = best_rate.is_some_and(|rate| rate >= unpaced * CAPACITY_NEAR_UNPACED);
    let always_over_budget = trials.iter().all(|trial| trial.p50_ms.is_some_and(|ms| ms > budget));
    if trials.iter().any(|trial| trial.throttled) {
        LimitReason::Quota
    } else if full.client_busy && is_near_unpaced {
        LimitReason::ClientExhausted
    } else if !is_near_unpaced && !always_over_budget {
        LimitReason::SlowTail { unpaced }
    } else if transfer >= first_byte {
        LimitReason::SlowTransfer { first_byte, transfer }
    } else if first_byte >= light * FIRST_BYTE_UNDER_LOAD {
        LimitReason::FirstByteGrew { light, full: first_byte }
    } else if always_over_budget {
        LimitReason::SingleFetchOverBudget { first_byte, transfer }
    } else {
        LimitReason::RoundTrips { first_byte, transfer }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A broker that delivers 100 MiB/s unpaced, and whose p99 leaves the budget above `knee`.
    fn found(knee: f64, first_byte: f64, outlier_at: usize, max_rate: Option<f64>) -> (f64, Limit) {
        let mut trials = 0;
        let (capacity, _) = search(BrokerId(1), Millis(20.0), max_rate.map(MibPerSec), |target| {
            trials += 1;
            let rate = target.map_or(100.0, |rate| rate.0.min(100.0));
            assert!(max_rate.is_none_or(|max_rate| rate <= max_rate));
            Ok(CapacityTrial {
                target_mib_per_s: target,
                mib_per_s: Some(MibPerSec(rate)),
                p50_ms: Some(Millis(if rate > knee { 50.0 } else { 5.0 })),
                p99_ms: Some(Millis(if rate > knee || trials == outlier_at { 90.0 } else { 8.0 })),
                first_byte_p50_ms: Some(Millis(if rate > 50.0 { first_byte } else { 1.0 })),
                transfer_p50_ms: Some(Millis(3.0)),
                ..CapacityTrial::default()
            })
        })
        .unwrap();
        (capacity.mib_per_s.unwrap_or_default().0, capacity.limit)
    }

    #[test]
    fn only_a_broker_that_is_slower_on_like_responses_is_far_below_its_peer() {
        let trial = |rate, time, size| CapacityTrial {
            mib_per_s: Some(MibPerSec(rate)),
            p50_ms: Some(Millis(time)),
            response_bytes: Some(size),
            ..CapacityTrial::default()
        };
        let peer = trial(2000.0, 1.0, 1 << 20);
        let late = trial(64.0, 31.0, 1 << 20);
        assert!(is_far_below(&late, &peer));
        for (explained, by) in [
            (trial(1200.0, 1.7, 1 << 20), "chance"),
            (trial(500.0, 1.0, 1 << 20), "fewer lanes"),
            (trial(60.0, 0.3, 10_000), "a small partition"),
            (CapacityTrial { throttled: true, ..late.clone() }, "a quota"),
            (CapacityTrial { client_busy: true, ..late }, "this host"),
        ] {
            assert!(!is_far_below(&explained, &peer), "{by}");
        }
    }

    #[test]
    fn the_search_finds_the_knee_despite_an_outlier_and_names_the_limit() {
        for knee in [35.0, 80.0, 100.0] {
            for outlier_at in 0..=4 {
                let (rate, _) = found(knee, 1.0, outlier_at, None);
                assert!(
                    rate <= knee && rate >= 0.85 * knee,
                    "{rate} for {knee}, outlier at {outlier_at}"
                );
            }
        }
        assert_eq!(found(100.0, 1.0, 0, None).1, Limit::Path);
        assert_eq!(found(100.0, 9.0, 0, None).1, Limit::Broker);
        assert_eq!(found(100.0, 1.0, 0, Some(40.0)), (40.0, Limit::MaxRate));
        assert_eq!(found(0.0, 1.0, 0, None).0, 0.0);
    }
}
