//! Decides which of librdkafka's fetches are samples.

use std::time::{Duration, Instant};

use crate::kafka::rdkafka::interceptor::FetchResponse;
use crate::measure::Sample;
use crate::measure::perf::engine::Meter;
use crate::measure::perf::scheduler::Lease;

/// Holds answers until messages show that they brought records. The interceptor sees only an
/// answer's size and time, and an error can be as large as a small batch.
pub struct FetchClassifier {
    partition: Option<usize>,
    /// The size of the topics' names, which older answers repeat.
    names: usize,
    cursors: usize,
    pending: Vec<FetchResponse>,
    throttles: Vec<Duration>,
    smallest_request: usize,
    /// How long a quota has held the reading back since the last record.
    pub throttled: Duration,
    pub last_progress: Instant,
    pub last_answer: Option<Instant>,
}

impl FetchClassifier {
    /// More than one partition's part of an answer without records, and less than with any.
    const EMPTY: usize = 104;
    const EMPTY_PER_PARTITION: usize = 42;
    const TOPIC_IDS: i16 = 13;
    const THROTTLES_AFTERWARDS: i16 = 8;

    pub fn new(lease: &Lease, together: bool) -> Self {
        let topics: std::collections::BTreeSet<_> =
            lease.cursors.iter().map(|c| &c.id.topic).collect();
        Self {
            partition: (!together).then(|| lease.cursors[0].index),
            names: topics.iter().map(|name| name.len()).sum(),
            cursors: lease.cursors.len(),
            pending: Vec::new(),
            throttles: Vec::new(),
            smallest_request: usize::MAX,
            last_progress: Instant::now(),
            last_answer: None,
            throttled: Duration::ZERO,
        }
    }

    pub fn note(
        &mut self,
        answers: Vec<FetchResponse>,
        throttles: Vec<Duration>,
        meter: &mut Meter,
    ) {
        self.throttles.extend(throttles);
        for answer in answers {
            let names = if answer.version < Self::TOPIC_IDS { self.names } else { 0 };
            let empty = Self::EMPTY + names + (self.cursors - 1) * Self::EMPTY_PER_PARTITION;
            self.last_answer = Some(answer.sent + answer.time);
            self.smallest_request = self.smallest_request.min(answer.request_bytes);
            if answer.muted {
                meter.throttled(answer.time);
            }
            if answer.is_throttle() {
                self.last_progress = Instant::now();
                self.throttled += answer.time;
                meter.fetched(answer.sent, answer.time);
            } else if answer.bytes <= empty {
                meter.empty(answer.sent, answer.time);
            } else {
                // Aborted records and markers bring no message, yet the reading moves on.
                if answer.bytes > empty + 512 {
                    self.last_progress = Instant::now();
                }
                self.pending.push(answer);
            }
        }
    }

    pub fn book(&mut self, meter: &mut Meter) {
        (self.last_progress, self.throttled) = (Instant::now(), Duration::ZERO);
        for answer in self.pending.drain(..) {
            // For a moment after a leader moves here, a fetch also covers another lane's partition.
            if self.partition.is_some() && answer.request_bytes > self.smallest_request {
                meter.fetched(answer.sent, answer.time);
                continue;
            }
            // Old brokers delay the throttled answer itself.
            let explains = |throttle: &Duration| throttle.mul_f64(0.9) <= answer.time;
            let old = answer.version < Self::THROTTLES_AFTERWARDS;
            let delayed = self.throttles.iter().position(explains).filter(|_| old);
            if let Some(at) = delayed {
                meter.throttled(self.throttles.remove(at));
            }
            meter.sample(Sample {
                partition: self.partition,
                sent: answer.sent,
                time: answer.time,
                queued: Duration::ZERO,
                first_byte: None,
                bytes: answer.bytes as u64,
                held: answer.muted || delayed.is_some(),
            });
        }
        self.throttles.drain(..self.throttles.len().saturating_sub(1));
    }
}
