//! The words for each broker's checks, and for what `healthy` rules out and leaves untested.

use std::collections::{BTreeMap, BTreeSet};

use super::figures::{self, percent, small_percent};
use super::{doubts, words};
use crate::model::text::{self, figure};
use crate::model::{
    Assessment, BrokerId, Cause, Check, CheckOutcome, CheckResult, Figure, FlowTrouble, Outcome,
    RuledOut, SavedCheck, Untested,
};

fn of_brokers(assessment: &Assessment) -> impl Iterator<Item = (BrokerId, &CheckResult)> {
    assessment.results.iter().filter_map(|result| Some((result.subject.broker()?, result)))
}

pub fn all(assessment: &Assessment) -> Vec<SavedCheck> {
    let check = |(broker, result): (BrokerId, &CheckResult)| {
        let (outcome, detail) = match &result.outcome {
            Outcome::Untested(why) => (CheckOutcome::Untested, why_untested(*why)),
            Outcome::Clear(bound) => (
                CheckOutcome::Clear,
                format!("ruled out: {}", describe_bound(result.check, *bound)),
            ),
            Outcome::Doubtful(doubt, evidence) => {
                (CheckOutcome::Doubtful, doubts::explain(*doubt, evidence))
            }
            Outcome::Proven(evidence) => (CheckOutcome::Proven, figures::long(&evidence.main)),
        };
        let explained_by =
            Some(result.cause.clone()).filter(|it| [Cause::LOAD, Cause::CONFIG].contains(it));
        SavedCheck { broker, check: result.check.to_string(), outcome, explained_by, detail }
    };
    of_brokers(assessment).map(check).collect()
}

pub fn why_untested(why: Untested) -> String {
    match why {
        Untested::NeedsDiagnose => "only `diagnose` tells these causes apart".into(),
        Untested::NotApplicable => "it does not apply to these connections".into(),
        Untested::NotProbed => "too few samples".into(),
        Untested::NoReadablePartition => {
            "no chosen partition with readable records has a replica there".into()
        }
        Untested::NoKernelCounters => {
            "it needs the TCP figures of Linux 5.4 or later on this host".into()
        }
        Untested::NoUploads => {
            "no padded request was made or taken, as before Kafka 2.4, behind some proxies or with a very low --max-rate".into()
        }
        Untested::NoWindowScaling => {
            "connections to most brokers lack it, which limits each to 64 KiB a round trip".into()
        }
        Untested::NoOtherReplica => "no second replica served the same bytes".into(),
        Untested::NoLargeReads => "too few large reads of bytes that were not read before".into(),
        Untested::NoColdReads => {
            "no read was seen to come from a disk; offsets that are older than the page cache would".into()
        }
        Untested::Explained => "it differs a little from its peers, and its load or its settings explain that".into(),
        Untested::Limited => "the broker's limits on its clients left no room for it".into(),
        Untested::FoundOtherwise => "another check has found a fault of this kind".into(),
        Untested::NotResponding => "it does not respond".into(),
        Untested::NotReached => "it was not reached".into(),
        Untested::NoProofOfIdentity => {
            "to prove who responds, it needs a partition that the broker leads, or DescribeConfigs on the cluster".into()
        }
        Untested::NoWrites => "too few writes to the chosen partitions were seen; --write-topic makes some".into(),
        Untested::NotAskedToWrite => "it needs --write-topic".into(),
        Untested::NoOwnWrites => "too few of our writes were taken by it, or by a peer".into(),
        Untested::NoDescribeProducers => "it needs DescribeProducers, which takes Kafka 2.8, Read on the topic, and at most 200 producers on a partition".into(),
        Untested::NoFollowerOffsets => "the broker does not tell where a follower's log ends, as with some managed services".into(),
        Untested::Redpanda => "Redpanda lists every replica as in sync, and tells nothing of its appends".into(),
        Untested::MayBeObserver => "replicas there are outside the ISR but lack no record, as observers do".into(),
        Untested::NoTimedLinks => "too few writes to replicated partitions were seen to compare its links with others".into(),
        Untested::NoLogDirs => "it needs Describe on the cluster, and a service that tells its log directories".into(),
        Untested::NoDiskSizes => "brokers tell their disks' sizes from Kafka 3.3 on".into(),
        Untested::PeersWriteSlowly => "its peers append as slowly".into(),
        Untested::BehindSlowWrites => "slow appends hold up the links".into(),
        Untested::OnlyScreened => "only screened; use --examine, or a --duration of 500ms for each broker".into(),
        Untested::NoClientReports => "no producer reports its latency to it".into(),
        Untested::TooFewFetches { needed } => format!("fewer than {needed} fetches with records"),
        Untested::TooFewRounds { needed } => {
            format!("fewer than {needed} rounds; it needs more time, or a higher cap on the rate")
        }
        Untested::NoPeer => "no peer to compare it with".into(),
        Untested::SmallerResponses => "its responses were much smaller than its peers'".into(),
    }
}

fn describe_bound(check: Check, bound: RuledOut) -> String {
    let fault = words::of(check).fault;
    match bound {
        RuledOut::Absent => fault.into(),
        RuledOut::Time { excess, .. } => format!("{fault} (more than {excess} extra)"),
        RuledOut::Rate { below, of, .. } => format!("{fault} (under {})", figures::rate(of, below)),
        RuledOut::TimeShare { longer_than, share } => {
            format!("{fault} of over {longer_than} that take {} of the time", percent(share))
        }
        RuledOut::RequestShare(share) => {
            format!("{fault} in more than {} of the reads", percent(share))
        }
        RuledOut::LateShare { by, share } => {
            format!("{fault} of over {by} in {} of the requests", percent(share))
        }
        RuledOut::ConnectionShare(share) => {
            format!("{fault} (more than {} of them)", percent(share))
        }
        RuledOut::Writes { idle_dirs: 0, longer_than } => format!("{fault} of over {longer_than}"),
        RuledOut::Writes { idle_dirs, longer_than } => format!(
            "{fault} of over {longer_than}, except in {idle_dirs} of the log directories, which had too few writes"
        ),
        RuledOut::WriteStalls(time) => format!("{fault} of over {time} during the run"),
        RuledOut::Replication(excess) => format!("{fault} (more than {excess} extra)"),
        RuledOut::DiskUse(share) => format!("{fault} ({} used)", percent(share)),
        RuledOut::PacketSize(bytes) => format!("{fault} for packets of up to {bytes} bytes"),
        RuledOut::Loss(share) => format!("{fault} above {}", small_percent(share)),
        RuledOut::Timeouts => format!("{fault} that is heavy enough for retransmission timeouts"),
        RuledOut::Reordering(ratio) => {
            format!("{fault} that puts {} times as many packets out of order", figure(ratio))
        }
    }
}

pub fn no_fault(assessment: &Assessment) -> String {
    let all: BTreeSet<_> = of_brokers(assessment).map(|(id, _)| id).collect();
    format!("no fault found on {}", text::counted(all.len() as u64, "broker"))
}

/// For each check, the weakest of the brokers' bounds. A check that found a fault is left out, since its
/// bound on the other brokers would read as a denial of the finding. So is loss where connections fail:
/// it is counted only on those that work.
pub fn ruled_out(assessment: &Assessment) -> Vec<String> {
    let mut denying = BTreeSet::new();
    for (_, result) in of_brokers(assessment) {
        let Outcome::Proven(evidence) = &result.outcome else { continue };
        denying.insert(result.check);
        denying.extend(result.cause.checks_in_place_of(result.check));
        if matches!(&evidence.main, Figure::BadFlows(bad) if bad.trouble == FlowTrouble::Failed) {
            denying.extend(Check::OF_LOSS);
        }
    }
    let mut weakest: Vec<(Check, RuledOut)> = Vec::new();
    for (_, result) in of_brokers(assessment).filter(|(_, it)| !denying.contains(&it.check)) {
        let Outcome::Clear(bound) = result.outcome else { continue };
        match weakest.iter_mut().find(|(check, _)| *check == result.check) {
            Some((_, known)) => *known = known.weaker(bound),
            None if bound != RuledOut::Absent => weakest.push((result.check, bound)),
            None => {}
        }
    }
    weakest.retain(|(_, bound)| {
        !matches!(bound, RuledOut::RequestShare(1.0..) | RuledOut::ConnectionShare(1.0..))
    });
    weakest.into_iter().map(|(check, bound)| describe_bound(check, bound)).collect()
}

pub fn not_tested(assessment: &Assessment) -> Vec<String> {
    const MANY_CHECKS: usize = 14;
    let mut by_reason = BTreeMap::<Untested, (Vec<Check>, BTreeSet<BrokerId>)>::new();
    for (id, result) in of_brokers(assessment) {
        if let Outcome::Untested(why) = result.outcome
            && ![Untested::NotApplicable, Untested::NotAskedToWrite, Untested::FoundOtherwise]
                .contains(&why)
        {
            let (checks, brokers) = by_reason.entry(why).or_default();
            brokers.insert(id);
            if !checks.contains(&result.check) {
                checks.push(result.check);
            }
        }
    }
    let all = of_brokers(assessment).map(|(id, _)| id).collect::<BTreeSet<_>>().len();
    let clause = |(why, (checks, brokers)): (Untested, (Vec<Check>, BTreeSet<BrokerId>))| {
        let on = if brokers.len() < all {
            format!(" on {}", text::named("broker", brokers))
        } else {
            String::new()
        };
        let faults = match why {
            Untested::NeedsDiagnose => "the disks, pauses and most faults of the network".into(),
            Untested::NotResponding | Untested::NotReached => "all else".into(),
            _ if checks.len() >= MANY_CHECKS => "most checks".into(),
            _ => text::whole_list(checks.into_iter().map(|check| words::of(check).fault)),
        };
        format!("{faults}{on} ({})", why_untested(why))
    };
    by_reason.into_iter().map(clause).collect()
}
