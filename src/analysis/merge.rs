//! Joins results. Histograms are added count by count; no percentile is ever averaged.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    BrokerId, BrokerRow, Cell, Latency, PartitionRow, Run, Series, Source, Totals, Volume, Waits,
    Warning, WarningCode, Window, text,
};

const MAX_WINDOWS: f64 = 64.0;

/// The measured part of the joint result; the verdict is left to the caller.
pub fn merge(mut runs: Vec<Run>) -> Result<Run, String> {
    runs.sort_by_key(|run| run.started_at);
    let first = runs.first().ok_or("there is nothing to merge")?;
    let sources: Vec<_> = runs.iter().flat_map(Run::as_sources).collect();
    let mut seen = BTreeSet::new();
    if let Some(twice) = sources.iter().find(|source| !seen.insert(&source.id)) {
        return Err(format!("the result of {} is given twice; give each once", twice.name()));
    }
    if runs.iter().any(|run| run.topology.cluster_id != first.topology.cluster_id) {
        return Err(
            "the results are from different clusters, so their brokers are not the same".into()
        );
    }
    let offset_s = |run: &Run| run.started_at.duration_since(first.started_at).as_secs_f64();
    let ends = runs.iter().flat_map(|run| {
        run.brokers
            .iter()
            .map(|row| offset_s(run) + row.series.window_s * row.series.windows.len() as f64)
    });
    let (span, mut window_s) = (ends.fold(0.0, f64::max), 0.025);
    while window_s * MAX_WINDOWS < span
        || runs.iter().flat_map(|run| &run.brokers).any(|row| row.series.window_s > window_s * 1.01)
    {
        window_s *= 2.0;
    }

    let mut brokers = BTreeMap::<BrokerId, Vec<_>>::new();
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for run in &runs {
        run.brokers
            .iter()
            .for_each(|row| brokers.entry(row.broker.id).or_default().push((offset_s(run), row)));
        run.partitions.iter().for_each(|row| {
            partitions.entry((row.id(), row.broker)).or_default().push((offset_s(run), row))
        });
    }
    let elapsed_s =
        Some(covered(runs.iter().filter_map(|run| Some((offset_s(run), run.totals.elapsed_s?)))))
            .filter(|&s| s > 0.0);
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
        warnings: warnings(&runs, &sources),
        sources,
        format_version: first.format_version,
        started_at: first.started_at,
        settings: first.settings.clone(),
        topology: first.topology.clone(),
        ..Run::default()
    };
    // The verdict is as wary as the busiest host calls for.
    merged.host = runs
        .iter()
        .max_by_key(|run| run.host.is_contended())
        .map(|run| run.host.clone())
        .unwrap_or_default();
    Ok(merged)
}

/// The time that intervals cover, each given by its start and its length, in order.
fn covered(intervals: impl Iterator<Item = (f64, f64)>) -> f64 {
    let add = |(sum, reached): (f64, f64), (start, length): (f64, f64)| {
        (sum + (start + length - reached.max(start)).max(0.0), reached.max(start + length))
    };
    intervals.fold((0.0, 0.0), add).0
}

fn partition(rows: &[(f64, &PartitionRow)]) -> PartitionRow {
    let all = || rows.iter().map(|(_, row)| *row);
    let active_s = covered(rows.iter().map(|(at, row)| (*at, row.active_s)));
    PartitionRow {
        start_offset: all().filter_map(|row| row.start_offset).min(),
        next_offset: all().filter_map(|row| row.next_offset).max(),
        end_offset: all().filter_map(|row| row.end_offset).max(),
        volume: Volume::sum(all().map(|row| &row.volume)).over(Some(active_s)),
        active_s,
        fetch_ms: all().map(|row| &row.fetch_ms).sum(),
        ..all()
            .max_by_key(|row| (row.outcome, row.fetch_ms.count()))
            .expect("there is a row")
            .clone()
    }
}

fn broker(rows: &[(f64, &BrokerRow)], window_s: f64) -> BrokerRow {
    let all = || rows.iter().map(|(_, row)| *row);
    let (active_s, mut windows) =
        (covered(rows.iter().map(|(at, row)| (*at, row.active_s))), Vec::new());
    for (offset_s, row) in rows {
        for (i, window) in row.series.windows.iter().enumerate() {
            let at = ((offset_s + (i as f64 + 0.5) * row.series.window_s) / window_s) as usize;
            windows.resize_with(windows.len().max(at + 1), Window::default);
            windows[at].add(window);
        }
    }
    let apart = |of: fn(&BrokerRow) -> &Option<Latency>| {
        all().any(|row| of(row).is_some()).then(|| all().filter_map(|row| of(row).as_ref()).sum())
    };
    let largest = all().max_by_key(|row| row.fetch_ms.count()).expect("there is a row");
    BrokerRow {
        broker: largest.broker.clone(),
        volume: Volume::sum(all().map(|row| &row.volume)).over(Some(active_s)),
        active_s,
        response_bytes: largest.response_bytes,
        fetch_ms: all().map(|row| &row.fetch_ms).sum(),
        first_byte_ms: apart(|row| &row.first_byte_ms),
        transfer_ms: apart(|row| &row.transfer_ms),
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

fn warnings(runs: &[Run], sources: &[Source]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for run in runs {
        let own = run
            .warnings
            .iter()
            .filter(|w| !matches!(w.code, WarningCode::MissingShards | WarningCode::NoOverlap));
        let named = |w: &Warning| match &run.as_sources()[..] {
            [only] => Warning::new(w.code, format!("{}: {}", only.name(), w.message)),
            _ => w.clone(),
        };
        warnings.extend(own.map(named));
    }
    let shards: Vec<_> = sources.iter().filter_map(|source| source.shard).collect();
    if let Some(of) = shards.iter().map(|shard| shard.of).max() {
        let given: BTreeSet<_> =
            shards.iter().filter(|shard| shard.of == of).map(|shard| shard.index).collect();
        let missing: Vec<_> = (0..of.min(1 << 20)).filter(|index| !given.contains(index)).collect();
        if !missing.is_empty() {
            let message =
                format!("of {of} shards, the totals lack {}", text::named("shard", missing));
            warnings.push(Warning::new(WarningCode::MissingShards, message));
        }
        if given.len() < sources.len() {
            let message =
                "the results are not one set of shards, so some records may count more than once";
            warnings.push(Warning::new(WarningCode::NotComparable, message));
        }
    }
    let last_start = sources.iter().map(|source| source.started_at).max();
    let ended_early = |source: &&Source| {
        last_start.is_some_and(|at| {
            at.duration_since(source.started_at).as_secs_f64()
                > source.elapsed_s.unwrap_or(f64::MAX)
        })
    };
    if let Some(early) = sources.iter().find(ended_early) {
        let message = format!(
            "{} had ended before the last run began, so the rates are not those of a joint load; \
             line the hosts up with --start-at",
            early.name()
        );
        warnings.push(Warning::new(WarningCode::NoOverlap, message));
    }
    let differences: BTreeSet<_> = runs
        .iter()
        .flat_map(|run| run.settings.options.differences(&runs[0].settings.options))
        .collect();
    if !differences.is_empty() {
        warnings.push(Warning::new(
            WarningCode::NotComparable,
            format!("the results differ in {}", text::list(differences)),
        ));
    }
    warnings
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
        };
        vec![Source {
            id: self.id.clone(),
            label: self.label.clone(),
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
    use crate::model::Shard;
    use crate::model::testing::Shape;
    use crate::model::testing::perf_run;

    fn shard(index: u32, shape: Shape) -> Run {
        Run { shard: Some(Shard { index, of: 3 }), ..perf_run(&[shape]) }
    }

    fn codes(run: &Run) -> Vec<WarningCode> {
        run.warnings.iter().map(|warning| warning.code).collect()
    }

    #[test]
    fn percentiles_are_those_of_all_samples_and_no_average() {
        let few_slow = Shape { fetches: 100, ..Shape::steady(100.0) };
        let merged = merge(vec![shard(0, Shape::steady(1.0)), shard(2, few_slow)]).unwrap();
        let row = &merged.brokers[0];
        assert!(row.fetch_ms.median() < Some(1.2) && row.fetch_ms.quantile(0.95) > Some(85.0));
        assert_eq!(row.series.windows.iter().map(|w| w.fetch_ms.count()).sum::<u64>(), 1100);
        assert_eq!(
            (merged.totals.volume.records, codes(&merged)),
            (1100, vec![WarningCode::MissingShards])
        );
    }

    #[test]
    fn a_result_counts_once_even_inside_a_merged_one() {
        let [a, b, mut c] = [0, 1, 2].map(|index| shard(index, Shape::steady(1.0)));
        let two = merge(vec![a.clone(), b]).unwrap();
        assert!(merge(vec![two.clone(), a]).unwrap_err().contains("shard 0 is given twice"));
        c.started_at += jiff::SignedDuration::from_hours(1);
        let all = merge(vec![two, c]).unwrap();
        assert_eq!(codes(&all), [WarningCode::NoOverlap]);
        assert!(all.totals.elapsed_s < Some(3.0), "the gap is no part of any rate");
    }
}
