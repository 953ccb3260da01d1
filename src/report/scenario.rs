//! The result of a scenario, and its plan.

use std::collections::BTreeSet;

use super::{Format, Report, acceptance, charts, disk_reads, facts, load, opening, steps};
use crate::model::text::{self, figure};
use crate::model::{
    Capacity, Contrast, Forecast, MIB, MibPerSec, Millis, Run, ScenarioResult, Status, Step,
    StepForecast, Warning, name,
};
use crate::report::charts::FETCH_MS;
use crate::report::formats::csv;
use crate::report::page::{
    Axis, Bars, Block, Chart, Colour, Grid, Line, MAX_ROWS, Page, Shown, Tone, optional,
};
use crate::report::perf::worst_brokers;

impl Report for ScenarioResult {
    const MORE_FORMATS: &[Format] = &[Format::Hdr];

    fn page(&self) -> Page {
        let mut page =
            Page { title: format!("fetchscope run: {}", self.scenario), ..Page::default() };
        if let Some(description) = &self.description {
            page.prose(description.clone());
        }
        page.facts = self.runs().first().map_or_else(Vec::new, |run| facts::of_run(run));
        page.facts.retain(|(name, _)| *name != "Settings");
        page.facts.extend(
            self.setup.clone().filter(|_| page.facts.is_empty()).map(|it| ("Measured", it)),
        );
        if page.facts.iter().all(|(name, _)| *name != "Label") {
            page.facts.extend(self.label.clone().map(|label| ("Label", label)));
        }
        if let Some(tested) = self.acceptance() {
            page.conclude(
                acceptance::tone(tested.fitness),
                acceptance::word(tested.fitness),
                &self.summary,
            );
            acceptance::add(&mut page, tested);
            let findings = self.runs().into_iter().flat_map(|run| run.verdict.findings.clone());
            opening::add_findings(&mut page, &Vec::from_iter(findings));
            return page;
        }
        let mut steps = Grid::new(
            &["step", "broker", "MiB/s", "fetches", "p50", "p99", "max", "finding"],
            0..1,
        )
        .dropping(&["fetches", "max"]);
        let mut capacities = Grid::new(
            &[
                "step",
                "broker",
                "MiB/s",
                "Gbit/s",
                "its p99",
                "p99 budget",
                "unpaced MiB/s",
                "limit",
            ],
            0..1,
        )
        .dropping(&["unpaced MiB/s", "p99 budget"]);
        let mut checks = Grid::new(&["step", "expectation", "measured", "result"], 0..3);
        for step in &self.steps {
            for (run, row) in step
                .run
                .iter()
                .flat_map(|run| worst_brokers(run).rows.into_iter().map(move |row| (run, row)))
            {
                let finding = run
                    .verdict
                    .findings
                    .iter()
                    .find(|f| f.broker == Some(row.broker.id) && f.partition.is_none());
                let names = [
                    step.title(),
                    row.broker.id.to_string(),
                    optional(row.volume.mib_per_s),
                    text::count(row.fetch_ms.count()),
                ];
                let times = [0.5, 0.99, 1.0].map(|q| optional(row.fetch_ms.quantile(q)));
                let cause = finding.map_or(String::new(), |finding| finding.cause.to_string());
                steps.row(finding.is_some(), names.into_iter().chain(times).chain([cause]));
            }
            for capacity in
                Shown::worst(&step.capacity, |found| -found.mib_per_s.unwrap_or_default().0).rows
            {
                let figures = [
                    optional(capacity.mib_per_s),
                    optional(capacity.mib_per_s.map(MibPerSec::gbit_per_s)),
                    optional(capacity.p99_ms),
                    figure(capacity.budget_ms.0),
                    optional(capacity.unpaced_mib_per_s),
                ];
                let names = [step.title(), capacity.broker.to_string()];
                let cells = names.into_iter().chain(figures).chain([name(capacity.limit)]);
                capacities
                    .row(capacity.mib_per_s.is_none() || capacity.peers_mib_per_s.is_some(), cells);
            }
            for check in &step.expectations {
                let result = check.met.map_or("unknown", |met| if met { "met" } else { "missed" });
                checks.row(
                    check.met != Some(true),
                    [step.title(), check.expected.clone(), check.measured.clone(), result.into()],
                );
            }
        }
        page.table("Steps (fetch times in ms)", steps);
        let brokers =
            |step: &Step| step.run.as_ref().map_or(step.capacity.len(), |run| run.brokers.len());
        if self.steps.iter().any(|step| brokers(step) > MAX_ROWS) {
            page.prose(
                "Only the worst brokers of each step are shown; --format csv lists all.".into(),
            );
        }
        page.table("Capacity (the highest rate within the budget; times in ms)", capacities);
        let mut found = Vec::from_iter(self.steps.iter().flat_map(|step| &step.capacity));
        found.sort_by_key(|capacity| capacity.peers_mib_per_s.is_none());
        for capacity in found.iter().take(12) {
            page.prose(format!("Broker {}: {}.", capacity.broker, capacity.why));
        }
        for step in &self.steps {
            load::add(&mut page, step);
            disk_reads::add(&mut page, step);
            step.acceptance.iter().for_each(|tested| acceptance::add(&mut page, tested));
        }
        page.table("Expectations", checks);
        let suspect = self.runs().into_iter().rfind(|run| !run.verdict.findings.is_empty());
        page.charts.extend(self.charts(suspect));
        let has_findings = suspect.is_some() || found.iter().any(|it| it.peers_mib_per_s.is_some());
        let has_expectations = self.steps.iter().any(|step| !step.expectations.is_empty());
        let doubtful =
            self.runs().into_iter().rfind(|run| run.verdict.status == Status::Inconclusive);
        let (tone, word) = match self.passed {
            Some(true) if !has_expectations && has_findings => (Tone::Bad, "suspect"),
            Some(true) if !has_expectations => (Tone::Good, "measured"),
            Some(true) if !has_findings => (Tone::Good, "passed"),
            Some(true) => (Tone::Doubtful, "passed, with findings"),
            Some(false) => (Tone::Bad, "failed"),
            None => (Tone::Doubtful, "unknown"),
        };
        let tone = if tone == Tone::Good && doubtful.is_some() { Tone::Doubtful } else { tone };
        page.conclude(tone, word, &self.summary);
        page.certainty.extend(
            doubtful.map(|run| format!("A step was inconclusive: {}", run.verdict.summary)),
        );
        match suspect {
            Some(run) => {
                opening::add_findings(&mut page, &run.verdict.findings);
                opening::add_of_run(&mut page, run);
            }
            None => far_below_peers(&mut page, &found),
        }
        page
    }

    fn csv(&self) -> String {
        let mut rows = Vec::new();
        for step in &self.steps {
            let mut push = |broker: String,
                            rate: Option<MibPerSec>,
                            times: [Option<Millis>; 3],
                            limit: String| {
                let names = [csv::text(&step.name), step.repeat.to_string(), broker];
                rows.push(
                    names
                        .into_iter()
                        .chain([csv::decimal(rate)])
                        .chain(times.map(csv::decimal))
                        .chain([limit])
                        .collect::<Vec<_>>(),
                );
            };
            for row in step.run.iter().flat_map(|run| &run.brokers) {
                let times = [0.5, 0.99, 1.0].map(|q| row.fetch_ms.quantile(q));
                push(row.broker.id.to_string(), row.volume.mib_per_s, times, String::new());
            }
            for found in &step.capacity {
                push(
                    found.broker.to_string(),
                    found.mib_per_s,
                    [None, found.p99_ms, None],
                    name(found.limit),
                );
            }
            let tested =
                step.acceptance.iter().flat_map(|it| [&it.own].into_iter().chain(&it.peers));
            for found in step.load.iter().chain(tested.map(|figures| &figures.capacity)) {
                let times = [0.5, 0.99, 1.0].map(|q| found.best()?.latency().quantile(q));
                let replay = if found.replay.is_some() { " during replay" } else { "" };
                push(found.broker.to_string(), found.mib_per_s, times, name(found.limit) + replay);
            }
            for disk in step.disk_reads.iter() {
                let times = [0.5, 0.99, 1.0].map(|q| disk.best()?.fetch_ms.quantile(q));
                let dir = csv::text(disk.log_dir.as_deref().unwrap_or("disk"));
                push(disk.broker.to_string(), disk.best().map(|it| it.mib_per_s), times, dir);
            }
        }
        csv::write("step repeat broker mib_per_s p50_ms p99_ms max_ms limit", rows)
    }

    /// Each kind of warning once.
    fn warnings(&self) -> Vec<&Warning> {
        let mut warnings: Vec<&Warning> = Vec::new();
        for warning in
            self.warnings.iter().chain(self.runs().into_iter().flat_map(|run| &run.warnings))
        {
            if warnings.iter().all(|known| known.code != warning.code) {
                warnings.push(warning);
            }
        }
        warnings
    }

    fn summary(&self) -> &str {
        &self.summary
    }

    fn runs(&self) -> Vec<&Run> {
        self.steps.iter().filter_map(|step| step.run.as_ref()).collect()
    }
}

/// Adds the evidence for the brokers that a capacity step found far below their peers.
fn far_below_peers(page: &mut Page, found: &[&Capacity]) {
    const MAX_SHOWN: usize = 4;
    let pair = |found: &&Capacity| {
        Some(Contrast {
            metric: "rate under full load".into(),
            unit: "MiB/s".into(),
            names: [format!("broker {}", found.broker), "its peers".into()],
            values: [found.trials.first()?.mib_per_s?.0, found.peers_mib_per_s?.0],
        })
    };
    let pairs = Vec::from_iter(found.iter().filter_map(pair).take(MAX_SHOWN));
    if !pairs.is_empty() {
        page.overview.push(Block::Bars("The evidence".into(), Bars(pairs)));
        page.certainty
            .push("A second trial confirmed the difference, whose cause is not known.".into());
        page.actions.push(opening::RUN_DIAGNOSE.into());
    }
}

impl ScenarioResult {
    fn charts(&self, suspect: Option<&Run>) -> Vec<Chart> {
        let capacities = self.steps.iter().flat_map(|step| &step.capacity);
        let far_below = capacities.filter(|found| found.peers_mib_per_s.is_some());
        let far_below = BTreeSet::from_iter(far_below.map(|found| found.broker));
        let curve = |(place, capacity): (usize, &Capacity)| {
            let colour = Colour::of_broker(capacity.broker, place, &far_below);
            let mut points: Vec<_> = capacity
                .trials
                .iter()
                .filter_map(|p| Some((p.target_mib_per_s?.0, p.p99_ms?.0)))
                .collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            Line { name: format!("broker {}", capacity.broker), colour, dashed: false, points }
        };
        let capacity = |step: &Step| {
            let mut lines: Vec<_> = step.capacity.iter().enumerate().map(curve).collect();
            let furthest =
                lines.iter().flat_map(|line| &line.points).map(|p| p.0).reduce(f64::max)?;
            let points = [0.0, furthest].map(|x| (x, step.capacity[0].budget_ms.0)).into();
            lines.push(Line { name: "budget".into(), colour: Colour::Guide, dashed: true, points });
            let (x, y) = (
                Axis::Linear("rate asked for (MiB/s)"),
                Axis::Logarithmic("p99 from due time (ms)"),
            );
            Some(Chart::Lines {
                title: format!("Fetch time by rate, in step '{}'", step.title()),
                x,
                y,
                lines,
            })
        };
        let mut all: Vec<_> = self.steps.iter().filter_map(capacity).take(8).collect();
        all.extend(self.sweeps.iter().take(4).flat_map(steps::charts));
        let by_step = self.steps.iter().enumerate().filter_map(|(i, step)| {
            let points = charts::percentile_curve(&step.run.as_ref()?.all_fetches());
            Some(Line {
                name: step.title(),
                colour: Colour::Series(i),
                dashed: i % 12 >= 6,
                points,
            })
        });
        let lines: Vec<_> = by_step.take(12).collect();
        if lines.len() > 1 {
            all.push(Chart::Lines {
                title: "Fetch time of each step, over all brokers".into(),
                x: Axis::Percentiles,
                y: FETCH_MS,
                lines,
            });
        }
        let shown = suspect.or(self.runs().last().copied());
        let step = self
            .steps
            .iter()
            .find(|step| step.run.as_ref().zip(shown).is_some_and(|(a, b)| a.id == b.id));
        for mut chart in shown.into_iter().flat_map(charts::of_run) {
            let (Chart::Lines { title, .. }
            | Chart::Timeline { title, .. }
            | Chart::Heat { title, .. }) = &mut chart;
            *title += &step.map_or(String::new(), |step| format!(": {}", step.title()));
            all.push(chart);
        }
        all
    }
}

impl Report for Forecast {
    fn page(&self) -> Page {
        let title = format!("Dry run: {}", self.scenario);
        let mut page = Page { title, is_brief: true, ..Page::default() };
        let mut grid = Grid::new(&["step", "repeats", "seconds each", "MiB each"], 0..1);
        for step in &self.steps {
            let mib = step.bytes.map_or("unpaced".into(), |bytes| figure(bytes as f64 / MIB));
            let seconds = optional(step.seconds);
            grid.row(false, [step.name.clone(), step.repeats.to_string(), seconds, mib]);
        }
        let total = |of: fn(&StepForecast) -> Option<f64>, unit: &str, rest: &str| {
            let known =
                self.steps.iter().filter_map(|step| Some(of(step)? * f64::from(step.repeats)));
            let known = known
                .reduce(|sum, one| sum + one)
                .map(|sum| format!("about {} {unit}", figure(sum)));
            let unknown = self.steps.iter().any(|step| of(step).is_none()).then(|| rest.to_owned());
            known.into_iter().chain(unknown).collect::<Vec<_>>().join(", plus ")
        };
        page.table(page.title.clone(), grid);
        let written = self.steps.iter().filter_map(|step| step.written_bytes).max();
        if let Some(bytes) = written {
            page.prose(format!(
                "A step writes at most {} MiB to a broker, and stops before a disk is 80% full. Its time \
                 and its bytes are the most that a search can take; most take far less.",
                text::count((bytes as f64 / MIB) as u64)
            ));
        }
        page.prose(format!(
            "Time: {}. Bytes: {}.",
            total(
                |step| Some(step.seconds?.0),
                "s",
                "what the steps take that end with their data"
            ),
            total(
                |step| Some(step.bytes? as f64 / MIB),
                "MiB",
                "all that the brokers deliver in the unpaced steps"
            ),
        ));
        page
    }

    fn csv(&self) -> String {
        let row = |s: &StepForecast| {
            [
                csv::text(&s.name),
                s.repeats.to_string(),
                csv::decimal(s.seconds),
                csv::cell(s.bytes),
                csv::cell(s.written_bytes),
            ]
        };
        csv::write("step repeats seconds bytes written_bytes", self.steps.iter().map(row))
    }

    fn warnings(&self) -> Vec<&Warning> {
        Vec::new()
    }

    fn summary(&self) -> &str {
        "Dry run; nothing was measured."
    }
}
