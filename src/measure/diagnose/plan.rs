//! Which partitions `diagnose` reads, and from which replicas.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::close_look;
use super::limiter::Limiter;
use super::state::State;
use super::write_topic::{MAX_RECORDS, Writes};
use crate::kafka::cluster::Introduction;
use crate::measure::{Range, Selection};
use crate::model::error::Result;
use crate::model::{
    BrokerId, ClientLimit, CommandLine, DiagnosePlan, Identity, PlannedPartition, Profile, Service,
    TopicPartition, Topology, WrongAddress, text,
};

/// The most partitions whose offsets are looked up.
const MAX_CANDIDATES: usize = 5000;

#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub id: TopicPartition,
    pub leader: Option<BrokerId>,
    /// Live and to be examined. One that is out of sync is tried too: it may be the slow one.
    pub replicas: Vec<BrokerId>,
    pub offsets: std::ops::Range<i64>,
    /// Whether a replica may have the start of the log only in tiered storage.
    pub is_tiered: bool,
}

#[derive(Debug, Clone)]
pub struct Experiment {
    pub targets: Vec<Target>,
    /// The chosen ranges that begin in tiered storage. They are timed apart, on their leaders.
    pub remote: Vec<Range>,
    pub scope: Scope,
    pub state: State,
    /// Without what only the probes can tell.
    pub profiles: BTreeMap<BrokerId, Profile>,
    pub writes: Option<Writes>,
    /// Read on from the chosen offsets, and not at random places.
    pub in_order: bool,
    pub duration: Duration,
    /// If this experiment is only a screening: the time for the close look that follows.
    pub close_look_duration: Option<Duration>,
    /// Bytes per second from each broker.
    pub max_rate: u64,
    /// New connections per second to each broker.
    pub connect_rate: u32,
    /// Where its limits have lowered those two.
    pub service: Option<Service>,
    pub limiter: Limiter,
    pub seed: u32,
    pub light_probes: bool,
}

/// The part of the cluster that is examined.
#[derive(Debug, Clone)]
pub struct Scope {
    pub brokers: BTreeSet<BrokerId>,
    /// Those of `brokers` that have proven who they are.
    pub identified: BTreeSet<BrokerId>,
    /// Whether the brokers' settings show that they are not Confluent's.
    pub has_no_observers: bool,
    pub unreached: Unreached,
    pub partitions: Vec<TopicPartition>,
    /// Whether no topic was named.
    pub is_whole_cluster: bool,
    /// Whether no broker was named either, so that one which joins belongs to it.
    pub has_all_brokers: bool,
    /// How many partitions to read on each broker.
    pub(super) per_broker: usize,
}

/// The brokers that belong to a scope, and cannot be probed.
#[derive(Debug, Clone, Default)]
pub struct Unreached {
    pub absent: BTreeSet<BrokerId>,
    pub without_listener: BTreeSet<BrokerId>,
    pub wrong_addresses: Vec<WrongAddress>,
}

impl Scope {
    /// One broker in `--brokers` is compared with its fellow replicas; several, with each other.
    pub fn new(selection: &Selection, topology: &Topology, whole_cluster: bool) -> Result<Self> {
        let named = selection.known_brokers(topology)?;
        let replicas = |id: &TopicPartition| &topology.partition(id).expect("checked").replicas;
        let mut partitions = selection.partitions_on_any_broker(topology)?;
        partitions
            .retain(|id| named.is_none_or(|ids| replicas(id).iter().any(|r| ids.contains(r))));
        let mut brokers: BTreeSet<_> = named.into_iter().flatten().copied().collect();
        if brokers.len() < 2 {
            brokers.extend(partitions.iter().flat_map(replicas));
        }
        if whole_cluster && named.is_none() {
            brokers.extend(topology.brokers.keys());
        }
        if partitions.len() > MAX_CANDIDATES && selection.partitions.is_none() {
            // The first partitions of every topic, since any topic may be the one with data.
            partitions.sort_by_key(|id| id.partition);
            partitions.truncate(MAX_CANDIDATES);
            partitions.sort();
        }
        let (brokers, unlisted): (_, BTreeSet<_>) =
            brokers.iter().partition(|id| topology.brokers.contains_key(id));
        let live = topology.without_listener();
        let (without_listener, absent) = unlisted.iter().partition(|id| live.contains(id));
        let per_broker = match (&selection.partitions, whole_cluster) {
            (Some(_), _) => usize::MAX,
            (None, false) => 48,
            (None, true) => 6,
        };
        let has_all_brokers = whole_cluster && named.is_none();
        Ok(Self {
            brokers,
            identified: BTreeSet::new(),
            has_no_observers: false,
            unreached: Unreached { absent, without_listener, wrong_addresses: Vec::new() },
            partitions,
            is_whole_cluster: whole_cluster,
            has_all_brokers,
            per_broker,
        })
    }

    /// A broker whose address leads elsewhere is left out, since all would be measured on another.
    pub fn note_introduction(&mut self, broker: BrokerId, told: &Introduction) {
        let (identity, mut keys) = (told.identity, told.settings.keys());
        self.has_no_observers |= keys.len() > 0 && !keys.any(|key| key.starts_with("confluent."));
        if identity == Identity::Proven {
            self.identified.insert(broker);
        } else if identity.is_wrong() {
            self.brokers.remove(&broker);
            self.unreached.wrong_addresses.push(WrongAddress { broker, reaches: identity });
        }
    }

    pub fn contains(&self, id: BrokerId) -> bool {
        let Unreached { absent, without_listener, wrong_addresses } = &self.unreached;
        [&self.brokers, absent, without_listener].iter().any(|ids| ids.contains(&id))
            || wrong_addresses.iter().any(|wrong| wrong.broker == id)
    }

    /// Covers every broker and each of its log directories, with the largest partitions that have several replicas first.
    pub fn choose(&self, ranges: Vec<Range>, topology: &Topology, state: &State) -> Vec<Target> {
        let target = |range: Range| {
            let partition = topology.partition(&range.id)?;
            let mut replicas = partition.replicas.clone();
            replicas.retain(|id| self.brokers.contains(id) && !partition.offline.contains(id));
            let offsets = range.offsets.ok().filter(|offsets| !offsets.is_empty())?;
            let is_tiered = range.local_start.is_some();
            Some(Target { id: range.id, leader: range.leader, replicas, offsets, is_tiered })
        };
        let mut targets: Vec<_> = ranges.into_iter().filter_map(target).collect();
        let size = |target: &Target| target.offsets.end - target.offsets.start;
        targets.sort_by_key(|t| Reverse((size(t) >= 100, t.replicas.len() > 1, size(t))));
        let mut covered = BTreeMap::<BrokerId, (usize, i64)>::new();
        let mut covered_dirs = BTreeSet::new();
        targets.retain(|target| {
            let dir = |id: &BrokerId| (*id, state.log_dir(*id, &target.id));
            // Beside a large partition, a tiny one would only dilute the evidence.
            let needs = |id| {
                covered.get(id).is_none_or(|&(count, largest)| {
                    (count < self.per_broker || !covered_dirs.contains(&dir(id)))
                        && (self.per_broker == usize::MAX || size(target) >= largest / 100)
                })
            };
            let needed = target.replicas.iter().any(needs);
            for &id in target.replicas.iter().filter(|_| needed) {
                covered.entry(id).or_insert((0, size(target))).0 += 1;
                covered_dirs.insert(dir(&id));
            }
            needed
        });
        targets.sort_by(|a, b| a.id.cmp(&b.id));
        targets
    }
}

impl Experiment {
    fn total_duration(&self) -> Duration {
        self.duration + self.close_look_duration.unwrap_or_default()
    }

    /// The place of a replica among those of all targets.
    pub fn row(&self, target: usize, broker: BrokerId) -> usize {
        let before: usize = self.targets[..target].iter().map(|t| t.replicas.len()).sum();
        before + self.targets[target].replicas.iter().take_while(|&&id| id != broker).count()
    }

    /// Of the targets that `broker` leads, or else of those that it holds.
    pub fn largest_on(&self, broker: BrokerId) -> Option<&Target> {
        let held = self.targets.iter().filter(|target| target.replicas.contains(&broker));
        held.max_by_key(|t| (t.leader == Some(broker), t.offsets.end - t.offsets.start))
    }

    /// The command that repeats it with the same seed. `select` adds the flags that say what to read.
    pub fn command(
        &self,
        connection_flags: &[String],
        select: impl FnOnce(&mut CommandLine),
    ) -> String {
        let mut line = CommandLine::new("diagnose", connection_flags);
        select(&mut line);
        line.flag("--duration", text::duration(self.total_duration()))
            .flag("--max-rate", text::size(self.max_rate))
            .optional(
                "--max-connect-rate",
                Some(self.connect_rate).filter(|&rate| rate != super::DEFAULT_CONNECT_RATE),
            )
            .optional("--write-topic", self.writes.as_ref().map(|writes| &writes.topic))
            .flag("--seed", self.seed)
            .finish()
    }

    /// Adds the flags that choose the same ranges.
    pub fn write_selection(&self, line: &mut CommandLine, selection: &Selection) {
        let ranges: Vec<_> =
            self.targets.iter().map(|t| (t.id.clone(), t.offsets.clone())).collect();
        if self.in_order || selection.topics.len() > 1 {
            line.ranges(&ranges);
        } else if let [topic] = &selection.topics[..] {
            let listed = selection.partitions.as_ref();
            line.flag("--topic", topic).optional(
                "--partitions",
                listed.map(|ids| text::ranges(ids.iter().map(|id| id.partition))),
            );
        }
        let brokers = selection.brokers.as_ref().map(|ids| text::ranges(ids.iter().map(|id| id.0)));
        line.optional("--brokers", brokers);
    }

    /// What the user is shown of it.
    pub fn outline(&self) -> DiagnosePlan {
        let planned = |target: &Target| PlannedPartition {
            id: target.id.clone(),
            replicas: target.replicas.clone(),
            start_offset: target.offsets.start,
            end_offset: target.offsets.end,
        };
        DiagnosePlan {
            duration_s: self.total_duration().into(),
            max_examined: self.close_look_duration.map(|_| close_look::MAX_EXAMINED),
            max_rate: self.max_rate,
            max_padding_rate: self.padding_rate(),
            max_request_rate: self.request_rate(),
            max_connect_rate: self.connect_rate,
            service: self.service,
            limits: self.limits(),
            light_probes: self.light_probes,
            write_topic: self.writes.as_ref().map(|writes| writes.topic.clone()),
            max_written: self
                .writes
                .as_ref()
                .map_or(0, |writes| writes.by_leader.len() as u64 * u64::from(MAX_RECORDS)),
            partitions: self.targets.iter().map(planned).collect(),
            uncovered: self.uncovered(),
        }
    }

    /// Each limit once, for which some broker gets less than the caps allow.
    fn limits(&self) -> Vec<ClientLimit> {
        let mut all = Vec::new();
        for limit in self.scope.brokers.iter().flat_map(|&id| self.limits_of(id)) {
            if !all.contains(&limit) {
                all.push(limit);
            }
        }
        all
    }

    pub fn limits_of(&self, broker: BrokerId) -> Vec<ClientLimit> {
        self.limiter.of(broker).limits(self.max_rate)
    }

    pub fn uncovered(&self) -> Vec<BrokerId> {
        let covered: BTreeSet<_> = self.targets.iter().flat_map(|t| &t.replicas).collect();
        self.scope.brokers.iter().filter(|id| !covered.contains(id)).copied().collect()
    }
}

#[cfg(test)]
impl Experiment {
    /// On [`Topology::example`], where partition `p` holds `sizes[p]` offsets.
    pub fn example(topology: &Topology, selection: Selection, sizes: &[i64]) -> Self {
        let selection = Selection { topics: vec!["t".into()], ..selection };
        let scope = Scope::new(&selection, topology, true).unwrap();
        let range = |id: &TopicPartition| Range {
            id: id.clone(),
            leader: topology.leader(id),
            leader_epoch: 0,
            local_start: None,
            offsets: Ok(0..sizes[id.partition as usize]),
        };
        let targets =
            scope.choose(scope.partitions.iter().map(range).collect(), topology, &State::default());
        let (duration, close_look_duration) = close_look::durations(scope.brokers.len(), None);
        Self {
            targets,
            remote: Vec::new(),
            scope,
            state: State::default(),
            profiles: BTreeMap::new(),
            writes: None,
            in_order: false,
            duration,
            close_look_duration,
            max_rate: 20 << 20,
            connect_rate: super::DEFAULT_CONNECT_RATE,
            service: None,
            limiter: Limiter::default(),
            seed: 1,
            light_probes: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partitions(experiment: &Experiment) -> Vec<i32> {
        experiment.targets.iter().map(|target| target.id.partition).collect()
    }

    #[test]
    fn a_few_partitions_with_data_cover_every_broker_that_can_be() {
        let wide =
            Experiment::example(&Topology::example(5, 900, 3), Selection::default(), &[9; 900]);
        assert!(wide.uncovered().is_empty() && wide.targets.len() <= 15);

        let sizes = [50_000, 7, 0, 3, 0, 0];
        let sparse = Experiment::example(&Topology::example(3, 6, 1), Selection::default(), &sizes);
        assert_eq!((partitions(&sparse), sparse.uncovered()), (vec![0, 1], vec![BrokerId(3)]));
    }

    #[test]
    fn one_named_broker_brings_its_peers_and_several_stand_alone() {
        let examined = |named: &[i32]| {
            let brokers = Some(named.iter().copied().map(BrokerId).collect());
            let selection = Selection { brokers, ..Selection::default() };
            let experiment = Experiment::example(&Topology::example(5, 5, 2), selection, &[9; 5]);
            let read = experiment.targets.iter().flat_map(|t| &t.replicas).map(|id| id.0);
            Vec::from_iter(read.collect::<BTreeSet<_>>())
        };
        assert_eq!(examined(&[2]), [1, 2, 3]);
        assert_eq!(examined(&[2, 3]), [2, 3]);
    }
}
