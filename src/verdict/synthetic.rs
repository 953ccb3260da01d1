//! Runs made of chosen fetch times, recorded by the same code as real ones.

use std::time::Duration;

use crate::cluster::Topology;
use crate::plan::Ending;
use crate::run::{Outcome, Recorder, Run, Sample, lock};
use crate::types::{BrokerId, TopicPartition};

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

/// Broker `i + 1` behaves as `shapes[i]`, give or take 15%.
pub fn perf_run(shapes: &[Shape]) -> Run {
    let mut topology = Topology::example(shapes.len() as i32, 0, 1);
    let mut random = fastrand::Rng::with_seed(7);
    let recorder = Recorder::start(1, false, false);
    let mut endings = Vec::new();
    for (shape, id) in shapes.iter().zip((1..).map(BrokerId)) {
        topology.brokers.get_mut(&id).unwrap().rack = shape.rack.map(String::from);
        let (tally, first, mut now) = (recorder.tally(id), endings.len(), recorder.origin());
        for i in 0..shape.fetches {
            let (index, sent) = (first + i % shape.partitions, now);
            let time = Duration::from_secs_f64(
                (shape.time)(i, shape.ms) * (0.85 + 0.3 * random.f64()) / 1000.0,
            );
            now += time;
            let mut tally = lock(&tally);
            tally.sample(Sample {
                partition: Some(index),
                sent,
                time,
                queued: Duration::ZERO,
                first_byte: None,
                bytes: shape.bytes,
                held: false,
            });
            tally.records(index, (0, 1), 1, 0, now);
            tally.active([index], sent, now);
        }
        endings.extend((first..first + shape.partitions).map(|index| Ending {
            id: TopicPartition::new("t", index as i32),
            broker: Some(id),
            start: Some(0),
            next: Some(1),
            end: Some(1),
            outcome: Outcome::Complete,
            problem: None,
        }));
    }
    let mut run = recorder.finish(endings, &topology);
    run.host = crate::run::Host { cores: 4, ..Default::default() };
    run.settings.connection_flags = vec!["--bootstrap-server".into(), "kafka-1:9092".into()];
    run
}
