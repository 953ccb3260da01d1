//! Reproducible record values, and the placement of a new topic's replicas. No I/O.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::model::{Broker, BrokerId};

#[derive(Debug, Clone)]
pub struct RecordSpec {
    pub bytes: RangeInclusive<usize>,
    /// The fraction of each record that compression can remove.
    pub compressibility: f64,
    pub seed: u64,
}

impl RecordSpec {
    /// The value at one offset, which depends on nothing else.
    pub fn record(&self, partition: i32, offset: i64, value: &mut Vec<u8>) {
        let mix = |a: u64, b: u64| fastrand::Rng::with_seed(a).u64(..) ^ b;
        let mut random =
            fastrand::Rng::with_seed(mix(mix(mix(self.seed, partition as u64), offset as u64), 0));
        let size = random.usize(self.bytes.clone());
        value.clear();
        value.resize(size, b'.');
        random.fill(&mut value[..(size as f64 * (1.0 - self.compressibility)).round() as usize]);
    }
}

/// Spreads leaders round-robin over the brokers, and each partition's replicas across racks.
pub fn layout(brokers: &[&Broker], partitions: usize, replicas: usize) -> Vec<Vec<BrokerId>> {
    let mut in_rack = BTreeMap::<_, usize>::new();
    let mut ring: Vec<_> = brokers
        .iter()
        .map(|broker| {
            let place = in_rack.entry(&broker.rack).or_default();
            *place += 1;
            (*place, &broker.rack, broker.id)
        })
        .collect();
    ring.sort();
    (0..partitions).map(|p| (0..replicas).map(|r| ring[(p + r) % ring.len()].2).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Topology;

    fn records(record_spec: &RecordSpec, partition: i32) -> Vec<Vec<u8>> {
        let record = |offset| {
            let mut value = Vec::new();
            record_spec.record(partition, offset, &mut value);
            value
        };
        (0..200).map(record).collect()
    }

    #[test]
    fn data_repeats_with_its_seed_and_compresses_as_asked() {
        let record_spec = RecordSpec { bytes: 500..=1500, compressibility: 0.75, seed: 1 };
        let data = records(&record_spec, 0);
        assert!(data == records(&record_spec, 0) && data != records(&record_spec, 1));
        assert!(data != records(&RecordSpec { seed: 2, ..record_spec }, 0));
        assert!(data.iter().all(|value| (500..=1500).contains(&value.len())));
        let share = zstd::encode_all(&data.concat()[..], 1).unwrap().len() as f64
            / data.concat().len() as f64;
        assert!((0.24..0.3).contains(&share), "{share}");
    }

    #[test]
    fn leaders_are_even_and_replicas_span_racks() {
        let mut topology = Topology::example(6, 0, 1);
        topology.brokers.values_mut().for_each(|b| b.rack = Some(((b.id.0 - 1) / 2).to_string()));
        let layout = layout(&topology.brokers.values().collect::<Vec<_>>(), 12, 3);
        for id in topology.brokers.keys() {
            assert_eq!(layout.iter().filter(|replicas| replicas[0] == *id).count(), 2);
        }
        assert!(
            layout
                .iter()
                .all(|replicas| replicas.iter().map(|id| (id.0 - 1) / 2).sum::<i32>() == 3)
        );
    }
}
