//! The responses about disks, reassignments and writes.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::{
    DescribeLogDirsRequest, DescribeProducersRequest, ListPartitionReassignmentsRequest,
    ProduceRequest,
};

use super::Fields;
use super::{Api, Response};
use crate::kafka::reader::Malformed;
use crate::model::TopicPartition;

/// There are none if we may not see them.
pub struct LogDirs(pub Vec<DescribedLogDir>);

pub struct DescribedLogDir {
    pub error: i16,
    pub path: String,
    /// With their sizes in bytes.
    pub partitions: BTreeMap<TopicPartition, i64>,
    pub used_share: Option<f64>,
    pub total_bytes: Option<u64>,
}

impl Response for LogDirs {
    const API: Api = Api { name: "DescribeLogDirs", key: 35, versions: 1..=4, since: "2.0" };
    type Request = DescribeLogDirsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let _error = f.since(3, |f| f.i16())?;
        let dirs = f.structs(|f| {
            let error = f.i16()?;
            let path = f.string()?;
            let logs = f.partitions(|f| {
                let (size, _offset_lag) = (f.i64()?, f.i64()?);
                // A future replica is the copy that is being moved here from another directory.
                let is_future = f.u8()? != 0;
                Ok((!is_future).then_some(size))
            })?;
            let sizes = f.since(4, |f| Ok((f.i64()?, f.i64()?)))?;
            let sizes = sizes.filter(|&(total, usable)| total > 0 && (0..=total).contains(&usable));
            let used_share = sizes.map(|(total, usable)| 1.0 - usable as f64 / total as f64);
            Ok(DescribedLogDir {
                error,
                path,
                partitions: logs.into_iter().filter_map(|(id, size)| Some((id, size?))).collect(),
                used_share,
                total_bytes: sizes.map(|(total, _)| total as u64),
            })
        })?;
        Ok(Self(dirs))
    }
}

pub struct Reassignments {
    pub error: i16,
    pub partitions: BTreeSet<TopicPartition>,
}

impl Response for Reassignments {
    const API: Api =
        Api { name: "ListPartitionReassignments", key: 46, versions: 0..=0, since: "2.4" };
    type Request = ListPartitionReassignmentsRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let _throttle_ms = f.i32()?;
        let error = f.i16()?;
        let _error_message = f.string()?;
        let replicas_added_removed = f.partitions(|f| Ok([f.i32s()?, f.i32s()?, f.i32s()?]))?;
        Ok(Self { error, partitions: replicas_added_removed.into_keys().collect() })
    }
}

pub struct Producers {
    pub throttle_ms: i32,
    /// Each one's error code, and the number of producers that it remembers.
    pub partitions: BTreeMap<TopicPartition, (i16, usize)>,
}

impl Response for Producers {
    const API: Api = Api { name: "DescribeProducers", key: 61, versions: 0..=0, since: "2.8" };
    type Request = DescribeProducersRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        /// An id, an epoch, a sequence, a time, the coordinator's epoch and an offset.
        const PRODUCER_BYTES: usize = 8 + 4 + 4 + 8 + 4 + 8;
        let throttle_ms = f.i32()?;
        let partitions = f.partitions(|f| {
            let error = f.i16()?;
            let _error_message = f.string()?;
            Ok((error, f.structs(|f| f.take(PRODUCER_BYTES).map(drop))?.len()))
        })?;
        Ok(Self { throttle_ms, partitions })
    }
}

pub struct Produced {
    /// Each one's error code, and the offset that its batch got.
    pub partitions: BTreeMap<TopicPartition, (i16, i64)>,
    pub throttle_ms: i32,
}

impl Response for Produced {
    const API: Api = Api { name: "Produce", key: 0, versions: 3..=7, since: "0.11" };
    type Request = ProduceRequest;

    fn read(f: &mut Fields) -> Result<Self, Malformed> {
        let partitions = f.partitions(|f| {
            let result = (f.i16()?, f.offset()?);
            let _append_time = f.i64()?;
            let _log_start_offset = f.since(5, |f| f.i64())?;
            Ok(result)
        })?;
        Ok(Self { partitions, throttle_ms: f.i32()? })
    }
}
