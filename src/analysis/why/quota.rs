//! A quota on the members' reads.

use super::backlog::{Backlog, Candidate, Set, by_reader, needs, shortfall, takes};
use super::connections::Connection;
use crate::model::Bottleneck;

/// A member runs at its quota from this share of it on.
const REACHED: f64 = 0.75;
/// Kafka lets ten seconds' worth through at once and then nothing, so a short look may see only this much.
const REACHED_BETWEEN_BURSTS: f64 = 0.3;

/// Its part of the quota, which it shares with other members on that broker.
fn allowed(backlog: &Backlog, connection: &Connection) -> Option<f64> {
    let member = connection.reader.member?;
    let quota = member.quota?;
    let shares = |other: &&&Connection| {
        other.broker == connection.broker
            && other.reader.member.is_some_and(|other| {
                other.quota == member.quota
                    && (quota.client_id.is_none() || other.client_id == member.client_id)
            })
    };
    let sharers = backlog.connections.iter().filter(shares).count().max(1);
    Some(quota.bytes_per_s / sharers as f64 / connection.bytes_per_offset()?)
}

fn sum(set: &Set, rate: impl Fn(&Connection) -> Option<f64>) -> Option<f64> {
    set.iter().map(|it| rate(it)).sum()
}

/// Whether the connections of one member run at its quota.
fn is_reached(backlog: &Backlog, set: &Set) -> bool {
    let was_throttled = set[0].reader.member.is_some_and(|member| member.throttles > 0)
        && !backlog.samples.reads.was_throttled;
    let is_at = |allowed: f64| {
        let share = if allowed < needs(set) { REACHED_BETWEEN_BURSTS } else { REACHED };
        takes(set) >= share * allowed
            && sum(set, |it| it.rate(&[])).is_none_or(|path| path > allowed)
    };
    was_throttled || sum(set, |it| allowed(backlog, it)).is_some_and(is_at)
}

/// The candidate, and the connections that the quota holds now.
pub fn judge<'a>(backlog: &Backlog<'a>) -> (Option<Candidate>, Vec<&'a Connection<'a>>) {
    let allowed = |it: &Connection| allowed(backlog, it);
    let reached = by_reader(&backlog.connections).filter(|set| is_reached(backlog, set));
    let reached = Vec::from_iter(reached.flatten().copied());
    let too_low =
        backlog.connections.iter().filter(|it| allowed(it).is_some_and(|rate| rate < it.needs()));
    let set = if reached.is_empty() { too_low.copied().collect() } else { reached.clone() };
    let members = Vec::from_iter(by_reader(&set).filter_map(|set| set[0].reader.member));
    let mut client_ids = Vec::from_iter(members.iter().map(|member| member.client_id.clone()));
    client_ids.dedup();
    let candidate = members.first().map(|member| Candidate {
        limit: Bottleneck::Quota {
            client_ids,
            quota: member.quota,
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
