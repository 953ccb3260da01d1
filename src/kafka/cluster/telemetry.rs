//! Looks up whether the brokers take client telemetry, and what they ask for.

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeConfigsRequest, ListConfigResourcesRequest};

use super::Cluster;
use crate::kafka::protocol::responses::{
    GET_TELEMETRY_SUBSCRIPTIONS, ResourceConfigs, SubscriptionNames,
};
use crate::kafka::protocol::{Connection, ProtocolError, string};
use crate::model::error::Result;
use crate::model::{Broker, Subscription, TelemetryBroker, TelemetrySetup};

impl Cluster {
    pub fn telemetry_setup(&mut self) -> Result<TelemetrySetup> {
        let brokers = Vec::from_iter(self.live_brokers().map(|broker| (broker.id, broker.clone())));
        let offers = async |connection: &mut Connection, _: &Broker| {
            Ok(connection.version(&GET_TELEMETRY_SUBSCRIPTIONS).is_ok())
        };
        let brokers = self.request_each(brokers, offers)?.into_iter();
        let brokers = brokers
            .map(|(broker, offered)| TelemetryBroker { broker, takes_telemetry: offered.ok() })
            .collect();
        Ok(TelemetrySetup {
            brokers,
            subscriptions: self.request_any(subscriptions).ok().flatten(),
            connection_flags: self.settings.flags.clone(),
        })
    }
}

/// `None` if the broker is too old, or we may not describe the cluster's configs.
async fn subscriptions(
    connection: &mut Connection,
) -> Result<Option<Vec<Subscription>>, ProtocolError> {
    const CLIENT_METRICS: i8 = 16;
    if !connection.offers::<SubscriptionNames>() {
        return Ok(None);
    }
    let listed = connection.call(&ListConfigResourcesRequest::default()).await?;
    let SubscriptionNames(Some(names)) = listed else { return Ok(None) };
    let resource = |name: &String| {
        DescribeConfigsResource::default()
            .with_resource_type(CLIENT_METRICS)
            .with_resource_name(string(name))
            .with_configuration_keys(None)
    };
    let request =
        DescribeConfigsRequest::default().with_resources(names.iter().map(resource).collect());
    let ResourceConfigs(configs) = connection.call(&request).await?;
    let subscriptions = configs.into_iter().map(|(name, mut settings)| Subscription {
        name,
        metrics: settings.remove("metrics").unwrap_or_default(),
        interval_ms: settings.get("interval.ms").and_then(|ms| ms.parse().ok()),
        matching: settings.remove("match").unwrap_or_default(),
    });
    Ok(Some(subscriptions.collect()))
}
