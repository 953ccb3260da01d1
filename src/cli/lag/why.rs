//! `lag --why`: watches one group, diagnoses its partitions, reads as its consumer does, and explains.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::watch::{Watch, diagnose_command};
use crate::analysis::why::{awaits_commits, explain};
use crate::cli::console;
use crate::cli::diagnose::steps;
use crate::cli::judge::{explained, judged};
use crate::kafka::cluster::{Cluster, ReadQuotas};
use crate::measure::diagnose::{self, Budget, Limiter};
use crate::measure::why::{self, Observer, Source, Subject};
use crate::model::error::{Error, Result, failed, usage};
use crate::model::{
    Bottleneck, ConsumerSettings, DiagnosedBroker, GroupProgress, GroupSamples, Isolation, Lag,
    Reason, ReasonKind, Run, TestReads, text,
};
use crate::report::diagnose::cost;
use crate::system::clock::Instant;
use crate::system::limits;

/// Three of the libraries' default intervals between commits, wherever they begin.
const DEFAULT_TIME: Duration = Duration::from_secs(20);
/// Two of those of Streams.
const LONGEST_TIME: Duration = Duration::from_secs(65);

pub struct Question<'a> {
    pub source: Source<'a>,
    /// How long to watch the group at least, if the user says.
    pub time: Option<Duration>,
    pub isolation: Option<Isolation>,
}

pub fn answer(question: &Question, cluster: &mut Cluster, watch: &mut Watch) -> Result<Lag> {
    let first = watch.poll(cluster)?;
    let subject = Subject::new(cluster, &first.partitions)?;
    let library = match question.source {
        Source::Group(name) if subject.rows.is_empty() => {
            let is_away = cluster.is_coordinator_away(name)?;
            return Ok(unmeasured(
                first,
                if is_away { ReasonKind::Coordinator } else { ReasonKind::Unknown },
            ));
        }
        Source::Offsets(_) if subject.rows.is_empty() => {
            return Ok(unmeasured(first, ReasonKind::Unknown));
        }
        Source::Group(name) => match cluster.group(name, false)? {
            Ok(group) if group.share_lag.is_some() => {
                return Err(usage!(
                    "'{name}' is a share group, which --why cannot follow; leave it out"
                ));
            }
            group => group.ok().and_then(|group| group.members.iter().find_map(|it| it.library)),
        },
        Source::Offsets(_) => None,
    };
    let mut consumer = cluster.settings().consumer.with_defaults(library);
    consumer.isolation_level = question.isolation.unwrap_or(consumer.isolation_level);
    let quotas = cluster.read_quotas();
    let samples =
        Study { question, subject: &subject, consumer: &consumer, quotas: &quotas }.run(cluster)?;

    let mut lag = watch.poll(cluster)?;
    let group = &mut lag.groups[0];
    let named = samples.findings.iter().find_map(|finding| finding.broker);
    group.next =
        named.map(|broker| diagnose_command(cluster, question.source, &first.partitions, broker));
    group.samples = Some(Box::new(samples));
    Ok(explained(lag))
}

/// For a group that cannot be read, which the summary says.
fn unmeasured(mut lag: Lag, reason: ReasonKind) -> Lag {
    lag.groups[0].why =
        Some(vec![Reason { reason, detail: lag.summary.clone(), advice: Vec::new() }]);
    lag
}

struct Study<'a> {
    question: &'a Question<'a>,
    subject: &'a Subject,
    consumer: &'a ConsumerSettings,
    quotas: &'a ReadQuotas,
}

impl Study<'_> {
    fn run(&self, cluster: &mut Cluster) -> Result<GroupSamples> {
        let time = text::duration(self.question.time.unwrap_or(DEFAULT_TIME));
        console::note(&format!(
            "Watching the commits for {time}. It never joins the group or commits."
        ));
        let client_ids = self.subject.rows.iter().filter_map(|row| row.client_id.as_deref());
        if !self.quotas.may_be_shared(client_ids) {
            return self.observe_while_reading(cluster);
        }
        // Our reads would take from a quota that may be the very reason.
        let samples = self.samples(self.observe(cluster, || true)?, None);
        match explain(&samples).limits.first() {
            Some(Bottleneck::Quota { .. }) => Ok(samples),
            _ => Ok(self.samples(samples.progress, self.read(cluster)?)),
        }
    }

    fn observe_while_reading(&self, cluster: &mut Cluster) -> Result<GroupSamples> {
        let (settings, stop) = (cluster.settings().clone(), cluster.stop().clone());
        let [has_read, has_failed] = [false; 2].map(AtomicBool::new);
        let observe = || {
            let may_end = || has_read.load(Ordering::Relaxed);
            let mut cluster = Cluster::connect(&settings, &stop)?;
            self.observe_unless(&mut cluster, may_end, || has_failed.load(Ordering::Relaxed))
        };
        std::thread::scope(|scope| {
            let observer = limits::spawn_scoped(scope, "observer", observe)?;
            let read = crate::model::error::catch_panic(|| self.read(cluster)).flatten();
            has_failed.store(read.is_err(), Ordering::Relaxed);
            has_read.store(true, Ordering::Relaxed);
            let progress = observer.join().map_err(|_| failed!("watching the group failed"))?;
            let read = read?;
            Ok(self.samples(progress?, read))
        })
    }

    fn observe(&self, cluster: &mut Cluster, may_end: impl Fn() -> bool) -> Result<GroupProgress> {
        self.observe_unless(cluster, may_end, || false)
    }

    fn observe_unless(
        &self,
        cluster: &mut Cluster,
        may_end: impl Fn() -> bool,
        must_end: impl Fn() -> bool,
    ) -> Result<GroupProgress> {
        let Question { source, time, .. } = *self.question;
        let mut has_said = false;
        let is_enough = |progress: &GroupProgress| {
            let observed = progress.observed_s.duration();
            if observed < time.unwrap_or(DEFAULT_TIME) || !may_end() {
                return must_end();
            }
            let waits = time.is_none() && observed < LONGEST_TIME && awaits_commits(progress);
            if waits && !std::mem::replace(&mut has_said, true) {
                let longest = text::duration(LONGEST_TIME);
                console::note(&format!("It commits seldom, so this may take {longest}."));
            }
            !waits || must_end()
        };
        Observer::new(source, self.subject, self.consumer.isolation_level, self.quotas)
            .run(cluster, is_enough)
    }

    /// A diagnosis, and then the fetches as the consumer. `None` if its partitions cannot be read.
    fn read(&self, cluster: &mut Cluster) -> Result<Option<(Run, TestReads)>> {
        let launched = Instant::now();
        let budget = Budget::default();
        let selection = self.subject.selection();
        let experiment =
            match diagnose::plan(cluster, &selection, budget, &Limiter::default(), None) {
                Err(error) if !matches!(error, Error::Interrupted) => {
                    console::warning(&format!("its partitions cannot be read: {error}"));
                    return Ok(None);
                }
                planned => planned?,
            };
        console::note(&format!(
            "{} Then a few fetches are made as its consumer makes them, under the same caps.",
            cost(&experiment.outline())
        ));
        let run = judged(steps::measure(cluster, &experiment, &[], launched)?);
        Ok(Some((run, why::test_reads(cluster, self.subject, self.consumer, &experiment)?)))
    }

    fn samples(&self, progress: GroupProgress, read: Option<(Run, TestReads)>) -> GroupSamples {
        let (run, reads) = read.unzip();
        let brokers = run.iter().flat_map(|run| {
            run.brokers.iter().map(|row| {
                let mut stats = run.probes.iter().flat_map(|probes| &probes.broker_stats);
                let profile =
                    stats.find(|it| it.broker == row.broker.id).and_then(|it| it.profile.as_ref());
                let send_buffer = profile.and_then(|profile| profile.send_buffer);
                DiagnosedBroker { id: row.broker.id, breakdown: row.breakdown, send_buffer }
            })
        });
        GroupSamples {
            consumer: self.consumer.clone(),
            knows_quotas: self.quotas.are_complete(!progress.members.is_empty()),
            progress,
            reads: reads.unwrap_or_default(),
            brokers: brokers.collect(),
            findings: run.map(|run| run.verdict.findings).unwrap_or_default(),
        }
    }
}
