//! The commands that would move a faulty broker's leadership away.

use serde::Serialize;

use super::page::{Block, Page};
use crate::model::text::{self, shell_word};
use crate::model::{CommandLine, LeaderMove, ReplicaOrder, RunSettings};

const FILE: &str = "move-leaders.json";

/// What both of Kafka's tools read.
#[derive(Serialize)]
struct Reassignment<'a> {
    version: u32,
    partitions: &'a [ReplicaOrder],
}

pub fn commands(plan: &LeaderMove, settings: &RunSettings) -> Vec<String> {
    if plan.partitions.is_empty() {
        return Vec::new();
    }
    let json = serde_json::to_string(&Reassignment { version: 1, partitions: &plan.partitions })
        .expect("it has no map");
    let write = match json.len() > CommandLine::MAX_SHOWN_BYTES {
        true => {
            format!("jq '{{version: 1, partitions: .leader_move.partitions}}' result.json > {FILE}")
        }
        false => format!("echo {} > {FILE}", shell_word(&json)),
    };
    let cluster = format!("--bootstrap-server {}", shell_word(&settings.bootstrap_server));
    vec![
        write,
        // Without --additional it refuses while any other partition is being reassigned.
        format!(
            "kafka-reassign-partitions.sh {cluster} --reassignment-json-file {FILE} --execute --additional"
        ),
        format!(
            "kafka-leader-election.sh {cluster} --election-type preferred --path-to-json-file {FILE}"
        ),
    ]
}

pub fn show(page: &mut Page, plan: &LeaderMove) {
    let brokers = text::named("broker", &plan.brokers);
    if !plan.staying.is_empty() {
        page.prose(format!(
            "The leadership of {} cannot leave {brokers} now: no other replica is in sync, a replica is on a broker that is down, or a reassignment may be under way.",
            text::named("partition", &plan.staying)
        ));
    }
    let Some(write) = plan.commands.first() else { return };
    let first = if write.starts_with("jq") {
        "save a diagnosis with --output result.json, and "
    } else {
        ""
    };
    let lead = format!(
        "To move the leadership of {} from {brokers} to replicas in sync, {first}run these. They move no data, and \
         the second prints how to undo it. With a login, add --command-config and --admin.config. Consumers that \
         read from followers (client.rack) do not move with the leader.",
        text::counted(plan.partitions.len() as u64, "partition")
    );
    page.blocks.push(Block::Script(lead, plan.commands.clone()));
}
