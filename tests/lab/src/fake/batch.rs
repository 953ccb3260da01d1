//! The record batches that the fake cluster serves. They differ only in their offsets.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use kafka_protocol::records::{
    Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use super::FakeCluster;

const RECORDS_PER_BATCH: i64 = 16;
const RECORD_BYTES: usize = 1000;

static FIRST_BATCH: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let record = |offset| Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: 0,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset,
        sequence: offset as i32,
        timestamp: now.as_millis() as i64,
        key: None,
        value: Some(vec![b'x'; RECORD_BYTES].into()),
        headers: Default::default(),
    };
    let records: Vec<_> = (0..RECORDS_PER_BATCH).map(record).collect();
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    let mut batch = bytes::BytesMut::new();
    RecordBatchEncoder::encode(&mut batch, &records, &options).unwrap();
    batch.into()
});

/// Whole batches from the one that holds `offset` on: as many as fit `max_bytes`, and at least one.
pub fn read(offset: i64, max_bytes: usize) -> Bytes {
    let first = offset - offset % RECORDS_PER_BATCH;
    let bases = (first..FakeCluster::RECORDS).step_by(RECORDS_PER_BATCH as usize);
    let mut data = Vec::new();
    for base in bases.take((max_bytes / FIRST_BATCH.len()).max(1)) {
        // The CRC does not cover the base offset.
        data.extend(base.to_be_bytes());
        data.extend_from_slice(&FIRST_BATCH[8..]);
    }
    data.into()
}
