//! What the switch does to the packets between clients and brokers, or from leaders to followers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{CLIENTS, LAB};
use crate::Listener;

// Places in an IPv4 packet without options. Of an address, only the last byte matters.
const PROTOCOL_AT: usize = 9;
const SOURCE_AT: usize = 15;
pub const DESTINATION_AT: usize = 19;
const PORTS_AT: usize = 20;

/// A capped link drops what would wait longer than this.
const MAX_QUEUE: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    FromBroker,
    ToBroker,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Delay(Duration),
    /// Of this share of the packets.
    Loss(f64),
    /// Loss of `share` for `length` in every `period`.
    Bursts {
        share: f64,
        length: Duration,
        period: Duration,
    },
    /// Larger packets are dropped without a word.
    Mtu(usize),
    /// In bytes per second.
    Cap(f64),
    /// This share of the packets is held back, so that others pass them.
    Reordering {
        share: f64,
        by: Duration,
    },
}

/// One link of a bundle, to which flows are hashed by the client's port.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bundle {
    pub links: u64,
}

impl Bundle {
    pub fn carries(self, client_port: u16) -> bool {
        // Recorded trials are scored by it, so it must not change with the compiler.
        let hash = u64::from(client_port).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((hash ^ hash >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40).is_multiple_of(self.links)
    }
}

/// An effect, and the packets that it applies to. `None` stands for all.
#[derive(Debug, Clone, Copy)]
pub struct Impairment {
    pub effect: Effect,
    pub broker: Option<i32>,
    pub client: Option<usize>,
    pub direction: Option<Direction>,
    pub bundle: Option<Bundle>,
    /// To those from leaders to followers, and not to the clients'.
    pub replication: bool,
}

impl Effect {
    pub fn everywhere(self) -> Impairment {
        Impairment {
            effect: self,
            broker: None,
            client: None,
            direction: None,
            bundle: None,
            replication: false,
        }
    }

    pub fn on(self, broker: i32, direction: Direction) -> Impairment {
        Impairment { broker: Some(broker), direction: Some(direction), ..self.everywhere() }
    }

    /// On what the broker sends as a leader, or gets as a follower.
    pub fn on_replication(self, broker: i32, direction: Direction) -> Impairment {
        Impairment { replication: true, ..self.on(broker, direction) }
    }
}

struct Active {
    impairment: Impairment,
    since: Instant,
    /// When a capped link has sent all that it holds.
    idle_at: Instant,
}

#[derive(Default)]
pub struct Table {
    active: BTreeMap<u64, Active>,
    added: u64,
    random: fastrand::Rng,
}

impl Table {
    pub fn add(&mut self, impairment: Impairment) -> u64 {
        let now = Instant::now();
        self.added += 1;
        self.active.insert(self.added, Active { impairment, since: now, idle_at: now });
        self.added
    }

    pub fn remove(&mut self, id: u64) {
        self.active.remove(&id);
    }

    /// When a packet that came `now` is to be passed on; `None` if it is dropped.
    pub fn due(&mut self, packet: &[u8], now: Instant) -> Option<Instant> {
        const IPV4: u8 = 0x45;
        const TCP: u8 = 6;
        let ports = packet.get(PORTS_AT..PORTS_AT + 4)?;
        (packet[0] == IPV4 && packet[PROTOCOL_AT] == TCP).then_some(())?;
        let [source_port, destination_port] =
            [0, 2].map(|at| u16::from_be_bytes([ports[at], ports[at + 1]]));
        let [source, destination] = [packet[SOURCE_AT], packet[DESTINATION_AT]];
        let client_of = |node| CLIENTS.iter().position(|&client| client == node);
        let of_client = match [source, destination].map(client_of) {
            [Some(client), _] => Some((Direction::ToBroker, client, destination, source_port)),
            [_, Some(client)] => Some((Direction::FromBroker, client, source, destination_port)),
            _ => None,
        };
        let is_replicated =
            destination != LAB && source_port == Listener::Internal.port(source.into());
        let applies = |only: &Impairment| match of_client {
            Some((direction, client, broker, port)) => {
                !only.replication
                    && only.broker.is_none_or(|id| id == i32::from(broker))
                    && only.client.is_none_or(|index| index == client)
                    && only.direction.is_none_or(|way| way == direction)
                    && only.bundle.is_none_or(|link| link.carries(port))
            }
            None => {
                let end = if only.direction == Some(Direction::FromBroker) {
                    source
                } else {
                    destination
                };
                only.replication
                    && is_replicated
                    && only.broker.is_none_or(|id| id == i32::from(end))
            }
        };
        let mut active = self.active.values_mut().filter(|active| applies(&active.impairment));
        active.try_fold(now, |due, active| active.apply(packet.len(), due, &mut self.random))
    }
}

impl Active {
    fn apply(&mut self, size: usize, due: Instant, random: &mut fastrand::Rng) -> Option<Instant> {
        match self.impairment.effect {
            Effect::Delay(time) => Some(due + time),
            Effect::Loss(share) => (random.f64() >= share).then_some(due),
            Effect::Bursts { share, length, period } => {
                // Each period ends with its burst.
                let phase = (due - self.since).as_nanos() % period.as_nanos();
                (phase < (period - length).as_nanos() || random.f64() >= share).then_some(due)
            }
            Effect::Mtu(largest) => (size <= largest).then_some(due),
            Effect::Cap(bytes_per_s) => (self.idle_at < due + MAX_QUEUE).then(|| {
                self.idle_at =
                    self.idle_at.max(due) + Duration::from_secs_f64(size as f64 / bytes_per_s);
                self.idle_at
            }),
            Effect::Reordering { share, by } => {
                Some(if random.f64() < share { due + by } else { due })
            }
        }
    }
}
