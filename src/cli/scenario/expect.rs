//! Checks what a step measured against what the scenario file expects of every broker.

use serde::Deserialize;

use crate::cli::scenario::file::{Rate, Time};
use crate::model::text::{self, figure};
use crate::model::{
    Acceptance, BrokerId, Capacity, DiskReads, Expectation, Fitness, Limit, LoadCapacity, MIB,
    MibPerSec, RecordCounts, Run, Status, name,
};

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    p50_under: Option<Time>,
    p99_under: Option<Time>,
    p999_under: Option<Time>,
    max_under: Option<Time>,
    min_rate: Option<Rate>,
    verdict: Option<Status>,
    like_peers: Option<bool>,
}

/// Checks the worst broker's figure. One that lacks it leaves a pass unknown.
fn worst(
    expected: String,
    unit: &str,
    figures: &[(BrokerId, Option<f64>)],
    excess: impl Fn(f64) -> f64,
) -> Expectation {
    let known = figures.iter().filter_map(|&(id, figure)| Some((id, figure?)));
    let lacking = figures.iter().find(|(_, figure)| figure.is_none());
    let (measured, met) = match (known.max_by(|a, b| excess(a.1).total_cmp(&excess(b.1))), lacking)
    {
        (Some((id, value)), _) if excess(value) > 0.0 || lacking.is_none() => {
            (format!("{} {unit} on broker {id}", figure(value)), Some(excess(value) <= 0.0))
        }
        (_, Some((id, _))) => (format!("nothing on broker {id}"), None),
        _ => ("nothing".into(), None),
    };
    Expectation { expected, measured, met }
}

/// Without readers, nothing is counted.
fn whole_records(found: &[LoadCapacity]) -> Option<Expectation> {
    let read = found.iter().filter(|it| it.workload.readers > 0).flat_map(|it| &it.trials);
    let all: RecordCounts = read.map(|trial| trial.records).sum();
    let lost = all.lost.map_or("an unknown number".into(), text::count);
    (all.acknowledged > 0).then(|| Expectation {
        expected: "no record lost or repeated".into(),
        measured: format!(
            "{lost} lost and {} repeated, of {}",
            text::count(all.repeated),
            text::count(all.acknowledged)
        ),
        met: if all.repeated > 0 { Some(false) } else { all.lost.map(|lost| lost == 0) },
    })
}

impl Expect {
    pub fn over(self, defaults: Self) -> Self {
        Self {
            p50_under: self.p50_under.or(defaults.p50_under),
            p99_under: self.p99_under.or(defaults.p99_under),
            p999_under: self.p999_under.or(defaults.p999_under),
            max_under: self.max_under.or(defaults.max_under),
            min_rate: self.min_rate.or(defaults.min_rate),
            verdict: self.verdict.or(defaults.verdict),
            like_peers: self.like_peers.or(defaults.like_peers),
        }
    }

    fn times(&self) -> impl Iterator<Item = (&'static str, f64, f64)> {
        let all = [
            ("p50", 0.5, self.p50_under),
            ("p99", 0.99, self.p99_under),
            ("p99.9", 0.999, self.p999_under),
            ("max", 1.0, self.max_under),
        ];
        all.into_iter()
            .filter_map(|(name, q, limit)| Some((name, q, limit?.0.as_secs_f64() * 1000.0)))
    }

    pub fn fits_capacity(&self) -> bool {
        self.times().next().is_none() && self.verdict.is_none()
    }

    pub fn needs_capacity(&self) -> bool {
        self.like_peers == Some(true)
    }

    /// A broker that is measured alone has no peers to be like.
    fn like_peers(&self, found: &[Capacity]) -> Option<Expectation> {
        let below = found.iter().filter(|found| found.peers_mib_per_s.is_some());
        let below = Vec::from_iter(below.map(|found| found.broker));
        (self.needs_capacity() && found.len() > 1).then(|| Expectation {
            expected: "no broker far below its peers".into(),
            measured: if below.is_empty() { "none".into() } else { text::named("broker", &below) },
            met: Some(below.is_empty()),
        })
    }

    fn rate(&self, rates: &[(BrokerId, Option<f64>)]) -> Option<Expectation> {
        let least = self.min_rate?.0 as f64 / MIB;
        Some(worst(format!("at least {} MiB/s", figure(least)), "MiB/s", rates, |rate| {
            least - rate
        }))
    }

    pub fn of_run(&self, run: &Run) -> Vec<Expectation> {
        let time = |(name, q, limit): (&str, f64, f64)| {
            let times: Vec<_> = run
                .brokers
                .iter()
                .map(|row| (row.broker.id, row.fetch_ms.quantile(q).map(f64::from)))
                .collect();
            worst(format!("{name} under {} ms", figure(limit)), "ms", &times, |ms| ms - limit)
        };
        // A rate that includes reads from tiered storage is not the broker's.
        let rates: Vec<_> = run
            .brokers
            .iter()
            .map(|row| {
                (
                    row.broker.id,
                    row.volume.mib_per_s.filter(|_| row.remote_ms.is_none()).map(f64::from),
                )
            })
            .collect();
        let verdict = self.verdict.map(|expected| {
            let status = run.verdict.status;
            let met = (status == expected || status != Status::Inconclusive)
                .then_some(status == expected);
            Expectation {
                expected: format!("verdict {}", name(expected)),
                measured: name(status),
                met,
            }
        });
        self.times().map(time).chain(self.rate(&rates)).chain(verdict).collect()
    }

    pub fn of_load(&self, found: &[LoadCapacity]) -> Vec<Expectation> {
        let rate = |it: &LoadCapacity| self.known_rate(it.mib_per_s, it.limit.is_of_test());
        let rates = Vec::from_iter(found.iter().map(|it| (it.broker, rate(it))));
        self.rate(&rates).into_iter().chain(whole_records(found)).collect()
    }

    /// Where a test ran into a limit of its own, the true rate is somewhere above.
    fn known_rate(&self, rate: Option<MibPerSec>, is_lower_bound: bool) -> Option<f64> {
        let rate = rate.unwrap_or_default().0;
        let is_enough = self.min_rate.is_some_and(|least| rate * MIB >= least.0 as f64);
        (is_enough || !is_lower_bound).then_some(rate)
    }

    pub fn of_disks(&self, found: &[DiskReads]) -> Vec<Expectation> {
        let rate = |it: &DiskReads| {
            it.best().and_then(|it| self.known_rate(Some(it.mib_per_s), it.is_capped))
        };
        let rates = Vec::from_iter(found.iter().map(|it| (it.broker, rate(it))));
        let proven = found.iter().filter(|disk| disk.best().is_some()).count();
        let cold = Expectation {
            expected: "reads that are proven cold".into(),
            measured: format!(
                "cold reads in {proven} of {}",
                text::counted(found.len() as u64, "place")
            ),
            met: (proven == found.len()).then_some(true),
        };
        self.rate(&rates).into_iter().chain([cold]).collect()
    }

    pub fn of_acceptance(&self, tested: &Acceptance) -> Vec<Expectation> {
        let fit = Expectation {
            expected: format!("broker {} to be fit", tested.own.broker()),
            measured: crate::report::acceptance::word(tested.fitness).into(),
            met: (tested.fitness != Fitness::Untested).then_some(tested.fitness == Fitness::Fit),
        };
        let mut all = self.of_load(std::slice::from_ref(&tested.own.capacity));
        all.retain(|it| it.met != Some(true));
        all.push(fit);
        all
    }

    pub fn of_capacity(&self, found: &[Capacity]) -> Vec<Expectation> {
        let rate = |it: &Capacity| {
            let was_read = it.mib_per_s.or(it.unpaced_mib_per_s).is_some();
            self.known_rate(it.mib_per_s, it.limit == Limit::MaxRate).filter(|_| was_read)
        };
        let rates = Vec::from_iter(found.iter().map(|it| (it.broker, rate(it))));
        self.rate(&rates).into_iter().chain(self.like_peers(found)).collect()
    }
}
