//! Preloaded into a broker, this gives its reads of log segments the speed of a slower disk.
//!
//! While the file that `SLOW_READS` names exists, it holds the bytes a second. Only the pages that the
//! page cache lacks take time. The real disk may be slower still, so the bytes and the seconds of each such read
//! are added to a file of the same name with `.given`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const PAGE: usize = 4096;
const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;
const POSIX_FADV_RANDOM: c_int = 1;
const MADV_POPULATE_READ: c_int = 22;

unsafe extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> *mut c_void;
    fn mmap(at: usize, len: usize, prot: c_int, flags: c_int, fd: c_int, from: i64) -> isize;
    fn munmap(at: isize, len: usize) -> c_int;
    fn mincore(at: isize, len: usize, pages: *mut u8) -> c_int;
    fn madvise(at: isize, len: usize, advice: c_int) -> c_int;
    fn posix_fadvise(fd: c_int, from: i64, len: i64, advice: c_int) -> c_int;
    fn readahead(fd: c_int, from: i64, len: usize) -> isize;
}

/// Brings that range into the page cache, in the time that the slower disk would take.
fn load(fd: c_int, offset: i64, count: usize) -> Option<()> {
    /// The kernel cuts a longer read-ahead short.
    const STEP: usize = 128 << 10;
    let orders = std::env::var("SLOW_READS").ok()?;
    let rate: f64 = std::fs::read_to_string(&orders).ok()?.parse().ok()?;
    let path = std::fs::read_link(format!("/proc/self/fd/{fd}")).ok()?;
    path.to_str().filter(|path| path.ends_with(".log") && !path.contains("/__"))?;
    let started = Instant::now();
    let from = offset - offset % PAGE as i64;
    let len = (offset - from) as usize + count;
    let mut pages = vec![1; len.div_ceil(PAGE)];
    // SAFETY: the mapping is new and never dereferenced, and `pages` has a byte for each of its pages.
    let missing = unsafe {
        // Otherwise the kernel's own read-ahead would bring pages for free.
        posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
        let at = Some(mmap(0, len, PROT_READ, MAP_SHARED, fd, from)).filter(|&at| at != -1)?;
        mincore(at, len, pages.as_mut_ptr());
        let missing = pages.iter().filter(|&&page| page & 1 == 0).count();
        if missing > 0 {
            for done in (0..len).step_by(STEP) {
                readahead(fd, from + done as i64, STEP.min(len - done));
            }
            madvise(at, len, MADV_POPULATE_READ);
        }
        munmap(at, len);
        missing
    };
    let bytes = Some(missing * PAGE).filter(|&bytes| bytes > 0)?;
    let mut given =
        std::fs::File::options().create(true).append(true).open(orders + ".given").ok()?;
    std::thread::sleep(
        Duration::from_secs_f64(bytes as f64 / rate).saturating_sub(started.elapsed()),
    );
    given.write_all(format!("{bytes} {}\n", started.elapsed().as_secs_f64()).as_bytes()).ok()
}

/// The C library's own function.
///
/// # Safety
/// `F` is its type.
unsafe fn next<F>(name: &CStr) -> F {
    const RTLD_NEXT: isize = -1;
    // SAFETY: the caller vouches for the type.
    unsafe { std::mem::transmute_copy(&dlsym(RTLD_NEXT, name.as_ptr())) }
}

/// Kafka sends plaintext with this.
///
/// # Safety
/// As for the C library's `sendfile64`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sendfile64(to: c_int, fd: c_int, offset: *mut i64, count: usize) -> isize {
    type Real = unsafe extern "C" fn(c_int, c_int, *mut i64, usize) -> isize;
    // SAFETY: that is its type.
    static REAL: LazyLock<Real> = LazyLock::new(|| unsafe { next(c"sendfile64") });
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        offset.as_ref().and_then(|&offset| load(fd, offset, count));
        REAL(to, fd, offset, count)
    }
}

/// Kafka looks offsets up with this, and reads what it encrypts.
///
/// # Safety
/// As for the C library's `pread64`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pread64(fd: c_int, to: *mut c_void, count: usize, offset: i64) -> isize {
    type Real = unsafe extern "C" fn(c_int, *mut c_void, usize, i64) -> isize;
    // SAFETY: that is its type.
    static REAL: LazyLock<Real> = LazyLock::new(|| unsafe { next(c"pread64") });
    load(fd, offset, count);
    // SAFETY: the caller vouches for the arguments.
    unsafe { REAL(fd, to, count, offset) }
}
