//! The findings of the diagnosis, where they explain a backlog.

use super::backlog::{Backlog, Candidate, Set, contains, needs, shortfall};
use super::connections::Connection;
use super::path;
use crate::model::{Bottleneck, Cause, Finding, GroupSamples, Unexplained};

/// A backlog sits on some brokers if they have this share of it.
const MOST: f64 = 0.8;
/// The test reads show what these do to a fetch, if anything.
const STEADY: [Cause; 5] =
    [Cause::LATENCY, Cause::BANDWIDTH, Cause::LOAD, Cause::CONFIG, Cause::REPLICATION];

fn concerns(finding: &Finding, connection: &Connection) -> bool {
    let is_there = match finding.topic_partition() {
        Some(id) => connection.flows.iter().any(|flow| flow.samples.id == id),
        None => finding.broker.is_some() && finding.broker == connection.broker,
    };
    // That quota is this client's own.
    is_there && finding.cause != Cause::THROTTLED
}

fn is_faulty(connection: &Connection) -> bool {
    connection.samples.findings.iter().any(|finding| concerns(finding, connection))
}

/// A few fetches can miss pauses, bursts of loss or a bad link.
fn may_be_missed(connection: &Connection) -> bool {
    let mut findings = connection.samples.findings.iter();
    findings.any(|finding| concerns(finding, connection) && !STEADY.contains(&finding.cause))
}

/// Whether the partitions elsewhere take as many writes, and keep up.
fn has_only_backlog(backlog: &Backlog, faulty: &Set) -> bool {
    let flows = || backlog.readers.iter().flat_map(|reader| &reader.flows);
    let theirs = || faulty.iter().flat_map(|it| &it.flows);
    let (all, own) = (flows().count(), theirs().count());
    let elsewhere =
        (flows().map(|it| it.needs).sum::<f64>() - needs(faulty)) / (all - own).max(1) as f64;
    let [on_them, everywhere] =
        [theirs().map(|it| it.backlog).sum::<f64>(), flows().map(|it| it.backlog).sum()];
    own < all && on_them >= MOST * everywhere && 2.0 * elsewhere >= needs(faulty) / own as f64
}

/// The candidate, and the connections that a fault holds now. `at_limit` are those of `set` that run as
/// fast as their path allows.
pub fn judge<'a>(
    backlog: &Backlog<'a>,
    set: &Set<'a>,
    at_limit: &Set<'a>,
) -> (Option<Candidate>, Vec<&'a Connection<'a>>) {
    let faulty = Vec::from_iter(set.iter().copied().filter(|it| is_faulty(it)));
    let has_only_backlog = has_only_backlog(backlog, &faulty);
    let is_held = |it: &&Connection| {
        has_only_backlog && may_be_missed(it) || contains(at_limit, it) || path::rate(it).is_none()
    };
    let held = Vec::from_iter(faulty.iter().copied().filter(is_held));
    let too_slow =
        faulty.iter().copied().filter(|it| path::rate(it).is_some_and(|rate| rate < it.needs()));
    let theirs = if held.is_empty() { too_slow.collect() } else { held.clone() };
    let findings =
        backlog.samples.findings.iter().filter(|it| theirs.iter().any(|own| concerns(it, own)));
    let findings = Vec::from_iter(findings.cloned());
    if findings.is_empty() {
        return (None, held);
    }
    // In a batch of Spark, the others wait for them.
    let affected = if backlog.moves_in_step() && !held.is_empty() { set } else { &theirs };
    let is_measured = held.iter().all(|it| contains(at_limit, it));
    let allows = backlog.group_rate(affected, path::rate).filter(|_| is_measured);
    let own: f64 = affected.iter().filter_map(|it| path::rate(it)).sum();
    let missing = if held.is_empty() { needs(affected) - own } else { shortfall(affected) };
    let more = backlog
        .group_rate(affected, rate_on_a_peer)
        .zip(allows)
        .map(|(would, allows)| would - allows);
    let candidate = Candidate {
        limit: Bottleneck::Findings { findings, allows },
        is_reached: !held.is_empty(),
        explains: more.map_or(missing, |more| more.min(missing)),
        gain: more.zip(allows).map_or(f64::MAX, |(more, allows)| 1.0 + more / own.min(allows)),
    };
    (Some(candidate).filter(|it| it.gain >= path::MIN_GAIN), held)
}

/// If its broker were like the fastest of the others.
fn rate_on_a_peer(connection: &Connection) -> Option<f64> {
    if !is_faulty(connection) {
        return path::rate(connection);
    }
    let reads = connection.samples.reads.test_reads.iter();
    let peers =
        reads.filter(|read| read.tunings.is_empty() && Some(read.broker) != connection.broker);
    peers.filter_map(|read| Some(connection.fetch_like(read)?.rate())).reduce(f64::max)
}

/// Nobody can read such a partition, though no backlog shows.
pub fn silent_leader(samples: &GroupSamples) -> Option<Bottleneck> {
    let progress = &samples.progress;
    let leader = progress.partitions.iter().find(|it| progress.is_silent(it))?.leader;
    let is_its =
        |it: &&Finding| it.accused().is_some_and(|id| leader.is_none_or(|leader| leader == id));
    let findings = Vec::from_iter(samples.findings.iter().filter(is_its).cloned());
    Some(match findings.is_empty() {
        true => Bottleneck::Unknown(Unexplained::Untested(
            leader,
            "it did not tell where its logs end".into(),
        )),
        false => Bottleneck::Findings { findings, allows: None },
    })
}
