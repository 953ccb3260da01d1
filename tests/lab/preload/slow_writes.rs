//! Preloaded into a broker, this delays its writes to log segments as a slow disk would.
//!
//! While the file that `SLOW_WRITES` names exists, it holds `DELAY PERIOD RATE PREFIX`, with times in
//! microseconds. With a period of 0 each write under the prefix is delayed. Otherwise the disk
//! stands still for the delay once in each period. With a rate, in bytes a second, all writes take turns.

use std::ffi::{c_int, c_void};
use std::io::IoSlice;
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

unsafe extern "C" {
    fn writev(fd: c_int, parts: *const IoSlice<'_>, count: c_int) -> isize;
}

/// When the disk will have written all that it was given, since 1970.
static IDLE_AT: Mutex<Duration> = Mutex::new(Duration::ZERO);

fn delay(fd: c_int, bytes: usize) -> Option<Duration> {
    let order = std::fs::read_to_string(std::env::var_os("SLOW_WRITES")?).ok()?;
    let mut words = order.splitn(4, ' ');
    let [delay, period, rate] =
        [words.next()?, words.next()?, words.next()?].map(str::parse::<u64>);
    let path = std::fs::read_link(format!("/proc/self/fd/{fd}")).ok()?;
    let path = path.to_str()?;
    // Kafka's metadata log is spared, as if it had a disk of its own.
    (path.starts_with(words.next()?) && path.ends_with(".log") && !path.contains("/__"))
        .then_some(())?;
    if let Ok(rate @ 1..) = rate {
        let (now, mut idle_at) = (UNIX_EPOCH.elapsed().ok()?, IDLE_AT.lock().ok()?);
        *idle_at = now.max(*idle_at) + Duration::from_secs_f64(bytes as f64 / rate as f64);
        return Some(*idle_at - now);
    }
    let phase = (UNIX_EPOCH.elapsed().ok()?.as_micros() as u64).checked_rem(period.ok()?);
    Some(Duration::from_micros(delay.ok()?.checked_sub(phase.unwrap_or(0))?))
}

/// # Safety
/// As for the C library's `write`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn write(fd: c_int, bytes: *const c_void, count: usize) -> isize {
    // The JVM wakes its threads with smaller writes, some of them from signal handlers.
    const SMALLEST_BATCH: usize = 61;
    if count >= SMALLEST_BATCH
        && let Some(delay) = delay(fd, count)
    {
        std::thread::sleep(delay);
    }
    // SAFETY: the caller vouches for the bytes, and `IoSlice` has the layout of `iovec`.
    unsafe {
        let bytes = if count == 0 { &[] } else { std::slice::from_raw_parts(bytes.cast(), count) };
        writev(fd, &IoSlice::new(bytes), 1)
    }
}
