//! The settings of the steps that write, from the keys of a scenario file.

use std::time::Duration;

use super::file::Keys;
use crate::model::Workload;

/// Under a broker's default `message.max.bytes`, with room for each record's header.
const MAX_BATCH_BYTES: u64 = 768 << 10;
/// Each takes a thread and a connection.
const MAX_LANES: u32 = 512;

#[derive(Debug, Clone, PartialEq)]
pub struct LoadStep {
    /// Its replicas are cut to the number of brokers, unless the file sets them.
    pub workload: Workload,
    pub has_own_replicas: bool,
    pub budget: Duration,
    /// These in turn, in place of a search.
    pub rates: Vec<u64>,
    pub max_rate: Option<u64>,
    /// Of each try, or each of `rates`.
    pub duration: Duration,
    pub hold: Duration,
    pub warmup: Duration,
    pub has_replay: bool,
    pub replay_rate: Option<u64>,
    pub target_rate: Option<u64>,
}

/// The first key in `keys` that only a step which writes takes.
pub fn first_key(keys: &Keys) -> Option<&'static str> {
    let all = [
        ("producers", keys.producers.is_some()),
        ("readers", keys.readers.is_some()),
        ("replicas", keys.replicas.is_some()),
        ("record_size", keys.record_size.is_some()),
        ("batch_size", keys.batch_size.is_some()),
        ("linger", keys.linger.is_some()),
        ("compressibility", keys.compressibility.is_some()),
        ("compression", keys.compression.is_some()),
        ("acks", keys.acks.is_some()),
        ("replay", keys.replay.is_some()),
        ("replay_rate", keys.replay_rate.is_some()),
        ("hold", keys.hold.is_some()),
        ("target_rate", keys.target_rate.is_some()),
    ];
    all.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key)
}

impl LoadStep {
    pub fn of(keys: &Keys) -> Result<Self, String> {
        let usual = Workload::default();
        let size = |key: &Option<super::file::Size>, usual: u32| {
            key.as_ref().map_or(usual.into(), |it| it.0)
        };
        let record_bytes = size(&keys.record_size, usual.record_bytes);
        let batch_bytes = size(&keys.batch_size, usual.batch_bytes);
        if !(Workload::MIN_RECORD_BYTES.into()..=MAX_BATCH_BYTES).contains(&record_bytes) {
            return Err("record_size must be from 32 bytes to 768KiB".into());
        } else if batch_bytes > MAX_BATCH_BYTES {
            return Err("batch_size can be at most 768KiB".into());
        }
        let workload = Workload {
            producers: keys.producers.as_ref().map_or(usual.producers, |lanes| lanes.0),
            readers: keys.readers.map_or(usual.readers, u32::from),
            replicas: keys.replicas.map_or(usual.replicas, |replicas| replicas.get()),
            record_bytes: record_bytes as u32,
            batch_bytes: batch_bytes as u32,
            linger_ms: keys.linger.map_or(usual.linger_ms, |time| time.0.into()),
            compressibility: keys.compressibility.as_ref().map_or(usual.compressibility, |it| it.0),
            compression: keys.compression.unwrap_or(usual.compression),
            acks: keys.acks.as_ref().map_or(usual.acks, |acks| acks.0),
        };
        let rates = Vec::from_iter(keys.rate.iter().flat_map(|rates| &rates.0).map(|rate| rate.0));
        let time = |key: Option<super::file::Time>, usual| {
            key.map_or(Duration::from_secs(usual), |it| it.0)
        };
        let step = Self {
            workload,
            has_own_replicas: keys.replicas.is_some(),
            budget: keys
                .latency_budget
                .ok_or("a step that writes needs a latency_budget, such as \"100ms\"")?
                .0,
            max_rate: keys.max_rate.map(|rate| rate.0),
            duration: time(keys.duration, if rates.is_empty() { 2 } else { 10 }),
            hold: time(keys.hold, 10),
            warmup: time(keys.warmup, 2),
            has_replay: keys.replay.unwrap_or(false),
            replay_rate: keys.replay_rate.map(|rate| rate.0),
            target_rate: keys.target_rate.map(|rate| rate.0),
            rates,
        };
        let mistakes = [
            (
                workload.producers * (1 + workload.readers) > MAX_LANES,
                "producers and their readers can take at most 512 connections; lower either",
            ),
            (
                step.duration.min(step.hold) < Duration::from_millis(500),
                "duration and hold must be at least 500ms",
            ),
            (workload.linger_ms >= step.budget.into(), "linger must be under latency_budget"),
            (!step.rates.is_sorted(), "give the rates from the lowest to the highest"),
            (step.replay_rate.is_some() && !step.has_replay, "replay_rate needs replay = true"),
        ];
        mistakes.iter().find(|(made, _)| *made).map_or(Ok(step), |(_, why)| Err((*why).into()))
    }

    /// Has it take no more than `cap` bytes per second, in writes or in a replay.
    pub fn cap(&mut self, cap: u64) {
        let lower = |rate: Option<u64>| Some(rate.map_or(cap, |rate| rate.min(cap)));
        self.max_rate = lower(self.max_rate);
        self.replay_rate = lower(self.replay_rate);
    }

    /// Whether it writes more and more, until the broker falls behind.
    pub fn saturates(&self) -> bool {
        self.max_rate.is_none() && self.rates.is_empty()
    }

    /// `None` if nothing bounds it.
    pub fn highest_rate(&self) -> Option<u64> {
        self.rates.last().copied().or(self.max_rate)
    }

    /// Its set rates, under its cap.
    pub fn capped_rates(&self) -> Vec<u64> {
        let mut rates =
            Vec::from_iter(self.rates.iter().map(|&it| it.min(self.max_rate.unwrap_or(it))));
        rates.dedup();
        rates
    }
}
