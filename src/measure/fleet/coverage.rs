//! For which part of the time each broker has a latency from any producer.

use std::collections::{BTreeMap, BTreeSet};

use super::samples::DEFAULT_INTERVAL_S;
use crate::model::BrokerId;

const MAX_BROKERS: usize = 10_000;
const MINUTE_S: f64 = 60.0;
/// A client may put its first push off by half an interval, and the minutes are rounded.
const MAX_SILENCE_S: f64 = 1.5 * DEFAULT_INTERVAL_S + MINUTE_S;

/// The minutes of Unix time that have a value, for each broker that a series names.
#[derive(Default)]
pub struct Coverage(BTreeMap<BrokerId, BTreeSet<i64>>);

impl Coverage {
    pub fn add(&mut self, broker: BrokerId, times: impl Iterator<Item = f64>) {
        if self.0.len() < MAX_BROKERS || self.0.contains_key(&broker) {
            self.0.entry(broker).or_default().extend(times.map(|at| (at / MINUTE_S) as i64));
        }
    }

    /// The brokers that have no value at all, or none for a long part of the time.
    pub fn uncovered(&self, from: f64, to: f64) -> BTreeSet<BrokerId> {
        let has_hole = |minutes: &BTreeSet<i64>| {
            let times =
                || minutes.iter().map(|&minute| (minute as f64 * MINUTE_S).max(from).min(to));
            let mut spans = [from].into_iter().chain(times()).zip(times().chain([to]));
            minutes.is_empty() || spans.any(|(start, end)| end - start > MAX_SILENCE_S)
        };
        self.0.iter().filter(|(_, minutes)| has_hole(minutes)).map(|(&id, _)| id).collect()
    }
}
