//! Reads a plan from the brokers. Both engines run in the same lanes and yield the same samples.

mod client;
mod group;
pub mod ladder;
mod meter;
mod pacer;
mod session;
pub mod shared;
mod wire;

pub use client::{Producer, Refusal};
pub use session::Session;

use crate::plan::{Trouble, Turn};
use meter::Meter;

/// One lane's way to one broker.
trait Reader: Send {
    /// Fetches at least once and until the turn is over, advancing its cursors.
    fn read(&mut self, turn: &mut Turn, meter: &mut Meter) -> Result<(), Trouble>;
}
