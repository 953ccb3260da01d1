//! Splits a broker's typical fetch into distance, link, loss, the broker and the disk.
//!
//! Each part is measured by itself and bounded by what the ones before it leave. The rest is the broker's.

use super::window::{DEFAULT_WINDOW, most_round_trips, usual_round_trips};
use super::{Leader, ProbedBroker};
use crate::analysis::thresholds::{LOW_QUANTILE, MIN_ROUNDS};
use crate::model::{
    Breakdown, Direction, FetchLimit, MibPerSec, Millis, Parts, ReplicaTimes, quantile,
};

/// What was measured of a fetch. Any but its time and its size may be unknown.
#[derive(Default)]
struct Measured {
    time: Millis,
    bytes: u64,
    /// The better reads of as many bytes from the page cache, which waited for nothing but the network.
    best: Millis,
    rtt: Option<Millis>,
    /// The smallest window that a buffer is known to set.
    window: Option<u64>,
    link: Option<MibPerSec>,
    is_link_steady: bool,
    is_lossy: Option<bool>,
    disk: Option<Millis>,
    disk_rate: Option<MibPerSec>,
}

/// The size of its larger reads.
pub fn typical_size(probed: &ProbedBroker) -> Option<f64> {
    quantile(probed.full_rounds().map(|set| set.first.bytes as f64), 0.75)
}

/// Of its reads of about that `size`; `None` if they are too few.
pub fn of_replica(probed: &ProbedBroker, size: f64) -> Option<Breakdown> {
    let is_alike = |set: &ReplicaTimes| (0.8..1.25).contains(&(set.first.bytes as f64 / size));
    let alike = || probed.rounds.iter().filter(|(_, set)| is_alike(set));
    let has_fresh = alike().filter(|(round, _)| round.times_disks()).count() >= MIN_ROUNDS;
    let sets =
        || alike().filter(|(round, _)| round.times_disks() || !has_fresh).map(|&(_, set)| set);
    let time = quantile(sets().map(|set| set.first.total), 0.5)?;
    let cached = |q| quantile(sets().map(|set| set.cached.total), q);
    let link = probed.best_link().filter(|link| !link.may_be_paced);
    let loss = probed.loss(Direction::FromBroker);
    let measured = Measured {
        time,
        bytes: size as u64,
        best: cached(LOW_QUANTILE)?,
        rtt: probed.round_trip(),
        window: probed.pings.profile.as_ref().and_then(|it| it.send_buffer).map(u64::from),
        link: link.map(|link| link.rate),
        is_link_steady: link.is_some_and(|link| link.is_steady),
        is_lossy: (loss.all.transfers > 0).then(|| loss.is_frequent()),
        disk: has_fresh.then_some(if probed.has_cold_reads() {
            time - cached(0.5)?
        } else {
            Millis::ZERO
        }),
        disk_rate: disk_rate(probed),
    };
    (sets().count() >= MIN_ROUNDS).then(|| measured.split())
}

/// That of its slowest disk, if it could be measured. On a busy broker, the wait for a core is part of that time.
fn disk_rate(probed: &ProbedBroker) -> Option<MibPerSec> {
    let disks = probed.disks.iter().filter_map(|disk| Some((disk, disk.rate()?)));
    let (slowest, rate) = disks.min_by(|a, b| a.1.total_cmp(&b.1))?;
    (!slowest.is_mostly_hidden() && !slowest.is_too_quick_to_time() && !probed.is_busy())
        .then_some(rate)
}

/// `diagnosed` is the same broker in a diagnosis that followed. `None` with too few fetches.
pub fn of_leader(
    leader: &Leader,
    may_be_cold: bool,
    diagnosed: Option<&ProbedBroker>,
) -> Option<Breakdown> {
    let fetches = leader.fetches.as_ref()?;
    let link = diagnosed.and_then(|probed| probed.best_link().filter(|link| !link.may_be_paced));
    let disk_rate = diagnosed.and_then(disk_rate);
    // The diagnosis read other records, which may have been cold where these were not.
    let disk = disk_rate.map(|rate| rate.time_for(fetches.bytes));
    let disk = disk.filter(|&time| may_be_cold && time * 0.8 <= fetches.low_quantile());
    let tcp = leader.row.tcp;
    // Only a diagnosis tells lost packets from reordered ones.
    let loses_packets = |probed: &ProbedBroker| probed.loss(Direction::FromBroker).is_frequent();
    let measured = Measured {
        time: fetches.median,
        bytes: fetches.bytes,
        best: fetches.median,
        rtt: tcp.map(|tcp| tcp.rtt_ms),
        window: tcp.and_then(|tcp| tcp.receive_window).map(u64::from),
        link: link.map(|link| link.rate),
        is_link_steady: link.is_some_and(|link| link.is_steady),
        is_lossy: tcp.map(|_| leader.has_many_gaps() && diagnosed.is_none_or(loses_packets)),
        disk,
        disk_rate,
    };
    Some(measured.split())
}

impl Measured {
    fn split(self) -> Breakdown {
        let mut left = self.time;
        let mut take = |part: Millis| {
            let part = part.max(Millis::ZERO).min(left);
            left = left - part;
            part
        };
        let first_round_trip = self.rtt.map(&mut take);
        let disk = self.disk.map(&mut take);
        let link = self.link.map(|rate| take(rate.time_for(self.bytes)));
        let is_lossy = self.is_lossy == Some(true);
        let in_windows = self.rtt.map(|rtt| {
            // Lost packets shrink the window, and that time is theirs.
            let by_default = if is_lossy { usual_round_trips } else { most_round_trips };
            let by_buffer = self.window.map_or(0.0, |it| self.bytes as f64 / it.max(1) as f64);
            let most = rtt * (by_default(self.bytes).max(by_buffer) - 1.0);
            // The link carries one window while the next is waited for.
            take((self.best - rtt).min(most) - link.unwrap_or_default())
        });
        let loss = self.is_lossy.map(|_| take(if is_lossy { self.time } else { Millis::ZERO }));
        let distance = first_round_trip.zip(in_windows).map(|(first, more)| first + more);
        let parts = Parts { distance, link, loss, broker: Some(left), disk };

        // A link that is not steady may as well be the pace at which the broker sends.
        let (on_link, sending) = if self.is_link_steady { (link, None) } else { (None, link) };
        let limits = [
            (first_round_trip, None),
            (in_windows.zip(loss).map(|(a, b)| a + b), Some(FetchLimit::Window)),
            (on_link, Some(FetchLimit::Link)),
            (disk, Some(FetchLimit::Disk)),
            // Without those, the rest may be theirs.
            (Some(left + sending.unwrap_or_default()), link.map(|_| FetchLimit::Broker)),
        ];
        let largest = limits
            .into_iter()
            .max_by(|a, b| a.0.unwrap_or_default().total_cmp(&b.0.unwrap_or_default()));
        let window = self.rtt.zip(distance).map(|(rtt, distance)| {
            (self.bytes as f64 * (rtt / (distance + loss.unwrap_or_default()))) as u64
        });
        // Where the link is unknown, only a fetch that takes as long as a known buffer makes it shows a window.
        let is_plausible = |limit: &FetchLimit| {
            let most = 2 * self.window.unwrap_or(u64::MAX).min(*DEFAULT_WINDOW.end());
            let fits = window <= Some(most) && left <= self.time * 0.25;
            *limit != FetchLimit::Window || link.is_some() || fits
        };
        let limit = largest.and_then(|(_, limit)| limit).filter(is_plausible);
        Breakdown {
            typical_fetch_ms: Some(self.time),
            typical_fetch_bytes: Some(self.bytes),
            time_ms: Some(parts),
            limit,
            round_trip_ms: self.rtt,
            window_bytes: window.filter(|_| limit == Some(FetchLimit::Window)),
            link_mib_per_s: self.link,
            disk_mib_per_s: self.disk_rate,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rounded parts and the limit of a read of 1 MiB from a default send buffer.
    fn split(
        rtt: f64,
        link: f64,
        cached: f64,
        disk: f64,
        is_lossy: bool,
    ) -> ([f64; 5], Option<FetchLimit>) {
        let measured = Measured {
            time: Millis(cached + disk),
            bytes: 1 << 20,
            best: Millis(cached),
            rtt: Some(Millis(rtt)),
            link: Some(MibPerSec(link)),
            is_link_steady: true,
            is_lossy: Some(is_lossy),
            disk: Some(Millis(disk)),
            ..Measured::default()
        };
        let Breakdown { time_ms, limit, .. } = measured.split();
        (time_ms.unwrap().all().map(|part| part.unwrap().0.round()), limit)
    }

    #[test]
    fn one_time_can_have_four_reasons() {
        use FetchLimit::*;
        assert_eq!(split(1.3, 1000.0, 9.0, 0.0, false), ([8.0, 1.0, 0.0, 0.0, 0.0], Some(Window)));
        assert_eq!(split(0.1, 115.0, 9.0, 0.0, false), ([0.0, 9.0, 0.0, 0.0, 0.0], Some(Link)));
        assert_eq!(split(0.1, 1000.0, 1.2, 7.8, false), ([0.0, 1.0, 0.0, 0.0, 8.0], Some(Disk)));
        assert_eq!(split(0.1, 1000.0, 9.0, 0.0, false), ([0.0, 1.0, 0.0, 8.0, 0.0], Some(Broker)));
    }

    #[test]
    fn a_lossy_path_keeps_the_distance_of_a_sound_one() {
        assert_eq!(split(20.0, 1000.0, 500.0, 0.0, true).0, [111.0, 1.0, 388.0, 0.0, 0.0]);
    }
}
