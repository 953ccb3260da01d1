//! Pure: the search for one broker's highest rate within a latency budget.

use crate::model::error::Result;
use crate::model::text::figure;
use crate::model::{BrokerId, Capacity, CapacityTrial, Limit, Run, WarningCode};

/// The most tries for one broker, the unpaced one included.
pub const MAX_TRIALS: usize = 9;
/// The search ends when it knows the rate this closely.
const PRECISION: f64 = 0.04;
/// A try must deliver this share of the rate that it asked for.
const KEPT_UP: f64 = 0.95;

impl CapacityTrial {
    pub fn of(run: &Run, broker: BrokerId, target_mib_per_s: Option<f64>) -> Self {
        let warns = |codes: &[WarningCode]| {
            run.warnings.iter().any(|warning| codes.contains(&warning.code))
        };
        let Some(row) = run.broker(broker).filter(|_| !run.is_incomplete()) else {
            return Self { target_mib_per_s, ..Self::default() };
        };
        Self {
            target_mib_per_s,
            mib_per_s: row.volume.mib_per_s,
            p50_ms: row.fetch_ms.median(),
            p99_ms: row.fetch_ms.quantile(0.99),
            first_byte_p50_ms: row.first_byte_ms.as_ref().and_then(|times| times.median()),
            transfer_p50_ms: row.transfer_ms.as_ref().and_then(|times| times.median()),
            throttled: warns(&[WarningCode::Throttled]),
            client_busy: warns(&[WarningCode::ClientCpu, WarningCode::SharedLimit])
                || run.is_bound_by_its_cpu(),
        }
    }
}

/// `trial` measures at a rate in MiB/s, or unpaced. With `most`, no try goes above that rate.
pub fn search(
    broker: BrokerId,
    budget_ms: f64,
    most: Option<f64>,
    mut trial: impl FnMut(Option<f64>) -> Result<CapacityTrial>,
) -> Result<Capacity> {
    let passes = |trial: &CapacityTrial| {
        let kept_up = trial
            .mib_per_s
            .zip(trial.target_mib_per_s)
            .is_some_and(|(got, asked)| got >= KEPT_UP * asked);
        kept_up && !trial.throttled && trial.p99_ms.is_some_and(|ms| ms <= budget_ms)
    };
    let mut trials = vec![trial(most)?];
    let ceiling = trials[0].mib_per_s.filter(|_| !passes(&trials[0])).unwrap_or(0.0);
    let (mut low, mut high, mut retried) = (0.0, ceiling, false);
    while trials.len() < MAX_TRIALS && high - low > PRECISION * high {
        // A light load shows what a fetch costs without a queue; most limits lie near the ceiling.
        let rate = match trials.len() {
            1 => 0.25 * ceiling,
            _ if low > 0.0 && high == ceiling => (0.96 * ceiling).max(low + PRECISION * ceiling),
            _ => low.midpoint(high),
        };
        trials.push(trial(Some(rate))?);
        // One hiccup spoils a p99, and every later try would stay below it.
        let hiccup = trials[trials.len() - 1].p50_ms.is_some_and(|ms| ms <= budget_ms);
        match passes(&trials[trials.len() - 1]) {
            true => (low, retried) = (rate, false),
            false if hiccup && !retried && trials.len() > 2 => retried = true,
            false if trials.len() == 2 && hiccup => low = f64::MIN_POSITIVE,
            false => (high, retried) = (rate, false),
        }
    }
    let best = trials
        .iter()
        .filter(|trial| passes(trial))
        .max_by(|a, b| a.mib_per_s.partial_cmp(&b.mib_per_s).expect("finite"));
    let (limit, why) = match best {
        Some(_) if passes(&trials[0]) => {
            (Limit::MaxRate, "it kept the budget at max_rate, so its capacity is higher".into())
        }
        _ => limit(&trials, best, budget_ms),
    };
    let (mib_per_s, p99_ms) =
        (best.and_then(|trial| trial.mib_per_s), best.and_then(|trial| trial.p99_ms));
    let unpaced_mib_per_s = trials[0].mib_per_s.filter(|_| limit != Limit::MaxRate);
    Ok(Capacity { broker, budget_ms, mib_per_s, p99_ms, unpaced_mib_per_s, limit, why, trials })
}

/// What held the rate down, from where the time went under full load.
fn limit(
    trials: &[CapacityTrial],
    best: Option<&CapacityTrial>,
    budget_ms: f64,
) -> (Limit, String) {
    let full = &trials[0];
    let (Some(first_byte), Some(transfer), Some(ceiling)) =
        (full.first_byte_p50_ms, full.transfer_p50_ms, full.mib_per_s)
    else {
        return (Limit::Unknown, "nothing could be read from it".into());
    };
    let light = trials.get(1).and_then(|trial| trial.first_byte_p50_ms).unwrap_or(first_byte);
    let near_ceiling =
        best.and_then(|trial| trial.mib_per_s).is_some_and(|rate| rate >= 0.7 * ceiling);
    let times = format!(
        "{} ms to the first byte and {} ms of transfer",
        figure(first_byte),
        figure(transfer)
    );
    let over_budget = trials.iter().all(|trial| trial.p50_ms.is_some_and(|ms| ms > budget_ms));
    if trials.iter().any(|trial| trial.throttled) {
        (Limit::Quota, "a quota throttled this client".into())
    } else if full.client_busy && near_ceiling {
        (
            Limit::Client,
            "this client's CPU or link was exhausted; measure from several hosts with --shard"
                .into(),
        )
    } else if !near_ceiling && !over_budget {
        let why = format!(
            "slow fetches broke the budget far below the unpaced {} MiB/s, through a queue or through \
             stalls; `diagnose` tells whose they are",
            figure(ceiling)
        );
        (Limit::Unknown, why)
    } else if transfer >= first_byte {
        (Limit::Path, format!("the path is the limit: under full load a fetch took {times}"))
    } else if first_byte >= 2.0 * light {
        (
            Limit::Broker,
            format!(
                "the broker is the limit: its first byte went from {} ms to {} ms under load",
                figure(light),
                figure(first_byte)
            ),
        )
    } else if over_budget {
        (Limit::Path, format!("even a lone fetch is over the budget, with {times}"))
    } else {
        (
            Limit::Client,
            format!(
                "this client's lanes waited on round trips ({times}); raise concurrency or fetch_size"
            ),
        )
    }
}
