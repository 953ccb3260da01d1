//! The tables of `perf`.

use std::collections::BTreeSet;

use crate::model::text::{self, figure};
use crate::model::{
    BrokerRow, CheckOutcome, Latency, MIB, Millis, PartitionOutcome, PartitionRow, Run, Seconds,
    Volume, name,
};
use crate::report::page::{Grid, MISSING, Page, Shown, optional, or_missing};
use crate::report::run::percentiles;
use crate::report::warnings::PER_BROKER_ONLY;

const FIGURES: [&str; 9] =
    ["records", "MiB/s", "records/s", "fetches", "p50", "p90", "p99", "p99.9", "max"];

pub fn tables(page: &mut Page, run: &Run) {
    partitions(page, run);
    let shown = worst_brokers(run);
    brokers(page, run, &shown);
    time_breakdown(page, run, &shown);
}

pub fn heading(run: &Run) -> String {
    let totals = &run.totals;
    let volume = &totals.volume;
    let mib = |bytes: u64| figure(bytes as f64 / MIB);
    let payload = volume.payload_bytes.map(|bytes| format!("{} MiB of payload, ", mib(bytes)));
    let mut text = format!(
        "Read {} ({}{} MiB on the wire) with the {} engine",
        text::counted(volume.records, "record"),
        payload.unwrap_or_default(),
        mib(volume.wire_bytes.unwrap_or(0)),
        run.settings.options.engine.name(),
    );
    if let (Some(elapsed), Some(rate)) = (totals.elapsed_s, volume.records_per_s) {
        let rate = text::count(rate as u64);
        let bytes = volume.mib_per_s.unwrap_or_default().with_bits();
        text += &format!(" in {}: {rate} records/s, {bytes}", text::seconds(elapsed));
    }
    let waited = if totals.waited_s >= Seconds(0.5) { totals.waited_s } else { Seconds::ZERO };
    let excluded = [
        (totals.setup_s, "set-up"),
        (totals.warmup_s, "warm-up"),
        (totals.rebalance_s.unwrap_or_default(), "rebalancing"),
        (waited, "waiting at the end"),
    ];
    let excluded = excluded
        .iter()
        .filter(|(s, _)| *s > Seconds::ZERO)
        .map(|(s, what)| format!("{} of {what}", text::seconds(*s)));
    let excluded = text::list(excluded);
    if excluded.is_empty() {
        format!("{text}.")
    } else {
        format!("{text}. Not counted: {excluded}.")
    }
}

pub const JAVAS_BUFFER: &str = "the file's Java consumer has a receive buffer of 64 KiB by default, and \
    this run lets the kernel tune it, so on a long link the application gets about half its rate; `fetchscope lag --why` \
    reads with that buffer";

/// Said before a reading without a set rate. `flag` would set one.
pub fn unpaced(flag: &str, client_id: &str) -> String {
    format!(
        "Reading unpaced, as fast as the brokers allow; {flag} sets a limit. A quota is shared with \
         every client of the same user, whatever its client id, or with every client called \
         '{client_id}', and this run can use it up."
    )
}

fn figures(volume: &Volume, fetch: &Latency) -> Vec<String> {
    let rate = volume.records_per_s.map_or_else(|| MISSING.into(), |rate| text::count(rate as u64));
    let counts =
        [text::count(volume.records), optional(volume.mib_per_s), rate, text::count(fetch.count())];
    counts.into_iter().chain(percentiles(fetch)).collect()
}

fn partitions(page: &mut Page, run: &Run) {
    let blamed: BTreeSet<_> =
        run.verdict.findings.iter().filter_map(|f| f.topic.as_deref().zip(f.partition)).collect();
    let is_blamed = |row: &PartitionRow| blamed.contains(&(row.topic.as_str(), row.partition));
    let shown = Shown::worst(&run.partitions, |row| {
        (row.outcome.is_failure(), is_blamed(row), row.fetch_ms.median())
    });
    let title = shown.heading("partitions", "fetch times in ms", "csv");
    let rows = shown.rows;
    let with_outcome = rows.iter().any(|row| row.outcome != PartitionOutcome::Complete);
    let header =
        [&["partition", "broker"][..], &FIGURES, if with_outcome { &["outcome"] } else { &[] }]
            .concat();
    let mut grid =
        Grid::new(&header, 0..1).dropping(&["p99.9", "records/s", "p90", "fetches", "records"]);
    for row in rows {
        let marked = is_blamed(row) || row.outcome.is_failure();
        let cells = [row.id().to_string(), or_missing(row.broker)]
            .into_iter()
            .chain(figures(&row.volume, &row.fetch_ms));
        grid.row(marked, cells.chain(with_outcome.then(|| name(row.outcome))));
    }
    page.table(title, grid);
    if run.settings.options.single_consumer {
        page.prose(format!("Note: {PER_BROKER_ONLY}."));
    }
}

pub fn is_accused(run: &Run, row: &BrokerRow) -> bool {
    run.verdict.findings.iter().any(|finding| finding.accused() == Some(row.broker.id))
}

/// The brokers with a finding come first, then those with a doubt, then the slowest.
pub fn worst_brokers(run: &Run) -> Shown<&BrokerRow> {
    Shown::worst(&run.brokers, badness(run))
}

/// The same for a table that only explains: of many brokers, it has the first few.
pub fn very_worst_brokers(run: &Run) -> Vec<&BrokerRow> {
    let shown = worst_brokers(run);
    let count = if shown.is_cut() { 3 } else { usize::MAX };
    shown.rows.into_iter().take(count).collect()
}

/// Orders brokers by what the run's verdict says of them, and then by their times.
pub fn badness(run: &Run) -> impl Fn(&&BrokerRow) -> (bool, bool, bool, Option<Millis>) {
    let doubtful =
        run.verdict.checks.iter().filter(|check| check.outcome == CheckOutcome::Doubtful);
    let doubtful: BTreeSet<_> = doubtful.map(|check| check.broker).collect();
    let lacking: BTreeSet<_> = run
        .partitions
        .iter()
        .filter(|row| row.outcome.is_failure())
        .filter_map(|row| row.broker)
        .collect();
    move |row| {
        let id = row.broker.id;
        (is_accused(run, row), lacking.contains(&id), doubtful.contains(&id), row.fetch_ms.median())
    }
}

pub fn identity(row: &BrokerRow) -> [String; 3] {
    let broker = &row.broker;
    [
        broker.id.to_string(),
        broker.address.to_string(),
        broker.rack.clone().unwrap_or_else(|| MISSING.into()),
    ]
}

fn brokers(page: &mut Page, run: &Run, shown: &Shown<&BrokerRow>) {
    let mut grid = Grid::new(&[&["broker", "host", "rack"][..], &FIGURES].concat(), 1..3)
        .dropping(&["rack", "p99.9", "records/s", "p90", "fetches", "records", "host"]);
    for row in &shown.rows {
        grid.row(
            is_accused(run, row),
            identity(row).into_iter().chain(figures(&row.volume, &row.fetch_ms)),
        );
    }
    let from = if run.settings.options.rate.is_some() { ", from when each was due" } else { "" };
    page.table(shown.heading("brokers", &format!("fetch times in ms{from}"), "csv"), grid);
}

/// The parts of a fetch, and the time that is in no fetch.
fn time_breakdown(page: &mut Page, run: &Run, shown: &Shown<&BrokerRow>) {
    fn unless_zero(time: Seconds) -> Option<f64> {
        (time > Seconds::ZERO).then(|| time.millis().0)
    }
    type Column = (&'static str, fn(&BrokerRow) -> Option<f64>);
    let columns: [Column; 10] = [
        ("KiB/fetch", |row| row.response_bytes.map(|bytes| bytes as f64 / 1024.0)),
        ("first byte p50", |row| Some(row.first_byte_ms.as_ref()?.median()?.0)),
        ("p99", |row| Some(row.first_byte_ms.as_ref()?.quantile(0.99)?.0)),
        ("transfer p50", |row| Some(row.transfer_ms.as_ref()?.median()?.0)),
        ("p99", |row| Some(row.transfer_ms.as_ref()?.quantile(0.99)?.0)),
        ("remote p50", |row| Some(row.remote_ms.as_ref()?.median()?.0)),
        ("connect", |row| unless_zero(row.waits.connect_s)),
        ("empty", |row| unless_zero(row.waits.empty_s)),
        ("throttled", |row| unless_zero(row.waits.throttled_s)),
        ("in fetchscope", |row| unless_zero(row.waits.tool_s)),
    ];
    let columns: Vec<_> =
        columns.iter().filter(|(_, of)| run.brokers.iter().any(|row| of(row).is_some())).collect();
    if columns.is_empty() {
        return;
    }
    let header: Vec<_> =
        ["broker"].into_iter().chain(columns.iter().map(|column| column.0)).collect();
    let mut grid = Grid::new(&header, 0..0).dropping(&["connect", "empty", "KiB/fetch"]);
    for row in &shown.rows {
        let cells = columns.iter().map(|(_, of)| optional(of(row)));
        grid.row(is_accused(run, row), [row.broker.id.to_string()].into_iter().chain(cells));
    }
    page.table("Responses, and the time between them (ms)", grid);
}

#[cfg(test)]
mod tests {
    use crate::model::testing::Shape;
    use crate::model::testing::perf_run;
    use crate::model::{Status, Verdict};
    use crate::report::Format;
    use crate::report::render;

    #[test]
    fn five_hundred_partitions_and_long_names_stay_short_and_narrow() {
        let many = Shape { partitions: 167, ..Shape::steady(2.0) };
        let mut run = perf_run(&[many, Shape { ms: 12_000.0, ..many }, many]);
        for row in &mut run.brokers {
            row.broker.address.host =
                format!("b-{}.orders.abc123.c2.kafka.eu-west-1.amazonaws.com", row.broker.id);
            row.broker.rack = Some("eu-west-1a\x1b[2J".into());
            (row.volume.records, row.volume.records_per_s) = (12_345_678_901, Some(23_456_789.0));
        }
        run.partitions.iter_mut().for_each(|row| row.topic = "t".repeat(60));
        let summary = format!("Broker 2 ({}) is slow.", run.brokers[1].broker.address);
        run.verdict = Verdict { status: Status::Suspect, summary, ..Verdict::default() };
        run.repeat = run.repeat_command();
        let report = render(&run, Format::Table, &Default::default(), None);
        assert!(!report.contains("\x1b[2J"));
        let plain = anstream::adapter::strip_str(&report).to_string();
        assert!(plain.lines().all(|line| line.chars().count() <= 100), "{plain}");
        assert!(plain.lines().count() < 80, "{plain}");
        assert!(
            plain.contains("The 20 worst of 501 partitions")
                && plain.contains("Verdict: suspect. Broker 2")
        );
    }
}
