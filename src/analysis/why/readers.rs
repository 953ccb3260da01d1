//! What each member needs and takes, and whether it is behind.

use crate::analysis::thresholds::LAG_MIN_BACKLOG;
use crate::model::{
    GroupProgress, GroupSamples, SampledMember, SampledPartition, Seconds, quantile,
};

/// A record that is committed this much later, beyond the consumer's own wait, is on time.
const ON_TIME: f64 = 2.0;
/// A backlog that is cleared within so many seconds is no problem.
const SOON: f64 = 15.0;
/// A member falls behind if it takes less than this share of its writes. More is within the error.
pub const KEEPS_PACE: f64 = 0.9;
/// Over less time, a rate is that of one burst.
const MIN_SPAN: f64 = 2.0;

/// One partition. Rates are in offsets a second.
pub struct Flow<'a> {
    pub samples: &'a SampledPartition,
    pub needs: f64,
    pub takes: f64,
    /// What was overdue even right after a commit, all through the later half of the time.
    pub backlog: f64,
}

/// A member, or whoever reads the partitions that no member has.
pub struct Reader<'a> {
    pub member: Option<&'a SampledMember>,
    pub flows: Vec<Flow<'a>>,
    /// The moments at which its commits moved.
    pub commits: Vec<f64>,
}

/// The value at that time, on a line through the samples.
fn interpolated(samples: &[(Seconds, i64)], at: f64) -> f64 {
    let after = samples.partition_point(|(time, _)| time.0 < at);
    let pair = match samples {
        [] => return 0.0,
        [(_, only)] => return *only as f64,
        [first, .., last] if after == 0 || after == samples.len() => [*first, *last],
        _ => [samples[after - 1], samples[after]],
    };
    let [(t0, v0), (t1, v1)] = pair.map(|(time, value)| (time.0, value as f64));
    v0 + (v1 - v0) * (at - t0) / (t1 - t0).max(f64::EPSILON)
}

/// By how much the commit rose after `from`, up to `to`. A rewind counts as nothing.
fn committed_between(partition: &SampledPartition, from: f64, to: f64) -> f64 {
    let steps = partition.commits.windows(2).filter(|pair| from < pair[1].0.0 && pair[1].0.0 <= to);
    steps.map(|pair| (pair[1].1 - pair[0].1).max(0) as f64).sum()
}

/// Whether its commits have just gone on after a long pause, so that those of its other partitions may follow.
pub fn is_in_burst(commits: &[f64], observed: f64) -> bool {
    commits
        .windows(2)
        .any(|pair| pair[1] - pair[0] > observed / 3.0 && observed - pair[1] < MIN_SPAN)
}

fn gaps(times: &[f64]) -> impl Iterator<Item = f64> {
    times.windows(2).map(|pair| pair[1] - pair[0])
}

pub fn readers(samples: &GroupSamples) -> Vec<Reader<'_>> {
    let progress = &samples.progress;
    let members = progress.by_member();
    let times =
        Vec::from_iter(members.iter().map(|(_, of)| GroupProgress::commit_times(of.clone())));
    let usual_gap = quantile(times.iter().flat_map(|times| gaps(times)), 0.5).unwrap_or(0.0);
    let delay = samples.reads.delays_ms.iter().map(|(_, ms)| ms.seconds().0).fold(0.0, f64::max);
    let reader = |((member, partitions), commits): ((_, Vec<_>), Vec<f64>)| {
        let timing = Timing::new(&commits, progress.observed_s.0, usual_gap);
        let readable =
            partitions.into_iter().filter(|it: &&SampledPartition| it.open_transaction.is_none());
        let flows = readable.map(|partition| timing.flow(partition, ON_TIME + delay)).collect();
        Reader { member, flows, commits }
    };
    members.into_iter().zip(times).map(reader).collect()
}

/// Commits come seconds apart, so a rate is right only from one of them to another.
struct Timing {
    from: f64,
    to: f64,
    /// The time before and after that in which a commit was due, and none came.
    stalled: f64,
    /// When the backlog counts, each with how long ago the last commit may be.
    checks: Vec<(f64, f64)>,
}

impl Timing {
    fn new(commits: &[f64], observed: f64, usual_gap: f64) -> Self {
        let longest = gaps(commits).reduce(f64::max).unwrap_or(usual_gap);
        let last = commits.last().copied();
        let checks = match last {
            Some(last) if observed - last <= 1.5 * longest + ON_TIME => {
                let late = commits.iter().filter(|&&at| at >= (observed / 2.0).min(last));
                late.map(|&at| (at, 0.0)).collect()
            }
            _ => vec![(observed, longest)],
        };
        // One burst may be committed in several steps, of which the last counts.
        let burst = (longest / 5.0).min(MIN_SPAN);
        let steps = commits.partition_point(|&at| at <= commits[0] + burst);
        match commits[steps.saturating_sub(1)..] {
            [from, .., to] if to - from >= MIN_SPAN => {
                let stalled = (from - longest).max(0.0) + (observed - to - longest).max(0.0);
                Self { from, to, stalled, checks }
            }
            _ => Self { from: 0.0, to: observed.max(f64::EPSILON), stalled: 0.0, checks },
        }
    }

    fn flow<'a>(&self, samples: &'a SampledPartition, on_time: f64) -> Flow<'a> {
        let Self { from, to, stalled, .. } = *self;
        let end = |at| interpolated(&samples.ends, at);
        let overdue = |&(at, since_commit): &(f64, f64)| {
            let commit = samples.commits.iter().rfind(|(time, _)| time.0 <= at);
            let commit = commit.or(samples.commits.first());
            // Without any commit, only what came meanwhile is known to be unread.
            end(at - since_commit - on_time) - commit.map_or(end(0.0), |&(_, offset)| offset as f64)
        };
        let backlog = self.checks.iter().map(overdue).fold(f64::INFINITY, f64::min);
        let counts = backlog >= LAG_MIN_BACKLOG as f64 || samples.is_stuck() && backlog > 1.0;
        Flow {
            samples,
            needs: (end(to) - end(from)).max(0.0) / (to - from),
            takes: committed_between(samples, from, to) / (to - from + stalled),
            backlog: if counts { backlog } else { 0.0 },
        }
    }
}

impl Reader<'_> {
    pub fn needs(&self) -> f64 {
        self.flows.iter().map(|flow| flow.needs).sum()
    }

    pub fn takes(&self) -> f64 {
        self.flows.iter().map(|flow| flow.takes).sum()
    }

    /// The typical time from one commit to the next.
    pub fn commit_interval(&self) -> Option<f64> {
        quantile(gaps(&self.commits), 0.5)
    }

    /// The longest time without a commit.
    pub fn longest_pause(&self, observed: f64) -> f64 {
        gaps(&[&[0.0], &self.commits[..], &[observed]].concat()).fold(0.0, f64::max)
    }

    /// The least and the most that it took from one commit to a later one.
    pub fn range_of_rates(&self) -> Option<[f64; 2]> {
        let rates = Vec::from_iter(self.commits.iter().filter_map(|&from| {
            let &to = self.commits.iter().find(|&&to| to - from >= MIN_SPAN)?;
            let taken = self.flows.iter().map(|flow| committed_between(flow.samples, from, to));
            Some(taken.sum::<f64>() / (to - from))
        }));
        Some([quantile(rates.iter().copied(), 0.0)?, quantile(rates, 1.0)?])
    }

    pub fn is_behind(&self) -> bool {
        let lagging = || self.flows.iter().filter(|flow| flow.backlog > 0.0);
        let [backlog, needs, takes] =
            [|it: &Flow| it.backlog, |it: &Flow| it.needs, |it: &Flow| it.takes]
                .map(|figure| lagging().map(figure).sum::<f64>());
        // A sink or a Spark job commits a batch only once it is done, so it is always a batch behind.
        let of_its_batches = 2.0 * takes * self.commit_interval().unwrap_or(0.0);
        backlog > 0.0
            && (takes < KEEPS_PACE * needs || backlog > of_its_batches.max(SOON * (takes - needs)))
    }
}
