//! Each broker's leaders, and the settings and versions in which the brokers differ.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::ApiKey;

use crate::kafka::cluster::Introduction;
use crate::model::{BrokerId, Profile, Topology};

/// The beginnings of the settings that bear on speed. None holds a secret, a path or an address.
const TUNING: [&str; 16] = [
    "background.threads",
    "compression.",
    "fetch.max.bytes",
    "inter.broker.protocol.version",
    "log.cleaner.",
    "log.flush.",
    "log.index.",
    "log.message.format.version",
    "log.preallocate",
    "log.segment.bytes",
    "num.io.threads",
    "num.network.threads",
    "num.replica.fetchers",
    "queued.",
    "replica.fetch.",
    "socket.",
];

pub fn bears_on_speed(setting: &str) -> bool {
    TUNING.iter().any(|start| setting.starts_with(start))
}

/// One for each of `brokers`. Those that have not `told` their settings or versions differ in none.
pub fn of(
    brokers: &BTreeSet<BrokerId>,
    told: &BTreeMap<BrokerId, Introduction>,
    topology: &Topology,
) -> BTreeMap<BrokerId, Profile> {
    let mut settings = differing(told.values().map(|it| &it.settings));
    settings.retain(|key| bears_on_speed(key));
    let requests = differing(told.values().map(|it| &it.versions));
    let profile = |told: &Introduction| {
        let setting = |key: &&String| Some(((*key).clone(), told.settings.get(*key)?.clone()));
        let version = |&&key: &&i16| {
            let name = ApiKey::try_from(key).map_or(format!("key {key}"), |api| format!("{api:?}"));
            (!told.versions.is_empty()).then(|| (name, *told.versions.get(&key).unwrap_or(&-1)))
        };
        Profile {
            send_buffer: told
                .settings
                .get("socket.send.buffer.bytes")
                .and_then(|it| it.parse().ok()),
            settings: settings.iter().filter_map(setting).collect(),
            request_versions: requests.iter().filter_map(version).collect(),
            ..Profile::default()
        }
    };
    let mut all = BTreeMap::from_iter(
        brokers.iter().map(|&id| (id, told.get(&id).map(profile).unwrap_or_default())),
    );
    for leader in topology.partitions().filter_map(|(_, partition)| partition.leader) {
        all.entry(leader).and_modify(|profile| profile.leaders += 1);
    }
    all
}

/// The keys whose values are not the same in all maps that have any.
fn differing<'a, K: Ord, V: PartialEq + 'a>(
    maps: impl Iterator<Item = &'a BTreeMap<K, V>> + Clone,
) -> BTreeSet<&'a K> {
    let maps = maps.filter(|map| !map.is_empty());
    let mut keys = BTreeSet::from_iter(maps.clone().flat_map(BTreeMap::keys));
    keys.retain(|key| {
        let mut values = maps.clone().map(|map| map.get(key));
        values.next().is_some_and(|first| values.any(|value| value != first))
    });
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_and_bears_on_speed_is_kept() {
        let told = |id: i32, threads: &str, fetch| {
            let settings = [
                ("num.io.threads", threads),
                ("socket.send.buffer.bytes", "102400"),
                ("advertised.listeners", &id.to_string()),
            ]
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
            let versions = [(1, fetch), (3, 12)].into();
            (
                BrokerId(id),
                Introduction { settings: settings.into(), versions, ..Default::default() },
            )
        };
        let topology = Topology::example(3, 4, 1);
        let brokers = topology.brokers.keys().copied().collect();
        let all = of(&brokers, &[told(1, "8", 17), told(2, "2", 16)].into(), &topology);
        let expected = Profile {
            leaders: 1,
            send_buffer: Some(102_400),
            settings: [("num.io.threads".into(), "2".into())].into(),
            request_versions: [("Fetch".into(), 16)].into(),
            ..Profile::default()
        };
        assert_eq!(all[&BrokerId(2)], expected);
        assert_eq!(all[&BrokerId(3)], Profile { leaders: 1, ..Profile::default() });
    }
}
