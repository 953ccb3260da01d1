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
        let fast_ends = Vec::from_iter(brokers.iter().filter_map(|probed| {
            Some((probed.broker, probed.pings.ping_ms.quantile(LOW_QUANTILE)?, probed.pings.rtt))
        }));
        let nearest =
            fast_ends.iter().map(|&(_, time, _)| time).reduce(Millis::min).unwrap_or_default();
        let mut distances = Self { brokers: BTreeMap::new(), nearest };
        for &(broker, time, rtt) in &fast_ends {
            let peers = || fast_ends.iter().filter(|(peer, ..)| peer.id != broker.id);
            let times: Vec<_> = peers().map(|&(peer, time, _)| (peer, time)).collect();
            let beyond_peers =
                racks::baseline(broker, &times).map_or(Millis::ZERO, |(_, theirs)| time - theirs);
            let their_rtt = upper_median(peers().filter_map(|&(.., rtt)| rtt));
            let by_kernel = rtt.zip(their_rtt).map_or(Millis::ZERO, |(ours, theirs)| ours - theirs);
            let distance = Distance {
                beyond_peers: beyond_peers.max(Millis::ZERO),
                beyond_nearest: time - nearest,
                path_beyond_peers: by_kernel.max(beyond_peers - PING_NOISE).max(Millis::ZERO),
            };
            distances.brokers.insert(broker.id, distance);
        }
        distances
    }

    pub fn of(&self, id: BrokerId) -> Distance {
        self.brokers.get(&id).copied().unwrap_or_default()
    }
}
