//! The description of a Kafka Streams group on `group.protocol=streams`.
//!
//! Its members hold tasks. A task is one partition of each topic that its subtopology reads.

use std::collections::BTreeMap;

use kafka_protocol::messages::ConsumerGroupDescribeRequest;

use super::groups::{described, of_topic};
use super::{Api, DescribedGroups, Fields, GroupKind, Member, Response};
use crate::kafka::reader::Malformed;

/// Tasks times topics could otherwise be far more than the response's bytes.
const MAX_ASSIGNED: usize = 1_000_000;

/// The topics that each subtopology reads, by its id.
type Sources = BTreeMap<String, Vec<String>>;

/// A subtopology's id, and partitions of it.
type Tasks = Vec<(String, Vec<i32>)>;

pub struct StreamsGroups(pub DescribedGroups);

impl Response for StreamsGroups {
    const API: Api = Api { name: "StreamsGroupDescribe", key: 89, versions: 0..=0, since: "4.1" };
    /// `kafka-protocol` lacks this request, whose version 0 has the same fields.
    type Request = ConsumerGroupDescribeRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let mut room = MAX_ASSIGNED;
        described(f, GroupKind::Streams, |f| {
            let sources = f.nullable_struct(sources)?.unwrap_or_default();
            // All members run one topology, so the first stands for the rest.
            let mut subscribed = Vec::from_iter(sources.values().flatten().cloned());
            f.structs(|f| {
                let (mut member, tasks) = member(f)?;
                member.subscribed = std::mem::take(&mut subscribed);
                for (subtopology, partitions) in tasks {
                    for topic in sources.get(&subtopology).into_iter().flatten() {
                        room = room
                            .checked_sub(partitions.len().max(1))
                            .ok_or("it assigns impossibly many partitions")?;
                        member.assigned.extend(of_topic(topic, partitions.clone()));
                    }
                }
                Ok(member)
            })
        })
        .map(Self)
    }
}

fn sources(f: &mut Fields) -> Result<Sources, Malformed> {
    let _epoch = f.i32()?;
    let subtopologies = f.structs(|f| {
        let id = f.string()?;
        let mut topics = f.values(Fields::topic_name)?;
        let _repartition_sinks = f.strings()?;
        let _changelogs = f.structs(internal_topic)?;
        topics.extend(f.structs(internal_topic)?);
        Ok((id, topics))
    })?;
    Ok(Sources::from_iter(subtopologies))
}

fn internal_topic(f: &mut Fields) -> Result<String, Malformed> {
    let name = f.topic_name()?;
    let (_partitions, _replicas, _configs) = (f.i32()?, f.i16()?, key_values(f)?);
    Ok(name)
}

fn key_values(f: &mut Fields) -> Result<Vec<(String, String)>, Malformed> {
    f.structs(|f| Ok((f.string()?, f.string()?)))
}

/// The member, still without its partitions, and its active tasks.
fn member(f: &mut Fields) -> Result<(Member, Tasks), Malformed> {
    let (id, _epoch, _instance_id, _rack) = (f.string()?, f.i32()?, f.string()?, f.string()?);
    let (client_id, host) = (f.string()?, f.string()?);
    let (_topology_epoch, _process_id) = (f.i32()?, f.string()?);
    let _endpoint = f.nullable_struct(|f| Ok((f.string()?, f.i16()?)))?;
    let _tags = key_values(f)?;
    let task_offsets = |f: &mut Fields| f.structs(|f| Ok((f.string()?, f.i32()?, f.i64()?)));
    let (_offsets, _end_offsets) = (task_offsets(f)?, task_offsets(f)?);
    let (active, _target) = (f.one_struct(active_tasks)?, f.one_struct(active_tasks)?);
    let _is_classic = f.u8()?;
    Ok((Member { id, client_id, host, ..Member::default() }, active))
}

fn active_tasks(f: &mut Fields) -> Result<Tasks, Malformed> {
    let mut tasks = || f.structs(|f| Ok((f.string()?, f.i32s()?)));
    let (active, _standby, _warm_up) = (tasks()?, tasks()?, tasks()?);
    Ok(active)
}
