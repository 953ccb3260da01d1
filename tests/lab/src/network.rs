//! A network namespace of the lab's own, in which it may shape and drop traffic.

use std::fs::File;
use std::os::fd::AsFd;

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::command::shell;

pub struct Namespace(File);

impl Namespace {
    /// Moves this thread, and all that it starts from now on, into a new namespace.
    pub fn create() -> Self {
        // SAFETY: the flag leaves the table of file descriptors shared.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
            .expect("the lab needs a network namespace: run as root, or under `unshare -Ur`");
        shell("ip link set lo up");
        Self(File::open("/proc/thread-self/ns/net").expect("the namespace has a file"))
    }

    /// Moves this thread in.
    pub fn enter(&self) {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
            .expect("the namespace can be entered");
    }
}
