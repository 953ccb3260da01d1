//! How much further each broker is from this host than its peers, by the p10 of its pings.

use std::collections::BTreeMap;

use super::racks;
use crate::analysis::estimates::ProbedBroker;
use crate::analysis::stats::upper_median;
use crate::analysis::thresholds::LOW_QUANTILE;
use crate::model::{BrokerId, Millis};

/// Healthy brokers' pings differ by this much at the same distance.
const PING_NOISE: Millis = Millis(0.25);

pub struct Distances {
    brokers: BTreeMap<BrokerId, Distance>,
    /// The p10 of the nearest broker's pings.
    pub nearest: Millis,
}

/// Differences in round-trip time. None is negative.
#[derive(Debug, Clone, Copy, Default)]
pub struct Distance {
    pub beyond_peers: Millis,
    pub beyond_nearest: Millis,
    /// `beyond_peers` as far as it is surely the path's. Pings also see past a proxy, but hold the
    /// brokers' own differences; the kernel's round trip is exact, but ends at a proxy.
    pub path_beyond_peers: Millis,
}

impl Distances {
    pub fn new(brokers: &[ProbedBroker]) -> Self {
        let ping = |probed: &ProbedBroker| probed.pings.ping_ms.quantile(LOW_QUANTILE);
        // The pings' connection may be one that takes a dead link.
        let rtt = |probed: &ProbedBroker| probed.pings.rtt.or_else(|| probed.round_trip());
        let all = Vec::from_iter(brokers.iter().map(|probed| (probed, ping(probed), rtt(probed))));
        let nearest = all.iter().filter_map(|it| it.1).reduce(Millis::min).unwrap_or_default();
        let distance = |&(probed, ping, rtt): &(&ProbedBroker, Option<Millis>, Option<Millis>)| {
            let peers = |only_read: bool| {
                let others = all.iter().filter(move |(peer, ..)| peer.id() != probed.id());
                others.filter(move |(peer, ..)| !only_read || peer.bytes.is_some())
            };
            let by_pings = |only_read| {
                let times =
                    peers(only_read).filter_map(|&(peer, ping, _)| Some((peer.broker, ping?)));
                let theirs = racks::baseline(probed.broker, &Vec::from_iter(times));
                ping.zip(theirs).map_or(Millis::ZERO, |(ours, (_, theirs))| ours - theirs)
            };
            // Its reads are held only against the peers that gave some.
            let was_read = probed.bytes.is_some();
            let their_rtt = upper_median(peers(was_read).filter_map(|it| it.2));
            let by_kernel = rtt.zip(their_rtt).map_or(Millis::ZERO, |(ours, theirs)| ours - theirs);
            let distance = Distance {
                beyond_peers: by_pings(false).max(Millis::ZERO),
                beyond_nearest: ping.unwrap_or(nearest) - nearest,
                path_beyond_peers: by_kernel.max(by_pings(was_read) - PING_NOISE).max(Millis::ZERO),
            };
            (probed.id(), distance)
        };
        Self { brokers: all.iter().map(distance).collect(), nearest }
    }

    pub fn of(&self, id: BrokerId) -> Distance {
        self.brokers.get(&id).copied().unwrap_or_default()
    }
}
