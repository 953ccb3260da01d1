//! Blind, seeded trials of `diagnose` on real brokers: `cargo bench --bench blind -- [OPTIONS]`.
//!
//! Each seed decides the conditions and the fault. `diagnose` gets an address and nothing else.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Parser;
use lab::{Fault, Fill, Lab, Listener, Options, Tool, number, rows};

#[derive(Parser)]
struct Args {
    /// The seed of the first trial
    #[arg(long, default_value_t = 1000)]
    seed: u64,
    #[arg(long, default_value_t = 204)]
    trials: u64,
    /// Only these faults, in turn, such as none,delay:0.5,loss:0.1
    #[arg(long, value_delimiter = ',')]
    faults: Vec<String>,
    /// Keep each result in this directory
    #[arg(long)]
    record: Option<PathBuf>,
    /// The binary to try
    #[arg(long, default_value = env!("CARGO_BIN_EXE_fetchscope"))]
    binary: PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

const FAULTS: [&str; 6] = ["delay:2", "delay:20", "cap:3", "loss:1", "pauses:200", "disk:10"];
/// Topics that `diagnose` finds by itself: mixed record sizes, and leadership that is uneven.
const TOPICS: [(&str, usize, [[i32; 3]; 3]); 2] = [
    ("large", 4000, [[1, 2, 3], [1, 3, 2], [1, 2, 3]]),
    ("small", 200, [[1, 2, 3], [2, 3, 1], [3, 1, 2]]),
];

fn main() {
    let mut args = Args::parse();
    if args.faults.is_empty() {
        args.faults = FAULTS.iter().flat_map(|&fault| ["none", fault]).map(String::from).collect();
    }
    let (lab, tool) = (Lab::start(Options::default()), Tool(args.binary.clone()));
    for (topic, bytes, replicas) in TOPICS {
        lab.topic_on(topic, &replicas.map(Vec::from), &[]);
        let records = (40 << 20) / bytes as u64;
        lab.writer(&[]).fill(topic, Fill { partitions: 0..3, records, bytes });
    }
    lab.topic_on(
        "live",
        &[vec![2, 3, 1]],
        &[("retention.bytes", "1"), ("segment.bytes", "33554432")],
    );
    let mut matrix = BTreeMap::<&str, BTreeMap<String, u32>>::new();
    let mut longest = Duration::ZERO;
    for (seed, fault) in (args.seed..args.seed + args.trials).zip(args.faults.iter().cycle()) {
        let (verdict, took) = trial(&lab, &tool, seed, fault, args.record.as_ref());
        *matrix.entry(fault).or_default().entry(verdict).or_default() += 1;
        longest = longest.max(took);
    }
    println!("\n| Injected | Trials | Verdicts |\n|---|---|---|");
    for (fault, verdicts) in matrix {
        let cells: Vec<_> = verdicts.iter().map(|(verdict, n)| format!("{verdict} {n}")).collect();
        println!("| {fault} | {} | {} |", verdicts.values().sum::<u32>(), cells.join(", "));
    }
    println!("The longest verdict took {longest:.1?}.");
}

/// Returns the status, or the cause if the right broker alone is named, and the time it took.
fn trial(
    lab: &Lab,
    tool: &Tool,
    seed: u64,
    fault: &str,
    record: Option<&PathBuf>,
) -> (String, Duration) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (broker, restarted) = (random.i32(1..=3), random.i32(1..=3));
    let [fresh, live, cold, ethernet, proxied] =
        [0.06, 0.4, 0.2, 0.5, 0.3].map(|share| random.f64() < share);
    let (kind, amount) =
        fault.split_once(':').map_or((fault, 0.0), |(k, n)| (k, n.parse().unwrap()));
    if fresh {
        lab.kill(restarted);
        lab.revive();
        lab.elect_preferred_leaders();
    }
    let listener = match kind {
        "delay" => Listener::Proxied,
        "cap" | "loss" => Listener::Direct,
        _ => [Listener::Direct, Listener::Proxied][usize::from(proxied)],
    };
    let line = format!("diagnose --bootstrap-server {} --format json", lab.bootstrap(listener));
    let _packets = (ethernet || kind == "loss").then(|| lab.ethernet_packets());
    let _fault = match kind {
        "none" => Fault::until(|| ()),
        "delay" => lab.delay(broker, Duration::from_secs_f64(amount / 1000.0)),
        "cap" => lab.cap(broker, healthy_rate(tool, &line) / amount),
        "loss" => lab.loss(broker, amount / 100.0),
        "pauses" => {
            lab.pauses(broker, Duration::from_millis(amount as u64), Duration::from_secs(1))
        }
        "disk" => lab.slow_disk(broker, (amount * 1e6) as u64),
        _ => panic!(
            "the faults are none, delay:MS, cap:TIMES, loss:PERCENT, pauses:MS and disk:MB/S"
        ),
    };
    if cold || kind == "disk" {
        lab.ids().for_each(|id| lab.evict(id));
    }
    let done = AtomicBool::new(!live);
    let finished = std::thread::scope(|scope| {
        scope.spawn(|| {
            let writer = lab.writer(&[("linger.ms", "5"), ("acks", "1")]);
            while !done.load(Ordering::Relaxed) {
                (0..20).for_each(|_| writer.send("live", 0, None, &[7; 1000]));
                writer.flush();
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let finished = tool.run(&line);
        done.store(true, Ordering::Relaxed);
        finished
    });
    let run = finished.json();
    let findings = &run["verdict"]["findings"];
    let verdict = match &rows(findings, "broker")[..] {
        [] => &run["verdict"]["status"],
        [named] if *named == broker && kind != "none" => &findings[0]["cause"],
        _ => &"FALSE ACCUSATION".into(),
    };
    let verdict = verdict.as_str().unwrap().to_owned();
    let conditions = [(fresh, "fresh"), (live, "live"), (cold, "cold"), (ethernet, "ethernet")];
    let conditions: Vec<_> = conditions.iter().filter(|c| c.0).map(|c| c.1).collect();
    let stolen = 100.0 * run["host"]["stolen_share"].as_f64().unwrap_or(0.0);
    eprintln!(
        "{seed} {fault} on {broker} {listener:?} {conditions:?}, {stolen:.0}% stolen: {verdict}"
    );
    if let Some(directory) = record {
        std::fs::write(
            directory.join(format!("{kind}-{broker}-{amount}-{seed}.json")),
            &finished.stdout,
        )
        .unwrap();
    }
    (verdict, finished.took)
}

/// The bytes per second of a median cached read, as things stand.
fn healthy_rate(tool: &Tool, diagnose: &str) -> f64 {
    let run = tool.run(&format!("{diagnose} --duration 2s")).json();
    let rounds = rows(&run["ladder"]["rounds"], "climbs");
    let reads = rounds.iter().flat_map(|probe_sets| rows(probe_sets, "again"));
    let mut rates: Vec<_> =
        reads.map(|r| number(&r["bytes"]) / number(&r["total"]) * 1000.0).collect();
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}
