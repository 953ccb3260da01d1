//! Verdicts on made-up results of several clients.

use crate::cli::judge::merged;
use crate::model::testing::{Shape, perf_run};
use crate::model::{Finding, Run, Status};

/// The accused brokers, and the slow paths. A time of 0 stands for no fetch.
fn blamed(matrix: [[f64; 3]; 3]) -> (Status, Vec<String>) {
    let shape = |ms| Shape { fetches: if ms > 0.0 { 300 } else { 0 }, ..Shape::steady(ms) };
    let run = |(row, label): ([f64; 3], &str)| Run {
        label: Some(label.into()),
        ..perf_run(&row.map(shape))
    };
    let verdict =
        merged(matrix.into_iter().zip(["a", "b", "c"]).map(run).collect()).unwrap().verdict;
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
    let fine = [2.0; 3];
    let suspect = |name: &str| (Status::Suspect, vec![name.to_owned()]);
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
