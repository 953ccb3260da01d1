//! Keeps us away from what an application owns: its group, its commits and its topic.
//!
//! Whatever joins, commits or writes asks here first. No flag overrides the answer, and a look-up
//! that fails is a refusal.

use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use crate::kafka::cluster::{Cluster, ForeignUse, acl_message};
use crate::kafka::config::Settings;
use crate::kafka::protocol::responses::GroupKind;
use crate::model::error::{Result, failed, usage};
use crate::model::text::{self, shell_word};
use crate::system::clock::Instant;
use crate::system::limits;
use crate::system::stop::Stop;

/// How long to wait for the end of a rebalance, during which a group does not tell its topics.
const REBALANCE_PATIENCE: Duration = Duration::from_secs(15);
/// The least time between two looks for a topic's readers while we write to it.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// Among many groups a look takes long, and the next waits this many times as long.
const WATCH_REST: u32 = 10;

/// Fails unless the group is new, or only fetchscope has used it.
pub fn require_own_group(cluster: &mut Cluster, name: &str) -> Result<()> {
    let group = cluster.group_to_use(name)?.map_err(|why| {
        failed!("group '{name}' is left alone, since it may be an application's: {why}")
    })?;
    let sign = match group.foreign_use() {
        None => return Ok(()),
        Some(ForeignUse::Member(client_id)) => format!("client '{client_id}' is a member"),
        Some(ForeignUse::Commit(id)) => format!("fetchscope did not make its commit for {id}"),
        Some(ForeignUse::Kind(GroupKind::Share)) => "it is a share group".into(),
        Some(ForeignUse::Kind(GroupKind::Streams)) => "it is a Streams group".into(),
        Some(ForeignUse::Kind(GroupKind::Workers)) => "it is of workers, such as Connect's".into(),
        Some(ForeignUse::Kind(GroupKind::Consumer | GroupKind::Classic)) => {
            "another kind of consumer made it".into()
        }
    };
    Err(usage!(
        "group '{name}' is an application's ({sign}), and fetchscope neither takes its partitions \
         nor moves its commits; read from its offsets with --from-group {}, or give --group a new name",
        shell_word(name)
    ))
}

/// Fails unless it is certain that no application's group reads the topic.
pub fn require_unread_topic(cluster: &mut Cluster, topic: &str) -> Result<()> {
    let deadline = Instant::now() + REBALANCE_PATIENCE;
    let found = loop {
        let found = Readers::of(cluster, topic)?;
        found.require_none(topic)?;
        if found.rebalancing.is_empty() || found.unknown.is_some() || Instant::now() >= deadline {
            break found;
        }
        cluster.stop().sleep(WATCH_INTERVAL)?;
    };
    let rebalancing = (!found.rebalancing.is_empty()).then(|| {
        format!("a rebalance hides the topics of {}; try again", quoted(&found.rebalancing))
    });
    let hidden = cluster.may_hide_groups()?.then(no_right_to_list);
    match hidden.or(found.unknown).or(rebalancing) {
        None => Ok(()),
        Some(why) => Err(failed!(
            "nothing is written to topic '{topic}', since it cannot be checked that no group reads it: {why}"
        )),
    }
}

/// Fails if a group waits for a topic of this name. One that does not exist is nobody's, so it takes
/// no right to see all groups.
pub fn require_unawaited_name(cluster: &mut Cluster, topic: &str) -> Result<()> {
    Readers::of(cluster, topic)?.require_none(topic)
}

/// The applications' groups that read one topic.
#[derive(Default)]
struct Readers {
    groups: Vec<String>,
    /// Those that do not tell their topics at the moment.
    rebalancing: Vec<String>,
    /// Why there may be more.
    unknown: Option<String>,
}

impl Readers {
    fn of(cluster: &mut Cluster, topic: &str) -> Result<Self> {
        let mut found = Self::default();
        if !cluster.can_list_groups()? {
            return Ok(found);
        }
        cluster.refresh(Some(&[]))?;
        let listing = cluster.list_groups()?;
        let groups = cluster.groups(&listing, |_| true)?;
        for (name, group) in
            groups.described.into_iter().filter(|(_, it)| it.foreign_use().is_some())
        {
            if group.reads(topic) {
                found.groups.push(name);
            } else if group.may_read_any_topic() {
                found.rebalancing.push(name);
            }
        }
        let denied = groups.denied.first().map(|name| {
            format!(
                "{} (it needs Describe on that group's topics too)",
                acl_message("Describe", "group", name)
            )
        });
        let unlisted = listing.is_denied.then(no_right_to_list);
        found.unknown = groups.failures.into_iter().next().or(denied).or(unlisted);
        Ok(found)
    }

    fn require_none(&self, topic: &str) -> Result<()> {
        if self.groups.is_empty() {
            return Ok(());
        }
        Err(usage!(
            "topic '{topic}' is read by {}, and a test record can stop an application; choose a topic that no group reads",
            quoted(&self.groups)
        ))
    }
}

fn no_right_to_list() -> String {
    acl_message("Describe", "cluster", "kafka-cluster")
}

fn quoted(groups: &[String]) -> String {
    text::named("group", groups.iter().map(|name| format!("'{name}'")))
}

/// Looks out for a group that begins to read a topic while we write to it. It looks from the first
/// question until it is dropped.
#[derive(Debug)]
pub struct ReaderWatch {
    settings: Settings,
    topic: String,
    started: Once,
    refusal: Arc<OnceLock<String>>,
    ended: Stop,
}

impl ReaderWatch {
    pub fn new(settings: &Settings, topic: &str) -> Self {
        Self {
            settings: settings.clone(),
            topic: topic.into(),
            started: Once::new(),
            refusal: Arc::default(),
            ended: Stop::default(),
        }
    }

    /// Why no more may be written, if so.
    pub fn refusal(&self) -> Option<&str> {
        self.started.call_once(|| {
            let settings = self.settings.clone();
            let topic = self.topic.clone();
            let refusal = self.refusal.clone();
            let ended = self.ended.clone();
            let watch = move || {
                if let Ok(why) = await_reader(&settings, &topic, &ended) {
                    let _ = refusal.set(why);
                }
            };
            if let Err(error) = limits::spawn("readers", watch) {
                let _ = self.refusal.set(error.to_string());
            }
        });
        self.refusal.get().map(String::as_str)
    }
}

impl Drop for ReaderWatch {
    fn drop(&mut self) {
        self.ended.raise();
    }
}

/// Returns the refusal once a group reads `topic`. A look that fails is made again, since the
/// writes are there to test a cluster that may be in trouble.
fn await_reader(settings: &Settings, topic: &str, ended: &Stop) -> Result<String> {
    let mut cluster = None;
    let mut rest = WATCH_INTERVAL;
    loop {
        ended.sleep(rest)?;
        let started = Instant::now();
        cluster = cluster.or_else(|| Cluster::connect(settings, ended).ok());
        let Some(Ok(found)) = cluster.as_mut().map(|cluster| Readers::of(cluster, topic)) else {
            rest = (2 * rest).min(Duration::from_secs(60));
            continue;
        };
        if let Err(refusal) = found.require_none(topic) {
            return Ok(refusal.to_string());
        }
        rest = WATCH_INTERVAL.max(started.elapsed() * WATCH_REST);
    }
}
