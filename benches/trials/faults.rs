//! The faults of the trials, each of a random size and direction.

use fastrand::Rng;
use lab::trial::Injected;
use lab::{Bundle, Delayed, Direction, Effect, Fault, Impairment, Lab, Listener, number, rows};
use serde_json::Value;

use crate::conditions::{Conditions, ms};
use crate::seeded::between;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    None,
    Delay,
    Cap,
    LossFrom,
    LossTo,
    SmallLoss,
    BurstyLoss,
    LossyLink,
    DeadLink,
    BlackHole,
    LateConnections,
    LateRequests,
    Pauses,
    CpuLimit,
    Disk,
    // The rarer forms, which are tried only when asked for.
    LossBothWays,
    HeavyLoss,
    ShortBursts,
    SlowLink,
    CappedLink,
    RareLateRequests,
    TightCpuLimit,
    // Those that stand out from the differences between healthy brokers in use.
    LongDelay,
    ClearLoss,
    SlowerLink,
    SlowerDisk,
    /// In a watch: delay, loss and a freeze in turn.
    ShortFaults,
    // Those of the write path.
    SlowWrites,
    WriteStalls,
    OneSlowDisk,
    DeadDisk,
    LossyReplication,
    CappedReplication,
    OutOfSync,
}

impl Kind {
    pub fn is_common(self) -> bool {
        self <= Self::Disk
    }

    pub fn is_of_write_path(self) -> bool {
        self >= Self::SlowWrites
    }

    pub fn needs_proxy(self) -> bool {
        matches!(self, Self::LateConnections | Self::LateRequests | Self::RareLateRequests)
    }
}

/// `healthy_run` diagnoses the cluster as it is.
pub fn inject<'a>(
    lab: &'a Lab,
    kind: Kind,
    conditions: &Conditions,
    random: &mut Rng,
    healthy_run: &dyn Fn() -> Value,
) -> (Injected, Fault<'a>) {
    if let Some(load) = conditions.load.as_ref().filter(|_| kind.is_of_write_path()) {
        return load.inject(lab, kind, random);
    }
    let broker = random.i32(lab.ids());
    let direction = match kind {
        Kind::LossFrom | Kind::ClearLoss | Kind::SlowerLink => Direction::FromBroker,
        Kind::LossTo => Direction::ToBroker,
        _ => [Direction::FromBroker, Direction::ToBroker][random.usize(..2)],
    };
    let links = [2, 4, 4, 8][random.usize(..4)];
    let link = matches!(kind, Kind::LossyLink | Kind::DeadLink | Kind::SlowLink | Kind::CappedLink)
        .then_some(Bundle { links });
    let is_both_ways = kind == Kind::BlackHole && random.bool() || kind == Kind::LossBothWays;
    let mut amount = |low, high| between(low, high, random);
    let in_broker = |cause, description, fault| (Injected::new(broker, cause, description), fault);
    let on_disk = |rate: f64, fault| {
        let description = format!("{:.0} MB/s", rate / 1e6);
        (
            Injected { bytes_per_s: Some(rate), ..Injected::new(broker, "storage", description) },
            fault,
        )
    };
    let (cause, effect) = match kind {
        Kind::Delay if conditions.listener == Listener::Proxied => {
            let time = ms(amount(3.0, 40.0));
            return in_broker("latency", format!("{time:.1?}"), lab.delay(broker, time));
        }
        Kind::LateConnections => {
            let time = ms(amount(10.0, 40.0));
            let fault = lab.delay_some(broker, time, Delayed::OneConnectionIn(3));
            return in_broker("connections", format!("{time:.0?}"), fault);
        }
        Kind::LateRequests | Kind::RareLateRequests => {
            let (time, one_in) = match kind {
                Kind::LateRequests => (ms(amount(30.0, 80.0)), amount(6.0, 15.0) as u64),
                _ => (ms(amount(100.0, 300.0)), amount(20.0, 40.0) as u64),
            };
            let fault = lab.delay_some(broker, time, Delayed::OneRequestIn(one_in));
            return in_broker("overload", format!("{time:.0?} for 1 in {one_in}"), fault);
        }
        Kind::Pauses | Kind::CpuLimit | Kind::TightCpuLimit => {
            let (pause, period) = match kind {
                Kind::Pauses => (ms(amount(150.0, 400.0)), 1000.0),
                Kind::CpuLimit => (ms(amount(30.0, 50.0)), 100.0),
                _ => (ms(amount(55.0, 85.0)), 100.0),
            };
            return in_broker(
                "pauses",
                format!("{pause:.0?}"),
                lab.pauses(broker, pause, ms(period)),
            );
        }
        Kind::Disk => {
            let rate = amount(5e6, 20e6);
            return on_disk(rate, lab.slow_disk(broker, rate as u64));
        }
        Kind::SlowerDisk => {
            let production = conditions.production.as_ref().expect("it needs such a series");
            // The peers deliver no more than the real disk under the lab, which was measured at that.
            let of_peers = production.brokers[broker as usize - 1].disk_bytes_per_s.min(500e6);
            let rate = of_peers / amount(3.0, 8.0);
            return on_disk(rate, lab.read_speed(broker, rate));
        }
        Kind::LongDelay => ("latency", Effect::Delay(ms(amount(5.0, 40.0)))),
        Kind::ClearLoss => ("loss", Effect::Loss(amount(0.005, 0.03))),
        Kind::SlowerLink => ("bandwidth", Effect::Cap(amount(30e6, 125e6))),
        Kind::Delay => ("latency", Effect::Delay(ms(amount(3.0, 40.0)))),
        Kind::Cap => ("bandwidth", Effect::Cap(rate(&healthy_run(), direction) / amount(3.0, 8.0))),
        Kind::LossFrom | Kind::LossTo | Kind::LossBothWays => {
            ("loss", Effect::Loss(amount(0.001, 0.05)))
        }
        Kind::SmallLoss => ("loss", Effect::Loss(0.001)),
        Kind::LossyLink => ("loss", Effect::Loss(amount(2.0, 5.0) / 100.0)),
        Kind::BurstyLoss => (
            "loss",
            Effect::Bursts { share: amount(0.03, 0.08), length: ms(1000.0), period: ms(4000.0) },
        ),
        Kind::HeavyLoss => ("loss", Effect::Loss(amount(0.08, 0.25))),
        Kind::ShortBursts => (
            "loss",
            Effect::Bursts { share: amount(0.05, 0.2), length: ms(300.0), period: ms(1700.0) },
        ),
        Kind::SlowLink => ("connections", Effect::Delay(ms(amount(3.0, 30.0)))),
        Kind::CappedLink => ("connections", Effect::Cap(amount(2e6, 8e6))),
        Kind::DeadLink => ("connections", Effect::Loss(1.0)),
        Kind::BlackHole => {
            let mtu = f64::from(conditions.mtu);
            ("mtu", Effect::Mtu(amount(1000.0, mtu - 4.0) as usize))
        }
        _ => panic!("{kind:?} is of another series"),
    };
    let way = Some(direction).filter(|_| !is_both_ways);
    let injected = Injected {
        loss_rate: match effect {
            Effect::Loss(share) | Effect::Bursts { share, .. } if cause == "loss" => Some(share),
            _ => None,
        },
        direction: way.filter(|_| ["loss", "bandwidth"].contains(&cause)),
        link,
        largest_packet: if let Effect::Mtu(size) = effect { Some(size) } else { None },
        bytes_per_s: if let Effect::Cap(rate) = effect { Some(rate) } else { None },
        ..Injected::new(broker, cause, format!("{effect:.4?} {way:?}"))
    };
    (
        injected,
        lab.switch().impair(Impairment {
            direction: way,
            bundle: link,
            ..effect.on(broker, direction)
        }),
    )
}

/// The bytes per second of a median transfer.
fn rate(run: &Value, direction: Direction) -> f64 {
    let transfers = match direction {
        Direction::ToBroker => rows(&run["ladder"]["flows"], "upload"),
        Direction::FromBroker => {
            let rounds = rows(&run["ladder"]["rounds"], "climbs");
            rounds.iter().flat_map(|replicas| rows(replicas, "again")).collect()
        }
    };
    let transfers = transfers.iter().filter(|transfer| !transfer.is_null());
    let mut rates: Vec<_> =
        transfers.map(|it| number(&it["bytes"]) / number(&it["total"]) * 1000.0).collect();
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}
