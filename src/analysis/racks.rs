//! What racks say about a difference between brokers.

use std::collections::BTreeSet;

use crate::analysis::stats::upper_median;
use crate::model::{Broker, BrokerId, text};

/// Zones of one region are at most about this far apart, in milliseconds of round trip.
pub const ZONE_DISTANCE_MS: f64 = 5.0;

/// What a broker's figure is held against: the upper median of its peers' figures.
///
/// So a broker stands out only against a majority, and a client that is near one zone of three
/// condemns neither of the others. Where its own rack has enough brokers and is faster, that
/// counts instead, so that a fault in the near zone is not hidden by the far ones.
pub fn reference(broker: &Broker, peers: &[(&Broker, f64)]) -> Option<f64> {
    let all = upper_median(peers.iter().map(|&(_, figure)| figure))?;
    let same_rack = |peer: &Broker| peer.rack.is_some() && peer.rack == broker.rack;
    let mates: Vec<f64> = peers.iter().filter(|(peer, _)| same_rack(peer)).map(|p| p.1).collect();
    Some(
        upper_median(mates.iter().copied())
            .filter(|_| mates.len() >= 2)
            .map_or(all, |m| m.min(all)),
    )
}

/// Whether no rack holds both one of `slower` and one of the other brokers.
pub fn split_along_racks(brokers: &[&Broker], slower: &[BrokerId]) -> bool {
    let racks = |slow: bool| -> BTreeSet<_> {
        brokers.iter().filter(|b| slower.contains(&b.id) == slow).map(|b| &b.rack).collect()
    };
    brokers.iter().all(|broker| broker.rack.is_some()) && racks(true).is_disjoint(&racks(false))
}

/// A clause for the verdict when all suspects stand in one rack and others stand elsewhere.
pub fn shared_by(brokers: &[&Broker], suspects: &[BrokerId]) -> Option<String> {
    let rack = brokers.iter().find(|broker| suspects.contains(&broker.id))?.rack.as_ref()?;
    let (inside, outside): (Vec<&Broker>, Vec<_>) =
        brokers.iter().partition(|broker| broker.rack.as_ref() == Some(rack));
    if outside.is_empty() || outside.iter().any(|broker| suspects.contains(&broker.id)) {
        return None;
    }
    let spared: Vec<_> = inside.iter().map(|b| b.id).filter(|id| !suspects.contains(id)).collect();
    match (suspects.len(), spared.is_empty()) {
        (1, false) => None,
        (1, true) => Some(format!(
            "it is the only broker measured in rack {rack}, so that rack's switch or its distance \
             from this host would look the same"
        )),
        (_, true) => Some(format!(
            "they are all of rack {rack}, which is slow either through its switch or because it \
             is far from this host"
        )),
        (_, false) => Some(format!(
            "they share rack {rack}, where {} showed no fault",
            text::named("broker", spared)
        )),
    }
}
