//! The tables and the chart of `fleet`.

use std::collections::BTreeSet;

use crate::model::text::{self, count};
use crate::model::{BrokerId, CheckOutcome, ClientRole, Fleet, FleetClient, Millis};
use crate::report::page::{Chart, Grid, MISSING, Page, Shown, optional, or_missing};

/// The columns of brokers in the table of producers.
const MAX_BROKERS: usize = 8;

pub fn add(page: &mut Page, fleet: &Fleet) {
    inventory(page, fleet);
    producers(page, fleet);
    consumers(page, fleet);
    share_groups(page, fleet);
}

fn list_or_missing(names: &BTreeSet<String>) -> String {
    if names.is_empty() { MISSING.into() } else { text::list(names) }
}

fn inventory(page: &mut Page, fleet: &Fleet) {
    let too_old = BTreeSet::from_iter(fleet.version_gate.iter().flat_map(|gate| &gate.too_old));
    let old_clients = fleet.clients.iter().filter(|client| too_old.contains(&client.name));
    let old_versions = BTreeSet::from_iter(old_clients.map(|old| (&old.software, &old.version)));
    let rows = fleet.inventory.iter();
    let rows = rows.map(|row| (old_versions.contains(&(&row.software, &row.version)), row));
    let shown = Shown::worst(rows, |(is_old, row)| (*is_old, row.clients));
    let mut grid = Grid::new(&["software", "version", "client ids", "groups", "clients"], 0..4)
        .dropping(&["groups"]);
    for (is_old, row) in &shown.rows {
        let cells = [
            or_missing(row.software.as_ref()),
            or_missing(row.version.as_ref()),
            list_or_missing(&row.client_ids),
            list_or_missing(&row.groups),
            count(row.clients),
        ];
        grid.row(*is_old, cells);
    }
    page.table(shown.heading("versions", "of client software", "csv"), grid);
}

/// The brokers to show: first those that stand out, in the order of their ids.
fn shown_brokers(fleet: &Fleet) -> (Vec<BrokerId>, usize) {
    let checks = fleet.verdict.checks.iter();
    let open =
        checks.filter(|c| matches!(c.outcome, CheckOutcome::Proven | CheckOutcome::Doubtful));
    let paths = fleet.verdict.findings.iter().filter_map(|finding| finding.path.as_ref()?.broker);
    let first = BTreeSet::from_iter(open.map(|check| check.broker).chain(paths));
    let latencies = fleet.clients.iter().flat_map(|client| &client.brokers);
    let mut brokers = Vec::from_iter(BTreeSet::from_iter(latencies.map(|latency| latency.broker)));
    let all = brokers.len();
    brokers.sort_by_key(|id| !first.contains(id));
    brokers.truncate(MAX_BROKERS);
    brokers.sort();
    (brokers, all)
}

fn producers(page: &mut Page, fleet: &Fleet) {
    let paths = fleet.verdict.findings.iter().filter_map(|finding| finding.path.as_ref());
    let named = BTreeSet::from_iter(paths.map(|path| &path.client));
    let slowest =
        |client: &FleetClient| client.brokers.iter().map(|to| to.avg_ms).reduce(Millis::max);
    let shown = Shown::worst(fleet.with_role(ClientRole::Producer), |client| {
        (named.contains(&client.name), slowest(client))
    });
    let (brokers, all_brokers) = shown_brokers(fleet);
    let mut header = vec!["producer".to_owned()];
    header.extend(brokers.iter().map(|id| format!("broker {id}")));
    header.extend(["all brokers", "records/s"].map(String::from));
    let mut grid = Grid::new(&Vec::from_iter(header.iter().map(String::as_str)), 0..1);
    for client in &shown.rows {
        let to = |&id: &BrokerId| optional(client.latency_to(id).map(|latency| latency.avg_ms));
        let cells = [client.name.clone()].into_iter().chain(brokers.iter().map(to));
        let totals = [optional(client.latency_ms), optional(client.records_per_s)];
        grid.row(named.contains(&client.name), cells.chain(totals));
    }
    let mut note = "average request times in ms".to_owned();
    if all_brokers > brokers.len() {
        note += &format!(", to {} of {all_brokers} brokers", brokers.len());
    }
    page.table(shown.heading("producers", &note, "csv"), grid);

    let heat_row = |client: &&FleetClient| {
        let cell = |&id: &BrokerId| Some((format!("broker {id}"), client.latency_to(id)?.avg_ms.0));
        let suspect = if named.contains(&client.name) { " (suspect)" } else { "" };
        (format!("{}{suspect}", client.name), brokers.iter().filter_map(cell).collect())
    };
    page.charts.push(Chart::Heat {
        title: "Average request time of each producer to each broker".into(),
        rows: shown.rows.iter().map(heat_row).collect(),
    });
}

fn consumers(page: &mut Page, fleet: &Fleet) {
    let shown = Shown::worst(fleet.with_role(ClientRole::Consumer), |client| client.max_lag);
    let mut grid = Grid::new(&["consumer", "group", "lag"], 0..2);
    for client in &shown.rows {
        let lag = or_missing(client.max_lag.map(count));
        grid.row(false, [client.name.clone(), list_or_missing(&client.groups), lag]);
    }
    let note = "lag in records on the worst partition; librdkafka reports none";
    page.table(shown.heading("consumers", note, "csv"), grid);
}

fn share_groups(page: &mut Page, fleet: &Fleet) {
    let shown = Shown::worst(&fleet.share_groups, |group| group.consumed_per_s);
    let mut grid = Grid::new(&["group", "produced to", "members", "consumed", "produced"], 0..2);
    for group in &shown.rows {
        let cells = [
            or_missing(group.group.as_ref()),
            group.topics.as_ref().map_or("any topic".into(), text::list),
            count(group.members),
            optional(group.consumed_per_s),
            optional(group.produced_per_s),
        ];
        grid.row(false, cells);
    }
    let mut note = "records/s of the Java clients that report".to_owned();
    if fleet.cluster.is_none() {
        note += "; --bootstrap-server finds a group's topics";
    }
    page.table(shown.heading("share groups", &note, "json"), grid);
}
