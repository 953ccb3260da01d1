//! The baseline of `merge`: each client's reads from each broker against the cells that share
//! neither. A slow column is a broker, a slow row a client, and one cell the path between two.

use std::collections::BTreeMap;

use crate::analysis::estimates::Fetches;
use crate::analysis::outcome::shift;
use crate::analysis::thresholds::{LOW_QUANTILE, MIN_FETCHES, SLOW_LEADER};
use crate::model::{
    Assessment, BrokerId, Cause, Check, CheckResult, ClusterDoubt, Doubt, Figure, Millis,
    NetworkPath, Note, Outcome, Run, Shift, Subject, quantile,
};

/// What one client saw of one broker.
struct Cell {
    client: String,
    broker: BrokerId,
    median: Millis,
    low_quantile: Millis,
    bytes: f64,
    partitions: u64,
}

/// Adds what only several clients can show to an assessment of their pooled fetches.
pub fn refine(assessment: &mut Assessment, run: &Run) {
    let cells = cells(run);
    let judged: Vec<_> = cells.iter().map(|cell| (cell, judge(cell, &cells))).collect();
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    let mut columns = BTreeMap::<_, Vec<_>>::new();
    for (cell, outcome) in &judged {
        rows.entry(&cell.client).or_default().push(outcome.as_ref());
        columns.entry(cell.broker).or_default().push(outcome.as_ref());
    }

    let mut paths = Vec::new();
    for (&client, row) in &rows {
        let path = NetworkPath { client: client.clone(), broker: None };
        paths.extend(whole_line(row).map(|outcome| (path, outcome)));
    }
    let mut is_ambiguous = false;
    for (cell, outcome) in
        judged.iter().filter_map(|(cell, outcome)| Some((cell, outcome.as_ref()?)))
    {
        let (row, column) = (&rows[&cell.client], &columns[&cell.broker]);
        let is_slow = |line| whole_line(line).is_some_and(|outcome| outcome.is_proven());
        if outcome.is_proven() && (row.len() < 2 || column.len() < 2) {
            is_ambiguous = true;
            assessment.doubts.push(ClusterDoubt::ClientOrBroker {
                client: cell.client.clone(),
                broker: cell.broker,
            });
        } else if !is_slow(row) && !is_slow(column) {
            let path = NetworkPath { client: cell.client.clone(), broker: Some(cell.broker) };
            if outcome.is_proven()
                && cell.partitions == 1
                && run.sources.iter().any(|source| source.shard.is_some())
            {
                assessment.notes.push(Note::OnePartitionOnPath(path.clone()));
            }
            paths.push((path, outcome.clone()));
        }
    }

    // Pooled over all clients, one bad path can make its broker or its partitions look faulty.
    let has_bad_path = is_ambiguous || paths.iter().any(|(_, outcome)| outcome.is_proven());
    if has_bad_path {
        assessment.results.retain(|result| result.subject.broker().is_some());
    }
    let pooled_checks = [Check::Unreachable, Check::SlowFetches, Check::Stalls];
    for result in
        assessment.results.iter_mut().filter(|result| pooled_checks.contains(&result.check))
    {
        let column = result.subject.broker().and_then(|id| whole_line(columns.get(&id)?));
        match column.filter(|outcome| outcome.is_proven() && result.check == Check::SlowFetches) {
            Some(outcome) => (result.outcome, result.cause) = (outcome, Cause::UNKNOWN),
            None => result.outcome = result.outcome.clone().doubt_if(has_bad_path, Doubt::SlowPath),
        }
    }
    // The kernels' counts are of all clients together, and a lossy path need not be slow.
    let has_several_clients = run.clients().len() > 1;
    let of_kernel = [Check::LossFromBroker, Check::NetworkDelay];
    for result in assessment.results.iter_mut().filter(|it| of_kernel.contains(&it.check)) {
        result.outcome = result.outcome.clone().doubt_if(has_several_clients, Doubt::SlowPath);
    }
    let result = |(path, outcome)| {
        CheckResult::new(Subject::Path(path), Check::SlowPath, Cause::UNKNOWN, outcome)
    };
    assessment.results.extend(paths.into_iter().map(result));
}

/// Adds the findings of the diagnosis that followed the reading of one of the clients.
pub fn add_diagnosis(pooled: &mut Assessment, run: &Run, diagnosed: &Assessment) {
    let has_several_clients = run.clients().len() > 1;
    for found in diagnosed.findings() {
        let may_be_path = has_several_clients && found.cause.may_be_on_path();
        let outcome = found.outcome.clone().doubt_if(may_be_path, Doubt::SlowPath);
        let found = CheckResult { outcome, ..found.clone() };
        let is_same =
            |it: &&mut CheckResult| it.subject == found.subject && it.check == found.check;
        match pooled.results.iter_mut().find(is_same) {
            Some(own) if own.outcome.is_proven() => {}
            Some(own) => *own = found,
            None => pooled.results.push(found),
        }
    }
}

fn cells(run: &Run) -> Vec<Cell> {
    let mut cells = Vec::new();
    for (client, seen) in run.clients() {
        cells.extend(seen.values().filter_map(|cell| {
            let times = Some(cell.service_ms.as_ref().unwrap_or(&cell.fetch_ms))
                .filter(|times| times.count() >= MIN_FETCHES)?;
            Some(Cell {
                client: client.clone(),
                broker: cell.id,
                median: times.median()?,
                low_quantile: times.quantile(LOW_QUANTILE)?,
                bytes: cell.response_bytes?.max(1) as f64,
                partitions: cell.partitions,
            })
        }));
    }
    cells
}

/// Proven or clear; `None` if no cell has another client and another broker. A doubt is left to
/// the pooled figures, since a matrix has many cells and each has few fetches.
fn judge(cell: &Cell, cells: &[Cell]) -> Option<Outcome> {
    let others =
        cells.iter().filter(|other| other.client != cell.client && other.broker != cell.broker);
    let baseline =
        quantile(others.map(|other| other.median * (cell.bytes / other.bytes).max(1.0)), 0.5)?;
    let fetch = Shift::new(Fetches::METRIC, cell.median, baseline);
    let outcome = shift(fetch, SLOW_LEADER);
    let is_slow = outcome.is_proven() && cell.low_quantile - baseline >= SLOW_LEADER.fault.floor;
    Some(if is_slow { outcome } else { SLOW_LEADER.clear(fetch) })
}

/// The outcome of a row or a column of several cells: that of its least slow cell.
fn whole_line(line: &[Option<&Outcome>]) -> Option<Outcome> {
    let ratio = |outcome: &Outcome| match outcome.evidence().map(|evidence| &evidence.main) {
        Some(Figure::Shift(shift)) => shift.ratio(),
        _ => 0.0,
    };
    let outcomes = line.iter().copied().collect::<Option<Vec<_>>>().filter(|all| all.len() > 1)?;
    let least = outcomes.into_iter().min_by(|a, b| ratio(a).total_cmp(&ratio(b)))?;
    let slow_cells = Figure::Count {
        name: "its paths that are at least so slow",
        count: line.len(),
        total: line.len(),
    };
    Some(least.clone().supported_by([slow_cells]))
}
