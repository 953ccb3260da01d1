//! Metrics in Prometheus's text format.

use crate::model::text::escape_controls;
use crate::report::metrics::{Family, Kind, Label, bounds};

pub fn render(families: &[Family]) -> String {
    let mut out = String::new();
    for family in families {
        let unit = match family.unit {
            "s" => "_seconds",
            "By" => "_bytes",
            _ => "",
        };
        let (kind, total) = match family.kind {
            Kind::Gauge => ("gauge", ""),
            Kind::Counter => ("counter", "_total"),
            Kind::Histogram => ("histogram", ""),
        };
        let name = format!("fetchscope_{}{unit}{total}", family.name.replace('.', "_"));
        out += &format!("# HELP {name} {}\n# TYPE {name} {kind}\n", family.help);
        for series in &family.series {
            let label = |((key, _), value): &(Label, String)| {
                format!(
                    "{key}=\"{}\"",
                    escape_controls(value).replace('\\', "\\\\").replace('"', "\\\"")
                )
            };
            let mut line = |suffix: &str, bound: Option<String>, value: f64| {
                let labels: Vec<_> = series
                    .labels
                    .iter()
                    .map(label)
                    .chain(bound.map(|bound| format!("le=\"{bound}\"")))
                    .collect();
                let labels = if labels.is_empty() {
                    String::new()
                } else {
                    format!("{{{}}}", labels.join(","))
                };
                out += &format!("{name}{suffix}{labels} {value}\n");
            };
            if family.kind != Kind::Histogram {
                line("", None, series.value);
                continue;
            }
            // Prometheus's buckets are cumulative.
            let mut count = 0.0;
            for (bound, in_bucket) in
                bounds().map(|bound| bound.to_string()).chain(["+Inf".into()]).zip(&series.buckets)
            {
                count += *in_bucket as f64;
                line("_bucket", Some(bound), count);
            }
            line("_sum", None, series.value);
            line("_count", None, count);
        }
    }
    out
}
