//! What a file says of how its own consumer fetches.

use super::frameworks::LIBRDKAFKA_KEYS;
use super::source::Source;
use crate::model::error::Result;
use crate::model::{ConsumerSettings, FetchSettings, Isolation, Library};

pub const BUFFER_KEYS: [&str; 2] = ["receive.buffer.bytes", "socket.receive.buffer.bytes"];
pub const FETCH_SIZE_KEYS: [&str; 2] = ["max.partition.fetch.bytes", "fetch.message.max.bytes"];
const WAIT_KEYS: [&str; 2] = ["fetch.max.wait.ms", "fetch.wait.max.ms"];

/// librdkafka has none of these.
const JAVA_KEYS: [&str; 6] = [
    "key.deserializer",
    "value.deserializer",
    "max.poll.records",
    "sasl.jaas.config",
    BUFFER_KEYS[0],
    WAIT_KEYS[0],
];

/// A setting is `None` where the file is silent.
#[derive(Debug, Clone, Default)]
pub struct ConsumerKeys {
    /// The one whose keys the file has.
    pub library: Option<Library>,
    /// Whether the file is an application's own, so that its login is too.
    pub is_applications: bool,
    pub partition_bytes: Option<u32>,
    /// 0 leaves it to the kernel.
    pub receive_buffer: Option<u32>,
    pub isolation: Option<Isolation>,
    response_bytes: Option<u32>,
    min_bytes: Option<u32>,
    max_wait_ms: Option<u32>,
    rack: Option<String>,
}

impl ConsumerKeys {
    /// Tells the library by the keys, so it must see them before any is taken.
    pub fn of(source: &Source) -> Self {
        let has_any = |keys: &[&str]| keys.iter().any(|key| source.peek(key).is_some());
        let is_librdkafka = has_any(&LIBRDKAFKA_KEYS)
            || has_any(&[BUFFER_KEYS[1], FETCH_SIZE_KEYS[1], "queued.min.messages"]);
        let is_java = has_any(&JAVA_KEYS) || source.is_frameworks;
        Self {
            library: match (is_librdkafka, is_java) {
                (true, _) => Some(Library::Librdkafka),
                (_, true) => Some(Library::Java),
                _ => None,
            },
            is_applications: source.is_applications,
            ..Self::default()
        }
    }

    /// Takes the keys that count only where we fetch as that consumer does.
    pub fn take_fetch_keys(&mut self, source: &mut Source) -> Result<()> {
        let mut number = |keys: &[&str]| {
            source.number(keys, 0..=i32::MAX).map(|number| number.map(i32::cast_unsigned))
        };
        self.response_bytes = number(&["fetch.max.bytes"])?;
        self.min_bytes = number(&["fetch.min.bytes"])?;
        self.max_wait_ms = number(&WAIT_KEYS)?;
        self.rack = source.take(&["client.rack"])?.map(|entry| entry.value);
        Ok(())
    }

    /// Whether it is the file of a Java application that keeps its default receive buffer.
    pub fn has_javas_buffer(&self) -> bool {
        self.is_applications
            && self.library != Some(Library::Librdkafka)
            && self.receive_buffer.is_none()
    }

    /// Fills in the defaults of the library that the group's `members` show, or else of the file's.
    pub fn with_defaults(&self, members: Option<Library>) -> ConsumerSettings {
        let library = members.or(self.library).unwrap_or(Library::Java);
        let defaults = library.defaults();
        let given = [
            self.partition_bytes,
            self.response_bytes,
            self.min_bytes,
            self.max_wait_ms,
            self.receive_buffer,
        ];
        let properties = library.properties(defaults).into_iter().zip(given);
        ConsumerSettings {
            library,
            assumed: properties.filter(|(_, given)| given.is_none()).map(|it| it.0).collect(),
            fetch: FetchSettings {
                partition_bytes: self.partition_bytes.unwrap_or(defaults.partition_bytes),
                response_bytes: self.response_bytes.unwrap_or(defaults.response_bytes).max(1),
                min_bytes: self.min_bytes.unwrap_or(defaults.min_bytes),
                max_wait_ms: self.max_wait_ms.unwrap_or(defaults.max_wait_ms),
                receive_buffer: self
                    .receive_buffer
                    .or(defaults.receive_buffer)
                    .filter(|&it| it > 0),
            },
            rack: self.rack.clone(),
            isolation_level: self.isolation.unwrap_or(match library {
                Library::Java => Isolation::ReadUncommitted,
                Library::Librdkafka => Isolation::ReadCommitted,
            }),
        }
    }
}
