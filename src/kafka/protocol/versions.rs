//! Which version of each request to speak with a broker.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::ProtocolError;
use super::responses::Api;

/// The versions of each API key, from a broker's ApiVersions response.
#[derive(Debug, Default)]
pub struct Versions(pub HashMap<i16, RangeInclusive<i16>>);

impl Versions {
    /// The newest version that both sides speak.
    pub fn pick(&self, api: &Api) -> Result<i16, ProtocolError> {
        let Api { name, since, .. } = api;
        let (our_min, our_max) = api.versions.clone().into_inner();
        match self.0.get(&api.key).cloned().map(RangeInclusive::into_inner) {
            Some((min, _)) if min > our_max => Err(ProtocolError::Refused(format!(
                "the broker needs {name} version {min} or newer, and fetchscope speaks up to \
                 {our_max}; upgrade fetchscope"
            ))),
            Some((_, max)) if max >= our_min => Ok(max.min(our_max)),
            _ => Err(ProtocolError::Refused(format!(
                "this listener lacks {name} version {our_min}, which brokers have from Kafka \
                 {since} on; it is too old, or it is a controller's listener"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::protocol::fetch::FETCH;

    #[test]
    fn picks_the_newest_shared_version_or_names_the_gap() {
        let fetch = |min, max| Versions(HashMap::from([(1, min..=max)])).pick(&FETCH);
        assert_eq!(fetch(4, 18).unwrap(), 11);
        assert_eq!(fetch(0, 6).unwrap(), 6);
        assert!(fetch(0, 3).unwrap_err().to_string().contains("lacks Fetch version 4"));
        assert!(fetch(13, 20).unwrap_err().to_string().contains("upgrade fetchscope"));
    }
}
