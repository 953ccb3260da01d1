//! Faults of a broker's disks, in a lab whose [`Options`](crate::Options) have `two_disks` or `slow_reads`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::command::run;
use crate::{Fault, Lab};

const SLOW_WRITES: &str = "slow_writes";
const SLOW_READS: &str = "slow_reads";

impl Lab {
    pub fn log_directories(&self, broker: i32) -> Vec<PathBuf> {
        let first = self.log_directory(broker);
        let second = first.with_extension("second");
        [first]
            .into_iter()
            .chain((self.options.two_disks && broker > 0).then_some(second))
            .collect()
    }

    /// The libraries in `preload/` that the brokers get.
    fn libraries(&self) -> impl Iterator<Item = &'static str> {
        let all = [(SLOW_WRITES, self.options.two_disks), (SLOW_READS, self.options.slow_reads)];
        all.into_iter().filter_map(|(library, is_used)| is_used.then_some(library))
    }

    fn compiled(&self, library: &str) -> PathBuf {
        self.directory().join(format!("{library}.so"))
    }

    /// The file that tells the library what to do.
    fn orders(&self, library: &str, broker: i32) -> PathBuf {
        assert!(self.libraries().any(|it| it == library), "this lab does not preload {library}");
        self.directory().join(format!("{library}-{broker}"))
    }

    pub(crate) fn build_preloaded(&self) {
        for library in self.libraries() {
            let source = format!("{}/preload/{library}.rs", env!("CARGO_MANIFEST_DIR"));
            run(Command::new("rustc")
                .args(["--edition=2024", "--crate-type=cdylib", "-O", &source, "-o"])
                .arg(self.compiled(library)));
        }
    }

    pub(crate) fn preload(&self, broker: i32, java: &mut Command) {
        let files = self.libraries().map(|library| self.compiled(library));
        java.env("LD_PRELOAD", std::env::join_paths(files).unwrap());
        java.envs(self.libraries().map(|it| (it.to_uppercase(), self.orders(it, broker))));
    }

    /// Has the broker read what its page cache lacks at that speed. The last of several counts.
    pub fn read_speed(&self, broker: i32, bytes_per_s: f64) -> Fault<'_> {
        let orders = self.orders(SLOW_READS, broker);
        let before = fs::read(&orders).unwrap_or_default();
        fs::write(&orders, bytes_per_s.to_string()).unwrap();
        Fault::until(move || fs::write(orders, before).unwrap())
    }

    /// The speed at which the median byte came from that disk since the last call.
    pub fn take_given_read_speed(&self, broker: i32) -> Option<f64> {
        let file = self.orders(SLOW_READS, broker).with_extension("given");
        let text = fs::read_to_string(&file).ok()?;
        fs::remove_file(file).unwrap();
        let parsed = |line: &str| {
            let (bytes, seconds) = line.split_once(' ')?;
            bytes.parse::<f64>().ok().zip(seconds.parse::<f64>().ok())
        };
        let mut reads =
            Vec::from_iter(text.lines().filter_map(parsed).map(|(bytes, s)| (bytes / s, bytes)));
        reads.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut left = reads.iter().map(|(_, bytes)| bytes).sum::<f64>() / 2.0;
        reads.into_iter().find_map(|(speed, bytes)| {
            left -= bytes;
            (left <= 0.0).then_some(speed)
        })
    }

    /// Delays each append on disk 0 or 1, or on both.
    pub fn slow_writes(&self, broker: i32, disk: Option<usize>, delay: Duration) -> Fault<'_> {
        self.stall_writes(broker, disk, delay, Duration::ZERO)
    }

    /// Holds all appends up for `length` in every `period`.
    pub fn stall_writes(
        &self,
        broker: i32,
        disk: Option<usize>,
        length: Duration,
        period: Duration,
    ) -> Fault<'_> {
        let prefix = match disk {
            Some(disk) => self.log_directories(broker)[disk].join(""),
            None => self.log_directory(broker),
        };
        let order =
            format!("{} {} 0 0 {}", length.as_micros(), period.as_micros(), prefix.display());
        self.order_writes(broker, &order)
    }

    /// Has all of the broker's appends together take no more than that.
    pub fn write_speed(&self, broker: i32, bytes_per_s: f64) -> Fault<'_> {
        self.cached_write_speed(broker, bytes_per_s, 0)
    }

    /// The same behind a page cache, in which so many bytes can wait for the disk.
    pub fn cached_write_speed(&self, broker: i32, bytes_per_s: f64, cache: u64) -> Fault<'_> {
        let prefix = self.log_directory(broker);
        self.order_writes(broker, &format!("0 0 {bytes_per_s:.0} {cache} {}", prefix.display()))
    }

    fn order_writes(&self, broker: i32, order: &str) -> Fault<'_> {
        fs::write(self.orders(SLOW_WRITES, broker), order).unwrap();
        Fault::until(move || fs::remove_file(self.orders(SLOW_WRITES, broker)).unwrap())
    }

    /// Puts a plain file in the place of disk 1, which the broker notices within a second. The repair
    /// restarts it.
    pub fn fail_disk(&self, broker: i32) -> Fault<'_> {
        let place = self.log_directories(broker).remove(1);
        let away = place.with_extension("away");
        fs::rename(&place, &away).and_then(|()| fs::write(&place, "")).unwrap();
        Fault::until(move || {
            self.kill(broker);
            fs::remove_file(&place).and_then(|()| fs::rename(&away, &place)).unwrap();
            self.revive();
        })
    }
}
