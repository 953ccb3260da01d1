//! Errors on a connection to a broker, and the names of Kafka's error codes.

use std::io;
use std::time::Duration;

use kafka_protocol::ResponseError;

use crate::kafka::reader::Malformed;
use crate::model::{Broker, Problem, ProblemKind, text};
use crate::system::limits::Exhausted;

#[derive(Debug, thiserror::Error)]
pub enum ProtocolError {
    #[error("the host name does not resolve ({0})")]
    Resolve(io::Error),
    #[error("{0}")]
    Connect(io::Error),
    #[error("no TCP connection within {}", text::duration(*.0))]
    ConnectTimeout(Duration),
    #[error("no response within {}", text::duration(*.0))]
    Timeout(Duration),
    #[error("the connection was lost ({0})")]
    Lost(io::Error),
    #[error("{0}")]
    Exhausted(#[from] Exhausted),
    /// The settings do not fit this broker, so that trying again cannot help.
    #[error("{0}")]
    Refused(String),
    /// Why we reject its certificate. Another broker's may be good.
    #[error("{0}")]
    Certificate(String),
    #[error("authentication failed: {0}")]
    Login(String),
    /// Amazon MSK refuses a login so when all clients together log in too often.
    #[error("the broker takes no more logins for the moment (Too many connects)")]
    TooManyLogins,
    /// We gave the connection up.
    #[error("it was closed to leave room for other clients")]
    Released,
    /// The peer accepted the connection and closed it without a response, as a wrong port or a
    /// dying broker does.
    #[error("{0}")]
    Hangup(&'static str),
    #[error("the response is not valid Kafka protocol: {0}")]
    Malformed(#[from] Malformed),
}

impl From<io::Error> for ProtocolError {
    fn from(error: io::Error) -> Self {
        Self::of_io(error, Self::Lost)
    }
}

impl ProtocolError {
    /// `otherwise` wraps an error that is not this host's own.
    pub(super) fn of_io(error: io::Error, otherwise: fn(io::Error) -> Self) -> Self {
        Exhausted::of(&error).map_or_else(|| otherwise(error), Self::Exhausted)
    }

    /// Describes a failure to talk to a broker at the address that it advertises.
    pub fn problem(&self, broker: &Broker) -> Problem {
        let (kind, hint) = match self {
            Self::Exhausted(_) | Self::Login(_) | Self::TooManyLogins | Self::Released => {
                (ProblemKind::Other, "")
            }
            Self::Malformed(_) => (ProblemKind::BadResponse, ""),
            Self::Certificate(_) => (ProblemKind::Certificate, ""),
            Self::Refused(_) => (ProblemKind::OtherSettings, ""),
            Self::Resolve(_) => (ProblemKind::Unresolved, "; check its advertised.listeners"),
            Self::Connect(_) | Self::ConnectTimeout(_) => (
                ProblemKind::NoResponse,
                ". If the broker is up, this host cannot reach the address that it advertises; \
                 check its advertised.listeners",
            ),
            _ => (ProblemKind::NoResponse, ""),
        };
        kind.because(format!("broker {} at {}: {self}{hint}", broker.id, broker.address))
    }

    /// Whether a retry on a new connection may succeed.
    pub fn is_transient(&self) -> bool {
        !matches!(
            self,
            Self::Refused(_)
                | Self::Certificate(_)
                | Self::Login(_)
                | Self::Malformed(_)
                | Self::Exhausted(_)
        )
    }
}

/// A Kafka error code as people search for it: `NotLeaderOrFollower (error 6)`.
pub fn error_name(code: i16) -> String {
    match ResponseError::try_from_code(code) {
        Some(ResponseError::Unknown(_)) | None => format!("error {code}"),
        Some(known) => format!("{known:?} (error {code})"),
    }
}

/// A partition's error code as a problem. `who` responded with it.
pub fn error_problem(who: &str, code: i16) -> Problem {
    use ResponseError::*;
    let kind = match ResponseError::try_from_code(code) {
        Some(KafkaStorageError) => ProblemKind::StorageError,
        // These are about our rights, our versions, or where the partition is at the moment.
        Some(
            TopicAuthorizationFailed
            | UnsupportedCompressionType
            | UnsupportedVersion
            | UnsupportedForMessageFormat
            | UnknownTopicOrPartition
            | UnknownTopicId
            | InconsistentTopicId
            | NotLeaderOrFollower
            | LeaderNotAvailable
            | ReplicaNotAvailable
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | OffsetNotAvailable
            | OffsetOutOfRange,
        ) => ProblemKind::Other,
        _ => ProblemKind::BadResponse,
    };
    kind.because(format!("{who} responded with {}", error_name(code)))
}
