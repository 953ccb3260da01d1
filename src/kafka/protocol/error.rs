//! Why a conversation with a broker ended, in words that name the usual mistake.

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
    #[error("no answer within {}", text::duration(*.0))]
    Timeout(Duration),
    #[error("the connection was lost ({0})")]
    Lost(#[from] io::Error),
    /// The settings do not fit this broker, so that trying again cannot help.
    #[error("{0}")]
    Refused(String),
    #[error("authentication failed: {0}")]
    Login(String),
    /// It took the connection and then said nothing, as a wrong port or a dying broker does.
    #[error("{0}")]
    Hangup(&'static str),
    #[error("the answer is not valid Kafka protocol: {0}")]
    Malformed(#[from] Malformed),
}

impl ProtocolError {
    /// Whether a new connection may fare better.
    pub fn is_passing(&self) -> bool {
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
