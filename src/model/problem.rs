//! Why something could not be read from a broker.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Its kind is set where it arises, and decides who is blamed.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    /// The broker could not be connected to, or fell silent.
    NoResponse,
    /// This host rejects the broker's certificate.
    Certificate,
    /// The broker's listener needs other settings than ours, such as TLS or a client certificate.
    OtherSettings,
    /// This host cannot resolve the name that the broker advertises.
    Unresolved,
    /// The broker responded that its disk has failed.
    StorageError,
    /// The broker responded with another error of its own, with corrupt bytes, or without the
    /// records that it holds.
    BadResponse,
    /// It says nothing against the broker: a missing right, a quota, a deleted topic and the like.
    Other,
}

impl ProblemKind {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { kind: self, message: message.into() }
    }

    /// Whether no request got through to the broker.
    pub fn is_unreachable(self) -> bool {
        matches!(
            self,
            Self::NoResponse | Self::Certificate | Self::OtherSettings | Self::Unresolved
        )
    }

    /// Whether the broker responded, but wrongly.
    pub fn is_broker_error(self) -> bool {
        matches!(self, Self::StorageError | Self::BadResponse)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}
