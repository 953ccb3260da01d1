//! Measures how far consumer groups are behind.

mod ages;
mod consumer;
mod figures;
mod writes;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use ages::AgeCache;
pub use writes::add_writes;

use regex::Regex;

use super::spark_offsets;
use super::why::Source;
use crate::kafka::cluster::{Cluster, FIRST_RECORD_BUDGET, Group};
use crate::model::error::Result;
use crate::model::{GroupSnapshot, Isolation, Total, text};
use crate::system::clock::Instant;
use consumer::{Consumer, Logs};

/// An age takes fetches for each group. So of the groups that were not named, only the worst get
/// theirs, and those that a gate would not pass without.
const AGES_OF_WORST: (usize, Duration) = (20, Duration::from_secs(1));
const AGES_FOR_GATE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub enum OffsetSource {
    Group {
        name: String,
        share: bool,
    },
    /// Offsets kept outside Kafka, as `--offsets-json` names them. Each poll reads them again.
    Offsets(String),
}

impl OffsetSource {
    pub fn source(&self) -> Source<'_> {
        match self {
            Self::Group { name, .. } => Source::Group(name),
            Self::Offsets(given) => Source::Offsets(given),
        }
    }
}

pub struct LagOptions {
    pub named: Vec<OffsetSource>,
    /// Whether to look for groups too, and which of them to keep.
    pub finds_groups: bool,
    pub pattern: Option<Regex>,
    /// Only these, unless it is empty.
    pub topics: Vec<String>,
    /// Only these of each topic.
    pub partitions: Option<BTreeSet<i32>>,
    /// The level at which the consumers read.
    pub isolation: Isolation,
    /// Whether a gate needs every age, so that more may be read for them.
    pub needs_ages: bool,
    /// Of each request. A lag check must finish even while a broker does not respond.
    pub timeout: Duration,
}

/// The groups at one moment.
#[derive(Default)]
pub struct Poll {
    pub groups: Vec<GroupSnapshot>,
    /// Why groups may be missing.
    pub failures: Vec<String>,
}

/// Which groups' oldest unread records are read.
pub struct Ages<'a> {
    /// By the group's name.
    pub caches: &'a mut BTreeMap<String, AgeCache>,
    /// Whether a group's level may depend on those records.
    pub depends_on_them: &'a dyn Fn(&GroupSnapshot) -> bool,
}

pub fn poll(cluster: &mut Cluster, options: &LagOptions, ages: Option<Ages>) -> Result<Poll> {
    cluster.with_timeout(options.timeout, |cluster| {
        // Commits are read before end offsets, so that a fast consumer is never ahead of the log.
        let mut poll = Poll::default();
        let mut consumers = Vec::new();
        for source in &options.named {
            consumers.push(named(cluster, source, options)?);
        }
        if options.finds_groups {
            let found = find(cluster, options, &consumers, &mut poll)?;
            consumers.extend(found);
        }
        let logs = Logs::look_up(cluster, &mut consumers, options)?;
        consumers.retain(Consumer::is_relevant);
        poll.groups =
            consumers.iter().map(|consumer| consumer.snapshot(cluster, &logs, options)).collect();
        if let Some(ages) = ages {
            add_ages(cluster, &consumers, &mut poll.groups, &logs, options, ages)?;
        }
        for (consumer, snapshot) in consumers.iter().zip(&mut poll.groups) {
            consumer.use_share_lag(&mut snapshot.rows);
        }
        Ok(poll)
    })
}

fn named(cluster: &mut Cluster, source: &OffsetSource, options: &LagOptions) -> Result<Consumer> {
    let consumer = match source {
        OffsetSource::Group { name, share } => match cluster.group(name, *share)? {
            Ok(group) => Consumer::new(name, group),
            Err(why) => Consumer { problem: Some(why), ..Consumer::new(name, Group::default()) },
        },
        OffsetSource::Offsets(given) => Consumer {
            external: Some(spark_offsets::progress("--offsets-json", given, &options.topics)?),
            ..Consumer::new("offsets", Group::external())
        },
    };
    Ok(Consumer { is_named: true, ..consumer })
}

/// The groups that match, but for those that are `known`.
fn find(
    cluster: &mut Cluster,
    options: &LagOptions,
    known: &[Consumer],
    poll: &mut Poll,
) -> Result<Vec<Consumer>> {
    cluster.refresh(Some(&[]))?;
    let listing = cluster.list_groups()?;
    let matches =
        |name: &str| options.pattern.as_ref().is_none_or(|pattern| pattern.is_match(name));
    let is_new = |name: &str| known.iter().all(|consumer| consumer.name != name);
    let groups = cluster.groups(&listing, |name| matches(name) && is_new(name))?;
    poll.failures = groups.failures;
    poll.failures.extend((!groups.denied.is_empty()).then(|| {
        format!(
            "this user may not Describe {}, or a topic there; grant it, or choose others with --group-pattern",
            text::named("group", groups.denied.iter().map(|name| format!("'{name}'")))
        )
    }));
    if options.pattern.is_some() && !listing.names().any(matches) {
        let others = match listing.names().next() {
            Some(_) => format!("the cluster has {}", text::list(listing.names())),
            None => "this user sees none".into(),
        };
        poll.failures.push(format!("--group-pattern matches the whole name of no group; {others}"));
    }
    Ok(groups.described.into_iter().map(|(name, group)| Consumer::new(&name, group)).collect())
}

fn add_ages(
    cluster: &mut Cluster,
    consumers: &[Consumer],
    snapshots: &mut [GroupSnapshot],
    logs: &Logs,
    options: &LagOptions,
    ages: Ages,
) -> Result<()> {
    let rows = snapshots.iter().flat_map(|snapshot| &snapshot.rows);
    let lagging: BTreeSet<_> =
        rows.filter(|row| row.backlog > Some(0)).map(|row| row.topic.clone()).collect();
    let compacted = cluster.compacted(lagging.clone());
    let retention = cluster.retention(lagging);
    let bytes = if options.needs_ages { 1 << 30 } else { FIRST_RECORD_BUDGET };
    let mut order: Vec<_> = consumers
        .iter()
        .zip(snapshots)
        .map(|(consumer, snapshot)| ((ages.depends_on_them)(snapshot), consumer, snapshot))
        .collect();
    order.sort_by_cached_key(|(is_gated, consumer, snapshot)| {
        Reverse((
            consumer.is_named,
            *is_gated,
            snapshot.members > Some(0),
            Total::of(&snapshot.rows).backlog,
        ))
    });
    let mut earlier = std::mem::take(ages.caches);
    let started = Instant::now();
    for (rank, (is_gated, consumer, snapshot)) in order.into_iter().enumerate() {
        let (worst, time_for_worst) = AGES_OF_WORST;
        let is_read = consumer.is_named
            || is_gated && started.elapsed() < AGES_FOR_GATE
            || rank < worst && started.elapsed() < time_for_worst;
        if is_read {
            let mut cache = earlier.remove(&consumer.name).unwrap_or_default();
            let shares = if consumer.is_named { 1 } else { worst as u32 };
            let reading = (consumer.isolation(options), bytes / shares);
            ages::add(&mut snapshot.rows, &logs.bounds, cluster, reading, &retention, &mut cache)?;
            ages.caches.insert(consumer.name.clone(), cache);
        }
        for row in &mut snapshot.rows {
            row.compacted =
                row.backlog > Some(0) && (row.compacted || compacted.contains(&row.topic));
            if !is_read && row.has_unread() {
                row.age_problem = Some(
                    "its age was not read, among so many groups; name its group with --group"
                        .into(),
                );
            }
        }
    }
    Ok(())
}
