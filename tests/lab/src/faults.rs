//! Faults around one broker. Each lasts until it is dropped.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rustix::fs::{Advice, fadvise, major, minor};
use rustix::process::Signal;

use crate::brokers::BEHIND_PROXY;
use crate::command::{shell, signal};
use crate::{Delayed, Lab, Listener};

#[must_use = "the fault ends when this is dropped"]
pub struct Fault<'a>(Option<Box<dyn FnOnce() + 'a>>);

impl<'a> Fault<'a> {
    pub fn until(repair: impl FnOnce() + 'a) -> Self {
        Self(Some(Box::new(repair)))
    }
}

impl Drop for Fault<'_> {
    fn drop(&mut self) {
        if let Some(repair) = self.0.take() {
            repair();
        }
    }
}

pub fn cap_commands(link: &str, port: u16, bytes_per_s: f64) -> String {
    let rate = format!("rate {} burst 64k cburst 64k quantum 60000", (bytes_per_s * 8.0) as u64);
    format!(
        "tc qdisc add dev {link} root handle 1: htb
        tc class add dev {link} parent 1: classid 1:1 htb {rate}
        tc filter add dev {link} parent 1: protocol ip u32 match ip sport {port} 0xffff flowid 1:1"
    )
}

fn segments(log_directory: &Path) -> impl Iterator<Item = File> + use<> {
    let entries = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    let paths =
        entries(log_directory).flat_map(move |dir| entries(&dir.path())).map(|it| it.path());
    let logs = paths.filter(|path| path.extension().is_some_and(|extension| extension == "log"));
    logs.filter_map(|path| File::open(path).ok())
}

impl Lab {
    /// Delays every request on the proxied listener.
    pub fn delay(&self, broker: i32, delay: Duration) -> Fault<'_> {
        self.delay_some(broker, delay, Delayed::All)
    }

    pub fn delay_partitions(&self, broker: i32, delay: Duration, partitions: &[i32]) -> Fault<'_> {
        self.delay_some(broker, delay, Delayed::FetchesOf(partitions.to_vec()))
    }

    pub fn delay_some(&self, broker: i32, delay: Duration, delayed: Delayed) -> Fault<'_> {
        self.proxy(broker).delay_some(delay, delayed);
        Fault::until(move || self.proxy(broker).delay(Duration::ZERO))
    }

    /// Has the broker's address on the proxied listener lead to `other`, as a wrong port forward does.
    pub fn misdirect(&self, broker: i32, other: i32) -> Fault<'_> {
        self.proxy(broker).forward_to(Some((BEHIND_PROXY + other) as u16));
        Fault::until(move || self.proxy(broker).forward_to(None))
    }

    pub fn freeze(&self, broker: i32) -> Fault<'_> {
        let pid = self.pid(broker);
        signal(pid, Signal::STOP);
        Fault::until(move || signal(pid, Signal::CONT))
    }

    /// Freezes the broker for `pause` in every `period`.
    pub fn pauses(&self, broker: i32, pause: Duration, period: Duration) -> Fault<'_> {
        let (pid, (running, ended)) = (self.pid(broker), channel::<()>());
        let thread = std::thread::spawn(move || {
            while ended.recv_timeout(period - pause) == Err(RecvTimeoutError::Timeout) {
                signal(pid, Signal::STOP);
                std::thread::sleep(pause);
                signal(pid, Signal::CONT);
            }
        });
        Fault::until(move || {
            drop(running);
            thread.join().unwrap();
        })
    }

    /// Sends packets of Ethernet's size, one by one, so that a loss is that of one packet.
    pub fn ethernet_packets(&self) -> Fault<'_> {
        self.shape(
            "ip link set lo mtu 1500 gso_max_segs 1",
            "ip link set lo mtu 65536 gso_max_segs 65535",
        )
    }

    /// Drops a share of the packets from the broker's direct listener.
    pub fn loss(&self, broker: i32, share: f64) -> Fault<'_> {
        self.loss_from(Listener::Direct, broker, share)
    }

    pub fn loss_from(&self, listener: Listener, broker: i32, share: f64) -> Fault<'_> {
        let (port, per_100k) = (listener.port(broker), (share * 1e5).round());
        let table = format!("table ip loss{broker}");
        let rule = format!("tcp sport {port} numgen random mod 100000 < {per_100k} drop");
        self.shape(
            &format!(
                "nft '{table} {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}'"
            ),
            &format!("nft delete {table}"),
        )
    }

    /// Caps what the broker's direct listener sends, with TCP's and IP's headers.
    pub fn cap(&self, broker: i32, bytes_per_s: f64) -> Fault<'_> {
        self.shape(
            &cap_commands("lo", Listener::Direct.port(broker), bytes_per_s),
            "tc qdisc del dev lo root",
        )
    }

    fn shape(&self, apply: &str, undo: &str) -> Fault<'_> {
        assert!(self.options.isolated, "traffic is shaped only in the lab's own namespace");
        self.enter();
        shell(apply);
        let undo = undo.to_owned();
        Fault::until(move || drop(shell(&undo)))
    }

    /// Takes a broker's logs out of the page cache, so that first reads come from the disk.
    pub fn evict(&self, broker: i32) {
        self.log_directories(broker).iter().for_each(|directory| self.evict_from(directory));
    }

    pub fn evict_from(&self, log_directory: &Path) {
        for file in segments(log_directory) {
            file.sync_data().unwrap();
            fadvise(&file, 0, None, Advice::DontNeed).unwrap();
        }
    }

    /// Brings all of a broker's logs into the page cache.
    pub fn cache(&self, broker: i32) {
        for mut file in self.log_directories(broker).iter().flat_map(|path| segments(path)) {
            std::io::copy(&mut file, &mut std::io::sink()).unwrap();
        }
    }

    /// Has the kernel throttle the broker's reads from the disk. It needs cgroup v1's `blkio`.
    pub fn slow_disk(&self, broker: i32, bytes_per_s: u64) -> Fault<'_> {
        let (root, pid) = (Path::new("/sys/fs/cgroup/blkio"), self.pid(broker).to_string());
        let group = root.join(format!("fetchscope-lab-{pid}"));
        fs::create_dir(&group).expect("a slow disk needs root and cgroup v1's blkio");
        let disk = fs::metadata(self.directory()).unwrap().dev();
        let limit = format!("{}:{} {bytes_per_s}", major(disk), minor(disk));
        fs::write(group.join("blkio.throttle.read_bps_device"), limit).unwrap();
        fs::write(group.join("cgroup.procs"), &pid).unwrap();
        Fault::until(move || {
            fs::write(root.join("cgroup.procs"), pid).unwrap();
            fs::remove_dir(group).unwrap();
        })
    }
}
