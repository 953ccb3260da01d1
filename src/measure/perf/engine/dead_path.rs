//! Tells a silent broker from one dead connection to it.

use std::time::Duration;

use super::wire::Brokers;
use super::{LeaseRecorder, Reader};
use crate::kafka::config::Settings;
use crate::kafka::protocol::{Connection, fetch};
use crate::measure::perf::scheduler::{BrokerError, Lease};
use crate::model::{FetchOptions, ProblemKind, lock};
use crate::system::clock;
use crate::system::runtime::runtime;
use crate::system::stop::Stop;

/// A new connection gets this part of the timeout. With more, a broker that has only just woken up
/// would pass for a dead path.
const TIMEOUT_DIVISOR: u32 = 5;

/// A reader that goes on with a new connection, if after a timeout the broker serves one.
pub struct PastDeadPaths {
    pub reader: Box<dyn Reader>,
    pub settings: Settings,
    pub brokers: Brokers,
    pub options: FetchOptions,
    pub stop: Stop,
    /// Whether it has done so since its last record.
    pub has_retried: bool,
}

impl Reader for PastDeadPaths {
    fn read(&mut self, lease: &mut Lease, recorder: &mut LeaseRecorder) -> Result<(), BrokerError> {
        let read = self.reader.read(lease, recorder);
        self.has_retried &= !recorder.has_records();
        if read != Err(BrokerError::Timeout) || lease.is_remote || !self.serves_anew(lease) {
            return read;
        }
        if std::mem::replace(&mut self.has_retried, true) {
            let why = format!(
                "two connections to broker {} went silent, while others work; `fetchscope diagnose` tests its paths",
                lease.broker
            );
            return Err(BrokerError::Refused(ProblemKind::Other.because(why)));
        }
        self.reader.reconnect()
    }
}

impl PastDeadPaths {
    /// Whether the fetch that timed out brings records quickly on a new connection.
    fn serves_anew(&self, lease: &Lease) -> bool {
        let address = lock(&self.brokers)[&lease.broker].address.clone();
        let limit = self.options.timeout() / TIMEOUT_DIVISOR;
        let fetch = async {
            let mut connection = Connection::open(&self.settings, &address, limit).await.ok()?;
            let from = lease.cursors.iter().filter(|it| it.is_open()).map(|it| fetch::Position {
                id: &it.id,
                offset: it.position,
                leader_epoch: it.leader_epoch,
            });
            let options = fetch::Options {
                response_bytes: self.options.response_bytes(),
                ..fetch::Options::new(
                    self.options.fetch_size,
                    fetch::Replica::Leader,
                    Duration::ZERO,
                )
            };
            let (_, response) = connection.fetch(from, options).await.ok()?;
            Some(response.partitions.iter().any(|part| !part.records.is_empty()))
        };
        let fetched = runtime()
            .and_then(|runtime| runtime.block_on(self.stop.or(clock::timeout(limit, fetch))));
        matches!(fetched, Ok(Some(Some(true))))
    }
}
