//! Splits the first reads by log directory, since one slow disk of several may spare a broker's median.

use std::collections::BTreeMap;

use super::replicas::{Cost, FIRST_READ, first_read, samples};
use super::timings::{Sample, Timings};
use crate::model::{Broker, BrokerId, ProbeResults};

pub struct FirstReads<'a> {
    paths: BTreeMap<BrokerId, Vec<&'a str>>,
    /// The first holds each broker's first directory, and so on. A broker with fewer has all its reads there.
    timings: Vec<Timings>,
}

impl<'a> FirstReads<'a> {
    pub fn new(probes: &'a ProbeResults, brokers: &[&Broker]) -> Self {
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        let mut places = BTreeMap::new();
        for dir in probes
            .write_path
            .iter()
            .flat_map(|path| &path.log_dirs)
            .filter(|dir| !dir.partitions.is_empty())
        {
            let own = paths.entry(dir.broker).or_default();
            places.extend(dir.partitions.iter().map(|id| ((dir.broker, id), own.len())));
            own.push(dir.path.as_str());
        }
        paths.retain(|_, paths| paths.len() > 1);
        let timings = |place| {
            // A read keeps the cost of its data, although the other replicas may be in other places.
            let mut samples = samples(probes, Cost::OfData, first_read);
            samples.retain(|(round, Sample { broker, .. })| {
                let is_split = paths.get(broker).is_some_and(|paths| place < paths.len());
                !is_split || places.get(&(*broker, &round.id)) == Some(&place)
            });
            Timings::new(FIRST_READ, brokers, samples.into_iter().map(|(_, sample)| sample))
        };
        let timings = (0..paths.values().map(Vec::len).max().unwrap_or(0)).map(timings).collect();
        Self { paths, timings }
    }

    pub fn of(&self, id: BrokerId) -> impl Iterator<Item = &Timings> {
        self.timings.iter().take(self.paths.get(&id).map_or(0, Vec::len))
    }
}
