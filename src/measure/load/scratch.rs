//! The topic that a scenario writes to: it creates it, watches the disks under it, and deletes it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::room::Room;
use crate::kafka::cluster::{Cluster, NewTopic};
use crate::measure::diagnose::KEY;
use crate::measure::ownership::{self, ReaderWatch};
use crate::model::error::{Result, catch_panic, failed, usage};
use crate::model::{BrokerId, Isolation, Warning, WarningCode, text};
use crate::system::clock::Instant;
use crate::system::stop::Stop;

/// So that one which is left behind empties itself.
const RETENTION: Duration = Duration::from_secs(600);
/// A topic with a newer record may be that of a run which is still going on.
const IN_USE: Duration = Duration::from_secs(30);
/// It has no effect on a topic that is not compacted, so it can hold our mark.
const MARK_SETTING: &str = "delete.retention.ms";

#[derive(Debug, Clone)]
pub struct ScratchOptions {
    pub name: String,
    /// The most to write to one broker in one step.
    pub max_bytes: Option<u64>,
    /// The hosts that write at the same time.
    pub hosts: u32,
}

pub struct Scratch {
    /// Its requests go on after Ctrl-C.
    cluster: Cluster,
    name: String,
    /// Where the brokers tell it.
    id: Option<u128>,
    room: Room,
    pub(super) readers: ReaderWatch,
    /// Every record that was handed to a connection.
    pub(super) sent: std::sync::Arc<AtomicU64>,
}

impl ScratchOptions {
    /// Changes nothing. Returns whether the topic exists, which it may only if an earlier run left it.
    pub fn check(&self, cluster: &mut Cluster) -> Result<bool> {
        let name = &self.name;
        if name.starts_with("__") {
            return Err(usage!(
                "names that start with __ are for Kafka's own topics; give --scratch-topic another"
            ));
        } else if !cluster.has_topic(name)? {
            return ownership::require_unawaited_name(cluster, name).map(|()| false);
        }
        let exists = |why: &str| {
            usage!(
                "topic '{name}' exists, and {why}; give --scratch-topic a name that no topic has"
            )
        };
        let marks = cluster.topic_setting(MARK_SETTING, [name.clone()].into());
        if marks.get(name) != Some(&mark(cluster, name)) {
            return Err(exists("nothing proves that fetchscope left it"));
        }
        let logs = cluster.topic_bounds(name)?.into_iter().filter(|(_, log)| log.start < log.end);
        let last = Vec::from_iter(logs.map(|(id, log)| (id, log.end - 1..log.end)));
        if cluster.all_have_key(last.clone(), KEY)? != Ok(true) {
            return Err(exists("another program may have written to it"));
        }
        let newest = cluster.first_records(&last, Isolation::ReadUncommitted, 8 << 20)?;
        let since = (jiff::Timestamp::now() - IN_USE).as_millisecond();
        if newest.values().flatten().any(|record| record.timestamp_ms > Some(since)) {
            let why = format!("another run wrote to it in the last {}", text::duration(IN_USE));
            return Err(exists(&why));
        }
        ownership::require_unread_topic(cluster, name).map(|()| true)
    }

    /// Runs `work` while the topic exists, with the replicas of `layout`. Adds a warning if it
    /// could not be deleted.
    pub fn with<T>(
        &self,
        cluster: &mut Cluster,
        layout: &[Vec<BrokerId>],
        warnings: &mut Vec<Warning>,
        work: impl FnOnce(&mut Cluster, &mut Scratch) -> Result<T>,
    ) -> Result<T> {
        let mut scratch = self.create(cluster, layout)?;
        let done = catch_panic(|| {
            // The caller's may remember an earlier topic of this name.
            let mut cluster = Cluster::connect(cluster.settings(), cluster.stop())?;
            cluster.await_topic(&self.name, layout.len())?;
            scratch.id = cluster.topology().topics[&self.name].id;
            scratch.cluster.await_topic(&self.name, layout.len())?;
            work(&mut cluster, &mut scratch)
        });
        let left = scratch.delete().err().map(|why| {
            let message = format!(
                "topic '{}' is left in the cluster: {why}. Its records expire in {}; `kafka-topics \
                 --bootstrap-server BROKER --delete --topic {}` removes it",
                self.name,
                text::duration(RETENTION),
                text::shell_word(&self.name)
            );
            Warning::new(WarningCode::ScratchLeft, message)
        });
        warnings.extend(left);
        done.flatten()
    }

    fn create(&self, interruptible: &Cluster, layout: &[Vec<BrokerId>]) -> Result<Scratch> {
        let mut cluster = Cluster::connect(interruptible.settings(), &Stop::default())?;
        let name = &self.name;
        if self.check(&mut cluster)? {
            tracing::warn!("deleting topic '{name}', which an earlier run left");
            delete(&mut cluster, name)?;
        }
        let room = Room::look_up(&mut cluster, layout.iter().flatten().copied(), self)?;
        let settings = [
            ("cleanup.policy", "delete".into()),
            ("retention.ms", RETENTION.as_millis().to_string()),
            // A follower that falls behind must set off no alarm for partitions below their minimum.
            ("min.insync.replicas", "1".into()),
            (MARK_SETTING, mark(&cluster, name)),
        ];
        interruptible.stop().sleep(Duration::ZERO)?;
        cluster.create_topic(&NewTopic {
            name,
            layout,
            may_be_placed: false,
            settings: &settings,
        })?;
        let readers = ReaderWatch::new(cluster.settings(), name);
        Ok(Scratch {
            cluster,
            name: name.clone(),
            id: None,
            room,
            readers,
            sent: Default::default(),
        })
    }
}

impl Scratch {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether each of these brokers may be sent so many more bytes.
    pub(super) fn reserve(&mut self, brokers: &[BrokerId], bytes: u64) -> bool {
        self.room.reserve(&mut self.cluster, &self.name, brokers, bytes)
    }

    fn delete(&mut self) -> Result<()> {
        let Self { cluster, name, id, .. } = self;
        let start = Instant::now();
        // It may be so new that not every broker knows it.
        while !cluster.has_topic(name)? {
            if start.elapsed() > Duration::from_secs(3) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        if id.is_some() && cluster.topology().topics[name.as_str()].id != *id {
            return Err(failed!("somebody else has created it anew"));
        }
        // A partition whose leader is down can have got nothing from anybody since.
        let ids = Vec::from_iter(cluster.topology().partitions().map(|(id, _)| id));
        let logs: BTreeMap<_, _> = cluster.bounds(&ids, Isolation::ReadUncommitted)?;
        let held: i64 = logs.values().flatten().map(|log| log.end).sum();
        if held as u64 > self.sent.load(Relaxed) {
            return Err(failed!("it holds records that fetchscope did not send"));
        }
        delete(cluster, name)
    }
}

/// Also waits a little until it is gone, so that the name can be used again.
fn delete(cluster: &mut Cluster, name: &str) -> Result<()> {
    cluster.delete_topic(name)?;
    let start = Instant::now();
    while cluster.has_topic(name).unwrap_or(false) && start.elapsed() < Duration::from_secs(10) {
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// It depends on the cluster and the name, so that no copy of the topic's settings has it.
fn mark(cluster: &Cluster, name: &str) -> String {
    let cluster_id = cluster.topology().cluster_id.as_deref().unwrap_or_default();
    let checksum = crc_fast::crc32_iscsi(format!("fetchscope {cluster_id} {name}").as_bytes());
    (1_000_000_000 + u64::from(checksum)).to_string()
}
