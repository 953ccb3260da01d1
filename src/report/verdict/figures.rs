//! The words for subjects and for the figures of evidence.

use super::doubts;
use crate::model::text::{self, figure};
use crate::model::{
    BadFlows, BlackHole, CatchUp, ClientLimit, Device, Direction, Excess, Figure, FlowTrouble,
    Loss, LossPattern, MibPerSec, Millis, NetworkPath, Partners, Persistence, Problem, Rate, Shift,
    Subject,
};

pub fn subject(subject: &Subject) -> String {
    match subject {
        Subject::Broker(id) => format!("broker {id}"),
        Subject::Link(link) => {
            format!("the link from broker {} to follower {}", link.leader, link.follower)
        }
        Subject::Partition(id) => format!("partition {id}"),
        Subject::Path(NetworkPath { client, broker: None }) => format!("client {client}"),
        Subject::Path(NetworkPath { client, broker: Some(id) }) => {
            format!("the path between {client} and broker {id}")
        }
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// With two digits, however small.
pub fn small_percent(share: f64) -> String {
    if share <= 0.0 {
        return "0%".into();
    }
    let decimals = (1.0 - (100.0 * share).log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{:.decimals$}%", 100.0 * share)
}

/// In the unit that such hardware is sold by.
pub fn rate(of: Device, rate: MibPerSec) -> String {
    match of {
        Device::Disk => format!("{} MB/s", figure(rate.mb_per_s())),
        Device::Link => rate.in_bits(),
    }
}

/// What a broker sets for its clients.
pub fn limit(limit: ClientLimit) -> String {
    match limit {
        ClientLimit::Connections { max } => {
            format!("a limit of {max} connections (max.connections.per.ip or max.connections)")
        }
        ClientLimit::ConnectRate { per_s } => format!(
            "a limit of {per_s} new connections a second (max.connection.creation.rate, or a quota on this address)"
        ),
        ClientLimit::ReadQuota { bytes_per_s } => {
            format!(
                "a quota of {}, which other clients may share",
                MibPerSec::from_bytes_per_s(bytes_per_s)
            )
        }
        ClientLimit::Refusal { open } => {
            format!("a connection that was refused beyond {open} of ours")
        }
        ClientLimit::Delay { ms } => format!(
            "a new connection that waited {ms} while others were served, as under max.connection.creation.rate"
        ),
        ClientLimit::LoginRate => "a limit on the rate of logins (Too many connects)".into(),
        ClientLimit::Throttle => "a quota, which other clients may share".into(),
    }
}

fn way(direction: Direction) -> &'static str {
    match direction {
        Direction::FromBroker => "from the broker",
        Direction::ToBroker => "to the broker",
    }
}

fn loss(loss: &Loss) -> String {
    let lost = format!(
        "about {} of the packets {} are lost",
        small_percent(loss.rate),
        way(loss.direction)
    );
    let when = match &loss.pattern {
        LossPattern::Steady => String::new(),
        LossPattern::Bursts { transfers, of } => {
            format!(" in bursts, which hit {transfers} of {of} transfers")
        }
        LossPattern::SourcePorts(ports) => format!(" on {}", text::named("source port", ports)),
    };
    format!("{lost}{when}, against {} for its peers", small_percent(loss.baseline))
}

fn black_hole(hole: &BlackHole) -> String {
    let way = hole.direction.map_or(String::new(), |direction| format!(" {}", way(direction)));
    format!(
        "packets of {} bytes pass, and those of {} bytes or more{way} do not",
        hole.largest_passed, hole.smallest_stalled
    )
}

fn bad_flows(bad: &BadFlows) -> String {
    let time = bad.extra_time.unwrap_or_default();
    let trouble = match bad.trouble {
        FlowTrouble::Failed => "failed or stalled".into(),
        FlowTrouble::SlowHandshake => format!("took {time} for the TCP handshake"),
        FlowTrouble::Late => format!("got every response {time} later than the others"),
        FlowTrouble::SlowTransfer => format!("took {time} longer over a transfer than the others"),
    };
    let ports = bad.source_ports.as_ref().map_or(String::new(), |ports| {
        format!(", again and again on {}", text::named("source port", ports))
    });
    format!("{} of {} {trouble}{ports}", bad.count, text::counted(bad.total, "new connection"))
}

fn partners(partners: &Partners) -> String {
    match partners {
        Partners::Leaders(ids) => format!("that follow {}", text::named("broker", ids)),
        Partners::Followers(ids) => format!("on {}", text::named("follower", ids)),
    }
}

/// The figure against its baseline, without its statistics.
pub fn short(measured: &Figure) -> String {
    match measured {
        Figure::Shift(shift) => {
            format!("{} {} against {}", shift.metric, shift.ours, shift.as_shown().baseline)
        }
        Figure::Rate(Rate { of, ours, baseline, is_against_peers, .. }) => {
            let name = if *of == Device::Disk { "its disk reads" } else { "its link carries" };
            let theirs = match (is_against_peers, of) {
                (true, Device::Disk) => "its peers'",
                (true, Device::Link) => "its peers' at least",
                (false, _) => "any healthy one at least",
            };
            format!("{name} {}, and {theirs} {}", rate(*of, *ours), rate(*of, *baseline))
        }
        Figure::Writes { ours, baseline } => format!(
            "it takes in {} records a second, and its peers {}",
            text::count(*ours as u64),
            text::count(*baseline as u64)
        ),
        Figure::Setting { key, ours, baseline } => {
            format!("its {key} is {ours}, and its peers' is {baseline}")
        }
        Figure::Excess(excess) => events(excess),
        Figure::Count { name, count, total } => format!("{name}: {count} of {total}"),
        Figure::Date { name, at } => format!("{name} {}", at.strftime("%F %R UTC")),
        Figure::ReorderedPackets { ours, baseline } => {
            format!("{ours:.0} packets out of order in a read against {baseline:.0}")
        }
        Figure::NoResponse(problem) => {
            problem.clone().unwrap_or("no response at the end of the run".into())
        }
        // The message begins with the broker and its address, which a finding has named already.
        Figure::Unusable(Problem { message, .. }) => {
            message.split_once(": ").map_or(&**message, |(_, why)| why).into()
        }
        Figure::FetchError(error) => error.clone(),
        Figure::NotLive => "not among the live brokers".into(),
        Figure::LacksListener => "in sync, but without an address for this listener".into(),
        Figure::WrongAddress(identity) => {
            format!("its address leads to {}", identity.reached().unwrap_or_default())
        }
        Figure::Throttled(time) => format!("throttled for {time}"),
        Figure::Quota(None) => "a quota left too few requests to test it".into(),
        Figure::Quota(Some(rate)) => {
            format!(
                "a quota of {} left too few reads to test it",
                MibPerSec::from_bytes_per_s(*rate)
            )
        }
        Figure::Loss(measured) => loss(measured),
        Figure::BlackHole(hole) => black_hole(hole),
        Figure::BadFlows(bad) => bad_flows(bad),
        Figure::LateShare(late) => format!(
            "{} of {} small requests were late, by about {}, against {} for its peers",
            late.count,
            late.requests,
            late.by,
            small_percent(late.baseline)
        ),
        Figure::BytesPerRoundTrip(bytes) => format!(
            "{} KiB pass in each round trip; if a socket buffer is of about that size, it is the limit",
            bytes >> 10
        ),
        Figure::FailedLogDirs(paths) => format!("Kafka has taken {} offline", text::list(paths)),
        Figure::OfflineReplicas(count) => {
            format!("{} on it", text::counted(*count as u64, "offline replica"))
        }
        Figure::DiskUse(share) => format!("{} of the disk is used", percent(*share)),
        Figure::WriteWaits(waits) => format!(
            "{} of {} requests for a log's lock waited, mostly for up to {}, against {} of the pings beside them",
            waits.count, waits.requests, waits.time, waits.of_pings
        ),
        Figure::OutOfSync(lag) => format!(
            "out of sync: {} {}{}",
            text::counted(lag.partitions as u64, "replica"),
            partners(&lag.partners),
            lag.behind.map_or(String::new(), |[first, last]| format!(
                "; {} offsets behind at first, and {} at last",
                text::count(first),
                text::count(last)
            ))
        ),
        Figure::SlowReplication(slow) => format!(
            "its replicas {} catch up in {} (p90 {}) against {} on other links, and a write with acks=all waits that long",
            partners(&slow.partners),
            catch_up(slow.median),
            catch_up(slow.p90),
            catch_up(slow.baseline)
        ),
        Figure::OnMostBrokers(doubt) => doubts::cluster_symptom(doubt),
    }
}

fn catch_up(time: Millis) -> String {
    match time < CatchUp::RESOLUTION {
        true => format!("under {} ms", CatchUp::RESOLUTION.0),
        false => time.to_string(),
    }
}

/// The figure with its interval and its persistence.
pub fn long(measured: &Figure) -> String {
    let mut parts = vec![short(measured)];
    if let Figure::Shift(Shift { interval, persistence, .. }) = measured {
        parts.extend(
            interval.map(|[low, high]| {
                format!("95% interval {} to {} times", figure(low), figure(high))
            }),
        );
        parts.extend(persistence.map(slow_in));
    }
    if let Figure::Rate(rate) = measured {
        parts.push(slow_in(rate.persistence));
    }
    if let Figure::Loss(Loss { interval: [low, high], .. }) = measured {
        parts.push(format!("95% interval {} to {}", small_percent(*low), small_percent(*high)));
    }
    parts.join("; ")
}

fn slow_in(Persistence { slow, total, part }: Persistence) -> String {
    format!("slow in {slow} of {}", text::counted(total as u64, part))
}

fn events(excess: &Excess) -> String {
    let count = text::counted(excess.count, excess.event);
    let own = match excess.waits {
        Some(waits) => format!(
            "{count} of about {}, which took {} of its time",
            waits.mean,
            percent(waits.time_share)
        ),
        None => format!("{count} in {}", text::counted(excess.requests, "read")),
    };
    format!("{own}, where its peers would have {:.0}", excess.expected)
}
