//! How long a round trip to each broker may be and still be only its distance.

use crate::analysis::outcome::Margin;
use crate::analysis::stats::upper_median;
use crate::analysis::thresholds::{MIN_DELAY, ZONE_DISTANCE};
use crate::model::{BrokerId, BrokerRow, Millis, Note, Shift};

/// Paths within one zone differ by less than this, and so does one path from day to day. Over a long
/// distance, connections may also take different routes.
const SAME_ZONE: Margin = Margin::new(1.05, 0.6);

pub struct RoundTrips<'a> {
    /// The nearest first.
    all: Vec<(&'a BrokerRow, Millis)>,
}

/// A round trip against the baseline that it comes closest to being a fault by.
#[derive(Debug, Clone, Copy)]
pub struct RoundTrip {
    pub shift: Shift,
    /// From here on it is a fault.
    pub limit: Millis,
}

impl RoundTrip {
    pub fn is_too_long(self) -> bool {
        self.shift.ours >= self.limit
    }
}

impl<'a> RoundTrips<'a> {
    pub fn new(all: impl IntoIterator<Item = (&'a BrokerRow, Millis)>) -> Self {
        let mut all = Vec::from_iter(all);
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        Self { all }
    }

    /// Against its peers: it may be in another zone than the nearest, unless it shares a rack with some.
    /// `None` if it has no round trip, or no peer has.
    pub fn against_peers(&self, id: BrokerId) -> Option<RoundTrip> {
        let (row, ours) = self.find(id)?;
        let against = |baseline, least: Millis| RoundTrip {
            shift: Shift::new(Shift::KERNEL_RTT, ours, baseline),
            limit: SAME_ZONE.limit(baseline).max(least),
        };
        let times = || self.peers(id).map(|(_, time)| time);
        let of_zones = against(upper_median(times())?, times().next()? + ZONE_DISTANCE);
        let rack = &row.broker.rack;
        let in_rack =
            self.peers(id).filter(|(peer, _)| rack.is_some() && peer.broker.rack == *rack);
        let of_rack = upper_median(in_rack.map(|(_, time)| time));
        Some(stricter(of_zones, of_rack.map(|baseline| against(baseline, Millis::ZERO))))
    }

    /// The same, or against its own past. What all brokers have gained since then is this host's.
    pub fn of(&self, id: BrokerId) -> Option<RoundTrip> {
        let (row, ours) = self.find(id)?;
        let gains = self.peers(id).filter_map(|(it, time)| Some(time - it.earlier_round_trip_ms?));
        let shared = upper_median(gains).unwrap_or_default().max(Millis::ZERO);
        let of_past = row.earlier_round_trip_ms.map(|earlier| RoundTrip {
            shift: Shift::new(Shift::KERNEL_RTT_SINCE, ours, earlier),
            limit: SAME_ZONE.limit(earlier + shared),
        });
        match self.against_peers(id) {
            Some(of_peers) if of_peers.is_too_long() => Some(of_peers),
            Some(of_peers) => Some(stricter(of_peers, of_past)),
            None => of_past,
        }
    }

    /// Those that are further beyond the nearest than any zone is.
    pub fn beyond_zones(&self) -> impl Iterator<Item = BrokerId> {
        let limit = self.all.first().map(|&(_, it)| SAME_ZONE.limit(it).max(it + ZONE_DISTANCE));
        self.all.iter().filter(move |it| Some(it.1) >= limit).map(|(row, _)| row.broker.id)
    }

    pub fn are_all_far(&self) -> bool {
        self.all.iter().all(|&(_, time)| time >= ZONE_DISTANCE)
    }

    /// `None` where all are near, and about as near as each other.
    pub fn note(&self) -> Option<Note> {
        let (nearest, furthest) = (self.all.first()?.1, self.all.last()?.1);
        let all = self.all.iter().map(|&(row, time)| (row.broker.id, time));
        (furthest - nearest >= SAME_ZONE.floor || nearest >= MIN_DELAY)
            .then(|| Note::Distances(all.collect()))
    }

    fn find(&self, id: BrokerId) -> Option<(&'a BrokerRow, Millis)> {
        self.all.iter().copied().find(|(row, _)| row.broker.id == id)
    }

    fn peers(&self, id: BrokerId) -> impl Iterator<Item = (&'a BrokerRow, Millis)> {
        self.all.iter().copied().filter(move |(row, _)| row.broker.id != id)
    }
}

fn stricter(one: RoundTrip, other: Option<RoundTrip>) -> RoundTrip {
    other.filter(|other| other.limit < one.limit).unwrap_or(one)
}
