//! Verdicts on results from real brokers, in `tests/recorded`.
//!
//! Each file is named `FAULT-BROKER-AMOUNT-...`. Those in `repairs` are steps of a repair: 0 is healthy,
//! 1 and 2 are faulty, 3 has the fault on another broker, and 4 is healthy. Release fd3a365 measured
//! all but those in `repairs/noisy` and those with fresh connections.

use std::io::Read;
use std::path::Path;

use crate::analysis::compare::{self, DEFAULT_CHANGE_RATIO};
use crate::cli::judge::judged;
use crate::model::{Cause, ChangeStatus, Fate, Millis, Run, Saved, Status, quantile};
use crate::report::{Format, render};

/// Each recording's name and its run.
fn recordings(directory: &str) -> Vec<(String, Run)> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded").join(directory);
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let open = |path: std::path::PathBuf| {
        let mut text = String::new();
        let file = std::fs::File::open(&path).unwrap();
        flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
        let Ok(Saved::Run(run)) = Saved::parse(&text) else { panic!("{path:?}") };
        (path.file_name().unwrap().to_string_lossy().into(), *run)
    };
    paths.filter(|path| path.is_file()).map(open).collect()
}

fn named_like<'a>(recordings: &'a [(String, Run)], part: &str) -> &'a Run {
    &recordings.iter().find(|(name, _)| name.contains(part)).unwrap().1
}

/// The faulty broker and the cause that a name tells; `None` for a healthy cluster.
fn fault_of(name: &str) -> Option<(i32, Cause)> {
    let [fault, broker, ..] = name.split('-').collect::<Vec<_>>()[..] else { panic!("{name}") };
    let cause = match fault {
        "delay" => Cause::LATENCY,
        "cap" => Cause::BANDWIDTH,
        "loss" | "loss_to" | "bursts" | "lossy_link" => Cause::LOSS,
        "dead_link" | "late_connections" => Cause::CONNECTIONS,
        "mtu" => Cause::MTU,
        "late_requests" => Cause::OVERLOAD,
        "pauses" | "cpu_limit" => Cause::PAUSES,
        "disk" => Cause::STORAGE,
        _ => return None,
    };
    Some((broker.parse().unwrap(), cause))
}

/// A delay of up to 2 ms, which a broker in another zone has too.
fn is_only_distance(name: &str) -> bool {
    matches!(name.split('-').collect::<Vec<_>>()[..], ["delay", _, "0.5" | "2", ..])
}

fn named(run: &Run) -> Vec<(i32, Cause)> {
    run.verdict.findings.iter().map(|f| (f.broker.map_or(-1, |id| id.0), f.cause.clone())).collect()
}

#[test]
fn diagnose_names_the_recorded_fault() {
    let recordings = recordings("");
    assert!(recordings.len() >= 35);
    for (name, run) in recordings {
        let run = judged(run);
        if is_only_distance(&name) {
            assert_eq!(named(&run), [], "{name}");
            continue;
        }
        assert_eq!(named(&run), Vec::from_iter(fault_of(&name)), "{name}: {}", run.verdict.summary);
        assert_ne!(run.verdict.status, Status::Inconclusive, "{name}: {:?}", run.verdict.doubts);
    }
}

#[test]
fn first_reads_that_waited_for_lost_packets_are_no_slow_disk() {
    let mut run = named_like(&recordings(""), "loss-2-3-reordering").clone();
    // Without the peers' counts, the loss itself cannot be proven.
    let flows = &mut run.probes.as_mut().unwrap().flows;
    for flow in flows.iter_mut().filter(|flow| flow.broker.0 != 2) {
        flow.read = None;
        flow.repeats.clear();
    }
    let run = judged(run);
    assert!(!named(&run).contains(&(2, Cause::STORAGE)), "{}", run.verdict.summary);
    assert_ne!(run.verdict.status, Status::Healthy);
}

#[test]
fn a_report_opens_with_the_fault_and_charts_the_figures_that_its_finding_states() {
    let has_fault = |name: &str| fault_of(name).is_some() && !is_only_distance(name);
    for (name, run) in recordings("").into_iter().filter(|(name, _)| has_fault(name)) {
        let run = judged(run);
        let report = render(&run, Format::Table, &Default::default(), Some(80));
        let report = anstream::adapter::strip_str(&report).to_string();
        // Lines for a shell are never wrapped.
        let mut lines = report.lines().filter(|line| !line.contains("move-leaders.json"));
        assert!(lines.all(|line| line.chars().count() <= 80), "{name}: {report}");
        let order = [
            "Verdict: suspect",
            "Cause: ",
            "How sure:",
            "What to do:",
            "Suspect ",
            "The evidence",
            "FAULT",
            "Not tested:",
            "Legend",
        ];
        let places = order.map(|words| report.find(words));
        assert!(places[0] == Some(0) && places.is_sorted(), "{name}: {report}");

        let finding = &run.verdict.findings[0];
        let stated = format!("{} {}", finding.message, finding.evidence.join(" "));
        for pair in finding.figures.iter().filter(|pair| pair.unit == "ms") {
            let [ours, theirs] = pair.values.map(Millis);
            assert!(stated.contains(&format!("{} {ours} against {theirs}", pair.metric)), "{name}");
        }
    }
}

#[test]
fn the_peers_time_in_a_finding_is_one_that_a_peer_had() {
    let recordings = recordings("");
    for name in ["cap-1-3-6.", "cap-2-3-42"] {
        let run = judged(named_like(&recordings, name).clone());
        let probes = run.probes.as_ref().unwrap();
        let medians = probes.broker_stats.iter().map(|stats| {
            quantile(probes.replica_times(stats.broker).map(|set| set.cached.total), 0.5).unwrap()
        });
        let (medians, shown) = (Vec::from_iter(medians), run.verdict.findings[0].figures[0].values);
        assert!(shown.iter().all(|&ms| medians.contains(&Millis(ms))), "{shown:?} {medians:?}");
    }
}

#[test]
fn failing_connections_rule_out_no_loss_and_no_bound_is_empty() {
    for (name, run) in recordings("") {
        let run = judged(run);
        let ruled_out = run.verdict.ruled_out.join("; ");
        assert!(!ruled_out.contains("100%"), "{name}: {ruled_out}");
        if name.starts_with("dead_link") {
            assert!(ruled_out.contains("latency") && !ruled_out.contains("loss"), "{ruled_out}");
            let report = render(&run, Format::Markdown, &Default::default(), None);
            assert!(report.contains("| packet loss | partly | ok | ok |"), "{report}");
        }
    }
}

#[test]
fn uploads_that_pile_up_during_a_long_pause_are_no_slow_link() {
    let mut run = named_like(&recordings(""), "pauses-2-3500").clone();
    let flows = run.probes.iter_mut().flat_map(|probes| &mut probes.flows);
    for upload in flows.filter(|flow| flow.broker.0 == 2).filter_map(|flow| flow.upload.as_mut()) {
        upload.total += Millis(10.0);
    }
    assert_eq!(named(&judged(run)), [(2, Cause::PAUSES)]);
}

#[test]
fn slow_handshakes_on_full_cores_are_no_pauses() {
    let run = judged(recordings("cold_tls").remove(0).1);
    assert_eq!(run.verdict.status, Status::Inconclusive, "{}", run.verdict.summary);
}

#[test]
fn perf_accuses_only_the_faulty_broker_and_never_calls_it_healthy() {
    for series in [
        "perf",
        "repairs/perf-delay",
        "repairs/perf-loss",
        "repairs/paced-delay",
        "repairs/paced-loss",
    ] {
        for (name, run) in recordings(series) {
            let run = judged(run);
            let accused = Vec::from_iter(named(&run).into_iter().map(|(broker, _)| broker));
            let is_right = match fault_of(&name) {
                None => run.verdict.status == Status::Healthy,
                // Under loss, four seconds may hold too few fetches for proof.
                Some((_, cause)) if cause == Cause::LOSS && accused.is_empty() => {
                    run.verdict.status == Status::Inconclusive
                }
                Some((broker, _)) => {
                    accused == [broker] && run.verdict.findings[0].partition.is_none()
                }
            };
            assert!(is_right, "{series}/{name}: {}", run.verdict.summary);
        }
    }
}

#[test]
fn compare_tells_each_fate_from_the_results_of_an_earlier_release() {
    for command in ["perf", "paced", "diagnose"] {
        for fault in ["delay", "loss"] {
            let mut steps = recordings(&format!("repairs/{command}-{fault}"));
            steps.sort_by_key(|(name, _)| name.split_once("step").unwrap().1.to_owned());
            let (broker, _) = fault_of(&steps[1].0).unwrap();
            for (before, after, fate, status) in [
                (0, 1, Fate::New, ChangeStatus::Worse),
                (1, 2, Fate::Remains, ChangeStatus::Same),
                (2, 3, Fate::Moved, ChangeStatus::Worse),
                (1, 4, Fate::Fixed, ChangeStatus::Better),
            ] {
                let changes =
                    compare::runs(&steps[before].1, &steps[after].1, DEFAULT_CHANGE_RATIO);
                let told = Vec::from_iter(
                    changes
                        .faults
                        .iter()
                        .map(|fault| (fault.subject.broker().unwrap().0, fault.fate)),
                );
                let expected = vec![(broker, fate)];
                assert_eq!(
                    (told, changes.status),
                    (expected, status),
                    "{command}, {fault}: step {before} to {after}"
                );
            }
        }
    }
}

/// Another process kept every core of the measuring host busy during step 0.
#[test]
fn a_busy_measuring_host_is_no_change_in_the_brokers() {
    let steps = recordings("repairs/diagnose-loss");
    let [busy, idle] = ["step0", "step4"].map(|step| named_like(&steps, step));
    for (before, after) in [(busy, idle), (idle, busy)] {
        let changes = compare::runs(before, after, DEFAULT_CHANGE_RATIO);
        assert_eq!((changes.status, changes.faults.len()), (ChangeStatus::Unknown, 0));
    }
}

#[test]
fn heavy_loss_has_moved_although_its_run_has_too_few_rounds_to_clear_a_broker() {
    let all = recordings("");
    let [before, after] = ["loss-2-5-10002", "loss-1-5-10003"].map(|start| named_like(&all, start));
    let changes = compare::runs(before, after, DEFAULT_CHANGE_RATIO);
    assert_eq!(Vec::from_iter(changes.faults.iter().map(|fault| fault.fate)), [Fate::Moved]);
}

/// These ran on full cores, or while a hypervisor took up to 18% of them.
#[test]
fn the_fate_of_heavy_loss_is_told_on_a_noisy_host() {
    let all = recordings("repairs/noisy");
    for (names, fate, status) in [
        (["perf-step1", "perf-step4"], Fate::Fixed, ChangeStatus::Better),
        (["diagnose-step2", "diagnose-step3"], Fate::Moved, ChangeStatus::Worse),
        (["diagnose-step1", "diagnose-step4"], Fate::Fixed, ChangeStatus::Better),
    ] {
        let [before, after] = names.map(|step| named_like(&all, step));
        let changes = compare::runs(before, after, DEFAULT_CHANGE_RATIO);
        let fates = Vec::from_iter(changes.faults.iter().map(|fault| fault.fate));
        assert_eq!((fates, changes.status), (vec![fate], status), "{names:?}");
    }
}
