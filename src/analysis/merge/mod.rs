//! Joins results. Histograms are added count by count; no percentile is ever averaged.

pub(super) mod hosts;
pub(super) mod matrix;

use std::collections::{BTreeMap, BTreeSet};

use super::host;
use crate::model::error::{Result, usage};
use crate::model::{
    Breakdown, BrokerId, BrokerRow, Caveat, Cell, Host, Latency, PartitionRow, Run, Seconds,
    Series, Source, TcpFigures, Totals, Volume, Waits, WarningCode, Window,
};

/// The joint result, still without its verdict and its warnings, and what to warn of.
pub fn merge(mut runs: Vec<Run>) -> Result<(Run, Vec<Caveat>)> {
    runs.sort_by_key(|run| run.started_at);
    let first = runs.first().ok_or(usage!("there is nothing to merge"))?;
    let sources: Vec<_> = runs.iter().flat_map(Run::as_sources).collect();
    let mut seen = BTreeSet::new();
    if let Some(twice) = sources.iter().find(|source| !seen.insert(&source.id)) {
        return Err(usage!("the result of {} is given twice; give each once", twice.name()));
    }
    if runs.iter().any(|run| run.topology.cluster_id != first.topology.cluster_id) {
        return Err(usage!(
            "the results are from different clusters, so their brokers are not the same"
        ));
    }
    if runs.iter().any(|run| run.is_diagnosis() != first.is_diagnosis()) {
        return Err(usage!(
            "some results are of `perf` and some of `diagnose`; merge each kind by itself"
        ));
    }
    let offset = |run: &Run| Seconds(run.started_at.duration_since(first.started_at).as_secs_f64());
    let mut brokers = BTreeMap::<BrokerId, Vec<_>>::new();
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for run in &runs {
        for row in &run.brokers {
            brokers.entry(row.broker.id).or_default().push((offset(run), row));
        }
        for row in &run.partitions {
            partitions.entry((row.id(), row.broker)).or_default().push((offset(run), row));
        }
    }
    let window_s = joint_window(brokers.values().flatten());
    let elapsed = covered(runs.iter().filter_map(|run| Some((offset(run), run.totals.elapsed_s?))));
    let elapsed_s = Some(elapsed).filter(|&elapsed| elapsed > Seconds::ZERO);
    let caveats = caveats(&runs, &sources);
    let mut merged = Run {
        command: "merge".into(),
        tool_version: env!("CARGO_PKG_VERSION").into(),
        id: format!("{:032x}", fastrand::u128(..)),
        totals: Totals {
            volume: Volume::sum(runs.iter().map(|run| &run.totals.volume)).over(elapsed_s),
            elapsed_s,
            ..Totals::default()
        },
        brokers: brokers.values().map(|rows| broker(rows, window_s)).collect(),
        partitions: partitions.values().map(|rows| partition(rows)).collect(),
        sources,
        format_version: first.format_version,
        started_at: first.started_at,
        settings: first.settings.clone(),
        topology: first.topology.clone(),
        ..Run::default()
    };
    if runs.iter().any(|run| run.totals.followed) {
        merged.mark_followed();
    }
    // The verdict is as careful as the busiest host calls for.
    merged.host = runs
        .iter()
        .max_by_key(|run| host::is_contended(&run.host))
        .map(|run| Host { name: None, addresses: Vec::new(), ..run.host.clone() })
        .unwrap_or_default();
    // No sum of readings shows what only the diagnosis after one of them has found.
    let readings = runs.iter().filter(|run| !run.is_diagnosis());
    let followed =
        readings.flat_map(|run| run.close_look.as_deref().into_iter().chain(&run.follow_ups));
    merged.follow_ups =
        followed.filter(|later| !later.verdict.findings.is_empty()).cloned().collect();
    for run in runs.into_iter().filter(Run::is_diagnosis) {
        match run.probes {
            Some(_) => merged.diagnoses.push(run),
            None => merged.diagnoses.extend(run.diagnoses),
        }
    }
    // The sum lacks what any of its parts lacks.
    merged.bring_up_to_date();
    Ok((merged, caveats))
}

/// The length of a window that spans all rows, each from its offset on, and splits none of theirs.
fn joint_window<'a>(rows: impl Iterator<Item = &'a (Seconds, &'a BrokerRow)>) -> Seconds {
    let mut window = Seconds::from(Series::FIRST_WINDOW);
    for (offset, row) in rows {
        let end = *offset + row.series.window_s * row.series.windows.len() as f64;
        // The 1% allows for rounding.
        while window * (Series::MAX_WINDOWS as f64) < end || window * 1.01 < row.series.window_s {
            window = window * 2.0;
        }
    }
    window
}

/// The time that intervals cover, each given by its start and its length, in order.
fn covered(intervals: impl Iterator<Item = (Seconds, Seconds)>) -> Seconds {
    let add = |(sum, reached): (Seconds, Seconds), (start, length): (Seconds, Seconds)| {
        (
            sum + (start + length - reached.max(start)).max(Seconds::ZERO),
            reached.max(start + length),
        )
    };
    intervals.fold((Seconds::ZERO, Seconds::ZERO), add).0
}

/// The sum of the histograms that exist; `None` if none does.
fn sum_of_some<'a>(parts: impl Iterator<Item = &'a Option<Latency>>) -> Option<Latency> {
    let mut present = parts.flatten().peekable();
    present.peek().is_some().then(|| present.sum())
}

fn partition(rows: &[(Seconds, &PartitionRow)]) -> PartitionRow {
    let all = || rows.iter().map(|(_, row)| *row);
    let active_s = covered(rows.iter().map(|(at, row)| (*at, row.active_s)));
    PartitionRow {
        start_offset: all().filter_map(|row| row.start_offset).min(),
        next_offset: all().filter_map(|row| row.next_offset).max(),
        end_offset: all().filter_map(|row| row.end_offset).max(),
        volume: Volume::sum(all().map(|row| &row.volume)).over(Some(active_s)),
        active_s,
        fetch_ms: all().map(|row| &row.fetch_ms).sum(),
        service_ms: all().map(|row| row.service_ms.as_ref()).sum(),
        remote_ms: sum_of_some(all().map(|row| &row.remote_ms)),
        became_remote: all().any(|row| row.became_remote),
        ..all()
            .max_by_key(|row| (row.outcome, row.fetch_ms.count()))
            .expect("there is a row")
            .clone()
    }
}

fn broker(rows: &[(Seconds, &BrokerRow)], window_s: Seconds) -> BrokerRow {
    let all = || rows.iter().map(|(_, row)| *row);
    let active_s = covered(rows.iter().map(|(at, row)| (*at, row.active_s)));
    let mut windows = Vec::new();
    for (offset_s, row) in rows {
        for (i, window) in row.series.windows.iter().enumerate() {
            let at = ((*offset_s + row.series.window_s * (i as f64 + 0.5)) / window_s) as usize;
            windows.resize_with(windows.len().max(at + 1), Window::default);
            windows[at].add(window);
        }
    }
    let largest = all().max_by_key(|row| row.fetch_ms.count()).expect("there is a row");
    BrokerRow {
        broker: largest.broker.clone(),
        volume: Volume::sum(all().map(|row| &row.volume)).over(Some(active_s)),
        active_s,
        response_bytes: largest.response_bytes,
        fetch_ms: all().map(|row| &row.fetch_ms).sum(),
        service_ms: all().map(|row| row.service_ms.as_ref()).sum(),
        estimated_service_ms: None,
        remote_ms: sum_of_some(all().map(|row| &row.remote_ms)),
        first_byte_ms: sum_of_some(all().map(|row| &row.first_byte_ms)),
        transfer_ms: sum_of_some(all().map(|row| &row.transfer_ms)),
        tcp: all().filter_map(|row| row.tcp).reduce(TcpFigures::plus),
        breakdown: Breakdown::default(),
        earlier_round_trip_ms: None,
        waits: all().map(|row| row.waits).fold(Waits::default(), |a, b| Waits {
            connections: a.connections.saturating_add(b.connections),
            connect_s: a.connect_s + b.connect_s,
            empty_fetches: a.empty_fetches.saturating_add(b.empty_fetches),
            empty_s: a.empty_s + b.empty_s,
            throttled_s: a.throttled_s + b.throttled_s,
            tool_s: a.tool_s + b.tool_s,
            unanswered_fetches: a.unanswered_fetches.saturating_add(b.unanswered_fetches),
        }),
        series: Series { window_s, windows },
    }
}

fn caveats(runs: &[Run], sources: &[Source]) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    for run in runs {
        let source = match &run.as_sources()[..] {
            [only] => Some(only.name()),
            _ => None,
        };
        // What an earlier merge said of its set of results is judged afresh below.
        let own = run
            .warnings
            .iter()
            .filter(|w| !matches!(w.code, WarningCode::MissingShards | WarningCode::NoOverlap));
        caveats.extend(
            own.map(|warning| Caveat::Inherited {
                source: source.clone(),
                warning: warning.clone(),
            }),
        );
    }
    let shards: Vec<_> = sources.iter().filter_map(|source| source.shard).collect();
    if let Some(of) = shards.iter().map(|shard| shard.of).max() {
        let given: BTreeSet<_> =
            shards.iter().filter(|shard| shard.of == of).map(|shard| shard.index).collect();
        let missing: Vec<_> = (0..of.min(1 << 20)).filter(|index| !given.contains(index)).collect();
        caveats.extend((!missing.is_empty()).then_some(Caveat::MissingShards { missing, of }));
        caveats.extend((given.len() < sources.len()).then_some(Caveat::OverlappingShards));
    }
    let last_start = sources.iter().map(|source| source.started_at).max();
    let ended_early = sources.iter().find(|source| {
        let times = last_start.zip(source.elapsed_s);
        times.is_some_and(|(last, elapsed)| {
            last.duration_since(source.started_at).as_secs_f64() > elapsed.0
        })
    });
    // Diagnoses are compared, and not added up, so they need not run together.
    let ended_early = ended_early.filter(|_| !runs[0].is_diagnosis());
    caveats.extend(ended_early.map(|source| Caveat::EndedBeforeOthers(source.name())));
    let differences: BTreeSet<_> = runs
        .iter()
        .flat_map(|run| run.settings.options.differences(&runs[0].settings.options))
        .collect();
    caveats.extend(
        (!differences.is_empty())
            .then(|| Caveat::MergedSettingsDiffer(Vec::from_iter(differences))),
    );
    caveats
}

impl Run {
    fn as_sources(&self) -> Vec<Source> {
        if !self.sources.is_empty() {
            return self.sources.clone();
        }
        let cell = |row: &BrokerRow| Cell {
            id: row.broker.id,
            partitions: self.partitions.iter().filter(|p| p.broker == Some(row.broker.id)).count()
                as u64,
            response_bytes: row.response_bytes,
            fetch_ms: row.fetch_ms.clone(),
            service_ms: row.service_ms.clone(),
        };
        vec![Source {
            id: self.id.clone(),
            label: self.label.clone(),
            host: self.host.description(),
            shard: self.shard,
            started_at: self.started_at,
            elapsed_s: self.totals.elapsed_s,
            brokers: self.brokers.iter().map(cell).collect(),
        }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::Shape;
    use crate::model::testing::perf_run;
    use crate::model::{Millis, Shard};

    fn shard(index: u32, shape: Shape) -> Run {
        Run { shard: Some(Shard { index, of: 3 }), ..perf_run(&[shape]) }
    }

    #[test]
    fn percentiles_are_those_of_all_samples_and_no_average() {
        let few_slow = Shape { fetches: 100, ..Shape::steady(100.0) };
        let (merged, caveats) =
            merge(vec![shard(0, Shape::steady(1.0)), shard(2, few_slow)]).unwrap();
        let row = &merged.brokers[0];
        assert!(
            row.fetch_ms.median() < Some(Millis(1.2))
                && row.fetch_ms.quantile(0.95) > Some(Millis(85.0))
        );
        assert_eq!(row.series.windows.iter().map(|w| w.fetch_ms.count()).sum::<u64>(), 1100);
        assert_eq!(
            (merged.totals.volume.records, caveats),
            (1100, vec![Caveat::MissingShards { missing: vec![1], of: 3 }])
        );
    }

    #[test]
    fn a_result_counts_once_even_inside_a_merged_one() {
        let [a, b, mut c] = [0, 1, 2].map(|index| shard(index, Shape::steady(1.0)));
        let (two, _) = merge(vec![a.clone(), b]).unwrap();
        assert!(
            merge(vec![two.clone(), a]).unwrap_err().to_string().contains("shard 0 is given twice")
        );
        c.started_at += jiff::SignedDuration::from_hours(1);
        let (all, caveats) = merge(vec![two, c]).unwrap();
        assert_eq!(caveats, [Caveat::EndedBeforeOthers("shard 0".into())]);
        assert!(all.totals.elapsed_s < Some(Seconds(3.0)), "the gap is no part of any rate");
    }
}
