//! The thresholds of every verdict and comparison, each with its reason.
//!
//! A difference that is only statistically significant names nobody: healthy brokers differ by 30%
//! and more. A finding needs a ratio to its baseline, an absolute floor, and persistence.

use super::outcome::{ExcessThreshold, Margin, Rarity, ShiftThreshold};
use crate::model::{MibPerSec, Millis, Seconds};

// Evidence in general

/// With fewer fetches than this, a broker is neither judged nor anyone's peer.
pub const MIN_FETCHES: u64 = 5;
/// The same for the rounds of `diagnose`.
pub const MIN_ROUNDS: usize = 3;
/// A gross fault shows in a few rounds, but ruling out a small one takes this many.
pub const MIN_ROUNDS_TO_CLEAR: usize = 10;
/// In a screening, a broker stands out from this share of a fault's size on. Its few samples may
/// well understate one.
pub const WORTH_A_CLOSE_LOOK: f64 = 0.5;
/// A slowness shorter than this may be one garbage collection.
pub const MIN_DURATION: Seconds = Seconds(0.2);
/// The accepted chance that one check of `diagnose` accuses any broker of a healthy cluster.
pub const FALSE_ALARM: f64 = 0.001;
/// A healthy broker is taken to be slow, or to reorder packets, in at least this share of rounds,
/// so that a few lucky rounds of its peers prove nothing.
pub const MIN_NOISE_RATE: f64 = 0.05;
/// The share of its rounds, time windows or partitions in which a subject must be slow.
pub const PERSISTENCE: f64 = 0.75;
/// The p10 of a distribution. Waiting for a core lengthens many fetches, but only a fault or
/// distance lengthens these too.
pub const LOW_QUANTILE: f64 = 0.1;

// This host

/// From this share of busy cores or of stolen CPU time on, threads wait for a core.
pub const BUSY_CPU: f64 = 0.85;
pub const STOLEN_CPU: f64 = 0.1;
/// From this share of its speed on, a link is full: headers take the rest.
pub const FULL_LINK: f64 = 0.8;

// Like with like

/// A peer's responses count as alike from this share of the broker's size on.
pub const ALIKE_SIZE: f64 = 0.5;
/// Below this share of its peers' size, a broker's quick responses say nothing good about it.
pub const MUCH_SMALLER_SIZE: f64 = 0.25;
/// Replicas roll their log segments at different offsets, which cuts some responses short. A read
/// is timed only with this share of the round's largest.
pub const FULL_READ: f64 = 0.8;
/// A smaller response says nothing about a link or a disk.
pub const LARGE_READ_BYTES: u64 = 16 << 10;
/// Zones of one region are at most about this far apart, in round-trip time.
pub const ZONE_DISTANCE: Millis = Millis(5.0);
/// Healthy brokers' pings differ by this much at the same distance.
pub const PING_NOISE: Millis = Millis(0.25);
/// TCP may need this many round trips to send a large response, so distance slows transfers too.
pub const ROUND_TRIPS_PER_READ: f64 = 6.0;
/// At a set rate, fetches have queued when their time with the queue is this far above that without.
pub const QUEUED: Margin = Margin::new(1.5, 1.0);

// Unreachable and throttled

/// A broker that has not responded for this long at the end, beyond the interval of the pings, is unreachable.
pub const UNREACHABLE_AFTER: Seconds = Seconds(3.0);
/// One that has not for this long, beyond two of its round trips, is no longer called healthy.
pub const QUIET_AFTER: Seconds = Seconds(0.5);
/// A broker is named from this many failed fetches on. Fewer may be a moment of a restart.
pub const FETCH_ERRORS: u32 = 3;
/// A quota is a finding once it takes this share of the time spent on a broker.
pub const THROTTLED_SHARE: f64 = 0.1;

// Slow fetches

/// Leaders serve different data under different load, so `perf` and `merge` need a wide margin.
/// Keep `doubt` at or below `fault`.
pub const SLOW_LEADER: ShiftThreshold = ShiftThreshold {
    doubt: Margin::new(1.5, 3.0),
    fault: Margin::new(2.0, 3.0),
    persistence: PERSISTENCE,
};
/// For reads of `diagnose` that are slow in a way that fits no known cause.
pub const SLOW_REPLICA: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(3.0, 5.0), PERSISTENCE);
/// Partitions differ far more than brokers do. It is held against the partition's lower quartile.
pub const SLOW_PARTITION: ShiftThreshold = ShiftThreshold::without_doubt(Margin::new(3.0, 10.0));
pub const MIN_PARTITION_FETCHES: u64 = 3;
pub const MIN_PARTITION_ROUNDS: usize = 4;
/// Longer than a partition's first lease, so that its fetches come from two moments.
pub const MIN_PARTITION_DURATION: Seconds = Seconds(0.15);
/// The margins of the doubtful outcome, as a share of those of the proven one.
pub const DOUBT_SHARE: f64 = 0.7;
/// When even the fastest broker is slower than one of these, the trouble is not in one broker.
pub const SLOW_PING: Millis = Millis(10.0);
pub const SLOW_TRANSFER: MibPerSec = MibPerSec(20.0);

// Latency

/// A ping does no work, so it shows small delays.
pub const LATENCY: ShiftThreshold = ShiftThreshold::with_doubt(Margin::new(1.5, 1.0), PERSISTENCE);
/// Fetches must show this share of a ping's delay too. Their own noise hides some of it.
pub const FETCH_SHARE_OF_DELAY: f64 = 1.0 / 3.0;
/// Up to this delay, a JVM that has just started or waits for a core looks like latency.
pub const JVM_WARM_UP: Millis = Millis(5.0);
/// Below [`JVM_WARM_UP`], the p10 of the pings must be this late. A fresh JVM's reaches 1 ms.
pub const MIN_LOW_QUANTILE_DELAY: Millis = Millis(1.4);
/// The kernel's round trip holds no JVM's time. Paths within one zone differ by less than this.
pub const NETWORK_DELAY: ShiftThreshold = ShiftThreshold {
    persistence: PERSISTENCE,
    ..ShiftThreshold::without_doubt(Margin::new(1.1, 0.35))
};
/// Where the peers differ among themselves by this share of a delay, it may be distance.
pub const PEER_SPREAD_SHARE: f64 = 0.2;
/// When every broker's fastest pings take this much longer than the kernel's round trip, a proxy may
/// end the TCP connections.
pub const PROXY_DELAY: Millis = Millis(1.0);
/// `perf` names latency when the first byte holds this share of a broker's extra time.
pub const FIRST_BYTE_SHARE_OF_LATENCY: f64 = 0.8;

// Bandwidth and storage

/// A JVM encrypts many times slower until it has compiled that code. It is taken to be at that if its
/// better TLS handshakes take this much more work than its peers'.
pub const COLD_TLS: Margin = Margin::new(1.25, 5.0);
/// Where the better TLS handshakes take this long, the others may outlast a flow's timeout.
pub const VERY_SLOW_TLS: Millis = Millis(250.0);
/// On a busy host, a network thread may be held for this many times the better handshakes.
pub const HANDSHAKES_IN_A_ROW: f64 = 4.0;
/// On a busy host those times tell little, so there a smaller ratio than this proves nothing with TLS.
pub const BUSY_TLS_RATIO: f64 = 6.0;
/// A cached read of 1 MiB takes about 1 ms on a fast link, so the floor is low.
pub const BANDWIDTH: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(2.0, 0.5), PERSISTENCE);
/// An upload is small, and a JVM has to take it in, so it needs a higher floor.
pub const UPLOAD_BANDWIDTH: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(2.0, 3.0), PERSISTENCE);
/// With fewer bytes in a round trip, no socket buffer is the limit.
pub const MIN_WINDOW: u64 = 16 << 10;
/// With more of the extra time before the first byte, the link's speed is not the cause.
pub const MAX_FIRST_BYTE_SHARE: f64 = 0.5;
/// How far behind the fastest broker's a transfer may be in a healthy cluster.
pub const TRANSFER_BEHIND_FASTEST: Margin = Margin::new(2.0, 2.0);
/// Read-ahead and a disk's own bursts spare some first reads, so fewer rounds must be slow.
pub const STORAGE: ShiftThreshold = ShiftThreshold::with_doubt(Margin::new(2.5, 10.0), 0.55);
/// A first read that is this much slower than the second has come from a disk. From the page cache it
/// is up to half a millisecond slower too, since the second finds the bytes in the processor's cache.
pub const COLD_READ: Margin = Margin::new(1.5, 1.0);
/// The disk gets no more reads after three have held up a network thread, so they have to name it.
pub const DISK_STALLS: ExcessThreshold = ExcessThreshold {
    doubt: Rarity { events: 2, chance: 0.01 },
    fault: Rarity { events: 3, chance: FALSE_ALARM },
    ..STALLED_READS
};
/// With more of the extra time in the cached read too, the disk is not the cause.
pub const MAX_CACHED_SHARE: f64 = 0.25;
/// Stalls are the disk's when they favour first reads with less than this chance.
pub const FIRST_READ_CHANCE: f64 = 0.04;

// Stalls and pauses

/// A stall is a request this far above its baseline: the p99 of the peers or of the earlier run, or
/// the same read from the fastest replica. The floor is above an ordinary garbage collection.
pub const STALL_MARGIN: Margin = Margin::new(3.0, 50.0);
/// In `perf` and `compare` the baseline's own stalls are few and counted, so 2% is what a short run
/// can reach. Stalls must also cost enough time to matter.
pub const STALL_RATE: ExcessThreshold = ExcessThreshold {
    ratio: 3.0,
    min_share: 0.05,
    doubt: Rarity { events: 3, chance: 1.0 },
    fault: Rarity { events: 5, chance: 0.02 },
};
/// Stalls must fall in this many fifths of the run, and on this many partitions if there are so many.
pub const STALL_SPREAD: usize = 3;
/// In `diagnose` every stalled read counts, however little time it takes.
pub const STALLED_READS: ExcessThreshold = ExcessThreshold {
    min_share: 0.0,
    doubt: Rarity { events: 3, chance: 0.15 },
    fault: Rarity { events: 5, chance: FALSE_ALARM },
    ..STALL_RATE
};
/// A healthy replica is taken to stall twice as often as the peers did, and at least this often.
pub const MIN_STALL_RATE: f64 = 0.005;
/// Reads that time out prove a fault from this many on, if the peers have none.
pub const TIMED_OUT_READS: u32 = 2;
/// A shorter stop of both connections is an ordinary garbage collection.
pub const MIN_PAUSE: Millis = Millis(100.0);
/// A run holds too few pauses for a test of chance; their spread over the run stands in for it.
pub const PAUSE_RATE: ExcessThreshold = ExcessThreshold {
    ratio: 2.0,
    min_share: 0.05,
    doubt: Rarity { events: 1, chance: 1.0 },
    fault: Rarity { events: 3, chance: 1.0 },
};
/// One pause of this length is a finding by itself: no healthy garbage collection comes near it.
pub const LONG_PAUSE: Millis = Millis(2000.0);
/// Each pause of a typical peer asks for this many more of the suspect's.
pub const PAUSES_PER_PEER_PAUSE: f64 = 3.0;
/// The share of the run that lies between the first pause and the last.
pub const PAUSE_SPREAD: f64 = 1.0 / 3.0;

// Tails

/// A small request is late from this much beyond the broker's typical one. Shorter waits are ordinary
/// garbage collections, and waits for a core.
pub const LATE_REQUEST: Millis = Millis(15.0);
pub const LATE_REQUESTS: ExcessThreshold = ExcessThreshold {
    ratio: 4.0,
    min_share: 0.02,
    doubt: Rarity { events: 5, chance: 0.02 },
    fault: Rarity { events: 10, chance: FALSE_ALARM },
};
/// A tail is a fault from this share of the requests on.
pub const MIN_TAIL_SHARE: f64 = 0.03;
/// Short pauses need this share if this host was busy or the broker's JVM is cold: each garbage
/// collection then takes several times as long.
pub const BUSY_PAUSE_SHARE: f64 = 0.08;
/// A healthy broker is taken to be late twice as often as its peers, and at least this often.
pub const MIN_LATE_RATE: f64 = 0.005;
/// If the kernel had to send more of the late pings again, they were lost and not kept waiting.
pub const RETRANSMITTED_SHARE: f64 = 0.3;

// Fresh connections

/// Fewer say nothing about single ones.
pub const MIN_FLOWS: usize = 8;
/// How far above the broker's better connections one's fastest ping, or its transfer, must be.
pub const LATE_FLOW: Margin = Margin::new(2.0, 5.0);
pub const SLOW_FLOW_TRANSFER: Margin = Margin::new(3.0, 10.0);
/// The same for the kernel's round trip, which holds no JVM's noise.
pub const LONGER_PATH: Margin = Margin::new(1.5, 1.5);
/// A lost SYN is sent again after a second.
pub const SLOW_HANDSHAKE: Millis = Millis(900.0);
pub const BAD_FLOWS: ExcessThreshold = ExcessThreshold {
    ratio: 4.0,
    min_share: 0.05,
    doubt: Rarity { events: 3, chance: 0.05 },
    fault: Rarity { events: 5, chance: FALSE_ALARM },
};
/// A healthy broker is taken to have twice its peers' share of bad connections, and at least this.
pub const MIN_BAD_FLOW_RATE: f64 = 0.01;
/// A trouble follows a port if it comes back in this share of the tries.
pub const REPEATED_ON_PORT: f64 = 0.6;
/// A JVM that has just started takes tens of milliseconds over TLS and a login.
pub const SLOW_SETUP: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(3.0, 100.0), PERSISTENCE);
/// For TCP, TLS, the versions and a login.
pub const ROUND_TRIPS_PER_SETUP: f64 = 8.0;
/// A black hole needs this many stalled transfers above the largest size that passed.
pub const MTU_STALLS: usize = 4;

// Loss

/// Less loss than this costs TCP next to nothing.
pub const MIN_LOSS: f64 = 0.0003;
/// A healthy path is taken to lose twice as much as the peers', and at least this share of packets.
pub const HEALTHY_LOSS: f64 = 0.00005;
/// Transfers that lost packets, against the peers' number for as many packets.
pub const LOSSY_TRANSFERS: ExcessThreshold = ExcessThreshold {
    ratio: 8.0,
    min_share: 0.0,
    doubt: Rarity { events: 3, chance: 0.1 },
    fault: Rarity { events: 6, chance: FALSE_ALARM },
};
/// Its fresh connections must lose this many times as often as the peers', if those lose too.
pub const SHARED_FLOW_LOSS: f64 = 4.0;
/// Loss comes in bursts if it hit at least so many transfers and at most this share of them, and
/// either hit reads within this share of their packets, or took so many packets of each upload.
pub const BURST_MIN_TRANSFERS: u64 = 5;
pub const BURST_MAX_SHARE: f64 = 0.6;
pub const BURST_EARLY_SHARE: f64 = 0.3;
pub const BURST_LOST_PER_UPLOAD: u64 = 3;
/// A hole that is filled within this share of a round trip was a late packet, and no lost one.
pub const MIN_HOLE: f64 = 0.7;
/// TCP itself takes a hole for loss once this many packets have come behind it (RFC 5681).
pub const PACKETS_BEHIND_LOSS: u32 = 3;
/// A path reorders if the kernel saw that in this share of the uploads.
pub const REORDERING_UPLOADS: f64 = 0.2;
/// From this rate on, real loss also makes some request wait for the retransmission timer.
pub const LOSS_WITH_TIMEOUTS: f64 = 0.025;
/// Where a smaller share of the retransmissions was needed, the rest may be lost reports of duplicates.
pub const MIN_LOST_SHARE: f64 = 0.1;
/// Where the path keeps packets in order, loss puts some out of order in this share of large reads.
pub const REORDERED_READS: ExcessThreshold = ExcessThreshold {
    ratio: 2.5,
    min_share: 0.3,
    doubt: Rarity { events: 1, chance: FALSE_ALARM },
    fault: Rarity { events: 1, chance: FALSE_ALARM },
};
/// From this share of reordered reads on, no stall is needed as proof.
pub const GROSS_REORDERED_SHARE: f64 = 0.5;
/// Some healthy paths reorder in most reads. Loss then shows in that hardly any read is spared,
/// and that even the better reads have more packets out of order than the peers', plus this slack.
pub const NEARLY_ALL_READS: f64 = 0.95;
pub const REORDERED_PACKETS_SLACK: f64 = 2.0;
/// A gap in mid-transfer this long is a retransmission timeout, which Linux keeps at 200 ms or more.
pub const RETRANSMISSION_GAP: Millis = Millis(150.0);
/// Heavy loss leaves few rounds, but puts such a gap into this share of the cached reads.
pub const RETRANSMISSIONS: ExcessThreshold = ExcessThreshold {
    min_share: 0.25,
    fault: Rarity { events: 3, chance: FALSE_ALARM },
    ..STALLED_READS
};
/// With this many gaps, reordered reads point to loss, and not to a path that reorders.
pub const SHARED_LOSS_GAPS: usize = 2;

// Disks and writes

/// A disk gets a warning from the first share on, and is a finding from the second.
pub const NEARLY_FULL_DISK: f64 = 0.9;
pub const FULL_DISK: f64 = 0.95;
/// With fewer appends seen, or fewer requests for their locks, a directory is untested.
pub const MIN_WRITES: u64 = 20;
/// Requests that waited for a log's lock, against the pings beside them that waited. The chance is
/// that of a coin falling so unevenly.
pub const LOCK_WAITS: ExcessThreshold = ExcessThreshold {
    ratio: 4.0,
    min_share: 0.0,
    doubt: Rarity { events: 8, chance: 0.005 },
    fault: Rarity { events: 10, chance: FALSE_ALARM },
};
/// Where the pings wait often too, this ratio is enough for a doubt.
pub const NOISY_LOCK_WAIT_RATIO: f64 = 2.0;
/// They must fall in this many different seconds.
pub const LOCK_WAIT_SECONDS: u32 = 3;
/// On a busy host an append may lose its core while it holds the lock, so this share must wait.
pub const BUSY_LOCK_WAIT_SHARE: f64 = 0.1;
/// Of the waits that a peer's writes would cause on the suspect's disk, it has at most the first
/// share if its disk is faster, and at least the second if it is as slow.
pub const FASTER_DISK_SHARE: f64 = 1.0 / 8.0;
pub const AS_SLOW_DISK_SHARE: f64 = 1.0 / 3.0;
/// A busy host lengthens a few waits at random, so a peer's are also as long if their median is this
/// share of the suspect's.
pub const AS_LONG_MEDIAN_WAIT: f64 = 0.75;
/// An append stalls from this long on, and so many stalls are a finding.
pub const WRITE_STALL: Millis = Millis(100.0);
pub const WRITE_STALLS: u64 = 2;
/// Fewer than this are a doubt where packets are lost, or pings stall too.
pub const SURE_WRITE_STALLS: u64 = 5;
/// Stalls name a directory if a fault of all would have put them into one with at most this chance.
pub const ONE_DIRECTORY_CHANCE: f64 = 0.02;
/// On a busy host, the longest must last this long, and a single shorter one is no doubt.
pub const BUSY_WRITE_STALL: Millis = Millis(250.0);
/// So many waits must be for logs that the broker only follows, unless it is slow to replicate them.
pub const FOLLOWER_LOCK_WAITS: i64 = 3;
/// A request for several logs' locks, or a follower's fetch, may wait for this many appends.
pub const APPENDS_IN_A_ROW: f64 = 8.0;
/// With `--write-topic`: a write with `acks=1`, beyond the delay of a ping, and one with `acks=all`.
pub const SLOW_ACKS_1: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(2.5, 5.0), PERSISTENCE);
pub const SLOW_ACKS_ALL: ShiftThreshold = ShiftThreshold::without_doubt(Margin::new(3.0, 15.0));
/// In `seed`, whose own load delays them, a broker's pings must be this late.
pub const LATE_UNDER_LOAD: Margin = Margin::new(3.0, 10.0);

// Replication

/// A link with fewer timed catch-ups is untested.
pub const MIN_CATCH_UPS: u64 = 20;
/// A link's median against that of the quicker links between other brokers, on a quiet host and on
/// a busy one.
pub const SLOW_LINK: Margin = Margin::new(3.0, 8.0);
pub const BUSY_SLOW_LINK: Margin = Margin::new(3.0, 25.0);
/// Polls blur a median by up to this many intervals, divided by the root of the number of times.
pub const POLL_NOISE: f64 = 2.3;
/// A follower needs up to this many round trips to learn of a record and fetch it.
pub const ROUND_TRIPS_PER_CATCH_UP: f64 = 1.5;
/// Up to this time, a link between two racks may be as slow as the others between those two.
pub const REGION_CATCH_UP: Millis = Millis(150.0);
/// A link stalls if it does so this often, in this share of the catch-ups, and in so many times the
/// share of the quicker links.
pub const LINK_STALLS: u32 = 3;
pub const LINK_STALL_SHARE: f64 = 0.05;
pub const LINK_STALL_RATIO: f64 = 4.0;
/// A follower that is out of sync is watched for this many seconds before it counts as stuck.
pub const MIN_GAPS: usize = 4;
/// With this many replicas in sync, one more that is not may be a reassignment's.
pub const DEFAULT_REPLICAS: usize = 3;

// Comparing two runs

/// Healthy brokers differ by up to 30% from run to run, so a change must be larger.
pub const DEFAULT_CHANGE_RATIO: f64 = 1.5;
/// The floor of a broker's change, on a quiet host and on one that waited for its cores.
pub const CHANGE_FLOOR: Millis = Millis(1.0);
pub const BUSY_CHANGE_FLOOR: Millis = Millis(3.0);
/// A partition that changes without its broker needs this many times the ratio, and this floor.
pub const PARTITION_CHANGE_FACTOR: f64 = 2.0;
pub const PARTITION_CHANGE_FLOOR: Millis = SLOW_PARTITION.fault.floor;
/// A fault remains while this share of its extra time does, even if its peers have become as slow.
pub const REMAINING_SHARE: f64 = 0.8;
/// Independent brokers add up. So the lanes share a limit if one's gain is the others' loss, and
/// the total rate falls by less than this; or by less than the second, if this host was saturated.
pub const SHARED_TOTAL_RATIO: f64 = 1.25;
pub const SATURATED_TOTAL_RATIO: f64 = 1.5;
/// Brokers have changed alike if their ratios lie within this factor; a busy host is that uneven.
pub const ALIKE_CHANGES: f64 = 2.0;

// Warnings

/// A shorter run says too little about what limits it.
pub const MIN_DURATION_FOR_LIMITS: Seconds = Seconds(1.0);
/// A shorter time in which this process stood still is left out without a word.
pub const NOTABLE_OWN_PAUSE: Seconds = Seconds(0.5);
/// With this share of the time between fetches, this tool limits the rates.
pub const TOOL_TIME_SHARE: f64 = 0.5;
/// A broker that reads this many times faster alone shared a limit with the others.
pub const FASTER_ALONE: f64 = 1.8;
/// A broker has kept a set rate if it delivered this share of it.
pub const KEPT_RATE: f64 = 0.9;

// The capacity search

/// The search ends when it knows the rate to this share. Each step closer costs a trial.
pub const CAPACITY_PRECISION: f64 = 0.04;
/// A trial must deliver this share of the rate that it asked for; pacing itself loses a little.
pub const CAPACITY_KEPT_UP: f64 = 0.95;
/// From this share of the unpaced rate on, what limits the unpaced rate also limits the capacity.
pub const CAPACITY_NEAR_UNPACED: f64 = 0.7;
/// A broker is far below its peers if they deliver this many times as much. Healthy ones differ by a
/// third, and a link of 10 Gbit/s among those of 25 by 2.5 times.
pub const CAPACITY_BELOW_PEERS: f64 = 2.0;
/// Its responses must have this share of the size of theirs, since smaller ones alone lower a rate.
pub const CAPACITY_LIKE_SIZE: f64 = 0.75;
/// A sweep's knee reaches this share of its best rate. Repeats differ by about the rest.
pub const KNEE_SHARE: f64 = 0.9;
/// A first byte that takes this many times as long under load has queued in the broker.
pub const FIRST_BYTE_UNDER_LOAD: f64 = 2.0;

// Lag

/// The share of the backlog that one owner must hold.
pub const LAG_MIN_SHARE: f64 = 0.8;
/// A partition lags if its backlog is this many times the mean of the other owners' partitions.
pub const LAG_MIN_RATIO: f64 = 4.0;
/// A smaller backlog is the ordinary distance between two commits.
pub const LAG_MIN_BACKLOG: u64 = 10;
/// The fraction by which the backlog must change over the window to count as draining or growing.
pub const LAG_MIN_CHANGE: f64 = 0.05;
/// A backlog surges when it ends this many times above its earlier peaks.
pub const LAG_SURGE_RATIO: f64 = 1.25;
/// A partition still grows, while its group drains, if its backlog has grown this many times.
pub const LAG_GROWTH_RATIO: f64 = 1.1;
/// If both a broker and a member hold the lag, one whose share is smaller by more is not named.
pub const LAG_SHARE_MARGIN: f64 = 0.05;
/// A backlog sits on a broker that is already a suspect if its partitions there have this many times
/// the mean of the others.
pub const LAG_AFFECTED_RATIO: f64 = 2.0;

// The events of a watch

/// A broker is held against so many of its latest samples, which is a minute or two.
pub const WATCH_PAST: usize = 480;
/// Its usual time is known after so many, and its usual share of troubled requests after so many.
pub const WATCH_MIN_PAST_TIMES: usize = 4;
pub const WATCH_MIN_PAST_SHARE: usize = 20;
/// A ping is late at this many times its usual time, and this much above it. A busy but healthy
/// broker adds a few milliseconds.
pub const WATCH_LATE_RATIO: f64 = 2.0;
pub const WATCH_LATE_FLOOR: Millis = Millis(15.0);
/// Late pings go on while each is at least this share as late as their median. So the load of the
/// diagnosis that an event sets off does not lengthen it.
pub const WATCH_STILL_LATE: f64 = 0.25;
/// An event lasts at least this long. Anything shorter may be one garbage collection.
pub const WATCH_MIN_EVENT: Seconds = Seconds(1.0);
/// So many pings in a row must be late, unless they are as late together as an event is long.
pub const WATCH_MIN_LATE_PINGS: u64 = 4;
/// One ping with this share of the lateness of all shows a stop, and no added latency.
pub const WATCH_SILENCE_SHARE: f64 = 0.75;
/// A request has stalled when it takes this much longer than usual, as after TCP's shortest timeout.
pub const WATCH_STALL: Millis = Millis(150.0);
/// The fewest lossy transfers and stalled requests of an event. One short pause stalls three.
pub const WATCH_MIN_LOSSY: u64 = 3;
pub const WATCH_MIN_STALLS: u64 = 5;
/// They must be this many times as frequent as in the broker's past, and this unlikely by chance.
/// The chance is small since every request is a new occasion.
pub const WATCH_BURST_RATIO: f64 = 3.0;
pub const WATCH_BURST_CHANCE: f64 = 1e-5;
/// Such an event ends with so many sound transfers in a row, or twice as many requests.
pub const WATCH_SOUND_IN_A_ROW: u64 = 6;
/// An event that has lasted this long is a standing one. Later faults are told apart from it, and it
/// no longer keeps a diagnosis that finds nothing from `healthy`.
pub const WATCH_STANDING: Seconds = Seconds(60.0);

// Client telemetry

/// A producer's average latency to one broker, against its own to the others. Zones and the sizes of
/// batches differ by a few milliseconds.
pub const FLEET_BROKER: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(2.0, 10.0), PERSISTENCE);
/// A producer against other instances of its application, which have the same settings.
pub const FLEET_AMONG_LIKE: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(3.0, 15.0), PERSISTENCE);
/// A producer against all others. Telemetry does not tell `acks`, so the margin must exceed what
/// replication takes, and the baseline is a slow producer, which likely waits for it too.
pub const FLEET_AMONG_ALL: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(4.0, 40.0), PERSISTENCE);
pub const FLEET_SLOW_PRODUCER_QUANTILE: f64 = 0.9;
/// So many producers must see a broker slow, and so many be another's baseline.
pub const FLEET_MIN_PRODUCERS: usize = 2;
/// From this share of its producers on, a delay may be the broker's, and no path is named.
pub const FLEET_SOME_PRODUCERS: f64 = 0.1;
/// librdkafka's latency to a broker counts all requests. If its produce requests take this share
/// of the time of its slow broker, the faster brokers may have had none.
pub const FLEET_ONLY_PRODUCED_THERE: f64 = 0.8;
/// An average this long is not called healthy, even if other producers or brokers have it too.
pub const FLEET_SLOW: Millis = Millis(100.0);
/// A producer with under this share of the usual samples ran at another time than its baseline.
pub const FLEET_MIN_SAMPLE_SHARE: f64 = 0.5;
