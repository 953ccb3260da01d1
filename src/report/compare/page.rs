//! The page and the CSV of `compare`: first what became of each fault, then the figures.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{NOT_REPAIRED, OTHER_CLUSTER, faulty_brokers};
use crate::model::text::{capitalised, figure};
use crate::model::{
    BrokerId, Cause, Change, ChangeStatus, Comparison, Fate, FaultFate, Side, Warning, name,
};
use crate::report::charts::{FETCH_MS, percentile_curve};
use crate::report::formats::csv;
use crate::report::page::{
    Axis, Chart, Colour, Grid, Line, MISSING, Page, Shown, Tone, optional, or_missing,
};
use crate::report::verdict::advice;
use crate::report::{Report, opening};

const CERTAINTY: &str = "A fault counts as fixed only if the check that found it now rules it out, \
    and as new only if the first result ruled it out or its broker has become slower.";
const MAX_CHARTS: usize = 8;
const BEFORE_AND_AFTER: &str = "before → after; fetch times in ms";

impl Report for Comparison {
    fn page(&self) -> Page {
        let mut page = Page { title: "fetchscope compare".into(), ..Page::default() };
        page.facts = vec![("Before", self.before.clone()), ("After", self.after.clone())];
        for ((_, fact), setup) in page.facts.iter_mut().zip(self.setups.iter().flatten()) {
            *fact += &format!("; {setup}");
        }
        page.actions = actions(self);
        page.certainty.extend((!self.faults.is_empty()).then(|| CERTAINTY.into()));
        let shown = Shown::worst(&self.faults, |fault| Reverse(fault.fate));
        page.table(shown.title("faults"), faults(&shown.rows));
        let shown = worst(&self.brokers);
        page.table(shown.heading("brokers", BEFORE_AND_AFTER, "csv"), brokers(&shown.rows));
        partitions(&mut page, &self.partitions);
        page.table(
            "From when each fetch was due, with its wait in the queue (ms)",
            queues(&shown.rows),
        );
        let faulty = BTreeSet::from_iter(faulty_brokers(self));
        let steps = self.brokers.chunk_by(|a, b| a.step == b.step).take(MAX_CHARTS);
        page.charts = steps.map(|changes| chart(changes, &faulty)).collect();

        let status = self.verdict.status;
        let tone = match status {
            ChangeStatus::Better | ChangeStatus::Same => Tone::Good,
            ChangeStatus::Worse => Tone::Bad,
            ChangeStatus::Unknown => Tone::Doubtful,
        };
        match self.verdict.summary.strip_prefix(&format!("{NOT_REPAIRED}: ")) {
            Some(rest) => page.conclude(
                Tone::Bad,
                format!("not repaired ({})", name(status)),
                &capitalised(rest),
            ),
            None => page.conclude(tone, name(status), &self.verdict.summary),
        }
        page
    }

    fn csv(&self) -> String {
        let header = "step topic partition broker p50_ms_before p50_ms_after p99_ms_before p99_ms_after \
            mib_per_s_before mib_per_s_after ratio ratio_low ratio_high change cause fate";
        let row = |change: &Change| {
            let sides = [&change.before, &change.after];
            let mut cells = Vec::from(
                [&change.step, &change.topic].map(|name| csv::cell(name.as_deref().map(csv::text))),
            );
            cells.extend([csv::cell(change.partition), csv::cell(change.broker)]);
            cells.extend(
                [0.5, 0.99]
                    .into_iter()
                    .flat_map(|q| sides.map(|side| csv::decimal(side.service_ms.quantile(q)))),
            );
            cells.extend(sides.map(|side| csv::decimal(side.mib_per_s)));
            cells.push(csv::decimal(change.ratio));
            cells.extend([0, 1].map(|end| csv::decimal(change.interval.map(|ends| ends[end]))));
            let fault = self.faults.iter().find(|fault| is_about(fault, change));
            cells.extend([
                name(change.status),
                csv::cell(fault.map(|fault| csv::text(&fault.cause.to_string()))),
                csv::cell(fault.map(|fault| name(fault.fate))),
            ]);
            cells
        };
        csv::write(header, self.brokers.iter().chain(&self.partitions).map(row))
    }

    fn warnings(&self) -> Vec<&Warning> {
        self.warnings.iter().collect()
    }

    fn summary(&self) -> &str {
        &self.verdict.summary
    }
}

fn is_about(fault: &FaultFate, row: &Change) -> bool {
    match row.partition {
        Some(_) => (&fault.topic, fault.partition) == (&row.topic, row.partition),
        None => row.broker.is_some() && [fault.broker, fault.moved_to].contains(&row.broker),
    }
}

fn actions(comparison: &Comparison) -> Vec<String> {
    const MAX_FAULTS: usize = 5;
    let of_fault = |fault: &FaultFate| match (fault.fate, fault.moved_to) {
        (Fate::Fixed, _) => None,
        (Fate::Unknown, _) => Some(format!(
            "{}: measure again with `fetchscope diagnose`, {}.",
            capitalised(&place(fault)),
            match fault.cause == Cause::STORAGE {
                true => "on offsets that its page cache lacks, and while something writes",
                false => "for longer",
            }
        )),
        (_, Some(to)) => Some(opening::check(
            &format!("broker {to}"),
            &format!("whatever was moved there from {}, such as a cable or a port", place(fault)),
        )),
        _ => Some(opening::check(
            &place(fault),
            advice::for_cause(&fault.cause).unwrap_or("what its report says"),
        )),
    };
    let mut actions =
        Vec::from_iter(comparison.faults.iter().filter_map(of_fault).take(MAX_FAULTS));
    if actions.is_empty() {
        actions.push(match comparison.verdict.status {
            _ if comparison.verdict.summary.starts_with(OTHER_CLUSTER) => {
                "Measure the first result's cluster again, and compare with that.".into()
            }
            ChangeStatus::Better | ChangeStatus::Same if comparison.verdict.has_doubts_after => {
                "Measure again for longer, to settle the second result's doubts.".into()
            }
            ChangeStatus::Better | ChangeStatus::Same => {
                "Nothing: no fault is proven in the second result.".into()
            }
            ChangeStatus::Worse | ChangeStatus::Unknown => opening::RUN_DIAGNOSE.into(),
        });
    }
    actions
}

/// Where the fault is, short enough for a cell.
fn place(fault: &FaultFate) -> String {
    match (fault.topic.as_ref().zip(fault.partition), &fault.path) {
        (Some((topic, partition)), _) => format!("partition {topic}-{partition}"),
        (_, Some(path)) => format!(
            "{} to {}",
            path.client,
            path.broker.map_or("all brokers".into(), |id| format!("broker {id}"))
        ),
        _ if let Some(link) = fault.link => {
            format!("broker {} to follower {}", link.leader, link.follower)
        }
        _ => format!("broker {}", or_missing(fault.broker)),
    }
}

fn faults(faults: &[&FaultFate]) -> Grid {
    let mut grid = Grid::new(&["where", "cause", "fate"], 0..3);
    for fault in faults {
        let to = fault.moved_to.map_or(String::new(), |id| format!(" to broker {id}"));
        grid.row(
            fault.fate != Fate::Fixed,
            [place(fault), fault.cause.to_string(), format!("{}{to}", name(fault.fate))],
        );
    }
    grid
}

fn in_step(change: &Change, name: String) -> String {
    change.step.as_ref().map_or(name.clone(), |step| format!("{step}: {name}"))
}

fn before_and_after<T: Into<f64>>(change: &Change, of: impl Fn(&Side) -> Option<T>) -> String {
    format!("{} → {}", optional(of(&change.before)), optional(of(&change.after)))
}

/// A row whose first cells are `names`, and which has `after_ratio` beside its ratio.
fn add_row(grid: &mut Grid, change: &Change, names: Vec<String>, after_ratio: Option<String>) {
    let mut cells = names;
    cells.extend([
        before_and_after(change, |side| side.service_ms.median()),
        optional(change.ratio),
    ]);
    cells.extend(after_ratio);
    cells.extend([
        before_and_after(change, |side| side.service_ms.quantile(0.99)),
        before_and_after(change, |side| side.mib_per_s),
        if change.shared_load { "shared load".into() } else { name(change.status) },
    ]);
    grid.row(change.status == ChangeStatus::Worse, cells);
}

/// Those that got worse come first, and then those that moved furthest.
fn worst(changes: &[Change]) -> Shown<&Change> {
    Shown::worst(changes, |change| (change.status == ChangeStatus::Worse, change.size()))
}

fn brokers(changes: &[&Change]) -> Grid {
    let mut grid =
        Grid::new(&["broker", "p50", "times", "95% interval", "p99", "MiB/s", "change"], 0..1)
            .dropping(&["95% interval", "MiB/s", "p99"]);
    for change in changes {
        let interval = change
            .interval
            .map_or(MISSING.into(), |[low, high]| format!("{} to {}", figure(low), figure(high)));
        add_row(
            &mut grid,
            change,
            vec![in_step(change, or_missing(change.broker))],
            Some(interval),
        );
    }
    grid
}

fn partitions(page: &mut Page, changes: &[Change]) {
    let shown = worst(changes);
    let mut grid =
        Grid::new(&["partition", "broker", "p50", "times", "p99", "MiB/s", "change"], 0..1)
            .dropping(&["MiB/s", "p99"]);
    for change in &shown.rows {
        let partition =
            format!("{}-{}", or_missing(change.topic.as_ref()), or_missing(change.partition));
        add_row(
            &mut grid,
            change,
            vec![in_step(change, partition), or_missing(change.broker)],
            None,
        );
    }
    page.table(shown.heading("partitions", BEFORE_AND_AFTER, "csv"), grid);
}

/// Has rows only for runs at a set rate.
fn queues(changes: &[&Change]) -> Grid {
    let mut grid = Grid::new(&["broker", "p50", "p99"], 0..1);
    for change in changes
        .iter()
        .filter(|c| c.before.with_queue_ms.is_some() || c.after.with_queue_ms.is_some())
    {
        let at = |q| before_and_after(change, |side| side.with_queue_ms.as_ref()?.quantile(q));
        grid.row(false, [in_step(change, or_missing(change.broker)), at(0.5), at(0.99)]);
    }
    grid
}

/// The brokers of one step.
fn chart(changes: &[Change], faulty: &BTreeSet<BrokerId>) -> Chart {
    let lines = worst(changes).rows.into_iter().enumerate().flat_map(|(place, change)| {
        [(&change.before, "before"), (&change.after, "after")].map(|(side, when)| Line {
            name: format!("broker {} {when}", or_missing(change.broker)),
            colour: change.broker.map_or(Colour::Guide, |id| Colour::of_broker(id, place, faulty)),
            dashed: when == "before",
            points: percentile_curve(side.with_queue_ms.as_ref().unwrap_or(&side.service_ms)),
        })
    });
    let step = changes[0].step.as_ref().map_or(String::new(), |step| format!(": {step}"));
    let sides = || changes.iter().flat_map(|change| [&change.before, &change.after]);
    let is_paced = sides().any(|side| side.with_queue_ms.is_some());
    let from = if is_paced { ", from when each fetch was due" } else { "" };
    Chart::Lines {
        title: format!("Before against after{from}{step}"),
        x: Axis::Percentiles,
        y: FETCH_MS,
        lines: lines.collect(),
    }
}
