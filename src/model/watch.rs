//! What the light probes of a watch see, and the events and the history that are saved of it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Cause, Finding, Millis, Read, Seconds, Upload};

/// Something that happened to a broker, with its clock times.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// `null` if no single broker is to blame, as when most show it at once.
    pub broker: Option<BrokerId>,
    #[schemars(with = "String")]
    pub start: Timestamp,
    /// While it is ongoing, when it was last seen.
    #[schemars(with = "String")]
    pub end: Timestamp,
    pub ongoing: bool,
    /// As in a finding; or `joined` or `left`, which are no faults.
    pub cause: Cause,
    pub message: String,
    /// What a full diagnosis found at that time.
    pub diagnosis: Option<String>,
}

impl Event {
    pub fn is_fault(&self) -> bool {
        ![Cause::JOINED, Cause::LEFT].contains(&self.cause)
    }

    /// Whether `finding` is likely this same fault under a wrong name. A diagnosis takes latency or
    /// loss in only a part of its time for pauses, a tail or bad connections.
    pub fn corrects(&self, finding: &Finding, during: (Timestamp, Timestamp)) -> bool {
        self.broker.is_some()
            && self.broker == finding.accused()
            && self.overlaps(during)
            && [Cause::LATENCY, Cause::LOSS].contains(&self.cause)
            && [Cause::PAUSES, Cause::OVERLOAD, Cause::CONNECTIONS, Cause::UNKNOWN]
                .contains(&finding.cause)
            && (self.start > during.0 || !self.ongoing)
    }

    pub fn overlaps(&self, (start, end): (Timestamp, Timestamp)) -> bool {
        self.start < end && start < self.end
    }
}

/// The whole time in which the light probes ran.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WatchHistory {
    #[schemars(with = "String")]
    pub start: Timestamp,
    #[schemars(with = "String")]
    pub end: Timestamp,
    /// The length of each window. It doubles when there would be too many.
    pub window_s: Seconds,
    pub brokers: Vec<BrokerHistory>,
    /// Of all events that have ended, also those that `events` had no room for.
    pub event_counts: Vec<EventCount>,
    /// The full diagnoses, and those of them that were `suspect`.
    pub diagnoses: u64,
    pub suspect_diagnoses: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct BrokerHistory {
    pub broker: BrokerId,
    /// From `start` on; `null` where no ping that was sent got a response.
    pub windows: Vec<Option<PingWindow>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PingWindow {
    pub pings: u64,
    pub total_ms: Millis,
    pub max_ms: Millis,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct EventCount {
    pub broker: Option<BrokerId>,
    pub cause: Cause,
    pub count: u64,
}

/// A clock time as seconds since 1970, to calculate with.
pub fn unix_time(time: Timestamp) -> Seconds {
    Seconds(time.as_microsecond() as f64 / 1e6)
}

/// The clock time of [`unix_time`], to the millisecond.
pub fn timestamp(unix: Seconds) -> Timestamp {
    Timestamp::from_millisecond(unix.millis().0.round() as i64).unwrap_or_default()
}

/// One observation of the light probes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchSample {
    pub broker: BrokerId,
    /// When the request was sent, in [`unix_time`].
    pub at: Seconds,
    pub seen: Seen,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seen {
    Ping {
        time: Millis,
        retransmitted: bool,
    },
    /// A ping has had no response for this long.
    Waiting(Millis),
    /// A TCP connect beside late pings, with its time if it succeeded.
    Handshake(Option<Millis>),
    /// With the kernel's shortest round trip.
    Read(Read, Option<Millis>),
    Upload(Upload),
    /// Why the connection for pings was lost, or could not be opened.
    Failed(String),
    Joined,
    Left,
    /// It left a while ago, and is no longer probed.
    Forgotten,
}

/// An [`Event`] before it is put into words. Its times are in [`unix_time`].
#[derive(Debug, Clone, PartialEq)]
pub struct Incident {
    /// One, or most of those that are watched.
    pub brokers: Vec<BrokerId>,
    pub start: Seconds,
    pub end: Seconds,
    pub ongoing: bool,
    pub symptom: Symptom,
}

/// `network_on_time` is what TCP connects showed meanwhile, if they agree.
#[derive(Debug, Clone, PartialEq)]
pub enum Symptom {
    Down(String),
    /// The transfers in each direction that lost packets, and all transfers.
    Loss {
        from_broker: u64,
        to_broker: u64,
        transfers: u64,
    },
    Silent {
        network_on_time: Option<bool>,
    },
    Late {
        by: Millis,
        worst: Millis,
        network_on_time: Option<bool>,
    },
    /// So many of the requests stalled or lost packets.
    Stalls {
        hit: u64,
        lossy: u64,
        requests: u64,
        worst: Millis,
    },
    Joined {
        again: bool,
    },
    Left,
    Forgotten,
}

impl Symptom {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Down(_) | Self::Silent { network_on_time: Some(false) } => Cause::UNREACHABLE,
            Self::Loss { .. } | Self::Stalls { lossy: 2.., .. } => Cause::LOSS,
            Self::Silent { network_on_time: Some(true) } => Cause::PAUSES,
            Self::Late { .. } => Cause::LATENCY,
            Self::Silent { network_on_time: None } | Self::Stalls { .. } => Cause::UNKNOWN,
            Self::Joined { .. } => Cause::JOINED,
            Self::Left | Self::Forgotten => Cause::LEFT,
        }
    }
}

/// A broker's row in the live view.
#[derive(Debug, Clone)]
pub struct BrokerStatus {
    pub broker: BrokerId,
    /// `None` while it is down.
    pub last: Option<Millis>,
    /// Of the recent pings.
    pub median: Option<Millis>,
    /// Of the whole watch.
    pub worst: Option<Millis>,
    /// The share of the packets that the recent transfers lost.
    pub loss: Option<f64>,
    /// The slowest ping of each recent second, the oldest first; `None` while it was down.
    pub seconds: Vec<Option<Millis>>,
}
