//! The trials of disks and replication: the writes that they watch, and their faults.

use fastrand::Rng;
use lab::trial::Injected;
use lab::{Direction, Effect, Fault, Fill, Lab, wait_until};
use serde::Serialize;

use crate::conditions::ms;
use crate::faults::Kind;
use crate::seeded::between;

const TOPIC: &str = "writes";
const RECORD_BYTES: f64 = 2100.0;

pub fn create_topics(lab: &Lab) {
    lab.topic(TOPIC, 2 * lab.options.brokers, 3);
    lab.topic_on("moving", &[vec![1, 2]], &[]);
    lab.writer(&[]).fill("moving", Fill { partitions: 0..1, records: 60_000, bytes: 1000 });
}

/// Runs `work` under enough writes that the brokers compile their code for them.
pub fn warm_up(lab: &Lab, work: impl FnOnce()) {
    lab.while_writing(TOPIC, &vec![50.0; 2 * lab.options.brokers as usize], work);
}

pub fn wait_until_recovered(lab: &Lab) {
    lab.wait_until_in_sync(&[TOPIC, "large", "small", "live", "moving"]);
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Shape {
    Even,
    Uneven,
    EquallySlowDisks,
    Reassignment,
    Idle,
}

/// What is written during a trial. Only those without a fault have another shape than `Even`.
#[derive(Serialize)]
pub struct Load {
    shape: Shape,
    /// Records a second, for each partition.
    rates: Vec<f64>,
    delay_ms: f64,
    throttle: f64,
}

impl Load {
    pub fn draw(lab: &Lab, kind: Kind, random: &mut Rng) -> Self {
        let shapes =
            [Shape::Even, Shape::Uneven, Shape::EquallySlowDisks, Shape::Reassignment, Shape::Idle];
        let shape =
            if kind == Kind::None { shapes[random.usize(..shapes.len())] } else { Shape::Even };
        let (low, high) = if shape == Shape::Uneven { (0.5, 100.0) } else { (5.0, 20.0) };
        let partitions = if shape == Shape::Idle { 0 } else { 2 * lab.options.brokers };
        let rates = (0..partitions).map(|_| between(low, high, random)).collect();
        Self {
            shape,
            rates,
            delay_ms: between(10.0, 30.0, random),
            throttle: between(1e6, 3e6, random),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.shape == Shape::Idle
    }

    /// Runs `work` once the writes are under way, and have brought the fault to light.
    pub fn beside<T>(
        &self,
        lab: &Lab,
        kind: Kind,
        faulty: Option<i32>,
        work: impl FnOnce() -> T,
    ) -> T {
        let _no_faults = match self.shape {
            Shape::EquallySlowDisks => {
                lab.ids().map(|id| lab.slow_writes(id, None, ms(self.delay_ms))).collect()
            }
            Shape::Reassignment => {
                vec![lab.slow_reassignment("moving", &[1, 2, 3], self.throttle as u64)]
            }
            _ => Vec::new(),
        };
        lab.while_writing(TOPIC, &self.rates, || {
            std::thread::sleep(ms(if kind == Kind::DeadDisk { 3000.0 } else { 1000.0 }));
            wait_until("the follower has left the ISR", || {
                let isrs = lab.leaders(1, TOPIC).into_iter().flat_map(|(_, isr)| isr);
                let in_sync = isrs.filter(|&id| Some(id) == faulty);
                kind != Kind::OutOfSync || in_sync.count() == 2
            });
            work()
        })
    }

    /// The bytes a second that the broker sends to its followers, or gets from its leaders.
    fn replicated(&self, lab: &Lab, broker: i32, direction: Direction) -> f64 {
        let copies = |partition: i32| match (
            (broker - 1 - partition).rem_euclid(lab.options.brokers),
            direction,
        ) {
            (0, Direction::FromBroker) => 2.0,
            (1 | 2, Direction::ToBroker) => 1.0,
            _ => 0.0,
        };
        (0..)
            .zip(&self.rates)
            .map(|(partition, rate)| copies(partition) * rate * RECORD_BYTES)
            .sum()
    }

    pub fn inject<'a>(&self, lab: &'a Lab, kind: Kind, random: &mut Rng) -> (Injected, Fault<'a>) {
        let broker = random.i32(lab.ids());
        let direction = if random.bool() || kind == Kind::OutOfSync {
            Direction::ToBroker
        } else {
            Direction::FromBroker
        };
        let disk = match kind {
            Kind::OneSlowDisk => Some(random.usize(..2)),
            Kind::DeadDisk => Some(1),
            _ => None,
        };
        let mut amount = |low, high| between(low, high, random);
        let on_links = |effect: Effect| {
            (
                "replication",
                format!("{effect:.3?} {direction:?}"),
                lab.switch().impair(effect.on_replication(broker, direction)),
            )
        };
        let (cause, description, fault) = match kind {
            Kind::SlowWrites | Kind::OneSlowDisk => {
                let delay = ms(amount(10.0, 50.0));
                (
                    "storage",
                    format!("{delay:.0?}, disk {disk:?}"),
                    lab.slow_writes(broker, disk, delay),
                )
            }
            Kind::WriteStalls => {
                let period = ms(amount(2000.0, 4500.0));
                (
                    "storage",
                    format!("500ms in {period:.1?}"),
                    lab.stall_writes(broker, None, ms(500.0), period),
                )
            }
            Kind::DeadDisk => ("storage", "disk 1".into(), lab.fail_disk(broker)),
            Kind::LossyReplication => on_links(Effect::Loss(amount(0.05, 0.15))),
            Kind::CappedReplication => {
                on_links(Effect::Cap(self.replicated(lab, broker, direction) * amount(0.3, 0.8)))
            }
            Kind::OutOfSync => on_links(Effect::Loss(1.0)),
            _ => unreachable!("{kind:?} is no fault of the write path"),
        };
        let log_dir = disk.map(|disk| lab.log_directories(broker)[disk].display().to_string());
        (Injected { log_dir, ..Injected::new(broker, cause, description) }, fault)
    }
}
