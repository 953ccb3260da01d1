//! Adds up the loads that several hosts put on the same brokers at the same time.

use super::conclude;
use crate::model::error::{Result, usage};
use crate::model::{
    BrokerWaits, LoadCapacity, LoadLimit, LoadTrial, LoadWindow, MibPerSec, Replayed,
    ScenarioResult, Step, quantile,
};

/// Trials that began further apart than this share of their time were not one load.
const MAX_SKEW: f64 = 0.1;

/// The steps of all shards as one, and how many trials were left out since they were not made together.
pub fn merge(results: &[ScenarioResult]) -> Result<(Vec<Step>, usize)> {
    let first = &results[0];
    let shards = results.iter().filter_map(|result| result.shard);
    let mut indices =
        Vec::from_iter(shards.filter(|it| it.of as usize == results.len()).map(|it| it.index));
    indices.sort();
    if !indices.into_iter().eq(0..results.len() as u32) {
        return Err(usage!(
            "merge takes results of `run` only if they are all the shards of one load, each once"
        ));
    } else if results
        .iter()
        .any(|it| (&it.cluster_id, &it.scenario) != (&first.cluster_id, &first.scenario))
    {
        return Err(usage!("the shards are of different clusters or scenarios"));
    }
    let mut left_out = 0;
    let mut merged = Vec::new();
    for (place, step) in first.steps.iter().enumerate() {
        let mut load = Vec::new();
        for own in &step.load {
            let is_same = |it: &&LoadCapacity| {
                (it.broker, it.workload, it.replay, it.budget_ms)
                    == (own.broker, own.workload, own.replay, own.budget_ms)
            };
            let of_result = |result: &'_ ScenarioResult| {
                result.steps.get(place)?.load.iter().find(is_same).cloned()
            };
            let Some(all) = results.iter().map(of_result).collect::<Option<Vec<_>>>() else {
                left_out += own.trials.len();
                continue;
            };
            let at = |index| all.iter().map(|it| it.trials.get(index)).collect::<Option<Vec<_>>>();
            let shared = Vec::from_iter((0..).map_while(at));
            let trials =
                Vec::from_iter(shared.iter().filter(|it| are_together(it)).map(|it| sum(it)));
            left_out += shared.len() - trials.len();
            let flush = all.iter().find_map(|part| part.flush);
            let mut whole = LoadCapacity { trials, network: None, flush, ..own.clone() };
            whole.workload.producers = own.workload.producers.saturating_mul(all.len() as u32);
            conclude(&mut whole, all.iter().find_map(|it| Some(it.sizing?.target_mib_per_s)));
            // The others have then gone on with less load.
            if all.iter().any(|part| part.limit == LoadLimit::Unfinished) {
                whole.limit = LoadLimit::Unfinished;
            }
            load.push(whole);
        }
        merged.push(Step { name: step.name.clone(), repeat: step.repeat, load, ..Step::default() });
    }
    Ok((merged, left_out))
}

fn are_together(parts: &[&LoadTrial]) -> bool {
    let longest = parts.iter().map(|part| part.duration_s.0).fold(0.0, f64::max);
    let skew = |part: &&LoadTrial| part.started_at.duration_since(parts[0].started_at).abs();
    parts.iter().all(|part| skew(part).as_secs_f64() <= longest * MAX_SKEW)
}

fn sum(parts: &[&LoadTrial]) -> LoadTrial {
    let all = || parts.iter().copied();
    let share = |of: fn(&LoadTrial) -> Option<f64>| quantile(all().filter_map(of), 0.5);
    let window = |index: usize| {
        let windows = all().map(|part| part.windows.get(index)).collect::<Option<Vec<_>>>()?;
        Some(LoadWindow {
            mib_per_s: windows.iter().map(|window| window.mib_per_s).sum(),
            max_ms: quantile(windows.iter().filter_map(|window| window.max_ms), 1.0),
        })
    };
    LoadTrial {
        target_mib_per_s: all().map(|part| part.target_mib_per_s).sum(),
        mib_per_s: all().map(|part| part.mib_per_s).sum(),
        produce_ms: all().map(|part| &part.produce_ms).sum(),
        end_to_end_ms: all().map(|part| &part.end_to_end_ms).sum(),
        request_ms: all().map(|part| &part.request_ms).sum(),
        records: all().map(|part| part.records).sum(),
        waits: BrokerWaits {
            append_share: share(|part| part.waits.append_share),
            follower_share: share(|part| part.waits.follower_share),
            ..parts[0].waits
        },
        replay: parts[0].replay.map(|_| Replayed {
            mib_per_s: all()
                .filter_map(|part| part.replay)
                .map(|it| it.mib_per_s)
                .sum::<MibPerSec>(),
            disk_share: share(|part| part.replay?.disk_share),
        }),
        throttled: all().any(|part| part.throttled),
        out_of_space: all().any(|part| part.out_of_space),
        lost_follower: all().any(|part| part.lost_follower),
        client_busy: all().any(|part| part.client_busy),
        windows: (0..).map_while(window).collect(),
        ..parts[0].clone()
    }
}
