//! Blind, seeded trials on real brokers: `cargo bench --bench trials -- SERIES [OPTIONS]`.
//!
//! Each seed decides the conditions and the fault, of which fetchscope is told nothing. Every trial is
//! saved as it ends, and one that is saved already is skipped. `cargo replay` scores them.

mod cluster;
mod conditions;
mod faults;
mod production;
mod repairs;
#[path = "../seeded/mod.rs"]
mod seeded;
mod single;
mod watch;
mod write_path;

use clap::{Parser, ValueEnum};
use cluster::Cluster;
use conditions::Hardship;
use fastrand::Rng;
use faults::Kind;
use lab::trial::{Trial, Truth};
use lab::{Lab, Tool};
use serde_json::Value;

#[derive(Parser)]
struct Args {
    series: Series,
    #[command(flatten)]
    seeded: seeded::Seeded,
    /// On each cluster
    #[arg(long, default_value_t = 30)]
    trials: usize,
    /// Only these faults, in turn [default: those of the series, and none between any two]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Kind>,
    #[arg(long, value_delimiter = ',', default_value = "three")]
    clusters: Vec<Cluster>,
    /// Conditions that every trial has, where otherwise the seed decides
    #[arg(long, value_delimiter = ',')]
    always: Vec<Hardship>,
    /// The length of a watch, in parts of half a minute with one fault each
    #[arg(long, default_value_t = 20)]
    parts: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Series {
    /// `diagnose` on equal brokers
    Network,
    /// `diagnose` on brokers with two disks, under writes
    WritePath,
    /// `diagnose` on brokers that differ in distance, cache and load
    Production,
    /// `perf` on those, with either engine
    Perf,
    /// Five runs around a fault that moves and is repaired, for `compare`
    Repairs,
    /// `diagnose --watch`, with short faults
    Watch,
    /// `diagnose --watch` on the healthy brokers of `production`, with writes and collections
    WatchInUse,
}

/// What a trial needs.
struct Setting<'a> {
    lab: &'a Lab,
    tool: &'a Tool,
    args: &'a Args,
    seed: u64,
    kind: Kind,
}

/// What it gives.
struct Recorded {
    command: String,
    conditions: Value,
    truth: Truth,
    lines: Vec<Value>,
}

impl Series {
    fn faults(self) -> Vec<Kind> {
        use Kind::*;
        let of = |is_it: fn(Kind) -> bool| {
            Kind::value_variants().iter().copied().filter(|&it| it != None && is_it(it)).collect()
        };
        let kinds: Vec<_> = match self {
            Self::Network => of(Kind::is_common),
            Self::WritePath => of(Kind::is_of_write_path),
            Self::Production => vec![
                LongDelay,
                ClearLoss,
                SlowerLink,
                SlowerDisk,
                LossTo,
                LossyLink,
                DeadLink,
                BlackHole,
                LateRequests,
                Pauses,
            ],
            Self::Perf => vec![LongDelay, ClearLoss, SlowerLink, SlowerDisk],
            Self::Repairs => return vec![LongDelay, ClearLoss],
            Self::Watch => vec![ShortFaults],
            Self::WatchInUse => return vec![None],
        };
        kinds.into_iter().flat_map(|kind| [None, kind]).collect()
    }
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().unwrap().get_name().into()
}

fn main() {
    let args = Args::parse();
    let tool = Tool(args.seeded.binary.clone());
    let series = name(args.series);
    let kinds = if args.faults.is_empty() { args.series.faults() } else { args.faults.clone() };
    let mut trials = (args.seeded.seed..).zip(kinds.into_iter().cycle());
    for &cluster in &args.clusters {
        let mut started = None;
        for (seed, kind) in trials.by_ref().take(args.trials) {
            let file = format!("{series}/{seed}-{}.{}", name(kind), Trial::EXTENSION);
            let path = args.seeded.into.join(&file);
            if path.exists() {
                continue;
            }
            let lab = &*started.get_or_insert_with(|| cluster.start(args.series, &tool));
            let setting = Setting { lab, tool: &tool, args: &args, seed, kind };
            // Neighbouring seeds would give related draws.
            let random = &mut Rng::with_seed(seed).fork();
            let Recorded { command, mut conditions, truth, lines } = match args.series {
                Series::Repairs => repairs::trial(&setting, random),
                Series::Watch => watch::trial(&setting, random),
                Series::WatchInUse => watch::in_use(&setting, random),
                _ => single::trial(&setting, random),
            };
            conditions["cluster"] = name(cluster).into();
            let (series, kind) = (series.clone(), name(kind));
            Trial { series, seed, kind, command, conditions, truth }.save(&lines, &path);
            eprintln!("{file}: {}", lines[0]["verdict"]["status"]);
        }
    }
    println!("To score them: TRIALS={} cargo replay", args.seeded.into.display());
}
