//! Finds the events in the samples of the light probes, and keeps their log and history.

mod broker;
mod bursts;
mod history;
mod late_pings;
mod log;
mod overlap;
mod past;
mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use history::{new_history, record_ping};
pub use log::EventLog;
pub use past::Past;

use crate::analysis::thresholds::WATCH_STANDING;
use crate::model::{BrokerId, BrokerStatus, Incident, Seconds, Seen, Symptom, WatchSample};
use broker::BrokerDetector;
use status::RecentSamples;

/// An incident is listed at this age, when other brokers have had time to show the same.
const LISTED_AFTER: Seconds = Seconds(1.5);
/// It is final this long after its end, when all symptoms of the same fault have been seen.
const FINAL_AFTER: Seconds = Seconds(3.0);

/// It reads no clock. All times are in [`unix_time`](crate::model::unix_time).
#[derive(Default)]
pub struct Detector {
    brokers: BTreeMap<BrokerId, (BrokerDetector, RecentSamples)>,
    have_left: BTreeSet<BrokerId>,
    /// Those that are not yet final.
    ended: Vec<Incident>,
}

/// In the order of their starts.
#[derive(Default)]
pub struct Incidents {
    /// Each is handed out once.
    pub finished: Vec<Incident>,
    /// These may still change.
    pub current: Vec<Incident>,
}

impl Detector {
    pub fn add(&mut self, sample: &WatchSample) {
        let WatchSample { broker, at, ref seen } = *sample;
        let moment = |symptom| Incident {
            brokers: vec![broker],
            start: at,
            end: at,
            ongoing: false,
            symptom,
        };
        match seen {
            Seen::Joined => {
                self.ended.push(moment(Symptom::Joined { again: self.have_left.remove(&broker) }));
            }
            Seen::Left => {
                self.have_left.insert(broker);
                self.ended.push(moment(Symptom::Left));
            }
            Seen::Forgotten => {
                let open =
                    self.brokers.remove(&broker).into_iter().flat_map(|(it, _)| it.ongoing());
                self.ended.extend(open.map(|incident| Incident { ongoing: false, ..incident }));
                self.ended.push(moment(Symptom::Forgotten));
            }
            _ => {
                let new = || (BrokerDetector::new(broker), RecentSamples::default());
                let (detector, recent) = self.brokers.entry(broker).or_insert_with(new);
                recent.add(at, seen);
                self.ended.extend(detector.add(at, seen));
            }
        }
    }

    pub fn incidents(&mut self, now: Seconds) -> Incidents {
        let mut all = std::mem::take(&mut self.ended);
        all.extend(self.brokers.values().flat_map(|(detector, _)| detector.ongoing()));
        let mut found = Incidents::default();
        for (incident, parts) in overlap::join(all, self.brokers.len()) {
            if !incident.ongoing && now - incident.end >= FINAL_AFTER {
                found.finished.push(incident);
                continue;
            }
            // What a standing incident has explained need not be kept for as long as that lasts.
            let is_needed =
                |part: &Incident| incident.brokers.len() > 1 || now - part.end < WATCH_STANDING;
            self.ended.extend(parts.into_iter().filter(|part| !part.ongoing && is_needed(part)));
            if now - incident.start >= LISTED_AFTER {
                found.current.push(incident);
            }
        }
        found
    }

    pub fn statuses(&self) -> Vec<BrokerStatus> {
        self.brokers.iter().map(|(&id, (_, recent))| recent.status(id)).collect()
    }
}
