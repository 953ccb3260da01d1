//! The replication links that were timed, and which of them are each other's baseline.

use crate::analysis::outcome::MIN_OCCASIONS;
use crate::analysis::thresholds::{MIN_WRITES, SLOW_LINK};
use crate::model::{
    BrokerId, CatchUp, Figure, Millis, Partners, ReplicationLink, SlowReplication, WritePath,
    quantile,
};

pub struct CatchUps<'a>(pub Vec<Timed<'a>>);

/// A link with enough times.
pub struct Timed<'a> {
    pub link: ReplicationLink,
    pub catch_up: &'a CatchUp,
    pub median: Millis,
    /// The share of its times that were stalls.
    pub stalled_share: f64,
}

impl Timed<'_> {
    pub fn figure(&self, partners: Partners, baseline: Millis) -> Figure {
        let p90 = self.catch_up.ms.quantile(0.9).unwrap_or(self.median);
        Figure::SlowReplication(SlowReplication { partners, median: self.median, p90, baseline })
    }
}

impl<'a> CatchUps<'a> {
    pub fn new(path: &'a WritePath) -> Self {
        let enough = path.catch_ups.iter().filter(|catch_up| {
            catch_up.ms.count() >= MIN_WRITES || catch_up.stalls as usize >= MIN_OCCASIONS
        });
        let timed = enough.map(|catch_up| Timed {
            link: catch_up.link,
            catch_up,
            median: catch_up.ms.median().unwrap_or_default(),
            stalled_share: catch_up.ms.above(CatchUp::STALL).0 as f64 / catch_up.ms.count() as f64,
        });
        Self(timed.collect())
    }

    /// The links that a fault in the row or the column of `link` would spare.
    pub fn apart_from(&self, link: ReplicationLink) -> impl Iterator<Item = &Timed<'a>> {
        let is_apart = move |other: &&Timed| {
            link.leader != other.link.leader && link.follower != other.link.follower
        };
        self.0.iter().filter(is_apart)
    }

    /// The lower quartile, since one broker can be an end of most links in a small cluster.
    pub fn quicker<T: Copy + Into<f64>>(values: impl Iterator<Item = T>) -> Option<T> {
        quantile(values, 0.25)
    }

    /// The slowest link on which the broker follows, if that is slower than the others. It tells what
    /// the broker's slow appends do to `acks=all`.
    pub fn slowest_of(&self, id: BrokerId) -> Option<Figure> {
        let followed = self.0.iter().filter(|own| own.link.follower == id);
        let own = followed.max_by(|a, b| a.median.total_cmp(&b.median))?;
        let baseline = Self::quicker(self.apart_from(own.link).map(|other| other.median))?;
        SLOW_LINK
            .is_reached(own.median, baseline)
            .then(|| own.figure(Partners::Leaders(vec![own.link.leader]), baseline))
    }
}
