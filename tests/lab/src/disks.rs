//! Faults of a broker's disks, in a lab with [`Options::two_disks`](crate::Options).

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::command::run;
use crate::{Fault, Lab};

impl Lab {
    pub fn log_directories(&self, broker: i32) -> Vec<PathBuf> {
        let first = self.log_directory(broker);
        let second = first.with_extension("second");
        [first]
            .into_iter()
            .chain((self.options.two_disks && broker > 0).then_some(second))
            .collect()
    }

    fn preloaded(&self) -> PathBuf {
        self.directory().join("slow_writes.so")
    }

    fn orders(&self, broker: i32) -> PathBuf {
        self.directory().join(format!("slow-writes-{broker}"))
    }

    pub(crate) fn build_preloaded(&self) {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/preload/slow_writes.rs");
        run(Command::new("rustc")
            .args(["--edition=2024", "--crate-type=cdylib", "-O", source, "-o"])
            .arg(self.preloaded()));
    }

    pub(crate) fn preload(&self, broker: i32, java: &mut Command) {
        java.env("LD_PRELOAD", self.preloaded()).env("SLOW_WRITES", self.orders(broker));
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
        assert!(self.options.two_disks, "only such a lab preloads the library");
        let prefix = match disk {
            Some(disk) => self.log_directories(broker)[disk].join(""),
            None => self.log_directory(broker),
        };
        let order = format!("{} {} {}", length.as_micros(), period.as_micros(), prefix.display());
        fs::write(self.orders(broker), order).unwrap();
        Fault::until(move || fs::remove_file(self.orders(broker)).unwrap())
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
