//! Whether a cluster is screened first, and the experiment that then examines a few of its brokers.

use std::collections::BTreeSet;
use std::time::Duration;

use super::plan::{Experiment, Scope, Target, Unreached};
use super::state::State;
use crate::model::{BrokerId, ProbeResults, Topology};

/// Rounds are made one after another, so examining every broker takes this long for each.
const TIME_PER_BROKER: Duration = Duration::from_millis(500);
/// For up to 20 brokers, for a close look, and at least for a screening.
const SHORTEST: Duration = Duration::from_secs(10);
/// With no more brokers, the two steps would be no quicker.
const MAX_UNSCREENED: u32 = 40;
/// Enough for three fresh connections, of which all brokers together get 100 a second.
const SCREENING_PER_BROKER: Duration = Duration::from_millis(45);

pub const MAX_SUSPECTS: usize = 10;
const FELLOWS_PER_SUSPECT: usize = 2;
/// So the suspects are never the majority, against which each broker is held.
pub const MAX_EXAMINED: usize = MAX_SUSPECTS * (1 + FELLOWS_PER_SUSPECT);

/// The time for all brokers together, and that of the close look if the first is only a screening.
pub fn durations(brokers: usize, asked: Option<Duration>) -> (Duration, Option<Duration>) {
    let brokers = brokers as u32;
    let for_all = SHORTEST.max(TIME_PER_BROKER * brokers);
    if brokers <= MAX_UNSCREENED || asked >= Some(for_all) {
        return (asked.unwrap_or(for_all), None);
    }
    let total = asked.unwrap_or(SHORTEST + SHORTEST.max(SCREENING_PER_BROKER * brokers));
    let close_look = (total / 6).max(SHORTEST).min(total / 2);
    (total - close_look, Some(close_look))
}

impl Experiment {
    /// What follows this screening, if it is one. It examines the first of the `suspects` with
    /// fellow replicas of each, and as many others at random as there is room for.
    pub fn close_look(
        &self,
        suspects: impl IntoIterator<Item = BrokerId>,
        screened: &ProbeResults,
        topology: &Topology,
    ) -> Option<Self> {
        let duration = self.close_look_duration?;
        let mut chosen = Vec::new();
        for id in suspects.into_iter().filter(|id| self.scope.brokers.contains(id)) {
            if chosen.len() < MAX_SUSPECTS && !chosen.contains(&id) {
                chosen.push(id);
            }
        }
        let mut others = Vec::from_iter(self.scope.brokers.iter().copied());
        let mut random = fastrand::Rng::with_seed(self.seed.into());
        random.shuffle(&mut others);
        let mut brokers = BTreeSet::new();
        for id in chosen.into_iter().chain(others) {
            if brokers.len() + 1 + FELLOWS_PER_SUSPECT > MAX_EXAMINED {
                break;
            }
            let replicas = self.slowest_on(id, screened).into_iter().flat_map(|t| &t.replicas);
            brokers.extend(replicas.filter(|&&fellow| fellow != id).take(FELLOWS_PER_SUSPECT));
            brokers.insert(id);
        }
        let is_held = |id: &&_| {
            topology.partition(id).is_some_and(|p| p.replicas.iter().any(|id| brokers.contains(id)))
        };
        let surveyed: Vec<_> = self.state.surveyed.keys().filter(is_held).collect();
        let log_dirs = self.state.log_dirs.iter().filter(|dir| brokers.contains(&dir.broker));
        Some(Self {
            targets: self.targets_among(&brokers),
            remote: Vec::new(),
            state: State::new(topology, &surveyed, &brokers, log_dirs.cloned().collect()),
            scope: Scope { brokers, unreached: Unreached::default(), ..self.scope.clone() },
            profiles: self.profiles.clone(),
            // The screening has written all that a diagnosis may.
            writes: None,
            duration,
            close_look_duration: None,
            // The screening has brought its random offsets into the caches.
            seed: random.u32(..),
            limiter: self.limiter.clone(),
            ..*self
        })
    }

    /// The target whose first read took the broker longest, since only one of its disks may be slow.
    fn slowest_on(&self, broker: BrokerId, screened: &ProbeResults) -> Option<&Target> {
        let first_reads = screened.rounds.iter().filter_map(|round| {
            let own = round.replica_times.iter().find(|set| set.broker == broker)?;
            Some((&round.id, own.first.total))
        });
        let slowest = first_reads.max_by(|a, b| a.1.total_cmp(&b.1));
        slowest
            .and_then(|(id, _)| self.targets.iter().find(|target| target.id == *id))
            .or_else(|| self.largest_on(broker))
    }

    /// Those that two of `brokers` share, and all of a broker that shares none.
    fn targets_among(&self, brokers: &BTreeSet<BrokerId>) -> Vec<Target> {
        let mut targets = self.targets.clone();
        for target in &mut targets {
            target.replicas.retain(|id| brokers.contains(id));
        }
        let shared = targets.iter().filter(|target| target.replicas.len() > 1);
        let sharing: BTreeSet<_> = shared.flat_map(|target| target.replicas.clone()).collect();
        targets.retain(|target| match target.replicas[..] {
            [] => false,
            [only] => !sharing.contains(&only),
            _ => true,
        });
        targets
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Selection;

    #[test]
    fn only_a_large_cluster_with_too_little_time_for_all_is_screened() {
        for (brokers, asked, expected) in [
            (3, None, (10, None)),
            (40, None, (20, None)),
            (40, Some(4), (4, None)),
            (100, None, (10, Some(10))),
            (100, Some(20), (10, Some(10))),
            (100, Some(4), (2, Some(2))),
            (100, Some(50), (50, None)),
            (1000, None, (45, Some(10))),
            (1000, Some(300), (250, Some(50))),
        ] {
            let (first, close_look) = durations(brokers, asked.map(Duration::from_secs));
            assert_eq!((first.as_secs(), close_look.map(|time| time.as_secs())), expected);
        }
    }

    #[test]
    fn suspects_stay_a_minority_and_share_their_bytes_with_a_fellow() {
        for replicas in [1, 2, 3, 5] {
            let topology = Topology::example(200, 200, replicas);
            let all = Experiment::example(&topology, Selection::default(), &[9000; 200]);
            let suspects = || (1..=15).map(|place| BrokerId(place * 13));
            let close = all.close_look(suspects(), &ProbeResults::default(), &topology).unwrap();
            let examined = &close.scope.brokers;
            assert!((2 * MAX_SUSPECTS + 1..=MAX_EXAMINED).contains(&examined.len()));
            assert!(suspects().take(MAX_SUSPECTS).all(|id| examined.contains(&id)));
            assert!(close.uncovered().is_empty());
            assert!(close.targets.iter().all(|t| (t.replicas.len() > 1) == (replicas > 1)));
            let mut surveyed = close.state.surveyed.values().flat_map(|p| &p.replicas);
            assert!(surveyed.all(|id| examined.contains(id)));
        }
    }
}
