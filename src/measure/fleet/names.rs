//! The names of metrics and labels, as each client, plugin and backend spells them.

use crate::model::{BrokerId, ClientRole};

/// What the names of all client metrics hold, with dots as underscores. A backend may add a prefix.
pub const PREFIX: &str = "org_apache_kafka_";

/// What follows the prefix for each role, the most specific first.
pub const ROLES: [(&str, ClientRole); 4] = [
    ("consumer_share_", ClientRole::ShareConsumer),
    ("consumer_", ClientRole::Consumer),
    ("producer_", ClientRole::Producer),
    ("", ClientRole::Other),
];

/// The metrics whose values are used. Any other only shows that its client exists.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Metric {
    BrokerLatency,
    BrokerMaxLatency,
    Latency,
    Throttle,
    Rate,
    TopicRate,
    Lag,
}

pub const METRICS: [(&str, Metric); 9] = [
    ("producer_node_request_latency_avg", Metric::BrokerLatency),
    ("producer_node_request_latency_max", Metric::BrokerMaxLatency),
    ("producer_request_latency_avg", Metric::Latency),
    ("producer_produce_throttle_time_avg", Metric::Throttle),
    ("producer_record_send_rate", Metric::Rate),
    ("producer_topic_record_send_rate", Metric::TopicRate),
    ("consumer_share_fetch_manager_records_consumed_rate", Metric::Rate),
    ("consumer_fetch_manager_records_lag_max", Metric::Lag),
    ("consumer_fetch_manager_records_lag", Metric::Lag),
];

/// A collector may append the unit to a name.
pub const UNITS: [&str; 4] = ["_milliseconds", "_ms", "_per_second", "_ratio"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MetricName {
    pub role: ClientRole,
    pub metric: Option<Metric>,
}

impl MetricName {
    /// `None` if it is no metric of a Kafka client.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.replace(['.', '-'], "_");
        let (_, rest) = name.split_once(PREFIX)?;
        let rest = UNITS.iter().find_map(|unit| rest.strip_suffix(unit)).unwrap_or(rest);
        Some(Self {
            role: ROLES.iter().find(|(start, _)| rest.starts_with(start))?.1,
            metric: METRICS.iter().find(|(known, _)| *known == rest).map(|(_, metric)| *metric),
        })
    }
}

/// The labels that are used. One that is absent is empty.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Labels {
    pub client_id: String,
    pub instance_id: String,
    pub software: String,
    pub version: String,
    pub group: String,
    pub cluster: String,
    pub topic: String,
    /// The broker that a latency was measured to.
    pub broker: Option<BrokerId>,
}

impl Labels {
    /// A longer value is cut, which bounds the memory of a client.
    const MAX_CHARS: usize = 256;

    pub fn set(&mut self, key: &str, value: &str) {
        // Spelled `nodeId` or `nodeid`, it is the broker that forwarded the push.
        if matches!(key, "node_id" | "node.id" | "node-id") {
            self.broker = broker(value);
            return;
        }
        let field = match &*key.to_ascii_lowercase().replace(['.', '_', '-'], "") {
            "clientid" => &mut self.client_id,
            "clientinstanceid" => &mut self.instance_id,
            "clientsoftwarename" => &mut self.software,
            "clientsoftwareversion" => &mut self.version,
            "groupid" => &mut self.group,
            "cluster" | "clusterid" | "kafkacluster" | "kafkaclusterid" => &mut self.cluster,
            "topic" => &mut self.topic,
            _ => return,
        };
        *field = value.chars().take(Self::MAX_CHARS).collect();
    }

    pub fn name_a_client(&self) -> bool {
        [&self.client_id, &self.instance_id, &self.software].iter().any(|label| !label.is_empty())
    }
}

/// Java writes `node-2`. A bootstrap server has a negative id, and Java's connection to a
/// coordinator one just below the largest.
fn broker(value: &str) -> Option<BrokerId> {
    let id = value.strip_prefix("node-").unwrap_or(value).parse().ok()?;
    (0..i32::MAX - (1 << 20)).contains(&id).then_some(BrokerId(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_known_with_dots_underscores_a_prefix_or_a_unit() {
        let latency =
            MetricName { role: ClientRole::Producer, metric: Some(Metric::BrokerLatency) };
        for name in [
            "org.apache.kafka.producer.node.request.latency.avg",
            "org_apache_kafka_producer_node_request_latency_avg",
            "otel_org_apache_kafka_producer_node_request_latency_avg_milliseconds",
        ] {
            assert_eq!(MetricName::parse(name), Some(latency), "{name}");
        }
        let average_lag =
            MetricName::parse("org.apache.kafka.consumer.fetch.manager.records.lag.avg");
        assert_eq!(average_lag, Some(MetricName { role: ClientRole::Consumer, metric: None }));
        assert_eq!(MetricName::parse("jvm.memory.used"), None);
    }

    #[test]
    fn the_forwarding_broker_is_not_taken_for_the_measured_one() {
        let broker = |key, value| {
            let mut labels = Labels::default();
            labels.set(key, value);
            labels.broker.map(|id| id.0)
        };
        assert_eq!([broker("node_id", "node-2"), broker("node.id", "2")], [Some(2); 2]);
        for (key, value) in [
            ("nodeId", "2"),
            ("nodeid", "2"),
            ("node_id", "node--1"),
            ("node_id", "node-2147483645"),
        ] {
            assert_eq!(broker(key, value), None, "{key}={value}");
        }
    }
}
