//! Decides which of librdkafka's fetches are samples.

use std::time::{Duration, Instant};

use crate::kafka::rdkafka::interceptor::FetchResponse;
use crate::measure::Sample;
use crate::measure::perf::engine::LeaseRecorder;
use crate::measure::perf::scheduler::Lease;

/// Holds responses until messages show that they brought records. The interceptor sees only a
/// response's size and time, and an error can be as large as a small batch.
pub struct FetchClassifier {
    partition: Option<usize>,
    /// The size of the topic names, which responses repeat in the versions without topic ids.
    topic_name_bytes: usize,
    cursors: usize,
    pending: Vec<FetchResponse>,
    throttles: Vec<Duration>,
    smallest_request: usize,
    /// How long a quota has delayed the reading since the last record.
    pub throttled: Duration,
    pub last_progress: Instant,
    pub last_response: Option<Instant>,
}

impl FetchClassifier {
    /// Larger than a response for one partition without records, and smaller than one with any.
    const MAX_EMPTY_BYTES: usize = 104;
    const EMPTY_BYTES_PER_PARTITION: usize = 42;
    const TOPIC_ID_VERSION: i16 = 13;
    const CLIENT_THROTTLE_VERSION: i16 = 8;

    pub fn new(lease: &Lease, single_consumer: bool) -> Self {
        let topics: std::collections::BTreeSet<_> =
            lease.cursors.iter().map(|c| &c.id.topic).collect();
        Self {
            partition: (!single_consumer).then(|| lease.cursors[0].index),
            topic_name_bytes: topics.iter().map(|name| name.len()).sum(),
            cursors: lease.cursors.len(),
            pending: Vec::new(),
            throttles: Vec::new(),
            smallest_request: usize::MAX,
            last_progress: Instant::now(),
            last_response: None,
            throttled: Duration::ZERO,
        }
    }

    /// Records the throttled and the empty responses, and keeps the others pending.
    pub fn classify(
        &mut self,
        responses: Vec<FetchResponse>,
        throttles: Vec<Duration>,
        recorder: &mut LeaseRecorder,
    ) {
        self.throttles.extend(throttles);
        for response in responses {
            let topic_name_bytes =
                if response.version < Self::TOPIC_ID_VERSION { self.topic_name_bytes } else { 0 };
            let empty = Self::MAX_EMPTY_BYTES
                + topic_name_bytes
                + (self.cursors - 1) * Self::EMPTY_BYTES_PER_PARTITION;
            self.last_response = Some(response.sent + response.time);
            self.smallest_request = self.smallest_request.min(response.request_bytes);
            if response.muted {
                recorder.throttled(response.time);
            }
            if response.is_throttle() {
                self.last_progress = Instant::now();
                self.throttled += response.time;
                recorder.waited(response.sent, response.time);
            } else if response.bytes <= empty {
                recorder.empty(response.sent, response.time);
            } else {
                // Aborted records and markers bring no message, yet the reading moves on.
                if response.bytes > empty + 512 {
                    self.last_progress = Instant::now();
                }
                self.pending.push(response);
            }
        }
    }

    /// Records the pending responses as samples, now that messages have arrived.
    pub fn record_pending(&mut self, recorder: &mut LeaseRecorder) {
        self.last_progress = Instant::now();
        self.throttled = Duration::ZERO;
        for response in self.pending.drain(..) {
            // For a moment after a leader moves here, a fetch also covers another lane's partition.
            if self.partition.is_some() && response.request_bytes > self.smallest_request {
                recorder.waited(response.sent, response.time);
                continue;
            }
            // Old brokers delay the throttled response itself.
            let explains = |throttle: &Duration| throttle.mul_f64(0.9) <= response.time;
            let old = response.version < Self::CLIENT_THROTTLE_VERSION;
            let delayed = self.throttles.iter().position(explains).filter(|_| old);
            if let Some(at) = delayed {
                recorder.throttled(self.throttles.remove(at));
            }
            recorder.sample(Sample {
                partition: self.partition,
                sent: response.sent,
                time: response.time,
                queued: None,
                first_byte: None,
                bytes: response.bytes as u64,
                bytes_only: response.muted || delayed.is_some(),
            });
        }
        self.throttles.drain(..self.throttles.len().saturating_sub(1));
    }
}
