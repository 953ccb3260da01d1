//! What a default `diagnose` does to a real producer and consumer: `cargo bench --bench impact`.
//!
//! They use a partition of broker 2, and each record is timed from being sent to being acknowledged
//! by all replicas, and to being received. Periods without `diagnose`, with one that is given
//! another topic, and with one that also watches their partition's lock and followers take turns.
//!
//! Then an application makes new connections under limits that it shares with `diagnose`.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use lab::{Fault, Fill, Lab, Listener, Options, Tool};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

const TURNS: usize = 5;
const QUIET: Duration = Duration::from_secs(6);
const PERIOD: Duration = Duration::from_millis(10);
const SLOW_APPEND: Duration = Duration::from_millis(20);
/// Each record is an append of its own, so a shorter period would queue them without end.
const SLOW_APPEND_PERIOD: Duration = Duration::from_millis(40);

#[derive(Parser)]
struct Args {
    /// The binary to try
    #[arg(long, default_value = env!("CARGO_BIN_EXE_fetchscope"))]
    binary: PathBuf,
    #[arg(long, value_delimiter = ',', default_value = "cached,appends,cold,connections")]
    parts: Vec<Part>,
    /// The MB/s of each disk with cold data
    #[arg(long, value_delimiter = ',', default_value = "10")]
    disks: Vec<u64>,
    /// The size of the batches that `diagnose` reads
    #[arg(long, default_value = "65536")]
    batch_bytes: String,
    /// Begin each log with a small batch, as a producer often does
    #[arg(long)]
    small_first_batch: bool,
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Cached,
    Appends,
    Cold,
    Connections,
}

/// Times records, each of which holds the microseconds from `start` to when it was sent.
struct Timer {
    start: Instant,
    times: Mutex<Vec<Duration>>,
}

impl Timer {
    fn note(&self, record: &impl Message) {
        let sent = u64::from_be_bytes(*record.payload().unwrap().first_chunk().unwrap());
        let time = (sent > 0).then(|| self.start.elapsed() - Duration::from_micros(sent));
        self.times.lock().unwrap().extend(time);
    }
}

impl ClientContext for Timer {}

impl ProducerContext for Timer {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.note(result.as_ref().expect("the record is written"));
    }
}

fn main() {
    let Args { binary, parts, disks, batch_bytes, small_first_batch, .. } = Args::parse();
    let tool = Tool(binary);
    let lab = Lab::start(Options { switched: true, two_disks: true, ..Options::default() });
    lab.switch().configure(9000, "cubic");
    lab.topic("orders", 3, 3);
    if small_first_batch {
        lab.writer(&[]).fill("orders", Fill { partitions: 0..3, records: 1, bytes: 1000 });
    }
    let fill = Fill { partitions: 0..3, records: 100_000, bytes: 1000 };
    lab.writer(&[("batch.size", &batch_bytes)]).fill("orders", fill);
    let mut cases = vec![(Part::Cached, None), (Part::Appends, None)];
    cases.extend(disks.into_iter().map(|rate| (Part::Cold, Some(rate))));
    cases.retain(|(part, _)| parts.contains(part));
    if !cases.is_empty() {
        beside_a_producer(&lab, &tool, &cases);
    }
    if parts.contains(&Part::Connections) {
        under_connection_limits(&lab, &tool);
    }
}

fn beside_a_producer(lab: &Lab, tool: &Tool, cases: &[(Part, Option<u64>)]) {
    lab.topic_on("live", &[vec![2, 3, 1]], &[]);
    let diagnose = |flags: &str| {
        let line =
            format!("diagnose --bootstrap-server {} {flags}", lab.bootstrap(Listener::Direct));
        drop(lab.switch().start_on(0, &mut tool.command(&line)).wait())
    };
    // A fresh broker's compiler takes the cores that its clients need.
    let hard = "--duration 30s --max-connect-rate 50 --max-rate 100MiB/s";
    timed(lab, Duration::from_millis(1), || (0..3).for_each(|_| diagnose(hard)));
    timed(lab, PERIOD, || (0..3).for_each(|_| diagnose("")));
    println!(
        "| Broker 2 | `diagnose` | Records | Producer p50 | p99 | Consumer p50 | p99 |\n|---|---|---|---|---|---|---|"
    );
    let runs = [("No", None), ("Of another topic", Some("--topic orders")), ("Of all", Some(""))];
    for &(part, disk) in cases {
        let appends_slowly = part == Part::Appends;
        let name = match disk {
            Some(rate) => format!("Cold data on a disk of {rate} MB/s"),
            None if appends_slowly => format!("Appends of {SLOW_APPEND:?}"),
            None => "Cached data".into(),
        };
        let _reads = disk.map(|rate| lab.slow_disk(2, rate * 1_000_000));
        let _writes = appends_slowly.then(|| lab.slow_writes(2, None, SLOW_APPEND));
        let period = if appends_slowly { SLOW_APPEND_PERIOD } else { PERIOD };
        let mut periods = runs.map(|run| (run, [vec![], vec![]]));
        for turn in 0..runs.len() * TURNS {
            let ((_, flags), all) = &mut periods[turn % runs.len()];
            if disk.is_some() {
                lab.evict(2);
            }
            let times =
                timed(lab, period, || flags.map_or_else(|| std::thread::sleep(QUIET), diagnose));
            all.iter_mut().zip(times).for_each(|(all, new)| all.extend(new));
        }
        for ((is_running, _), [produced, consumed]) in periods {
            println!(
                "| {name} | {is_running} | {} | {} | {} |",
                produced.len(),
                quantiles(produced.clone()),
                quantiles(consumed)
            );
        }
    }
}

fn under_connection_limits(lab: &Lab, tool: &Tool) {
    /// Kafka holds the rate of connections over this time against its limit.
    const RATE_WINDOW: Duration = Duration::from_secs(12);
    println!(
        "\n| Limit | Settings | Connects | Most refused in a run | Longest wait |\n|---|---|---|---|---|"
    );
    let line = format!("diagnose --bootstrap-server {}", lab.bootstrap(Listener::Proxied));
    for (key, limit, held, period) in [
        ("max.connections.per.ip", 10, 6, Duration::from_millis(250)),
        ("max.connection.creation.rate", 3, 0, Duration::from_secs(1)),
    ] {
        let _limit = lab.limit_connections(key, limit);
        for is_hidden in [false, true] {
            let _hidden = is_hidden.then(|| lab.hide_settings());
            let diagnose = || {
                if held == 0 {
                    std::thread::sleep(RATE_WINDOW);
                }
                tool.run(&line)
            };
            let run = |_| lab.beside_application((Listener::Proxied, 2), held, period, diagnose).1;
            let runs = Vec::from_iter((0..TURNS).map(run));
            println!(
                "| `{key}={limit}` | {} | {} | {} | {} ms |",
                if is_hidden { "Hidden" } else { "Readable" },
                runs.iter().map(|run| run.tried).sum::<u32>(),
                runs.iter().map(|run| run.refused).max().unwrap(),
                runs.iter().map(|run| run.longest_wait).max().unwrap().as_millis(),
            );
        }
    }
}

/// The producer's and the consumer's times during `work`, with one record in each `period`.
fn timed(lab: &Lab, period: Duration, work: impl FnOnce()) -> [Vec<Duration>; 2] {
    let start = Instant::now();
    let timer = || Timer { start, times: Mutex::default() };
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", lab.bootstrap(Listener::Direct));
    let producer: ThreadedProducer<_> = config
        .clone()
        .set("linger.ms", "0")
        .set("acks", "all")
        .create_with_context(timer())
        .unwrap();
    let consumer: BaseConsumer = config.set("group.id", "impact").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset("live", 0, Offset::End).unwrap();
    consumer.assign(&partitions).unwrap();
    let send = |at: Duration| {
        let value = [&(at.as_micros() as u64).to_be_bytes()[..], &[0; 992]].concat();
        producer.send(BaseRecord::<(), _>::to("live").partition(0).payload(&value)).unwrap();
    };
    lab::wait_until("the consumer follows the log", || {
        send(Duration::ZERO);
        consumer.poll(period).is_some()
    });
    let received = timer();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                send(start.elapsed());
                std::thread::sleep(period);
            }
        });
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                if let Some(Ok(record)) = consumer.poll(PERIOD) {
                    received.note(&record);
                }
            }
        });
        let _ends = Fault::until(|| done.store(true, Ordering::Relaxed));
        work();
    });
    producer.flush(QUIET).unwrap();
    [&**producer.context(), &received].map(|timer| timer.times.lock().unwrap().clone())
}

fn quantiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let [p50, p99] =
        [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1000.0);
    format!("{p50:.1} | {p99:.1}")
}
