//! Side by side with Kafka's tool, kcat, franz-go and iperf3:
//! `cargo bench --bench other_tools -- [ROW...]`.

#[allow(dead_code)]
#[path = "../common/mod.rs"]
mod common;
mod readers;

use std::process::Command;
use std::time::Duration;

use clap::Parser;
use common::{Args, median, quantile};
use lab::{Effect, Fill, Lab, Options};
use readers::{Bench, Measured, Reader, Setup};

const ROUNDS: usize = 5;
/// Each reader runs with the better of these.
const FETCH_SIZES: [u32; 2] = [1 << 20, 8 << 20];

#[derive(Clone, Copy)]
pub struct Row {
    record_bytes: usize,
    batch_bytes: usize,
    codec: &'static str,
    partitions: i32,
    /// Enough for 2 s of the fastest reader that cannot start over.
    records: u64,
    tls: bool,
    /// Through the lab's switch.
    round_trip_ms: Option<u64>,
}

const LARGE: Row = Row {
    record_bytes: 1024,
    batch_bytes: 64 << 10,
    codec: "none",
    partitions: 1,
    records: 4_200_000,
    tls: false,
    round_trip_ms: None,
};
const SMALL: Row = Row { record_bytes: 100, records: 18_000_000, ..LARGE };
const LINK: Row = Row { records: 1_000_000, ..LARGE };

/// Rows in a row with the same data share a topic.
const ROWS: [Row; 8] = [
    LARGE,
    Row { tls: true, ..LARGE },
    Row { partitions: 12, ..SMALL },
    Row { codec: "lz4", ..LARGE },
    Row { codec: "zstd", partitions: 12, records: 2_400_000, ..LARGE },
    Row { batch_bytes: 2 << 10, records: 8_000_000, ..SMALL },
    Row { round_trip_ms: Some(2), ..LINK },
    Row { round_trip_ms: Some(20), ..LINK },
];

impl Row {
    fn topic(&self) -> String {
        let Self { record_bytes, codec, partitions, .. } = self;
        format!("{record_bytes}B-{}KiB-{codec}-{partitions}p", self.batch_bytes >> 10)
    }

    fn name(&self) -> String {
        let link = self.round_trip_ms.map_or("loopback".into(), |ms| format!("link-{ms}ms"));
        format!("{} {} {link}", self.topic(), if self.tls { "TLS" } else { "plain" })
    }

    fn readers(&self) -> Vec<Reader> {
        let mut readers = Vec::from(Reader::OF_EVERY_ROW);
        if self.round_trip_ms.is_some() {
            readers.extend([Reader::Lanes(1), Reader::Lanes(8)]);
        } else if (self.record_bytes, self.codec, self.tls) == (1024, "none", false) {
            readers.push(Reader::Iperf3);
        }
        readers
    }
}

fn main() {
    let args = Args::parse();
    let franz = readers::build_franz();
    let rows = Vec::from_iter(ROWS.into_iter().filter(|row| args.wants(&row.name())));
    println!(
        "Row | Reader | Million records/s (least to most) | CPU s/GiB | Peak MiB | MiB/s | Fetch MiB | Shortest s"
    );
    for rows in rows.chunk_by(|a, b| a.round_trip_ms.is_some() == b.round_trip_ms.is_some()) {
        let switched = rows[0].round_trip_ms.is_some();
        let brokers = if switched { 1 } else { 3 };
        let lab =
            Lab::start(Options { secure: !switched, switched, brokers, ..Options::default() });
        if switched {
            lab.switch().configure(9000, "cubic");
        }
        let bench = Bench { lab: &lab, ours: args.tool(), franz: franz.clone() };
        for rows in rows.chunk_by(|a, b| a.topic() == b.topic()) {
            fill(&lab, &rows[0]);
            rows.iter().for_each(|row| side_by_side(&bench, row));
            lab.delete_topic(&rows[0].topic());
        }
    }
}

fn fill(lab: &Lab, row: &Row) {
    lab.topic(&row.topic(), row.partitions, 1);
    let batch_bytes = row.batch_bytes.to_string();
    let settings = [
        ("compression.type", row.codec),
        ("acks", "1"),
        ("batch.size", &batch_bytes),
        ("max.in.flight", "20"),
    ];
    let records = row.records / row.partitions as u64;
    let fill = Fill { partitions: 0..row.partitions, records, bytes: row.record_bytes };
    lab.writer(&settings).fill(&row.topic(), fill);
    lab::run(&mut Command::new("sync"));
}

fn side_by_side(bench: &Bench, row: &Row) {
    let one_way = row.round_trip_ms.map(|ms| Effect::Delay(Duration::from_millis(ms) / 2));
    let _link = one_way.map(|delay| bench.lab.switch().impair(delay.everywhere()));
    // It fills the caches, and a broker takes some thousand fetches to reach its speed.
    let warm =
        bench.measure(row, Reader::Wire, Setup { fetch_size: 256 << 10, records: 0, seconds: 3.0 });
    let bytes_per_record = warm.mib_per_s * f64::from(1 << 20) / warm.records_per_s;
    let readers = row.readers();
    let setups =
        Vec::from_iter(readers.iter().map(|&reader| tune(bench, row, reader, warm.records_per_s)));
    let mut results = vec![Vec::new(); readers.len()];
    for round in 0..ROUNDS {
        for at in (0..readers.len()).map(|place| (place + round) % readers.len()) {
            results[at].push(bench.measure(row, readers[at], setups[at]));
        }
    }
    for ((reader, setup), runs) in readers.iter().zip(setups).zip(results) {
        let figures = |of: &dyn Fn(&Measured) -> f64| Vec::from_iter(runs.iter().map(of));
        // iperf3 reads bytes, and is shown as if they were these records.
        let rate = |run: &Measured| match reader {
            Reader::Iperf3 => run.mib_per_s * f64::from(1 << 20) / bytes_per_record,
            _ => run.records_per_s,
        };
        let gib = |run: &Measured| rate(run) * run.seconds * bytes_per_record / f64::from(1 << 30);
        let [least, typical, most] = [0.0, 0.5, 1.0].map(|q| quantile(figures(&rate), q) / 1e6);
        println!(
            "{} | {reader} | {typical:.3} ({least:.3} to {most:.3}) | {:.3} | {:.0} | {:.0} | {} | {:.1}",
            row.name(),
            median(figures(&|run| run.cpu_s / gib(run))),
            median(figures(&|run| run.peak_mib)),
            typical * 1e6 * bytes_per_record / f64::from(1 << 20),
            f64::from(setup.fetch_size) / f64::from(1 << 20),
            quantile(figures(&|run| run.seconds), 0.0),
        );
    }
}

/// Picks the reader's fetch size in a short trial of each, and how much it reads in a round.
fn tune(bench: &Bench, row: &Row, reader: Reader, wire_records_per_s: f64) -> Setup {
    /// A round is planned for longer than its 2 s, since a reader may get faster.
    const PLANNED_SECONDS: f64 = 2.8;
    let of_round = Setup { fetch_size: FETCH_SIZES[0], records: 0, seconds: 2.0 };
    match reader {
        Reader::Iperf3 => return of_round,
        // Eight lanes of larger fetches would be limited by the switch, which shares the cores.
        Reader::Lanes(_) => return Setup { fetch_size: 256 << 10, ..of_round },
        _ => {}
    }
    let records = (wire_records_per_s as u64 * 3).min(row.records / 5);
    let trials = FETCH_SIZES.map(|fetch_size| {
        (
            fetch_size,
            bench.measure(row, reader, Setup { fetch_size, records, seconds: 0.7 }).records_per_s,
        )
    });
    let (fetch_size, rate) = trials.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    // Java is still compiling itself in so short a trial.
    let seconds = if reader == Reader::Java { 1.5 * PLANNED_SECONDS } else { PLANNED_SECONDS };
    Setup { fetch_size, records: ((rate * seconds) as u64).min(row.records), ..of_round }
}
