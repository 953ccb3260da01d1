//! Data for unit tests.

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Property tests give the same cases on every run; `PROPTEST_CASES` makes the run longer.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1048), failure_persistence: None, ..Config::default() }
}

/// How one broker behaves.
#[derive(Clone, Copy)]
pub struct Shape {
    pub partitions: usize,
    pub fetches: usize,
    pub bytes: u64,
    pub ms: f64,
    /// The time of fetch `i` in milliseconds, given `ms`. It reads partition `i % partitions`.
    pub time: fn(usize, f64) -> f64,
    pub rack: Option<&'static str>,
}

impl Shape {
    pub fn steady(ms: f64) -> Self {
        Self { partitions: 2, fetches: 1000, bytes: 1 << 20, ms, time: |_, ms| ms, rack: None }
    }
}

/// A run in which these brokers served nothing yet.
pub fn empty_run(topology: &Topology) -> Run {
    let row = |broker: &Broker| BrokerRow {
        broker: broker.clone(),
        volume: Volume::default(),
        active_s: Seconds::ZERO,
        response_bytes: None,
        fetch_ms: Latency::default(),
        service_ms: None,
        remote_ms: None,
        first_byte_ms: None,
        transfer_ms: None,
        estimated_service_ms: None,
        tcp: None,
        breakdown: Breakdown::default(),
        earlier_round_trip_ms: None,
        waits: Waits::default(),
        series: Series { window_s: Seconds(0.025), windows: Vec::new() },
    };
    Run {
        id: fastrand::u64(..).to_string(),
        brokers: topology.brokers.values().map(row).collect(),
        topology: RunTopology {
            cluster_id: None,
            brokers: topology.brokers.values().cloned().collect(),
        },
        host: Host { cores: 4, ..Host::default() },
        ..Run::default()
    }
}

/// A run of `perf` in which broker `i + 1` behaves as `shapes[i]`, give or take 15%.
pub fn perf_run(shapes: &[Shape]) -> Run {
    let mut random = fastrand::Rng::with_seed(7);
    let mut times = |shape: &Shape| -> Vec<f64> {
        (0..shape.fetches)
            .map(|i| (shape.time)(i, shape.ms) * (0.85 + 0.3 * random.f64()))
            .collect()
    };
    run_of_times(&shapes.iter().map(|shape| (*shape, times(shape))).collect::<Vec<_>>())
}

/// A run of `perf` in which each broker served fetches of these milliseconds, back to back.
pub fn run_of_times(brokers: &[(Shape, Vec<f64>)]) -> Run {
    let mut run = empty_run(&Topology::example(brokers.len() as i32, 0, 1));
    let elapsed_s =
        brokers.iter().map(|(_, times)| times.iter().sum::<f64>() / 1000.0).fold(0.0, f64::max);
    let mut window_s = 0.025;
    while 64.0 * window_s <= elapsed_s {
        window_s *= 2.0;
    }
    for (row, (shape, times)) in run.brokers.iter_mut().zip(brokers) {
        let volume = |times: &[f64], seconds| {
            let records = times.len() as u64;
            Volume { records, wire_bytes: Some(records * shape.bytes), ..Volume::default() }
                .over(Some(Seconds(seconds)))
        };
        let mut windows = Vec::new();
        let mut now_s = 0.0;
        for ms in times {
            now_s += ms / 1000.0;
            windows.resize_with((now_s / window_s) as usize + 1, Window::default);
            let window: &mut Window = windows.last_mut().unwrap();
            window.records += 1;
            window.wire_bytes += shape.bytes;
            window.fetch_ms.record(Duration::from_secs_f64(ms / 1000.0));
        }
        row.broker.rack = shape.rack.map(String::from);
        row.volume = volume(times, now_s);
        row.active_s = Seconds(now_s);
        row.response_bytes = times.first().map(|_| shape.bytes);
        row.fetch_ms = Latency::of(times.iter().copied());
        row.series = Series { window_s: Seconds(window_s), windows };
        for first in 0..shape.partitions {
            let times: Vec<_> =
                times.iter().copied().skip(first).step_by(shape.partitions).collect();
            let seconds = times.iter().sum::<f64>() / 1000.0;
            run.partitions.push(PartitionRow {
                topic: "t".into(),
                partition: run.partitions.len() as i32,
                broker: Some(row.broker.id),
                start_offset: Some(0),
                next_offset: Some(1),
                end_offset: Some(1),
                volume: volume(&times, seconds),
                active_s: Seconds(seconds),
                response_bytes: row.response_bytes,
                fetch_ms: Latency::of(times),
                ..PartitionRow::default()
            });
        }
    }
    run.topology.brokers = run.brokers.iter().map(|row| row.broker.clone()).collect();
    run.totals.elapsed_s = Some(Seconds(elapsed_s));
    run.totals.volume =
        Volume::sum(run.brokers.iter().map(|row| &row.volume)).over(Some(Seconds(elapsed_s)));
    run.settings.connection_flags = vec!["--bootstrap-server".into(), "kafka-1:9092".into()];
    run
}

/// Of 100 records, 90 take the first of `ms` and 10 the second.
pub fn load_trial(target: f64, delivered: f64, ms: [f64; 2]) -> super::LoadTrial {
    let mut times = super::Latency::default();
    for (ms, count) in ms.into_iter().zip([90, 10]) {
        times.record_n(super::Millis(ms).seconds().duration(), count);
    }
    super::LoadTrial {
        duration_s: super::Seconds(10.0),
        target_mib_per_s: super::MibPerSec(target),
        mib_per_s: super::MibPerSec(delivered),
        produce_ms: times.clone(),
        end_to_end_ms: times,
        records: super::RecordCounts { acknowledged: 100, lost: Some(0), ..Default::default() },
        wire_share: 1.0,
        window_s: super::Seconds(1.0),
        ..Default::default()
    }
}

/// With a budget of 100 ms, and nothing concluded yet.
pub fn load_capacity(broker: i32, trials: Vec<super::LoadTrial>) -> super::LoadCapacity {
    let empty =
        super::LoadCapacity::new(super::BrokerId(broker), Default::default(), super::Millis(100.0));
    super::LoadCapacity { trials, ..empty }
}
