//! Whether a trouble follows the source port, as that of one link in a bundle does.

use std::collections::BTreeMap;

use crate::analysis::outcome::FALSE_ALARM;
use crate::analysis::stats::chance_of_at_least;
use crate::model::Flow;

/// A trouble follows a port if it comes back in this share of the tries.
const REPEATED_ON_PORT: f64 = 0.6;

/// The ports on which the trouble came back, if it did so more often than on fresh ones. `flows` are
/// one broker's, in order. `is_bad` is `None` for a flow that cannot tell.
pub fn of_trouble(flows: &[&Flow], is_bad: impl Fn(&Flow) -> Option<bool>) -> Option<Vec<u16>> {
    let mut tries = BTreeMap::<u16, Vec<bool>>::new();
    let (mut fresh, mut retests, mut before_retests) = (Vec::new(), Vec::new(), Vec::new());
    for flow in flows {
        let Some(is_bad) = is_bad(flow) else { continue };
        let earlier = tries.entry(flow.source_port).or_default();
        match earlier.first() {
            None => fresh.push(is_bad),
            Some(true) => {
                retests.push(is_bad);
                before_retests.extend(fresh.last());
            }
            Some(false) => {}
        }
        earlier.push(is_bad);
    }
    let bad = |tries: &[bool]| tries.iter().filter(|&&is_bad| is_bad).count();
    let share = |tries: &[bool]| bad(tries) as f64 / tries.len().max(1) as f64;
    // A trouble that lasts for a while hits the fresh flows of that time too.
    let by_chance = share(&fresh).max(share(&before_retests)).max(2.0 / (2 + fresh.len()) as f64);
    let again = bad(&retests) as u64;
    let is_repeated = share(&retests) >= REPEATED_ON_PORT
        && chance_of_at_least(again, retests.len() as u64 - again, by_chance) <= FALSE_ALARM;
    tries.retain(|_, tries| bad(tries) >= 2 && share(tries) >= REPEATED_ON_PORT);
    (is_repeated && !tries.is_empty()).then(|| tries.into_keys().collect())
}

/// Whether some port was tried again, and had the trouble every time. That is too little for a test of chance.
pub fn has_it_on_every_try(flows: &[&Flow], is_bad: impl Fn(&Flow) -> Option<bool>) -> bool {
    let is_bad = |flow: &&Flow| is_bad(flow) == Some(true);
    flows.iter().copied().filter(is_bad).any(|bad| {
        let tries = || flows.iter().filter(|flow| flow.source_port == bad.source_port);
        tries().count() > 1 && tries().all(is_bad)
    })
}
