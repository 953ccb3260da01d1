//! The words for what a faulty subject does.

use super::figures;
use super::words::{self, Case};
use crate::model::text::figure;
use crate::model::{
    Cause, Direction, Evidence, Figure, FlowTrouble, LossPattern, MibPerSec, Millis, Partners, Run,
    Shift, Subject,
};

/// What the broker does. `None` leaves it to [`general_symptom`].
pub fn symptom(case: &Case) -> Option<String> {
    match case.evidence.supporting.first() {
        Some(why @ (Figure::Writes { .. } | Figure::Setting { .. })) => Some(format!(
            "has {}, which is no hardware fault: {}",
            words::of(case.result.check).fault,
            figures::short(why)
        )),
        _ => of_figure(case).or_else(|| (words::of(case.result.check).symptom)(case)),
    }
}

/// For the figures that say it all, whichever check has found them.
pub fn of_figure(case: &Case) -> Option<String> {
    let client = case.client();
    Some(match &case.evidence.main {
        rate @ Figure::Rate(_) => format!("is slow: {}", figures::short(rate)),
        Figure::NoResponse(_) => "does not respond".into(),
        why @ Figure::Unusable(_) => format!("cannot be used: {}", figures::short(why)),
        Figure::NotLive => "should hold replicas, but is not among the live brokers".into(),
        Figure::LacksListener => {
            "is live and in sync, but lacks the listener that this host uses".into()
        }
        Figure::WrongAddress(identity) => {
            format!("was not reached: its address leads to {}", identity.reached()?)
        }
        Figure::Throttled(time) => {
            format!("throttled this client for {time}, which is a quota and no hardware fault")
        }
        Figure::Quota(_) => "holds this client to a quota, which is no hardware fault".into(),
        Figure::FetchError(error) => format!("fails fetches ({error})"),
        Figure::Loss(loss) => format!(
            "loses about {} of the packets {}{}",
            figures::small_percent(loss.rate),
            match loss.direction {
                Direction::FromBroker => format!("on the way to {client}"),
                Direction::ToBroker => format!("that {client} sends to it"),
            },
            match loss.pattern {
                LossPattern::Steady => "",
                LossPattern::Bursts { .. } => ", in bursts",
                LossPattern::SourcePorts(_) => {
                    ", but only on some source ports, as one link of a bundle would"
                }
            }
        ),
        Figure::BlackHole(hole) => format!(
            "is behind an MTU black hole{}",
            hole.exact_size().map_or(String::new(), |bytes| format!(
                ": the largest packet that passes has {bytes} bytes"
            ))
        ),
        Figure::BadFlows(bad) => format!(
            "{} on some connections, and {}",
            if bad.trouble == FlowTrouble::Failed { "fails" } else { "is slow" },
            match bad.source_ports {
                Some(_) => "that follows the source port, as with one link of a bundle",
                None => "no source port stands out, so nothing points to one bad link",
            }
        ),
        Figure::FailedLogDirs(_) => "has a failed disk".into(),
        Figure::OfflineReplicas(_) => {
            "is live but has offline replicas, as after a disk has failed".into()
        }
        Figure::DiskUse(share) => format!("has a disk that is {} full", figures::percent(*share)),
        Figure::OutOfSync(lag) => match lag.partners {
            Partners::Leaders(_) => "is out of sync as a follower, and is not catching up".into(),
            Partners::Followers(_) => {
                "leads partitions whose followers are out of sync and not catching up".into()
            }
        },
        Figure::SlowReplication(slow) => format!(
            "is slow to replicate {}, which holds one write with acks=all in ten for {} or more",
            match slow.partners {
                Partners::Leaders(_) => "from its leaders",
                Partners::Followers(_) => "to its followers",
            },
            slow.p90
        ),
        _ => return None,
    })
}

pub fn latency(case: &Case) -> Option<String> {
    let place = match place_of_delay(case.evidence) {
        None => String::new(),
        Some(PlaceOfDelay::Network) => ", and that time passes in the network".into(),
        Some(PlaceOfDelay::BrokerOrProxy) => {
            ", and that time passes in the broker or behind a proxy".into()
        }
        Some(PlaceOfDelay::Both(time)) => format!(", of which {time} pass in the network"),
    };
    let delay = case.shift()?.extra_time();
    Some(format!("responds to every request {delay} later than its peers{place}"))
}

pub fn network_delay(case: &Case) -> Option<String> {
    let round_trip = case.shift()?;
    let than = if round_trip.metric == Shift::KERNEL_RTT { "its peers'" } else { "before" };
    let delay = round_trip.extra_time();
    Some(format!("has a round trip in the network that is {delay} longer than {than}"))
}

pub fn slow_transfers(verb: &str, case: &Case) -> Option<String> {
    let transfer = case.shift()?;
    Some(format!(
        "{verb} {} times slower than its peers: {} against {}",
        figure(transfer.ratio()),
        MibPerSec::of(transfer.bytes?, transfer.ours.seconds()).with_bits(),
        MibPerSec::of(transfer.bytes?, transfer.baseline.seconds()).with_bits(),
    ))
}

pub fn stalls(case: &Case) -> Option<String> {
    (case.result.cause == Cause::STORAGE).then(|| "stalls on reads from its disk".into())
}

pub fn takes_longer(to: &str, case: &Case) -> Option<String> {
    Some(format!("takes {} longer than its peers to {to}", case.shift()?.extra_time()))
}

pub fn window_scaling(_: &Case) -> Option<String> {
    let limit = "which limits each to 64 KiB a round trip";
    Some(format!("accepts connections without TCP window scaling, {limit}"))
}

pub fn late_responses(case: &Case) -> Option<String> {
    let Figure::LateShare(late) = &case.evidence.main else { return None };
    let share = figures::percent(late.share());
    Some(format!("responds about {} late to {share} of the requests", late.by))
}

pub fn pauses(case: &Case) -> Option<String> {
    Some(match case.result.cause == Cause::PAUSES {
        true => "stops now and then while the network still responds".into(),
        false => "falls silent now and then, and so does the network to it".into(),
    })
}

pub fn slow_writes(case: &Case) -> Option<String> {
    let Figure::WriteWaits(waits) = &case.evidence.main else { return None };
    let time = waits.time;
    Some(format!("is slow to write to its disk, which holds up requests, mostly for up to {time}"))
}

pub fn write_stalls(case: &Case) -> Option<String> {
    let Figure::WriteWaits(waits) = &case.evidence.main else { return None };
    Some(format!("stalls on writes to its disk, for up to {}", waits.time))
}

pub fn general_symptom(run: &Run, subject: &Subject, main: &Figure) -> String {
    let baseline = match subject {
        Subject::Broker(_) => "its peers",
        Subject::Link(_) => "the other links",
        Subject::Partition(_) if run.is_diagnosis() => {
            "the others on every replica, so no broker is to blame"
        }
        Subject::Partition(_) => "the others on its broker",
        Subject::Path(path) if path.broker.is_some() => {
            "the other paths, although this client and this broker are fast elsewhere"
        }
        Subject::Path(_) => "the other clients, from every broker",
    };
    match main {
        Figure::Shift(shift) => {
            format!("is {} times slower than {baseline}", figure(shift.ratio()))
        }
        Figure::Excess(excess) => format!("has more {}s than {baseline}", excess.event),
        Figure::Loss(_) => "loses packets".into(),
        Figure::OutOfSync(_) => {
            "leaves replicas out of sync, and either end may be the cause".into()
        }
        Figure::SlowReplication(_) => "replicates slowly, and either end may be the cause".into(),
        _ => "is faulty".into(),
    }
}

/// Where the delay of a ping arises.
pub enum PlaceOfDelay {
    Network,
    BrokerOrProxy,
    /// This much of it arises in the network.
    Both(Millis),
}

/// `None` unless the kernel's round trip is among the evidence.
pub fn place_of_delay(evidence: &Evidence) -> Option<PlaceOfDelay> {
    let Figure::Shift(ping) = &evidence.main else { return None };
    let in_network = evidence.supporting.iter().find_map(|figure| match figure {
        Figure::Shift(rtt) if rtt.metric == Shift::KERNEL_RTT => Some(rtt.extra_time()),
        _ => None,
    })?;
    Some(match in_network / ping.extra_time() {
        0.8.. => PlaceOfDelay::Network,
        ..0.2 => PlaceOfDelay::BrokerOrProxy,
        _ => PlaceOfDelay::Both(in_network),
    })
}
