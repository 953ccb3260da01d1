//! Records what happens during one lease in the broker's statistics.

use std::sync::Mutex;
use std::time::Duration;

use crate::measure::perf::engine::pacer::Pacer;
use crate::measure::perf::scheduler::{Cursor, Lease};
use crate::measure::{BrokerStats, Sample, SampleKind};
use crate::model::{TcpFigures, lock};
use crate::system::clock::Instant;

pub struct LeaseRecorder<'a> {
    stats: &'a Mutex<BrokerStats>,
    /// The broker's schedule, if the run has a set rate.
    pub pacer: Option<&'a Mutex<Pacer>>,
    is_remote: bool,
    first_sent: Option<Instant>,
    last_record: Option<Instant>,
    /// The time since `first_sent` that was spent waiting for the broker, a quota or the pacer.
    waiting: Duration,
    /// `waiting` as it was at `last_record`.
    waiting_by_last_record: Duration,
}

impl<'a> LeaseRecorder<'a> {
    pub fn new(
        stats: &'a Mutex<BrokerStats>,
        pacer: Option<&'a Mutex<Pacer>>,
        lease: &Lease,
    ) -> Self {
        Self {
            stats,
            pacer,
            is_remote: lease.is_remote,
            first_sent: None,
            last_record: None,
            waiting: Duration::ZERO,
            waiting_by_last_record: Duration::ZERO,
        }
    }

    pub fn connected(&mut self, took: Duration) {
        let waits = &mut lock(self.stats).waits;
        waits.connections += 1;
        waits.connect_s += took.into();
    }

    pub fn sample(&mut self, mut sample: Sample, tcp: Option<TcpFigures>) {
        if self.is_remote && sample.kind == SampleKind::Timed {
            sample.kind = SampleKind::Remote;
        }
        self.waited(sample.sent, sample.time);
        let mut stats = lock(self.stats);
        stats.sample(sample);
        stats.tcp = stats.tcp.into_iter().chain(tcp).reduce(TcpFigures::plus);
    }

    /// A response without records.
    pub fn empty(&mut self, sent: Instant, time: Duration) {
        self.waited(sent, time);
        let waits = &mut lock(self.stats).waits;
        waits.empty_fetches += 1;
        waits.empty_s += time.into();
    }

    /// Time that is neither a sample nor this tool's own work.
    pub fn waited(&mut self, sent: Instant, time: Duration) {
        self.first_sent.get_or_insert(sent);
        self.waiting += time;
    }

    /// A pause that the broker or the user asked for.
    pub fn paused(&mut self, time: Duration) {
        if self.first_sent.is_some() {
            self.waiting += time;
        }
    }

    pub fn throttled(&mut self, time: Duration) {
        lock(self.stats).waits.throttled_s += time.into();
    }

    pub fn timed_out(&mut self) {
        lock(self.stats).waits.unanswered_fetches += 1;
    }

    /// Moves a cursor past `records` records, and counts them.
    pub fn advance(
        &mut self,
        cursor: &mut Cursor,
        next_offset: i64,
        records: u64,
        payload: u64,
        now: Instant,
    ) {
        lock(self.stats).records(
            cursor.index,
            (cursor.position, next_offset),
            records,
            payload,
            now,
        );
        cursor.advance(records, next_offset);
        self.count_as_active_until(now);
    }

    pub fn has_records(&self) -> bool {
        self.last_record.is_some()
    }

    pub fn count_as_active_until(&mut self, now: Instant) {
        self.last_record = Some(now);
        self.waiting_by_last_record = self.waiting;
    }

    /// Records the lease's active time: from its first fetch to its last record.
    pub fn close(self, lease: &Lease) {
        if let (Some(from), Some(to)) = (self.first_sent, self.last_record) {
            let to = to.max(from);
            let mut stats = lock(self.stats);
            stats.active(
                lease.cursors.iter().map(|cursor| (cursor.index, cursor.is_piece)),
                from,
                to,
            );
            stats.waits.tool_s += (to - from).saturating_sub(self.waiting_by_last_record).into();
        }
    }
}
