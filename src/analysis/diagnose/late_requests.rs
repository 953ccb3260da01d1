//! Finds those of one broker's small requests that took far longer than its typical one.

use crate::analysis::thresholds::LATE_REQUEST;
use crate::model::{BrokerProbeStats, LatePing, Millis, ReplicaTimes, Seconds, quantile};

pub struct LateRequests {
    /// When each was sent, and how late it was.
    pub late: Vec<(Seconds, Millis)>,
    pub requests: u64,
    /// Those of them that were steady pings, and so have controls.
    pub pings: Vec<LatePing>,
}

/// The lower quartile: under a tight CPU limit, the median ping is itself late.
pub fn typical_ping(pings: &BrokerProbeStats) -> Millis {
    pings.ping_ms.quantile(0.25).unwrap_or_default()
}

impl LateRequests {
    pub fn new(pings: &BrokerProbeStats, rounds: &[&ReplicaTimes], elapsed: Seconds) -> Self {
        // Our own reads from its disk hold up one of the broker's network threads.
        let cold_reads: Vec<_> = rounds
            .iter()
            .filter(|set| set.first.total - set.cached.total >= LATE_REQUEST)
            .map(|set| set.at_s..set.at_s + (set.ping + set.first.total).seconds())
            .collect();
        let typical = typical_ping(pings);
        let is_late = |ping: &&LatePing| {
            let end = ping.at_s + ping.ms.seconds();
            ping.ms - typical >= LATE_REQUEST
                && !cold_reads
                    .iter()
                    .any(|read| read.start < end && ping.at_s < read.end && ping.control_responded)
        };
        let late_pings: Vec<_> = pings.late_pings.iter().filter(is_late).copied().collect();
        let mut late: Vec<_> =
            late_pings.iter().map(|ping| (ping.at_s, ping.ms - typical)).collect();
        let in_rounds: [fn(&ReplicaTimes) -> Millis; 2] =
            [|set| set.ping, |set| set.cached.first_byte];
        for time in in_rounds {
            let typical = quantile(rounds.iter().map(|set| time(set)), 0.5).unwrap_or_default();
            let extra = rounds.iter().map(|set| (set.at_s, time(set) - typical));
            late.extend(extra.filter(|&(_, extra)| extra >= LATE_REQUEST));
        }
        let watched = pings.ping_ms.count() as f64 * (pings.watched(elapsed) / elapsed).min(1.0);
        let requests =
            (watched as u64 + (in_rounds.len() * rounds.len()) as u64).max(late.len() as u64);
        Self { late, requests, pings: late_pings }
    }

    pub fn share(&self) -> Option<f64> {
        (self.requests > 0).then(|| self.late.len() as f64 / self.requests as f64)
    }
}
