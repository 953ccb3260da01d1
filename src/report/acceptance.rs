//! Says whether a new broker is fit, part by part.

use super::load::{in_mb, words};
use super::page::{Block, Grid, Page, Tone, optional};
use super::verdict::sentence;
use crate::model::{
    Acceptance, BrokerFigures, BrokerPart, Fitness, Ground, LoadTrial, PartResult, name, text,
};

pub fn word(fitness: Fitness) -> &'static str {
    match fitness {
        Fitness::Fit => "fit",
        Fitness::Untested => "untested",
        Fitness::NotFit => "not fit",
    }
}

pub fn tone(fitness: Fitness) -> Tone {
    match fitness {
        Fitness::Fit => Tone::Good,
        Fitness::Untested => Tone::Doubtful,
        Fitness::NotFit => Tone::Bad,
    }
}

/// Gives `tested` its parts, and the fitness of the worst.
pub fn conclude(tested: &mut Acceptance, judged: Vec<(BrokerPart, Fitness, Ground)>) {
    let part = |(part, fitness, ground)| PartResult {
        part,
        fitness,
        detail: detail(tested, part, ground),
    };
    tested.parts = judged.into_iter().map(part).collect();
    tested.fitness =
        tested.parts.iter().map(|part| part.fitness).max().unwrap_or(Fitness::Untested);
}

fn detail(tested: &Acceptance, part: BrokerPart, ground: Ground) -> String {
    let theirs = if tested.reference.is_some() { "the known good machine" } else { "its peers" };
    let own = &tested.own;
    let carries = || match words::rate(&own.capacity) {
        Some(rate) => format!("it carries {rate} within a p99 of {}", own.capacity.budget_ms),
        None => format!("it carries no rate within a p99 of {}", own.capacity.budget_ms),
    };
    let limit = words::part(own.capacity.limit);
    match ground {
        Ground::Diagnosis(words) => words,
        Ground::SlowAppends { own, others } => format!("an append takes {own}, against {others} on {theirs}"),
        Ground::SlowFlush { own, others } => format!(
            "its disks take {} to flush {} from the page cache, against {others} on {theirs}",
            own.ms,
            words::flushed(own)
        ),
        Ground::NoFlush if own.capacity.flush.is_some() => format!("no flush was timed on {theirs}, to hold its own against"),
        Ground::NoFlush => "the writes ended before a flush to its disks was timed".into(),
        Ground::SlowNetwork { is_inbound, own, others } => format!(
            "it {} {}, against {} for {theirs}",
            if is_inbound { "takes in" } else { "sends" },
            own.in_mb(),
            others.in_mb()
        ),
        Ground::SlowLink { link, own, between_peers } => format!(
            "broker {} replicates only {} to broker {}, {}",
            link.leader,
            own.in_mb(),
            link.follower,
            between_peers.map_or("and no second peer tells whose end is slow".into(), |rate| {
                format!("against {} between two peers", rate.in_mb())
            })
        ),
        Ground::UntestedLinks => "not every link was tried, since the writes ended early or a broker kept no rate within the budget".into(),
        Ground::LowCapacity { others } => {
            format!("{}, against {} for {theirs}; the limit is {limit}", carries(), others.in_mb())
        }
        Ground::NoCapacity if own.capacity.trials.is_empty() => "the writes failed".into(),
        Ground::NoCapacity if own.capacity.limit.is_of_test() => format!("{limit} ended the test early"),
        Ground::NoCapacity => format!("{}, and no rate is known for {theirs}", carries()),
        Ground::NoPeer => "that takes a second broker".into(),
        Ground::UnusedLogDirs => {
            format!("Kafka put no partition of the test in {}", text::list(&tested.unused_log_dirs))
        }
        Ground::OtherSettings(all) => {
            let each = all.iter().map(|[key, own, others]| format!("{key}={own} (not {others})"));
            format!("it is no slower for them, but unlike {theirs} it has {}", text::list(each))
        }
        Ground::HiddenSettings => "comparing them takes DescribeConfigs on the cluster".into(),
        Ground::Clear => match part {
            BrokerPart::Network => "no delay, loss or slow link, either way".into(),
            BrokerPart::Disk => "no slow or stalled appends, and no slow flush. Cold reads are for `disk-reads`, once it holds old records".into(),
            BrokerPart::Replication => format!(
                "as leader and as follower, it keeps up with {}",
                text::named("broker", tested.peers.iter().map(BrokerFigures::broker))
            ),
            BrokerPart::Process => "no pauses, and no late requests".into(),
            BrokerPart::Capacity => carries(),
            BrokerPart::Settings => format!("those that bear on speed are as on {theirs}"),
        },
    }
}

fn worst_parts(tested: &Acceptance) -> impl Iterator<Item = &PartResult> {
    tested.parts.iter().filter(|part| part.fitness == tested.fitness)
}

pub fn answer(tested: &Acceptance) -> String {
    let broker = tested.own.broker();
    let each = Vec::from_iter(
        worst_parts(tested)
            .map(|it| format!("{}: {}", text::capitalised(&name(it.part)), it.detail)),
    );
    match tested.fitness {
        Fitness::Fit => format!(
            "broker {broker} is fit: no part is worse than it should be, under loads of up to {}",
            tested.max_mib_per_s.in_mb()
        ),
        Fitness::NotFit => {
            format!("broker {broker} is not fit. {}", each[..each.len().min(2)].join(". "))
        }
        Fitness::Untested => format!(
            "broker {broker} showed no fault, but not all of it was tested. {}",
            each.join(". ")
        ),
    }
}

pub fn add(page: &mut Page, tested: &Acceptance) {
    let mut parts = Grid::new(&["part", "result"], 0..2);
    for part in &tested.parts {
        parts.row(part.fitness != Fitness::Fit, [name(part.part), word(part.fitness).into()]);
    }
    page.overview.push(Block::Table(format!("Broker {}", tested.own.broker()), parts));
    let details =
        tested.parts.iter().map(|it| sentence(&[format!("{}: {}", name(it.part), it.detail)]));
    page.overview.extend(details.map(Block::Prose));

    let header = [
        "broker",
        "round trip",
        "append",
        "flush",
        "in MB/s",
        "out MB/s",
        "carries MB/s",
        "its p99",
    ];
    let mut figures = Grid::new(&header, 0..1).dropping(&["round trip", "its p99"]);
    let peers = tested.peers.iter().map(|peer| (peer.broker().to_string(), peer));
    let reference = tested.reference.iter().map(|it| ("known good".into(), it));
    for (who, of) in [(format!("{} (new)", tested.own.broker()), &tested.own)]
        .into_iter()
        .chain(peers)
        .chain(reference)
    {
        let cells = [
            who,
            optional(of.rtt_ms),
            optional(of.append_ms),
            optional(of.capacity.flush.map(|flush| flush.ms)),
            in_mb(of.network.to_broker_mib_per_s),
            in_mb(of.network.from_broker_mib_per_s),
            in_mb(of.capacity.mib_per_s),
            optional(of.capacity.best().and_then(LoadTrial::p99)),
        ];
        figures.row(false, cells);
    }
    page.table("Each broker without followers (times in ms)", figures);
    page.actions.insert(
        0,
        match tested.fitness {
            Fitness::Fit => {
                "Give it partitions. `fetchscope run mixed-load` finds the most that it can carry."
            }
            Fitness::Untested => {
                "Give it no partitions on this result. Mend what is named above, and test it again."
            }
            Fitness::NotFit => "Give it no partitions. Repair it, and test it again.",
        }
        .into(),
    );
}
