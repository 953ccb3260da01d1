//! The kernel's view of a TCP connection. Only Linux offers it.

#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::time::Duration;

use tokio::net::TcpStream;

use super::packet_order::HoleFinder;
use crate::model::{SentPackets, TcpFigures};

/// Every count is of packets with data, since the connection began.
#[derive(Debug, Clone, Copy, Default)]
pub struct TcpInfo {
    pub packets_received: u32,
    /// Packets that arrived after a gap. Loss towards us shows here, and not in retransmits.
    pub out_of_order: u32,
    /// Up to the first gap.
    pub bytes_received: u64,
    pub sent: SentPackets,
    pub min_rtt: Duration,
    /// The time in which some of what was sent had yet to be acknowledged.
    pub unacknowledged: Duration,
    /// The data that fits in a packet, with room for TCP's options.
    pub max_segment: u32,
    /// The same for the packets that arrive.
    pub received_segment: u32,
    pub window_scaling: bool,
    /// The bytes that the other end is ready to receive.
    pub peer_window: u32,
    /// The most that this end is ready to receive.
    pub own_window: u32,
}

/// The size of a connection's full packets.
#[derive(Debug, Clone, Copy)]
pub struct PacketSize {
    /// As `TCP_MAXSEG` takes it.
    pub segment: u32,
    /// With the IP and TCP headers.
    pub packet: u32,
}

impl PacketSize {
    pub fn of(socket: &TcpStream) -> Option<Self> {
        let headers = if socket.peer_addr().ok()?.is_ipv4() { 40 } else { 60 };
        let segment = TcpInfo::of(socket)?.max_segment;
        Some(Self { segment, packet: segment + headers })
    }
}

impl TcpInfo {
    pub fn sent_since(self, before: Self) -> SentPackets {
        let gain =
            |count: fn(SentPackets) -> u32| count(self.sent).wrapping_sub(count(before.sent));
        SentPackets {
            sent: gain(|packets| packets.sent),
            retransmitted: gain(|packets| packets.retransmitted),
            duplicates: gain(|packets| packets.duplicates),
            reorderings: gain(|packets| packets.reorderings),
        }
    }

    /// Whether a small request since `before`, or its response, was lost on the way and so `took` that long.
    /// The kernel of a broker that is only slow acknowledges it meanwhile, within 40 ms or a round trip.
    pub fn waited_for_retransmission(self, before: Self, took: Duration) -> bool {
        /// A retransmission waits for at least 200 ms.
        const BEYOND_DELAYED_ACK: Duration = Duration::from_millis(150);
        let waited = self.unacknowledged.saturating_sub(before.unacknowledged);
        waited >= (BEYOND_DELAYED_ACK + 2 * self.min_rtt).max(took.mul_f64(0.75))
    }

    /// Those of one fetch. `None` if `before` is of another connection.
    pub fn of_fetch_since(self, before: Self) -> Option<TcpFigures> {
        (self.bytes_received >= before.bytes_received && self.out_of_order >= before.out_of_order)
            .then_some(())?;
        let order = HoleFinder::new(before).finish(self);
        Some(TcpFigures {
            fetches: 1,
            reordered_fetches: u64::from(order.out_of_order > 0),
            packets: order.packets.max(1).into(),
            out_of_order: order.out_of_order.into(),
            rtt_ms: self.min_rtt.into(),
            receive_window: Some(self.own_window),
        })
    }

    #[cfg(target_os = "linux")]
    pub fn of(socket: &impl AsRawFd) -> Option<Self> {
        // The bits of `tcpi_options`.
        const TIMESTAMPS: u8 = 1;
        const WINDOW_SCALING: u8 = 4;
        const TIMESTAMP_BYTES: u32 = 12;
        let mut size = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: the structure holds only integers, and the kernel writes at most `size` bytes.
        let info = unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let fd = socket.as_raw_fd();
            let out = (&raw mut info).cast();
            (libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, out, &mut size) == 0)
                .then_some(info)?
        };
        let has = |option: u8| info.tcpi_options & option != 0;
        // Kernels before 5.4 end the structure before the counts that matter.
        (size as usize > std::mem::offset_of!(libc::tcp_info, tcpi_snd_wnd)).then_some(Self {
            packets_received: info.tcpi_data_segs_in,
            out_of_order: info.tcpi_rcv_ooopack,
            bytes_received: info.tcpi_bytes_received,
            sent: SentPackets {
                sent: info.tcpi_data_segs_out,
                retransmitted: info.tcpi_total_retrans,
                duplicates: info.tcpi_dsack_dups,
                reorderings: info.tcpi_reord_seen,
            },
            min_rtt: Duration::from_micros(info.tcpi_min_rtt.into()),
            max_segment: info.tcpi_snd_mss + if has(TIMESTAMPS) { TIMESTAMP_BYTES } else { 0 },
            unacknowledged: Duration::from_micros(info.tcpi_busy_time),
            // Until full packets have come, the kernel's estimate is far too low.
            received_segment: info.tcpi_rcv_mss.max(info.tcpi_snd_mss),
            window_scaling: has(WINDOW_SCALING),
            peer_window: info.tcpi_snd_wnd,
            own_window: info.tcpi_rcv_ssthresh,
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of(_: &impl AsRawFd) -> Option<Self> {
        None
    }
}
