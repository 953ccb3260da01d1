//! The words for what a faulty subject does. A check without words of its own here is described by
//! its figures.

use super::figures;
use crate::model::text::figure;
use crate::model::{
    Cause, CheckResult, Direction, Evidence, Figure, FlowTrouble, LossPattern, MibPerSec, Millis,
    Partners, Run, Shift, Subject,
};

/// What the subject does, for the checks that have words of their own.
pub fn symptom(run: &Run, result: &CheckResult, evidence: &Evidence) -> Option<String> {
    let unnamed = if run.sources.is_empty() { "this host" } else { "the measuring hosts" };
    let client = run.host.description().unwrap_or(unnamed.into());
    Some(match (result.check, &evidence.main) {
        (_, Figure::NoResponse(_)) => "does not respond".into(),
        (_, why @ Figure::Unusable(_)) => format!("cannot be used: {}", figures::short(why)),
        (_, Figure::NotLive) => "should hold replicas, but is not among the live brokers".into(),
        (_, Figure::LacksListener) => {
            "is live and in sync, but lacks the listener that this host uses".into()
        }
        (_, Figure::WrongAddress(identity)) => {
            format!("was not reached: its address leads to {}", identity.reached()?)
        }
        (_, Figure::Throttled(time)) => {
            format!("throttled this client for {time}, which is a quota and no hardware fault")
        }
        (_, Figure::Quota(_)) => "holds this client to a quota, which is no hardware fault".into(),
        (_, Figure::FetchError(error)) => format!("fails fetches ({error})"),
        ("latency", Figure::Shift(ping)) => {
            let place = match place_of_delay(evidence) {
                None => String::new(),
                Some(PlaceOfDelay::Network) => ", and that time passes in the network".into(),
                Some(PlaceOfDelay::BrokerOrProxy) => {
                    ", and that time passes in the broker or behind a proxy".into()
                }
                Some(PlaceOfDelay::Both(time)) => format!(", of which {time} pass in the network"),
            };
            format!("responds to every request {} later than its peers{place}", ping.extra_time())
        }
        ("network_delay", Figure::Shift(rtt)) => format!(
            "has a round trip in the network that is {} longer than its peers'",
            rtt.extra_time()
        ),
        ("bandwidth" | "bandwidth_to_broker", Figure::Shift(read)) => format!(
            "{} {} times slower than its peers: {} against {}",
            if result.check == "bandwidth" { "sends" } else { "receives" },
            figure(read.ratio()),
            MibPerSec::of(read.bytes?, read.ours.seconds()).with_bits(),
            MibPerSec::of(read.bytes?, read.baseline.seconds()).with_bits(),
        ),
        ("storage", Figure::Shift(read)) => format!(
            "reads {} times slower than its peers from its disk or a cold cache, but as fast as \
             they do from memory",
            figure(read.ratio())
        ),
        (_, Figure::Loss(loss)) => format!(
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
        (_, Figure::BlackHole(hole)) => format!(
            "is behind an MTU black hole{}",
            hole.exact_size().map_or(String::new(), |bytes| format!(
                ": the largest packet that passes has {bytes} bytes"
            ))
        ),
        (_, Figure::BadFlows(bad)) => format!(
            "{} on some connections, and {}",
            if bad.trouble == FlowTrouble::Failed { "fails" } else { "is slow" },
            match bad.source_ports {
                Some(_) => "that follows the source port, as with one link of a bundle",
                None => "no source port stands out, so nothing points to one bad link",
            }
        ),
        ("connection_setup", Figure::Shift(setup)) => {
            format!("takes {} longer than its peers to set up a connection", setup.extra_time())
        }
        ("window_scaling", _) => {
            "accepts connections without TCP window scaling, which limits each to 64 KiB a \
             round trip"
                .into()
        }
        ("overload", Figure::LateShare(late)) => format!(
            "responds about {} late to {} of the requests",
            late.by,
            figures::percent(late.share())
        ),
        ("loss_from_broker", _) => format!("loses packets on the way to {client}"),
        ("pauses" | "short_pauses", _) if result.cause == Cause::PAUSES => {
            "stops now and then while the network still responds".into()
        }
        ("pauses" | "short_pauses", _) => {
            "falls silent now and then, and so does the network to it".into()
        }
        ("stalls" | "storage", _) if result.cause == Cause::STORAGE => {
            "stalls on first reads, from its disk or a cold cache".into()
        }
        _ => return write_path_symptom(result.check, &evidence.main),
    })
}

/// The same for disks, replication and writes.
fn write_path_symptom(check: &str, main: &Figure) -> Option<String> {
    Some(match main {
        Figure::FailedLogDirs(_) => "has a failed disk".into(),
        Figure::OfflineReplicas(_) => {
            "is live but has offline replicas, as after a disk has failed".into()
        }
        Figure::DiskUse(share) => format!("has a disk that is {} full", figures::percent(*share)),
        Figure::WriteWaits(waits) if check == "write_stalls" => {
            format!("stalls on writes to its disk, for up to {}", waits.time)
        }
        Figure::WriteWaits(waits) => format!(
            "is slow to write to its disk, which holds up requests, mostly for up to {}",
            waits.time
        ),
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
        Figure::Shift(write) if check == "slow_acks" => {
            format!("takes {} longer than its peers to respond to a write", write.extra_time())
        }
        _ => return None,
    })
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
