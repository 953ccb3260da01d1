//! Keeps two probes from reading a broker's disks at once, or within one period of a cap on them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::kafka::protocol::pace::CAP_PERIODS;
use crate::system::clock::{self, Instant};

/// A read that takes longer is stuck in the network, and must not hold up the other probes.
const PATIENCE: Duration = Duration::from_millis(700);

/// Each spaces its own reads.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DiskReader {
    Rounds,
    /// They bring their records into the page cache once.
    NetworkChecks,
}

/// Who read last, and until when.
type Last = Option<(DiskReader, Instant)>;

#[derive(Debug, Clone, Default)]
pub struct DiskTurns(Arc<Mutex<Last>>);

/// It ends when it is dropped.
pub struct DiskTurn {
    reader: DiskReader,
    last: OwnedMutexGuard<Last>,
}

impl DiskTurns {
    pub async fn take(&self, reader: DiskReader) -> Option<DiskTurn> {
        let last = clock::timeout(PATIENCE, self.0.clone().lock_owned()).await?;
        if let Some((_, ended)) = last.filter(|&(other, _)| other != reader) {
            clock::sleep_until(ended + CAP_PERIODS).await;
        }
        Some(DiskTurn { reader, last })
    }
}

impl Drop for DiskTurn {
    fn drop(&mut self) {
        *self.last = Some((self.reader, Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_another_reader_waits_for_a_caps_next_period() {
        let (turns, start) = (DiskTurns::default(), Instant::now());
        let first = turns.take(DiskReader::Rounds).await;
        assert!(turns.take(DiskReader::Rounds).now_or_never().is_none());
        drop(first);
        assert!(turns.take(DiskReader::Rounds).now_or_never().flatten().is_some());
        turns.take(DiskReader::NetworkChecks).await;
        assert!(start.elapsed() >= CAP_PERIODS);
    }
}
