//! The ways in which the healthy brokers of a cluster in use differ.

use std::cell::Cell;

use fastrand::Rng;
use lab::{Effect, Fault, Impairment, Lab};
use serde::Serialize;

use crate::conditions::ms;
use crate::faults::Kind;
use crate::seeded::between;

/// NVMe, a cloud volume and a hard disk, in bytes a second.
const DISKS: [f64; 3] = [1000e6, 125e6, 55e6];
const COLLECTION_MS: f64 = 20.0;

#[derive(Serialize)]
pub struct Production {
    pub brokers: Vec<Broker>,
    /// The share of all packets.
    background_loss: f64,
    /// Whether the client has a core to itself, while the brokers share the others.
    pub has_own_core: bool,
}

#[derive(Serialize)]
pub struct Broker {
    id: i32,
    rtt_ms: f64,
    pub disk_bytes_per_s: f64,
    /// What it really gave in the run.
    given_bytes_per_s: Cell<Option<f64>>,
    is_cold: bool,
    /// Records of 2,000 bytes.
    writes_per_s: f64,
    /// From one garbage collection to the next.
    collects_every_ms: Option<f64>,
}

impl Production {
    pub fn draw(lab: &Lab, kind: Kind, is_far: bool, random: &mut Rng) -> Self {
        let (nearest_ms, spread_ms) = match random.f64() {
            ..0.15 if !is_far => (0.0, 0.6),
            ..0.75 if !is_far => (0.0, 2.4),
            _ => (between(10.0, 80.0, random), 1.3),
        };
        // The lab's brokers stand in rack `id % 3`.
        let zones_ms = [(); 3].map(|()| nearest_ms + between(0.1, spread_ms, random));
        let disk = DISKS[random.usize(..DISKS.len())];
        let cold_share =
            if kind == Kind::SlowerDisk { 1.0 } else { random.usize(..3) as f64 / 2.0 };
        let writes_per_s = if random.f64() < 0.75 { between(20.0, 150.0, random) } else { 0.0 };
        let busiest = Some(random.i32(lab.ids())).filter(|_| random.bool());
        // Both stop the process, so the end of a collection would end the fault.
        let collects = random.bool() && kind != Kind::Pauses;
        let broker = |id: i32| Broker {
            id,
            rtt_ms: zones_ms[id as usize % 3] + between(0.001, 0.1, random),
            disk_bytes_per_s: disk * between(0.9, 1.1, random),
            given_bytes_per_s: Cell::default(),
            is_cold: random.f64() < cold_share,
            writes_per_s: writes_per_s
                * between(0.9, 1.1, random)
                * if busiest == Some(id) { 3.0 } else { 1.0 },
            collects_every_ms: Some(between(1000.0, 4000.0, random)).filter(|_| collects),
        };
        let brokers = lab.ids().map(broker).collect();
        let background_loss = if random.f64() < 0.3 { between(1e-5, 1e-4, random) } else { 0.0 };
        Self { brokers, background_loss, has_own_core: random.f64() < 0.3 }
    }

    pub fn is_in_use(&self) -> bool {
        self.brokers.iter().all(|it| it.writes_per_s > 0.0 && it.collects_every_ms.is_some())
    }

    pub fn set_up<'a>(&self, lab: &'a Lab) -> Vec<Fault<'a>> {
        let mut all = vec![lab.switch().impair(Effect::Loss(self.background_loss).everywhere())];
        all.extend(self.has_own_core.then(|| lab.leave_last_core()));
        for &Broker { id, rtt_ms, disk_bytes_per_s, collects_every_ms, .. } in &self.brokers {
            let each_way = Effect::Delay(ms(rtt_ms / 2.0)).everywhere();
            all.push(lab.switch().impair(Impairment { broker: Some(id), ..each_way }));
            all.push(lab.read_speed(id, disk_bytes_per_s));
            all.extend(collects_every_ms.map(|every| lab.pauses(id, ms(COLLECTION_MS), ms(every))));
        }
        all
    }

    /// Runs `work` with the caches as they were drawn, and beside the writes.
    pub fn in_use<T>(&self, lab: &Lab, work: impl FnOnce() -> T) -> T {
        for broker in &self.brokers {
            if broker.is_cold {
                lab.evict(broker.id)
            } else {
                lab.cache(broker.id)
            }
            lab.take_given_read_speed(broker.id);
        }
        let rates = self.brokers.iter().map(|broker| broker.writes_per_s);
        let done =
            lab.while_writing("busy", &Vec::from_iter(rates.filter(|&rate| rate > 0.0)), work);
        for broker in &self.brokers {
            broker.given_bytes_per_s.set(lab.take_given_read_speed(broker.id));
        }
        done
    }
}
