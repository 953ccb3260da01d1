//! Which peer is a broker's baseline, and what racks say about a difference between brokers.

use std::collections::BTreeSet;

use crate::analysis::stats::upper_median_by;
use crate::model::{Broker, BrokerId, Millis, Note};

/// The peer that a broker is held against, with its time: the upper median of `peers`.
///
/// So a broker stands out only against a majority, and a client that is near one zone of three
/// condemns neither of the others. Where the broker's own rack has two peers or more and is faster,
/// it counts instead, so that a fault in the near zone is not hidden by the far ones.
pub fn baseline<'a>(
    broker: &Broker,
    peers: &[(&'a Broker, Millis)],
) -> Option<(&'a Broker, Millis)> {
    let median = |peers: Vec<(&'a Broker, Millis)>| upper_median_by(peers, |peer| peer.1.0);
    let of_all = median(peers.to_vec())?;
    let in_rack = peers.iter().filter(|(peer, _)| peer.rack.is_some() && peer.rack == broker.rack);
    let of_rack = Some(in_rack.copied().collect::<Vec<_>>())
        .filter(|mates| mates.len() >= 2)
        .and_then(median);
    Some(of_rack.filter(|of_rack| of_rack.1 < of_all.1).unwrap_or(of_all))
}

/// A note when all suspects stand in one rack and other brokers stand elsewhere.
pub fn shared_by(brokers: &[&Broker], suspects: &BTreeSet<BrokerId>) -> Option<Note> {
    let rack = brokers.iter().find(|broker| suspects.contains(&broker.id))?.rack.as_ref()?;
    let (inside, outside): (Vec<&Broker>, Vec<_>) =
        brokers.iter().partition(|broker| broker.rack.as_ref() == Some(rack));
    if outside.is_empty() || outside.iter().any(|broker| suspects.contains(&broker.id)) {
        return None;
    }
    let spared: Vec<_> = inside.iter().map(|b| b.id).filter(|id| !suspects.contains(id)).collect();
    // One suspect among healthy neighbours says nothing about its rack.
    (suspects.len() > 1 || spared.is_empty())
        .then(|| Note::SuspectsShareRack { rack: rack.clone(), spared })
}
