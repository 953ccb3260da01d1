//! Now and then an append holds a log's lock for very long, while pings and the peers' appends go on.
//!
//! It fires on two waits of 100 ms, or on one of 2 s. It holds back where the pings beside them or a typical
//! peer's appends stall too, and where no peer has writes to compare with.

use super::{Rule, Test};
use crate::analysis::baselines::{Appends, Writes};
use crate::analysis::estimates::Dir;
use crate::analysis::guards::Confounder;
use crate::analysis::outcome::{ExcessThreshold, Rarity, excess};
use crate::analysis::stats::upper_median;
use crate::analysis::thresholds::{
    LOCK_WAITS, LONG_PAUSE, MIN_PAUSE, MIN_STALLS, ONE_DIRECTORY_CHANCE,
};
use crate::model::{
    BrokerId, Cause, Check, Doubt, Evidence, Excess, Figure, Millis, Outcome, RuledOut, Untested,
    WriteWaits,
};

pub static RULE: Rule = Rule {
    check: Check::WriteStalls,
    cause: Cause::STORAGE,
    tests: &[Test::Diagnose(
        |measured, probed| measured.of_writes(probed, diagnose),
        &[
            Confounder::BrokerBusy.unless(is_long),
            Confounder::OnlyAsLeader.always(),
            Confounder::CopyingReplicas.always(),
            Confounder::LossyTransfers.unless(are_many),
        ],
    )],
};

/// On a busy broker, the longest must last this long, and a single shorter one is no doubt.
const BUSY_WRITE_STALL: Millis = Millis(250.0);

/// Stalls of requests for a lock, against one more than the pings had. A run holds too few for a test
/// of chance.
const STALLS: ExcessThreshold = ExcessThreshold {
    ratio: 1.0,
    min_share: 0.0,
    doubt: Rarity { events: 1, chance: 1.0 },
    fault: Rarity { events: 2, chance: 1.0 },
};

fn is_long(evidence: &Evidence) -> bool {
    matches!(evidence.main, Figure::WriteWaits(stalls) if stalls.time >= BUSY_WRITE_STALL)
}

fn are_many(evidence: &Evidence) -> bool {
    matches!(evidence.main, Figure::WriteWaits(stalls) if stalls.count >= MIN_STALLS)
}

/// Long stalls are judged by themselves too, since shorter ones elsewhere do not explain them.
fn diagnose(writes: &Writes, id: BrokerId) -> Outcome {
    let longest = writes.appends.of(id).iter().filter_map(|dir| dir.locks.wait_ms.max());
    let half = longest.fold(Millis::ZERO, Millis::max) * 0.5;
    let outcomes = [MIN_PAUSE, half.max(MIN_PAUSE)].map(|from| longer_than(from, writes, id));
    writes.of_locks(id, outcomes.into_iter().flatten().reduce(Outcome::most_severe))
}

fn longer_than(from: Millis, writes: &Writes, id: BrokerId) -> Option<Outcome> {
    let appends = &writes.appends;
    let joint = |dirs: &[Dir]| {
        dirs.iter().map(|dir| dir.stalls(from)).reduce(|a, b| WriteWaits {
            count: a.count + b.count,
            requests: a.requests + b.requests,
            time: a.time.max(b.time),
            of_pings: a.of_pings + b.of_pings,
        })
    };
    let own = joint(appends.of(id))?;
    let may_have_lost_its_core = appends.is_busy(id) && own.time < BUSY_WRITE_STALL;
    let stalls = Excess {
        event: "stall",
        count: own.count,
        requests: own.requests,
        expected: (own.of_pings + 1 + u64::from(may_have_lost_its_core)) as f64,
        chance: 1.0,
        waits: None,
    };
    // One is enough if it lasts for seconds.
    let fault = if own.time < LONG_PAUSE { STALLS.fault } else { STALLS.doubt };
    let outcome = excess(stalls, ExcessThreshold { fault, ..STALLS });
    if outcome.evidence().is_none() {
        let is_tested = appends.of(id).iter().any(Dir::is_tested);
        let bound = if own.count > own.of_pings { BUSY_WRITE_STALL } else { from };
        return is_tested.then_some(Outcome::Clear(RuledOut::WriteStalls(bound)));
    }
    let is_shared = appends.shared_time_explains(own.time);
    if is_shared && appends.is_like_slow_peers(id) {
        return Some(Outcome::Untested(Untested::PeersWriteSlowly));
    }
    // Where pings are that late on many brokers, a few waits may be the same thing.
    let has_late_pings = |dirs: &&Vec<Dir>| dirs.iter().any(|dir| dir.stalls(from).of_pings > 0);
    let with_late_pings = appends.dirs.values().filter(has_late_pings).count();
    let are_pings_often_late =
        LOCK_WAITS.ratio * with_late_pings as f64 >= appends.dirs.len() as f64;
    let tested_peers = appends.peers(id).filter(|dirs| dirs.iter().any(Dir::is_tested));
    let usual = upper_median(tested_peers.filter_map(|dirs| Some(joint(dirs)?.count as f64)));
    let is_like = |others: f64| (own.count as f64) < LOCK_WAITS.ratio * others;
    let outcome = outcome
        .shown_as(Figure::WriteWaits(own))
        .doubt_if(
            is_like(own.of_pings as f64) || own.count < MIN_STALLS && are_pings_often_late,
            Doubt::OtherRequestsToo,
        )
        .doubt_if(usual.is_none(), Doubt::IdlePeers)
        .doubt_if(is_shared || usual.is_some_and(is_like), Doubt::SharedByPeers);
    Some(outcome.in_log_dir(stalling_dir(appends, id, from)))
}

/// One request is in flight, so a stall of all directories shows in the one whose turn it is.
/// A few stalls therefore often fall into the same one.
fn stalling_dir(appends: &Appends, id: BrokerId, from: Millis) -> Option<String> {
    let dirs = appends.of(id);
    let worst = dirs.iter().max_by_key(|dir| dir.stalls(from).count)?;
    let share = |of: fn(&Dir) -> f64| of(worst) / dirs.iter().map(of).sum::<f64>();
    let of_turns = share(|dir| dir.waits.requests as f64).max(share(|dir| dir.exposure()));
    let chance = dirs.len() as f64 * of_turns.powf(worst.stalls(from).count as f64);
    appends
        .only(worst, |dir| dir.stalls(from).count == 0)
        .filter(|_| chance <= ONE_DIRECTORY_CHANCE)
}
