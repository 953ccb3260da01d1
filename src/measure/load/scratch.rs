//! The topic that a scenario writes to: it creates it, watches the disks under it, and deletes it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::leftover::{self, MARK_SETTING, mark};
use super::room::Room;
use crate::kafka::cluster::{Bounds, Cluster, NewTopic};
use crate::measure::diagnose::{self, Limiter};
use crate::measure::lane::throttled;
use crate::measure::ownership::ReaderWatch;
use crate::model::error::{Result, catch_panic, failed};
use crate::model::{BrokerId, TopicPartition, Warning, WarningCode, text};
use crate::system::clock::Instant;
use crate::system::stop::Stop;

/// So that one which is left behind empties itself.
const RETENTION: Duration = Duration::from_secs(600);
/// For the brokers to learn of a change.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct ScratchOptions {
    pub name: String,
    /// The most to write to one broker in one step.
    pub max_bytes: Option<u64>,
    /// The hosts that write at the same time.
    pub hosts: u32,
}

/// What one step may still write, however often it creates the topic.
#[derive(Clone)]
pub struct ScratchSpace {
    name: String,
    room: Room,
    pub limiter: Limiter,
    /// Applications may share the quota, so nothing more is written.
    pub(super) is_throttled: bool,
}

/// How the topic is created.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    /// Each partition's replicas.
    pub layout: &'a [Vec<BrokerId>],
    /// Has the brokers wait for their disks after so many records in a partition.
    pub flush_records: Option<u64>,
}

impl<'a> Shape<'a> {
    pub fn of(layout: &'a [Vec<BrokerId>]) -> Self {
        Self { layout, flush_records: None }
    }
}

pub struct Scratch {
    /// Its requests go on after Ctrl-C.
    cluster: Cluster,
    pub space: ScratchSpace,
    /// Where the brokers tell it.
    id: Option<u128>,
    pub(super) readers: ReaderWatch,
    /// The offsets up to which the logs are known to hold only our records.
    pub(super) own_ends: BTreeMap<TopicPartition, i64>,
}

impl ScratchOptions {
    /// Changes nothing, and refuses a name or a broker that may not be written to.
    pub fn space(
        &self,
        cluster: &mut Cluster,
        brokers: &[BrokerId],
        limiter: &Limiter,
    ) -> Result<ScratchSpace> {
        leftover::check(cluster, &self.name)?;
        let room = Room::look_up(cluster, brokers, self)?;
        diagnose::learn_limits(cluster, brokers, limiter)?;
        Ok(ScratchSpace {
            name: self.name.clone(),
            room,
            limiter: limiter.clone(),
            is_throttled: false,
        })
    }
}

impl ScratchSpace {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The most that any broker could get.
    pub fn most_bytes(&self) -> u64 {
        self.room.most()
    }

    pub fn require_unthrottled(&self) -> Result<()> {
        if self.is_throttled { Err(throttled()) } else { Ok(()) }
    }

    /// Runs `work` while the topic exists. Adds a warning if it could not be deleted.
    pub fn with<T>(
        &mut self,
        cluster: &mut Cluster,
        shape: Shape,
        warnings: &mut Vec<Warning>,
        work: impl FnOnce(&mut Cluster, &mut Scratch) -> Result<T>,
    ) -> Result<T> {
        self.require_unthrottled()?;
        let mut scratch = self.create(cluster, shape)?;
        let (name, partitions) = (&self.name, shape.layout.len());
        let done = catch_panic(|| {
            // The caller's may remember an earlier topic of this name.
            let mut cluster = Cluster::connect(cluster.settings(), cluster.stop())?;
            cluster.await_topic(name, partitions)?;
            scratch.id = cluster.topology().topics[name].id;
            scratch.cluster.await_topic(name, partitions)?;
            work(&mut cluster, &mut scratch)
        });
        let left = scratch.delete().err().map(|why| {
            let message = format!(
                "topic '{name}' is left in the cluster: {why}. Its records expire in {}; `kafka-topics \
                 --bootstrap-server BROKER --delete --topic {}` removes it",
                text::duration(RETENTION),
                text::shell_word(name)
            );
            Warning::new(WarningCode::ScratchLeft, message)
        });
        warnings.extend(left);
        *self = scratch.space;
        done.flatten()
    }

    fn create(&mut self, interruptible: &Cluster, shape: Shape) -> Result<Scratch> {
        let mut cluster = Cluster::connect(interruptible.settings(), &Stop::default())?;
        let name = &self.name;
        if leftover::check(&mut cluster, name)? {
            tracing::warn!("deleting topic '{name}', which an earlier run left");
            delete(&mut cluster, name)?;
        }
        // Its partitions may land on other disks than before.
        self.room.expire();
        let mut settings = vec![
            ("cleanup.policy", "delete".into()),
            ("retention.ms", RETENTION.as_millis().to_string()),
            // A follower that falls behind must set off no alarm for partitions below their minimum.
            ("min.insync.replicas", "1".into()),
            (MARK_SETTING, mark(&cluster, name)),
        ];
        if let Some(records) = shape.flush_records {
            // A segment that is full is flushed too.
            settings.push(("segment.bytes", (1 << 30).to_string()));
            settings.push(("flush.messages", records.to_string()));
        }
        interruptible.stop().sleep(Duration::ZERO)?;
        cluster.create_topic(&NewTopic {
            name,
            layout: shape.layout,
            may_be_placed: false,
            settings: &settings,
        })?;
        let readers = ReaderWatch::new(cluster.settings(), name);
        Ok(Scratch { cluster, space: self.clone(), id: None, readers, own_ends: BTreeMap::new() })
    }
}

impl Scratch {
    pub fn name(&self) -> &str {
        &self.space.name
    }

    /// Whether each of these brokers may be sent so many more bytes.
    pub(super) fn reserve(&mut self, brokers: &[BrokerId], bytes: u64) -> bool {
        self.space.room.reserve(&mut self.cluster, &self.space.name, brokers, bytes)
    }

    fn delete(&mut self) -> Result<()> {
        let (cluster, name) = (&mut self.cluster, &self.space.name);
        let start = Instant::now();
        // It may be so new that not every broker knows it.
        while !cluster.has_topic(name)? {
            if start.elapsed() > Duration::from_secs(3) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        if self.id.is_some() && cluster.topology().topics[name].id != self.id {
            return Err(failed!("somebody else has created it anew"));
        }
        let logs = await_logs(cluster, name, PATIENCE)?;
        match leftover::are_ours(cluster, &leftover::beyond(logs, &self.own_ends))? {
            Ok(true) => delete(cluster, name),
            Ok(false) => Err(failed!("it holds records that fetchscope did not send")),
            Err(why) => Err(failed!("its records could not be checked ({why})")),
        }
    }
}

/// The offsets of each log, once all have a leader. One may be about to take over.
pub(super) fn await_logs(
    cluster: &mut Cluster,
    name: &str,
    patience: Duration,
) -> Result<BTreeMap<TopicPartition, Bounds>> {
    let start = Instant::now();
    loop {
        match cluster.has_topic(name).and_then(|_| cluster.topic_bounds(name)) {
            Err(_) if start.elapsed() < patience => {
                cluster.stop().sleep(Duration::from_millis(250))?
            }
            outcome => return outcome,
        }
    }
}

/// Also waits a little until it is gone, so that the name can be used again.
fn delete(cluster: &mut Cluster, name: &str) -> Result<()> {
    cluster.delete_topic(name)?;
    let start = Instant::now();
    while cluster.has_topic(name).unwrap_or(false) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
