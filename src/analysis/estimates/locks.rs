//! How often requests waited for the locks of the logs in one directory, which an append holds.

use crate::analysis::stats::chance_of_at_least;
use crate::analysis::thresholds::MIN_WRITES;
use crate::model::{Excess, LogLocks, Millis, WriteWaits};

/// One directory, or all of a broker that does not tell them apart.
pub struct Dir<'a> {
    pub locks: &'a LogLocks,
    pub waits: WriteWaits,
}

impl<'a> Dir<'a> {
    pub fn new(locks: &'a LogLocks) -> Self {
        let waits = WriteWaits {
            count: locks.wait_ms.count(),
            requests: locks.ping_ms.count(),
            time: locks.wait_ms.quantile(0.9).unwrap_or_default(),
            of_pings: locks.ping_wait_ms.count(),
        };
        Self { locks, waits }
    }

    /// Its waits against those of the pings beside them. The chance is that of a coin falling so unevenly.
    pub fn against_pings(&self) -> Excess {
        let WriteWaits { count, requests, of_pings, .. } = self.waits;
        // The chance is summed term by term, and more events than this change nothing.
        let scale = count.saturating_add(of_pings) / 1000 + 1;
        let chance = chance_of_at_least(count / scale, of_pings / scale, 0.5);
        Excess { event: "wait", count, requests, expected: of_pings as f64, chance, waits: None }
    }

    /// The waits that lasted longer than `from`.
    pub fn stalls(&self, from: Millis) -> WriteWaits {
        WriteWaits {
            count: self.locks.wait_ms.above(from).0,
            time: self.locks.wait_ms.max().unwrap_or_default(),
            of_pings: self.locks.ping_wait_ms.above(from).0,
            ..self.waits
        }
    }

    pub fn is_tested(&self) -> bool {
        self.locks.writes_seen >= MIN_WRITES && self.waits.requests >= MIN_WRITES
    }

    /// The waits that it would have if each append took a second.
    pub fn exposure(&self) -> f64 {
        self.locks.writes_seen as f64 * self.waits.requests as f64 / self.locks.span_s.0.max(1.0)
    }

    pub fn net_waits(&self) -> f64 {
        self.waits.count as f64 - self.waits.of_pings as f64
    }
}
