//! The kernel's view of a TCP connection. Only Linux offers it.

#![allow(unsafe_code)]

use std::os::fd::AsRawFd;

#[derive(Debug, Clone, Copy)]
pub struct TcpInfo {
    /// Packets that arrived after a gap. Loss towards us shows here, and not in retransmits.
    pub out_of_order: u32,
    /// Packets with data that arrived.
    pub packets: u32,
    pub min_rtt_us: u32,
}

impl TcpInfo {
    #[cfg(target_os = "linux")]
    pub fn of(socket: &impl AsRawFd) -> Option<Self> {
        let mut size = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: the structure holds only integers, and the kernel writes at most `size` bytes.
        let info = unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let fd = socket.as_raw_fd();
            let out = (&raw mut info).cast();
            (libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, out, &mut size) == 0)
                .then_some(info)?
        };
        // Kernels before 5.4 end the structure before the count that matters.
        (size as usize > std::mem::offset_of!(libc::tcp_info, tcpi_rcv_ooopack)).then_some(Self {
            out_of_order: info.tcpi_rcv_ooopack,
            packets: info.tcpi_data_segs_in,
            min_rtt_us: info.tcpi_min_rtt,
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of(_: &impl AsRawFd) -> Option<Self> {
        None
    }
}
