//! A trial of `compare`: a healthy cluster, a fault on one broker twice, the same fault on another
//! broker, and the healthy cluster again. Comparing those five results gives every fate.

use std::time::Duration;

use fastrand::Rng;
use lab::trial::{Injected, Truth};
use lab::{Direction, Effect, Listener};
use serde_json::json;

use crate::faults::Kind;
use crate::{Recorded, Setting};

const COMMANDS: [&str; 3] = [
    "perf --loop --duration 4s",
    "perf --loop --duration 4s --rate 20MiB/s --fetch-size 256KiB",
    "diagnose",
];

pub fn trial(&Setting { lab, tool, seed, kind, .. }: &Setting, random: &mut Rng) -> Recorded {
    let command = COMMANDS[seed as usize % COMMANDS.len()];
    let delay = Duration::from_millis(random.u64(10..=40));
    let loss = random.u64(2..=5) as f64 / 100.0;
    let (listener, cause, description) = match kind {
        Kind::LongDelay => (Listener::Proxied, "latency", format!("{delay:?}")),
        Kind::ClearLoss => (Listener::Direct, "loss", format!("{loss}")),
        _ => panic!("repairs take no {kind:?}"),
    };
    let _packets =
        (kind == Kind::ClearLoss && !lab.options.switched).then(|| lab.ethernet_packets());
    let mut brokers = Vec::from_iter(lab.ids());
    random.shuffle(&mut brokers);
    let [first, second] = [brokers[0], brokers[1]];
    let measure = |faulty: Option<i32>| {
        let _fault = faulty.map(|id| match (kind, lab.options.switched) {
            (Kind::LongDelay, _) => lab.delay(id, delay),
            (_, true) => lab.switch().impair(Effect::Loss(loss).on(id, Direction::FromBroker)),
            (_, false) => lab.loss(id, loss),
        });
        let line = format!("{command} -b {} --topic orders --format json", lab.bootstrap(listener));
        lab.start_client(&mut tool.command(&line)).wait().json()
    };
    Recorded {
        command: command.into(),
        conditions: json!({ "listener": format!("{listener:?}") }),
        truth: Truth::Repair(
            [first, second].map(|id| Injected::new(id, cause, description.clone())),
        ),
        lines: [None, Some(first), Some(first), Some(second), None].map(measure).into(),
    }
}
