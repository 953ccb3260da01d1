//! What `diagnose` measured, as it is saved. Times are in milliseconds unless a name says otherwise.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Latency, TopicPartition};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Ladder {
    /// The cap on the bytes per second read from each broker.
    pub max_rate: u64,
    /// Decides the offsets and the order of the replicas.
    pub seed: u32,
    pub elapsed_s: f64,
    /// Brokers that hold no replica of a partition that could be read.
    pub uncovered: Vec<BrokerId>,
    /// Brokers that should hold replicas, and that the cluster does not list as live.
    pub absent: Vec<BrokerId>,
    pub followers_refused: bool,
    pub rounds: Vec<Round>,
    pub pulses: Vec<Pulse>,
}

impl Ladder {
    /// Whether most rounds had only one replica to read from.
    pub fn compares_leaders(&self) -> bool {
        2 * self.rounds.iter().filter(|round| round.climbs.len() == 1).count() > self.rounds.len()
    }

    pub fn climbs(&self, broker: BrokerId) -> impl Iterator<Item = &Climb> {
        self.rounds.iter().flat_map(|round| &round.climbs).filter(move |c| c.broker == broker)
    }

    /// A broker's large reads that had packets out of order, and all that the kernel told of.
    pub fn disorder(&self, broker: BrokerId) -> Option<(u64, u64)> {
        let reads = self.climbs(broker).flat_map(|climb| [climb.first, climb.again]);
        let counts = reads.filter_map(|read| Some((u64::from(read.out_of_order? > 0), 1)));
        counts.reduce(|sum, one| (sum.0 + one.0, sum.1 + one.1))
    }
}

/// One offset, read from each replica in turn.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    #[serde(flatten)]
    pub id: TopicPartition,
    pub offset: i64,
    /// Whether no earlier round has read these bytes.
    pub fresh: bool,
    /// In the order in which they were made.
    pub climbs: Vec<Climb>,
}

impl Round {
    /// The second read of the quickest replica: what these bytes cost on any broker.
    pub fn quickest(&self) -> Option<f64> {
        self.climbs.iter().map(|climb| climb.again.total).reduce(f64::min)
    }
}

/// The rungs on one broker.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Climb {
    pub broker: BrokerId,
    /// Since the start of the run.
    pub at_s: f64,
    /// A trivial request.
    pub ping: f64,
    pub first: Read,
    /// The same read, now from the broker's page cache.
    pub again: Read,
    /// A fetch of one cached batch.
    pub small: f64,
}

/// A large fetch.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Read {
    pub bytes: u64,
    pub first_byte: f64,
    pub total: f64,
    /// The longest silence after the first byte.
    pub longest_gap: f64,
    /// The packets that brought it, where the kernel tells.
    pub packets: Option<u32>,
    /// Those that arrived after a gap.
    pub out_of_order: Option<u32>,
}

/// What a steady beat of trivial requests saw of one broker, and what its rounds left out.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Pulse {
    pub broker: BrokerId,
    pub connect_ms: Latency,
    pub beat_ms: Latency,
    /// The kernel's shortest round trip.
    pub rtt: Option<f64>,
    pub silences: Vec<Silence>,
    /// When it last answered, since the start of the run.
    pub last_answer_s: Option<f64>,
    /// The last failure to talk to it.
    pub problem: Option<String>,
    /// Rounds that it was left out of, since it lacked the range.
    pub lacked: u32,
}

impl Pulse {
    pub fn new(broker: BrokerId) -> Self {
        Self {
            broker,
            connect_ms: Latency::default(),
            beat_ms: Latency::default(),
            rtt: None,
            silences: Vec::new(),
            last_answer_s: None,
            problem: None,
            lacked: 0,
        }
    }
}

/// A beat that was answered late, and what two probes found meanwhile.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Silence {
    pub at_s: f64,
    pub ms: f64,
    /// Whether a request on a second connection was answered sooner.
    pub witness_answered: bool,
    /// Whether a TCP connect was.
    pub network_answered: bool,
}

/// What `diagnose` is about to read.
#[derive(Serialize)]
pub struct DiagnosePlan {
    pub duration_s: f64,
    /// Bytes per second from each broker.
    pub max_rate: u64,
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
