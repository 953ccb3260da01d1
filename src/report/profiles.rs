//! Each broker's load, and the settings and versions in which it differs from most.

use std::collections::BTreeMap;

use super::page::{Block, Grid, Page, optional, or_missing};
use crate::model::text;
use crate::model::{BatchCount, BrokerId, BrokerRow, ProbeResults, Profile};

/// The rest are in the JSON.
const MAX_DIFFERENCES: usize = 10;

pub fn add(page: &mut Page, probes: &ProbeResults, shown: &[&BrokerRow]) {
    let all = probes.broker_stats.iter().filter_map(|it| Some((it.broker, it.profile.as_ref()?)));
    let all = BTreeMap::from_iter(all);
    let header = ["broker", "leaders", "writes/s", "as leader", "KiB/batch", "records/batch"];
    let mut grid = Grid::new(&header, 0..0);
    for (id, profile) in shown.iter().filter_map(|row| all.get_key_value(&row.broker.id)) {
        let BatchCount { batches, records, bytes } = profile.batches;
        let mean = |sum: f64| optional((batches > 0).then(|| sum / batches as f64));
        let rate = |rate: Option<f64>| or_missing(rate.map(|rate| text::count(rate as u64)));
        let cells = [
            id.to_string(),
            text::count(profile.leaders.into()),
            rate(profile.writes_per_s),
            rate(profile.led_writes_per_s),
            mean(bytes as f64 / 1024.0),
            mean(records as f64),
        ];
        grid.row(false, cells);
    }
    page.table("Load, on the chosen topics", grid);
    let differences = differences(&all);
    page.blocks
        .extend((!differences.is_empty()).then_some(Block::List("Brokers differ", differences)));
}

fn differences(all: &BTreeMap<BrokerId, &Profile>) -> Vec<String> {
    let mut settings = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    let mut releases = BTreeMap::<_, Vec<_>>::new();
    for (&id, profile) in all {
        for (key, value) in &profile.settings {
            settings.entry(key).or_default().entry(value).or_default().push(id);
        }
        if !profile.request_versions.is_empty() {
            releases.entry(&profile.request_versions).or_default().push(id);
        }
    }
    let setting = |(key, values): (&String, BTreeMap<&String, Vec<BrokerId>>)| {
        let values =
            values.iter().map(|(value, ids)| format!("{value} on {}", text::named("broker", ids)));
        format!("{key} is {}", Vec::from_iter(values).join(", and "))
    };
    let newest = releases
        .iter()
        .max_by_key(|(versions, _)| versions.values().map(|&it| i32::from(it)).sum::<i32>());
    let release = newest.filter(|_| releases.len() > 1).map(|(_, ids)| {
        format!(
            "newer versions of requests, as in a later release, are on {}",
            text::named("broker", ids)
        )
    });
    release.into_iter().chain(settings.into_iter().map(setting)).take(MAX_DIFFERENCES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_and_a_release_that_differ_are_named_with_their_brokers() {
        let profile = |threads: &str, fetch| Profile {
            settings: [("num.io.threads".into(), threads.into())].into(),
            request_versions: [("Fetch".into(), fetch)].into(),
            ..Profile::default()
        };
        let profiles = [profile("8", 16), profile("2", 16), profile("8", 17)];
        let expected = [
            "newer versions of requests, as in a later release, are on broker 3",
            "num.io.threads is 2 on broker 2, and 8 on brokers 1 and 3",
        ];
        assert_eq!(differences(&(1..).map(BrokerId).zip(&profiles).collect()), expected);
    }
}
