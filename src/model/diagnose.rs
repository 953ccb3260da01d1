//! What `diagnose` measured, as it is saved. Times are in milliseconds unless a name says otherwise.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BrokerId, ClientLimit, Flow, Identity, Latency, MibPerSec, Millis, MtuTrial, ProblemKind,
    Profile, Seconds, Service, TopicPartition, WritePath,
};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ProbeResults {
    /// The cap on the bytes per second read from each broker.
    pub max_rate: u64,
    /// Decides the offsets and the order of the replicas.
    pub seed: u32,
    pub elapsed_s: Seconds,
    /// The mean time from a ping's response to the next ping of that broker.
    #[serde(default)]
    pub ping_interval_s: Seconds,
    /// The partitions whose chosen offsets were in tiered storage. Newer ones were compared.
    #[serde(default)]
    pub remote: Vec<TopicPartition>,
    /// Brokers that hold no replica of a partition that could be read.
    pub uncovered: Vec<BrokerId>,
    /// Brokers that should hold replicas, and that the cluster does not list as live.
    pub absent: Vec<BrokerId>,
    /// Brokers that are live and in sync, but lack the listener that this host uses.
    #[serde(default)]
    pub without_listener: Vec<BrokerId>,
    /// Brokers whose address leads elsewhere. Nothing was measured there.
    #[serde(default)]
    pub wrong_addresses: Vec<WrongAddress>,
    pub followers_refused: bool,
    /// The last failure that points to no one broker, such as a refused login or a deleted topic.
    pub problem: Option<String>,
    pub rounds: Vec<Round>,
    #[serde(rename = "pulses")]
    pub broker_stats: Vec<BrokerProbeStats>,
    /// In the order in which their first transfers ended.
    #[serde(default)]
    pub flows: Vec<Flow>,
    #[serde(default)]
    pub mtu_trials: Vec<MtuTrial>,
    /// Only from afar, where a broker's rate on one connection may be a pace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parallel_reads: Vec<ParallelRead>,
    /// The times of all other probes.
    #[serde(default)]
    pub observations: Vec<Observation>,
    #[serde(default)]
    pub write_path: Option<WritePath>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct WrongAddress {
    pub broker: BrokerId,
    pub reaches: Identity,
}

/// One time that a probe took on one broker.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    /// The name of the probe.
    pub probe: String,
    pub broker: BrokerId,
    /// Tells connections apart, where the probe has several.
    pub source_port: Option<u16>,
    /// Since the start of the run.
    pub at_s: Seconds,
    pub ms: Millis,
}

impl Observation {
    pub const REMOTE_READ: &str = "remote read";
    pub const ACKS_1: &str = "write with acks=1";
    pub const ACKS_ALL: &str = "write with acks=all";
    pub const TO_CONSUMER: &str = "write to consumer";
}

impl ProbeResults {
    /// Whether most rounds had only one replica to read from.
    pub fn compares_leaders(&self) -> bool {
        2 * self.rounds.iter().filter(|round| round.replica_times.len() == 1).count()
            > self.rounds.len()
    }

    /// Whether no transfer claims more packets than the largest response has.
    pub(super) fn has_sound_counts(&self) -> bool {
        const MAX_PACKETS: u32 = 1 << 21;
        let sets = self.rounds.iter().flat_map(|round| &round.replica_times);
        let reads = sets
            .flat_map(|set| [set.first, set.cached])
            .chain(self.flows.iter().flat_map(Flow::reads));
        let sent = self.flows.iter().flat_map(Flow::sent_packets);
        let mut counts = reads
            .filter_map(|read| read.in_order)
            .chain(sent.flat_map(|sent| [sent.sent, sent.retransmitted]));
        counts.all(|packets| packets <= MAX_PACKETS)
    }

    /// How many rounds each broker took part in, if any.
    pub fn round_counts(&self) -> BTreeMap<BrokerId, usize> {
        let mut counts = BTreeMap::new();
        for set in self.rounds.iter().flat_map(|round| &round.replica_times) {
            *counts.entry(set.broker).or_default() += 1;
        }
        counts
    }

    /// Its part in the rounds whose bytes no earlier round had read.
    pub fn fresh_times(&self, broker: BrokerId) -> impl Iterator<Item = &ReplicaTimes> {
        let fresh = self.rounds.iter().filter(|round| round.fresh);
        fresh.flat_map(|round| &round.replica_times).filter(move |times| times.broker == broker)
    }

    pub fn replica_times(&self, broker: BrokerId) -> impl Iterator<Item = &ReplicaTimes> {
        self.rounds
            .iter()
            .flat_map(|round| &round.replica_times)
            .filter(move |c| c.broker == broker)
    }
}

/// How many of `reads` had packets out of order, and how many the kernel had counts for.
pub fn reordered_reads(reads: impl Iterator<Item = Read>) -> Option<(u64, u64)> {
    let counts = reads.filter_map(|read| Some((u64::from(read.out_of_order? > 0), 1)));
    counts.reduce(|sum, one| (sum.0 + one.0, sum.1 + one.1))
}

/// One offset, read from each replica in turn.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    #[serde(flatten)]
    pub id: TopicPartition,
    pub offset: i64,
    /// Whether no earlier round has read these bytes.
    pub fresh: bool,
    /// Whether its reads were kept to one window, to time the disks, while other rounds' were larger.
    #[serde(default)]
    pub is_short: bool,
    /// Whether its reads give only the first part of a large batch. The disk may have read more in that time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    /// In the order in which they were made.
    #[serde(rename = "climbs")]
    pub replica_times: Vec<ReplicaTimes>,
}

impl Round {
    /// A broker's default send buffer takes this much at once. Of a larger response, the disk reads the
    /// later parts while the earlier ones are under way, which hides some of its time.
    pub const SHORT_READ_BYTES: u32 = 128 << 10;
    /// A broker is far if a ping takes this long. Where all are, rounds of large reads on one replica after
    /// another would be too few.
    pub const FAR: Millis = Millis(8.0);

    /// The size of its largest response.
    pub fn bytes(&self) -> u64 {
        self.replica_times.iter().map(|times| times.cached.bytes).max().unwrap_or(0)
    }

    /// Whether a first read's time beyond the cached one is that of a disk for its bytes.
    pub fn times_disks(&self) -> bool {
        self.fresh && !self.is_cut
    }

    /// Whether one of its reads is large enough to say something of a link or a disk.
    pub fn is_large(&self, read: Read) -> bool {
        const LARGE_READ_BYTES: u64 = 16 << 10;
        /// Replicas roll their log segments at different offsets, which cuts some responses short.
        const FULL_READ: f64 = 0.8;
        read.bytes >= LARGE_READ_BYTES && read.bytes as f64 >= FULL_READ * self.bytes() as f64
    }

    /// The cached read of the fastest replica: what these bytes cost on any broker.
    pub fn fastest_cached_read(&self) -> Option<Millis> {
        self.replica_times.iter().map(|times| times.cached.total).reduce(Millis::min)
    }
}

/// One broker's part in a round.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaTimes {
    pub broker: BrokerId,
    /// Since the start of the run.
    pub at_s: Seconds,
    /// A request that does no work.
    pub ping: Millis,
    pub first: Read,
    /// A fetch at another unread place, right after `first`, which waits if that has used up a cap on the
    /// disk. Where the broker only had to look that place up, it ends with its first byte. After a `first`
    /// that was cut, it is a ping and the time that a request handler waited for the rest of that batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second: Option<Read>,
    /// The same read, now from the broker's page cache.
    #[serde(rename = "again")]
    pub cached: Read,
    /// A fetch of one cached batch.
    #[serde(rename = "small")]
    pub small_fetch: Millis,
    /// Whether the connection had just carried a window's worth, so that `first` had no slow start.
    #[serde(default)]
    pub is_warm: bool,
    /// Whether its disk then got no reads for a long time, to spare the broker's other clients.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_disk_spared: bool,
}

impl ReplicaTimes {
    /// The most that `first` may have lost to TCP's slow start, which begins anew on an idle connection.
    pub fn slow_start(&self, rtt: Option<Millis>) -> Millis {
        /// Ten packets. It doubles with each round trip.
        const FIRST_WINDOW: u64 = 14_480;
        let round_trips = (self.first.bytes / FIRST_WINDOW + 1).ilog2();
        // A window also shrinks while a connection carries little. The wait for the next is as long as a ping.
        let has_waited = (0.97..1.03).contains(&(self.first.longest_gap / self.ping));
        rtt.unwrap_or_default()
            * f64::from(if self.is_warm { has_waited.into() } else { round_trips })
    }

    /// The time of `first`, and what `second` took beyond a cached batch.
    pub fn first_reads(&self) -> Millis {
        let extra = self.second.map(|second| second.total - self.small_fetch);
        self.first.total + extra.unwrap_or_default().max(Millis::ZERO)
    }
}

/// A large fetch.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Read {
    pub bytes: u64,
    pub first_byte: Millis,
    pub total: Millis,
    /// The longest wait for more after the first byte.
    pub longest_gap: Millis,
    /// The packets that brought it, where the kernel tells.
    pub packets: Option<u32>,
    /// Those that arrived after a gap.
    pub out_of_order: Option<u32>,
    /// Those that arrived before the first gap, or all if there was none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_order: Option<u32>,
    /// The wait for that gap to be filled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hole: Option<Millis>,
    /// The rate at which its fastest part arrived, if all packets came in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_mib_per_s: Option<MibPerSec>,
}

/// The same cached records, read on several connections at once.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct ParallelRead {
    pub broker: BrokerId,
    /// Since the start of the run.
    pub at_s: Seconds,
    pub connections: u32,
    /// Of all together.
    pub read: Read,
}

impl ParallelRead {
    pub const MAX_CONNECTIONS: usize = 8;
}

/// Whether a peak `rate` on so many `connections` may be the pace of BBR, which on each is one to three
/// times its `window` in a round trip.
pub fn may_be_pace(rate: MibPerSec, connections: u32, window: u64, rtt: Millis) -> bool {
    /// A sender that paces sends a millisecond's worth at a time. From this rate on, that is enough for a peak.
    const PACED_BELOW: MibPerSec = MibPerSec(64.0);
    let each = MibPerSec(rate.0 / f64::from(connections));
    each < PACED_BELOW && (0.8..3.5).contains(&(rtt / each.time_for(window)))
}

/// What steady pings saw of one broker, and the rounds that it missed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BrokerProbeStats {
    pub broker: BrokerId,
    /// Whether it is proven that this broker responds at its address.
    #[serde(default)]
    pub is_identified: bool,
    /// The last moment at which its TLS certificate is valid; the earliest, if it showed several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub certificate_expires: Option<Timestamp>,
    pub connect_ms: Latency,
    #[serde(rename = "beat_ms")]
    pub ping_ms: Latency,
    /// The kernel's shortest round trip.
    pub rtt: Option<Millis>,
    #[serde(rename = "silences")]
    pub late_pings: Vec<LatePing>,
    /// The time in which late pings were not looked into, since there had been too many.
    pub unwatched_s: Option<Seconds>,
    /// When it last responded, since the start of the run.
    #[serde(rename = "last_answer_s")]
    pub last_response_s: Option<Seconds>,
    /// The last failure to talk to it.
    pub problem: Option<String>,
    #[serde(default)]
    pub problem_kind: Option<ProblemKind>,
    /// The fetches that it failed, although they could be served.
    pub fetch_errors: Option<FetchErrors>,
    /// Rounds that it was left out of, since it lacked the range.
    #[serde(rename = "lacked")]
    pub rounds_skipped: u32,
    /// Those for which it got less load than the caps allow.
    #[serde(default)]
    pub limits: Vec<ClientLimit>,
    /// Whether those left no room for the second connection, with which late pings are looked into.
    #[serde(default)]
    pub lacks_control: bool,
    #[serde(default)]
    pub profile: Option<Profile>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FetchErrors {
    pub count: u32,
    /// Of the last one.
    pub kind: ProblemKind,
    pub last: String,
}

impl BrokerProbeStats {
    /// The late pings that are kept for each part of a run.
    pub const LATE_PINGS_PER_PART: usize = 100;

    /// The time in which late pings were looked into, in a run of `elapsed`.
    pub fn watched(&self, elapsed: Seconds) -> Seconds {
        self.unwatched_s.map_or(elapsed, |unwatched| (elapsed - unwatched).max(Seconds(0.001)))
    }

    /// How many connections of ours it had when it would take no further one.
    pub fn refused_beyond(&self) -> Option<u32> {
        self.limits.iter().find_map(|limit| match limit {
            ClientLimit::Refusal { open } => Some(*open),
            _ => None,
        })
    }

    /// Whether we gave back the only connection that its limit left to this host.
    pub fn got_no_connection(&self) -> bool {
        self.refused_beyond() == Some(1)
    }

    pub fn new(broker: BrokerId) -> Self {
        Self {
            broker,
            is_identified: false,
            certificate_expires: None,
            connect_ms: Latency::default(),
            ping_ms: Latency::default(),
            rtt: None,
            late_pings: Vec::new(),
            unwatched_s: None,
            last_response_s: None,
            problem: None,
            problem_kind: None,
            fetch_errors: None,
            rounds_skipped: 0,
            limits: Vec::new(),
            lacks_control: false,
            profile: None,
        }
    }
}

/// A ping whose response came late, and what was tried meanwhile.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct LatePing {
    pub at_s: Seconds,
    pub ms: Millis,
    /// Whether a ping on a second connection got its response sooner.
    #[serde(rename = "witness_answered")]
    pub control_responded: bool,
    /// Whether a TCP connect succeeded sooner.
    #[serde(rename = "network_answered")]
    pub connect_succeeded: bool,
    /// Whether none was tried in time, for the cap on connections.
    #[serde(default)]
    pub connect_skipped: bool,
    /// Whether this host's kernel had to send the ping again.
    #[serde(default)]
    pub retransmitted: bool,
}

/// What `diagnose` is about to read.
#[derive(Serialize)]
pub struct DiagnosePlan {
    pub duration_s: Seconds,
    /// If the cluster is screened first: the most brokers that are then examined closely.
    pub max_examined: Option<usize>,
    /// Bytes per second from each broker.
    pub max_rate: u64,
    /// The most bytes of padding, requests and new connections per second to each broker.
    pub max_padding_rate: u64,
    pub max_request_rate: u32,
    pub max_connect_rate: u32,
    /// Where its limits have lowered the defaults.
    pub service: Option<Service>,
    /// Those of the cluster for which some broker gets less than these caps allow.
    pub limits: Vec<ClientLimit>,
    /// Whether the light probes of a watch run beside it.
    pub light_probes: bool,
    /// With `--write-topic`: the topic, and the most records that it gets in all.
    pub write_topic: Option<String>,
    pub max_written: u64,
    pub partitions: Vec<PlannedPartition>,
    /// Brokers that hold no replica of those partitions.
    pub uncovered: Vec<BrokerId>,
}

#[derive(Serialize)]
pub struct PlannedPartition {
    #[serde(flatten)]
    pub id: TopicPartition,
    pub replicas: Vec<BrokerId>,
    pub start_offset: i64,
    pub end_offset: i64,
}
