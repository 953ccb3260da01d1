//! Sizes and spaces the reads of bytes that may not be in the broker's page cache.
//!
//! Kafka reads the body of a fetch from its disk on a network thread, which a third of its other clients
//! share. It looks the offset up before that on a request handler, for which nobody else has to wait.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::kafka::protocol::pace::{BUFFERED, CAP_PERIOD, CAP_PERIODS, Cut};
use crate::model::{Millis, Read, ReplicaTimes};
use crate::system::clock::Instant;

pub const FIRST_READ_BYTES: u32 = 64 << 10;
/// Reads double, but by no more than this.
const MAX_STEP: u32 = 256 << 10;
/// From that size on, they grow only after so many quick ones. The kernel's read-ahead uses up a cap
/// before a read itself does, but how far it goes differs from read to read.
const QUICK_READS: u32 = 3;
/// Reads are sized to hold the network thread for at most this long. Shorter ones would not tell a slow
/// disk from noise.
const TARGET: Millis = Millis(16.0);
/// Other clients do not feel this much. For each millisecond beyond it, the disk rests for so many.
const UNNOTICED: Millis = Millis(10.0);
const REST_PER_MS_BLOCKED: f64 = 50.0;
/// No seek takes this long, so the disk has a queue.
pub const STALL: Millis = Millis(50.0);
const REST_PER_MS_QUEUED: f64 = 4.0;
const MAX_REST: Duration = Duration::from_millis(1500);
/// So many stalls of the network thread name the disk, and so do these waits in its queue. It is then
/// left alone for this long.
const MAX_STALLS: u32 = 3;
const MAX_QUEUES: u32 = 6;
const LONG_REST: Duration = Duration::from_secs(60);
/// No smaller read can follow a large batch that stalled, as where the broker's send buffer takes all of it.
/// The disks then rest so long that other clients wait for at most a hundredth of the time.
const REST_PER_MS_OF_BATCH: f64 = 100.0;
/// The cached read's time varies too, so it is taken out this many times.
const CACHED_NOISE: f64 = 1.5;

/// What a first read brought, also after its timed part.
#[derive(Debug, Clone, Copy)]
pub struct Received {
    pub bytes: u64,
    /// The longest wait in what was not timed.
    pub held_up: Millis,
    /// Whether a look-up brought its first batch into the page cache beforehand.
    pub is_preloaded: bool,
}

impl Received {
    /// Whether that `first` read was in part from the page cache, with no look-up that timed the rest.
    pub fn hides_disk(self, first: Read) -> bool {
        self.is_preloaded && first.bytes >= self.bytes
    }
}

/// How long the first reads of a round waited for the disk.
#[derive(Debug, Clone, Copy)]
pub struct DiskWait {
    /// On the network thread.
    pub blocked: Millis,
    /// On a request handler.
    pub queued: Millis,
    /// Whether a look-up followed, which waits for whatever the read has left in the disk's queue.
    pub has_look_up: bool,
    /// The size of the response, and how much of that was read at once and timed.
    pub received: u64,
    pub timed: u64,
}

impl DiskWait {
    /// `None` if a lost packet may have been the reason.
    pub fn of(times: &ReplicaTimes, received: Received, rtt: Option<Millis>) -> Option<Self> {
        let ReplicaTimes { first, second, cached, .. } = *times;
        let reads = || [first].into_iter().chain(second);
        let cached_body = (cached.total - cached.first_byte) * CACHED_NOISE;
        let longest_body = reads().map(|read| read.total - read.first_byte).reduce(Millis::max)?;
        let has_gap =
            reads().any(|read| read.hole >= Some(UNNOTICED) && read.out_of_order > Some(0));
        // The broker sends on only once it has learnt that we have read.
        let after_cut = received.held_up - rtt.unwrap_or_default() * 2.0;
        (!has_gap).then(|| Self {
            blocked: (longest_body - cached_body - times.slow_start(rtt))
                .max(after_cut)
                .max(Millis::ZERO),
            queued: reads().map(|read| read.first_byte - cached.first_byte).sum(),
            has_look_up: second.is_some(),
            received: received.bytes,
            timed: first.bytes,
        })
    }

    pub fn is_stall(self) -> bool {
        self.longest_block() >= STALL
    }

    /// After a cut, the network thread reads on unseen until its buffers are full. It has waited for that
    /// if the disk gives less than so much in one period of a cap.
    fn longest_block(self) -> Millis {
        let for_buffers = self.queued * (BUFFERED as f64 / self.received as f64);
        let is_unseen = self.timed < self.received && for_buffers > CAP_PERIOD.into();
        if is_unseen { self.blocked.max(for_buffers) } else { self.blocked }
    }
}

/// Those of one broker.
#[derive(Debug, Default)]
pub struct ColdReads {
    /// By log directory, where the broker tells them.
    disks: BTreeMap<Option<String>, Disk>,
    /// All rest together, since they may share a device, or the cap of a container or a machine.
    rests_until: Option<Instant>,
    /// Until then, they get no read but that of a batch which is looked up first.
    fetches_rest_until: Option<Instant>,
    has_met_cap: bool,
    /// A batch comes whole, whatever was asked for. So a large one is cut, until a request handler has read
    /// [`QUICK_READS`] of them quickly. One that meets a queue takes as many away.
    quick_batches: i32,
    /// Those that have met one.
    cut_queues: u32,
    /// Whether the last cut read had no look-up, as without room for a second connection.
    lacked_look_up: bool,
}

#[derive(Debug)]
struct Disk {
    /// The smallest read that has left a queue. A larger one would wait in it on the network thread.
    ceiling: u32,
    bytes: u32,
    /// The quick reads of that size so far.
    quick_reads: u32,
    queues: u32,
    stalls: u32,
    left_alone_until: Option<Instant>,
}

impl ColdReads {
    /// The most that the next one in that directory may ask for; `None` while it rests.
    pub fn allowed(&self, log_dir: Option<&str>, now: Instant) -> Option<u32> {
        self.allowed_after_look_up(log_dir, now).filter(|_| !self.needs_look_ups(now))
    }

    /// Whether the disks are so slow that any batch has to be looked up before it is fetched.
    pub fn needs_look_ups(&self, now: Instant) -> bool {
        self.fetches_rest_until > Some(now)
    }

    /// Whether the disks have been read, and none was too slow to fill the socket buffers.
    pub fn have_kept_up(&self) -> bool {
        !self.disks.is_empty() && self.fetches_rest_until.is_none()
    }

    /// The same for a batch that is looked up before it is fetched.
    pub fn allowed_after_look_up(&self, log_dir: Option<&str>, now: Instant) -> Option<u32> {
        let disk = self.disks.get(&log_dir.map(Into::into));
        let until = self.rests_until.max(disk.and_then(|disk| disk.left_alone_until));
        (until <= Some(now)).then_some(disk.map_or(FIRST_READ_BYTES, |disk| disk.bytes))
    }

    /// Whether that disk rests for longer than an ordinary slow read makes it.
    pub fn is_spared(&self, log_dir: Option<&str>, now: Instant) -> bool {
        self.allowed(log_dir, now + MAX_REST).is_none()
    }

    /// For the next read from a disk that is `allowed` so many bytes; `None` once any batch may come at once.
    pub fn cut(&self, allowed: u32) -> Option<Cut> {
        let above = BUFFERED.max((allowed + FIRST_READ_BYTES) as usize);
        (self.quick_batches < QUICK_READS as i32).then_some(Cut { above })
    }

    fn note_cut(&mut self, wait: DiskWait) {
        let was_without_look_up = std::mem::replace(&mut self.lacked_look_up, !wait.has_look_up);
        if wait.queued.max(wait.blocked) >= STALL {
            self.quick_batches -= QUICK_READS as i32;
        } else if wait.has_look_up {
            self.quick_batches += 1;
        } else if was_without_look_up && !self.has_met_cap {
            // Further cuts would show nothing either. A whole batch shows its stall at once.
            self.quick_batches = QUICK_READS as i32;
        }
    }

    /// Takes in a read that asked for `bytes`. Returns how long the broker's next round has to wait,
    /// since a cap may be near.
    pub fn note(
        &mut self,
        log_dir: Option<&str>,
        bytes: u32,
        wait: DiskWait,
        now: Instant,
    ) -> Duration {
        let DiskWait { blocked, queued, received, timed, .. } = wait;
        let is_cut = timed < received;
        if is_cut {
            self.note_cut(wait);
        }
        let unread = Disk {
            bytes: FIRST_READ_BYTES,
            ceiling: u32::MAX,
            quick_reads: 0,
            queues: 0,
            stalls: 0,
            left_alone_until: None,
        };
        let disk = self.disks.entry(log_dir.map(Into::into)).or_insert(unread);
        disk.queues += u32::from(queued >= STALL);
        // The first queue may be that of two reads, since smaller ones have left no gap so far.
        if queued >= STALL && (self.has_met_cap || bytes < MAX_STEP) {
            disk.ceiling = disk.ceiling.min(bytes);
        }
        disk.stalls += u32::from(wait.is_stall());
        let grown = (bytes + bytes.min(MAX_STEP)).min(disk.ceiling);
        let fitting = (f64::from(bytes) * (TARGET / blocked.max(Millis(0.001)))) as u32;
        // It may have been smaller for the sake of another broker.
        let is_largest = bytes >= disk.bytes && !is_cut;
        if fitting < grown || queued >= STALL {
            let most = if bytes < MAX_STEP { grown } else { bytes };
            (disk.bytes, disk.quick_reads) = (fitting.min(most).max(FIRST_READ_BYTES), 0);
        } else if is_largest && (bytes < MAX_STEP || disk.quick_reads + 1 == QUICK_READS) {
            (disk.bytes, disk.quick_reads) = (grown, 0);
        } else {
            disk.quick_reads += u32::from(is_largest);
        }
        if disk.stalls == MAX_STALLS || disk.queues == MAX_QUEUES {
            (disk.stalls, disk.queues) = (0, 0);
            disk.left_alone_until = Some(now + LONG_REST);
        }

        let for_queue = if queued < STALL { Millis::ZERO } else { queued * REST_PER_MS_QUEUED };
        let is_one_batch = received > u64::from(bytes + FIRST_READ_BYTES).max(BUFFERED as u64);
        let after = |rest: Millis, longest| Some(now + rest.seconds().duration().min(longest));
        let rest = ((blocked - UNNOTICED) * REST_PER_MS_BLOCKED).max(for_queue);
        self.rests_until = after(rest, MAX_REST);
        if is_one_batch && wait.is_stall() {
            let until = after(wait.longest_block() * REST_PER_MS_OF_BATCH, LONG_REST);
            match is_cut && wait.has_look_up {
                true => self.fetches_rest_until = until,
                false => self.rests_until = until,
            }
        }
        self.cut_queues += u32::from(is_cut && queued >= STALL);
        if self.cut_queues == MAX_STALLS {
            (self.cut_queues, self.rests_until) = (0, Some(now + LONG_REST));
        }
        self.has_met_cap |= queued.max(blocked) >= STALL;
        if is_largest && bytes >= MAX_STEP || is_cut || self.has_met_cap {
            CAP_PERIODS
        } else {
            Duration::ZERO
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BrokerId, Seconds};

    fn whole(blocked: Millis, queued: Millis, bytes: u32) -> DiskWait {
        let (received, timed) = (bytes.into(), bytes.into());
        DiskWait { blocked, queued, has_look_up: true, received, timed }
    }

    /// The KiB of each read in ten seconds, at eight chances a second. `wait` gives the milliseconds on
    /// the network thread and on the handler for a read of so many KiB.
    fn sizes(wait: impl Fn(f64) -> [f64; 2]) -> Vec<u32> {
        let (mut disk, start) = (ColdReads::default(), Instant::now());
        let read = |now| {
            let bytes = disk.allowed(None, now)?.min(1 << 20);
            let [blocked, queued] = wait(f64::from(bytes >> 10)).map(Millis);
            disk.note(None, bytes, whole(blocked, queued, bytes), now);
            Some(bytes >> 10)
        };
        (0..80).map(|i| start + Duration::from_millis(125 * i)).filter_map(read).collect()
    }

    #[test]
    fn reads_grow_only_while_they_are_quick() {
        let quick = [64, 128, 256, 256, 256, 512, 512, 512, 768, 768, 768, 1024, 1024];
        assert_eq!(sizes(|_| [0.3, 9.0])[..13], quick);
        let slow = sizes(|kib| [kib / 10.0, 0.0]);
        assert!(slow[..3] == [64, 128, 160] && slow.iter().max() == Some(&160), "{slow:?}");
        assert!((15..30).contains(&slow.len()), "{slow:?}");
        let capped = sizes(|kib| [0.0, if kib >= 512.0 { 120.0 } else { 0.0 }]);
        assert!(capped.iter().max() == Some(&512) && capped.len() < 27, "{capped:?}");
    }

    #[test]
    fn one_queue_does_not_keep_reads_below_a_cap() {
        let has_queued = std::cell::Cell::new(false);
        let is_queued = |kib| kib >= 768.0 || kib >= 512.0 && !has_queued.replace(true);
        let sizes = sizes(|kib| [0.0, if is_queued(kib) { 70.0 } else { 0.0 }]);
        assert_eq!(sizes.iter().max(), Some(&768), "{sizes:?}");
    }

    #[test]
    fn a_queue_on_one_disk_rests_the_others_for_a_moment() {
        let (mut disks, start) = (ColdReads::default(), Instant::now());
        let queue = whole(Millis::ZERO, Millis(100.0), 512 << 10);
        for _ in 0..MAX_QUEUES {
            assert_eq!(disks.note(Some("a"), 512 << 10, queue, start), CAP_PERIODS);
        }
        let allowed =
            |ms| ["a", "b"].map(|dir| disks.allowed(Some(dir), start + Duration::from_millis(ms)));
        assert_eq!([allowed(300), allowed(500)], [[None, None], [None, Some(FIRST_READ_BYTES)]]);
    }

    #[test]
    fn the_round_trips_of_a_long_path_are_no_wait_for_the_disk() {
        let read = |total| Read { bytes: 64 << 10, total: Millis(total), ..Read::default() };
        let times = ReplicaTimes {
            broker: BrokerId(1),
            at_s: Seconds::ZERO,
            ping: Millis(80.0),
            first: read(160.0),
            second: None,
            cached: read(0.0),
            small_fetch: Millis(80.0),
            is_warm: false,
            is_disk_spared: false,
        };
        let blocked = |rtt, held_up| {
            let received =
                Received { bytes: 64 << 10, held_up: Millis(held_up), is_preloaded: false };
            DiskWait::of(&times, received, Some(Millis(rtt))).unwrap().blocked
        };
        assert_eq!([blocked(80.0, 0.0), blocked(0.5, 0.0)], [Millis::ZERO, Millis(159.0)]);
        assert_eq!([blocked(80.0, 90.0), blocked(80.0, 260.0)], [Millis::ZERO, Millis(100.0)]);

        let on_warm_connection = |gap| {
            let first = Read { longest_gap: Millis(gap), ..read(gap) };
            let received = Received { bytes: 64 << 10, held_up: Millis::ZERO, is_preloaded: false };
            let times = ReplicaTimes { first, is_warm: true, ..times };
            DiskWait::of(&times, received, Some(Millis(80.0))).unwrap().blocked
        };
        assert_eq!([80.0, 60.0].map(on_warm_connection), [Millis::ZERO, Millis(60.0)]);
    }

    #[test]
    fn a_large_batch_holds_the_network_thread_for_a_hundredth_of_the_time() {
        let (mut disk, start) = (ColdReads::default(), Instant::now());
        let wait = whole(Millis(100.0), Millis::ZERO, 1 << 20);
        disk.note(None, FIRST_READ_BYTES, wait, start);
        let allowed = [9, 11].map(|s| disk.allowed(None, start + Duration::from_secs(s)));
        assert_eq!(allowed, [None, Some(FIRST_READ_BYTES)]);
        assert!(disk.is_spared(None, start));
    }

    /// How many batches of 1 MB are cut, and whether the disk is then spared. `queue` gives the milliseconds
    /// that the look-up after each waits, if there is one.
    fn cuts(queue: impl Fn(usize) -> Option<f64>) -> (usize, bool) {
        let (mut disks, now) = (ColdReads::default(), Instant::now());
        let read = |number| {
            disks.cut(FIRST_READ_BYTES).filter(|_| !disks.is_spared(None, now))?;
            let queued = queue(number);
            let wait = DiskWait {
                received: 1_000_000,
                has_look_up: queued.is_some(),
                ..whole(Millis(1.0), Millis(queued.unwrap_or_default()), 4096)
            };
            Some(disks.note(None, FIRST_READ_BYTES, wait, now))
        };
        ((0..20).map_while(read).count(), disks.is_spared(None, now))
    }

    #[test]
    fn large_batches_are_read_whole_only_once_a_request_handler_has_read_some_quickly() {
        assert_eq!(cuts(|_| Some(20.0)), (3, false));
        assert_eq!(cuts(|number| Some(if number == 0 { 90.0 } else { 20.0 })), (7, false));
        assert_eq!(cuts(|_| Some(150.0)), (3, true));
    }

    #[test]
    fn a_cut_without_a_look_up_counts_only_where_none_has_one() {
        assert_eq!(cuts(|number| (number > 0).then_some(20.0)), (4, false));
        assert_eq!(cuts(|_| None), (2, false));
    }

    #[test]
    fn a_disk_that_is_too_slow_to_fill_the_buffers_gets_one_batch() {
        assert_eq!(cuts(|_| Some(480.0)), (1, true));
    }

    #[test]
    fn such_a_disk_gets_two_more_batches_that_are_looked_up_first() {
        let after = |count, queued| {
            let (mut disks, now) = (ColdReads::default(), Instant::now());
            let wait = DiskWait { received: 1_000_000, ..whole(Millis(1.0), Millis(queued), 4096) };
            for _ in 0..count {
                disks.note(None, FIRST_READ_BYTES, wait, now);
            }
            let later = now + MAX_REST;
            let allowed = [disks.allowed(None, later), disks.allowed_after_look_up(None, later)];
            (allowed.map(|it| it.is_some()), disks.have_kept_up())
        };
        assert_eq!([after(0, 1.0), after(1, 1.0)], [([true; 2], false), ([true; 2], true)]);
        assert_eq!(
            [after(2, 480.0), after(3, 480.0)],
            [([false, true], false), ([false; 2], false)]
        );
    }

    #[test]
    fn a_disk_that_stalls_the_network_thread_does_so_three_times_at_most() {
        assert_eq!(sizes(|_| [205.0, 0.0]), [64; 3]);
    }
}
