//! A follower takes far longer to catch up with one leader than others do on the links between other
//! brokers, or it stalls far more often.
//!
//! It fires when its median is three times and 8 ms beyond the lower quartile of those links, or when it was
//! 100 ms behind on three occasions and far more often than they were.

use std::collections::BTreeMap;

use crate::analysis::baselines::{CatchUps, Timed, Writes};
use crate::analysis::outcome::{ExcessThreshold, Margin, Rarity, ShiftThreshold, recurring, shift};
use crate::analysis::thresholds::{BEYOND_ANY_DISTANCE, SLOW_LINK, ZONE_DISTANCE};
use crate::model::{
    CatchUp, Doubt, Excess, Millis, Outcome, Partners, ReplicationLink, RuledOut, Shift, Untested,
};

/// The margin of a link's median where an end is busy, in place of [`SLOW_LINK`].
const BUSY_SLOW_LINK: Margin = Margin::new(3.0, 25.0);
/// Polls blur a median by up to this many intervals, divided by the root of the number of times.
const POLL_NOISE: f64 = 2.3;
/// A follower may need this many round trips to learn of a record and fetch it, on a new window.
const ROUND_TRIPS_PER_CATCH_UP: f64 = 3.0;
/// A link's stalled catch-ups, against the share of the quicker links. Their separate occasions stand
/// in for a test of chance.
const STALLED_CATCH_UPS: ExcessThreshold = ExcessThreshold {
    ratio: 4.0,
    min_share: 0.05,
    doubt: Rarity { events: 0, chance: 1.0 },
    fault: Rarity { events: 0, chance: 1.0 },
};

pub fn judge(writes: &Writes) -> BTreeMap<ReplicationLink, Outcome> {
    let all = &writes.catch_ups;
    let rack_of: BTreeMap<_, _> =
        writes.run.brokers.iter().map(|row| (row.broker.id, row.broker.rack.as_deref())).collect();
    let racks = |link: ReplicationLink| {
        let [a, b] = link.ends().map(|id| rack_of.get(&id).copied().flatten());
        [a.min(b), a.max(b)]
    };
    let outcome = |own: &Timed| {
        let is_busy = own.link.ends().iter().any(|&id| writes.appends.is_busy(id));
        let margin = if is_busy { BUSY_SLOW_LINK } else { SLOW_LINK };
        let figure = |baseline| own.figure(Partners::Followers(vec![own.link.follower]), baseline);
        let others = || all.apart_from(own.link);
        let Some(baseline) = CatchUps::quicker(others().map(|other| other.median)) else {
            let best = CatchUps::quicker(all.0.iter().map(|any| any.median)).unwrap_or(own.median);
            return match is_slow_anywhere(own) {
                true => Outcome::Doubtful(Doubt::IdlePeers, figure(best).into()),
                false => Outcome::Untested(Untested::NoTimedLinks),
            };
        };
        // The time that it is held against, and what its distance may add to that.
        let mut against = (baseline, Millis::ZERO);
        let limit = |(time, distance)| margin.limit(time) + distance;
        if let own_racks @ [a, b] = racks(own.link)
            && a != b
        {
            against = (baseline, ZONE_DISTANCE * ROUND_TRIPS_PER_CATCH_UP);
            let alike = others().filter(|other| racks(other.link) == own_racks);
            let alike = CatchUps::quicker(alike.map(|other| other.median));
            let alike =
                alike.filter(|&time| time <= BEYOND_ANY_DISTANCE).map(|it| (it, Millis::ZERO));
            against = alike.filter(|&alike| limit(alike) > limit(against)).unwrap_or(against);
        }
        let samples = own.catch_up.ms.count() as f64;
        let (usual, distance) = against;
        let noise = writes.path.poll_interval_ms * (POLL_NOISE / samples.sqrt());
        let median = Shift::new("catch-up", own.median - distance - noise, usual);
        let usual_share = CatchUps::quicker(others().map(|other| other.stalled_share));
        if shift(median, ShiftThreshold::without_doubt(margin)).is_proven()
            || stalls(own, usual_share.unwrap_or_default())
        {
            Outcome::Proven(figure(baseline).into())
        } else {
            Outcome::Clear(RuledOut::Replication(limit(against) + noise - baseline))
        }
    };
    all.0.iter().map(|own| (own.link, outcome(own))).collect()
}

fn stalls(own: &Timed, usual_share: f64) -> bool {
    let times = &own.catch_up.ms;
    let stalled = Excess {
        event: "stall",
        count: times.above(CatchUp::STALL).0,
        requests: times.count(),
        expected: usual_share * times.count() as f64,
        chance: 1.0,
        waits: None,
    };
    recurring(stalled, own.catch_up.stalls as usize, STALLED_CATCH_UPS).is_proven()
}

/// Slower than any distance explains.
fn is_slow_anywhere(own: &Timed) -> bool {
    stalls(own, 0.0) || own.median > BEYOND_ANY_DISTANCE
}

pub fn are_most_slow(all: &CatchUps) -> bool {
    2 * all.0.iter().filter(|own| is_slow_anywhere(own)).count() > all.0.len()
}
