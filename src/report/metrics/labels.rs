//! The labels that series carry.

/// A label's name in Prometheus, and its name in OpenTelemetry.
pub type Label = (&'static str, &'static str);

/// Labels with their values.
pub type Labels = Vec<(Label, String)>;

pub const CLUSTER: Label = ("cluster_id", "kafka.cluster.id");
pub const BROKER: Label = ("broker", "kafka.broker.id");
pub const TOPIC: Label = ("topic", "messaging.destination.name");
pub const PARTITION: Label = ("partition", "messaging.destination.partition.id");
pub const GROUP: Label = ("group", "messaging.consumer.group.name");
pub const CLIENT: Label = ("client_id", "messaging.client.id");
pub const COMMAND: Label = ("command", "fetchscope.command");
pub const SUBJECT: Label = ("subject", "fetchscope.subject");
pub const STATUS: Label = ("status", "fetchscope.status");
pub const CAUSE: Label = ("cause", "fetchscope.cause");
pub const TREND: Label = ("trend", "fetchscope.trend");

/// `labels`, followed by `more`.
pub fn with(labels: &Labels, more: impl IntoIterator<Item = (Label, String)>) -> Labels {
    labels.iter().cloned().chain(more).collect()
}
