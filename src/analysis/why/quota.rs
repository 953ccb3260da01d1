//! A quota on the members' reads.

use std::collections::BTreeMap;

use super::backlog::{Backlog, Candidate, Set, needs, shortfall, takes};
use super::connections::Connection;
use crate::model::{Bottleneck, Throttling};

/// Consumers run at their quota from this share of it on.
const REACHED: f64 = 0.75;
/// Kafka lets ten seconds' worth through at once and then nothing, so a short look may see only this much.
const REACHED_BETWEEN_BURSTS: f64 = 0.3;
/// A consumer that takes this many times a quota does not have it, so it has another login.
const BEYOND_BURSTS: f64 = 3.0;

fn throttling(connection: &Connection) -> Throttling {
    connection.reader.member.map_or(connection.samples.progress.user, |member| member.throttling)
}

fn client_id<'a>(connection: &Connection<'a>) -> Option<&'a String> {
    Some(&connection.reader.member?.client_id)
}

/// The same for all connections that share a quota.
fn owner<'a>(connection: &Connection<'a>) -> Option<&'a String> {
    let is_users = throttling(connection).quota.is_some_and(|quota| quota.client_id.is_none());
    client_id(connection).filter(|_| !is_users)
}

/// Its part of the quota, which it shares with other members on that broker.
fn allowed(backlog: &Backlog, connection: &Connection) -> Option<f64> {
    let quota = throttling(connection).quota?;
    let shares = |other: &&&Connection| {
        other.broker == connection.broker && owner(other) == owner(connection)
    };
    let sharers = backlog.connections.iter().filter(shares).count().max(1);
    let whole = quota.bytes_per_s / connection.bytes_per_offset()?;
    (connection.takes() <= BEYOND_BURSTS * whole).then_some(whole / sharers as f64)
}

/// Only a few members are checked, and those stand for the others.
fn was_throttled(backlog: &Backlog, connection: &Connection) -> bool {
    match throttling(connection) {
        Throttling { quota: None, throttles: None } => {
            backlog.connections.iter().any(|it| throttling(it).throttles > Some(0))
        }
        own => own.throttles > Some(0),
    }
}

fn sum(set: &Set, rate: impl Fn(&Connection) -> Option<f64>) -> Option<f64> {
    set.iter().map(|it| rate(it)).sum()
}

/// Whether the connections that share a quota run at it. Kafka may give all of it to some of them.
fn is_reached(backlog: &Backlog, set: &Set) -> bool {
    let is_at = |allowed: f64| {
        let share = if allowed < needs(set) { REACHED_BETWEEN_BURSTS } else { REACHED };
        takes(set) >= share * allowed
            && sum(set, |it| it.rate(&[])).is_none_or(|path| path > allowed)
    };
    was_throttled(backlog, set[0]) || sum(set, |it| allowed(backlog, it)).is_some_and(is_at)
}

/// The candidate, and the connections that the quota holds now.
pub fn judge<'a>(backlog: &Backlog<'a>) -> (Option<Candidate>, Vec<&'a Connection<'a>>) {
    let allowed = |it: &Connection| allowed(backlog, it);
    let mut sharing = BTreeMap::<_, Vec<_>>::new();
    backlog.connections.iter().for_each(|&it| sharing.entry(owner(it)).or_default().push(it));
    let reached =
        Vec::from_iter(sharing.into_values().filter(|set| is_reached(backlog, set)).flatten());
    let too_low =
        backlog.connections.iter().filter(|it| allowed(it).is_some_and(|rate| rate < it.needs()));
    let set = if reached.is_empty() { too_low.copied().collect() } else { reached.clone() };
    let known = || set.iter().filter(|it| throttling(it) != Throttling::default());
    let mut client_ids = Vec::from_iter(known().filter_map(|it| client_id(it).cloned()));
    client_ids.dedup();
    let candidate = known().next().map(|first| Candidate {
        limit: Bottleneck::Quota {
            client_ids,
            quota: throttling(first).quota,
            allows: backlog.group_rate(&set, allowed),
        },
        is_reached: !reached.is_empty(),
        explains: match sum(&set, allowed) {
            Some(allowed) if reached.is_empty() => needs(&set) - allowed,
            _ => shortfall(&set),
        },
        gain: f64::INFINITY,
    });
    (candidate, reached)
}
