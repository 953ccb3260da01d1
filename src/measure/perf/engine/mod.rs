//! The two engines that fetch records. Both run in the same lanes and yield the same samples.

pub mod client;
pub mod dead_path;
mod decoder;
mod lease_recorder;
pub mod pacer;
pub mod wire;

use crate::measure::perf::scheduler::{BrokerError, Lease};
pub use lease_recorder::LeaseRecorder;

/// An engine's connection to one broker, for one lane.
pub trait Reader: Send {
    /// Fetches at least once and until the lease is over, advancing its cursors.
    fn read(&mut self, lease: &mut Lease, recorder: &mut LeaseRecorder) -> Result<(), BrokerError>;

    /// Leaves a connection that has timed out, unless [`Reader::read`] does that itself.
    fn reconnect(&mut self) -> Result<(), BrokerError> {
        Ok(())
    }
}
