//! Blind, seeded trials of `diagnose` on real brokers behind a switch:
//! `cargo bench --bench blind -- [OPTIONS]`.
//!
//! Each seed decides the conditions and the fault. `diagnose` gets an address and nothing else.

mod conditions;
mod faults;
mod write_path;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use clap::Parser;
use conditions::{Conditions, Hardship};
use faults::{Injected, Kind};
use lab::{Fill, Finished, Lab, Listener, Options, Tool, rows};
use serde_json::Value;

#[derive(Parser)]
struct Args {
    /// The seed of the first trial
    #[arg(long, default_value_t = 1000)]
    seed: u64,
    /// On each cluster
    #[arg(long, default_value_t = 100)]
    trials: u64,
    /// Only these faults, in turn [default: the common ones, and none between any two]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Kind>,
    #[arg(long, value_delimiter = ',', default_value = "three,three-racks,five-racks")]
    clusters: Vec<Cluster>,
    /// Try the faults of disks and replication, on brokers with two disks and under writes
    #[arg(long)]
    write_path: bool,
    /// Conditions that every trial has, where otherwise the seed decides
    #[arg(long, value_delimiter = ',')]
    always: Vec<Hardship>,
    /// Keep each result in this directory
    #[arg(long)]
    record: Option<PathBuf>,
    /// The binary to try
    #[arg(long, default_value = env!("CARGO_BIN_EXE_fetchscope"))]
    binary: PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Cluster {
    Three,
    ThreeRacks,
    FiveRacks,
}

struct Trial<'a> {
    seed: u64,
    kind: Kind,
    conditions: &'a Conditions,
    random: fastrand::Rng,
}

#[derive(Default)]
struct Scores {
    verdicts: BTreeMap<Kind, BTreeMap<String, u32>>,
    /// Each reported loss rate over the injected one.
    rate_ratios: Vec<f64>,
    /// By the number of brokers.
    longest: BTreeMap<i32, Duration>,
}

fn main() {
    let mut args = Args::parse();
    if args.faults.is_empty() {
        let all = <Kind as clap::ValueEnum>::value_variants().iter();
        args.faults = all
            .filter(|&&kind| {
                kind != Kind::None
                    && if args.write_path { kind.is_of_write_path() } else { kind.is_common() }
            })
            .flat_map(|&kind| [Kind::None, kind])
            .collect();
    }
    let mut trials = (args.seed..).zip(args.faults.iter().cycle());
    let tool = Tool(args.binary.clone());
    let mut scores = Scores::default();
    for &cluster in &args.clusters {
        let lab = start(cluster, args.write_path, &tool);
        for (seed, &kind) in trials.by_ref().take(args.trials as usize) {
            // Neighbouring seeds would give related draws.
            let mut random = fastrand::Rng::with_seed(seed).fork();
            let conditions = Conditions::draw(&lab, kind, &args.always, &mut random);
            let faulty = trial(
                &lab,
                &args,
                Trial { seed, kind, conditions: &conditions, random },
                &mut scores,
            );
            if args.write_path {
                write_path::wait_until_recovered(&lab);
            }
            for id in conditions
                .restarted
                .into_iter()
                .chain(Some(faulty).filter(|_| kind == Kind::DeadDisk))
            {
                warm_up(&lab, id, &tool);
            }
        }
    }
    println!("\n| Injected | Trials | Verdicts |\n|---|---|---|");
    for (kind, verdicts) in scores.verdicts {
        let cells: Vec<_> = verdicts.iter().map(|(verdict, n)| format!("{verdict} {n}")).collect();
        println!("| {kind:?} | {} | {} |", verdicts.values().sum::<u32>(), cells.join(", "));
    }
    scores.rate_ratios.sort_by(f64::total_cmp);
    println!("Reported over injected loss rates: {:.2?}", scores.rate_ratios);
    println!("The longest verdict, by brokers: {:.1?}", scores.longest);
}

/// With topics that `diagnose` finds by itself: mixed record sizes, and leadership that is uneven.
fn start(cluster: Cluster, two_disks: bool, tool: &Tool) -> Lab {
    let brokers = if cluster == Cluster::FiveRacks { 5 } else { 3 };
    let racks = cluster != Cluster::Three;
    let lab = Lab::start(Options {
        brokers,
        racks,
        two_disks,
        switched: true,
        secure: true,
        ..Options::default()
    });
    lab.switch().configure(9000, "cubic");
    lab.topic_on(
        "large",
        &[vec![1, 2, 3], vec![1, brokers, brokers - 1], vec![1, 2, brokers]],
        &[],
    );
    lab.topic("small", brokers, 3);
    for (topic, partitions, bytes) in [("large", 3, 4000), ("small", brokers, 200)] {
        let records = (40 << 20) / bytes as u64;
        lab.writer(&[]).fill(topic, Fill { partitions: 0..partitions, records, bytes });
    }
    conditions::create_topics(&lab);
    if two_disks {
        write_path::create_topics(&lab);
    }
    lab.ids().for_each(|id| warm_up(&lab, id, tool));
    lab
}

/// Brokers in service have compiled their TLS code. Only the trial that restarts one has it cold.
fn warm_up(lab: &Lab, broker: i32, tool: &Tool) {
    let address = lab.address(Listener::SaslTls, broker);
    lab::run(Command::new("openssl").args(["s_time", "-connect", &address, "-new", "-time", "4"]));
    let flags = conditions::connection_flags(lab, Listener::SaslTls);
    let line = format!(
        "diagnose {flags} --brokers {broker} --duration 6s --max-connect-rate 50 --max-rate 200MiB/s"
    );
    let diagnose = || drop(lab.switch().start_on(0, &mut tool.command(&line)).wait());
    if lab.options.two_disks { write_path::warm_up(lab, diagnose) } else { diagnose() }
}

/// Returns the broker that had the fault.
fn trial(lab: &Lab, args: &Args, trial: Trial, scores: &mut Scores) -> i32 {
    let Trial { seed, kind, conditions, mut random } = trial;
    let _network = conditions.set_up(lab);
    if args.write_path {
        write_path::wait_until_recovered(lab);
    }
    let diagnose = |flags: &str| {
        let line = format!(
            "diagnose {} --format json {flags}",
            conditions::connection_flags(lab, conditions.listener)
        );
        lab.switch().start_on(0, &mut Tool(args.binary.clone()).command(&line)).wait()
    };
    let (injected, _fault) =
        faults::inject(lab, kind, conditions, &mut random, &|| diagnose("--duration 5s").json());
    let finished = conditions.under_load(lab, || match &conditions.load {
        Some(load) => load.beside(lab, kind, injected.broker, || diagnose("")),
        None => diagnose(""),
    });
    let verdict = score(&finished, &injected, scores);
    eprintln!(
        "{seed} {kind:?} {} {conditions} in {:.1?}: {verdict}",
        injected.description, finished.took
    );
    if let Some(directory) = &args.record {
        let name = format!("{kind:?}-{}-{seed}.json", injected.broker);
        std::fs::create_dir_all(directory).unwrap();
        std::fs::write(directory.join(name), &finished.stdout).unwrap();
    }
    *scores.verdicts.entry(kind).or_default().entry(verdict).or_default() += 1;
    let longest = scores.longest.entry(lab.options.brokers).or_default();
    *longest = finished.took.max(*longest);
    injected.broker
}

/// `right`, or else the status, or what is wrong with the finding.
fn score(finished: &Finished, injected: &Injected, scores: &mut Scores) -> String {
    let Ok(run) = serde_json::from_str::<Value>(&finished.stdout) else {
        eprintln!("{finished}");
        return "NO RESULT".into();
    };
    let findings = &run["verdict"]["findings"];
    let finding = &findings[0];
    match (&rows(findings, "broker")[..], injected.cause) {
        ([], _) => run["verdict"]["status"].as_str().unwrap().into(),
        ([named], Some(cause)) if *named == injected.broker && finding["cause"] == cause => {
            let rates = finding["loss_rate"].as_f64().zip(injected.loss_rate);
            scores.rate_ratios.extend(rates.map(|(reported, real)| reported / real));
            injected
                .wrong_detail(finding)
                .map_or("right".into(), |key| format!("right but for {key}"))
        }
        ([named], Some(_)) if *named == injected.broker => format!("wrongly {}", finding["cause"]),
        ([Value::Null], Some(_))
            if ["leader", "follower"].iter().any(|end| finding["link"][end] == injected.broker) =>
        {
            "one of its links".into()
        }
        _ => "FALSE ACCUSATION".into(),
    }
}
