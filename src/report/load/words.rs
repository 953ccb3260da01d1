//! Says what a broker carries under a load, and what limits it.

use crate::model::text;
use crate::model::{
    Acks, Codec, Flush, LoadCapacity, LoadLimit, LoadTrial, MibPerSec, ReplaySource, Workload, name,
};
use crate::report::verdict::figures;

pub fn part(limit: LoadLimit) -> &'static str {
    match limit {
        LoadLimit::Disk => "its disk",
        LoadLimit::NetworkIn => "its network, inbound",
        LoadLimit::NetworkOut => "its network, outbound",
        LoadLimit::Replication => "replication to its followers",
        LoadLimit::Broker => "its threads or its CPU",
        LoadLimit::Stalls => "stalls",
        LoadLimit::Connections => "the number of producers",
        LoadLimit::Client => "this host",
        LoadLimit::Quota => "a quota",
        LoadLimit::MaxRate => "the highest rate that was allowed",
        LoadLimit::Space => "the space that may be written",
        LoadLimit::Unfinished => "not known, since the test did not run to its end",
        LoadLimit::Unknown => "not known",
    }
}

/// `at least 180 MB/s`
pub fn rate(found: &LoadCapacity) -> Option<String> {
    let bound = if found.limit.is_of_test() { "at least " } else { "" };
    Some(format!("{bound}{}", found.mib_per_s?.in_mb()))
}

/// Of one broker, without a replay and then with one.
pub fn carries(both: &[LoadCapacity]) -> String {
    let clause = |found: &LoadCapacity| {
        let during = match (found.replay, found.workload.readers) {
            (Some(_), _) => "during a replay".into(),
            (None, 0) => "without readers".into(),
            (None, readers) => format!("with {}", text::counted(readers.into(), "reader")),
        };
        match rate(found).zip(found.best().and_then(LoadTrial::p99)) {
            Some((rate, p99)) => format!("{rate} {during} (p99 {p99})"),
            None if found.limit.is_of_test() => format!("an unknown rate {during}"),
            None if found.limit_trial.is_none() => {
                format!("less than any of the set rates {during}")
            }
            None => format!("no rate within a p99 of {} {during}", found.budget_ms),
        }
    };
    let rates = Vec::from_iter(both.iter().map(clause)).join("; ");
    let limit = match both {
        [first, second] if first.limit != second.limit => {
            format!("{}, and during the replay {}", part(first.limit), part(second.limit))
        }
        _ => part(both[0].limit).into(),
    };
    format!("broker {} carries {rates}. The limit is {limit}", both[0].broker)
}

fn percent(share: Option<f64>) -> String {
    figures::percent(share.unwrap_or_default())
}

pub fn flushed(flush: Flush) -> String {
    format!("{} MB", text::figure(flush.bytes as f64 / 1e6))
}

/// What was seen of the limit, and what to do about one that is the test's own.
pub fn evidence(found: &LoadCapacity) -> Option<String> {
    let Some(place) = found.limit_trial else {
        let flush = found.flush.filter(|_| found.limit == LoadLimit::Disk)?;
        return Some(format!(
            "its disks took {} to flush {}, so no rate above {} counts. Its page cache takes more only until it is full",
            flush.ms,
            flushed(flush),
            flush.rate()?.in_mb()
        ));
    };
    let trial = found.trials.get(place)?;
    let waits = trial.waits;
    let network = found.network.unwrap_or_default();
    let alone = |rate: Option<MibPerSec>| rate.unwrap_or_default().in_mb();
    let seen = match found.limit {
        LoadLimit::Disk if waits.append_share >= trial.replay.and_then(|it| it.disk_share) => {
            format!(
                "its partitions were held up in appends for {} of the time",
                percent(waits.append_share)
            )
        }
        LoadLimit::Disk => format!(
            "its disk took {} of the time of the replay's fetches",
            percent(trial.replay.and_then(|replay| replay.disk_share))
        ),
        LoadLimit::NetworkIn => format!(
            "with no disk involved, it takes in only {} from this host. Look at the links between \
             the two, and at its network threads",
            alone(network.to_broker_mib_per_s)
        ),
        LoadLimit::NetworkOut => format!(
            "from its cache, it sends only {} to this host, which all its readers share. Look at the \
             links between the two, and at its network threads",
            alone(network.from_broker_mib_per_s)
        ),
        LoadLimit::Replication if trial.lost_follower => "a follower fell out of sync".into(),
        LoadLimit::Replication => format!(
            "its partitions waited for their followers for {} of the time. Their disks, their links \
             or num.replica.fetchers may be why",
            percent(waits.follower_share)
        ),
        LoadLimit::Broker => format!(
            "a ping took {}, while neither its disk nor its network was full",
            waits.ping_ms.unwrap_or_default()
        ),
        LoadLimit::Stalls => format!(
            "half of the records took under {}, so a few stalls broke the budget. `fetchscope diagnose` \
             tells whose they are",
            trial.latency().median().unwrap_or_default()
        ),
        LoadLimit::Connections => {
            "each connection was bound by its round trips. Raise `producers`".into()
        }
        LoadLimit::Client => {
            "this host's CPU was exhausted. Measure from several hosts with --shard".into()
        }
        LoadLimit::Quota => {
            return Some("a quota throttled this client, which ended the search".into());
        }
        LoadLimit::Space => {
            return Some("the writes ended before a disk was 80% full, or at --max-bytes".into());
        }
        LoadLimit::MaxRate | LoadLimit::Unfinished | LoadLimit::Unknown => {
            "no part showed as full".into()
        }
    };
    Some(format!(
        "asked for {}, it delivered {} with a p99 of {}; {seen}",
        trial.target_mib_per_s.in_mb(),
        trial.mib_per_s.in_mb(),
        trial.p99().unwrap_or_default()
    ))
}

pub fn drop(found: &LoadCapacity) -> Option<String> {
    let drop = found.drop?;
    Some(format!(
        "broker {} dropped from {} to {} after {}, as when a cloud's burst credits end or a write cache is full",
        found.broker,
        drop.from_mib_per_s.in_mb(),
        drop.to_mib_per_s.in_mb(),
        text::roughly(drop.after_s)
    ))
}

pub fn sizing(found: &LoadCapacity) -> Option<String> {
    let sizing = found.sizing?;
    Some(format!(
        "{} on {} takes {}{} like broker {}, with one of them lost{}",
        sizing.target_mib_per_s.in_mb(),
        text::counted(found.workload.replicas.into(), "replica"),
        if found.limit.is_of_test() { "at most " } else { "" },
        text::counted(sizing.brokers.into(), "broker"),
        found.broker,
        if found.replay.is_some() { " and a replay under way" } else { "" }
    ))
}

/// Whether a replay's first fetches took half as long again as its second ones.
pub fn is_from_disk(found: &LoadCapacity) -> bool {
    found.best().or(found.trials.last()).and_then(|it| it.replay?.disk_share) >= Some(0.33)
}

/// Where a replay's records came from.
pub fn replay(found: &LoadCapacity) -> Option<String> {
    let replayed = found.best().or(found.trials.last())?.replay?;
    let source = match found.replay? {
        ReplaySource::Topic => "the chosen topics",
        ReplaySource::Scratch => "the scratch topic",
    };
    let place = match is_from_disk(found) {
        true => format!("its disk took {} of their time", percent(replayed.disk_share)),
        false => "nothing shows that they came from its disk. To test that, give --topic with old records".into(),
    };
    Some(format!("the replay read {} of {source}, and {place}", replayed.mib_per_s.in_mb()))
}

pub fn workload(workload: &Workload) -> String {
    let compression = match workload.compression {
        Codec::None => "no compression".into(),
        codec => format!(
            "{} on records that are {} compressible",
            name(codec),
            percent(Some(workload.compressibility))
        ),
    };
    format!(
        "{}, {}, {}, acks={}, records of {} bytes, batches of up to {} or {} ms, {compression}",
        text::counted(workload.producers.into(), "producer"),
        text::counted(workload.readers.into(), "reader"),
        text::counted(workload.replicas.into(), "replica"),
        if workload.acks == Acks::All { "all" } else { "1" },
        text::count(workload.record_bytes.into()),
        text::size(workload.batch_bytes.into()),
        workload.linger_ms.0
    )
}
