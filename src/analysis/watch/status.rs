//! A broker's latest figures, for the live view.

use std::collections::VecDeque;

use super::broker::packets_lost;
use crate::analysis::estimates::Count;
use crate::model::{BrokerId, BrokerStatus, Millis, Seconds, Seen, quantile};

/// A minute of pings or of transfers, and more seconds than a terminal is wide.
const KEPT: usize = 240;

/// The newest come first.
#[derive(Default)]
pub struct RecentSamples {
    last: Option<Millis>,
    worst: Option<Millis>,
    pings: VecDeque<Millis>,
    transfers: VecDeque<Count>,
    seconds: VecDeque<(i64, Option<Millis>)>,
}

impl RecentSamples {
    pub fn add(&mut self, at: Seconds, seen: &Seen) {
        match *seen {
            Seen::Ping { time, .. } => {
                self.pings.push_front(time);
                self.pings.truncate(KEPT);
                self.show(at + time.seconds(), Some(time));
            }
            Seen::Waiting(time) => self.show(at + time.seconds(), Some(time)),
            Seen::Failed(_) => self.show(at, None),
            _ => {
                if let Some(packets) = packets_lost(seen) {
                    self.transfers.push_front(packets);
                    self.transfers.truncate(KEPT);
                }
            }
        }
    }

    fn show(&mut self, at: Seconds, time: Option<Millis>) {
        self.last = time;
        self.worst = self.worst.into_iter().chain(time).reduce(Millis::max);
        let second = at.0 as i64;
        match self.seconds.front_mut() {
            Some((newest, slowest)) if *newest == second => {
                *slowest = slowest.zip(time).map(|(a, b)| a.max(b));
            }
            _ => self.seconds.push_front((second, time)),
        }
        self.seconds.truncate(KEPT);
    }

    pub fn status(&self, broker: BrokerId) -> BrokerStatus {
        let all = Count::sum(self.transfers.iter().copied());
        BrokerStatus {
            broker,
            last: self.last,
            median: quantile(self.pings.iter().copied(), 0.5),
            worst: self.worst,
            loss: (all.watched > 0).then(|| all.rate()),
            seconds: self.seconds.iter().rev().map(|&(_, slowest)| slowest).collect(),
        }
    }
}
