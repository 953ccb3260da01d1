//! Passes librdkafka's own log on to `tracing`.

use tracing::Level;

use crate::kafka::config::secrets;

const SYSLOG_DEBUG: i32 = 7;
/// The broker's own words follow each of these, and may repeat a part of the credentials.
const BEFORE_BROKERS_WORDS: [&str; 3] =
    ["authentication error", "authentication failed", "authentication failure"];

pub fn write(level: i32, facility: &str, message: &str) {
    if level >= SYSLOG_DEBUG {
        tracing::debug!("librdkafka {facility}: {}", safe_part(message));
    } else if tracing::enabled!(Level::INFO) {
        tracing::info!("librdkafka {facility}: {}", safe_part(message));
    }
}

fn safe_part(message: &str) -> String {
    let lower = message.to_ascii_lowercase();
    let ends =
        BEFORE_BROKERS_WORDS.iter().filter_map(|words| Some(lower.find(words)? + words.len()));
    secrets::hide(&message[..ends.min().unwrap_or(message.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_broker_says_of_a_login_is_cut_off() {
        let message = "host:1/1: SASL authentication error: Authentication failed for Hunter2";
        assert_eq!(safe_part(message), "host:1/1: SASL authentication error");
    }
}
