//! Puts each broker's estimates beside its peers'. That gives the figures that the rules judge.

mod appends;
mod catch_ups;
mod distance;
mod leaders;
pub mod racks;
mod replicas;
mod round_trips;
mod timings;
mod writes;

pub use appends::{Appends, is_as_slow_as};
pub use catch_ups::{CatchUps, Timed};
pub use leaders::Leaders;
pub use replicas::{FRESH_PING, Replicas, SETUP, TCP_CONNECT, UPLOAD};
pub use round_trips::RoundTrips;
pub use writes::Writes;
