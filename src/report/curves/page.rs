//! The page of several results.

use super::{ALIKE, Curve, Curves, Test, chart};
use crate::model::text::{self, figure};
use crate::model::{Seconds, Warning};
use crate::report::Report;
use crate::report::formats::csv;
use crate::report::load::in_mb;
use crate::report::page::{Block, Grid, Page, Tone, optional, or_missing};

/// Cloud credits mostly last no longer.
const LONG_HOLD: Seconds = Seconds(1800.0);

impl Report for Curves {
    fn page(&self) -> Page {
        let mut page =
            Page { title: "fetchscope: machines side by side".into(), ..Page::default() };
        let word = self.best.as_ref().map(|label| format!("'{label}' carries most"));
        page.conclude(
            if word.is_some() { Tone::Good } else { Tone::Doubtful },
            word.unwrap_or("no clear winner".into()),
            &self.summary,
        );
        page.certainty = self.certainty();
        page.actions.extend(self.advice().into_iter().chain(self.longer_hold()));
        page.facts = self
            .setups
            .iter()
            .map(|(label, setup)| ("Result", format!("'{label}': {setup}")))
            .collect();
        for test in &self.tests {
            let header = [
                "result",
                "limit",
                "broker id",
                "knee MB/s",
                "its p99 (ms)",
                "p99 at the lowest rate",
                "held s",
            ];
            let mut grid = Grid::new(&header, 0..2).dropping(&[
                "held s",
                "p99 at the lowest rate",
                "broker id",
            ]);
            for curve in &test.curves {
                let cells = [
                    curve.label.clone(),
                    curve.limit.clone().unwrap_or_default(),
                    or_missing(curve.broker),
                    in_mb(curve.knee.map(|knee| knee.0)),
                    optional(curve.knee.map(|knee| knee.1)),
                    optional(curve.points.first().map(|point| point.1)),
                    optional(curve.held_s),
                ];
                grid.row(false, cells);
                page.consequences
                    .extend(curve.drop.iter().map(|it| format!("In '{}', {it}.", curve.label)));
            }
            page.consequences.extend(test.sizing());
            page.table(format!("What one broker carries, in the test '{}'", test.name), grid);
            let mut workloads = Vec::from_iter(test.curves.iter().map(|it| it.workload.as_str()));
            workloads.dedup();
            page.prose(format!("For each broker: {}.", workloads.join("; or ")));
            for curve in &test.curves {
                let told = curve.evidence.iter().map(|it| format!("'{}': {it}.", curve.label));
                page.blocks.extend(told.map(Block::Prose));
            }
            page.charts.push(chart(&test.name, &test.curves));
        }
        page
    }

    fn csv(&self) -> String {
        let curves =
            self.tests.iter().flat_map(|test| test.curves.iter().map(move |it| (test, it)));
        let rows = curves.flat_map(|(test, curve)| {
            curve.points.iter().map(|&point| {
                let [rate, p99] = [csv::decimal(Some(point.0)), csv::decimal(Some(point.1))];
                [
                    csv::text(&test.name),
                    csv::text(&curve.label),
                    rate,
                    p99,
                    (curve.knee == Some(point)).to_string(),
                ]
            })
        });
        csv::write("test label mib_per_s p99_ms is_knee", rows)
    }

    fn warnings(&self) -> Vec<&Warning> {
        self.warnings.iter().collect()
    }

    fn summary(&self) -> &str {
        &self.summary
    }
}

impl Curves {
    fn certainty(&self) -> Vec<String> {
        let curves = || self.tests.iter().flat_map(|test| &test.curves);
        let sentences = [
            Some(
                "Each rate is that of one broker under the workload below, mostly found to 5 or 10%. Where a result has \
                 several brokers or repeats, the one that carries least stands for it."
                    .into(),
            ),
            curves().any(|curve| curve.has_cached_replay).then(|| {
                "A replay may have come from memory, so it says nothing of how fast the disks read.".into()
            }),
        ];
        sentences.into_iter().flatten().collect()
    }

    fn longer_hold(&self) -> Option<String> {
        let curves = self.tests.iter().flat_map(|test| &test.curves);
        let held = curves.filter_map(|curve| curve.held_s).reduce(Seconds::min)?;
        (held < LONG_HOLD).then(|| format!(
            "A rate was held for only {}, and many cloud machines are faster for their first minutes. If these \
             are such, test them again before you buy, with hold = \"30m\".",
            text::roughly(held)
        ))
    }

    /// The price at which the best one stops being the better buy, by its smallest lead.
    fn advice(&self) -> Option<String> {
        let label = self.best.as_ref()?;
        let leads = self.tests.iter().flat_map(|test| {
            let (best, others): (Vec<_>, Vec<_>) =
                test.curves.iter().partition(|it| it.label == *label);
            others
                .into_iter()
                .filter_map(move |other| Some((best.first()?.worth_in(other)?, &other.label)))
        });
        Some(match leads.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((lead, other)) if lead >= ALIKE => {
                format!(
                    "Choose '{label}', unless it costs over {} times as much as '{other}'. That is its smallest \
                     lead in any test, in whole brokers where a target rate gives their number.",
                    figure(lead)
                )
            }
            Some(_) => {
                format!(
                    "Choose '{label}' if it costs no more, or if it needs fewer brokers in the test that is like your own load."
                )
            }
            None => format!("Choose '{label}'."),
        })
    }
}

impl Test {
    /// How many of each a cluster takes, if all were asked about one rate.
    fn sizing(&self) -> Option<String> {
        let target = self.curves[0].sizing?.target_mib_per_s;
        let count = |curve: &Curve| {
            let sizing = curve.sizing.filter(|it| it.target_mib_per_s == target)?;
            let bound = if curve.is_lower_bound { "at most " } else { "" };
            Some(format!("{bound}{} of '{}'", sizing.brokers, curve.label))
        };
        let each = self.curves.iter().map(count).collect::<Option<Vec<_>>>()?;
        Some(format!(
            "By the test '{}', {} on {} and with one broker to spare takes {}.",
            self.name,
            target.in_mb(),
            text::counted(self.curves[0].replicas?.into(), "replica"),
            each.join(", or ")
        ))
    }
}
