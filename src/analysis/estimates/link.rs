//! How fast the slowest link between a broker and this host is, by the peak rates of its cached reads.

use super::window::DEFAULT_WINDOW;
use crate::analysis::thresholds::{MIN_DELAY, MIN_ROUNDS_TO_CLEAR};
use crate::model::{MibPerSec, Millis, ParallelRead, Read, may_be_pace, quantile};

#[derive(Debug, Clone)]
pub struct Link {
    peaks: Vec<MibPerSec>,
    /// How many read at once.
    pub connections: u32,
    /// The link is at least so fast. A read may also be slower for the broker, this host or TCP's pacing.
    pub rate: MibPerSec,
    /// Whether that may be the pace of BBR, which is one to three windows in a round trip.
    pub may_be_paced: bool,
    /// Whether it may be that of the broker's encrypting, which reaches one rate whenever it has a core to itself.
    pub may_be_cipher: bool,
    /// Whether most reads peaked at that rate, as they do on a link or at a pace, and not at the speed of a processor.
    pub is_steady: bool,
}

impl Link {
    /// `bytes` is the size of a typical `cached` read. The reads `of_flows` are on fresh connections, which
    /// may be slower. They count too where they agree with those, or where a far broker has too few of those.
    /// `None` if all are too few.
    pub fn new(
        cached: impl Iterator<Item = Read>,
        of_flows: impl Iterator<Item = Read>,
        bytes: u64,
        rtt: Millis,
        uses_tls: bool,
    ) -> Option<Self> {
        let own = Vec::from_iter(cached.filter_map(peak));
        let all = Vec::from_iter(own.iter().copied().chain(of_flows.filter_map(peak)));
        let peaks = if own.len() < MIN_ROUNDS_TO_CLEAR || is_narrow(&all) { all } else { own };
        Self::of_peaks(peaks, 1, bytes, rtt, uses_tls)
    }

    /// By those of the `reads` that had the most connections. A pace is no match for that of more connections,
    /// so it counts only with all.
    pub fn of_parallel(reads: &[&ParallelRead], rtt: Millis, uses_tls: bool) -> Option<Self> {
        let ParallelRead { connections, read, .. } =
            **reads.iter().max_by_key(|it| it.connections)?;
        let widest = reads.iter().filter(|it| it.connections == connections);
        let bytes = read.bytes.checked_div(connections.into())?;
        let peaks = widest.filter_map(|it| peak(it.read)).collect();
        let mut link = Self::of_peaks(peaks, connections, bytes, rtt, uses_tls)?;
        // A pace would have doubled with the connections.
        let with_fewer = reads.iter().filter(|it| it.connections < connections);
        let slowest = with_fewer.filter_map(|it| peak(it.read)).reduce(MibPerSec::min);
        link.may_be_paced &= slowest < Some(link.rate * 0.75);
        (!link.may_be_paced || connections as usize >= ParallelRead::MAX_CONNECTIONS)
            .then_some(link)
    }

    /// Each of the `connections` brought so many `bytes`.
    fn of_peaks(
        peaks: Vec<MibPerSec>,
        connections: u32,
        bytes: u64,
        rtt: Millis,
        uses_tls: bool,
    ) -> Option<Self> {
        let of = |q| quantile(peaks.iter().copied(), q);
        // Now and then packets pile up behind the link, and then arrive together.
        let rate = of(0.9).filter(|rate| rate.0 > 0.0 && peaks.len() >= MIN_ROUNDS_TO_CLEAR)?;
        let may_be_paced = may_be_pace(rate, connections, bytes.min(*DEFAULT_WINDOW.end()), rtt);
        // The middle half of the reads lie close together, or on a link that others use too, the upper half.
        let [median, upper] = [of(0.5)?, of(0.75)?];
        let is_narrow = is_narrow(&peaks);
        let is_steady = is_narrow || median >= rate * 0.85 && upper >= rate * 0.9;
        Some(Self {
            peaks,
            connections,
            rate,
            may_be_paced,
            may_be_cipher: uses_tls && !is_narrow,
            is_steady,
        })
    }

    pub fn reads(&self) -> usize {
        self.peaks.len()
    }

    pub fn reads_slower_than(&self, rate: MibPerSec) -> usize {
        self.peaks.iter().filter(|&&peak| peak < rate).count()
    }
}

/// Whether the middle half lie within a tenth.
fn is_narrow(peaks: &[MibPerSec]) -> bool {
    let [lower, upper] = [0.25, 0.75].map(|q| quantile(peaks.iter().copied(), q));
    lower >= upper.map(|upper| upper * 0.9)
}

/// Where this host looked only once most of a response had come, its peak holds the wait for the first byte,
/// and so a delay in the broker or in a proxy. Such a read ends too soon after that byte for its peak.
fn peak(read: Read) -> Option<MibPerSec> {
    let longest = (read.total - read.first_byte) * 2.0 + MIN_DELAY * 0.25;
    read.peak_mib_per_s.filter(|peak| peak.time_for(read.bytes) <= longest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BrokerId, Seconds};

    /// 25 ms away, after one read at each of the `earlier` rates on 2, 4, ... connections, and twelve at the `last`.
    fn of_parallel(earlier: &[f64], last: f64) -> Option<(f64, bool)> {
        let widths = (1..).map(|step: usize| 1 << step.min(earlier.len() + 1));
        let read = |(rate, connections): (f64, u32)| {
            let (bytes, rate) = (u64::from(connections) << 17, MibPerSec(rate));
            let total = rate.time_for(bytes);
            let read = Read { bytes, total, peak_mib_per_s: Some(rate), ..Read::default() };
            ParallelRead { broker: BrokerId(1), at_s: Seconds::ZERO, connections, read }
        };
        let reads = Vec::from_iter(earlier.iter().copied().chain([last; 12]).zip(widths).map(read));
        let link = Link::of_parallel(&Vec::from_iter(&reads), Millis(25.0), false)?;
        Some((link.rate.0, link.may_be_paced))
    }

    #[test]
    fn fresh_connections_that_agree_outweigh_a_few_reads_that_piled_up() {
        let reads = |peaks: [u16; 12]| {
            peaks.into_iter().map(|peak| MibPerSec(peak.into())).map(|peak| {
                let total = peak.time_for(1 << 16);
                Read { bytes: 1 << 16, total, peak_mib_per_s: Some(peak), ..Read::default() }
            })
        };
        let link = |of_flows| {
            let cached = reads([94, 105, 106, 108, 111, 112, 114, 116, 126, 131, 150, 174]);
            let link =
                Link::new(cached, reads([of_flows; 12]), 1 << 16, Millis(0.1), false).unwrap();
            (link.rate.0, link.is_steady)
        };
        assert_eq!([link(118), link(60)], [(131.0, true), (150.0, false)]);
    }

    #[test]
    fn a_rate_that_more_connections_do_not_raise_is_the_links() {
        assert_eq!(of_parallel(&[60.0, 61.0], 64.0), Some((64.0, false)));
        assert_eq!(of_parallel(&[], 6.0), Some((6.0, false)));
    }

    #[test]
    fn a_rate_that_doubles_with_them_may_be_a_pace_and_counts_only_with_all() {
        assert_eq!(of_parallel(&[16.0, 32.0], 64.0), Some((64.0, true)));
        assert_eq!(of_parallel(&[16.0], 32.0), None);
    }
}
