//! The output of `kafka-consumer-perf-test`, column for column.

use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::model::{MIB, Run, Seconds};

const FIGURES: &str = "data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, \
    rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec";

#[derive(Debug, Clone, Default)]
pub struct Style {
    pub dates: DateFormat,
    pub hide_header: bool,
    pub print_metrics: bool,
}

/// What was read up to a moment.
#[derive(Debug, Clone, Copy)]
pub struct Snapshot {
    pub at: Timestamp,
    pub records: u64,
    /// `None` if the records were not decoded.
    pub payload_bytes: Option<u64>,
    pub rebalance_ms: i64,
}

impl Snapshot {
    pub fn nothing(at: Timestamp) -> Self {
        Self { at, records: 0, payload_bytes: Some(0), rebalance_ms: 0 }
    }

    /// The start and the end of a run: without its set-up and its wait at the end.
    pub fn bounds(run: &Run) -> (Self, Self) {
        let ms = |seconds: Option<Seconds>| {
            seconds.unwrap_or_default().millis().0.round().clamp(0.0, 1e12) as i64
        };
        let after = |ms| {
            run.started_at.saturating_add(SignedDuration::from_millis(ms)).unwrap_or(run.started_at)
        };
        let (rebalance_ms, volume) = (ms(run.totals.rebalance_s), &run.totals.volume);
        let at = after(rebalance_ms + ms(run.totals.elapsed_s).max(1));
        let payload_bytes = volume.payload_bytes.or((volume.records == 0).then_some(0));
        (
            Self::nothing(run.started_at),
            Self { at, records: volume.records, payload_bytes, rebalance_ms },
        )
    }

    /// Running totals, and rates since `before`.
    fn figures(&self, before: &Self) -> String {
        let ms = self.at.as_millisecond() - before.at.as_millisecond();
        let rebalance_ms = (self.rebalance_ms - before.rebalance_ms).min(ms);
        let total_mib = |of: &Self| of.payload_bytes.map_or(f64::NAN, |bytes| bytes as f64 / MIB);
        let mib = (total_mib(self) - total_mib(before)).clamp(0.0, f64::MAX);
        let records = self.records.saturating_sub(before.records) as f64;
        let rate = |amount: f64, ms: i64| if ms > 0 { 1000.0 * amount / ms as f64 } else { 0.0 };
        let fetch_ms = ms - rebalance_ms;
        format!(
            "{:.4}, {:.4}, {}, {:.4}, {rebalance_ms}, {fetch_ms}, {:.4}, {:.4}",
            total_mib(self),
            rate(mib, ms),
            self.records,
            rate(records, ms),
            rate(mib, fetch_ms),
            rate(records, fetch_ms),
        )
    }
}

impl Style {
    pub fn header(&self, detailed: bool) -> String {
        match (self.hide_header, detailed) {
            (true, _) => String::new(),
            (false, true) => format!("time, threadId, {FIGURES}\n"),
            (false, false) => format!("start.time, end.time, {FIGURES}\n"),
        }
    }

    pub fn detailed_row(&self, before: &Snapshot, now: &Snapshot) -> String {
        format!("{}, 0, {}\n", self.dates.write(now.at), now.figures(before))
    }

    pub fn render(&self, run: &Run) -> String {
        let (start, end) = Snapshot::bounds(run);
        let (from, to) = (self.dates.write(start.at), self.dates.write(end.at));
        format!(
            "{}{from}, {to}, {}\n{}",
            self.header(false),
            end.figures(&start),
            self.metrics(run)
        )
    }

    /// The metrics of Java's consumer that we have an equal of, in its tool's layout.
    pub fn metrics(&self, run: &Run) -> String {
        if !self.print_metrics {
            return String::new();
        }
        let volume = &run.totals.volume;
        let fetches = run.all_fetches();
        let count = fetches.count();
        let metrics = [
            ("bytes-consumed-rate", volume.mib_per_s.map(|rate| rate.0 * MIB)),
            ("bytes-consumed-total", volume.wire_bytes.map(|bytes| bytes as f64)),
            ("fetch-latency-avg", Some(fetches.total().0 / count as f64)),
            ("fetch-latency-max", fetches.max().map(f64::from)),
            ("fetch-total", Some(count as f64)),
            ("records-consumed-rate", volume.records_per_s),
            ("records-consumed-total", Some(volume.records as f64)),
        ];
        let client = crate::model::text::escape_controls(&run.settings.client_id);
        let name =
            |metric| format!("consumer-fetch-manager-metrics:{metric}:{{client-id={client}}}");
        let width = name("records-consumed-total").len();
        let line = |(metric, value): (_, Option<f64>)| {
            format!("{:width$} : {:.3}\n", name(metric), value.unwrap_or(f64::NAN))
        };
        format!("\n{:width$}   Value\n{}", "Metric Name", metrics.map(line).concat())
    }
}

/// A pattern of Java's `SimpleDateFormat`: each letter with its count, or a literal with none.
#[derive(Debug, Clone)]
pub struct DateFormat(Vec<(char, usize)>);

impl Default for DateFormat {
    fn default() -> Self {
        "yyyy-MM-dd HH:mm:ss:SSS".parse().expect("the pattern is valid")
    }
}

impl std::str::FromStr for DateFormat {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, String> {
        const LETTERS: &str = "yYMLdDEuaHkKhmsSzZX";
        let (mut chars, mut parts, mut quoted) = (pattern.chars().peekable(), Vec::new(), false);
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&'\'').is_none() => quoted = !quoted,
                _ if quoted || !c.is_ascii_alphabetic() => parts.push((c, 0)),
                _ if LETTERS.contains(c) => parts
                    .push((c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).take(99).count())),
                _ => {
                    return Err(format!(
                        "'{c}' is none of the letters {LETTERS}; put plain text in single quotes"
                    ));
                }
            }
        }
        if quoted { Err("a quote is never closed".into()) } else { Ok(Self(parts)) }
    }
}

impl DateFormat {
    /// In this host's time zone, as Java does.
    fn write(&self, at: Timestamp) -> String {
        self.write_zoned(&at.to_zoned_datetime(jiff::tz::TimeZone::system()))
    }

    fn write_zoned(&self, at: &ZonedDateTime) -> String {
        let part = |&(letter, count): &(char, usize)| {
            let (number, named) =
                (|n: i16| format!("{n:0count$}"), |code| at.strftime(code).to_string());
            let hour = i16::from(at.hour());
            match (letter, count) {
                (_, 0) => letter.to_string(),
                ('y' | 'Y', 2) => number(at.year() % 100),
                ('y' | 'Y', _) => number(at.year()),
                ('M' | 'L', 1 | 2) => number(at.month().into()),
                ('M' | 'L', _) => named(if count == 3 { "%b" } else { "%B" }),
                ('d', _) => number(at.day().into()),
                ('D', _) => number(at.day_of_year()),
                ('E', _) => named(if count <= 3 { "%a" } else { "%A" }),
                ('u', _) => number(at.weekday().to_monday_one_offset().into()),
                ('a', _) => named("%p"),
                ('H', _) => number(hour),
                ('k', _) => number((hour + 23) % 24 + 1),
                ('K', _) => number(hour % 12),
                ('h', _) => number((hour + 11) % 12 + 1),
                ('m', _) => number(at.minute().into()),
                ('s', _) => number(at.second().into()),
                ('S', _) => number(at.millisecond()),
                ('z', _) => named("%Z"),
                ('X', _) if at.offset().is_zero() => "Z".into(),
                ('X', 1) => named("%z")[..3].into(),
                ('X', 3..) => named("%:z"),
                _ => named("%z"),
            }
        };
        self.0.iter().map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_those_of_a_row_that_kafkas_tool_printed() {
        let at = |ms| Timestamp::from_millisecond(ms).unwrap();
        let end = Snapshot {
            at: at(6984),
            records: 20_000_000,
            payload_bytes: Some(2_000_000_000),
            rebalance_ms: 375,
        };
        assert_eq!(
            end.figures(&Snapshot::nothing(at(0))),
            "1907.3486, 273.1026, 20000000, 2863688.4307, 375, 6609, 288.5987, 3026176.4261"
        );
    }

    #[test]
    fn dates_follow_javas_patterns() {
        let at: ZonedDateTime = "2026-03-05T00:04:09.007+05:30[+05:30]".parse().unwrap();
        let write =
            |pattern: &str| pattern.parse::<DateFormat>().map(|format| format.write_zoned(&at));
        assert_eq!(DateFormat::default().write_zoned(&at), "2026-03-05 00:04:09:007");
        assert_eq!(
            write("yy-M-d'T'h a, EEE MMM XXX 'o''c'").unwrap(),
            "26-3-5T12 AM, Thu Mar +05:30 o'c"
        );
        assert!(write("yyyy-qq").is_err() && write("'open").is_err());
    }
}
