//! How far each broker and each rack is from this host, by the p10 of its pings.

use std::collections::BTreeMap;

use super::racks;
use crate::analysis::stats::upper_median;
use crate::analysis::thresholds::{LOW_QUANTILE, MIN_DELAY, ZONE_DISTANCE};
use crate::model::{Broker, BrokerId, BrokerProbeStats, Millis, Note};

/// Healthy brokers' pings differ by this much at the same distance.
const PING_NOISE: Millis = Millis(0.25);

pub struct Distances<'a> {
    brokers: BTreeMap<BrokerId, Distance>,
    /// How far behind the nearest broker each rack's nearest is.
    racks: BTreeMap<&'a str, Millis>,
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

impl<'a> Distances<'a> {
    pub fn new(brokers: &[(&'a Broker, &BrokerProbeStats)]) -> Self {
        let fast_ends: Vec<_> = brokers
            .iter()
            .filter_map(|&(broker, pings)| {
                Some((broker, pings.ping_ms.quantile(LOW_QUANTILE)?, pings.rtt))
            })
            .collect();
        let nearest =
            fast_ends.iter().map(|&(_, time, _)| time).reduce(Millis::min).unwrap_or_default();
        let mut distances = Self { brokers: BTreeMap::new(), racks: BTreeMap::new() };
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
            if let Some(rack) = &broker.rack {
                let known = distances.racks.entry(rack).or_insert(distance.beyond_nearest);
                *known = known.min(distance.beyond_nearest);
            }
        }
        distances
    }

    pub fn of(&self, id: BrokerId) -> Distance {
        self.brokers.get(&id).copied().unwrap_or_default()
    }

    /// Whether the broker is as far as its rack, and that rack one of several that are further
    /// from this host than another. That is how zones look from inside one of them.
    pub fn is_in_far_zone(&self, broker: &Broker) -> bool {
        let Some(&rack) = broker.rack.as_deref().and_then(|rack| self.racks.get(rack)) else {
            return false;
        };
        self.racks.values().filter(|&&distance| distance >= PING_NOISE).count() >= 2
            && (PING_NOISE..=ZONE_DISTANCE).contains(&rack)
            && self.of(broker.id).beyond_nearest - rack < MIN_DELAY
    }

    /// A note for a cluster that spans zones.
    pub fn near_rack(&self) -> Option<Note> {
        let (rack, _) = self.racks.iter().min_by(|a, b| a.1.total_cmp(b.1))?;
        let by = self.racks.values().copied().reduce(Millis::max)?;
        (by >= MIN_DELAY).then(|| Note::NearRack { rack: (*rack).into(), by })
    }
}
