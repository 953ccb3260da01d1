//! Finds the first missing packet of a response.
//!
//! A receiver sees no retransmissions, only that packets arrive out of order behind a missing one.
//! Their number says little, since it depends on the window. But the packets that came in order
//! before the first hole give the loss rate, however many holes follow.
//!
//! A virtual machine's kernel counts the packets that its host has merged into one frame as one. So
//! there are taken to be at least as many as their bytes need.

use std::time::Duration;

use super::TcpInfo;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PacketOrder {
    pub packets: u32,
    pub out_of_order: u32,
    /// The packets that arrived before the first hole, or all if there was none.
    pub in_order: u32,
    /// The longest wait for data around that hole.
    pub hole: Option<Duration>,
}

pub struct HoleFinder {
    before: TcpInfo,
    first: Option<Hole>,
}

struct Hole {
    after_packets: u32,
    /// The bytes that could be read when it was noticed. It has been filled once more are read.
    after_bytes: u64,
    wait: Duration,
    is_filled: bool,
}

impl HoleFinder {
    pub fn new(before: TcpInfo) -> Self {
        Self { before, first: None }
    }

    /// Notes a read that came after `wait`, and with which `bytes` have been read in all.
    pub fn note_read(&mut self, wait: Duration, bytes: u64, now: Option<TcpInfo>) {
        if self.first.is_none() {
            let counted = now.map(|now| (self.count(now), now));
            self.first =
                counted.filter(|(order, _)| order.out_of_order > 0).map(|(order, now)| Hole {
                    after_packets: self.in_order(order, now),
                    after_bytes: now.bytes_received - self.before.bytes_received,
                    wait,
                    is_filled: false,
                });
        }
        if let Some(hole) = self.first.as_mut().filter(|hole| !hole.is_filled) {
            hole.wait = hole.wait.max(wait);
            hole.is_filled = bytes > hole.after_bytes;
        }
    }

    pub fn finish(self, after: TcpInfo) -> PacketOrder {
        let counted = self.count(after);
        let packets = counted.packets.max(self.by_bytes(after));
        let merged = f64::from(packets) / f64::from(counted.packets.max(1));
        let out_of_order = (f64::from(counted.out_of_order) * merged) as u32;
        let all = PacketOrder {
            packets,
            out_of_order,
            in_order: packets - out_of_order.min(packets),
            hole: None,
        };
        match self.first {
            Some(hole) => {
                PacketOrder { in_order: hole.after_packets, hole: Some(hole.wait), ..all }
            }
            None => all,
        }
    }

    /// The fewest packets that can have brought the bytes up to the first gap.
    fn by_bytes(&self, now: TcpInfo) -> u32 {
        let bytes = now.bytes_received - self.before.bytes_received;
        bytes.checked_div(now.received_segment.into()).unwrap_or(0) as u32
    }

    /// The hole may have been filled by now, so the bytes may hold those that came behind it.
    fn in_order(&self, counted: PacketOrder, now: TcpInfo) -> u32 {
        let by_bytes = self.by_bytes(now);
        if by_bytes > counted.packets { by_bytes } else { counted.in_order }
    }

    fn count(&self, now: TcpInfo) -> PacketOrder {
        let packets = now.packets_received.wrapping_sub(self.before.packets_received);
        let out_of_order = now.out_of_order.wrapping_sub(self.before.out_of_order);
        PacketOrder {
            packets,
            out_of_order,
            in_order: packets.saturating_sub(out_of_order),
            hole: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_hole_counts_and_its_wait_may_come_after_it_is_noticed() {
        let info = |packets: u32, out_of_order: u32, filled: u64| TcpInfo {
            packets_received: 500 + packets,
            out_of_order: 7 + out_of_order,
            bytes_received: 9000 + 1000 * filled,
            ..TcpInfo::default()
        };
        let mut finder = HoleFinder::new(info(0, 0, 0));
        // The wait in ms, the packets that have been read, and the kernel's counts.
        for (wait, read, now) in [
            (9, 10, info(10, 0, 10)),
            (1, 15, info(20, 5, 15)),
            (4, 40, info(40, 24, 40)),
            (200, 90, info(90, 50, 90)),
        ] {
            finder.note_read(Duration::from_millis(wait), 1000 * read, Some(now));
        }
        let hole = Some(Duration::from_millis(4));
        assert_eq!(
            finder.finish(info(90, 50, 90)),
            PacketOrder { packets: 90, out_of_order: 50, in_order: 15, hole }
        );
    }

    #[test]
    fn frames_that_a_host_has_merged_count_as_their_packets() {
        let info = |frames: u32, out_of_order: u32, packets: u64| TcpInfo {
            packets_received: frames,
            out_of_order,
            bytes_received: 1448 * packets,
            received_segment: 1448,
            ..TcpInfo::default()
        };
        let whole = HoleFinder::new(info(0, 0, 0)).finish(info(4, 0, 180));
        assert_eq!(whole, PacketOrder { packets: 180, out_of_order: 0, in_order: 180, hole: None });
        let mut finder = HoleFinder::new(info(0, 0, 0));
        finder.note_read(Duration::ZERO, 1448 * 90, Some(info(3, 1, 90)));
        let lossy = finder.finish(info(5, 1, 180));
        assert_eq!((lossy.packets, lossy.in_order, lossy.out_of_order), (180, 90, 36));
    }
}
