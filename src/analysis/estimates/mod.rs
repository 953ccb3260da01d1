//! What is true of one broker, from its own samples. Nothing here knows of its peers, or calls it faulty.

mod bad_flows;
mod black_hole;
pub mod breakdown;
mod busy;
mod disk;
mod fetches;
mod followers;
mod handshakes;
mod interval;
mod late_requests;
mod leader;
mod link;
mod locks;
mod packet_loss;
mod probed;
mod source_ports;
mod window;

pub use busy::is_busy;
pub use disk::{CACHE_NOISE, Disk, FirstRead};
pub use fetches::Fetches;
pub use followers::{Followers, Lagging};
pub use late_requests::Connects;
pub use leader::Leader;
pub use link::Link;
pub use locks::Dir;
pub use packet_loss::{
    Count, PacketLoss, count_timeouts, has_timeout, has_waited_for_packet, was_only_late,
};
pub use probed::{ProbedBroker, Samples};
pub use window::{LEAST_WINDOW, most_round_trips, usual_round_trips};
