//! The requests about client telemetry (KIP-714).

use kafka_protocol::messages::ListConfigResourcesRequest;

use super::{Api, Fields, Response};
use crate::kafka::reader::Malformed;

/// We never send it. A broker offers it only if it has a plugin that takes telemetry.
pub const GET_TELEMETRY_SUBSCRIPTIONS: Api =
    Api { name: "GetTelemetrySubscriptions", key: 71, versions: 0..=0, since: "3.7" };

/// `None` if the broker refused.
pub struct SubscriptionNames(pub Option<Vec<String>>);

impl Response for SubscriptionNames {
    /// Version 0 lists only these; later ones are called ListConfigResources.
    const API: Api =
        Api { name: "ListClientMetricsResources", key: 74, versions: 0..=0, since: "3.7" };
    type Request = ListConfigResourcesRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let error = f.i16()?;
        let names = f.structs(Fields::string)?;
        Ok(Self((error == 0).then_some(names)))
    }
}
