//! The baseline of `perf`: each broker against its peers, on the partitions that each leads.

use super::fetches::Fetches;
use super::rules::{self, RULES};
use super::thresholds::{MIN_FETCHES, SLOW_LEADER, ZONE_DISTANCE};
use super::{host, racks};
use crate::model::{
    Assessment, BrokerId, BrokerRow, CheckResult, ClusterDoubt, Millis, Note, Outcome,
    PartitionOutcome, PartitionRow, Run, Subject, Untested,
};

/// What the rules see of a run of `perf`.
pub struct Measurements<'a> {
    pub run: &'a Run,
    pub leaders: Vec<Leader<'a>>,
}

/// One broker in a run of `perf`.
pub struct Leader<'a> {
    pub row: &'a BrokerRow,
    pub partition_rows: Vec<&'a PartitionRow>,
    /// `None` with too few fetches to judge.
    pub fetches: Option<Fetches<'a>>,
    /// The partitions that have fetch times of their own.
    pub partitions: Vec<(&'a PartitionRow, Fetches<'a>)>,
}

pub fn assess(run: &Run) -> Assessment {
    let leaders = run.brokers.iter().map(|row| Leader::new(run, row)).collect();
    let measured = Measurements { run, leaders };
    let mut assessment = Assessment::default();
    for leader in &measured.leaders {
        for rule in RULES {
            let outcome = rule
                .perf
                .map_or(Outcome::Untested(Untested::NeedsDiagnose), |test| test(&measured, leader));
            assessment.results.push(CheckResult::new(
                Subject::Broker(leader.id()),
                rule.check,
                rule.cause.clone(),
                outcome,
            ));
        }
    }
    let accused = assessment.accused();
    for leader in measured.leaders.iter().filter(|leader| !accused.contains(&leader.id())) {
        let may_be_faulty = assessment.results.iter().any(|result| {
            result.subject == Subject::Broker(leader.id())
                && matches!(result.outcome, Outcome::Doubtful(doubt, _) if doubt.needs_only_more_evidence())
        });
        assessment.results.extend(rules::slow_partitions::perf(&measured, leader, may_be_faulty));
    }
    if run.brokers.is_empty() {
        assessment.doubts.push(ClusterDoubt::NoRecords);
    } else if measured.are_all_unreachable() {
        assessment.doubts.push(ClusterDoubt::NoBrokerResponds);
    } else if run.is_incomplete() {
        assessment.doubts.push(ClusterDoubt::Incomplete);
    } else {
        let timed_out = run.brokers.iter().filter(|row| row.waits.unanswered_fetches > 0);
        let ids = Vec::from_iter(timed_out.map(|row| row.broker.id));
        assessment.doubts.extend((!ids.is_empty()).then_some(ClusterDoubt::DeadConnections(ids)));
    }
    assessment.doubts.extend(host::cpu_limit(&run.host).map(|_| ClusterDoubt::OwnCpuLimit));
    measured.compare_with_fastest(&mut assessment);
    assessment
}

impl<'a> Leader<'a> {
    fn new(run: &'a Run, row: &'a BrokerRow) -> Self {
        let partition_rows: Vec<_> =
            run.partitions.iter().filter(|p| p.broker == Some(row.broker.id)).collect();
        let fetches = Fetches::of_broker(run, row).filter(|own| own.times.count() >= MIN_FETCHES);
        let mut partitions = Vec::new();
        if fetches.as_ref().is_some_and(|own| own.has_partition_times(row)) {
            partitions.extend(
                partition_rows.iter().filter_map(|&p| Some((p, Fetches::of_partition(p)?))),
            );
        }
        Self { row, partition_rows, fetches, partitions }
    }

    pub fn id(&self) -> BrokerId {
        self.row.broker.id
    }

    /// A partition that shows the broker to be unreachable, if it is.
    pub fn unreachable_partition(&self) -> Option<&PartitionRow> {
        let rows = || self.partition_rows.iter().copied();
        let failed = rows().find(|p| p.had_no_response())?;
        // One partition can stall on a broker that serves its others well.
        let served_any =
            rows().any(|p| p.outcome == PartitionOutcome::Complete && p.volume.records > 0);
        let waits = &self.row.waits;
        (waits.unanswered_fetches > 0 || !served_any && waits.empty_fetches == 0).then_some(failed)
    }

    /// Its fetches, or why they cannot be judged.
    pub fn judgeable(&self) -> Result<&Fetches<'a>, Untested> {
        if self.unreachable_partition().is_some() {
            return Err(Untested::NotResponding);
        }
        self.fetches.as_ref().ok_or(Untested::TooFewFetches { needed: MIN_FETCHES })
    }
}

impl<'a> Measurements<'a> {
    /// Then this host or its network is the likelier cause.
    pub fn are_all_unreachable(&self) -> bool {
        self.leaders.len() > 1 && self.leaders.iter().all(|l| l.unreachable_partition().is_some())
    }

    fn with_fetches(&self) -> impl Iterator<Item = (&Leader<'a>, &Fetches<'a>)> + Clone {
        self.leaders.iter().filter_map(|leader| Some((leader, leader.fetches.as_ref()?)))
    }

    /// The other brokers that have enough fetches from their own disks.
    pub fn peers(&self, of: &Leader) -> impl Iterator<Item = (&Leader<'a>, &Fetches<'a>)> + Clone {
        let id = of.id();
        self.with_fetches().filter(move |(peer, theirs)| peer.id() != id && !theirs.may_be_remote)
    }

    /// The peer that `leader` is held against, and the `time` that it would need for responses of
    /// `bytes`.
    ///
    /// Peers with responses of about that size are preferred. A time for smaller responses is scaled
    /// up by size, which can only overstate it.
    pub fn baseline(
        &self,
        leader: &Leader,
        bytes: u64,
        time: impl Fn(&Fetches) -> Millis,
    ) -> Option<(&Fetches<'a>, Millis)> {
        let peers = self.peers(leader);
        let any_alike = peers.clone().any(|(_, theirs)| theirs.is_alike(bytes));
        let usable = peers.clone().filter(|(_, theirs)| !any_alike || theirs.is_alike(bytes));
        let times: Vec<_> = usable
            .map(|(peer, theirs)| (&peer.row.broker, time(theirs) * theirs.scale_for(bytes)))
            .collect();
        let (chosen, time) = racks::baseline(&leader.row.broker, &times)?;
        let (_, fetches) = { peers }.find(|(peer, _)| peer.id() == chosen.id)?;
        Some((fetches, time))
    }

    /// Looks for brokers that are much slower than the fastest, although they do not stand out
    /// from the majority. That is distance if it follows the racks, and else a doubt.
    fn compare_with_fastest(&self, assessment: &mut Assessment) {
        let Some((nearest, fastest)) =
            self.with_fetches().min_by(|a, b| a.1.median.total_cmp(&b.1.median))
        else {
            return;
        };
        let stands_out = |id| {
            assessment
                .results
                .iter()
                .any(|r| r.subject == Subject::Broker(id) && r.outcome.evidence().is_some())
        };
        let slower: Vec<_> = self
            .with_fetches()
            .filter(|(leader, own)| {
                SLOW_LEADER.fault.is_reached(own.median, fastest.median) && !stands_out(leader.id())
            })
            .collect();
        let Some(by) =
            slower.iter().map(|(_, own)| own.median - fastest.median).reduce(Millis::max)
        else {
            return;
        };
        let ids: Vec<_> = slower.iter().map(|(leader, _)| leader.id()).collect();
        let brokers: Vec<_> = self.with_fetches().map(|(leader, _)| &leader.row.broker).collect();
        match nearest.row.broker.rack.clone() {
            Some(rack) if by <= ZONE_DISTANCE && racks::split_along_racks(&brokers, &ids) => {
                assessment.notes.push(Note::NearRack { rack, by });
            }
            _ => assessment.doubts.push(ClusterDoubt::BehindFastest {
                brokers: ids,
                for_larger_responses: slower.iter().any(|(_, own)| !fastest.is_alike(own.bytes)),
            }),
        }
    }
}
