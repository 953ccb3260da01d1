//! Whether the host that measured was itself the limit.

use super::thresholds::{BUSY_CPU, WITHHELD_SHARE};
use crate::model::{CpuLimit, Host, Link, Run};

/// From this share of its speed on, a link is full: headers take the rest.
const FULL_LINK: f64 = 0.8;

/// Whether threads had to wait for a core, which lengthens whatever they timed.
pub fn is_contended(host: &Host) -> bool {
    host.busy_share.is_some_and(|share| share >= BUSY_CPU)
        || stolen_share(host).is_some()
        || cpu_limit(host).is_some()
}

/// The limit of this process's cgroup, if it held the process back enough to matter.
pub fn cpu_limit(host: &Host) -> Option<CpuLimit> {
    host.cpu_limit.filter(|limit| limit.throttled_share >= WITHHELD_SHARE)
}

/// The share of CPU time that a hypervisor took, if it is enough to matter.
pub fn stolen_share(host: &Host) -> Option<f64> {
    host.stolen_share.filter(|&share| share >= WITHHELD_SHARE)
}

pub fn full_link(run: &Run) -> Option<&Link> {
    let elapsed = run.totals.elapsed_s?;
    let mbit_per_s = |link: &Link| link.received_bytes as f64 * 8.0 / 1e6 / elapsed.0;
    run.host.link.as_ref().filter(|link| mbit_per_s(link) >= FULL_LINK * link.speed_mbit as f64)
}

/// Whether every lane spent nearly all of its time on a core, and not waiting for a broker.
pub fn is_cpu_bound(run: &Run) -> bool {
    let options = &run.settings.options;
    // Unless it is split, a partition is read by one lane at a time.
    let most = if options.split { usize::MAX } else { run.partitions.len() };
    let lanes = (options.concurrency as usize * run.brokers.len()).min(most) as f64;
    run.totals.elapsed_s.is_some_and(|elapsed| run.host.cpu_s >= elapsed * (BUSY_CPU * lanes))
}
