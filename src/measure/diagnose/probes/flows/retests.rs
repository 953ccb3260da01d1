//! Chooses the source ports to bind again. A path's fault follows its port, and a broker's does not.
//!
//! Its limits only decide what is sampled, and are below those of any verdict.

use std::collections::BTreeMap;

use crate::model::{Direction, Flow, Millis, Seconds};

/// By then the broker has closed its end, and a passing trouble may be over.
const WAIT: Seconds = Seconds(0.5);
const MAX_TRIES_PER_PORT: u32 = 6;
/// While more of the fresh flows than this look bad, the port is hardly the reason.
const MAX_BAD_SHARE: f64 = 0.7;
const SLOW_HANDSHAKE: Millis = Millis(500.0);
/// How far above the best so far a ping looks late, or a transfer slow.
const SLOW_RATIO: f64 = 2.5;
const SLOW_FROM: Millis = Millis(4.0);
/// The same for the kernel's round trip.
const LONGER_PATH_FROM: Millis = Millis(1.0);

/// In the order in which they are looked into.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Symptom {
    Failed,
    Lossy,
    Late,
    SlowTransfer,
}

#[derive(Default)]
pub struct Retests {
    /// Each port's tries, and what its first showed.
    ports: BTreeMap<u16, (u32, Option<Symptom>)>,
    /// With when each is due.
    waiting: Vec<(Symptom, u16, Seconds)>,
    /// The shortest kernel round trip, ping, read and upload.
    best: [Option<Millis>; 4],
    was_last: bool,
}

impl Retests {
    /// At most every second flow is one, so that fresh flows of the same time stand beside them.
    pub fn next(&mut self, now: Seconds) -> Option<u16> {
        let is_rare = |symptom| {
            let with_it = self.ports.values().filter(|(_, first)| *first == Some(symptom)).count();
            with_it as f64 <= MAX_BAD_SHARE * self.ports.len() as f64
        };
        let due =
            self.waiting.iter().enumerate().filter(|(_, (symptom, _, due))| {
                !self.was_last && *due <= now && is_rare(*symptom)
            });
        let next = due.min_by_key(|(_, (symptom, ..))| symptom).map(|(index, _)| index);
        self.was_last = next.is_some();
        next.map(|index| self.waiting.remove(index).1)
    }

    /// Notes a flow that has just ended.
    pub fn note(&mut self, flow: &Flow, now: Seconds) {
        let symptom = self.symptom(flow);
        let (tries, first) = self.ports.entry(flow.source_port).or_insert((0, symptom));
        *tries += 1;
        if let Some(symptom) = symptom.filter(|_| symptom <= *first && *tries < MAX_TRIES_PER_PORT)
        {
            self.waiting.push((symptom, flow.source_port, now + WAIT));
        }
    }

    fn symptom(&mut self, flow: &Flow) -> Option<Symptom> {
        let [read, upload] = Direction::BOTH.map(|direction| flow.transfer(direction));
        let mut is_slow = [false; 4];
        for (kind, time) in [flow.rtt, flow.ping, read, upload].into_iter().enumerate() {
            let Some(time) = time else { continue };
            let best = self.best[kind].map_or(time, |best| best.min(time));
            self.best[kind] = Some(best);
            is_slow[kind] = match kind {
                0 => time >= best + LONGER_PATH_FROM,
                _ => time >= (best * SLOW_RATIO).max(best + SLOW_FROM),
            };
        }
        let is_lossy = flow.reads().any(|read| read.hole.is_some())
            || flow.sent_packets().any(|sent| sent.lost() > 0);
        let symptoms = [
            (Symptom::Failed, flow.problem.is_some() || flow.setup.tcp >= Some(SLOW_HANDSHAKE)),
            (Symptom::Lossy, is_lossy),
            (Symptom::Late, is_slow[0] || is_slow[1]),
            (Symptom::SlowTransfer, is_slow[2] || is_slow[3]),
        ];
        symptoms.into_iter().find(|(_, has)| *has).map(|(symptom, _)| symptom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ports of 40 flows, of which those that `is_dead` chooses fail.
    fn ports(is_dead: fn(u16) -> bool) -> Vec<u16> {
        let mut retests = Retests::default();
        let port = |i: u16| {
            let now = Seconds(f64::from(i) / 6.0);
            let port = retests.next(now).unwrap_or(i);
            let problem = is_dead(port).then(String::new);
            retests.note(&Flow { problem, ..Flow::example(1, port, now) }, now);
            port
        };
        (0..40).map(port).collect()
    }

    #[test]
    fn a_bad_port_is_tried_again_unless_all_are_bad() {
        let fresh = Vec::from_iter(0..40);
        assert_eq!(ports(|_| false), fresh);
        assert_eq!(ports(|_| true), fresh);
        let tries = ports(|port| port == 5).into_iter().filter(|&port| port == 5).count();
        assert_eq!(tries, MAX_TRIES_PER_PORT as usize);
    }
}
