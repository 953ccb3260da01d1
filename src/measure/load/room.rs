//! How much more may be written to each broker's disks.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ScratchOptions;
use crate::kafka::cluster::Cluster;
use crate::model::error::{Result, failed, usage};
use crate::model::{BrokerId, LogDir, TopicPartition};
use crate::system::clock::Instant;

/// No disk is filled beyond this share.
const FULLEST: f64 = 0.8;
/// Others write too.
const MAX_AGE: Duration = Duration::from_secs(5);
/// So many times the next bytes must fit, since writes go on while the disks are looked up.
const MARGIN: u64 = 4;

#[derive(Clone)]
pub struct Room {
    /// Of the brokers that tell.
    free: BTreeMap<BrokerId, u64>,
    looked_up: Option<Instant>,
    written: BTreeMap<BrokerId, u64>,
    max_bytes: u64,
    hosts: u64,
}

/// Of each broker's fullest directory, among those with chosen partitions if it has any.
fn free_bytes(dirs: &[LogDir]) -> BTreeMap<BrokerId, u64> {
    let of_broker = |own: &[LogDir]| {
        let is_placed = own.iter().any(|dir| !dir.partitions.is_empty());
        let used = own.iter().filter(|it| !it.has_failed && it.partitions.is_empty() != is_placed);
        let free =
            |dir: &LogDir| Some(((FULLEST - dir.used_share?) * dir.total_bytes? as f64) as u64);
        Some((own[0].broker, used.map(free).min()??))
    };
    dirs.chunk_by(|a, b| a.broker == b.broker).filter_map(of_broker).collect()
}

impl Room {
    /// Fails if a broker has none, or if nothing bounds what it would get.
    pub fn look_up(
        cluster: &mut Cluster,
        brokers: &[BrokerId],
        options: &ScratchOptions,
    ) -> Result<Self> {
        let asked = BTreeMap::from_iter(brokers.iter().map(|&id| (id, Vec::new())));
        let free = free_bytes(&cluster.log_dirs(asked.clone())?);
        for id in asked.keys() {
            match free.get(id) {
                Some(0) => {
                    return Err(failed!(
                        "a disk of broker {id} is 80% full, and nothing is written to it; free some space"
                    ));
                }
                None if options.max_bytes.is_none() => {
                    return Err(usage!(
                        "broker {id} does not tell how full its disks are, which takes Kafka 3.3 and \
                         Describe on the cluster; say with --max-bytes how much it may be sent"
                    ));
                }
                _ => {}
            }
        }
        Ok(Self {
            free,
            looked_up: None,
            written: BTreeMap::new(),
            max_bytes: options.max_bytes.unwrap_or(u64::MAX),
            hosts: options.hosts.into(),
        })
    }

    /// The most that any broker could get.
    pub fn most(&self) -> u64 {
        self.free.values().copied().max().unwrap_or(u64::MAX).min(self.max_bytes)
    }

    /// Has the disks looked up before the next write.
    pub fn expire(&mut self) {
        self.looked_up = None;
    }

    pub fn reserve(
        &mut self,
        cluster: &mut Cluster,
        topic: &str,
        brokers: &[BrokerId],
        bytes: u64,
    ) -> bool {
        if self.looked_up.is_none_or(|at| at.elapsed() >= MAX_AGE) && !self.free.is_empty() {
            let numbers = cluster.topology().topics.get(topic).map_or(0, |it| it.partitions.len());
            let ids = Vec::from_iter((0..numbers as i32).map(|it| TopicPartition::new(topic, it)));
            let held = brokers.iter().map(|&broker| (broker, Vec::from_iter(&ids))).collect();
            // For a broker that does not respond, our own count stands.
            self.free.extend(free_bytes(&cluster.log_dirs(held).unwrap_or_default()));
            self.looked_up = Some(Instant::now());
        }
        self.take(brokers, bytes)
    }

    fn take(&mut self, brokers: &[BrokerId], bytes: u64) -> bool {
        let of_all_hosts = bytes.saturating_mul(self.hosts);
        let fits = |id: &BrokerId| {
            self.written.get(id).unwrap_or(&0).saturating_add(of_all_hosts) <= self.max_bytes
                && self.free.get(id).is_none_or(|&free| free / MARGIN >= of_all_hosts)
        };
        if !brokers.iter().all(fits) {
            return false;
        }
        for &id in brokers {
            *self.written.entry(id).or_default() += of_all_hosts;
            self.free.entry(id).and_modify(|free| *free -= of_all_hosts);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_end_before_the_fullest_used_disk_is_at_80_percent() {
        let dir = |broker, used_share, partitions| LogDir {
            broker: BrokerId(broker),
            path: String::new(),
            has_failed: false,
            used_share,
            total_bytes: Some(10_000),
            partitions: vec![TopicPartition::new("t", 0); partitions],
        };
        let free = free_bytes(&[
            dir(1, Some(0.95), 0),
            dir(1, Some(0.5), 1),
            dir(1, Some(0.7), 1),
            dir(2, Some(0.1), 0),
            dir(2, Some(0.9), 0),
            dir(3, None, 1),
        ]);
        assert_eq!(free, [(BrokerId(1), 1000), (BrokerId(2), 0)].into());
        let mut room =
            Room { free, looked_up: None, written: BTreeMap::new(), max_bytes: 5000, hosts: 2 };
        let mut granted = |id| (0..).take_while(|_| room.take(&[BrokerId(id)], 50)).count() * 100;
        assert_eq!([1, 2, 3].map(&mut granted), [700, 0, 5000]);
    }
}
