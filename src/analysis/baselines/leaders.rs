//! The baseline of `perf`: each broker against its peers, on the partitions that each leads.

use super::{RoundTrips, racks};
use crate::analysis::estimates::{Fetches, Leader, most_round_trips, usual_round_trips};
use crate::analysis::outcome::Margin;
use crate::model::{Millis, Run};

/// What the rules see of a run of `perf`.
pub struct Leaders<'a> {
    pub run: &'a Run,
    pub leaders: Vec<Leader<'a>>,
    pub round_trips: RoundTrips<'a>,
}

impl<'a> Leaders<'a> {
    pub fn new(run: &'a Run) -> Self {
        let round_trips = run.brokers.iter().filter_map(|row| Some((row, row.tcp?.rtt_ms)));
        Self {
            run,
            leaders: run.brokers.iter().map(|row| Leader::new(run, row)).collect(),
            round_trips: RoundTrips::new(round_trips),
        }
    }

    /// Then this host or its network is the likelier cause.
    pub fn are_all_unreachable(&self) -> bool {
        self.leaders.len() > 1 && self.leaders.iter().all(|l| l.unreachable_partition().is_some())
    }

    pub fn with_fetches(&self) -> impl Iterator<Item = (&Leader<'a>, &Fetches<'a>)> + Clone {
        self.leaders.iter().filter_map(|leader| Some((leader, leader.fetches.as_ref()?)))
    }

    /// The other brokers that have enough fetches from their own disks.
    pub fn peers(&self, of: &Leader) -> impl Iterator<Item = (&Leader<'a>, &Fetches<'a>)> + Clone {
        let id = of.id();
        self.with_fetches().filter(move |(peer, theirs)| peer.id() != id && !theirs.may_be_remote)
    }

    /// The peer that `leader` is held against, and the `time` that it would need for responses of
    /// `bytes` from as far away.
    ///
    /// Peers with responses of about that size are preferred. A time for smaller responses is scaled
    /// up by size, which can only overstate it.
    pub fn baseline(
        &self,
        leader: &Leader,
        bytes: u64,
        time: impl Fn(&Fetches) -> Millis,
    ) -> Option<(&Fetches<'a>, Millis)> {
        let for_distance = |further: Millis| further.max(Millis::ZERO) * most_round_trips(bytes);
        self.baseline_with(leader, bytes, time, for_distance)
    }

    /// Whether what `leader` takes beyond its round trips is a `margin` and so many `round_trips` more than
    /// what its peers take beyond theirs. A near broker on a slow link is no slower than a far one on a fast link.
    pub fn is_slow_for_its_distance(
        &self,
        leader: &Leader,
        margin: Margin,
        round_trips: f64,
    ) -> bool {
        let Some((own, tcp)) = leader.fetches.as_ref().zip(leader.row.tcp) else { return false };
        // Larger buffers need fewer.
        let seen = self.with_fetches().filter_map(|(of, it)| Some(it.median / of.row.tcp?.rtt_ms));
        let for_a_fetch = seen.fold(usual_round_trips(own.bytes), f64::min);
        let for_distance = |further| further * for_a_fetch;
        let baseline = self.baseline_with(leader, own.bytes, |theirs| theirs.median, for_distance);
        let margin = Margin { floor: margin.floor.max(tcp.rtt_ms * round_trips), ..margin };
        let distance = for_distance(tcp.rtt_ms);
        baseline.is_some_and(|(_, it)| margin.is_reached(own.median - distance, it - distance))
    }

    /// `for_distance` gives the time to add where `leader` is so much further than a peer.
    fn baseline_with(
        &self,
        leader: &Leader,
        bytes: u64,
        time: impl Fn(&Fetches) -> Millis,
        for_distance: impl Fn(Millis) -> Millis,
    ) -> Option<(&Fetches<'a>, Millis)> {
        let peers = self.peers(leader);
        let any_alike = peers.clone().any(|(_, theirs)| theirs.is_alike(bytes));
        let usable = peers.clone().filter(|(_, theirs)| !any_alike || theirs.is_alike(bytes));
        let times: Vec<_> = usable
            .map(|(peer, theirs)| {
                let distance = for_distance(leader.further_than(peer));
                (&peer.row.broker, time(theirs) * theirs.scale_for(bytes) + distance)
            })
            .collect();
        let (chosen, time) = racks::baseline(&leader.row.broker, &times)?;
        let (_, fetches) = { peers }.find(|(peer, _)| peer.id() == chosen.id)?;
        Some((fetches, time))
    }
}
