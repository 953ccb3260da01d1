//! Adds up what the lanes of a trial counted.

use super::Counts;
use super::schedule::{Arrivals, Schedule};
use crate::model::{Latency, LoadTrial, RecordCounts, Workload};

fn sum<'a>(parts: impl Iterator<Item = &'a Arrivals>) -> Arrivals {
    let mut all = Arrivals::default();
    parts.for_each(|part| all.add(part));
    all
}

/// Returns the largest share of the time for which one lane was computing.
pub fn fill(
    trial: &mut LoadTrial,
    counts: &Counts,
    schedule: &Schedule,
    workload: Workload,
) -> f64 {
    let written = || counts.iter().map(|(written, _)| written);
    let seen = || counts.iter().flat_map(|(_, seen)| seen);
    let acknowledged = sum(written().map(|it| &it.acknowledged));
    let of_reader = |reader: usize| sum(counts.iter().map(|(_, seen)| &seen[reader].arrivals));
    let readers = Vec::from_iter((0..workload.readers as usize).map(of_reader));
    let unsent: Latency = written().map(|it| &it.unsent).sum();
    trial.produce_ms = [&acknowledged.times, &unsent].into_iter().sum();
    trial.end_to_end_ms = readers.iter().flat_map(|reader| [&reader.times, &unsent]).sum();
    trial.request_ms = written().map(|it| &it.request_ms).sum();

    let rate = |arrivals: &Arrivals| arrivals.rate(schedule, workload.record_bytes);
    let slowest =
        readers.iter().min_by(|a, b| rate(a).total_cmp(&rate(b))).unwrap_or(&acknowledged);
    trial.mib_per_s = rate(slowest).min(rate(&acknowledged));
    trial.window_s = schedule.window().into();
    trial.windows = slowest.windows(schedule, workload.record_bytes);
    let duration = schedule.end() - schedule.start;
    trial.duration_s = duration.into();

    let of_partition = |(written, seen): &(super::Written, Vec<super::Seen>)| RecordCounts {
        acknowledged: written.acknowledged.records,
        unsent: written.unsent.count(),
        lost: seen.iter().map(|it| it.tally.missing(written.acknowledged.records)).max(),
        repeated: seen.iter().map(|it| it.tally.repeated).max().unwrap_or(0),
    };
    trial.records = counts.iter().map(of_partition).sum();
    let record_bytes = (acknowledged.records * u64::from(workload.record_bytes)).max(1);
    trial.wire_share = written().map(|it| it.wire_bytes).sum::<u64>() as f64 / record_bytes as f64;
    trial.throttled |= written().any(|it| it.is_throttled) || seen().any(|it| it.is_throttled);

    let busy =
        written().map(|it| it.busy).chain(seen().map(|it| it.busy)).max().unwrap_or_default();
    busy.as_secs_f64() / schedule.start.elapsed().as_secs_f64().max(1e-3)
}
