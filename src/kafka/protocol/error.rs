//! Errors on a connection to a broker, and the names of Kafka's error codes.

use std::io;
use std::time::Duration;

use kafka_protocol::ResponseError;

use crate::kafka::reader::Malformed;
use crate::model::text;

#[derive(Debug, thiserror::Error)]
pub enum ProtocolError {
    #[error("the host name does not resolve ({0})")]
    Resolve(io::Error),
    #[error("{0}")]
    Connect(io::Error),
    #[error("no response within {}", text::duration(*.0))]
    Timeout(Duration),
    #[error("the connection was lost ({0})")]
    Lost(#[from] io::Error),
    /// The settings do not fit this broker, so that trying again cannot help.
    #[error("{0}")]
    Refused(String),
    #[error("authentication failed: {0}")]
    Login(String),
    /// The peer accepted the connection and closed it without a response, as a wrong port or a
    /// dying broker does.
    #[error("{0}")]
    Hangup(&'static str),
    #[error("the response is not valid Kafka protocol: {0}")]
    Malformed(#[from] Malformed),
}

impl ProtocolError {
    /// Whether a retry on a new connection may succeed.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Refused(_) | Self::Login(_) | Self::Malformed(_))
    }
}

/// A Kafka error code as people search for it: `NotLeaderOrFollower (error 6)`.
pub fn error_name(code: i16) -> String {
    match ResponseError::try_from_code(code) {
        Some(ResponseError::Unknown(_)) | None => format!("error {code}"),
        Some(known) => format!("{known:?} (error {code})"),
    }
}
