//! Reads the leader-by-follower matrix: a bad row blames a leader, and a bad column a follower.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{BrokerId, Figure, Outcome, Partners, ReplicationLink};

/// One bad link says nothing about which of its ends is at fault.
pub const MIN_LINKS: usize = 2;

/// A row or a column, most of whose links are bad.
#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub broker: BrokerId,
    leads: bool,
    /// The bad ones.
    pub links: Vec<ReplicationLink>,
}

/// `links` holds whether each is bad. A line all of whose bad links lie in other brokers' lines too
/// is left out: two slow followers of three brokers fill the third one's row.
pub fn lines(links: &BTreeMap<ReplicationLink, bool>) -> Vec<Line> {
    let mut all = BTreeMap::<_, (usize, Vec<_>)>::new();
    for (&link, &is_bad) in links {
        for line in [(link.leader, true), (link.follower, false)] {
            let (count, bad) = all.entry(line).or_default();
            *count += 1;
            bad.extend(is_bad.then_some(link));
        }
    }
    all.retain(|_, (count, bad)| bad.len() >= MIN_LINKS && 2 * bad.len() > *count);
    // Followers that are well nowhere else may each be at fault, however many share a leader.
    let well: BTreeSet<_> =
        links.iter().filter(|(_, is_bad)| !**is_bad).flat_map(|(link, _)| link.ends()).collect();
    let has_columns = all.keys().any(|&(_, leads)| !leads);
    all.retain(|&(_, leads), (_, bad)| {
        !leads || has_columns || bad.iter().any(|link| well.contains(&link.follower))
    });
    let is_in_one = |link: &ReplicationLink| {
        !all.contains_key(&(link.leader, true)) || !all.contains_key(&(link.follower, false))
    };
    let needed = all.iter().filter(|(_, (_, bad))| bad.iter().any(is_in_one));
    needed.map(|(&(broker, leads), (_, bad))| Line { broker, leads, links: bad.clone() }).collect()
}

impl Line {
    /// The most severe of its links' outcomes that have evidence, with the other ends of them all.
    pub fn outcome(&self, mut links: Vec<(ReplicationLink, &Outcome)>) -> Option<Outcome> {
        links.retain(|(_, outcome)| outcome.evidence().is_some());
        let partners = match self.leads {
            true => Partners::Followers(links.iter().map(|(link, _)| link.follower).collect()),
            false => Partners::Leaders(links.iter().map(|(link, _)| link.leader).collect()),
        };
        let figures =
            links.iter().filter_map(|(_, outcome)| Some(outcome.evidence()?.main.clone()));
        let mut joint = figures.reduce(|joint, next| match (joint, next) {
            (Figure::OutOfSync(mut joint), Figure::OutOfSync(next)) => {
                joint.partitions += next.partitions;
                joint.behind = joint
                    .behind
                    .zip(next.behind)
                    .map(|(a, b)| [0, 1].map(|i| a[i].saturating_add(b[i])));
                Figure::OutOfSync(joint)
            }
            (Figure::SlowReplication(joint), Figure::SlowReplication(next))
                if next.p90 > joint.p90 =>
            {
                Figure::SlowReplication(next)
            }
            (joint, _) => joint,
        })?;
        match &mut joint {
            Figure::OutOfSync(figure) => figure.partners = partners,
            Figure::SlowReplication(figure) => figure.partners = partners,
            _ => {}
        }
        let worst =
            links.into_iter().map(|(_, outcome)| outcome.clone()).reduce(Outcome::most_severe)?;
        Some(worst.shown_as(joint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blamed(brokers: i32, is_bad: impl Fn(i32, i32) -> bool) -> Vec<(i32, bool)> {
        let pairs =
            (1..=brokers).flat_map(|a| (1..=brokers).map(move |b| (a, b))).filter(|(a, b)| a != b);
        let links = pairs.map(|(a, b)| {
            (ReplicationLink { leader: BrokerId(a), follower: BrokerId(b) }, is_bad(a, b))
        });
        lines(&links.collect()).iter().map(|line| (line.broker.0, line.leads)).collect()
    }

    #[test]
    fn rows_blame_leaders_and_columns_followers() {
        assert_eq!(blamed(3, |leader, _| leader == 2), [(2, true)]);
        assert_eq!(blamed(3, |_, follower| follower == 2), [(2, false)]);
        assert_eq!(blamed(3, |a, b| a == 2 || b == 2), [(2, false), (2, true)]);
        assert_eq!(blamed(3, |_, follower| follower != 1), [(2, false), (3, false)]);
    }

    #[test]
    fn one_link_or_all_links_blame_no_broker() {
        assert_eq!(blamed(3, |a, b| a + b == 3), []);
        assert_eq!(blamed(6, |a, b| a == 1 && b < 4), []);
        assert_eq!(blamed(3, |_, _| true), []);
        let from_one = [2, 3]
            .map(|id| (ReplicationLink { leader: BrokerId(1), follower: BrokerId(id) }, true));
        assert_eq!(lines(&from_one.into()), []);
    }
}
