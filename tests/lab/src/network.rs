//! A network namespace of the lab's own, in which it may shape and drop traffic.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::command::shell;
use crate::faults::cap_commands;
use crate::{Lab, Listener, Running};

/// The brokers' address for other hosts.
pub const ROUTED: &str = "10.77.0.1";

pub struct Namespace(File);

impl Namespace {
    /// Moves this thread, and all that it starts from now on, into a new namespace.
    pub fn create(setup: &str) -> Self {
        // SAFETY: the flag leaves the table of file descriptors shared.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
            .expect("the lab needs a network namespace: run as root, or under `unshare -Ur`");
        shell(&format!("ip link set lo up; {setup}"));
        Self(File::open("/proc/thread-self/ns/net").expect("the namespace has a file"))
    }

    /// Moves this thread in.
    pub fn enter(&self) {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
            .expect("the namespace can be entered");
    }
}

/// A client's host: one more namespace, with a link of its own to the lab's.
pub struct Host<'a> {
    lab: &'a Lab,
    namespace: Namespace,
    link: String,
}

impl Lab {
    /// Starts a program where the switch's faults reach it, if there is a switch.
    pub fn start_client(&self, command: &mut Command) -> Running {
        self.on_clients_host(|| Running::start(command))
    }

    /// Runs `work` there, with the threads that it starts.
    pub(crate) fn on_clients_host<T>(&self, work: impl FnOnce() -> T) -> T {
        match self.options.switched {
            true => self.switch().on_client(0, work),
            false => work(),
        }
    }

    pub fn host(&self, number: u8) -> Host<'_> {
        assert!(self.options.isolated, "links are added only to the lab's own namespace");
        let (namespace, link) = (Namespace::create(""), format!("host{number}"));
        let place = format!("/proc/{}/fd/{}", std::process::id(), namespace.0.as_raw_fd());
        self.enter();
        shell(&format!(
            "ip link add {link} up type veth peer name eth0 netns {place}
            ip address add 10.77.{number}.1/24 dev {link}"
        ));
        namespace.enter();
        shell(&format!(
            "ip address add 10.77.{number}.2/24 dev eth0; ip link set eth0 up
            ip route add default via 10.77.{number}.1"
        ));
        self.enter();
        Host { lab: self, namespace, link }
    }
}

impl Host<'_> {
    pub fn start(&self, command: &mut Command) -> Running {
        self.namespace.enter();
        let running = Running::start(command);
        self.lab.enter();
        running
    }

    /// Caps what one broker sends to this host alone.
    pub fn cap(&self, broker: i32, bytes_per_s: f64) {
        shell(&cap_commands(&self.link, Listener::Routed.port(broker), bytes_per_s));
    }
}
