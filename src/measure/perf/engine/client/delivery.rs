//! Counts librdkafka's messages against a cursor's range and its remaining records.

use rdkafka::types::RDKafkaRespErr as Code;

use crate::kafka::cluster;
use crate::kafka::protocol::error_problem;
use crate::kafka::rdkafka::ffi::Message;
use crate::measure::perf::scheduler::{Cursor, PartitionError};
use crate::model::{BrokerId, ProblemKind};

/// What one batch of messages brought for one cursor.
#[derive(Debug, Clone, Default)]
pub struct Delivery {
    pub records: u64,
    pub payload_bytes: u64,
    pub next_offset: Option<i64>,
    pub error: Option<PartitionError>,
}

impl Delivery {
    #[inline]
    pub fn add(&mut self, message: &Message, cursor: &Cursor, broker: BrokerId) {
        let position = self.next_offset.unwrap_or(cursor.position);
        if self.records == cursor.remaining || position >= cursor.end || self.error.is_some() {
            return;
        }
        if let Some(code) = message.error() {
            return self.add_error(code, message, cursor, position);
        }
        if message.broker() != broker {
            self.error = Some(PartitionError::ServedBy(message.broker()));
        } else if message.offset() >= cursor.end {
            self.next_offset = Some(cursor.end);
        } else if message.offset() >= position {
            self.records += 1;
            self.payload_bytes += message.payload_bytes();
            self.next_offset = Some(message.offset() + 1);
        }
    }

    #[cold]
    fn add_error(&mut self, code: Code, message: &Message, cursor: &Cursor, position: i64) {
        self.error = match code {
            Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => {
                if message.offset() > position {
                    self.next_offset = Some(message.offset().min(cursor.end));
                }
                None
            }
            Code::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET
            | Code::RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE => Some(PartitionError::OutOfRange),
            Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => Some(PartitionError::Failed(
                ProblemKind::Other.because(cluster::acl_message("Read", "topic", &cursor.id.topic)),
            )),
            Code::RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION
            | Code::RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC
            | Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => {
                Some(PartitionError::Retriable(ProblemKind::Other.because(message.error_text())))
            }
            // It says "not implemented" of an impossible format or codec.
            Code::RD_KAFKA_RESP_ERR__BAD_MSG
            | Code::RD_KAFKA_RESP_ERR__BAD_COMPRESSION
            | Code::RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED => Some(PartitionError::Failed(
                ProblemKind::BadResponse
                    .because(format!("a batch is corrupt: {}", message.error_text())),
            )),
            // librdkafka's own codes lie below Kafka's.
            _ if code as i32 >= -1 => {
                Some(PartitionError::Failed(error_problem("the broker", code as i16)))
            }
            _ => Some(PartitionError::Failed(ProblemKind::Other.because(message.error_text()))),
        };
    }
}
