//! Follows a group's commits, its members and the ends of its logs. It never joins or commits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Subject;
use crate::kafka::cluster::{Absence, Cluster, Group, OffsetSpec, ReadQuotas};
use crate::kafka::protocol::source_addresses;
use crate::measure::{Start, spark_offsets};
use crate::model::error::Result;
use crate::model::{
    GroupProgress, Isolation, Look, Millis, OffsetsFrom, PartitionLag, SampledMember,
    SampledPartition, Seconds, Throttling, TopicPartition,
};
use crate::system::clock::Instant;

/// Between two looks, and more for each partition, since the coordinator lists them all.
const REST: Duration = Duration::from_millis(100);
const REST_PER_PARTITION: Duration = Duration::from_micros(500);
const LOGS_INTERVAL: Duration = Duration::from_secs(1);
/// A leader that is slower would make us miss commits.
const LOGS_TIMEOUT: Duration = Duration::from_secs(1);
/// A request on a new connection takes so many more, with TLS and SCRAM.
const ROUND_TRIPS_TO_CONNECT: u32 = 8;
/// So many members, those with the largest backlogs, are checked for throttling.
const MAX_THROTTLE_CHECKS: usize = 2;

/// Where the commits are.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Group(&'a str),
    /// As `--offsets-json` names them.
    Offsets(&'a str),
}

pub struct Observer<'a> {
    source: Source<'a>,
    subject: &'a Subject,
    isolation: Isolation,
    quotas: &'a ReadQuotas,
    origin: Instant,
    progress: GroupProgress,
    /// The id of each partition's member at the last look.
    owners: Option<Vec<Option<String>>>,
    /// The least share of the partitions that a look found without a member.
    least_unassigned: f64,
    /// By the client id, which is `None` for consumers that are no members.
    throttles: BTreeMap<Option<String>, u32>,
    /// The partitions whose leader did not respond, with when they may be asked for again.
    resting: BTreeMap<TopicPartition, Instant>,
}

impl<'a> Observer<'a> {
    pub fn new(
        source: Source<'a>,
        subject: &'a Subject,
        isolation: Isolation,
        quotas: &'a ReadQuotas,
    ) -> Self {
        let partition = |row: &PartitionLag| SampledPartition {
            id: row.id(),
            leader: row.leader,
            member: None,
            backlog: row.backlog,
            commits: Vec::new(),
            ends: Vec::new(),
            open_transaction: row.awaited_transaction(),
            bytes_per_offset: subject.bytes_per_offset(&row.id()),
        };
        let progress = GroupProgress {
            offsets_from: match source {
                Source::Group(_) => OffsetsFrom::Group,
                Source::Offsets(given) if spark_offsets::is_inline(given) => OffsetsFrom::Text,
                Source::Offsets(_) => OffsetsFrom::Checkpoint,
            },
            user: Throttling { quota: quotas.of_user(), throttles: None },
            partitions: subject.rows.iter().map(partition).collect(),
            ..GroupProgress::default()
        };
        Self {
            source,
            subject,
            isolation,
            quotas,
            origin: Instant::now(),
            progress,
            owners: None,
            least_unassigned: 1.0,
            throttles: BTreeMap::new(),
            resting: BTreeMap::new(),
        }
    }

    /// Goes on until what it has seen `is_enough`.
    pub fn run(
        mut self,
        cluster: &mut Cluster,
        mut is_enough: impl FnMut(&GroupProgress) -> bool,
    ) -> Result<GroupProgress> {
        let topics = BTreeSet::from_iter(self.subject.rows.iter().map(|row| row.topic.clone()));
        let topics = Vec::from_iter(topics);
        let asked = Instant::now();
        cluster.refresh(Some(&topics))?;
        let timeout = LOGS_TIMEOUT + asked.elapsed().min(LOGS_TIMEOUT) * ROUND_TRIPS_TO_CONNECT;
        let log_of_commits = match self.source {
            Source::Group(name) => cluster.log_of_commits(name),
            Source::Offsets(_) => None,
        };
        let mut logs_due = Instant::now();
        self.origin = logs_due;
        loop {
            match self.source {
                Source::Group(name) => self.look_at_group(cluster, name)?,
                Source::Offsets(given) => self.look_at_offsets(given, &topics)?,
            }
            if Instant::now() >= logs_due {
                logs_due = Instant::now() + LOGS_INTERVAL;
                cluster.with_timeout(timeout, |cluster| self.look_at_logs(cluster))?;
                self.progress.observed_s = self.now();
                if is_enough(&self.progress) {
                    break;
                }
                cluster.with_timeout(timeout, |cluster| self.check_throttles(cluster))?;
                if let Some((broker, log)) = self.progress.coordinator.zip(log_of_commits.as_ref())
                {
                    let wait = cluster.replication_wait(broker, log)?;
                    self.progress.replication_waits_ms.extend(wait.map(Millis::from));
                }
            }
            cluster.stop().sleep(REST + REST_PER_PARTITION * self.subject.rows.len() as u32)?;
        }
        self.finish(cluster)
    }

    /// To the millisecond, which keeps a result short.
    fn now(&self) -> Seconds {
        Seconds(self.origin.elapsed().as_millis() as f64 / 1000.0)
    }

    fn look_at_group(&mut self, cluster: &mut Cluster, name: &str) -> Result<()> {
        let has_failed = self.progress.looks.last().is_none_or(|look| look.ms.is_none());
        let coordinator = match self.progress.coordinator {
            Some(known) if !has_failed => Ok(known),
            _ => cluster.coordinator(name)?,
        };
        let at_s = self.now();
        let seen = match coordinator {
            Ok(broker) => cluster.look_at_group(*self.progress.coordinator.insert(broker), name)?,
            Err(absence) => Err(absence),
        };
        let mut look =
            Look { at_s, ms: None, unassigned: 0.0, has_changed: false, has_members: false };
        match seen {
            Ok((group, time)) => {
                self.note_commits(at_s, |id| group.committed.get(id).copied());
                (look.unassigned, look.has_changed) = self.note_members(&group);
                (look.ms, look.has_members) = (Some(time.into()), !group.members.is_empty());
            }
            Err(Absence::Coordinator(why) | Absence::Group(why)) => {
                self.progress.coordinator_problem = Some(why)
            }
        }
        self.progress.looks.push(look);
        Ok(())
    }

    fn look_at_offsets(&mut self, given: &str, topics: &[String]) -> Result<()> {
        let starts = spark_offsets::progress("--offsets-json", given, topics)?.starts;
        let at_first =
            BTreeMap::from_iter(self.subject.rows.iter().map(|it| (it.id(), it.committed)));
        self.note_commits(self.now(), |id| match starts.get(id)? {
            Start::Offset(offset) => Some(*offset),
            _ => at_first[id],
        });
        Ok(())
    }

    fn note_commits(&mut self, at_s: Seconds, committed: impl Fn(&TopicPartition) -> Option<i64>) {
        for partition in &mut self.progress.partitions {
            let last = partition.commits.last().map(|&(_, offset)| offset);
            let moved = committed(&partition.id).filter(|&offset| Some(offset) != last);
            partition.commits.extend(moved.map(|offset| (at_s, offset)));
        }
    }

    /// Returns the share of the partitions without a member, and whether any has changed its member.
    fn note_members(&mut self, group: &Group) -> (f64, bool) {
        let partitions = &mut self.progress.partitions;
        let owners =
            Vec::from_iter(partitions.iter().map(|it| Some(group.owner(&it.id)?.id.clone())));
        let without_owner =
            owners.iter().filter(|it| it.is_none()).count() as f64 / owners.len() as f64;
        // Newer brokers then still tell the assignment from before.
        let is_rebalancing = group.state.ends_with("Rebalance");
        let unassigned = if is_rebalancing { 1.0 } else { without_owner };
        let has_changed = self.owners.as_ref().is_some_and(|before| *before != owners);
        let is_new = self.owners.as_ref() != Some(&owners);
        if unassigned < self.least_unassigned || is_new && unassigned == self.least_unassigned {
            self.least_unassigned = unassigned;
            let places = BTreeMap::from_iter(group.members.iter().map(|it| &it.id).zip(0..));
            for (partition, owner) in partitions.iter_mut().zip(&owners) {
                partition.member = owner.as_ref().map(|id| places[id]);
            }
            let own = source_addresses();
            self.progress.members =
                Vec::from_iter(group.members.iter().map(|member| SampledMember {
                    client_id: member.client_id.clone(),
                    host: member.host.clone(),
                    is_on_this_host:
                        member.host.parse().is_ok_and(|address| own.contains(&address)),
                    throttling: Throttling {
                        quota: self.quotas.of(&member.client_id),
                        throttles: None,
                    },
                }));
        }
        self.owners = Some(owners);
        (unassigned, has_changed)
    }

    fn look_at_logs(&mut self, cluster: &mut Cluster) -> Result<()> {
        self.resting.retain(|_, until| *until > Instant::now());
        let ids = self.subject.rows.iter().map(PartitionLag::id);
        let ids = Vec::from_iter(ids.filter(|id| !self.resting.contains_key(id)));
        let mut ends = cluster.offsets(&ids, OffsetSpec::Latest(self.isolation))?;
        let at_s = self.now();
        for partition in &mut self.progress.partitions {
            match ends.remove(&partition.id) {
                Some(Ok(end)) => partition.ends.push((at_s, end)),
                Some(Err(_)) => {
                    self.resting.insert(partition.id.clone(), Instant::now() + 5 * LOGS_TIMEOUT);
                }
                None => {}
            }
        }
        Ok(())
    }

    /// It shows a quota on request time. One on bytes seldom shows: Kafka does not count a fetch that it
    /// throttles, so a few bytes are nearly always left. A stated one is never touched.
    fn check_throttles(&mut self, cluster: &mut Cluster) -> Result<()> {
        let GroupProgress { members, user, partitions, .. } = &self.progress;
        let mut checked = BTreeSet::new();
        for partition in partitions.iter().filter(|it| !self.resting.contains_key(&it.id)) {
            let member = partition.member.map(|place| &members[place]);
            let client_id = member.map(|it| it.client_id.clone());
            if let Some(broker) = partition.leader
                && member.map_or(user, |it| &it.throttling).quota.is_none()
                && checked.len() < MAX_THROTTLE_CHECKS
                && checked.insert(client_id.clone())
            {
                let name = client_id.as_ref().unwrap_or(&cluster.settings().client_id).clone();
                let is_throttled = cluster.is_throttling(broker, &name)?;
                *self.throttles.entry(client_id).or_default() += u32::from(is_throttled);
            }
        }
        Ok(())
    }

    fn finish(mut self, cluster: &mut Cluster) -> Result<GroupProgress> {
        for member in &mut self.progress.members {
            member.throttling.throttles =
                self.throttles.get(&Some(member.client_id.clone())).copied();
        }
        self.progress.user.throttles = self.throttles.get(&None).copied();
        let partitions = &mut self.progress.partitions;
        let blocked = partitions.iter().filter(|it| it.open_transaction.is_some());
        let blocked = Vec::from_iter(blocked.map(|it| it.id.clone()));
        let stable = cluster.offsets(&blocked, OffsetSpec::Latest(Isolation::ReadCommitted))?;
        for SampledPartition { id, commits, open_transaction, .. } in partitions {
            let committed = commits.last().map(|&(_, offset)| offset);
            open_transaction.take_if(|open| {
                stable[id] != Ok(open.first_offset) || committed > Some(open.first_offset)
            });
        }
        Ok(self.progress)
    }
}
