//! The CPU limit of this process's cgroup, as a container has one.
//!
//! Once the limit is used up, Linux stops the process for the rest of the period, which is 100 ms by
//! default. That is too short for the clock to tell from a wait for a core, so we read `cpu.stat`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use crate::model::lock;

static MOUNTS: LazyLock<Vec<Mount>> =
    LazyLock::new(|| mounts(&fs::read_to_string("/proc/self/mountinfo").unwrap_or_default()));
/// Without a limit, no reading takes a lock or a system call.
static WAS_LIMITED: AtomicBool = AtomicBool::new(false);
static STATE: Mutex<(Vec<Limit>, Throttling)> =
    Mutex::new((Vec::new(), Throttling { events: 0, periods: Duration::ZERO, cores: 0.0 }));

/// How the limits have held this process back so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Throttling {
    /// It has grown once the process runs again after being stopped.
    pub events: u64,
    /// The length of the periods in which a limit was used up.
    pub periods: Duration,
    /// The limit that was used up last.
    pub cores: f64,
}

pub fn throttling() -> Throttling {
    if !WAS_LIMITED.load(Relaxed) {
        return Throttling::default();
    }
    let (limits, total) = &mut *lock(&STATE);
    for limit in limits {
        limit.add_to(total);
    }
    *total
}

/// Finds the limits on our cgroup and on those above it. Both the limits and the cgroup may change.
pub fn look_up() {
    let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let found = Vec::from_iter(directories(&MOUNTS, &own).iter().filter_map(|at| Limit::of(at)));
    throttling();
    WAS_LIMITED.fetch_or(!found.is_empty(), Relaxed);
    let (limits, _) = &mut *lock(&STATE);
    let mut known = std::mem::take(limits);
    for mut limit in found {
        if let Some(at) = known.iter().position(|it| it.directory == limit.directory) {
            limit.seen = known.swap_remove(at).seen;
        }
        limits.push(limit);
    }
}

struct Limit {
    directory: PathBuf,
    quota: Duration,
    period: Duration,
    stat: File,
    seen: Counters,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Counters {
    periods: u64,
    /// In microseconds under cgroup v2, and in nanoseconds under v1.
    time: u64,
}

impl Limit {
    /// `None` if this cgroup has none.
    fn of(directory: &Path) -> Option<Self> {
        let read = |name| fs::read_to_string(directory.join(name)).ok();
        let v1 = || Some(format!("{} {}", read("cpu.cfs_quota_us")?, read("cpu.cfs_period_us")?));
        let both = read("cpu.max").or_else(v1)?;
        // No limit is `max` or -1.
        let mut times =
            both.split_whitespace().map(|us| us.parse().ok().map(Duration::from_micros));
        let (quota, period) = (times.next()??, times.next()??);
        let stat = File::open(directory.join("cpu.stat")).ok()?;
        Some(Self { directory: directory.into(), quota, period, seen: counters(&stat)?, stat })
    }

    fn add_to(&mut self, total: &mut Throttling) {
        let Some(now) = counters(&self.stat).filter(|now| *now != self.seen) else { return };
        total.events += 1;
        total.periods += self.period * now.periods.saturating_sub(self.seen.periods) as u32;
        total.cores = self.quota.div_duration_f64(self.period);
        self.seen = now;
    }
}

fn counters(stat: &File) -> Option<Counters> {
    let mut buffer = [0; 1024];
    let length = stat.read_at(&mut buffer, 0).ok()?;
    let mut counters = Counters::default();
    for line in str::from_utf8(&buffer[..length]).ok()?.lines() {
        match line.split_once(' ') {
            Some(("nr_throttled", count)) => counters.periods = count.parse().ok()?,
            Some(("throttled_usec" | "throttled_time", time)) => {
                counters.time = time.parse().ok()?
            }
            _ => {}
        }
    }
    Some(counters)
}

/// Where a hierarchy of cgroups that may limit the CPU is mounted.
struct Mount {
    is_v2: bool,
    /// The cgroup that is at `point`. In a container it may be the container's own.
    root: PathBuf,
    point: PathBuf,
}

fn has_cpu(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "cpu")
}

fn mounts(mountinfo: &str) -> Vec<Mount> {
    let mount = |line: &str| {
        let (place, filesystem) = line.split_once(" - ")?;
        let is_v2 = match Vec::from_iter(filesystem.split(' '))[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if has_cpu(options) => false,
            _ => return None,
        };
        let mut paths = place.split(' ').skip(3).map(PathBuf::from);
        Some(Mount { is_v2, root: paths.next()?, point: paths.next()? })
    };
    mountinfo.lines().filter_map(mount).collect()
}

/// Those of our cgroup and of all above it. `own` is the text of `/proc/self/cgroup`.
fn directories(mounts: &[Mount], own: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for line in own.lines() {
        let [_, controllers, path] = Vec::from_iter(line.splitn(3, ':'))[..] else { continue };
        let is_its =
            |it: &&Mount| if it.is_v2 { controllers.is_empty() } else { has_cpu(controllers) };
        let below = |mount: &Mount| {
            let below = Path::new(path).strip_prefix(&mount.root).ok()?;
            Some(Vec::from_iter(below.ancestors().map(|part| mount.point.join(part))))
        };
        found.extend(mounts.iter().filter(is_its).find_map(below).into_iter().flatten());
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cgroup_and_those_above_it_are_found_in_both_versions() {
        let v1 = "30 2 0:9 /pods/a /cg/cpu,cpuacct ro shared:4 - cgroup cgroup rw,cpu,cpuacct\n\
                  31 2 0:8 /pods/a /cg/cpuset ro - cgroup cgroup rw,cpuset";
        let own = "4:cpuset:/pods/a\n3:cpu,cpuacct:/pods/a";
        assert_eq!(directories(&mounts(v1), own), [Path::new("/cg/cpu,cpuacct")]);
        let v2 = "30 2 0:9 / /cg rw - cgroup2 cgroup2 rw,nsdelegate";
        let all = ["/cg/pods/a", "/cg/pods", "/cg"].map(Path::new);
        assert_eq!(directories(&mounts(v2), "0::/pods/a"), all);
    }

    #[test]
    fn throttled_periods_add_up_in_both_versions_and_no_limit_is_none() {
        let v1 = |quota| vec![("cpu.cfs_quota_us", quota), ("cpu.cfs_period_us", "100000\n")];
        for (limited, free, time) in [
            (v1("10000\n"), v1("-1\n"), "throttled_time"),
            (
                vec![("cpu.max", "10000 100000\n")],
                vec![("cpu.max", "max 100000\n")],
                "throttled_usec",
            ),
        ] {
            let directory = tempfile::tempdir().unwrap();
            let write = |name, text: &str| fs::write(directory.path().join(name), text).unwrap();
            write("cpu.stat", &format!("nr_periods 9\nnr_throttled 4\n{time} 70\n"));
            free.iter().for_each(|(name, text)| write(name, text));
            assert!(Limit::of(directory.path()).is_none());

            limited.iter().for_each(|(name, text)| write(name, text));
            let mut limit = Limit::of(directory.path()).unwrap();
            let mut total = Throttling::default();
            limit.add_to(&mut total);
            assert_eq!(total.events, 0);
            write("cpu.stat", &format!("nr_periods 20\nnr_throttled 7\n{time} 95\n"));
            limit.add_to(&mut total);
            assert_eq!((total.events, total.periods.as_millis(), total.cores), (1, 300, 0.1));
        }
    }
}
