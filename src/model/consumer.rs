//! The settings with which an application's consumer fetches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Isolation;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConsumerSettings {
    /// Whose defaults stand in for the settings that were not given.
    pub library: Library,
    /// The settings that have those defaults, each as `key=value`.
    pub assumed: Vec<String>,
    #[serde(flatten)]
    pub fetch: FetchSettings,
    pub rack: Option<String>,
    pub isolation_level: Isolation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Java,
    Librdkafka,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FetchSettings {
    /// `max.partition.fetch.bytes`
    pub partition_bytes: u32,
    /// `fetch.max.bytes`
    pub response_bytes: u32,
    /// `fetch.min.bytes`
    pub min_bytes: u32,
    /// `fetch.max.wait.ms`
    pub max_wait_ms: u32,
    /// `receive.buffer.bytes`; `null` if the kernel tunes it.
    pub receive_buffer: Option<u32>,
}

/// A change of one setting that may let a consumer read faster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tuning {
    /// Fetches as large as the libraries' defaults allow.
    LargerFetches,
    /// A receive buffer that the kernel tunes.
    TunedBuffer,
    /// No minimum for the size of a response.
    NoMinimum,
}

impl Library {
    pub fn name(self) -> &'static str {
        match self {
            Self::Java => "Java's consumer",
            Self::Librdkafka => "librdkafka",
        }
    }

    pub fn defaults(self) -> FetchSettings {
        FetchSettings {
            partition_bytes: 1 << 20,
            response_bytes: 50 << 20,
            min_bytes: 1,
            max_wait_ms: 500,
            receive_buffer: (self == Self::Java).then_some(64 << 10),
        }
    }

    /// Each setting as `key=value`, in the order of the fields.
    pub fn properties(self, fetch: FetchSettings) -> [String; 5] {
        let (wait, buffer, tuned) = match self {
            Self::Java => ("fetch.max.wait.ms", "receive.buffer.bytes", -1),
            Self::Librdkafka => ("fetch.wait.max.ms", "socket.receive.buffer.bytes", 0),
        };
        [
            format!("max.partition.fetch.bytes={}", fetch.partition_bytes),
            format!("fetch.max.bytes={}", fetch.response_bytes),
            format!("fetch.min.bytes={}", fetch.min_bytes),
            format!("{wait}={}", fetch.max_wait_ms),
            format!("{buffer}={}", fetch.receive_buffer.map_or(tuned, i64::from)),
        ]
    }
}

impl FetchSettings {
    pub fn with(mut self, tunings: &[Tuning]) -> Self {
        let defaults = Library::Librdkafka.defaults();
        for tuning in tunings {
            match tuning {
                Tuning::LargerFetches => {
                    self.partition_bytes = self.partition_bytes.max(defaults.partition_bytes);
                    self.response_bytes = self.response_bytes.max(defaults.response_bytes);
                }
                Tuning::TunedBuffer => self.receive_buffer = None,
                Tuning::NoMinimum => self.min_bytes = 1,
            }
        }
        self
    }

    /// The most that a fetch of so many partitions asks for.
    pub fn bytes_for(self, partitions: usize) -> u64 {
        (u64::from(self.partition_bytes) * partitions as u64).min(self.response_bytes.into())
    }
}

impl ConsumerSettings {
    /// Whether `max.partition.fetch.bytes` was not given.
    pub fn assumes_size(&self) -> bool {
        self.assumed.contains(&self.library.properties(self.fetch)[0])
    }

    /// What the user would write in the consumer's file to make these changes.
    pub fn properties_for(&self, tunings: &[Tuning]) -> Vec<String> {
        let now = self.library.properties(self.fetch);
        let tuned = self.library.properties(self.fetch.with(tunings));
        tuned.into_iter().filter(|property| !now.contains(property)).collect()
    }
}
