//! How each reader is started, and how its rate is taken.
//!
//! A rate is by the reader's own clock, from its first fetch to its last record. kcat has no clock, so
//! it gets the time of its process less that of a run which reads one record.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use lab::{Lab, Listener, PASSWORD, Running, Tool, number};

use super::Row;
use super::common::{Cost, timed_with};

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Wire,
    Decode,
    Client,
    Java,
    Kcat,
    Franz,
    /// The wire engine with one partition split among so many.
    Lanes(u32),
    Iperf3,
}

impl Reader {
    pub const OF_EVERY_ROW: [Self; 6] =
        [Self::Wire, Self::Decode, Self::Client, Self::Java, Self::Kcat, Self::Franz];
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Wire => "wire",
            Self::Decode => "wire --decode",
            Self::Client => "client",
            Self::Java => "Java",
            Self::Kcat => "kcat",
            Self::Franz => "franz-go",
            Self::Iperf3 => "iperf3",
            Self::Lanes(1) => "wire --concurrency 1",
            Self::Lanes(lanes) => return write!(f, "wire --split --concurrency {lanes}"),
        })
    }
}

/// Our engines loop over the topic for `seconds`. The others cannot, and read `records`.
#[derive(Clone, Copy)]
pub struct Setup {
    pub fetch_size: u32,
    pub records: u64,
    pub seconds: f64,
}

#[derive(Clone)]
pub struct Measured {
    pub records_per_s: f64,
    /// Of our engines and iperf3.
    pub mib_per_s: f64,
    pub seconds: f64,
    /// Of the whole process.
    pub cpu_s: f64,
    pub peak_mib: f64,
}

pub struct Bench<'a> {
    pub lab: &'a Lab,
    pub ours: Tool,
    pub franz: Tool,
}

pub fn build_franz() -> Tool {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("franz");
    let mut go = Command::new("go");
    lab::run(
        go.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/franz"))
            .args(["build", "-o"])
            .arg(&path),
    );
    Tool(path)
}

impl Bench<'_> {
    fn timed(&self, row: &Row, command: &Command) -> Cost {
        timed_with(command, |command| match row.round_trip_ms {
            Some(_) => self.lab.switch().start_on(0, command),
            None => Running::start(command),
        })
    }

    pub fn measure(&self, row: &Row, reader: Reader, setup: Setup) -> Measured {
        let _iperf3_server = (reader == Reader::Iperf3).then(|| {
            let server = Tool("iperf3".into()).start("-s -1 -B 127.0.0.1");
            std::thread::sleep(Duration::from_millis(300));
            server
        });
        let Cost { finished, cpu_s, peak_mib } = self.timed(row, &self.command(row, reader, setup));
        let from_end = |place: usize| -> f64 {
            let mut words = finished.stdout.split([',', ' ', '\n']).filter(|word| !word.is_empty());
            words.nth_back(place).unwrap().parse().unwrap()
        };
        let (records, seconds, mib_per_s) = match reader {
            Reader::Java => (from_end(5), from_end(2) / 1000.0, 0.0),
            Reader::Franz => (from_end(2), from_end(0), 0.0),
            Reader::Kcat => {
                let one =
                    self.command(row, reader, Setup { records: 1, fetch_size: 64 << 10, ..setup });
                let start_up = self.timed(row, &one).finished.took.min(finished.took / 2);
                (setup.records as f64, (finished.took - start_up).as_secs_f64(), 0.0)
            }
            Reader::Iperf3 => {
                let received = &finished.json()["end"]["sum_received"];
                let mib_per_s = number(&received["bits_per_second"]) / 8.0 / f64::from(1 << 20);
                (0.0, number(&received["seconds"]), mib_per_s)
            }
            _ => {
                let totals = &finished.json()["totals"];
                (
                    number(&totals["records"]),
                    number(&totals["elapsed_s"]),
                    number(&totals["mib_per_s"]),
                )
            }
        };
        Measured { records_per_s: records / seconds, mib_per_s, seconds, cpu_s, peak_mib }
    }

    fn command(&self, row: &Row, reader: Reader, setup: Setup) -> Command {
        let Setup { fetch_size, records, seconds } = setup;
        let topic = row.topic();
        let directory = self.lab.directory().display();
        let servers = self.lab.bootstrap(if row.tls { Listener::Tls } else { Listener::Direct });
        let secured = |flags: String| if row.tls { flags } else { String::new() };
        let pem =
            secured(format!("-X security.protocol=ssl -X ssl.ca.location={directory}/root.pem"));
        match reader {
            Reader::Java => {
                let tls = secured(format!(
                    "--command-property security.protocol=SSL \
                     --command-property ssl.truststore.location={directory}/trust.jks \
                     --command-property ssl.truststore.password={PASSWORD}"
                ));
                let line = format!(
                    "--bootstrap-server {servers} --topic {topic} --num-records {records} --hide-header \
                     --fetch-size {fetch_size} --socket-buffer-size=-1 \
                     --command-property max.poll.records=10000 {tls}"
                );
                self.lab.tool("ConsumerPerformance", &line)
            }
            // Debian's librdkafka pauses for a second once its queue is full, so it must never be.
            Reader::Kcat => Tool("kcat".into()).command(&format!(
                "-C -q -b {servers} -t {topic} -o beginning -c {records} -f '' {pem} \
                 -X fetch.message.max.bytes={fetch_size} -X queued.min.messages=10000000 \
                 -X queued.max.messages.kbytes=2097151"
            )),
            Reader::Franz => self.franz.command(&format!(
                "{servers} {topic} {records} {fetch_size} {}",
                secured(format!("{directory}/root.pem"))
            )),
            // It is the receiver, as the readers are.
            Reader::Iperf3 => Tool("iperf3".into()).command(&format!("-c 127.0.0.1 -R -t {seconds:.0} -J")),
            // kcat checks no CRC either.
            engine => self.ours.command(&format!(
                "perf -b {servers} -t {topic} --format json --no-diagnosis --engine {engine} --fetch-size {fetch_size} \
                 --loop --duration {:.0}ms {pem} -X check.crcs=false",
                seconds * 1000.0
            )),
        }
    }
}
