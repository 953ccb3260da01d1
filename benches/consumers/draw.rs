//! Draws an application, its writes, and what makes it slow.

use std::time::Duration;

use fastrand::Rng;
use lab::{Direction, Effect, Lab, Library, Listener, Workload};
use serde::Serialize;

use crate::seeded::between;

/// The topic of one-record batches. It takes a minute to write, so all trials share it.
pub const SINGLES: &str = "singles";
/// The most that a broker sends in a round trip with its default buffer, and what Java's lets through.
const BROKERS_WINDOW: f64 = 500e3;
const JAVAS_WINDOW: f64 = 80e3;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    None,
    FetchSize,
    SocketBuffer,
    FetchWait,
    Application,
    HotPartition,
    SmallBatches,
    Quota,
    Rebalances,
    Coordinator,
    Broker,
    SlowMember,
    SendBuffer,
    HeldBackFetches,
    /// Two at once, of which the first is the tighter.
    ApplicationAndFetchSize,
    QuotaAndFetchSize,
    /// Two that bound the same fetches.
    FetchSizeAndSocketBuffer,
}

impl Kind {
    /// A proxy hides the settings. It has buffers of its own, and so changes what a long link carries.
    fn works_behind_a_proxy(self) -> bool {
        use Kind::*;
        matches!(
            self,
            None | FetchWait | Application | SlowMember | HotPartition | Quota | Rebalances
        )
    }
}

#[derive(Serialize)]
pub struct Plan {
    pub workload: Workload,
    pub rtt_ms: f64,
    pub congestion_control: &'static str,
    /// Whether the brokers keep their settings and quotas to themselves, as towards most applications.
    pub hides_settings: bool,
    /// The replicas of each partition.
    pub replicas: Vec<Vec<i32>>,
    /// Records a second, for each partition.
    pub writes: Vec<f64>,
    pub record_bytes: usize,
    pub batch_bytes: usize,
    /// From one burst of writes to the next.
    pub write_interval_ms: f64,
    /// The writes of so many seconds are there at the start.
    pub backlog_s: f64,
    /// Bytes a second from each broker.
    pub quota: Option<f64>,
    /// A further consumer joins and leaves at once, and does so again after this time.
    pub flapping_ms: Option<f64>,
    pub fault: Option<Fault>,
    /// The reasons that may come first, and one that should follow.
    pub first: Vec<&'static str>,
    pub second: Option<&'static str>,
}

#[derive(Serialize, Clone, Copy)]
pub struct Fault {
    pub broker: i32,
    pub effect: Effect,
    pub direction: Direction,
    pub is_on_replication: bool,
}

pub fn ms(ms: f64) -> Duration {
    Duration::from_secs_f64(ms / 1000.0)
}

fn replicas(leaders: &[i32], partitions: usize) -> Vec<Vec<i32>> {
    let of = |p: usize| (0..2).map(|r| leaders[(p + r) % leaders.len()]).collect();
    (0..partitions).map(of).collect()
}

impl Plan {
    pub fn draw(lab: &Lab, kind: Kind, name: &str, random: &mut Rng) -> Self {
        let library = if random.bool() { Library::Java } else { Library::Librdkafka };
        let hides_settings = random.f64() < 0.3 && kind.works_behind_a_proxy();
        let listener = if hides_settings { Listener::Proxied } else { Listener::Direct };
        let mut workload = Workload::new(library, &lab.bootstrap(listener), name);
        workload.paces = vec![Duration::ZERO; random.usize(1..=3)];
        if random.bool() || matches!(kind, Kind::Quota | Kind::QuotaAndFetchSize) {
            workload.set("client.id", name);
        }
        if random.f64() < 0.3 {
            workload.set("auto.commit.interval.ms", 1000);
        }
        if random.f64() < 0.2 && kind != Kind::Rebalances && !hides_settings {
            workload.set("group.protocol", "consumer");
        }
        let partitions = 3 * random.usize(1..=2);
        let mut plan = Self {
            workload,
            rtt_ms: between(0.3, 40.0, random),
            congestion_control: if random.f64() < 0.25 { "bbr" } else { "cubic" },
            hides_settings,
            replicas: replicas(&[1, 2, 3], partitions),
            writes: vec![0.0; partitions],
            record_bytes: between(300.0, 1500.0, random) as usize,
            batch_bytes: 16_384,
            write_interval_ms: 50.0,
            backlog_s: between(6.0, 20.0, random),
            quota: None,
            flapping_ms: None,
            fault: None,
            first: Vec::new(),
            second: None,
        };
        plan.slow_down(lab, kind, random);
        plan
    }

    fn slow_down(&mut self, lab: &Lab, kind: Kind, random: &mut Rng) {
        // How many times the group's capacity is written.
        let excess = between(1.4, 2.5, random);
        match kind {
            Kind::None => self.keep_up(random),
            Kind::FetchSize => {
                let rate = self.small_fetches(random);
                self.write(rate * excess, "fetch_size");
            }
            Kind::SocketBuffer => {
                self.rtt_ms = between(35.0, 80.0, random);
                self.workload.paces.truncate(1);
                let mut window = JAVAS_WINDOW;
                if self.workload.library == Library::Librdkafka || random.bool() {
                    window = between(16e3, 40e3, random);
                    self.workload.set("receive.buffer.bytes", window as u32);
                }
                self.write(self.rate_of_windows(window * 1.2) * excess.min(1.6), "socket_buffer");
            }
            Kind::SendBuffer => {
                (self.rtt_ms, self.replicas) = (between(70.0, 100.0, random), replicas(&[1, 2], 1));
                self.workload.paces.truncate(1);
                self.record_bytes *= 4;
                self.workload.set(
                    "receive.buffer.bytes",
                    if self.workload.library == Library::Java { -1 } else { 0 },
                );
                self.write(self.rate_of_windows(BROKERS_WINDOW) * excess.min(1.6), "socket_buffer");
            }
            Kind::FetchWait => {
                self.workload.set("fetch.min.bytes", between(1e6, 1e7, random) as u32);
                self.workload.set("fetch.max.wait.ms", between(1500.0, 8000.0, random) as u32);
                self.backlog_s = 1.0;
                self.write(between(20.0, 200.0, random), "fetch_wait");
            }
            Kind::HeldBackFetches => {
                let (bytes, wait_ms) =
                    (between(64e3, 200e3, random), between(400.0, 1500.0, random));
                self.rtt_ms = between(30.0, 60.0, random);
                self.workload.paces.truncate(1);
                self.workload.set("max.partition.fetch.bytes", bytes as u32);
                self.workload.set("fetch.min.bytes", 1 << 20);
                self.workload.set("fetch.max.wait.ms", wait_ms as u32);
                let rate =
                    self.replicas.len() as f64 * bytes / self.record_bytes as f64 / wait_ms * 1e3;
                self.write(rate * excess, "fetch_wait");
            }
            Kind::Application => {
                let rate = self.pace(between(0.5, 15.0, random));
                self.write(rate * excess, "application");
            }
            Kind::SlowMember => {
                self.workload.paces.resize(3, Duration::ZERO);
                let pace_ms = between(2.0, 15.0, random);
                self.workload.paces[0] = ms(pace_ms);
                self.write(3e3 / pace_ms * excess, "application");
            }
            Kind::HotPartition => {
                let (share, pace_ms) = (0.75 + 0.2 * random.f64(), between(1.0, 10.0, random));
                self.workload.paces.resize(3, Duration::ZERO);
                self.pace(pace_ms);
                let rate = 1e3 / pace_ms * excess / share;
                self.write(rate * (1.0 - share), "hot_partition");
                *random.choice(&mut self.writes).unwrap() = rate * share;
            }
            Kind::SmallBatches => {
                (self.rtt_ms, self.workload.topic) = (between(80.0, 100.0, random), SINGLES.into());
                // Otherwise librdkafka would have read the whole topic too soon.
                self.congestion_control = "bbr";
                self.workload.paces.truncate(1);
                (self.writes, self.first) = (Vec::new(), vec!["small_batches"]);
            }
            Kind::Quota => {
                let rate = self.limit(between(50e3, 400e3, random));
                self.backlog_s += 10.0;
                self.write(rate * excess, "quota");
            }
            Kind::Rebalances => {
                self.workload.revoking = ms(between(2000.0, 3500.0, random));
                self.workload.set("heartbeat.interval.ms", 500);
                self.flapping_ms = Some(between(2500.0, 6000.0, random));
                let rate = self.pace(between(0.5, 2.0, random));
                // Without rebalances it would keep up.
                self.write(rate * 0.85, "rebalances");
            }
            Kind::Coordinator => self.slow_coordinator(lab, excess, random),
            Kind::Broker => self.faulty_broker(excess, random),
            Kind::ApplicationAndFetchSize => {
                let rate = self.small_fetches(random);
                self.pace(
                    1e3 * self.workload.paces.len() as f64 / rate * between(2.0, 4.0, random),
                );
                self.write(rate * excess, "application");
                self.second = Some("fetch_size");
            }
            Kind::QuotaAndFetchSize => {
                let rate = self.small_fetches(random);
                self.limit(rate * self.record_bytes as f64 / 3.0 / between(2.0, 4.0, random));
                self.write(rate * excess, "quota");
                self.second = Some("fetch_size");
            }
            Kind::FetchSizeAndSocketBuffer => {
                self.rtt_ms = between(30.0, 80.0, random);
                let window = between(16e3, 24e3, random);
                self.workload.set("receive.buffer.bytes", window as u32);
                self.workload.set("max.partition.fetch.bytes", between(32e3, 64e3, random) as u32);
                self.workload.paces.truncate(1);
                self.batch_bytes = 4096;
                self.write(self.rate_of_windows(window * 1.2) * excess, "fetch_size");
                self.first.push("socket_buffer");
            }
        }
    }

    /// Spreads so many records a second evenly.
    fn write(&mut self, rate: f64, reason: &'static str) {
        self.writes = vec![rate / self.replicas.len() as f64; self.replicas.len()];
        self.first = vec![reason];
    }

    /// This and the next three return about what the group can then take.
    fn pace(&mut self, pace_ms: f64) -> f64 {
        self.workload.paces.fill(ms(pace_ms));
        1e3 / pace_ms * self.workload.paces.len() as f64
    }

    fn rate_of_windows(&self, bytes: f64) -> f64 {
        self.replicas.len().min(3) as f64 * bytes / self.record_bytes as f64 / self.rtt_ms * 1e3
    }

    fn small_fetches(&mut self, random: &mut Rng) -> f64 {
        let on_each_broker = between(8e3, 32e3, random);
        let bytes = on_each_broker * 3.0 / self.replicas.len() as f64;
        (self.rtt_ms, self.batch_bytes) = (between(30.0, 80.0, random), bytes as usize / 2);
        self.workload.set("max.partition.fetch.bytes", bytes as u32);
        self.rate_of_windows(on_each_broker)
    }

    fn limit(&mut self, bytes_per_s: f64) -> f64 {
        self.quota = Some(bytes_per_s.round());
        3.0 * bytes_per_s / self.record_bytes as f64
    }

    /// With settings, habits and faults that a rule may take for a reason.
    fn keep_up(&mut self, random: &mut Rng) {
        let mut capacity = self.pace(between(0.3, 5.0, random));
        match random.usize(..8) {
            0 => capacity = capacity.min(self.small_fetches(random) * 0.7),
            1 => self.workload.set("fetch.min.bytes", 100_000),
            2 => self.write_interval_ms = between(1000.0, 4000.0, random),
            3 => self.workload.commits_after = Some(random.u64(20..100)),
            4 => {
                self.workload.set("client.id", self.workload.topic.clone());
                self.limit(capacity * self.record_bytes as f64);
            }
            _ => {}
        }
        let per_commit = self.workload.commits_after.map_or(f64::INFINITY, |it| it as f64);
        let rate =
            capacity.min(per_commit * 500.0 / self.rtt_ms).min(1500.0) * between(0.15, 0.5, random);
        self.write(rate, "");
        self.writes[0] *= between(0.5, 1.5, random);
        (self.backlog_s, self.first) = (1.0, Vec::new());
    }

    /// The topic is on the other brokers, and the application waits for each commit.
    fn slow_coordinator(&mut self, lab: &Lab, excess: f64, random: &mut Rng) {
        let broker = lab.coordinator(&self.workload.topic);
        let others = Vec::from_iter(lab.ids().filter(|&id| id != broker));
        let (delay_ms, records) = (between(60.0, 400.0, random), random.u64(10..100));
        let is_on_replication = random.f64() < 0.35;
        let (effect, direction) = (Effect::Delay(ms(delay_ms)), Direction::FromBroker);
        self.fault = Some(Fault { broker, effect, direction, is_on_replication });
        (self.replicas, self.rtt_ms) = (replicas(&others, 6), between(0.3, 5.0, random));
        self.workload.commits_after = Some(records);
        let rate = self.workload.paces.len() as f64 * records as f64 / delay_ms * 1e3;
        self.write(rate * excess, "coordinator");
    }

    fn faulty_broker(&mut self, excess: f64, random: &mut Rng) {
        self.rtt_ms = between(0.3, 3.0, random);
        self.workload.paces.truncate(1);
        self.backlog_s = self.backlog_s.min(10.0);
        let (effect, bytes_per_s) = match random.usize(..3) {
            0 => {
                let delay_ms = between(80.0, 150.0, random);
                if self.workload.library == Library::Librdkafka {
                    self.workload.set(
                        "max.partition.fetch.bytes",
                        JAVAS_WINDOW as u32 * 3 / self.replicas.len() as u32,
                    );
                }
                (Effect::Delay(ms(delay_ms)), JAVAS_WINDOW / delay_ms * 1e3)
            }
            1 => {
                let cap = between(500e3, 1.5e6, random);
                (Effect::Cap(cap), cap)
            }
            _ => {
                self.congestion_control = "cubic";
                (Effect::Loss(between(0.12, 0.18, random)), 700e3)
            }
        };
        let (broker, direction) = (random.i32(1..=3), Direction::FromBroker);
        self.fault = Some(Fault { broker, effect, direction, is_on_replication: false });
        self.write(3.0 * bytes_per_s / self.record_bytes as f64 * excess.min(1.7), "broker");
    }
}
