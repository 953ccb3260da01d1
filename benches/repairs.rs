//! Does `compare` tell a fault's fate on real brokers? `cargo bench --bench repairs -- [OPTIONS]`.
//!
//! A trial measures a healthy cluster, a fault on one broker twice, the same fault on another
//! broker, and the healthy cluster again. Comparing those five results gives every fate.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use lab::{Lab, Listener, Options, Tool};
use serde_json::Value;

#[derive(Parser)]
struct Args {
    /// The seed of the first trial, which picks the brokers and the size of the fault
    #[arg(long, default_value_t = 1000)]
    seed: u64,
    /// Trials of each command with each fault
    #[arg(long, default_value_t = 3)]
    trials: u64,
    /// Pairs of healthy runs of each command
    #[arg(long, default_value_t = 20)]
    healthy_pairs: u32,
    /// Keep each result in this directory
    #[arg(long)]
    record: Option<PathBuf>,
    /// The binary that measures, such as an earlier release; this build always compares
    #[arg(long, default_value = env!("CARGO_BIN_EXE_fetchscope"))]
    binary: PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

const COMMANDS: [(&str, &str); 3] = [
    ("perf", "perf --loop --duration 4s"),
    ("paced", "perf --loop --duration 4s --rate 20MiB/s --fetch-size 256KiB"),
    ("diagnose", "diagnose"),
];

#[derive(Clone, Copy)]
enum Fault {
    DelayMs(u64),
    LossPercent(u64),
}

impl Fault {
    fn kind_and_size(self) -> (&'static str, u64) {
        match self {
            Fault::DelayMs(ms) => ("delay", ms),
            Fault::LossPercent(percent) => ("loss", percent),
        }
    }
}

struct Bench {
    lab: Lab,
    measuring: Tool,
    directory: PathBuf,
    /// For each command, fault and true fate: how often it was told rightly, and how often tried.
    scores: BTreeMap<String, (u32, u32)>,
}

fn main() {
    let args = Args::parse();
    let lab = Lab::start(Options::default());
    lab.filled("orders", 6, 3, 40_000, 1000);
    let directory = args.record.unwrap_or_else(|| lab.directory().into());
    let mut bench = Bench { lab, measuring: Tool(args.binary), directory, scores: BTreeMap::new() };
    let warm_up = "perf --engine wire --fetch-size 64KiB --loop --duration 10s";
    bench.measure(warm_up, Listener::Proxied, "warm-up");
    for seed in args.seed..args.seed + args.trials {
        let mut random = fastrand::Rng::with_seed(seed);
        for command in COMMANDS {
            for fault in
                [Fault::DelayMs(random.u64(10..=40)), Fault::LossPercent(random.u64(2..=5))]
            {
                let mut brokers = [1, 2, 3];
                random.shuffle(&mut brokers);
                bench.trial(command, fault, [brokers[0], brokers[1]], seed);
            }
        }
    }
    for command in COMMANDS {
        bench.healthy_pairs(command, args.healthy_pairs);
    }
    println!("\n| Command, fault, truth | Right | Tried |\n|---|---|---|");
    for (row, (right, tried)) in bench.scores {
        println!("| {row} | {right} | {tried} |");
    }
}

impl Bench {
    fn measure(&self, command: &str, listener: Listener, name: &str) -> String {
        let file = format!("{}/{name}.json", self.directory.display());
        let servers = self.lab.bootstrap(listener);
        self.measuring.run(&format!("{command} -b {servers} --topic orders -o {file}"));
        file
    }

    fn trial(&mut self, (name, command): (&str, &str), fault: Fault, brokers: [i32; 2], seed: u64) {
        let (kind, size) = fault.kind_and_size();
        let [first, second] = brokers;
        let faulty_brokers = [None, Some(first), Some(first), Some(second), None];
        let measure = |step: usize| {
            let broker = faulty_brokers[step];
            let (listener, _packets, _fault) = match fault {
                Fault::DelayMs(ms) => {
                    let delay = broker.map(|id| self.lab.delay(id, Duration::from_millis(ms)));
                    (Listener::Proxied, None, delay)
                }
                Fault::LossPercent(percent) => {
                    let loss = broker.map(|id| self.lab.loss(id, percent as f64 / 100.0));
                    (Listener::Direct, Some(self.lab.ethernet_packets()), loss)
                }
            };
            let injected = broker.map_or("none-0-0".into(), |id| format!("{kind}-{id}-{size}"));
            self.measure(command, listener, &format!("{injected}-{name}-{kind}{seed}{step}"))
        };
        let [healthy, faulty, still_faulty, moved, repaired] = [0, 1, 2, 3, 4].map(measure);
        for (before, after, fate, statuses) in [
            (&healthy, &faulty, "new", &["worse"][..]),
            // With loss, the faulty broker's own median may double from one run to the next.
            (&faulty, &still_faulty, "remains", &["same", "worse"]),
            (&still_faulty, &moved, "moved", &["worse"]),
            (&faulty, &repaired, "fixed", &["better"]),
        ] {
            let result = compare(before, after);
            let told = match result["faults"].as_array().map(Vec::as_slice) {
                Some([only]) => only["broker"] == first && only["fate"] == fate,
                _ => false,
            };
            let right =
                told && statuses.iter().any(|&status| result["verdict"]["status"] == status);
            self.score(format!("{name}, {kind}, {fate}"), right, &result);
        }
    }

    fn healthy_pairs(&mut self, (name, command): (&str, &str), pairs: u32) {
        let measure = |i| self.measure(command, Listener::Proxied, &format!("none-0-0-{name}-{i}"));
        let files: Vec<_> = (0..=pairs).filter(|_| pairs > 0).map(measure).collect();
        for pair in files.windows(2) {
            let result = compare(&pair[0], &pair[1]);
            let right = result["verdict"]["status"] == "same";
            self.score(format!("{name}, none, same"), right, &result);
        }
    }

    fn score(&mut self, row: String, right: bool, result: &Value) {
        eprintln!("{row}: {} {}", if right { "right" } else { "WRONG" }, result["verdict"]);
        let score = self.scores.entry(row).or_default();
        score.0 += u32::from(right);
        score.1 += 1;
    }
}

fn compare(before: &str, after: &str) -> Value {
    let this_build = Tool(env!("CARGO_BIN_EXE_fetchscope").into());
    this_build.run(&format!("compare {before} {after} --format json")).json()
}
