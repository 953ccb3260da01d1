//! A network for the lab: each broker and each client in a namespace of its own, around a switch.
//!
//! The switch is one thread that forwards single packets between TUN devices, so it keeps them in
//! order, and can delay them by a fraction of a millisecond without the kernel's `netem`.

mod forwarding;
mod impairment;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::command::shell;
use crate::network::Namespace;
use crate::{Fault, Running};
pub use impairment::{Bundle, Direction, Effect, Impairment};

/// The last byte of the address of the lab itself, with the controller. A broker's is its id.
pub const LAB: u8 = 100;
/// The same for each client's host.
const CLIENTS: [u8; 2] = [201, 202];

pub fn address(node: u8) -> String {
    format!("10.78.0.{node}")
}

pub struct Switch {
    namespaces: BTreeMap<u8, Namespace>,
    /// The forwarding ends when this is dropped.
    impairments: Arc<Mutex<impairment::Table>>,
}

impl Switch {
    pub(crate) fn start(brokers: i32) -> Self {
        let (mut namespaces, mut ports) = (BTreeMap::new(), BTreeMap::new());
        for node in (1..=brokers as u8).chain(CLIENTS).chain([LAB]) {
            namespaces.insert(node, Namespace::create(""));
            ports.insert(node, create_tun());
            shell(&format!(
                "ip link set eth0 txqueuelen 10000 up
                ip address add {}/24 dev eth0 noprefixroute
                ip route add 10.78.0.0/24 dev eth0
                echo 1 >/proc/sys/net/ipv4/tcp_no_metrics_save",
                address(node)
            ));
        }
        let impairments = Arc::<Mutex<_>>::default();
        let table = Arc::downgrade(&impairments);
        std::thread::spawn(move || forwarding::run(&ports, &table));
        Self { namespaces, impairments }
    }

    /// Moves this thread to the lab's own host.
    pub(crate) fn enter(&self) {
        self.namespaces[&LAB].enter();
    }

    /// Runs `work`, and whatever it starts, on a node.
    pub(crate) fn on<T>(&self, node: u8, work: impl FnOnce() -> T) -> T {
        self.namespaces[&node].enter();
        let done = work();
        self.enter();
        done
    }

    /// Starts a program on the host of client 0 or 1.
    pub fn start_on(&self, client: usize, command: &mut Command) -> Running {
        self.on_client(client, || Running::start(command))
    }

    pub(crate) fn on_client<T>(&self, client: usize, work: impl FnOnce() -> T) -> T {
        self.on(CLIENTS[client], work)
    }

    /// Sets every host's MTU, and the congestion control of its new connections.
    pub fn configure(&self, mtu: u32, congestion_control: &str) {
        let script = format!(
            "ip link set eth0 mtu {mtu}
            ip route replace 10.78.0.0/24 dev eth0 congctl {congestion_control}"
        );
        for &node in self.namespaces.keys() {
            self.on(node, || shell(&script));
        }
    }

    /// Has a broker's kernel accept connections without window scaling.
    pub fn disable_window_scaling(&self, broker: i32) -> Fault<'_> {
        let set = move |value: u8| {
            let line = format!("echo {value} >/proc/sys/net/ipv4/tcp_window_scaling");
            self.on(broker as u8, || shell(&line));
        };
        set(0);
        Fault::until(move || set(1))
    }

    pub fn impair(&self, impairment: Impairment) -> Fault<'_> {
        let id = self.impairments.lock().unwrap().add(impairment);
        Fault::until(move || self.impairments.lock().unwrap().remove(id))
    }
}

/// Makes `eth0` in this thread's namespace. It lasts as long as the file is open.
fn create_tun() -> File {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
    let file = options.open("/dev/net/tun").expect("the lab's switch needs /dev/net/tun");
    // SAFETY: `ifreq` holds only integers, and outlives the call that reads and writes it.
    let status = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..4].copy_from_slice(&b"eth0".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as libc::c_short;
        libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &raw mut request)
    };
    assert_eq!(status, 0, "cannot make a TUN device: {}", std::io::Error::last_os_error());
    file
}
