//! All that varies between trials and is no fault.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use lab::{Direction, Effect, Fault, Impairment, Lab, Listener, PASSWORD};
use serde_json::{Value, json};

use crate::faults::Kind;
use crate::production::Production;
use crate::seeded::between;
use crate::write_path::Load;

/// A condition that makes a verdict harder.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Hardship {
    Tls,
    Fresh,
    Reordering,
    Zones,
    Busy,
    Overloaded,
    Bbr,
    /// In `production` and `perf`
    Far,
}

pub struct Conditions {
    pub mtu: u32,
    congestion_control: &'static str,
    rtt_ms: f64,
    pub listener: Listener,
    pub restarted: Option<i32>,
    has_live_producer: bool,
    is_cold: bool,
    /// Whether the brokers tell their settings, as they do not to most applications.
    hides_settings: bool,
    /// In the series `write-path`.
    pub load: Option<Load>,
    /// Where it is drawn, it takes the place of the round trip, the caches, the producers and the rest.
    pub production: Option<Production>,
    /// These are only in trials without a fault.
    reordering: Option<Impairment>,
    /// How much further away racks 1 and 2 are than rack 0.
    zones_ms: Option<[f64; 2]>,
    busy_broker: Option<i32>,
    is_host_overloaded: bool,
}

pub fn ms(ms: f64) -> Duration {
    Duration::from_secs_f64(ms / 1000.0)
}

pub fn connection_flags(lab: &Lab, listener: Listener) -> String {
    let mut flags = format!("--bootstrap-server {}", lab.bootstrap(listener));
    if listener == Listener::SaslTls {
        flags += &format!(
            " -X security.protocol=SASL_SSL -X ssl.ca.location={}/root.pem \
                 -X sasl.mechanism=SCRAM-SHA-512 -X sasl.username=admin -X sasl.password={PASSWORD}",
            lab.directory().display()
        );
    }
    flags
}

impl Conditions {
    pub fn draw(lab: &Lab, kind: Kind, always: &[Hardship], random: &mut Rng) -> Self {
        let [jumbo, bbr, proxied, live, cold] =
            [0.5, 0.5, 0.2, 0.4, 0.2].map(|share| random.f64() < share);
        let mut has = |hardship, share| random.f64() < share || always.contains(&hardship);
        let [secure, fresh] = [has(Hardship::Tls, 0.35), has(Hardship::Fresh, 0.08)];
        let [reorders, zones, busy, overloaded] = [
            has(Hardship::Reordering, 0.2),
            has(Hardship::Zones, 0.3),
            has(Hardship::Busy, 0.2),
            has(Hardship::Overloaded, 0.2),
        ]
        .map(|has| has && kind == Kind::None);
        let effect = Effect::Reordering {
            share: between(0.005, 0.2, random),
            by: ms(between(0.02, 0.3, random)),
        };
        let only_on = Some(random.i32(lab.ids())).filter(|_| random.bool());
        let load = lab.options.two_disks.then(|| Load::draw(lab, kind, random));
        let is_idle = load.as_ref().is_some_and(Load::is_idle);
        let drawn = Self {
            mtu: if jumbo { 9000 } else { 1500 },
            congestion_control: if bbr || always.contains(&Hardship::Bbr) {
                "bbr"
            } else {
                "cubic"
            },
            rtt_ms: between(0.1, 2.0, random),
            listener: match () {
                () if kind.needs_proxy() => Listener::Proxied,
                () if secure => Listener::SaslTls,
                () if proxied => Listener::Proxied,
                () => Listener::Direct,
            },
            restarted: Some(random.i32(lab.ids())).filter(|_| fresh),
            has_live_producer: live && load.is_none(),
            load,
            production: None,
            hides_settings: proxied && !secure && !lab.options.two_disks && random.bool(),
            is_cold: cold || kind == Kind::Disk,
            reordering: reorders.then_some(Impairment { broker: only_on, ..effect.everywhere() }),
            zones_ms: Some([(); 2].map(|()| between(0.4, 2.0, random)))
                .filter(|_| zones && lab.options.racks),
            busy_broker: Some(random.i32(lab.ids())).filter(|_| busy && !is_idle),
            is_host_overloaded: overloaded,
        };
        if !lab.options.slow_reads {
            return drawn;
        }
        Self {
            production: Some(Production::draw(lab, kind, always.contains(&Hardship::Far), random)),
            // With smaller packets, the switch itself is slower than such a link.
            mtu: if kind == Kind::SlowerLink { 9000 } else { drawn.mtu },
            rtt_ms: 0.0,
            restarted: None,
            has_live_producer: false,
            is_cold: false,
            reordering: None,
            zones_ms: None,
            busy_broker: None,
            is_host_overloaded: false,
            ..drawn
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "mtu": self.mtu,
            "congestion_control": self.congestion_control,
            "rtt_ms": self.rtt_ms,
            "listener": format!("{:?}", self.listener),
            "hides_settings": self.hides_settings,
            "restarted": self.restarted,
            "live_producer": self.has_live_producer,
            "cold": self.is_cold,
            "load": self.load,
            "production": self.production,
            "reordering": self.reordering.map(|it| json!({ "effect": it.effect, "broker": it.broker })),
            "zones_ms": self.zones_ms,
            "busy_broker": self.busy_broker,
            "host_overloaded": self.is_host_overloaded,
        })
    }

    pub fn on_its_cores<'a>(&self, client: &'a mut Command) -> &'a mut Command {
        match self.production.as_ref().is_some_and(|it| it.has_own_core) {
            true => lab::on_last_core(client),
            false => client,
        }
    }

    pub fn set_up<'a>(&self, lab: &'a Lab) -> Vec<Fault<'a>> {
        if let Some(id) = self.restarted {
            lab.kill(id);
            lab.revive();
            lab.elect_preferred_leaders();
        }
        lab.switch().configure(self.mtu, self.congestion_control);
        let zones = self.zones_ms.into_iter().flat_map(|[one, two]| {
            lab.ids().map(move |id| {
                Effect::Delay(ms([0.0, one, two][id as usize % 3])).on(id, Direction::FromBroker)
            })
        });
        let distance = Effect::Delay(ms(self.rtt_ms / 2.0)).everywhere();
        let network = zones.chain([distance]).chain(self.reordering);
        let mut all = Vec::from_iter(network.map(|it| lab.switch().impair(it)));
        all.extend(self.hides_settings.then(|| lab.hide_settings()));
        all.extend(self.production.iter().flat_map(|production| production.set_up(lab)));
        all
    }

    /// Runs `work` beside the producers, and the programs that overload this host.
    pub fn under_load<T>(
        &self,
        lab: &Lab,
        kind: Kind,
        faulty: Option<i32>,
        work: impl FnOnce() -> T,
    ) -> T {
        if self.is_cold {
            lab.ids().for_each(|id| lab.evict(id));
        }
        let done = &AtomicBool::new(false);
        let is_running = || !done.load(Ordering::Relaxed);
        let produce = move |topic, partition, records, pause| {
            let writer = lab.writer(&[("linger.ms", "0"), ("acks", "1")]);
            while is_running() {
                (0..records).for_each(|_| writer.send(topic, partition, None, &[7; 1000]));
                std::thread::sleep(pause);
            }
            writer.flush();
        };
        std::thread::scope(|scope| {
            if self.has_live_producer {
                scope.spawn(move || produce("live", 0, 4, ms(20.0)));
            }
            if let Some(id) = self.busy_broker {
                scope.spawn(move || produce("busy", id - 1, 10, ms(1.0)));
            }
            let cores = std::thread::available_parallelism().unwrap().get();
            for _ in 0..2 * cores * usize::from(self.is_host_overloaded) {
                scope.spawn(move || {
                    while is_running() {
                        std::hint::spin_loop();
                    }
                });
            }
            let _ends = Fault::until(|| done.store(true, Ordering::Relaxed));
            match (&self.load, &self.production) {
                (Some(load), _) => load.beside(lab, kind, faulty, work),
                (_, Some(production)) => production.in_use(lab, work),
                _ => work(),
            }
        })
    }
}
