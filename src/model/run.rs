//! The saved result. The doc comments here are the descriptions in its JSON schema.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AffectedGroup, AffectedPartition, Breakdown, Broker, BrokerId, Event, Host, Latency,
    LeaderMove, MibPerSec, Millis, ProbeResults, ProblemKind, RunSettings, Seconds, TopicPartition,
    Verdict, Warning, WarningCode, WatchHistory,
};

pub const FORMAT_VERSION: u32 = 1;

/// One measurement, with everything needed to report, compare or merge it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub format_version: u32,
    pub tool_version: String,
    /// The command that measured.
    pub command: String,
    /// Tells this result from every other.
    pub id: String,
    /// When the measuring began, in RFC 3339.
    #[schemars(with = "String")]
    pub started_at: jiff::Timestamp,
    /// The command line that reads the same offsets again.
    pub repeat: Option<String>,
    /// The user's name for this host or this run.
    pub label: Option<String>,
    pub shard: Option<Shard>,
    pub settings: RunSettings,
    pub topology: RunTopology,
    pub totals: Totals,
    /// One row for each partition and broker that served it.
    pub partitions: Vec<PartitionRow>,
    pub brokers: Vec<BrokerRow>,
    /// Those of the chosen partitions whose replicas are not all well.
    #[serde(default)]
    pub affected_partitions: Vec<AffectedPartition>,
    /// The experiment of `diagnose`.
    #[serde(rename = "ladder")]
    pub probes: Option<ProbeResults>,
    /// The diagnosis that followed, as a whole result: of a few brokers after the screening of a large
    /// cluster, or after a `perf` that could not tell a fault. The outer `verdict` is of both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub close_look: Option<Box<Run>>,
    /// In a merge of `perf`: each diagnosis that followed one of the readings and has a finding, whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub follow_ups: Vec<Run>,
    /// The results that were merged into this one.
    pub sources: Vec<Source>,
    /// Those of them that are of `diagnose`, whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    // A schema that referred to itself would send tools that expand it into a loop.
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub diagnoses: Vec<Run>,
    pub host: Host,
    pub verdict: Verdict,
    /// From `diagnose`, if it names a broker that leads partitions.
    #[serde(default)]
    pub leader_move: Option<LeaderMove>,
    /// From `diagnose`: the groups whose backlog sits on a broker that it names, the worst first.
    #[serde(default)]
    pub affected_groups: Vec<AffectedGroup>,
    /// From a watch or a long `diagnose`, in the order of their starts. Of over 1,000, the shortest
    /// of the older ones are left out.
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub history: Option<WatchHistory>,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// From 0.
    pub index: u32,
    pub of: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub id: String,
    pub label: Option<String>,
    /// The name, address and interface of the host that measured.
    #[serde(default)]
    pub host: Option<String>,
    pub shard: Option<Shard>,
    #[schemars(with = "String")]
    pub started_at: jiff::Timestamp,
    pub elapsed_s: Option<Seconds>,
    pub brokers: Vec<Cell>,
}

/// What one client saw of one broker.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Cell {
    pub id: BrokerId,
    pub partitions: u64,
    pub response_bytes: Option<u64>,
    pub fetch_ms: Latency,
    /// At a set rate: the same fetches from when each was written, without its wait in the queue.
    pub service_ms: Option<Latency>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunTopology {
    pub cluster_id: Option<String>,
    /// Every broker of the cluster, read from or not.
    pub brokers: Vec<Broker>,
}

/// What was read, and how fast.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Volume {
    pub records: u64,
    /// Key plus value after decompression; `null` unless records were decoded.
    pub payload_bytes: Option<u64>,
    /// Whole Fetch responses that held records.
    pub wire_bytes: Option<u64>,
    pub records_per_s: Option<f64>,
    /// Of `wire_bytes`.
    pub mib_per_s: Option<MibPerSec>,
}

impl Volume {
    /// With its rates over `seconds`.
    pub fn over(self, seconds: Option<Seconds>) -> Self {
        let seconds = seconds.filter(|&s| s > Seconds::ZERO);
        Self {
            records_per_s: seconds.map(|s| self.records as f64 / s.0),
            mib_per_s: seconds.zip(self.wire_bytes).map(|(s, bytes)| MibPerSec::of(bytes, s)),
            ..self
        }
    }

    /// The counts of all parts, without rates. A count that one part lacks is unknown.
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Volume>) -> Self {
        let add = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        let zero = Self { payload_bytes: Some(0), wire_bytes: Some(0), ..Self::default() };
        parts.into_iter().fold(zero, |sum, part| Self {
            records: sum.records.saturating_add(part.records),
            payload_bytes: add(sum.payload_bytes, part.payload_bytes),
            wire_bytes: add(sum.wire_bytes, part.wire_bytes),
            ..sum
        })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    #[serde(flatten)]
    pub volume: Volume,
    /// From the first fetch to the last record, less rebalances; `null` if nothing was fetched.
    pub elapsed_s: Option<Seconds>,
    /// From the start of the command to the first fetch, without the warm-up.
    pub setup_s: Seconds,
    pub warmup_s: Seconds,
    /// Waiting for a group to assign partitions; `null` unless one was joined.
    pub rebalance_s: Option<Seconds>,
    /// After the last record: waiting for more, or for a silent broker.
    pub waited_s: Seconds,
    /// Whether the run ended because its duration was up.
    pub out_of_time: bool,
    /// Whether it read records that were written after it began. Then every rate is over `elapsed_s`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub followed: bool,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PartitionOutcome {
    /// Read to its end, or to a limit of the run.
    #[default]
    Complete,
    /// Its leader changed; another row holds the rest.
    Moved,
    Interrupted,
    /// No record came within the timeout, although the log holds more.
    Stalled,
    /// The next offset left the log.
    OutOfRange,
    /// Its offsets could not be looked up, so nothing was read.
    Unavailable,
    Failed,
}

impl PartitionOutcome {
    pub fn is_failure(self) -> bool {
        self >= PartitionOutcome::Stalled
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PartitionRow {
    pub topic: String,
    pub partition: i32,
    pub broker: Option<BrokerId>,
    pub start_offset: Option<i64>,
    /// The first offset that was not read.
    pub next_offset: Option<i64>,
    /// The end of the range that could be read.
    pub end_offset: Option<i64>,
    #[serde(flatten)]
    pub volume: Volume,
    /// The time for which a lane was reading it.
    pub active_s: Seconds,
    pub outcome: PartitionOutcome,
    /// What went wrong, if the outcome is a failure.
    pub problem: Option<String>,
    pub problem_kind: Option<ProblemKind>,
    /// The median size of a response.
    pub response_bytes: Option<u64>,
    pub fetch_ms: Latency,
    /// At a set rate: the same fetches from when each was written, without its wait in the queue.
    pub service_ms: Option<Latency>,
    /// Fetches from tiered storage. They are in no other time, and in no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_ms: Option<Latency>,
    /// Whether some of its range moved to tiered storage during the run, so that `fetch_ms` may
    /// hold such fetches.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub became_remote: bool,
}

impl PartitionRow {
    pub fn id(&self) -> TopicPartition {
        TopicPartition::new(&self.topic, self.partition)
    }

    /// Whether its broker sent nothing when it should have. A result may lack `problem_kind`.
    pub fn had_no_response(&self) -> bool {
        matches!(self.outcome, PartitionOutcome::Stalled | PartitionOutcome::Unavailable)
            && self.problem_kind.is_none_or(ProblemKind::is_unreachable)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BrokerRow {
    #[serde(flatten)]
    pub broker: Broker,
    #[serde(flatten)]
    pub volume: Volume,
    /// The time for which at least one lane was reading from it.
    pub active_s: Seconds,
    /// The median size of a response.
    pub response_bytes: Option<u64>,
    /// Fetch requests that brought records, from written, or at a set rate from due, to fully read.
    pub fetch_ms: Latency,
    /// At a set rate: the same fetches from when each was written, without its wait in the queue.
    pub service_ms: Option<Latency>,
    /// In the place of `service_ms`, where a result lacks that.
    #[serde(skip)]
    pub estimated_service_ms: Option<Latency>,
    /// Fetches from tiered storage. They are in no other time, and in no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_ms: Option<Latency>,
    /// Until the first byte of the response; the wire engine only.
    pub first_byte_ms: Option<Latency>,
    /// From the first byte to the last; the wire engine only.
    pub transfer_ms: Option<Latency>,
    /// `perf` only, on Linux 5.4 or later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp: Option<TcpFigures>,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// The kernel's round trip from this host in a watch's earlier diagnoses, or in the result that this
    /// one is compared with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_round_trip_ms: Option<Millis>,
    pub waits: Waits,
    pub series: Series,
}

/// What this host's kernel counted during a broker's fetches.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TcpFigures {
    pub fetches: u64,
    /// Those in which packets arrived after a gap, as they do behind a lost one.
    pub reordered_fetches: u64,
    pub packets: u64,
    /// The packets that arrived after a gap.
    pub out_of_order: u64,
    /// The shortest round trip.
    pub rtt_ms: Millis,
    /// The most bytes that this host was ready to receive at a time.
    pub receive_window: Option<u32>,
}

impl TcpFigures {
    pub(super) fn is_sound(self) -> bool {
        (1..1 << 40).contains(&self.fetches)
            && self.reordered_fetches <= self.fetches
            && self.packets > 0
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            fetches: self.fetches.saturating_add(other.fetches),
            reordered_fetches: self.reordered_fetches.saturating_add(other.reordered_fetches),
            packets: self.packets.saturating_add(other.packets),
            out_of_order: self.out_of_order.saturating_add(other.out_of_order),
            rtt_ms: self.rtt_ms.min(other.rtt_ms),
            receive_window: self.receive_window.max(other.receive_window),
        }
    }
}

/// Time that is kept out of the latency histograms. Lanes are added up.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Waits {
    pub connections: u32,
    pub connect_s: Seconds,
    /// Responses without records.
    pub empty_fetches: u64,
    pub empty_s: Seconds,
    /// The time for which the broker said that a quota held us back.
    pub throttled_s: Seconds,
    /// Between fetches, while this tool decoded or counted.
    pub tool_s: Seconds,
    /// Fetches that were given up after the timeout.
    pub unanswered_fetches: u32,
}

/// A broker's figures over time.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    /// The length of each window. The first starts at `started_at`.
    pub window_s: Seconds,
    pub windows: Vec<Window>,
}

impl Series {
    pub const FIRST_WINDOW: Duration = Duration::from_millis(25);
    /// When a run outgrows this many windows, each two become one.
    pub const MAX_WINDOWS: usize = 64;
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub records: u64,
    pub wire_bytes: u64,
    /// The fetches that ended in this window.
    pub fetch_ms: Latency,
    /// At a set rate: the same fetches from when each was written, without its wait in the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_ms: Option<Latency>,
}

impl Window {
    pub fn add(&mut self, other: &Window) {
        self.records = self.records.saturating_add(other.records);
        self.wire_bytes = self.wire_bytes.saturating_add(other.wire_bytes);
        self.fetch_ms.add(&other.fetch_ms);
        if let Some(times) = &other.service_ms {
            self.service_ms.get_or_insert_default().add(times);
        }
    }
}

impl Run {
    pub fn broker(&self, id: BrokerId) -> Option<&BrokerRow> {
        self.brokers.iter().find(|row| row.broker.id == id)
    }

    /// Whether it is of `diagnose`, or merged from such results.
    pub fn is_diagnosis(&self) -> bool {
        self.probes.is_some() || !self.diagnoses.is_empty()
    }

    /// Whether its verdict rests on a diagnosis, which may have followed a `perf`.
    pub fn has_diagnosis(&self) -> bool {
        self.is_diagnosis() || self.close_look.is_some() || !self.follow_ups.is_empty()
    }

    /// Gives each broker its `earlier` round trip, also in the diagnosis that followed.
    pub fn set_earlier_round_trips(&mut self, earlier: impl Fn(&Broker) -> Option<Millis>) {
        let later = self.close_look.iter_mut().flat_map(|run| &mut run.brokers);
        for row in self.brokers.iter_mut().chain(later) {
            row.earlier_round_trip_ms = earlier(&row.broker);
        }
    }

    /// The clock times between which `diagnose` probed.
    pub fn probed_during(&self) -> Option<(jiff::Timestamp, jiff::Timestamp)> {
        let last = self.close_look.as_deref().unwrap_or(self);
        let end = super::unix_time(last.started_at) + last.probes.as_ref()?.elapsed_s;
        Some((self.started_at, super::timestamp(end)))
    }

    /// Every broker's fetches in one histogram.
    pub fn all_fetches(&self) -> Latency {
        self.brokers.iter().map(|row| &row.fetch_ms).sum()
    }

    /// Takes every rate over the whole run. A lane that follows a log mostly waits for records, so
    /// the time for which it reads them says nothing of how many come.
    pub fn mark_followed(&mut self) {
        self.totals.followed = true;
        let brokers = self.brokers.iter_mut().map(|row| &mut row.volume);
        for volume in brokers.chain(self.partitions.iter_mut().map(|row| &mut row.volume)) {
            *volume = volume.over(self.totals.elapsed_s);
        }
    }

    pub fn is_incomplete(&self) -> bool {
        self.partitions.iter().any(|row| row.outcome.is_failure())
            || self.warnings.iter().any(|warning| warning.code == WarningCode::Incomplete)
    }
}

impl Source {
    pub fn name(&self) -> String {
        let shard = self.shard.map(|shard| format!("shard {}", shard.index));
        // One host may have made several runs, which need not be alike.
        self.label.clone().or(shard).unwrap_or_else(|| match &self.host {
            Some(host) => format!("{host} at {}", self.started_at.strftime("%T%.3f")),
            None => format!("the run of {:.3}", self.started_at),
        })
    }
}

impl Run {
    /// What each client saw of each broker. Results with one label are of one client.
    pub fn clients(&self) -> BTreeMap<String, BTreeMap<BrokerId, Cell>> {
        let mut clients = BTreeMap::<_, BTreeMap<_, Cell>>::new();
        for source in &self.sources {
            let cells = clients.entry(source.name()).or_default();
            for cell in &source.brokers {
                cells
                    .entry(cell.id)
                    .and_modify(|known| {
                        known.fetch_ms.add(&cell.fetch_ms);
                        known.service_ms = [&known.service_ms, &cell.service_ms]
                            .into_iter()
                            .map(Option::as_ref)
                            .sum();
                    })
                    .or_insert(cell.clone());
            }
        }
        clients
    }
}
