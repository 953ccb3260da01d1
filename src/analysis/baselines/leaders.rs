//! The baseline of `perf`: each broker against its peers, on the partitions that each leads.

use super::racks;
use crate::analysis::estimates::{Fetches, Leader};
use crate::model::{Millis, Run};

/// What the rules see of a run of `perf`.
pub struct Leaders<'a> {
    pub run: &'a Run,
    pub leaders: Vec<Leader<'a>>,
}

impl<'a> Leaders<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, leaders: run.brokers.iter().map(|row| Leader::new(run, row)).collect() }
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
}
