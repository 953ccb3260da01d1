//! librdkafka's settings for a measurement.

use rdkafka::ClientConfig;

use crate::kafka::config::Settings;
use crate::kafka::protocol::MAX_RESPONSE;
use crate::model::FetchOptions;

/// Defaults that keep librdkafka from idling, and from passing over damage. The user may override
/// all but the back-off of reconnects.
const TUNING: [(&str, &str); 7] = [
    // A full queue pauses fetching for a second by default.
    ("fetch.queue.backoff.ms", "1"),
    ("fetch.error.backoff.ms", "50"),
    ("queued.min.messages", "100000"),
    ("queued.max.messages.kbytes", "32768"),
    ("reconnect.backoff.max.ms", "500"),
    ("socket.nagle.disable", "true"),
    // As Java's consumer does. Otherwise corrupt batches would be read as if they were sound.
    ("check.crcs", "true"),
];

/// The default of Kafka's consumers. A prefetch at the end of a log delays the next partition by it.
const REMOTE_WAIT_MS: u32 = 500;

/// A client `for_remote_ranges` lets a broker take its time over a fetch. Kafka 3.6 and 3.7 give up
/// a read from tiered storage at the request's maximum wait.
pub fn consumer(
    settings: &Settings,
    options: &FetchOptions,
    for_remote_ranges: bool,
) -> ClientConfig {
    let mut config = settings.librdkafka(&TUNING);
    let timeout_ms = (options.timeout().as_millis() + 60_000).min(300_000);
    let setup_ms = (options.timeout().as_millis() / 2).clamp(1000, 30_000).to_string();
    let max_wait_ms = if for_remote_ranges { REMOTE_WAIT_MS } else { 1 };
    let response_bytes = options.response_bytes().max(1000).to_string();
    for (key, value) in [
        // Read-only, and never a silent jump to another offset.
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("auto.offset.reset", "error"),
        ("isolation.level", options.isolation_level.name()),
        // A range may end in markers or gaps, after which no record comes.
        ("enable.partition.eof", "true"),
        ("fetch.message.max.bytes", &options.fetch_size.to_string()),
        // librdkafka doubles the size for a partition after an empty batch; this holds it down.
        ("fetch.max.bytes", &response_bytes),
        // It may not exceed that, and it limits the first buffer for an LZ4 batch.
        ("message.max.bytes", &response_bytes),
        ("receive.message.max.bytes", &MAX_RESPONSE.to_string()),
        // We fetch only records that exist. librdkafka's prefetch past them must not delay the next
        // partition, and no long poll may end up in a sample.
        ("fetch.min.bytes", "1"),
        ("fetch.wait.max.ms", &max_wait_ms.to_string()),
        // A connection that gets no response must leave time for another.
        ("socket.connection.setup.timeout.ms", &setup_ms),
        // Longer than our own timeout, which decides when a broker has stopped responding.
        ("socket.timeout.ms", &timeout_ms.to_string()),
    ] {
        config.set(key, value);
    }
    config
}
