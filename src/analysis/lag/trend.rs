//! Classifies how a group's offsets move over a window of polls.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::analysis::thresholds::LAG_MIN_BACKLOG;
use crate::model::{Level, PartitionLag, Seconds, TopicPartition, Trend, TrendKind};

/// The fraction by which the backlog must change over the window to count as draining or growing.
const LAG_MIN_CHANGE: f64 = 0.05;
/// A backlog surges when it ends this many times above its earlier peaks.
const LAG_SURGE_RATIO: f64 = 1.25;
/// A partition still grows, while its group drains, if its backlog has grown this many times.
const LAG_GROWTH_RATIO: f64 = 1.1;

/// A trend needs this many polls.
pub const MIN_POLLS: usize = 3;
/// A window keeps about this many polls, however short the interval is.
const MAX_POLLS: f64 = 60.0;
/// The share of the records produced in the window by which the backlog's low points must rise to
/// count, however large the backlog is. Less may come from when the polls fall between commits.
const UNREAD_SHARE: f64 = 0.2;

/// One partition at one poll.
#[derive(Debug, Clone, Copy)]
struct Point {
    committed: i64,
    end: i64,
    backlog: u64,
    /// Whether its level is `Page`.
    pages: bool,
    /// A hash of the id of the member that it is assigned to.
    owner: Option<u64>,
}

#[derive(Debug)]
struct Poll {
    at_s: f64,
    level: Level,
    points: BTreeMap<TopicPartition, Point>,
}

/// One group's polls within the window, oldest first.
#[derive(Debug, Default)]
pub struct History(VecDeque<Poll>);

impl History {
    /// `level` is the level by the thresholds at this poll alone, before any trend.
    pub fn add(&mut self, at_s: f64, rows: &[PartitionLag], level: Level, window_s: f64) {
        let point = |row: &PartitionLag| {
            let owner = row.member_id.as_ref().map(|id| {
                let mut hasher = DefaultHasher::new();
                id.hash(&mut hasher);
                hasher.finish()
            });
            Some((
                row.id(),
                Point {
                    committed: row.committed?,
                    end: row.end_offset?,
                    backlog: row.consumable_backlog()?,
                    pages: row.status == Level::Page,
                    owner,
                },
            ))
        };
        let polls = &mut self.0;
        if polls.len() >= MIN_POLLS
            && polls[polls.len() - 1].at_s - polls[polls.len() - 2].at_s < window_s / MAX_POLLS
        {
            polls.pop_back();
        }
        polls.push_back(Poll { at_s, level, points: rows.iter().filter_map(point).collect() });
        while polls.len() > MIN_POLLS && at_s - polls[1].at_s >= window_s {
            polls.pop_front();
        }
    }

    /// The second half of the window, with the poll that begins it.
    fn recent(&self) -> impl Iterator<Item = &Poll> + Clone {
        self.0.iter().skip(self.0.len().saturating_sub(1) / 2)
    }

    pub fn trend(&self) -> Option<Trend> {
        self.trend_with(false)
    }

    /// For a group that `is_throttled`, commits that stand still are no stall.
    pub fn trend_with(&self, is_throttled: bool) -> Option<Trend> {
        let first = self.0.front()?;
        let last = self.0.back().filter(|_| self.0.len() >= MIN_POLLS)?;
        let ids: Vec<_> = last
            .points
            .keys()
            .filter(|id| self.0.iter().all(|poll| poll.points.contains_key(id)))
            .collect();
        let window_s = Some(last.at_s - first.at_s).filter(|&s| s > 0.0 && !ids.is_empty())?;
        let steps = || self.0.iter().zip(self.0.iter().skip(1));
        let rate = |offset: fn(&Point) -> i64| {
            let moved = steps().flat_map(|(a, b)| {
                ids.iter()
                    .map(move |id| (offset(&b.points[id]) - offset(&a.points[id])).max(0) as f64)
            });
            Some(moved.sum::<f64>() / window_s)
        };
        let total = |poll: &Poll| ids.iter().map(|id| poll.points[id].backlog as f64).sum::<f64>();
        let partitions_where = |holds: &dyn Fn(&TopicPartition) -> bool| -> Vec<_> {
            ids.iter().copied().filter(|id| holds(id)).cloned().collect()
        };

        let rewound = partitions_where(&|id| {
            steps().any(|(a, b)| b.points[id].committed < a.points[id].committed)
        });
        let commit_is_unchanged = |id: &TopicPartition| {
            self.recent().all(|poll| poll.points[id].committed == last.points[id].committed)
        };
        let stalled = partitions_where(&|id| {
            !is_throttled
                && commit_is_unchanged(id)
                && self.recent().all(|poll| poll.points[id].backlog > 0)
        });
        // A rebalance shows as a new owner. Polls without an owner belong to the same rebalance.
        let owner_changes = ids.iter().map(|id| {
            let mut owners: Vec<_> =
                self.0.iter().filter_map(|poll| poll.points[id].owner).collect();
            owners.dedup();
            owners.len().saturating_sub(1)
        });
        let churns = owner_changes.max() >= Some(2);
        // The backlog rises between commits and drops at each, so only its minima show the trend.
        let lowest =
            |polls: &mut dyn Iterator<Item = &Poll>| polls.map(total).fold(f64::INFINITY, f64::min);
        let half = self.0.len() / 2;
        let early_min = lowest(&mut self.0.iter().take(half));
        let late_min = lowest(&mut self.0.iter().rev().take(half));
        let first_total = total(first);
        let last_total = total(last);

        let drains = late_min < early_min && last_total <= (1.0 - LAG_MIN_CHANGE) * first_total
            || self.is_past_a_burst(&total);
        let is_moving_down =
            drains && self.0.iter().nth_back(1).is_some_and(|poll| total(poll) > last_total);
        // One stalled partition among idle ones does not prove that the whole consumer stopped.
        let has_stopped = !stalled.is_empty()
            && ids.iter().all(|id| commit_is_unchanged(id))
            && (stalled.len() > 1
                || ids.len() == 1
                || last.points.values().all(|p| p.owner.is_none()));
        // A large backlog changes by only a small fraction, so its rise is also held against the input.
        let produced = rate(|p| p.end)? * window_s;
        let rises_by =
            |rise: f64, share: f64| rise >= (share * produced).max(LAG_MIN_BACKLOG as f64);
        let always_rises = steps().all(|(a, b)| total(b) > total(a));
        let grows = late_min > (1.0 + LAG_MIN_CHANGE / 2.0) * early_min
            && last_total >= (1.0 + LAG_MIN_CHANGE) * first_total
            || last_total > first_total && rises_by(late_min - early_min, UNREAD_SHARE)
            || always_rises && rises_by(last_total - first_total, LAG_MIN_CHANGE);
        let kind = if !rewound.is_empty() {
            TrendKind::Rewind
        } else if churns {
            TrendKind::Churn
        } else if last_total == 0.0 {
            TrendKind::CaughtUp
        } else if has_stopped {
            TrendKind::Stopped
        } else if !stalled.is_empty() && !is_moving_down {
            // While the total falls, a consumer may be working through a burst one partition after
            // another, and the others only wait.
            TrendKind::Stalled
        } else if self.is_surging(&total) {
            TrendKind::Growing
        } else if drains {
            TrendKind::Draining
        } else if grows {
            TrendKind::Growing
        } else {
            TrendKind::Steady
        };
        let partitions = match kind {
            TrendKind::Rewind => rewound,
            TrendKind::Stalled => stalled,
            _ => Vec::new(),
        };
        let peak = self.0.iter().max_by(|a, b| total(a).total_cmp(&total(b)))?;
        let catch_up_s = (kind == TrendKind::Draining)
            .then(|| Seconds(last_total * (last.at_s - peak.at_s) / (total(peak) - last_total)));
        Some(Trend {
            kind,
            window_s: Seconds(window_s),
            consumed_per_s: rate(|p| p.committed),
            produced_per_s: rate(|p| p.end),
            catch_up_s,
            partitions,
        })
    }

    /// Whether the backlog rose at each of the last polls, to well above its earlier peaks.
    fn is_surging(&self, total: &dyn Fn(&Poll) -> f64) -> bool {
        let totals: Vec<_> = self.0.iter().map(total).collect();
        let (before, last) = totals.split_at(totals.len() - (MIN_POLLS - 1));
        let peak = before.iter().copied().fold(0.0, f64::max);
        before.len() >= MIN_POLLS
            && last.is_sorted_by(|a, b| a < b)
            && last[0] > peak
            && last[last.len() - 1] > LAG_SURGE_RATIO * peak
    }

    /// Whether the backlog peaked inside the window and has only fallen since, though it is still
    /// above where it started.
    fn is_past_a_burst(&self, total: &dyn Fn(&Poll) -> f64) -> bool {
        let totals: Vec<_> = self.0.iter().map(total).collect();
        let peak = totals.iter().copied().fold(0.0, f64::max);
        let since: Vec<_> = totals.iter().copied().skip_while(|&total| total < peak).collect();
        since.len() >= MIN_POLLS
            && since.is_sorted_by(|a, b| a >= b)
            && (totals[0] + 1.0..=(1.0 - LAG_MIN_CHANGE) * peak).contains(&since[since.len() - 1])
    }

    /// The level of the newest poll, raised or lowered by the trend.
    pub fn adjust_level(&self, now: Level, kind: TrendKind) -> Level {
        let persists = self.recent().all(|poll| poll.level == Level::Page);
        // A total that drains may hide a partition that grows.
        let highest = |id| {
            self.0.iter().rev().skip(1).filter_map(|poll| Some(poll.points.get(id)?.backlog)).max()
        };
        let recent_start = |id| {
            self.recent()
                .find_map(|poll| poll.points.get(id))
                .map_or(0.0, |point| point.backlog as f64)
        };
        let mut paging = self
            .0
            .back()
            .into_iter()
            .flat_map(|poll| &poll.points)
            .filter(|(_, point)| point.pages);
        let worsens = paging.any(|(id, point)| {
            Some(point.backlog) > highest(id)
                && point.backlog as f64 > LAG_GROWTH_RATIO * recent_start(id)
        });
        match kind {
            TrendKind::Draining if now == Level::Page && !worsens => Level::Warn,
            TrendKind::Steady | TrendKind::Churn if now == Level::Page && !persists => Level::Warn,
            TrendKind::Stalled | TrendKind::Stopped | TrendKind::Rewind | TrendKind::Churn => {
                now.max(Level::Warn)
            }
            _ => now,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TrendKind::*;
    use super::*;

    /// Five polls, ten seconds apart, at partitions given as their commits, ends and owners.
    fn history(
        partitions: &[([i64; 5], [i64; 5], &str)],
        level: impl Fn(usize) -> Level,
    ) -> History {
        let mut history = History::default();
        for at in 0..5 {
            let row = |((commits, ends, owners), partition): (&([i64; 5], [i64; 5], &str), i32)| {
                PartitionLag {
                    partition,
                    committed: Some(commits[at]),
                    end_offset: Some(ends[at]),
                    backlog: Some((ends[at] - commits[at]) as u64),
                    member_id: Some(owners[at..=at].to_owned()).filter(|owner| owner != "-"),
                    ..PartitionLag::default()
                }
            };
            history.add(
                at as f64 * 10.0,
                &Vec::from_iter(partitions.iter().zip(0..).map(row)),
                level(at),
                300.0,
            );
        }
        history
    }

    const RISING: [i64; 5] = [1000, 1100, 1200, 1300, 1400];
    const KEEPS_UP: ([i64; 5], [i64; 5], &str) = ([990, 1090, 1190, 1290, 1390], RISING, "aaaaa");

    #[test]
    fn each_pattern_of_offsets_gets_its_trend() {
        let stuck = ([900; 5], RISING, "aaaaa");
        for (partitions, kind) in [
            (&[(RISING, RISING, "aaaaa")][..], CaughtUp),
            (&[KEEPS_UP], Steady),
            (&[([990, 990, 1190, 1190, 1390], RISING, "aaaaa")], Steady),
            (&[([0, 300, 600, 900, 1200], RISING, "aaaaa")], Draining),
            (&[([0, 0, 1000, 2000, 3000], [0, 9000, 9000, 9000, 9000], "aaaaa")], Draining),
            (&[([900, 950, 1000, 1050, 1100], RISING, "aaaaa")], Growing),
            (&[([0, 90, 180, 270, 360], RISING.map(|end| end + 90_000), "aaaaa")], Growing),
            (&[([0, 0, 110, 110, 220], RISING.map(|end| end + 90_000), "aaaaa")], Growing),
            (&[([0, 0, 200, 200, 400], RISING.map(|end| end + 90_000), "aaaaa")], Steady),
            (&[([1000, 1100, 1200, 1201, 1202], RISING, "aaaaa")], Growing),
            (&[([0, 1000, 2000, 3000, 4000], [5000; 5], "aaaaa"), stuck], Draining),
            (&[KEEPS_UP, stuck], Stalled),
            (&[([5; 5], [5; 5], "aaaaa"), stuck], Stalled),
            (&[stuck, stuck], Stopped),
            (&[([900, 1000, 1000, 1000, 1000], RISING, "aa---")], Stopped),
            (&[([990, 1090, 0, 100, 200], RISING, "aaaaa")], Rewind),
            (&[([990, 990, 1190, 1190, 1390], RISING, "ab-ac"), KEEPS_UP], Churn),
            (&[([990, 990, 1190, 1290, 1390], RISING, "a-bbb")], Steady),
        ] {
            assert_eq!(
                history(partitions, |_| Level::Ok).trend().unwrap().kind,
                kind,
                "{partitions:?}"
            );
        }
    }

    #[test]
    fn a_drain_has_its_rates_and_its_time_to_catch_up() {
        let trend =
            history(&[([0, 300, 600, 900, 1200], RISING, "aaaaa")], |_| Level::Ok).trend().unwrap();
        assert_eq!(
            (trend.consumed_per_s, trend.produced_per_s, trend.catch_up_s),
            (Some(30.0), Some(10.0), Some(Seconds(10.0)))
        );
    }

    #[test]
    fn only_lasting_or_worsening_lag_pages() {
        let spike = history(&[KEEPS_UP], |at| if at == 4 { Level::Page } else { Level::Ok });
        let lasting = history(&[KEEPS_UP], |_| Level::Page);
        assert_eq!(
            [Steady, Growing].map(|kind| spike.adjust_level(Level::Page, kind)),
            [Level::Warn, Level::Page]
        );
        assert_eq!(
            [Steady, Draining].map(|kind| lasting.adjust_level(Level::Page, kind)),
            [Level::Page, Level::Warn]
        );
        assert_eq!(spike.adjust_level(Level::Ok, Stopped), Level::Warn);
    }

    #[test]
    fn a_long_watch_keeps_a_bounded_window() {
        let mut history = History::default();
        for at in 0..10_000 {
            history.add(f64::from(at) / 10.0, &[], Level::Ok, 300.0);
        }
        assert!(history.0.len() <= 63 && (300.0..310.0).contains(&(999.9 - history.0[0].at_s)));
    }
}
