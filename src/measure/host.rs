//! Reads this host's name and addresses, and its load, which tells when the tool is the bottleneck.

use std::fs;
use std::path::Path;
use std::time::Instant;

use rustix::time::{ClockId, clock_gettime};

use crate::kafka::protocol::source_addresses;
use crate::model::{CpuLimit, Host, HostAddress, Link, Seconds};
use crate::system::clock;
use crate::system::cpu_limit::{self, Throttling};

/// The counters at the start of a measurement.
pub struct HostCounters {
    /// On the system's clock, which a limit's periods follow.
    started: Instant,
    throttling: Throttling,
    cpu_s: Seconds,
    mark: clock::Mark,
    ticks: Option<Ticks>,
    links: Vec<Link>,
}

impl HostCounters {
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            throttling: cpu_limit::throttling(),
            cpu_s: cpu_s(),
            mark: clock::Mark::now(),
            ticks: ticks(),
            links: links(),
        }
    }

    pub fn read(&self) -> Host {
        let since_start = |now: Link| {
            let before = self.links.iter().find(|link| link.name == now.name)?;
            Some(Link {
                received_bytes: now.received_bytes.checked_sub(before.received_bytes)?,
                ..now
            })
        };
        let links = links().into_iter().filter_map(since_start);
        let share = |part: fn(&Ticks) -> u64| {
            let before = self.ticks.as_ref()?;
            let now = ticks()?;
            let all = now.all.checked_sub(before.all).filter(|&all| all >= 20)?;
            Some(part(&now).saturating_sub(part(before)) as f64 / all as f64)
        };
        let throttling = cpu_limit::throttling();
        let throttled = throttling.periods - self.throttling.periods;
        Host {
            cpu_limit: (!throttled.is_zero()).then(|| CpuLimit {
                cores: throttling.cores,
                throttled_share: throttled.div_duration_f64(self.started.elapsed()).min(1.0),
            }),
            busy_share: share(|ticks| ticks.all - ticks.idle),
            stolen_share: share(|ticks| ticks.stolen),
            cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            cpu_s: cpu_s() - self.cpu_s,
            paused_s: clock::Mark::now().paused_since(self.mark).into(),
            link: links.max_by_key(|link| link.received_bytes / link.speed_mbit),
            ..this_host()
        }
    }
}

/// Its name, and the addresses from which it has connected to brokers so far.
pub fn this_host() -> Host {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let with_interface = |address| HostAddress {
        address,
        interface: interfaces.iter().find(|it| it.ip() == address).map(|it| it.name.clone()),
    };
    Host {
        name: Some(rustix::system::uname().nodename().to_string_lossy().into()),
        addresses: source_addresses().into_iter().map(with_interface).collect(),
        ..Host::default()
    }
}

/// The time of all cores since boot.
struct Ticks {
    all: u64,
    idle: u64,
    stolen: u64,
}

fn ticks() -> Option<Ticks> {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    let fields = stat.split_whitespace().skip(1).take(8).map(|field| field.parse().ok());
    let fields: Vec<u64> = fields.collect::<Option<_>>()?;
    let [_, _, _, idle, io_wait, _, _, stolen] = fields[..] else { return None };
    Some(Ticks { all: fields.iter().sum(), idle: idle + io_wait, stolen })
}

fn cpu_s() -> Seconds {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Seconds(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

/// The interfaces that have hardware behind them and state a speed.
fn links() -> Vec<Link> {
    let number = |path: &Path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok();
    let link = |entry: fs::DirEntry| {
        let path = entry.path();
        path.join("device").exists().then_some(())?;
        Some(Link {
            name: entry.file_name().to_string_lossy().into_owned(),
            speed_mbit: number(&path.join("speed")).filter(|&speed| speed > 0)?,
            received_bytes: number(&path.join("statistics/rx_bytes"))?,
        })
    };
    fs::read_dir("/sys/class/net").into_iter().flatten().flatten().filter_map(link).collect()
}
