//! The switch's thread.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use super::impairment::{DESTINATION_AT, Table};
use crate::command::shell;

/// One port's turn ends after this many packets.
const PACKETS_PER_TURN: usize = 8;
const IDLE: Duration = Duration::from_millis(100);

/// Forwards packets between `ports`, each named by the last byte of its address, until `table` is gone.
pub fn run(ports: &BTreeMap<u8, File>, table: &Weak<Mutex<Table>>) {
    // A switch does not wait for a core, however busy the hosts are.
    shell(&format!("chrt --fifo --pid 1 {}", rustix::thread::gettid().as_raw_nonzero()));
    let mut polled: Vec<_> = ports.values().map(|port| PollFd::new(port, PollFlags::IN)).collect();
    // By when each is due, and then by when it came.
    let mut queue = BTreeMap::<(Instant, u64), Vec<u8>>::new();
    let mut arrivals = 0;
    let mut buffer = vec![0; 1 << 16];
    while let Some(table) = table.upgrade() {
        let next_due = queue.first_key_value().map(|((due, _), _)| *due);
        let wait = next_due.map_or(IDLE, |due| due.saturating_duration_since(Instant::now()));
        let _ = poll(&mut polled, Some(&wait.try_into().unwrap()));
        for (mut port, _) in ports.values().zip(&polled).filter(|(_, p)| !p.revents().is_empty()) {
            for _ in 0..PACKETS_PER_TURN {
                let Ok(size) = port.read(&mut buffer) else { break };
                let packet = &buffer[..size];
                if let Some(due) = table.lock().unwrap().due(packet, Instant::now()) {
                    arrivals += 1;
                    queue.insert((due, arrivals), packet.to_vec());
                }
            }
        }
        let now = Instant::now();
        while let Some(first) = queue.first_entry().filter(|first| first.key().0 <= now) {
            let packet = first.remove();
            if let Some(mut port) = ports.get(&packet[DESTINATION_AT]) {
                let _ = port.write(&packet);
            }
        }
    }
}
