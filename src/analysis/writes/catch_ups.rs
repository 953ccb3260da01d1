//! Holds each link's catch-up times against those of the links between other brokers.

use std::collections::BTreeMap;

use crate::analysis::thresholds::{
    BUSY_SLOW_LINK, LINK_STALL_RATIO, LINK_STALL_SHARE, LINK_STALLS, MIN_CATCH_UPS, POLL_NOISE,
    REGION_CATCH_UP, ROUND_TRIPS_PER_CATCH_UP, SLOW_LINK, ZONE_DISTANCE,
};
use crate::model::{
    BrokerId, CatchUp, Doubt, Figure, Millis, Outcome, Partners, ReplicationLink, RuledOut, Run,
    SlowReplication, Untested, WritePath, quantile,
};

/// A link with enough times.
struct Timed<'a> {
    link: ReplicationLink,
    catch_up: &'a CatchUp,
    median: Millis,
    stalled_share: f64,
}

impl Timed<'_> {
    fn stalls(&self) -> bool {
        self.catch_up.stalls >= LINK_STALLS && self.stalled_share >= LINK_STALL_SHARE
    }

    /// Slower than any distance explains.
    fn is_slow_anywhere(&self) -> bool {
        self.stalls() || self.median > REGION_CATCH_UP
    }

    /// Whether a fault in this link's row or column would spare the other.
    fn is_apart_from(&self, other: &Timed) -> bool {
        self.link.leader != other.link.leader && self.link.follower != other.link.follower
    }

    fn figure(&self, partners: Partners, baseline: Millis) -> Figure {
        let p90 = self.catch_up.ms.quantile(0.9).unwrap_or(self.median);
        Figure::SlowReplication(SlowReplication { partners, median: self.median, p90, baseline })
    }
}

fn timed(path: &WritePath) -> Vec<Timed<'_>> {
    let enough = path
        .catch_ups
        .iter()
        .filter(|catch_up| catch_up.ms.count() >= MIN_CATCH_UPS || catch_up.stalls >= LINK_STALLS);
    let timed = enough.map(|catch_up| Timed {
        link: catch_up.link,
        catch_up,
        median: catch_up.ms.median().unwrap_or_default(),
        stalled_share: catch_up.ms.above(CatchUp::STALL).0 as f64 / catch_up.ms.count() as f64,
    });
    timed.collect()
}

/// The lower quartile, since one broker can be an end of most links in a small cluster.
fn quicker<T: Copy + Into<f64>>(values: impl Iterator<Item = T>) -> Option<T> {
    quantile(values, 0.25)
}

pub fn judge(
    run: &Run,
    path: &WritePath,
    is_host_busy: bool,
) -> BTreeMap<ReplicationLink, Outcome> {
    let all = timed(path);
    let margin = if is_host_busy { BUSY_SLOW_LINK } else { SLOW_LINK };
    let rack_of: BTreeMap<_, _> =
        run.brokers.iter().map(|row| (row.broker.id, row.broker.rack.as_deref())).collect();
    let racks = |link: ReplicationLink| {
        let [a, b] = link.ends().map(|id| rack_of.get(&id).copied().flatten());
        [a.min(b), a.max(b)]
    };
    let outcome = |own: &Timed| {
        let to_follower = || Partners::Followers(vec![own.link.follower]);
        let others = || all.iter().filter(|other| own.is_apart_from(other));
        let Some(baseline) = quicker(others().map(|other| other.median)) else {
            let best = quicker(all.iter().map(|any| any.median)).unwrap_or(own.median);
            return match own.is_slow_anywhere() {
                true => Outcome::Doubtful(Doubt::IdlePeers, own.figure(to_follower(), best).into()),
                false => Outcome::Untested(Untested::NoTimedLinks),
            };
        };
        let mut limit = margin.limit(baseline);
        if let own_racks @ [a, b] = racks(own.link)
            && a != b
        {
            let alike = quicker(
                others().filter(|other| racks(other.link) == own_racks).map(|other| other.median),
            );
            let as_alike = alike
                .filter(|&time| time <= REGION_CATCH_UP)
                .map_or(limit, |time| margin.limit(time));
            limit = as_alike.max(limit + ZONE_DISTANCE * ROUND_TRIPS_PER_CATCH_UP);
        }
        limit += path.poll_interval_ms * (POLL_NOISE / (own.catch_up.ms.count() as f64).sqrt());
        let usual_share = quicker(others().map(|other| other.stalled_share)).unwrap_or_default();
        if own.median >= limit
            || own.stalls() && own.stalled_share >= LINK_STALL_RATIO * usual_share
        {
            Outcome::Proven(own.figure(to_follower(), baseline).into())
        } else {
            Outcome::Clear(RuledOut::Replication(limit - baseline))
        }
    };
    all.iter().map(|own| (own.link, outcome(own))).collect()
}

/// Then no link stands out, and yet replication is not well.
pub fn are_most_slow(path: &WritePath) -> bool {
    let all = timed(path);
    2 * all.iter().filter(|own| own.is_slow_anywhere()).count() > all.len()
}

/// The slowest link on which the broker follows, if that is slower than the others.
pub fn slowest_of(path: &WritePath, id: BrokerId) -> Option<Figure> {
    let all = timed(path);
    let own = all
        .iter()
        .filter(|own| own.link.follower == id)
        .max_by(|a, b| a.median.total_cmp(&b.median))?;
    let baseline =
        quicker(all.iter().filter(|other| own.is_apart_from(other)).map(|other| other.median))?;
    SLOW_LINK
        .is_reached(own.median, baseline)
        .then(|| own.figure(Partners::Leaders(vec![own.link.leader]), baseline))
}
