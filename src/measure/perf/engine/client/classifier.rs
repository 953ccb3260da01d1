//! Decides which of librdkafka's fetches are samples.

use std::time::Duration;

use crate::kafka::protocol::fetch::CLIENT_THROTTLE_VERSION;
use crate::kafka::rdkafka::interceptor::{BrokerEvents, FetchResponse};
use crate::measure::perf::engine::LeaseRecorder;
use crate::measure::perf::scheduler::Lease;
use crate::measure::{Sample, SampleKind};
use crate::system::clock::Instant;

/// Holds responses until messages show that they brought records. The interceptor sees only a
/// response's size and time, and an error can be as large as a small batch.
pub struct FetchClassifier<'a> {
    partition: Option<usize>,
    /// The size of the topic names, which responses repeat in the versions without topic ids.
    topic_name_bytes: usize,
    cursors: usize,
    pending: Vec<FetchResponse>,
    /// The stated throttle times that no response's delay has been put down to. One can outlast a lease.
    throttles: &'a mut Vec<Duration>,
    smallest_request: usize,
    /// How long a quota has delayed the reading since the last record.
    pub throttled: Duration,
    pub last_progress: Instant,
    pub last_response: Option<Instant>,
    /// When a response last brought batches, whether messages came of them or not.
    pub last_data: Option<Instant>,
    /// The responses without records since the last progress.
    pub empty_responses: u32,
}

impl<'a> FetchClassifier<'a> {
    /// Larger than a response for one partition without records, and smaller than one with any.
    const MAX_EMPTY_BYTES: usize = 104;
    const EMPTY_BYTES_PER_PARTITION: usize = 42;
    const TOPIC_ID_VERSION: i16 = 13;

    pub fn new(lease: &Lease, single_consumer: bool, throttles: &'a mut Vec<Duration>) -> Self {
        let topics: std::collections::BTreeSet<_> =
            lease.cursors.iter().map(|c| &c.id.topic).collect();
        Self {
            partition: (!single_consumer).then(|| lease.cursors[0].index),
            topic_name_bytes: topics.iter().map(|name| name.len()).sum(),
            cursors: lease.cursors.len(),
            pending: Vec::new(),
            throttles,
            smallest_request: usize::MAX,
            last_progress: Instant::now(),
            last_response: None,
            last_data: None,
            empty_responses: 0,
            throttled: Duration::ZERO,
        }
    }

    /// Records the throttled and the empty responses, and keeps the others pending.
    pub fn classify(&mut self, events: &BrokerEvents, recorder: &mut LeaseRecorder) {
        let has_quota = events.current_throttle.is_some();
        if !has_quota {
            self.throttles.clear();
        }
        self.throttles.extend(&events.throttles);
        for &(mut response) in &events.responses {
            let topic_name_bytes =
                if response.version < Self::TOPIC_ID_VERSION { self.topic_name_bytes } else { 0 };
            let empty = Self::MAX_EMPTY_BYTES
                + topic_name_bytes
                + (self.cursors - 1) * Self::EMPTY_BYTES_PER_PARTITION;
            self.last_response = Some(response.sent + response.time);
            self.smallest_request = self.smallest_request.min(response.request_bytes);
            response.follows_no_topic &= has_quota;
            if response.follows_no_topic {
                self.take_throttle(&response);
                recorder.throttled(response.time);
            }
            if response.has_no_topic() && has_quota {
                self.last_progress = Instant::now();
                self.throttled += response.time;
                recorder.waited(response.sent, response.time);
            } else if response.bytes <= empty {
                self.empty_responses += 1;
                recorder.empty(response.sent, response.time);
            } else {
                if response.bytes > empty + 512 {
                    self.last_data = Some(Instant::now());
                    self.empty_responses = 0;
                }
                self.pending.push(response);
            }
        }
    }

    /// Removes a stated throttle time that explains much of this response's time.
    fn take_throttle(&mut self, response: &FetchResponse) -> Option<Duration> {
        // Before it, the whole throttle time is in the response. Since then, the part that has
        // passed by the next request is not.
        let share = if response.version < CLIENT_THROTTLE_VERSION { 0.9 } else { 0.1 };
        let explains = |throttle: &Duration| throttle.mul_f64(share) <= response.time;
        let at = self.throttles.iter().position(explains)?;
        Some(self.throttles.remove(at).min(response.time))
    }

    /// Records the pending responses as samples, now that messages have arrived.
    pub fn record_pending(&mut self, recorder: &mut LeaseRecorder) {
        self.last_progress = Instant::now();
        self.throttled = Duration::ZERO;
        self.empty_responses = 0;
        for response in std::mem::take(&mut self.pending) {
            // For a moment after a leader moves here, a fetch also covers another lane's partition.
            if self.partition.is_some() && response.request_bytes > self.smallest_request {
                recorder.waited(response.sent, response.time);
                continue;
            }
            // Old brokers delay the throttled response itself, and Redpanda the one after it.
            let delay =
                if response.follows_no_topic { None } else { self.take_throttle(&response) };
            recorder.throttled(delay.unwrap_or_default());
            let is_timed = delay.is_none() && !response.follows_no_topic && !response.spans_pause;
            let sample = Sample {
                partition: self.partition,
                sent: response.sent,
                time: response.time,
                queued: None,
                first_byte: None,
                bytes: response.bytes as u64,
                kind: if is_timed { SampleKind::Timed } else { SampleKind::BytesOnly },
            };
            recorder.sample(sample, response.tcp);
        }
        self.throttles.drain(..self.throttles.len().saturating_sub(1));
    }
}
