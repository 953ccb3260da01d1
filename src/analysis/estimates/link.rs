//! How fast the slowest link between a broker and this host is, by the peak rates of its cached reads.

use super::window::DEFAULT_WINDOW;
use crate::analysis::thresholds::{MIN_DELAY, MIN_ROUNDS_TO_CLEAR};
use crate::model::{MibPerSec, Millis, Read, quantile};

/// A sender that paces sends a millisecond's worth at a time. From this rate on, that is enough for a peak.
const PACED_BELOW: MibPerSec = MibPerSec(64.0);

#[derive(Debug, Clone)]
pub struct Link {
    peaks: Vec<MibPerSec>,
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
    /// `bytes` is the size of a typical `cached` read. A far broker has too few of those, and then the reads
    /// `of_flows` count too. `None` if all are too few.
    pub fn new(
        cached: impl Iterator<Item = Read>,
        of_flows: impl Iterator<Item = Read>,
        bytes: u64,
        rtt: Millis,
        uses_tls: bool,
    ) -> Option<Self> {
        let mut peaks = Vec::from_iter(cached.filter_map(peak));
        if peaks.len() < MIN_ROUNDS_TO_CLEAR {
            peaks.extend(of_flows.filter_map(peak));
        }
        let of = |q| quantile(peaks.iter().copied(), q);
        // Now and then packets pile up behind the link, and then arrive together.
        let rate = of(0.9).filter(|rate| rate.0 > 0.0 && peaks.len() >= MIN_ROUNDS_TO_CLEAR)?;
        let windows = rtt / rate.time_for(bytes.min(*DEFAULT_WINDOW.end()));
        let may_be_paced = rate < PACED_BELOW && (0.8..3.5).contains(&windows);
        // The middle half of the reads lie close together, or on a link that others use too, the upper half.
        let [lower, median, upper] = [of(0.25)?, of(0.5)?, of(0.75)?];
        let is_narrow = lower >= upper * 0.9;
        let is_steady = is_narrow || median >= rate * 0.85 && upper >= rate * 0.9;
        Some(Self { peaks, rate, may_be_paced, may_be_cipher: uses_tls && !is_narrow, is_steady })
    }

    pub fn reads(&self) -> usize {
        self.peaks.len()
    }

    pub fn reads_slower_than(&self, rate: MibPerSec) -> usize {
        self.peaks.iter().filter(|&&peak| peak < rate).count()
    }
}

/// Where this host looked only once most of a response had come, its peak holds the wait for the first byte,
/// and so a delay in the broker or in a proxy. Such a read ends too soon after that byte for its peak.
fn peak(read: Read) -> Option<MibPerSec> {
    let longest = (read.total - read.first_byte) * 2.0 + MIN_DELAY * 0.25;
    read.peak_mib_per_s.filter(|peak| peak.time_for(read.bytes) <= longest)
}
