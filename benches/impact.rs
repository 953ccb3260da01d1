//! What a default `diagnose` does to a real producer and consumer: `cargo bench --bench impact`.
//!
//! They use a partition of broker 2, and each record is timed from being sent to being acknowledged
//! by all replicas, and to being received. Periods with and without `diagnose` take turns.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lab::{Lab, Listener, Options, Tool};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

const TURNS: usize = 5;
const QUIET: Duration = Duration::from_secs(6);
const PERIOD: Duration = Duration::from_millis(10);
const SLOW_DISK: u64 = 10_000_000;

fn main() {
    let lab = Lab::start(Options { switched: true, ..Options::default() });
    lab.switch().configure(9000, "cubic");
    lab.filled("orders", 3, 3, 100_000, 1000);
    lab.topic_on("live", &[vec![2, 3, 1]], &[]);
    let line =
        format!("diagnose --bootstrap-server {} --topic orders", lab.bootstrap(Listener::Direct));
    let tool = Tool(env!("CARGO_BIN_EXE_fetchscope").into());
    let diagnose = || drop(lab.switch().start_on(0, &mut tool.command(&line)).wait());
    // Fresh brokers get much faster over their first requests.
    timed(&lab, || (0..3).for_each(|_| diagnose()));
    println!(
        "| Broker 2 | `diagnose` | Records | Producer p50 | p99 | Consumer p50 | p99 |\n|---|---|---|---|---|---|---|"
    );
    for (name, is_slow) in [("Cached data", false), ("Cold data on a disk of 10 MB/s", true)] {
        let _disk = is_slow.then(|| lab.slow_disk(2, SLOW_DISK));
        let mut periods = [("No", [vec![], vec![]]), ("Yes", [vec![], vec![]])];
        for turn in 0..2 * TURNS {
            if is_slow {
                lab.evict(2);
            }
            let times =
                timed(&lab, || if turn % 2 == 0 { std::thread::sleep(QUIET) } else { diagnose() });
            periods[turn % 2].1.iter_mut().zip(times).for_each(|(all, new)| all.extend(new));
        }
        for (is_running, [produced, consumed]) in periods {
            println!(
                "| {name} | {is_running} | {} | {} | {} |",
                produced.len(),
                quantiles(produced.clone()),
                quantiles(consumed)
            );
        }
    }
}

/// The producer's and the consumer's times during `work`.
fn timed(lab: &Lab, work: impl FnOnce()) -> [Vec<Duration>; 2] {
    let servers = lab.bootstrap(Listener::Direct);
    let writer = lab::Writer::new(&servers, &[("linger.ms", "0"), ("acks", "all")]);
    let mut config = ClientConfig::new();
    let consumer: BaseConsumer =
        config.set("bootstrap.servers", &servers).set("group.id", "impact").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset("live", 0, Offset::End).unwrap();
    consumer.assign(&partitions).unwrap();
    let start = Instant::now();
    let send = |due: Duration| {
        writer.send(
            "live",
            0,
            None,
            &[&(due.as_micros() as u64).to_be_bytes()[..], &[0; 992]].concat(),
        );
        writer.flush();
    };
    lab::wait_until("the consumer follows the log", || {
        send(Duration::ZERO);
        consumer.poll(PERIOD).is_some()
    });
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let producing = scope.spawn(|| {
            let mut times = Vec::new();
            // A record counts from when it was due, so a stall counts for all that it holds up.
            let mut due = start.elapsed();
            while !done.load(Ordering::Relaxed) {
                due += PERIOD;
                std::thread::sleep(due.saturating_sub(start.elapsed()));
                send(due);
                times.push(start.elapsed() - due);
            }
            times
        });
        let consuming = scope.spawn(|| {
            let mut times = Vec::new();
            while !done.load(Ordering::Relaxed) {
                let Some(Ok(message)) = consumer.poll(PERIOD) else { continue };
                let due = u64::from_be_bytes(*message.payload().unwrap().first_chunk().unwrap());
                times.extend((due > 0).then(|| start.elapsed() - Duration::from_micros(due)));
            }
            times
        });
        work();
        done.store(true, Ordering::Relaxed);
        [producing, consuming].map(|thread| thread.join().unwrap())
    })
}

fn quantiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let [p50, p99] =
        [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1000.0);
    format!("{p50:.1} | {p99:.1}")
}
