//! Reads this host's own load, to tell when the tool is the bottleneck.

use std::fs;
use std::path::Path;

use rustix::time::{ClockId, clock_gettime};

use super::{Host, Link};

/// The counters at the start of a measurement.
pub struct HostMeter {
    cpu_s: f64,
    links: Vec<Link>,
}

impl HostMeter {
    pub fn start() -> Self {
        Self { cpu_s: cpu_s(), links: links() }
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
        Host {
            cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            cpu_s: cpu_s() - self.cpu_s,
            link: links.max_by_key(|link| link.received_bytes / link.speed_mbit),
        }
    }
}

fn cpu_s() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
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
