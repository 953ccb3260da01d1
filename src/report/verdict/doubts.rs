//! The words for all that keeps a verdict from being `healthy` without being a finding.

use std::collections::{BTreeMap, BTreeSet};

use super::{checks, figures, words};
use crate::model::{Assessment, ClusterDoubt, Device, Doubt, Evidence, Outcome, text};

const FROM_ANOTHER_HOST: &str = "run it again from another host";

/// A clause for each doubt. Those about a subject that has a finding are only in its checks.
pub fn all(assessment: &Assessment) -> Vec<String> {
    let mut clauses: Vec<_> = assessment.doubts.iter().map(cluster_doubt).collect();
    let accused = assessment.accused();
    let mut lacking = BTreeMap::<_, BTreeSet<_>>::new();
    for result in assessment.results.iter().filter(|result| result.outcome.is_open()) {
        match (&result.outcome, result.subject.broker()) {
            (_, Some(id)) if accused.contains(&id) => {}
            (Outcome::Doubtful(doubt, evidence), _) => clauses.push(format!(
                "{} may have {}, but {}",
                figures::subject(&result.subject),
                words::of(result.check).fault,
                explain(*doubt, evidence)
            )),
            (Outcome::Untested(why), Some(id)) => drop(lacking.entry(*why).or_default().insert(id)),
            _ => {}
        }
    }
    clauses.extend(lacking.into_iter().map(|(why, ids)| {
        format!(
            "there is too little data for {} ({})",
            text::named("broker", ids),
            checks::why_untested(why)
        )
    }));
    clauses
}

/// Why the evidence falls short, with its figure.
pub fn explain(doubt: Doubt, evidence: &Evidence) -> String {
    let why = match doubt {
        Doubt::TooSmall => "the difference is too small to call a fault",
        Doubt::TooFewEvents => "it happened too seldom to be sure",
        Doubt::CouldBeChance => "it may be chance",
        Doubt::NotPersistent => "it showed in only part of the run",
        Doubt::RunTooShort => "the run was too short to be sure",
        Doubt::BusyHost => "this host was too busy to be sure",
        Doubt::BusyBroker => "its pings show that it, or this host, was too busy to be sure",
        Doubt::MayBeColdCache => "it may only have read from its disk what its peers had in memory",
        Doubt::MayBeBuffer => "it may only have a smaller socket.send.buffer.bytes than its peers",
        Doubt::MayBeThisHost => {
            "with no other broker to compare, this host's route may be the cause"
        }
        Doubt::MayBeHidden => {
            "its peers take longer to send, and their disks may be as slow meanwhile"
        }
        Doubt::MayBePaced => {
            "it may only be pacing its packets, as BBR does; compare net.ipv4.tcp_congestion_control"
        }
        Doubt::MayBeProcessor => "its processor may set that rate, as when it encrypts",
        Doubt::SlowForItsDistance => "only beside what its round trips take",
        Doubt::NotConfirmed => "a second diagnosis has yet to agree",
        Doubt::OnlyReordering => "its packets were only out of order, as on some healthy paths",
        Doubt::SomePartitionsOnly => "it showed on only some of its partitions",
        Doubt::FellBehindRate => "it only fell behind the rate, and each fetch was not much slower",
        Doubt::BriefFailure => "it did not last",
        Doubt::SlowBroker => "its broker may be the cause",
        Doubt::NoHealthyPeers => "too few of its peers served records without such errors",
        Doubt::MayBeRemote => "some of its offsets moved to tiered storage while they were read",
        Doubt::WarmingUp => {
            "its TLS handshakes are slow too, as after a restart; if it has not just started, look at its CPU"
        }
        Doubt::AfterPause => "requests may have piled up during its pause",
        Doubt::SharedByPeers => "its peers show it too",
        Doubt::OneConnection => "most new connections to it did not show it",
        Doubt::IdlePeers => "its peers had too few writes to compare with",
        Doubt::OnlyAsLeader => {
            "it was seen only on partitions that it leads, where checking compressed batches may be the cause"
        }
        Doubt::MayBeRetransmitted => "lost packets may have delayed those requests",
        Doubt::OtherRequestsToo => "requests that need no lock were late too",
        Doubt::MayBeCatchingUp => {
            "it is not clear whether the follower is catching up, as after a restart"
        }
        Doubt::CopyingReplicas => {
            "replicas are being copied there, in a reassignment or after a restart"
        }
        Doubt::MayBeSlowWrites => "slow appends at one end may be the cause",
        Doubt::OneLink => "too few of its links are surely affected",
        Doubt::MayBeReassigned => {
            "it may be a reassignment, which only Describe on the cluster would tell"
        }
        Doubt::LeaderOrFollowers => "such a write waits for the followers too",
        Doubt::FewClients => "too few producers use that broker to tell which side is slow",
        Doubt::SomeClientsOnly => "only some of its producers see it",
        Doubt::MayBeSettings => "its acks setting or larger batches may explain it",
        Doubt::SlowPath => "one client's slow path may explain it",
    };
    format!("{why} ({})", figures::long(&evidence.main))
}

fn cluster_doubt(doubt: &ClusterDoubt) -> String {
    let symptom = cluster_symptom(doubt);
    match doubt.cause() {
        Some(_) if *doubt == ClusterDoubt::NoBrokerResponds => {
            format!("{symptom}, which points to this host or its network")
        }
        Some(_) => format!("{symptom}, which points to this host or its path; {FROM_ANOTHER_HOST}"),
        None => symptom,
    }
}

pub fn cluster_symptom(doubt: &ClusterDoubt) -> String {
    match doubt {
        ClusterDoubt::NoRecords => {
            "no chosen partition has records to read; choose a topic with data".into()
        }
        ClusterDoubt::NoBrokerResponds => "no broker responds".into(),
        ClusterDoubt::Incomplete => "the run is incomplete".into(),
        ClusterDoubt::FailedRequests(why) => format!("some requests failed ({why})"),
        ClusterDoubt::SmallPartitions => {
            "the partitions hold too few bytes to test a transfer; choose a larger topic".into()
        }
        ClusterDoubt::AllRespondSlowly(time) => {
            format!("every broker takes {time} or more to respond")
        }
        ClusterDoubt::AllSendSlowly(rate) => format!("no broker sends more than {rate}"),
        ClusterDoubt::MostLosePackets(rate) => format!(
            "about {} of the packets to or from most brokers are lost",
            figures::small_percent(*rate)
        ),
        ClusterDoubt::MostReorder => {
            "packets from most brokers arrive out of order, as they do behind lost ones".into()
        }
        ClusterDoubt::SlowDisks(brokers, rate) => format!(
            "the disks of {} all read only about {}; check a limit or a storage system that they share",
            text::named("broker", brokers),
            figures::rate(Device::Disk, *rate)
        ),
        ClusterDoubt::MostDropLargePackets => {
            "large packets to or from most brokers are dropped".into()
        }
        ClusterDoubt::MostHaveBadConnections => {
            "some connections to most brokers fail or are slow".into()
        }
        ClusterDoubt::MostReplicateSlowly => {
            "replication is slow or stalls on most links alike".into()
        }
        ClusterDoubt::RefusedConnections(brokers) => format!(
            "{} served our connections but would take no further one, as at max.connections.per.ip, \
             max.connections or a proxy's limit; we let half go, so faults of connections were not tested",
            text::named("broker", brokers)
        ),
        ClusterDoubt::Unwritable(count) => format!(
            "writes with acks=all fail on {}, for lack of a leader or of replicas in sync",
            text::counted(*count as u64, "partition")
        ),
        ClusterDoubt::Events(count) => {
            format!(
                "the last diagnosis proves no lasting fault, but {} took place around it",
                text::counted(*count as u64, "event")
            )
        }
        ClusterDoubt::TooFewWrites => {
            "the writes were over too soon to judge disks and replication; write for 10 s or more"
                .into()
        }
        ClusterDoubt::MostPause => "most brokers fall silent now and then".into(),
        ClusterDoubt::BehindFastest { brokers, for_larger_responses: true } => {
            format!(
                "{} took longer than the fastest broker, but for larger responses",
                text::named("broker", brokers)
            )
        }
        ClusterDoubt::BehindFastest { brokers, .. } => format!(
            "{} took longer than the fastest broker, by more than distance explains; they may \
             share a fault, or be in another region; {FROM_ANOTHER_HOST}",
            text::named("broker", brokers)
        ),
        ClusterDoubt::ClientOrBroker { client, broker } => format!(
            "{client} reads slowly from broker {broker}, but either may be the cause; let every client read from every broker"
        ),
        ClusterDoubt::OwnCpuLimit => {
            "fetchscope's own CPU limit kept it from timing long fetches; raise that limit, or set \
             a low --rate"
                .into()
        }
        ClusterDoubt::DeadConnections(ids) => format!(
            "a connection to {} went silent while a new one worked, which points to its path",
            text::named("broker", ids)
        ),
        ClusterDoubt::NoTelemetry => "no client has reported".into(),
        ClusterDoubt::NoProducerLatency => {
            "no producer that is free of quotas reports its latency to each broker, and a \
             consumer's includes waiting for records"
                .into()
        }
        ClusterDoubt::SeveralClusters(names) => format!(
            "the telemetry is of {}, whose broker ids cannot be told apart; choose one with \
             --selector, or send only one to the listener",
            text::named("cluster", names)
        ),
        ClusterDoubt::SilentBrokers(ids) => {
            format!(
                "{} stopped responding, or no longer led any partition",
                text::named("broker", ids)
            )
        }
        ClusterDoubt::AllProducersWait(time) => format!(
            "producers wait {time} or more for every broker, as when one slow follower holds up \
             all writes with acks=all"
        ),
    }
}
