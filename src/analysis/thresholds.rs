//! The thresholds that several rules share. Any other stands beside its one use.
//!
//! A difference that is only statistically significant names nobody: healthy brokers differ by 30%
//! and more. A finding needs a ratio to its baseline, an absolute floor, and persistence.

use super::outcome::{ExcessThreshold, FALSE_ALARM, Margin, Rarity, ShiftThreshold};
use crate::model::{MIB, MibPerSec, Millis, Seconds};

// Evidence in general

/// With fewer fetches than this, a broker is neither judged nor anyone's peer.
pub const MIN_FETCHES: u64 = 5;
/// With fewer rounds than this, the same holds in `diagnose`.
pub const MIN_ROUNDS: usize = 3;
/// A gross fault shows in a few rounds, but ruling out a small one takes this many.
pub const MIN_ROUNDS_TO_CLEAR: usize = 10;
/// A healthy broker is taken to be slow, or to reorder packets, in at least this share of rounds,
/// so that a few lucky rounds of its peers prove nothing.
pub const MIN_NOISE_RATE: f64 = 0.05;
/// The share of its rounds, time windows or partitions in which a subject must be slow.
pub const PERSISTENCE: f64 = 0.75;
/// A trend or a curve needs this many points.
pub const MIN_POINTS: usize = 3;
/// A healthy broker is taken to stall, or to be late, in at least this share of the requests.
pub const MIN_STALL_RATE: f64 = 0.005;
/// Where nothing else stalls, a healthy disk or path is taken to stall this share of them.
pub const RARE_STALL_RATE: f64 = 0.001;
/// A busy broker's threads lose their cores, which holds up no more than this share of the requests.
pub const BUSY_SHARE: f64 = 0.08;
/// For times that differ widely without any fault: of single transfers, of partitions, or under our own load.
pub const BEYOND_NOISE: Margin = Margin::new(3.0, 10.0);
/// The p10 of a distribution. Waiting for a core lengthens many fetches, but only a fault or
/// distance lengthens these too.
pub const LOW_QUANTILE: f64 = 0.1;

// This host

/// A CPU limit, a hypervisor or a quota matters once it takes this share of the time. Under a CPU limit, a
/// stall of 200 ms is then often left out with the throttling that it spans.
pub const WITHHELD_SHARE: f64 = 0.1;
/// From this share of busy cores on, threads wait for a core.
pub const BUSY_CPU: f64 = 0.85;

// Like with like

/// Zones of one region are at most this far apart, in round-trip time.
pub const ZONE_DISTANCE: Millis = Millis(2.5);
/// More than the round trip between two continents.
pub const BEYOND_ANY_DISTANCE: Millis = Millis(150.0);
/// No healthy disk reads less, not even a hard disk that has to seek.
pub const SLOWEST_DISK: MibPerSec = MibPerSec(20e6 / MIB);
/// A disk or a link against its peers'. Healthy ones of one kind differ by up to a half. A read of 1 MiB
/// takes about 1 ms on a fast one, so the floor is low.
pub const HALF_RATE: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(2.0, 0.5), PERSISTENCE);
/// Against the fastest link, disk or transfer, which is partly the luckiest.
pub const FAR_BEHIND: Margin = Margin::new(3.0, 2.0);

// Slow fetches

/// Leaders serve different data under different load, so `perf` and `merge` need a wide margin.
pub const SLOW_LEADER: ShiftThreshold = ShiftThreshold {
    doubt: Margin::new(1.5, 3.0),
    fault: Margin::new(2.0, 3.0),
    persistence: PERSISTENCE,
};
/// Partitions differ far more than brokers do. It is held against the partition's lower quartile.
pub const SLOW_PARTITION: ShiftThreshold = ShiftThreshold::without_doubt(BEYOND_NOISE);
/// A shorter slowness may be one garbage collection. This is also longer than a partition's first lease,
/// so its fetches come from two moments.
pub const MIN_DURATION: Seconds = Seconds(0.2);

// Latency

/// A smaller delay of every request is no fault.
pub const MIN_DELAY: Millis = Millis(1.0);
/// Fetches must show this share of a ping's delay too. Their own noise hides some of it.
pub const FETCH_SHARE_OF_DELAY: f64 = 1.0 / 3.0;

// Stalls and pauses

/// A stall is a request this far above its baseline: the p99 of the peers or of the earlier run, or
/// the same read from the fastest replica. The floor is above an ordinary garbage collection.
pub const STALL_MARGIN: Margin = Margin::new(3.0, 50.0);
/// Fewer stalls may have another cause: one short pause stalls three requests.
pub const MIN_STALLS: u64 = 5;
/// A shorter stop of both connections, or of an append, is an ordinary garbage collection.
pub const MIN_PAUSE: Millis = Millis(100.0);
/// One pause of this length is a finding by itself: no healthy garbage collection comes near it.
pub const LONG_PAUSE: Millis = Millis(2000.0);

// Tails

/// A small request is late from this much beyond the broker's typical one. Shorter waits are ordinary
/// garbage collections, and waits for a core.
pub const LATE_REQUEST: Millis = Millis(15.0);
/// If the kernel had to send more of the late pings again, they were lost and not kept waiting.
pub const RETRANSMITTED_SHARE: f64 = 0.3;

// Fresh connections

/// Fewer say nothing about single ones.
pub const MIN_FLOWS: usize = 8;
/// Connections with one kind of trouble, against the peers' share of them.
pub const BAD_FLOWS: ExcessThreshold = ExcessThreshold {
    ratio: 4.0,
    min_share: 0.05,
    doubt: Rarity { events: 3, chance: 0.05 },
    fault: Rarity { events: 5, chance: FALSE_ALARM },
};
/// For TCP, TLS, the versions and a login.
pub const ROUND_TRIPS_PER_SETUP: f64 = 8.0;

// Loss

/// Less loss than this costs TCP next to nothing.
pub const MIN_LOSS: f64 = 0.0003;
/// Fewer transfers that lost packets may be a rare accident.
pub const MIN_LOSSY_TRANSFERS: u64 = 6;
/// TCP itself takes a hole for loss once this many packets have come behind it (RFC 5681).
pub const PACKETS_BEHIND_LOSS: u32 = 3;
/// Where the path keeps packets in order, loss puts some out of order in this share of large reads.
pub const MIN_REORDERED_SHARE: f64 = 0.3;
/// A request that takes this much longer may have waited for TCP's retransmission timer, which Linux keeps at
/// 200 ms or more.
pub const RETRANSMISSION_GAP: Millis = Millis(150.0);
/// One timeout may be an accident. With this many of TCP's, reordered reads point to loss.
pub const MIN_TIMEOUTS: usize = 2;

// Disks and writes

/// A disk gets a warning from this share on.
pub const NEARLY_FULL_DISK: f64 = 0.9;
/// With fewer appends seen or timed, or fewer requests for their locks, a directory or a link is untested.
pub const MIN_WRITES: u64 = 20;
/// Requests that waited for a log's lock, against the pings beside them that waited. The chance is
/// that of a coin falling so unevenly.
pub const LOCK_WAITS: ExcessThreshold = ExcessThreshold {
    ratio: 4.0,
    min_share: 0.0,
    doubt: Rarity { events: 8, chance: 0.005 },
    fault: Rarity { events: 10, chance: FALSE_ALARM },
};
/// Stalls name a directory if a fault of all would have put them into one with at most this chance.
pub const ONE_DIRECTORY_CHANCE: f64 = 0.02;

// Replication

/// A link's median against that of the quicker links between other brokers.
pub const SLOW_LINK: Margin = Margin::new(3.0, 8.0);

// Lag

/// A smaller backlog is the ordinary distance between two commits.
pub const LAG_MIN_BACKLOG: u64 = 10;
/// A partition is hot if it gets this many times the writes of a usual one.
pub const LAG_HOT_RATIO: f64 = 3.0;

// The events of a watch

/// A broker is held against so many of its latest samples, which is a minute or two.
pub const WATCH_PAST: usize = 480;
/// An event lasts at least this long. Anything shorter may be one garbage collection.
pub const WATCH_MIN_EVENT: Seconds = Seconds(1.0);
/// So many pings in a row must be late, unless they are as late together as an event is long.
pub const WATCH_MIN_LATE_PINGS: u64 = 4;
/// An event that has lasted this long is a standing one. Later faults are told apart from it, and it
/// no longer keeps a diagnosis that finds nothing from `healthy`.
pub const WATCH_STANDING: Seconds = Seconds(60.0);

// Client telemetry

/// A producer's average latency to one broker, against its own to the others. Zones and the sizes of
/// batches differ by a few milliseconds.
pub const FLEET_BROKER: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(2.0, 10.0), PERSISTENCE);
/// So many producers must see a broker slow, and so many be another's baseline.
pub const FLEET_MIN_PRODUCERS: usize = 2;
/// An average this long is not called healthy, even if other producers or brokers have it too.
pub const FLEET_SLOW: Millis = Millis(100.0);
