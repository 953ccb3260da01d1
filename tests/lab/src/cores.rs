//! Gives a client a core of its own, as it has on a host of its own.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CpuSet, sched_setaffinity};

use crate::{Fault, Lab};

fn last_core() -> usize {
    std::thread::available_parallelism().unwrap().get() - 1
}

pub fn on_last_core(command: &mut Command) -> &mut Command {
    let mut cores = CpuSet::new();
    cores.set(last_core());
    // SAFETY: it makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &cores)?)) }
}

impl Lab {
    /// Keeps the brokers off the last core.
    pub fn leave_last_core(&self) -> Fault<'_> {
        let pin = move |last: usize| {
            for id in self.ids() {
                let line = ["-acp".into(), format!("0-{last}"), self.pid(id).to_string()];
                // It gives up at a thread that has just ended.
                crate::wait_until("the broker is pinned", || {
                    Command::new("taskset").args(&line).output().unwrap().status.success()
                });
            }
        };
        pin(last_core() - 1);
        Fault::until(move || pin(last_core()))
    }
}
