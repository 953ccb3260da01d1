//! Reads the same offsets from each replica, round after round.
//!
//! One response arrives at a time, so brokers do not compete for this host's link.

mod batch_sizes;
mod connections;
mod fetcher;
mod places;
mod prober;
mod response;
mod schedule;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::{BACKOFF, Context};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::model::{BrokerId, FetchErrors, Millis, Problem, ProblemKind, Round, lock};
use crate::system::clock::{Instant, sleep, sleep_until};
use fetcher::ProbeError;
use prober::{Probed, Prober};
use schedule::{NextRound, NextSample, Schedule};

/// The shares of the duration at which a decided verdict ends the run. Each is a chance to be fooled
/// by noise, so there are few.
const DECISION_POINTS: [f64; 2] = [0.6, 0.8];
/// The shares of the duration at which the rounds get fresh connections. A finding needs more rounds
/// than any one of them carries, so a slow connection or network thread does not pass for a slow broker.
const RECONNECT_POINTS: [f64; 2] = [0.3, 0.65];
/// How long to wait while all brokers are backed off.
const IDLE: Duration = Duration::from_millis(50);
/// A partition is read again soon if its read took this many times the best of the last rounds,
/// and at least this long. That only decides what is sampled.
const REVISIT_RATIO: f64 = 3.0;
const REVISIT_FROM: Millis = Millis(10.0);
const RECENT_ROUNDS: usize = 8;
/// More handshakes at once would wait for this thread, and time out.
const CONNECTS_AT_ONCE: usize = 64;

struct Rounds<'a, 'b> {
    context: &'a Context<'b>,
    schedule: Schedule<'a>,
    probers: BTreeMap<BrokerId, Prober<'a, 'b>>,
}

/// Returns at the end of the duration, or earlier once `is_decided`.
pub async fn run(context: &Context<'_>, is_decided: impl Fn() -> bool) {
    let fresh = Fresh::default();
    tokio::select! {
        () = make_rounds(context, &fresh, is_decided) => {}
        () = reconnect(context, &fresh) => {}
    }
}

/// Connections that wait to take the place of those of the rounds.
type Fresh = RefCell<BTreeMap<BrokerId, Held>>;

/// It never returns. Every other probe goes first, and a broker with limits keeps its old connection.
async fn reconnect(context: &Context<'_>, fresh: &Fresh) {
    for share in RECONNECT_POINTS {
        sleep_until(context.recorder.origin() + context.experiment.duration.mul_f64(share)).await;
        let brokers = stream::iter(&context.brokers);
        let connects = brokers.for_each_concurrent(CONNECTS_AT_ONCE, async |broker| {
            if context.experiment.limits_of(broker.id).is_empty()
                && let Ok(connection) = context.connect(broker, Use::Other).await
            {
                fresh.borrow_mut().insert(broker.id, connection);
            }
        });
        connects.await;
    }
    std::future::pending().await
}

async fn make_rounds(context: &Context<'_>, fresh: &Fresh, is_decided: impl Fn() -> bool) {
    let start = context.recorder.origin();
    let duration = context.experiment.duration;
    let mut rounds = Rounds {
        context,
        schedule: Schedule::new(context.experiment, start),
        probers: context
            .brokers
            .iter()
            .map(|&broker| (broker.id, Prober::new(context, broker)))
            .collect(),
    };
    rounds.connect().await;
    let mut decisions =
        DECISION_POINTS.map(|share| start + duration.mul_f64(share)).into_iter().peekable();
    while Instant::now() < start + duration && context.recorder.failure().is_none() {
        for (id, connection) in fresh.take() {
            rounds.probers.get_mut(&id).expect("it is in scope").replace(connection);
        }
        rounds.probers.values_mut().for_each(Prober::close_if_wanted_back);
        while let Some(next) = rounds.schedule.next_sample(Instant::now()) {
            rounds.sample(next).await;
        }
        match rounds.schedule.next(Instant::now()) {
            Some(next) if next.not_before < start + duration => {
                sleep_until(next.not_before).await;
                rounds.read(next).await;
            }
            _ => sleep(IDLE).await,
        }
        if decisions.next_if(|&due| Instant::now() >= due).is_some() && is_decided() {
            return;
        }
    }
}

impl Rounds<'_, '_> {
    async fn connect(&mut self) {
        let connects =
            self.probers.iter_mut().map(async |(&id, prober)| (id, prober.connect().await));
        for (broker, connected) in
            stream::iter(connects).buffer_unordered(CONNECTS_AT_ONCE).collect::<Vec<_>>().await
        {
            if let Err(error) = connected {
                self.handle_error(broker, None, error);
            }
        }
    }

    async fn sample(&mut self, NextSample { target, broker, share }: NextSample) {
        let prober = self.probers.get_mut(&broker).expect("it is in scope");
        let found = prober.sample(&self.context.experiment.targets[target], share).await;
        self.schedule.note_sample(target, found.as_ref().ok().copied().flatten());
        if let Err(error) = found {
            self.handle_error(broker, Some(target), error);
        }
    }

    async fn read(&mut self, next: NextRound) {
        let experiment = self.context.experiment;
        let target = &experiment.targets[next.target];
        let NextRound { offset, fresh, is_short, .. } = next;
        let mut round = Round {
            id: target.id.clone(),
            offset,
            fresh,
            is_short,
            is_cut: false,
            replica_times: Vec::new(),
        };
        // The offset after the large read.
        let mut end_offset = offset;
        // The largest response, whole.
        let mut largest = 0;
        let mut errors = Vec::new();
        let at_once = if next.stagger.is_some() { next.order.len() } else { 1 };
        for brokers in next.order.chunks(at_once) {
            for (broker, probed) in self.probe(brokers, &next).await {
                match probed {
                    Ok(Probed { mut times, received, next_offset }) => {
                        let rtt = self.context.with_broker_stats(broker, |stats| stats.rtt);
                        let has_stalled = self.schedule.note_times(
                            &next,
                            &mut times,
                            received,
                            rtt,
                            Instant::now(),
                        );
                        let is_first = round.replica_times.is_empty() && errors.is_empty();
                        largest = largest.max(received.bytes);
                        round.is_cut |= times.first.bytes < received.bytes;
                        round.fresh &= !received.hides_disk(times.first);
                        end_offset = end_offset.max(next_offset);
                        round.replica_times.push(times);
                        if is_first && next.is_oversized(received) {
                            // A stall is all that will be known of that disk.
                            return match has_stalled {
                                true => self.record(&next, round, end_offset, largest),
                                false => self.schedule.mark_oversized(&next, largest),
                            };
                        }
                    }
                    Err(ProbeError::LargeBatch(bytes)) => {
                        return self.schedule.note_large_batch(&next, bytes, Instant::now());
                    }
                    Err(error) => errors.push((broker, error)),
                }
            }
        }
        // What no replica can serve says nothing against any one of them, but for a disk's error.
        let is_servable = errors.len() < next.order.len() || target.replicas.len() == 1;
        for (broker, error) in errors {
            match error {
                ProbeError::Failed(problem)
                    if is_servable && problem.kind.is_broker_error()
                        || problem.kind == ProblemKind::StorageError =>
                {
                    self.count_fetch_error(broker, problem);
                }
                error => self.handle_error(broker, Some(next.target), error),
            }
        }
        self.record(&next, round, end_offset, largest);
    }

    /// Makes the parts of `brokers` in a round beside each other, and charges them to their caps.
    async fn probe(
        &mut self,
        brokers: &[BrokerId],
        next: &NextRound,
    ) -> Vec<(BrokerId, Result<Probed, ProbeError>)> {
        let experiment = self.context.experiment;
        let id = &experiment.targets[next.target].id;
        let probers = self.probers.iter_mut().filter(|(broker, _)| brokers.contains(broker));
        let started = Instant::now();
        let parts = probers.map(async |(&broker, prober)| {
            if let Some(stagger) = next.stagger {
                let place = brokers.iter().take_while(|&&other| other != broker).count() as u32;
                sleep(stagger * place).await;
            }
            let probed = prober.probe(id, next, experiment.row(next.target, broker)).await;
            (broker, probed, prober.take_bytes())
        });
        let charged = |(broker, probed, bytes)| {
            self.schedule.charge(broker, next, started, bytes);
            (broker, probed)
        };
        join_all(parts).await.into_iter().map(charged).collect()
    }

    fn record(&mut self, planned: &NextRound, round: Round, end_offset: i64, received: u64) {
        let rounds = &mut lock(&self.context.results).rounds;
        let is_as_large = |earlier: &&Round| earlier.bytes() >= round.bytes() / 2;
        let recent = rounds.iter().rev().take(RECENT_ROUNDS).filter(is_as_large);
        let recent = recent.filter_map(Round::fastest_cached_read);
        let slow_from =
            recent.reduce(Millis::min).map(|best| (best * REVISIT_RATIO).max(REVISIT_FROM));
        let seems_slow =
            round.fastest_cached_read().zip(slow_from).is_some_and(|(time, from)| time >= from);
        self.schedule.mark_read(planned, end_offset, received, seems_slow);
        if !round.replica_times.is_empty() {
            rounds.push(round);
        }
    }

    fn count_fetch_error(&mut self, broker: BrokerId, problem: Problem) {
        self.context.with_broker_stats(broker, |stats| {
            let count = 1 + stats.fetch_errors.as_ref().map_or(0, |errors| errors.count);
            stats.fetch_errors =
                Some(FetchErrors { count, kind: problem.kind, last: problem.message });
        });
        self.schedule.back_off(broker, Instant::now() + BACKOFF / 4);
    }

    fn handle_error(&mut self, broker: BrokerId, target: Option<usize>, error: ProbeError) {
        match (error, target) {
            (ProbeError::NotLeader, Some(target)) => {
                let is_follower = self.context.experiment.targets[target].leader != Some(broker);
                lock(&self.context.results).followers_refused |= is_follower;
                self.schedule.remove_replica(target, broker);
            }
            (ProbeError::OffsetMissing | ProbeError::NotLeader | ProbeError::Redirected, _) => {
                self.context.with_broker_stats(broker, |stats| stats.rounds_skipped += 1);
            }
            (ProbeError::Throttled(pause), _) => {
                let end = self.context.recorder.origin() + self.context.experiment.duration;
                lock(&self.context.recorder.stats(broker)).waits.throttled_s +=
                    pause.min(end.remaining()).into();
                self.schedule.back_off(broker, Instant::now() + pause)
            }
            (ProbeError::OwnTrouble | ProbeError::LargeBatch(_), _) => {}
            (ProbeError::NoRoom, _) => self.schedule.back_off(broker, Instant::now() + BACKOFF / 4),
            (ProbeError::Failed(why), _) => {
                self.context.note(broker, why);
                self.schedule.back_off(broker, Instant::now() + BACKOFF);
            }
        }
    }
}
