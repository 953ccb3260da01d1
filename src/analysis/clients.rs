//! Several clients against several brokers: is a row, a column or one cell slow?

use std::collections::BTreeMap;

use super::{SAMPLES, perf, sentence};
use crate::model::text::{self, figure};
use crate::model::{BrokerId, Cause, Finding, NetworkPath, Run, Status, Verdict, quantile};

const RATIO: f64 = 2.0;
const FLOOR_MS: f64 = 3.0;

struct Cell<'a> {
    client: &'a str,
    broker: BrokerId,
    ms: f64,
    quick_ms: f64,
    bytes: f64,
    partitions: u64,
}

pub fn judge(run: &Run) -> Verdict {
    let (clients, pooled) = (run.clients(), perf::judge(run));
    let cells = clients.iter().flat_map(|(client, cells)| {
        cells.values().filter(|cell| cell.fetch_ms.count() >= SAMPLES).filter_map(move |cell| {
            let (ms, quick_ms) = (cell.fetch_ms.median()?, cell.fetch_ms.quantile(0.1)?);
            Some(Cell {
                client,
                broker: cell.id,
                ms,
                quick_ms,
                partitions: cell.partitions,
                bytes: cell.response_bytes?.max(1) as f64,
            })
        })
    });
    let cells: Vec<_> = cells.collect();
    // A cell is held against those that share neither its client nor its broker.
    let ratio = |cell: &Cell| {
        let others =
            cells.iter().filter(|other| other.client != cell.client && other.broker != cell.broker);
        let usual =
            quantile(others.map(|other| other.ms * (cell.bytes / other.bytes).max(1.0)), 0.5)?;
        (cell.ms >= RATIO * usual && cell.quick_ms - usual >= FLOOR_MS).then_some(cell.ms / usual)
    };
    let ratios: Vec<_> = cells.iter().map(|cell| (cell, ratio(cell))).collect();
    let (mut rows, mut columns) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for &(cell, ratio) in &ratios {
        rows.entry(cell.client).or_default().push(ratio);
        columns.entry(cell.broker).or_default().push(ratio);
    }
    // The least of a line's ratios, if it has several cells and all are slow.
    let whole = |line: &[Option<f64>]| {
        line.iter().try_fold(f64::MAX, |least, r| Some(least.min((*r)?))).filter(|_| line.len() > 1)
    };

    let (mut findings, mut doubts) = (Vec::new(), Vec::new());
    for (&id, ratio) in columns.iter().filter_map(|(id, column)| Some((id, whole(column)?))) {
        let message = format!(
            "broker {id} is at least {} times slower than its peers from every client",
            figure(ratio)
        );
        findings
            .push(Finding { ratio: Some(ratio), ..Finding::broker(id, Cause::Unknown, message) });
    }
    for (client, ratio) in rows.iter().filter_map(|(client, row)| Some((client, whole(row)?))) {
        let message = format!(
            "{client} reads at least {} times slower than the other clients from every broker",
            figure(ratio)
        );
        findings.push(on_path(client, None, ratio, message, "that host, its link and its switch"));
    }
    for (Cell { client, broker, partitions, .. }, ratio) in
        ratios.iter().filter_map(|&(cell, ratio)| Some((cell, ratio?)))
    {
        let (row, column) = (&rows[client], &columns[broker]);
        if row.len() < 2 || column.len() < 2 {
            doubts.push(format!(
                "{client} reads slowly from broker {broker}, but either may be the cause; let every \
                 client read from every broker"
            ));
        } else if whole(row).is_none() && whole(column).is_none() {
            let alone = *partitions == 1 && run.sources.iter().any(|source| source.shard.is_some());
            let caveat = if alone {
                " (or the one partition read there is slow; shard more partitions to tell)"
            } else {
                ""
            };
            let message = format!(
                "the path between {client} and broker {broker} is {} times slower than the others, \
                 while both are well on other paths{caveat}",
                figure(ratio)
            );
            findings.push(on_path(
                client,
                Some(*broker),
                ratio,
                message,
                "the switches and links between those two",
            ));
        }
    }
    // Pooled over all clients, one bad path can make its broker look slow.
    let clouded = !doubts.is_empty() || findings.iter().any(|finding| finding.path.is_some());
    let named: Vec<_> = findings.iter().filter_map(Finding::accused).collect();
    if findings.is_empty() && !clouded {
        return pooled;
    }
    let stands = |f: &Finding| {
        f.cause == Cause::Throttled || !clouded && f.broker.is_none_or(|id| !named.contains(&id))
    };
    findings.extend(pooled.findings.into_iter().filter(stands));
    let (status, clauses) = match findings.is_empty() {
        true => (
            Status::Inconclusive,
            vec![format!("no broker is named: {}", text::list(doubts.iter().take(1)))],
        ),
        false => (Status::Suspect, sentence::findings(&findings)),
    };
    Verdict {
        status,
        summary: sentence::join(&clauses),
        findings,
        next: pooled.next.filter(|_| !clouded),
    }
}

fn on_path(
    client: &str,
    broker: Option<BrokerId>,
    ratio: f64,
    message: String,
    check: &str,
) -> Finding {
    Finding {
        broker: None,
        path: Some(NetworkPath { client: client.into(), broker }),
        ratio: Some(ratio),
        check: Some(check.into()),
        ..Finding::broker(BrokerId(-1), Cause::Unknown, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::merge;
    use crate::model::testing::Shape;
    use crate::model::testing::perf_run;

    /// The accused brokers, and the slow paths. A time of 0 stands for no fetch.
    fn blamed(matrix: [[f64; 3]; 3]) -> (Status, Vec<String>) {
        let shape = |ms| Shape { fetches: if ms > 0.0 { 300 } else { 0 }, ..Shape::steady(ms) };
        let run = |(row, label): ([f64; 3], &str)| Run {
            label: Some(label.into()),
            ..perf_run(&row.map(shape))
        };
        let verdict =
            judge(&merge(matrix.into_iter().zip(["a", "b", "c"]).map(run).collect()).unwrap());
        let name = |f: &Finding| match &f.path {
            Some(path) => {
                format!("{}>{}", path.client, path.broker.map_or("all".into(), |id| id.to_string()))
            }
            None => f.accused().unwrap().to_string(),
        };
        (verdict.status, verdict.findings.iter().map(name).collect())
    }

    #[test]
    fn a_column_a_row_and_a_cell_are_told_apart() {
        let (fine, suspect) = ([2.0; 3], |name: &str| (Status::Suspect, vec![name.to_owned()]));
        assert_eq!(blamed([fine; 3]), (Status::Healthy, vec![]));
        assert_eq!(blamed([[2.0, 22.0, 2.0]; 3]), suspect("2"));
        assert_eq!(blamed([fine, [22.0; 3], fine]), suspect("b>all"));
        assert_eq!(blamed([fine, fine, [2.0, 220.0, 2.0]]), suspect("c>2"));
    }

    #[test]
    fn a_broker_that_one_client_alone_has_read_is_not_accused() {
        assert_eq!(
            blamed([[2.0, 0.0, 0.0], [0.0, 22.0, 0.0], [0.0, 0.0, 2.0]]),
            (Status::Inconclusive, vec![])
        );
    }
}
