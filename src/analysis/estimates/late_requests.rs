//! Finds those of one broker's small requests that took far longer than its typical one.

use crate::analysis::thresholds::{LATE_REQUEST, LONG_PAUSE, MIN_PAUSE};
use crate::model::{BrokerProbeStats, Figure, LatePing, Millis, ReplicaTimes, Seconds, quantile};

pub struct LateRequests {
    /// When each was sent, and how late it was.
    pub late: Vec<(Seconds, Millis)>,
    pub requests: u64,
    /// Those of them that were steady pings, and so have controls. None was held up by our own reads.
    pub pings: Vec<LatePing>,
    typical_ping: Millis,
}

/// The TCP connects that were tried while the broker was silent.
pub struct Connects {
    succeeded: usize,
    tried: usize,
}

impl Connects {
    pub fn during<'a>(pauses: impl Iterator<Item = &'a LatePing> + Clone) -> Self {
        Self {
            succeeded: pauses.clone().filter(|pause| pause.connect_succeeded).count(),
            tried: pauses.filter(|pause| !pause.connect_skipped).count(),
        }
    }

    /// Otherwise the broker's kernel was silent too, and it may as well be the link.
    pub fn have_mostly_succeeded(&self) -> bool {
        2 * self.succeeded > self.tried
    }

    pub fn figure(&self) -> Figure {
        let name = "TCP connects during a pause that succeeded";
        Figure::Count { name, count: self.succeeded, total: self.tried }
    }
}

/// The lower quartile: under a tight CPU limit, the median ping is itself late.
fn typical_ping(pings: &BrokerProbeStats) -> Millis {
    pings.ping_ms.quantile(0.25).unwrap_or_default()
}

/// Whether our own read from the broker's disk held up the network thread that serves `ping`. The
/// control may be on that thread too, so then the ping must have been late for just that time.
fn is_behind(ping: &LatePing, set: &ReplicaTimes) -> bool {
    let began = set.at_s + set.ping.seconds();
    let ended = began + (set.first.total + set.second.unwrap_or_default().total).seconds();
    let answered = ping.at_s + ping.ms.seconds();
    let is_within = began - set.ping.min(LATE_REQUEST).seconds() <= ping.at_s
        && answered <= ended + LATE_REQUEST.seconds();
    set.first_reads() - set.cached.total >= LATE_REQUEST
        && set.at_s < answered
        && ping.at_s < ended
        && (ping.control_responded || is_within)
}

impl LateRequests {
    pub fn new(pings: &BrokerProbeStats, rounds: &[&ReplicaTimes], elapsed: Seconds) -> Self {
        let typical = typical_ping(pings);
        let is_late = |ping: &&LatePing| {
            ping.ms - typical >= LATE_REQUEST && !rounds.iter().any(|set| is_behind(ping, set))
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
        Self { late, requests, pings: late_pings, typical_ping: typical }
    }

    /// The late pings during which the control connection was silent too.
    pub fn silences(&self) -> impl Iterator<Item = &LatePing> + Clone {
        self.pings.iter().filter(|late| !late.control_responded)
    }

    /// Those of them that were longer than an ordinary garbage collection.
    pub fn pauses(&self) -> impl Iterator<Item = &LatePing> + Clone {
        self.silences().filter(|late| late.ms - self.typical_ping >= MIN_PAUSE)
    }

    /// Those of them that no garbage collection comes near, while its kernel still took connections.
    pub fn long_pauses(&self) -> impl Iterator<Item = &LatePing> {
        self.pauses().filter(|pause| pause.ms >= LONG_PAUSE && pause.connect_succeeded)
    }

    pub fn share(&self) -> Option<f64> {
        (self.requests > 0).then(|| self.late.len() as f64 / self.requests as f64)
    }
}
