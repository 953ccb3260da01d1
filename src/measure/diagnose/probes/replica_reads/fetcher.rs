//! Makes the fetches of the rounds on one broker, within its cap on the rate, and counts what they bring.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::connections::{Connections, Kind};
use super::response::{count, count_batches};
use crate::kafka::protocol::fetch::{self, Replica};
use crate::kafka::protocol::pace::Cut;
use crate::kafka::protocol::records::{Counted, RecordCounter};
use crate::kafka::protocol::{ProtocolError, Timing};
use crate::measure::diagnose::probes::{Context, REQUEST_TIMEOUT, transfers};
use crate::measure::{BrokerStats, Sample, SampleKind};
use crate::model::{BatchCount, Broker, Problem, ProblemKind, Read, lock};
use crate::system::clock;

/// Why a broker gave no times in a round.
pub enum ProbeError {
    /// This replica does not hold the offset.
    OffsetMissing,
    NotLeader,
    /// It leads the partition, and its replica selector sends us to a follower.
    Redirected,
    Throttled(Duration),
    Failed(Problem),
    /// A response of so many bytes began where none was expected. Its connection was closed at once, which
    /// ends the broker's read.
    LargeBatch(u64),
    /// This process stood still, or this host has run out of something.
    OwnTrouble,
    /// The broker's limits leave no connection for the rounds.
    NoRoom,
}

/// One fetch to make.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The records from the first of these are counted.
    pub places: &'a [fetch::Position<'a>],
    pub bytes: u32,
    pub cut: Option<Cut>,
    pub replica: Replica,
    pub on: Kind,
    /// The replica's row in the result.
    pub row: usize,
}

pub struct Fetcher<'a, 'b> {
    context: &'a Context<'b>,
    broker: &'a Broker,
    pub stats: Arc<Mutex<BrokerStats>>,
    pub connections: Connections,
    counter: RecordCounter,
    /// The size of this round's large reads.
    read_bytes: u32,
    /// Those of the last read.
    pub batches: BatchCount,
    /// This round's longest wait in what was not timed.
    pub held_up: Duration,
    /// Read in this round.
    bytes: u64,
    /// What a round may read without a wait.
    allowance: u64,
    /// The part of `bytes` beyond the round's allowance that has been waited for already.
    waited_for: u64,
}

impl<'a, 'b> Fetcher<'a, 'b> {
    pub fn new(context: &'a Context<'b>, broker: &'a Broker) -> Self {
        Self {
            context,
            broker,
            stats: context.recorder.stats(broker.id),
            connections: Connections::default(),
            counter: RecordCounter::new(false),
            read_bytes: 0,
            batches: BatchCount::default(),
            held_up: Duration::ZERO,
            bytes: 0,
            allowance: 3 * u64::from(context.experiment.read_bytes()),
            waited_for: 0,
        }
    }

    /// Only its reads of so many `bytes` count as the broker's fetch times.
    pub fn begin_round(&mut self, bytes: u32) {
        (self.read_bytes, self.held_up) = (bytes, Duration::ZERO);
    }

    /// The bytes read since the last call.
    pub fn take_bytes(&mut self) -> u64 {
        self.waited_for = 0;
        std::mem::take(&mut self.bytes)
    }

    /// Counts the bytes of a read whose time is not wanted.
    pub fn count_untimed(&mut self, timing: &Timing) {
        self.bytes += timing.bytes;
        lock(&self.stats).sample(Sample::of(timing, SampleKind::BytesOnly));
    }

    /// Gives up a response that has `begun` with a large batch.
    pub fn abandon(&mut self, begun: fetch::Begun) -> ProbeError {
        self.connections.close();
        self.bytes += begun.size as u64;
        ProbeError::LargeBatch(begun.size as u64)
    }

    pub async fn read(&mut self, request: Request<'_>, is_paced: bool) -> Result<Read, ProbeError> {
        let begun = self.begin(request).await?;
        self.finish(request, begun, is_paced).await?;
        Ok(transfers::saved(begun.timing))
    }

    pub async fn begin(&mut self, request: Request<'_>) -> Result<fetch::Begun, ProbeError> {
        // A batch comes whole even if it is larger than was asked for, so wait until the cap allows more.
        let over_allowance = self.bytes.saturating_sub(self.allowance);
        if over_allowance > self.waited_for {
            clock::sleep(Duration::from_secs_f64(
                (over_allowance - self.waited_for) as f64 / self.context.experiment.round_rate(),
            ))
            .await;
            self.waited_for = over_allowance;
        }
        let connection = self.connections.get(request.on);
        connection.watch_packet_order();
        let options = fetch::Options::new(request.bytes, request.replica, REQUEST_TIMEOUT / 2);
        let begin = connection.begin_fetch(request.places.iter().copied(), options, request.cut);
        match clock::timeout(REQUEST_TIMEOUT, begin).await {
            Some(begun) => begun.map_err(|why| self.failed(&why)),
            None => Err(self.unanswered(request)),
        }
    }

    pub async fn finish(
        &mut self,
        request: Request<'_>,
        begun: fetch::Begun,
        is_paced: bool,
    ) -> Result<Counted, ProbeError> {
        let connection = self.connections.get(request.on);
        let finish = async {
            let response = connection.finish_fetch(begun, is_paced).await?;
            self.batches = count_batches(&response);
            if is_paced {
                self.held_up = self.held_up.max(response.held_up);
            }
            count(&response, request.places[0], &mut self.counter)
        };
        let counted = match clock::timeout(REQUEST_TIMEOUT, finish).await {
            Some(counted) => counted.map_err(|why| self.failed(&why))?,
            None => return Err(self.unanswered(request)),
        };
        self.bytes += begun.size as u64;
        let counted = counted?;
        let Request { bytes, row, .. } = request;
        let Timing { sent, first_byte, total, spans_pause, .. } = begun.timing;
        let is_timed = bytes == self.read_bytes && !spans_pause && !begun.is_cut();
        let mut stats = lock(&self.stats);
        stats.sample(Sample {
            partition: Some(row),
            sent,
            time: total,
            queued: None,
            first_byte: Some(first_byte),
            bytes: begun.size as u64,
            kind: if is_timed { SampleKind::Timed } else { SampleKind::BytesOnly },
        });
        stats.active([(row, false)], sent, sent + total);
        if spans_pause {
            return Err(ProbeError::OwnTrouble);
        }
        Ok(counted)
    }

    fn unanswered(&mut self, request: Request<'_>) -> ProbeError {
        self.bytes += u64::from(request.bytes);
        lock(&self.stats).waits.unanswered_fetches += 1;
        self.connections.close();
        let waited = ProtocolError::Timeout(REQUEST_TIMEOUT);
        let why = format!("a fetch of {} got {waited}", request.places[0].id);
        ProbeError::Failed(ProblemKind::NoResponse.because(why))
    }

    pub fn failed(&mut self, why: &ProtocolError) -> ProbeError {
        self.connections.close();
        if matches!(why, ProtocolError::Released) {
            return ProbeError::NoRoom;
        }
        self.context.problem(self.broker, why).map_or(ProbeError::OwnTrouble, ProbeError::Failed)
    }
}
