use std::io::Read;
use std::path::Path;

use super::*;
use crate::model::Cause;

/// Results from real brokers, each named `FAULT-BROKER-AMOUNT-...`.
#[test]
fn recorded_runs_get_the_verdict_of_their_fault() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
    let mut wrong = Vec::new();
    let mut runs = 0;
    for entry in directory.read_dir().unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        let mut text = String::new();
        let file = std::fs::File::open(entry.path()).unwrap();
        flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
        let run = judged(serde_json::from_str(&text).unwrap());
        let [fault, broker, ..] = name.split('-').collect::<Vec<_>>()[..] else { panic!("{name}") };
        let cause = match fault {
            "delay" => Some(Cause::Latency),
            "cap" => Some(Cause::Bandwidth),
            "loss" => Some(Cause::Loss),
            "pauses" => Some(Cause::Pauses),
            "disk" => Some(Cause::Storage),
            _ => None,
        };
        let expected = Vec::from_iter(cause.map(|cause| (broker.parse().ok(), cause)));
        let named: Vec<_> =
            run.verdict.findings.iter().map(|f| (f.broker.map(|id| id.0), f.cause)).collect();
        if named != expected || run.verdict.status == Status::Inconclusive {
            wrong.push(format!("{name}: {}", run.verdict.summary));
        }
        runs += 1;
    }
    assert!(wrong.is_empty() && runs >= 12, "{wrong:#?}");
}
