//! Judges recorded trials again, by the rules as they are now: `cargo replay`.
//!
//! It prints the hit rates, and each verdict that differs from `verdicts.txt` beside the trials. They are
//! those of `tests/corpus`, or of the directory that `TRIALS` names.

mod acceptance;
mod repair;
mod run;
mod watch;
mod why;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use lab::trial::{Trial, Truth};

use crate::cli::judge::judged;
use crate::model::{Run, Saved};

/// What became of one trial.
struct Replayed {
    /// Each thing that could be right or wrong: its row in the table, and how it fared.
    scores: Vec<(String, String)>,
    /// Its verdicts, without their words.
    line: String,
    /// The range of each of these is printed.
    figures: Vec<(&'static str, f64)>,
}

fn parsed(line: &str) -> Run {
    let Ok(Saved::Run(run)) = Saved::parse(line) else { panic!("no result: {line:.200}") };
    *run
}

fn judged_again(line: &str) -> Run {
    judged(parsed(line))
}

fn replay(path: &Path) -> (String, Replayed) {
    let (mut trial, lines) = Trial::load(path);
    // Trials that the rules were tuned on have directories of their own, and so their own hit rates.
    trial.series = path.parent().unwrap().file_name().unwrap().to_string_lossy().into();
    let replayed = match &trial.truth {
        Truth::Run(injected) => run::replay(&trial, injected.as_ref(), &judged_again(&lines[0])),
        Truth::Repair(faults) => repair::replay(&trial, faults, &lines),
        Truth::Watch { faults, diagnoses } => watch::replay(faults, lines.split_at(*diagnoses)),
        Truth::NewBroker(injected) => acceptance::replay(&trial, injected.as_ref(), &lines[0]),
        Truth::SlowGroup(truth) => why::replay(&trial, truth, &lines[0]),
    };
    (format!("{}/{}-{}", trial.series, trial.seed, trial.kind), replayed)
}

fn replay_all(directory: &Path) -> BTreeMap<String, Replayed> {
    let entries = |path: &Path| path.read_dir().into_iter().flatten().map(|it| it.unwrap().path());
    let files = entries(directory).flat_map(|series| entries(&series));
    let files = Vec::from_iter(files.filter(|it| it.to_string_lossy().ends_with(Trial::EXTENSION)));
    let cores = std::thread::available_parallelism().unwrap().get();
    let share =
        |first| Vec::from_iter(files.iter().skip(first).step_by(cores).map(|it| replay(it)));
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|first| scope.spawn(move || share(first))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn print_scores(all: &BTreeMap<String, Replayed>) {
    let mut rows = BTreeMap::<_, BTreeMap<_, u32>>::new();
    for (row, score) in all.values().flat_map(|replayed| &replayed.scores) {
        *rows.entry(row).or_default().entry(score).or_default() += 1;
    }
    println!("| Series, fault | Trials | Verdicts |\n|---|---|---|");
    for (row, scores) in rows {
        let cells = Vec::from_iter(scores.iter().map(|(score, count)| format!("{score} {count}")));
        println!("| {row} | {} | {} |", scores.values().sum::<u32>(), cells.join(", "));
    }
    let mut figures = BTreeMap::<_, Vec<_>>::new();
    for &(name, value) in all.values().flat_map(|replayed| &replayed.figures) {
        figures.entry(name).or_default().push(value);
    }
    for (name, values) in figures {
        let [least, low, high, most] = [0.0, 0.05, 0.95, 1.0]
            .map(|q| crate::model::quantile(values.iter().copied(), q).unwrap());
        println!(
            "{name}: {least:.2} to {most:.2}; of {}, 90% from {low:.2} to {high:.2}",
            values.len()
        );
    }
}

#[test]
fn no_verdict_has_changed() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus");
    let directory = std::env::var_os("TRIALS").map_or(corpus, PathBuf::from);
    let all = replay_all(&directory);
    assert!(!all.is_empty(), "{} holds no trials", directory.display());
    print_scores(&all);

    let lines = all.iter().map(|(name, replayed)| format!("{name}: {}\n", replayed.line));
    let (now, snapshot) = (String::from_iter(lines), directory.join("verdicts.txt"));
    let is_new = !snapshot.exists() && std::env::var_os("TRIALS").is_some();
    let before = std::fs::read_to_string(&snapshot).unwrap_or_default();
    let [old, new] = [&before, &now].map(|text| BTreeSet::from_iter(text.lines()));
    for line in old.symmetric_difference(&new).filter(|_| !is_new) {
        println!("{} {line}", if new.contains(line) { '+' } else { '-' });
    }
    if is_new || std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(snapshot, now).unwrap();
    } else {
        assert!(old == new, "verdicts have changed; INSTA_UPDATE=always accepts them");
    }
}
