//! The limits between a broker's log and the consumer: its settings, the buffers, the batches and the disks.

use std::collections::BTreeSet;

use super::backlog::{Backlog, Candidate, Set, by_reader, needs, shortfall, takes};
use super::connections::{Connection, Fetch};
use crate::model::{
    BatchSizes, Bottleneck, FetchLimit, MibPerSec, Millis, Tuning, TypicalFetch, Unexplained,
};

/// A consumer runs at a limit if its fetches take at most this much longer than ours: it also has to
/// hand their records to the application.
pub const REACHED: f64 = 0.6;
const CLIENT_TIME: Millis = Millis(2.0);
/// Spark fetches for only a part of each batch's time.
const REACHED_IN_BATCHES: f64 = 0.5;
/// One that is so much faster than our fetches has other settings, or a shorter way.
const FASTER: f64 = 1.5;
/// A smaller gain is within the error.
pub const MIN_GAIN: f64 = 1.3;
const HEADER_BYTES: f64 = 61.0;
const DEFAULT_SEND_BUFFER: u32 = 100 << 10;

fn disk(connection: &Connection) -> Option<MibPerSec> {
    connection.diagnosed()?.breakdown.disk_mib_per_s
}

/// With the time that its records wait for the disk, which the test reads leave out.
fn cold(connection: &Connection, tunings: &[Tuning]) -> Option<Fetch> {
    let mut fetch = connection.fetch(tunings)?;
    fetch.typical.time +=
        disk(connection).map_or(Millis::ZERO, |it| it.time_for(fetch.typical.bytes as u64));
    Some(fetch)
}

pub fn rate(connection: &Connection) -> Option<f64> {
    cold(connection, &[]).map(Fetch::rate)
}

fn is_reached(backlog: &Backlog, set: &Set) -> bool {
    let share = if backlog.moves_in_step() { REACHED_IN_BATCHES } else { REACHED };
    let least = |it: &&Connection| {
        let fetch = cold(it, &[])?;
        Some(fetch.offsets / (fetch.typical.time * (1.0 / share) + CLIENT_TIME).seconds().0)
    };
    backlog.has_rate()
        && set.iter().map(least).sum::<Option<f64>>().is_some_and(|least| takes(set) >= least)
}

/// Those of `set` that run as fast as their path allows.
pub fn reached<'a>(backlog: &Backlog<'a>, set: &Set<'a>) -> Vec<&'a Connection<'a>> {
    let of_reader = |set: &Set<'a>| {
        let single = Vec::from_iter(set.iter().copied().filter(|it| is_reached(backlog, &[it])));
        let are_all = is_reached(backlog, set) || backlog.moves_in_step() && !single.is_empty();
        if are_all { set.to_vec() } else { single }
    };
    by_reader(set).flat_map(of_reader).collect()
}

/// The limits of connections that run at what their path allows, or that would need more than that.
pub fn judge(backlog: &Backlog, set: &Set, is_reached: bool) -> Vec<Candidate> {
    let busy = |it: &Connection| it.takes().max(it.needs()) / rate(it).unwrap_or(f64::INFINITY);
    let busiest = set.iter().copied().max_by(|a, b| busy(a).total_cmp(&busy(b)));
    let Some((busiest, allows)) = busiest.zip(backlog.group_rate(set, rate)) else {
        return Vec::new();
    };
    let Some(fetch) = busiest.fetch(&[]) else { return Vec::new() };
    let own: f64 = set.iter().filter_map(|it| rate(it)).sum();
    let missing = if is_reached { shortfall(set) } else { needs(set) - own };
    let path = Path { backlog, set, busiest, fetch, allows, own, missing, is_reached };
    if backlog.has_rate() && takes(set) > FASTER * own {
        return vec![Candidate::reached(
            Bottleneck::Unknown(Unexplained::OtherSettings { allows }),
            missing,
        )];
    }
    let mut found = path.settings();
    found.extend(path.small_batches());
    found.extend(path.disks());
    if found.iter().all(|it| it.explains < missing) {
        found.extend(path.beyond_tests());
    }
    if found.is_empty() && is_reached {
        let doubt = Unexplained::Path { fetch: fetch.typical, allows };
        found.push(Candidate::reached(Bottleneck::Unknown(doubt), missing));
    }
    found
}

struct Path<'a> {
    backlog: &'a Backlog<'a>,
    set: &'a Set<'a>,
    /// The one that is described.
    busiest: &'a Connection<'a>,
    fetch: Fetch,
    /// The rate of the whole group, and that of these connections.
    allows: f64,
    own: f64,
    missing: f64,
    is_reached: bool,
}

impl Path<'_> {
    /// `would` is the rate of the whole group without that limit.
    fn candidate(&self, limit: Bottleneck, would: f64) -> Candidate {
        let explains = (would - self.allows).min(self.missing);
        Candidate { limit, is_reached: self.is_reached, explains, gain: self.gain(would) }
    }

    fn gain(&self, would: f64) -> f64 {
        1.0 + (would - self.allows) / self.own.min(self.allows)
    }

    fn rate_with(&self, tunings: &[Tuning]) -> Option<f64> {
        self.backlog.group_rate(self.set, |it| cold(it, tunings).map(Fetch::rate))
    }

    /// The changes that give the most, with that rate.
    fn best(&self) -> (Vec<Tuning>, f64) {
        let tried = self.backlog.samples.reads.test_reads.iter().map(|read| &read.tunings);
        let rates = tried.filter_map(|tunings| Some((tunings.clone(), self.rate_with(tunings)?)));
        rates.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((Vec::new(), self.allows))
    }

    fn settings(&self) -> Vec<Candidate> {
        let best = self.best();
        let limit = |tuning, gains| Bottleneck::Setting {
            tuning,
            fetch: self.fetch.typical,
            allows: self.allows,
            gains,
        };
        let single = |tuning: Tuning| {
            let would = self.rate_with(&[tuning]).filter(|&it| self.gain(it) >= MIN_GAIN)?;
            let more = (self.gain(best.1) >= MIN_GAIN * self.gain(would)).then(|| best.clone());
            let gains = [(vec![tuning], would)].into_iter().chain(more).collect();
            let candidate = self.candidate(limit(tuning, gains), would);
            // Larger fetches would end that wait too, but only by chance.
            let is_the_wait = tuning == Tuning::NoMinimum && self.fetch.was_held_back;
            Some(if is_the_wait {
                Candidate { explains: self.missing, gain: f64::MAX, ..candidate }
            } else {
                candidate
            })
        };
        let all = [Tuning::LargerFetches, Tuning::TunedBuffer, Tuning::NoMinimum];
        let singles = Vec::from_iter(all.into_iter().filter_map(single));
        match best.0.first() {
            Some(&first) if singles.is_empty() && self.gain(best.1) >= MIN_GAIN => {
                vec![self.candidate(limit(first, vec![best.clone()]), best.1)]
            }
            _ => singles,
        }
    }

    fn small_batches(&self) -> Option<Candidate> {
        let BatchSizes { batches, records, bytes, .. } =
            self.set.iter().map(|it| it.batches()).sum();
        let [batches, records, bytes] = [batches, records, bytes].map(|count| count as f64);
        let header_share = HEADER_BYTES * batches / bytes;
        let gain = 1.0 / (1.0 - header_share);
        (MIN_GAIN..f64::INFINITY).contains(&gain).then_some(())?;
        let would = self.backlog.group_rate(self.set, |it| Some(rate(it)? * gain))?;
        let (records_per_batch, bytes_per_record) = (records / batches, bytes / records);
        Some(self.candidate(
            Bottleneck::SmallBatches { records_per_batch, bytes_per_record, header_share, would },
            would,
        ))
    }

    /// Where they take most of a fetch's time.
    fn disks(&self) -> Option<Candidate> {
        let would = self.backlog.group_rate(self.set, |it| it.rate(&[]))?;
        let slowest = self.set.iter().filter_map(|it| disk(it)).reduce(MibPerSec::min)?;
        let brokers = BTreeSet::from_iter(
            self.set.iter().filter(|it| disk(it).is_some()).filter_map(|it| it.broker),
        );
        let limit =
            Bottleneck::Disks { brokers: Vec::from_iter(brokers), slowest, allows: self.allows };
        (self.gain(would) >= 2.0).then(|| self.candidate(limit, would))
    }

    /// What bounds the fetches once the consumer's settings are at their best, and no client can try out.
    fn beyond_tests(&self) -> Option<Candidate> {
        let (tunings, allows) = self.best();
        let fetch: TypicalFetch = self.busiest.fetch(&tunings)?.typical;
        let diagnosed = self.busiest.diagnosed();
        let bytes = diagnosed.and_then(|broker| broker.send_buffer);
        // Linux doubles the size of a buffer, and one `sendfile` may fill it to nearly three times that.
        let buffers = fetch.window() / f64::from(bytes.unwrap_or(DEFAULT_SEND_BUFFER));
        let limit = match fetch.round_trips() {
            _ if diagnosed.is_some_and(|it| it.breakdown.limit == Some(FetchLimit::Link)) => None,
            ..1.5 if tunings.is_empty() || self.gain(allows) < MIN_GAIN => {
                Some(Bottleneck::Setting {
                    tuning: Tuning::LargerFetches,
                    fetch,
                    allows,
                    gains: Vec::new(),
                })
            }
            1.5.. if (0.7..6.0).contains(&buffers) => {
                Some(Bottleneck::SendBuffer { fetch, allows, bytes })
            }
            _ => None,
        };
        Some(Candidate { limit: limit?, is_reached: self.is_reached, explains: 0.0, gain: 1.0 })
    }
}
