//! One table for spreadsheets: a row for each partition, each broker and the total.

use crate::model::text::escape_controls;
use crate::model::{Finding, Latency, Run, Seconds, Volume, name};

const HEADER: &str = "scope topic partition broker host rack start_offset next_offset records \
    payload_bytes wire_bytes seconds records_per_s mib_per_s fetches p50_ms p90_ms p99_ms p999_ms \
    max_ms outcome verdict repeat";

pub fn decimal(value: Option<impl Into<f64>>) -> String {
    cell(value.map(|value| format!("{:.3}", value.into())))
}

pub fn cell<T: ToString>(value: Option<T>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Text that a spreadsheet shows and never runs as a formula.
pub fn text(value: &str) -> String {
    let guard = if value.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", escape_controls(value))
}

/// `header` holds the columns' names with spaces between.
pub fn write<Row: IntoIterator<Item = String>>(
    header: &str,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header.split_whitespace()).expect("writing to memory cannot fail");
    rows.into_iter().for_each(|row| writer.write_record(row).expect("rows match the header"));
    String::from_utf8(writer.into_inner().expect("writing to memory cannot fail"))
        .expect("cells are text")
}

fn figures(volume: &Volume, seconds: Option<Seconds>, fetch: &Latency) -> Vec<String> {
    let mut cells =
        vec![volume.records.to_string(), cell(volume.payload_bytes), cell(volume.wire_bytes)];
    cells.push(cell(seconds.map(|seconds| format!("{:.6}", seconds.0))));
    cells.extend([
        decimal(volume.records_per_s),
        decimal(volume.mib_per_s),
        fetch.count().to_string(),
    ]);
    cells.extend([0.5, 0.9, 0.99, 0.999, 1.0].map(|q| decimal(fetch.quantile(q))));
    cells
}

pub fn render(run: &Run) -> String {
    let cause = |about: &dyn Fn(&&Finding) -> bool| {
        cell(run.verdict.findings.iter().find(about).map(|f| text(&f.cause.to_string())))
    };
    let place = |id| match run.topology.brokers.iter().find(|broker| Some(broker.id) == id) {
        Some(b) => {
            vec![b.id.to_string(), text(&b.address.to_string()), cell(b.rack.as_deref().map(text))]
        }
        None => vec![String::new(); 3],
    };
    let blank = |n| vec![String::new(); n];
    let mut rows = Vec::new();
    for row in &run.partitions {
        let cause =
            cause(&|f| f.topic.as_ref() == Some(&row.topic) && f.partition == Some(row.partition));
        rows.push([
            vec!["partition".into(), text(&row.topic), row.partition.to_string()],
            place(row.broker),
            vec![cell(row.start_offset), cell(row.next_offset)],
            figures(&row.volume, Some(row.active_s), &row.fetch_ms),
            vec![name(row.outcome), cause, String::new()],
        ]);
    }
    for row in &run.brokers {
        let cause = cause(&|f| f.broker == Some(row.broker.id) && f.partition.is_none());
        rows.push([
            vec!["broker".into(), String::new(), String::new()],
            place(Some(row.broker.id)),
            blank(2),
            figures(&row.volume, Some(row.active_s), &row.fetch_ms),
            vec![String::new(), cause, String::new()],
        ]);
    }
    rows.push([
        vec!["total".into()],
        blank(5),
        blank(2),
        figures(&run.totals.volume, run.totals.elapsed_s, &run.all_fetches()),
        vec![String::new(), name(run.verdict.status), cell(run.repeat.as_deref().map(text))],
    ]);
    write(HEADER, rows.iter().map(|parts| parts.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::Shape;
    use crate::model::testing::perf_run;

    #[test]
    fn a_formula_stays_text_and_a_missing_figure_stays_empty() {
        let run =
            perf_run(&[Shape { rack: Some("=cmd|'x',\"y\""), fetches: 0, ..Shape::steady(1.0) }]);
        let report = render(&run);
        let rows: Vec<_> =
            csv::Reader::from_reader(report.as_bytes()).records().map(Result::unwrap).collect();
        let column = |name| HEADER.split_whitespace().position(|column| column == name).unwrap();
        assert_eq!(&rows[0][column("rack")], "'=cmd|'x',\"y\"");
        assert_eq!(&rows[0][column("p50_ms")], "");
        assert_eq!(&rows.last().unwrap()[0], "total");
    }
}
