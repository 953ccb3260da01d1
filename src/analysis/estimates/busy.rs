//! Whether a broker's threads wait for a core, by its own pings. This host's CPU says nothing of that.

use crate::analysis::thresholds::{LOW_QUANTILE, MIN_DELAY};
use crate::model::Latency;

/// Whether a quarter of the pings waited. A fault that holds up fewer, such as a pause, does not count.
/// Pings also wait while this host's threads do, which blurs every time in the same way.
pub fn is_busy(pings: &Latency) -> bool {
    let times = pings.quantile(0.75).zip(pings.quantile(LOW_QUANTILE));
    times.is_some_and(|(slower, quick)| slower - quick >= MIN_DELAY)
}
