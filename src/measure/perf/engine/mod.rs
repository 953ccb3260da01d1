//! Reads a plan from the brokers. Both engines run in the same lanes and yield the same samples.

pub mod client;
mod meter;
pub mod pacer;
pub mod wire;

use crate::measure::perf::scheduler::{BrokerError, Lease};
pub use meter::Meter;

/// One lane's way to one broker.
pub trait Reader: Send {
    /// Fetches at least once and until the turn is over, advancing its cursors.
    fn read(&mut self, lease: &mut Lease, meter: &mut Meter) -> Result<(), BrokerError>;
}
