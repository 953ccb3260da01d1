//! Which version of each request to speak with a broker.

use std::collections::HashMap;

use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};

use super::ProtocolError;

/// The versions that we speak, and the Kafka release that brought the oldest of them.
fn our_versions(api: ApiKey) -> (i16, i16, &'static str) {
    match api {
        // Fetch 12 changes the encoding and 13 needs topic ids; neither adds anything we use.
        ApiKey::Fetch => (4, 11, "0.11"),
        // Metadata 4 is the first that can ask for a topic without creating it.
        ApiKey::Metadata => (4, 8, "0.11"),
        ApiKey::ListOffsets => (2, 8, "0.11"),
        ApiKey::SaslHandshake => (1, 1, "1.0"),
        ApiKey::SaslAuthenticate => (0, 1, "1.0"),
        ApiKey::CreateTopics => (2, 4, "1.0"),
        ApiKey::FindCoordinator => (0, 2, "0.9"),
        // Version 2 is the first that lists all of a group's offsets.
        ApiKey::OffsetFetch => (2, 5, "0.10.2"),
        ApiKey::DescribeGroups => (0, 4, "0.9"),
        ApiKey::ConsumerGroupDescribe => (0, 1, "3.7"),
        ApiKey::ShareGroupDescribe => (1, 1, "4.1"),
        ApiKey::DescribeShareGroupOffsets => (1, 1, "4.2"),
        _ => (0, 0, "0.10"),
    }
}

/// The oldest and newest version of each API key, from a broker's ApiVersions response.
#[derive(Debug, Default)]
pub struct Versions(HashMap<i16, (i16, i16)>);

impl Versions {
    pub fn new(supported: &ApiVersionsResponse) -> Self {
        Self(
            supported
                .api_keys
                .iter()
                .map(|k| (k.api_key, (k.min_version, k.max_version)))
                .collect(),
        )
    }

    /// The newest version that both sides speak.
    pub fn pick(&self, key: i16) -> Result<i16, ProtocolError> {
        let api = ApiKey::try_from(key).expect("requests have known keys");
        let (our_min, our_max, since) = our_versions(api);
        match self.0.get(&key) {
            Some(&(min, _)) if min > our_max => Err(ProtocolError::Refused(format!(
                "the broker needs {api:?} version {min} or newer, and fetchscope speaks up to \
                 {our_max}; upgrade fetchscope"
            ))),
            Some(&(_, max)) if max >= our_min => Ok(max.min(our_max)),
            _ => Err(ProtocolError::Refused(format!(
                "this listener lacks {api:?} version {our_min}, which brokers have from Kafka \
                 {since} on; it is too old, or it is a controller's listener"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_the_newest_shared_version_or_names_the_gap() {
        let fetch = |min, max| Versions(HashMap::from([(1, (min, max))])).pick(1);
        assert_eq!(fetch(4, 18).unwrap(), 11);
        assert_eq!(fetch(0, 6).unwrap(), 6);
        assert!(fetch(0, 3).unwrap_err().to_string().contains("lacks Fetch version 4"));
        assert!(fetch(13, 20).unwrap_err().to_string().contains("upgrade fetchscope"));
    }
}
