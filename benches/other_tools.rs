//! Side by side with Kafka's tool, kcat, franz-go and iperf3: `cargo bench --bench other_tools`.
//!
//! Each reader's rate is by its own clock, from its first fetch to its last record. kcat has no
//! clock, so it gets the time of its process less that of a run which reads one record.

mod common;

use std::process::Command;

use clap::Parser;
use common::{Args, median, timed};
use lab::{Fill, Lab, Listener, Options, PASSWORD, Running, Tool, number};

const READERS: [&str; 6] = ["wire", "wire --decode", "client", "Java", "kcat", "franz-go"];

struct Case {
    bytes: usize,
    codec: &'static str,
    partitions: i32,
    tls: bool,
}

impl Case {
    fn topic(&self) -> String {
        format!("{}B-{}-{}p", self.bytes, self.codec, self.partitions)
    }

    fn is_headline(&self) -> bool {
        (self.bytes, self.codec, self.partitions, self.tls) == (100, "none", 1, false)
    }

    fn records(&self) -> u64 {
        match (self.bytes, self.codec, self.partitions) {
            (100, "none", 1) => 20_000_000,
            (100, ..) => 3_000_000,
            _ => 480_000,
        }
    }
}

fn main() {
    let args = Args::parse();
    let franz = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("franz");
    lab::run(
        Command::new("go")
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/franz"))
            .args(["build", "-o"])
            .arg(&franz),
    );
    let lab = Lab::start(Options { secure: true, ..Options::default() });
    println!("| Case | {} |\n|---|{}", READERS.join(" | "), "---|".repeat(READERS.len()));
    for (bytes, codec) in [100, 1024]
        .into_iter()
        .flat_map(|bytes| ["none", "lz4", "zstd"].map(|codec| (bytes, codec)))
    {
        for partitions in [1, 12] {
            // TLS costs the same for every codec, so it is measured on uncompressed records.
            let cases = [false, true].map(|tls| Case { bytes, codec, partitions, tls });
            let name = |case: &Case| {
                format!("{}{}", case.topic(), if case.tls { " TLS" } else { " plain" })
            };
            let cases: Vec<_> = cases
                .iter()
                .filter(|case| args.wants(&name(case)) && (!case.tls || codec == "none"))
                .collect();
            let Some(first) = cases.first() else { continue };
            lab.topic(&first.topic(), partitions, 1);
            let fill = Fill {
                partitions: 0..partitions,
                records: first.records() / partitions as u64,
                bytes,
            };
            lab.writer(&[("compression.type", codec), ("acks", "1")]).fill(&first.topic(), fill);
            lab::run(&mut Command::new("sync"));
            for case in &cases {
                side_by_side(&lab, &args.tool(), &Tool(franz.clone()), case, &name(case));
            }
            lab.delete_topic(&first.topic());
        }
    }
    println!("Each cell: million records/s, CPU seconds, peak MiB.");
}

fn side_by_side(lab: &Lab, ours: &Tool, franz: &Tool, case: &Case, name: &str) {
    let read = |reader| read(lab, ours, franz, case, reader);
    // It fills the caches, and a broker takes some thousand fetches to reach its speed.
    (0..6).for_each(|_| _ = read(READERS[0]));
    let (mut results, mut limits) = (READERS.map(|_| Vec::new()), Vec::new());
    for round in 0..if case.is_headline() { 3 } else { 1 } {
        for at in (0..READERS.len()).map(|i| (i + round) % READERS.len()) {
            results[at].push(read(READERS[at]));
        }
        limits.extend(case.is_headline().then(iperf3));
    }
    let of = |runs: &[[f64; 4]], figure: usize| median(runs.iter().map(|run| run[figure]));
    let cell =
        |runs: &Vec<_>| format!("{:.2}, {:.2}, {:.0}", of(runs, 0) / 1e6, of(runs, 1), of(runs, 2));
    println!("| {name} | {} |", results.iter().map(cell).collect::<Vec<_>>().join(" | "));
    if case.is_headline() {
        eprintln!("wire {:.0} MiB/s; iperf3 {:.0} MiB/s", of(&results[0], 3), median(limits));
    }
}

/// Records per second, CPU seconds, peak MiB, and for our engines MiB/s.
fn read(lab: &Lab, ours: &Tool, franz: &Tool, case: &Case, reader: &str) -> [f64; 4] {
    let (topic, records, directory) = (case.topic(), case.records(), lab.directory().display());
    let servers = lab.bootstrap(if case.tls { Listener::Tls } else { Listener::Direct });
    let secured = |flags: String| if case.tls { flags } else { String::new() };
    let pem = secured(format!("-X security.protocol=ssl -X ssl.ca.location={directory}/root.pem"));
    let kcat = |count| {
        // Debian's librdkafka pauses for a second once its queue is full, so it must never be.
        let queues = "-X queued.min.messages=10000000 -X queued.max.messages.kbytes=2097151";
        Tool("kcat".into()).command(&format!(
            "-C -q -b {servers} -t {topic} -o beginning -c {count} -f '' {queues} {pem}"
        ))
    };
    let cost = timed(&match reader {
        "Java" => {
            let store = format!(
                "ssl.truststore.location={directory}/trust.jks --command-property ssl.truststore.password={PASSWORD}"
            );
            let tls = secured(format!(
                "--command-property security.protocol=SSL --command-property {store}"
            ));
            let tuned = "--command-property max.poll.records=10000 --hide-header";
            lab.tool("ConsumerPerformance", &format!("--bootstrap-server {servers} --topic {topic} --num-records {records} {tuned} {tls}"))
        }
        "kcat" => kcat(records),
        "franz-go" => franz.command(&format!(
            "{servers} {topic} {records} {}",
            secured(format!("{directory}/root.pem"))
        )),
        engine => ours.command(&format!(
            "perf -b {servers} -t {topic} --format json --engine {engine} {pem} -X check.crcs=false"
        )),
    });
    let (finished, mut mib_per_s) = (&cost.finished, 0.0);
    let word = |at: usize| {
        finished
            .stdout
            .split([',', ' ', '\n'])
            .filter(|w| !w.is_empty())
            .nth_back(at)
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let (read, seconds) = match reader {
        "Java" => (word(5), word(2) / 1000.0),
        "kcat" => (
            records as f64,
            (finished.took - timed(&kcat(1)).finished.took.min(finished.took / 2)).as_secs_f64(),
        ),
        "franz-go" => (word(2), word(0)),
        _ => {
            let totals = &finished.json()["totals"];
            mib_per_s = number(&totals["mib_per_s"]);
            (number(&totals["records"]), number(&totals["elapsed_s"]))
        }
    };
    assert_eq!(read, records as f64, "{finished}");
    [read / seconds, cost.cpu_s, cost.peak_mib, mib_per_s]
}

/// MiB/s on one connection.
fn iperf3() -> f64 {
    let _server = Running::start(Command::new("iperf3").args(["-s", "-1", "-B", "127.0.0.1"]));
    std::thread::sleep(std::time::Duration::from_millis(300));
    let result = Tool("iperf3".into()).run("-c 127.0.0.1 -t 2 -J").json();
    number(&result["end"]["sum_received"]["bits_per_second"]) / 8.0 / f64::from(1 << 20)
}
