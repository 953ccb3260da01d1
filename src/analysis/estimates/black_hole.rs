//! Finds the size above which packets to or from one broker vanish.

use crate::model::{BlackHole, Direction, MtuTrial};

/// Where all packets above some size stalled, although smaller ones passed.
pub fn find(trials: &[&MtuTrial]) -> Option<BlackHole> {
    let of_direction = |direction| {
        let largest_passed = MtuTrial::largest_passed(trials.iter().copied(), direction)?;
        let larger = trials
            .iter()
            .filter(|trial| trial.direction == direction && trial.packet_bytes > largest_passed);
        Some(BlackHole {
            direction: Some(direction),
            largest_passed,
            smallest_stalled: larger.clone().map(|trial| trial.packet_bytes).min()?,
            stalls: larger.count(),
        })
    };
    Direction::BOTH.into_iter().filter_map(of_direction).reduce(|from, to| BlackHole {
        direction: None,
        ..if (to.stalls, to.largest_passed) > (from.stalls, from.largest_passed) {
            to
        } else {
            from
        }
    })
}
