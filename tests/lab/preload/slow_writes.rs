//! Preloaded into a broker, this delays its writes to log segments as a slow disk would.
//!
//! While the file that `SLOW_WRITES` names exists, it holds `DELAY PERIOD RATE CACHE PREFIX`, with times in
//! microseconds. With a period of 0 each write under the prefix is delayed. Otherwise the disk
//! stands still for the delay once in each period. With a rate, in bytes a second, all writes take turns.
//! As on Linux, a file's first bytes stay in the cache until a flush, and a write waits only once that is full.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::io::IoSlice;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

unsafe extern "C" {
    fn writev(fd: c_int, parts: *const IoSlice<'_>, count: c_int) -> isize;
    fn fdatasync(fd: c_int) -> c_int;
}

/// When the disk will have written all that it was given, since 1970.
static IDLE_AT: Mutex<Duration> = Mutex::new(Duration::ZERO);

/// By its inode, the bytes of each file that the disk has not been given yet.
static HELD: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// Of a write of so many bytes, or without any, of a flush.
fn delay(fd: c_int, bytes: Option<usize>) -> Option<Duration> {
    let order = std::fs::read_to_string(std::env::var_os("SLOW_WRITES")?).ok()?;
    let mut words = order.splitn(5, ' ');
    let [delay, period, rate, cache] =
        [words.next()?, words.next()?, words.next()?, words.next()?].map(str::parse::<u64>);
    let path = std::fs::read_link(format!("/proc/self/fd/{fd}")).ok()?;
    let path = path.to_str()?;
    // Kafka's metadata log is spared, as if it had a disk of its own.
    (path.starts_with(words.next()?) && path.ends_with(".log") && !path.contains("/__"))
        .then_some(())?;
    if let Ok(rate @ 1..) = rate {
        let (now, mut idle_at) = (UNIX_EPOCH.elapsed().ok()?, IDLE_AT.lock().ok()?);
        let time_for = |bytes: u64| Duration::from_secs_f64(bytes as f64 / rate as f64);
        let cache = bytes.and(cache.ok()).unwrap_or(0);
        let file = std::fs::metadata(path).ok()?.ino();
        let mut all_held = HELD.lock().ok()?;
        let held = all_held.entry(file).or_default();
        let unwritten = *held + bytes.unwrap_or(0) as u64;
        *held = unwritten.min(cache / 8);
        *idle_at = now.max(*idle_at) + time_for(unwritten - *held);
        return (*idle_at - now).checked_sub(time_for(cache / 2));
    }
    bytes?;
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
        && let Some(delay) = delay(fd, Some(count))
    {
        std::thread::sleep(delay);
    }
    // SAFETY: the caller vouches for the bytes, and `IoSlice` has the layout of `iovec`.
    unsafe {
        let bytes = if count == 0 { &[] } else { std::slice::from_raw_parts(bytes.cast(), count) };
        writev(fd, &IoSlice::new(bytes), 1)
    }
}

/// # Safety
/// As for the C library's `fsync`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fsync(fd: c_int) -> c_int {
    std::thread::sleep(delay(fd, None).unwrap_or_default());
    // SAFETY: it takes any number.
    unsafe { fdatasync(fd) }
}
