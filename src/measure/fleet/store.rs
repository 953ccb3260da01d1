//! Sorts the values of telemetry by client, within limits.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::coverage::Coverage;
use super::names::{Labels, Metric, MetricName};
use super::samples::Samples;
use crate::model::{
    BrokerId, BrokerLatency, ClientRole, FleetClient, Intake, Millis, Seconds, topic_label,
    unix_time,
};

pub const MAX_CLIENTS: usize = 20_000;
/// Of a client and a broker, or of a client and a topic.
pub const MAX_SERIES: usize = 200_000;
/// Of the groups of one client id, and of clusters.
const MAX_NAMES: usize = 8;
/// No time in milliseconds, lag or rate is this large, and sums of smaller ones stay finite.
const MAX_VALUE: f64 = 1e18;
/// A collector may hold a batch back for this long.
const COLLECTOR_DELAY: Seconds = Seconds(60.0);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    client_id: String,
    instance_id: String,
    software: String,
    version: String,
    /// A share consumer counts as a consumer here, since it reports a consumer's metrics too.
    role: ClientRole,
}

#[derive(Default)]
struct Reported {
    is_share_consumer: bool,
    groups: BTreeSet<String>,
    /// The averages, and the maximum.
    brokers: BTreeMap<BrokerId, (Samples, Option<f64>)>,
    latency: Samples,
    is_throttled: bool,
    rate: Samples,
    topic_rates: BTreeMap<String, Samples>,
    /// The time of the newest lag, and the largest of that time.
    lag: Option<(f64, f64)>,
}

#[derive(Default)]
pub struct Store {
    clients: BTreeMap<Identity, Reported>,
    series: usize,
    coverage: Coverage,
    pub intake: Intake,
}

impl Store {
    /// Notes the client, and its `values` with their times if the metric is used. Returns whether
    /// they were within the limits.
    pub(super) fn add(&mut self, name: MetricName, labels: &Labels, values: &[(f64, f64)]) -> bool {
        if !labels.name_a_client() {
            self.intake.has_unnamed_clients |= name.role != ClientRole::Other;
            return true;
        }
        let is_share_consumer = name.role == ClientRole::ShareConsumer;
        let identity = Identity {
            client_id: labels.client_id.clone(),
            instance_id: labels.instance_id.clone(),
            software: labels.software.clone(),
            version: labels.version.clone(),
            role: if is_share_consumer { ClientRole::Consumer } else { name.role },
        };
        if name.metric.is_none() && self.is_duplicate(&identity) {
            return true;
        }
        if self.clients.len() >= MAX_CLIENTS && !self.clients.contains_key(&identity) {
            self.intake.is_over_limit = true;
            return false;
        }
        let client = self.clients.entry(identity).or_default();
        client.is_share_consumer |= is_share_consumer;
        add_name(&mut client.groups, &labels.group);
        add_name(&mut self.intake.clusters, &labels.cluster);
        let Some(metric) = name.metric else { return true };
        // Java reports NaN while it has nothing to average.
        let numbers = values.iter().filter(|(_, value)| (0.0..MAX_VALUE).contains(value));
        if let Some(broker) = labels.broker.filter(|_| metric == Metric::BrokerLatency) {
            let measured = numbers.clone().filter(|(_, value)| *value > 0.0);
            self.coverage.add(broker, measured.map(|(at, _)| *at));
        }
        for &(at, value) in numbers {
            if client.would_grow(metric, labels, value) {
                if self.series >= MAX_SERIES {
                    self.intake.is_over_limit = true;
                    return false;
                }
                self.series += 1;
            }
            client.record(metric, labels, at, value);
        }
        true
    }

    /// A producer or a consumer also reports metrics that tell no role.
    fn is_duplicate(&self, identity: &Identity) -> bool {
        let known_as = |role| self.clients.contains_key(&Identity { role, ..identity.clone() });
        identity.role == ClientRole::Other
            && (known_as(ClientRole::Producer) || known_as(ClientRole::Consumer))
    }

    /// The clients in the order of their ids, and what could not be used.
    pub fn finish(mut self, from: Timestamp, to: Timestamp) -> (Vec<FleetClient>, Intake) {
        self.intake.uncovered_brokers = self.coverage.uncovered(unix_time(from).0, unix_time(to).0);
        let end = (unix_time(to) - COLLECTOR_DELAY).0;
        let clients = self.clients.iter().filter(|(identity, _)| !self.is_duplicate(identity));
        let mut clients =
            Vec::from_iter(clients.map(|(identity, seen)| seen.summarize(identity, end)));
        for same_id in clients.chunk_by_mut(|a, b| a.client_id == b.client_id) {
            name_apart(same_id);
        }
        (clients, self.intake)
    }
}

fn add_name(names: &mut BTreeSet<String>, name: &str) {
    if !name.is_empty() && names.len() < MAX_NAMES && !names.contains(name) {
        names.insert(name.into());
    }
}

/// Names clients that have the same id.
fn name_apart(clients: &mut [FleetClient]) {
    let is_shared = clients.len() > 1;
    for client in clients {
        let id = one_word(&client.client_id);
        client.name = match &client.instance_id {
            _ if !is_shared => id,
            Some(instance) => format!("{id} ({})", one_word(instance)),
            None => {
                let parts = [&client.software, &client.version].into_iter().flatten();
                let parts =
                    parts.map(|part| one_word(part)).chain([crate::model::name(client.role)]);
                format!("{id} ({})", Vec::from_iter(parts).join(" "))
            }
        };
    }
}

/// Quotes a label that could pass for a part of the sentence around it, or for a command.
fn one_word(label: &str) -> String {
    if label.is_empty() || label.contains(|c: char| c.is_whitespace() || "`\"".contains(c)) {
        format!("\"{}\"", label.replace(['`', '"'], "'"))
    } else {
        label.into()
    }
}

impl Reported {
    /// librdkafka reports a latency of 0 for a broker to which it sent nothing.
    fn broker_of(metric: Metric, labels: &Labels, value: f64) -> Option<BrokerId> {
        let is_latency = matches!(metric, Metric::BrokerLatency | Metric::BrokerMaxLatency);
        labels.broker.filter(|_| is_latency && value > 0.0)
    }

    fn would_grow(&self, metric: Metric, labels: &Labels, value: f64) -> bool {
        match Self::broker_of(metric, labels, value) {
            Some(broker) => !self.brokers.contains_key(&broker),
            None => {
                metric == Metric::TopicRate
                    && !self.topic_rates.contains_key(&topic_label(&labels.topic))
            }
        }
    }

    fn record(&mut self, metric: Metric, labels: &Labels, at: f64, value: f64) {
        match (metric, Self::broker_of(metric, labels, value)) {
            (Metric::BrokerLatency, Some(id)) => {
                self.brokers.entry(id).or_default().0.add(at, value)
            }
            (Metric::BrokerMaxLatency, Some(id)) => {
                let (_, max) = self.brokers.entry(id).or_default();
                *max = Some(max.map_or(value, |max| max.max(value)));
            }
            (Metric::Latency, _) if value > 0.0 => self.latency.add(at, value),
            (Metric::Throttle, _) => self.is_throttled |= value > 0.0,
            (Metric::Rate, _) if labels.topic.is_empty() => self.rate.add(at, value),
            (Metric::TopicRate, _) => {
                self.topic_rates.entry(topic_label(&labels.topic)).or_default().add(at, value);
            }
            (Metric::Lag, _) if self.lag < Some((at, value)) => self.lag = Some((at, value)),
            _ => {}
        }
    }

    fn summarize(&self, identity: &Identity, end: f64) -> FleetClient {
        let given = |label: &String| Some(label.clone()).filter(|label| !label.is_empty());
        let rate = |samples: &Samples| samples.recent().filter(|_| !samples.has_ended(end));
        let last_at =
            self.brokers.values().map(|(averages, _)| averages.last_at()).fold(0.0, f64::max);
        let brokers = self.brokers.iter().filter_map(|(&broker, (averages, max))| {
            Some(BrokerLatency {
                broker,
                avg_ms: Millis(averages.quantile(0.5)?),
                low_ms: Millis(averages.quantile(0.25)?),
                high_ms: Millis(averages.quantile(0.75)?),
                recent_ms: Millis(averages.recent()?),
                max_ms: max.map(Millis),
                samples: averages.count(),
                has_ended: averages.has_ended(last_at),
                is_stale: averages.has_ended(end) || averages.is_frozen(),
            })
        });
        let topic_rates = self.topic_rates.iter();
        FleetClient {
            name: String::new(),
            client_id: identity.client_id.clone(),
            instance_id: given(&identity.instance_id),
            software: given(&identity.software),
            version: given(&identity.version),
            role: if self.is_share_consumer { ClientRole::ShareConsumer } else { identity.role },
            groups: self.groups.clone(),
            latency_ms: self.latency.quantile(0.5).map(Millis),
            brokers: brokers.collect(),
            is_throttled: self.is_throttled,
            max_lag: self.lag.map(|(_, lag)| lag as u64),
            records_per_s: rate(&self.rate),
            has_ended: self.rate.has_ended(end),
            topic_records_per_s: topic_rates
                .filter_map(|(topic, samples)| Some((topic.clone(), rate(samples)?)))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(store: &mut Store, name: &str, labels: &[(&str, &str)], values: &[(f64, f64)]) -> bool {
        let mut parsed = Labels::default();
        labels.iter().for_each(|(key, value)| parsed.set(key, value));
        store.add(MetricName::parse(&format!("org.apache.kafka.{name}")).unwrap(), &parsed, values)
    }

    #[test]
    fn a_client_counts_once_whatever_it_reports() {
        let mut store = Store::default();
        for name in ["consumer.poll.idle.ratio.avg", "consumer.share.fetch.total", "stream.state"] {
            add(&mut store, name, &[("clientId", "worker")], &[]);
            add(&mut store, name, &[("clientid", "worker"), ("group_id", "jobs")], &[]);
        }
        for instance in ["a", "b"] {
            let labels = [("client_id", "api"), ("client_instance_id", instance)];
            add(&mut store, "producer.connection.count", &labels, &[]);
        }
        let (clients, _) = store.finish(Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
        assert_eq!(
            Vec::from_iter(clients.iter().map(|client| (&*client.name, client.role))),
            [
                ("api (a)", ClientRole::Producer),
                ("api (b)", ClientRole::Producer),
                ("worker", ClientRole::ShareConsumer)
            ]
        );
    }

    #[test]
    fn an_idle_broker_has_no_latency_and_the_lag_is_the_newest() {
        let mut store = Store::default();
        let latency = "producer.node.request.latency.avg";
        let idle = [(1.0, 0.0), (2.0, f64::NAN), (3.0, f64::INFINITY), (4.0, -1.0)];
        add(&mut store, latency, &[("client_id", "a"), ("node_id", "1")], &idle);
        add(
            &mut store,
            latency,
            &[("client_id", "a"), ("node_id", "2")],
            &[(1.0, 0.0), (2.0, 7.0)],
        );
        for values in [[(1.0, 900.0), (2.0, 5.0)], [(1.0, 0.0), (2.0, 40.0)]] {
            add(&mut store, "consumer.fetch.manager.records.lag", &[("client_id", "b")], &values);
        }
        let (clients, _) = store.finish(Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
        let [only] = clients[0].brokers[..] else { panic!("{clients:?}") };
        assert_eq!((only.broker, only.avg_ms, only.samples), (BrokerId(2), Millis(7.0), 1));
        assert_eq!(clients[1].max_lag, Some(40));
    }

    #[test]
    fn past_the_limit_known_clients_are_still_taken() {
        let mut store = Store::default();
        let mut add_client =
            |n: usize| add(&mut store, "producer.x", &[("client_id", &n.to_string())], &[]);
        assert!((0..MAX_CLIENTS).all(&mut add_client));
        assert_eq!([add_client(MAX_CLIENTS), add_client(0)], [false, true]);
        assert!(store.intake.is_incomplete());
    }
}
