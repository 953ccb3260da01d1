//! What the rules see of disks and replication. `diagnose` and `seed` share it.

use super::{Appends, CatchUps};
use crate::analysis::estimates::Followers;
use crate::model::{BrokerId, Outcome, Run, Untested, WritePath};

pub struct Writes<'a> {
    pub run: &'a Run,
    pub path: &'a WritePath,
    pub appends: Appends<'a>,
    pub catch_ups: CatchUps<'a>,
    pub followers: Followers,
}

impl<'a> Writes<'a> {
    pub fn new(run: &'a Run, path: &'a WritePath) -> Self {
        let (appends, catch_ups) = (Appends::new(path), CatchUps::new(path));
        Self { run, path, appends, catch_ups, followers: Followers::new(run, path) }
    }

    /// Why neither the ISR nor the logs' locks can be trusted on that broker, if they cannot. Only Apache
    /// Kafka is known to keep them as the checks need, and its followers tell where their logs end.
    pub fn why_hidden(&self, id: BrokerId) -> Option<Untested> {
        let refused =
            self.path.offsets_refused.contains(&id).then_some(Untested::NoFollowerOffsets);
        self.path.is_redpanda.then_some(Untested::Redpanda).or(refused)
    }

    /// The outcome of a check of the broker's locks. `found` is `None` if too few writes were seen.
    pub fn of_locks(&self, id: BrokerId, found: Option<Outcome>) -> Outcome {
        let outcome = found.unwrap_or(Outcome::Untested(self.appends.why_untested(id)));
        let hidden = self.why_hidden(id).filter(|_| outcome.evidence().is_none());
        hidden.map_or(outcome, Outcome::Untested)
    }
}
