//! Two ways to spend less on a fast TCP stream, which only Linux offers.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

pub const IS_AVAILABLE: bool = cfg!(target_os = "linux");

/// Drops up to `bytes` that have arrived, without copying them. Returns how many.
pub fn discard(socket: &impl AsRawFd, bytes: usize) -> io::Result<usize> {
    // SAFETY: with `MSG_TRUNC`, Linux writes nothing to a TCP socket's buffer. Any other kernel
    // would refuse the null pointer.
    let read =
        unsafe { libc::recv(socket.as_raw_fd(), std::ptr::null_mut(), bytes, libc::MSG_TRUNC) };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}

/// Has the socket count as readable only from so many bytes on, or once its window is full.
pub fn set_low_water_mark(socket: &impl AsRawFd, bytes: usize) -> io::Result<()> {
    let value = libc::c_int::try_from(bytes).unwrap_or(libc::c_int::MAX);
    let size = size_of_val(&value) as libc::socklen_t;
    // SAFETY: `value` has the stated size, and outlives the call.
    let status = unsafe {
        let value = (&raw const value).cast();
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, size)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
