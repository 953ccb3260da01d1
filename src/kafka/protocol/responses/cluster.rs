//! The responses about brokers, topics and their offsets.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, DescribeClientQuotasRequest, DescribeConfigsRequest,
    ListOffsetsRequest, MetadataRequest,
};

use super::{Api, Fields, Response};
use crate::kafka::reader::Malformed;
use crate::model::{Address, Broker, BrokerId, Partition, Topic, TopicPartition, Topology};

/// The live brokers, and the topics that were asked for.
pub struct Metadata(pub Topology);

impl Response for Metadata {
    /// Version 4 is the first that can ask for a topic without creating it, and 10 has topic ids.
    const API: Api = Api { name: "Metadata", key: 3, versions: 4..=10, since: "0.11" };
    type Request = MetadataRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let brokers = f.structs(broker)?;
        let live: BTreeSet<_> = brokers.iter().map(|broker| broker.id).collect();
        Ok(Self(Topology {
            brokers: brokers.into_iter().map(|broker| (broker.id, broker)).collect(),
            cluster_id: Some(f.string()?).filter(|id| !id.is_empty()),
            controller: live.get(&BrokerId(f.i32()?)).copied(),
            topics: BTreeMap::from_iter(f.structs(|f| topic(f, &live))?),
        }))
    }
}

fn broker(f: &mut Fields) -> Result<Broker, Malformed> {
    let id = BrokerId(f.i32()?);
    let host = f.string()?;
    let port = u16::try_from(f.i32()?).map_err(|_| "a broker's port is impossible")?;
    let rack = Some(f.string()?).filter(|rack| !rack.is_empty());
    Ok(Broker { id, address: Address { host, port }, rack })
}

fn topic(f: &mut Fields, live: &BTreeSet<BrokerId>) -> Result<(String, Topic), Malformed> {
    let error = f.i16()?;
    let name = f.topic_name()?;
    let id = f.since(10, |f| f.uuid())?.filter(|&id| id != 0);
    let internal = f.u8()? != 0;
    let partitions = f.structs(|f| {
        let leader_lacks_listener = f.i16()? == ResponseError::ListenerNotFound.code();
        let index = Some(f.i32()?).filter(|&index| index >= 0);
        let leader = live.get(&BrokerId(f.i32()?)).copied();
        let leader_epoch = f.since(7, |f| f.i32())?.unwrap_or(-1);
        let replicas = f.values(|f| f.i32().map(BrokerId))?;
        let in_sync = BTreeSet::from_iter(f.i32s()?);
        let out_of_sync = replicas.iter().copied().filter(|id| !in_sync.contains(&id.0)).collect();
        let offline = f.since(5, Fields::i32s)?.into_iter().flatten().map(BrokerId);
        let offline = offline.filter(|id| live.contains(id)).collect();
        let index = index.ok_or("a partition's number is negative")?;
        Ok((
            index,
            Partition {
                leader,
                leader_epoch,
                replicas,
                out_of_sync,
                offline,
                leader_lacks_listener,
            },
        ))
    })?;
    let _authorized_operations = f.since(8, |f| f.i32())?;
    let partitions = BTreeMap::from_iter(partitions);
    Ok((name, Topic { error, id, internal, partitions, was_recreated: false }))
}

/// Each partition's error code and what was found.
pub struct ListedOffsets(pub BTreeMap<TopicPartition, (i16, ListedOffset)>);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ListedOffset {
    pub offset: i64,
    /// That record's, in Unix milliseconds, if it was looked up by time.
    pub timestamp: i64,
}

impl Response for ListedOffsets {
    const API: Api = Api { name: "ListOffsets", key: 2, versions: 2..=8, since: "0.11" };
    type Request = ListOffsetsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let partitions = f.partitions(|f| {
            let error = f.i16()?;
            let timestamp = f.i64()?;
            let offset = f.offset()?;
            let _leader_epoch = f.since(4, |f| f.i32())?;
            Ok((error, ListedOffset { offset, timestamp }))
        })?;
        Ok(Self(partitions))
    }
}

/// Each topic's error code and message.
pub struct CreatedTopics(pub Vec<(i16, String)>);

impl Response for CreatedTopics {
    const API: Api = Api { name: "CreateTopics", key: 19, versions: 2..=4, since: "1.0" };
    type Request = CreateTopicsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let topics = f.structs(|f| {
            let _name = f.string()?;
            Ok((f.i16()?, f.string()?))
        })?;
        Ok(Self(topics))
    }
}

/// Each topic's error code.
pub struct DeletedTopics(pub Vec<i16>);

impl Response for DeletedTopics {
    const API: Api = Api { name: "DeleteTopics", key: 20, versions: 1..=3, since: "0.11" };
    type Request = DeleteTopicsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let topics = f.structs(|f| {
            let _name = f.string()?;
            f.i16()
        })?;
        Ok(Self(topics))
    }
}

/// The settings of each topic or other resource. One that we may not see has none.
pub struct ResourceConfigs(pub BTreeMap<String, BTreeMap<String, String>>);

impl Response for ResourceConfigs {
    const API: Api = Api { name: "DescribeConfigs", key: 32, versions: 1..=2, since: "1.1" };
    type Request = DescribeConfigsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        Ok(Self(resources(f)?.into_iter().map(|(name, config)| (name, config.settings)).collect()))
    }
}

/// The settings of one resource, or why they are not told.
pub struct ResourceConfig {
    pub error: i16,
    pub error_message: String,
    pub settings: BTreeMap<String, String>,
}

impl Response for ResourceConfig {
    const API: Api = ResourceConfigs::API;
    type Request = DescribeConfigsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        Ok(resources(f)?.pop().ok_or("it leaves the resource out")?.1)
    }
}

fn resources(f: &mut Fields) -> Result<Vec<(String, ResourceConfig)>, Malformed> {
    let _throttle_ms = f.i32()?;
    f.structs(|f| {
        let (error, error_message, _resource_type) = (f.i16()?, f.string()?, f.u8()?);
        let name = f.string()?;
        let settings = f.structs(|f| {
            let setting = (f.string()?, f.string()?);
            let (_read_only, _source, _is_sensitive) = (f.u8()?, f.u8()?, f.u8()?);
            let _synonyms = f.structs(|f| Ok((f.string()?, f.string()?, f.u8()?)))?;
            Ok(setting)
        })?;
        Ok((
            name,
            ResourceConfig { error, error_message, settings: settings.into_iter().collect() },
        ))
    })
}

/// `None` if we may not see them.
pub struct ClientQuotas(pub Option<Vec<ClientQuota>>);

pub struct ClientQuota {
    /// Whom it is for: a name for each of `user`, `client-id` and `ip` that it has. The default's is empty.
    pub entity: BTreeMap<String, String>,
    pub limits: BTreeMap<String, f64>,
}

impl Response for ClientQuotas {
    const API: Api = Api { name: "DescribeClientQuotas", key: 48, versions: 0..=0, since: "2.6" };
    type Request = DescribeClientQuotasRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let (_throttle_ms, error, _error_message) = (f.i32()?, f.i16()?, f.string()?);
        let quotas = f.structs(|f| {
            let entity = f.structs(|f| Ok((f.string()?, f.string()?)))?;
            let limits =
                f.structs(|f| Ok((f.string()?, f64::from_bits(f.i64()?.cast_unsigned()))))?;
            Ok(ClientQuota {
                entity: entity.into_iter().collect(),
                limits: limits.into_iter().collect(),
            })
        })?;
        Ok(Self(Some(quotas).filter(|_| error == 0)))
    }
}
