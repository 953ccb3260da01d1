//! Adds up the clients by software, and by share group.

use std::collections::{BTreeMap, BTreeSet};

use super::Version;
use crate::model::{ClientRole, Fleet, FleetClient, ShareGroupRates, SoftwareVersion, topic_label};

/// By software, with its oldest version first.
pub fn inventory(clients: &[FleetClient]) -> Vec<SoftwareVersion> {
    let mut rows = BTreeMap::new();
    for client in clients {
        let key = (&client.software, Version::of(client), &client.version);
        let row = rows.entry(key).or_insert_with(|| SoftwareVersion {
            software: client.software.clone(),
            version: client.version.clone(),
            clients: 0,
            client_ids: BTreeSet::new(),
            groups: BTreeSet::new(),
        });
        row.clients += 1;
        row.client_ids.insert(client.client_id.clone());
        row.groups.extend(client.groups.iter().cloned());
    }
    rows.into_values().collect()
}

/// `topics` holds those of the groups for which they are known.
pub fn share_groups(
    fleet: &Fleet,
    topics: &BTreeMap<String, BTreeSet<String>>,
) -> Vec<ShareGroupRates> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for client in fleet.with_role(ClientRole::ShareConsumer) {
        groups.entry(client.groups.first()).or_default().push(client);
    }
    let producers = || fleet.with_role(ClientRole::Producer);
    let to_all = sum(producers().filter_map(|producer| producer.records_per_s));
    let to_topics = |topics: &BTreeSet<String>| {
        let labels = BTreeSet::from_iter(topics.iter().map(|topic| topic_label(topic)));
        let rates = producers().flat_map(|producer| &producer.topic_records_per_s);
        sum(rates.filter(|(topic, _)| labels.contains(*topic)).map(|(_, rate)| *rate))
    };
    let row = |(group, members): (Option<&String>, Vec<&FleetClient>)| {
        let topics = group.and_then(|group| topics.get(group));
        ShareGroupRates {
            group: group.cloned(),
            members: members.iter().filter(|member| !member.has_ended).count() as u64,
            consumed_per_s: sum(members.iter().filter_map(|member| member.records_per_s)),
            produced_per_s: topics.map_or(to_all, to_topics),
            topics: topics.cloned(),
        }
    };
    groups.into_iter().map(row).collect()
}

/// `None` if no client reports a rate, which is not a rate of zero.
fn sum(rates: impl Iterator<Item = f64>) -> Option<f64> {
    rates.reduce(|a, b| a + b)
}
