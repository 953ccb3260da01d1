//! Line charts as inline SVG, and heat maps as coloured cells.

use askama::filters::{self, Html};

use crate::model::text::{escape_controls, figure};
use crate::model::{Seconds, timestamp};
use crate::report::page::{Axis, Chart, Colour, Line, Mark};

/// No red and no green, which a reader would take for a judgement.
const SERIES: [&str; 6] = ["#0072b2", "#7b4ea3", "#56b4e9", "#8c6d31", "#1b2a63", "#c99bd6"];
const SUSPECTS: [&str; 4] = ["#c62828", "#ef7b00", "#b0136d", "#6d2a12"];

fn css(colour: Colour) -> &'static str {
    match colour {
        Colour::Series(place) => SERIES[place % SERIES.len()],
        Colour::Suspect(rank) => SUSPECTS[rank % SUSPECTS.len()],
        Colour::Quiet => "#9aa3ad",
        Colour::Guide => "#333333",
    }
}

// The edges of the plotting area, in the units of the SVG's `viewBox`.
const LEFT: f64 = 58.0;
const RIGHT_MARGIN: f64 = 20.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 230.0;
/// Of a chart that takes half of the page.
const WIDTH: f64 = 525.0;

/// The markup of a chart, with all text escaped. A chart without data gives none.
pub fn render(chart: &Chart) -> String {
    match chart {
        Chart::Lines { title, x, y, lines } => {
            plot(*x, *y, lines, &[], WIDTH).map(|plot| captioned("", title, &plot))
        }
        Chart::Timeline { title, y, lines, marks } => {
            plot(Axis::Clock, *y, lines, marks, 2.0 * WIDTH)
                .map(|plot| captioned("wide", title, &plot))
        }
        Chart::Heat { title, rows } => heat(rows).map(|cells| captioned("wide", title, &cells)),
    }
    .unwrap_or_default()
}

/// Text that is safe between tags and inside a quoted attribute.
fn escape(text: &str) -> String {
    let Ok(escaped) = filters::escape(escape_controls(text), Html);
    escaped.to_string()
}

fn captioned(class: &str, title: &str, content: &str) -> String {
    format!(
        "<figure class=\"{class}\"><figcaption>{}</figcaption>{content}</figure>\n",
        escape(title)
    )
}

struct Scale {
    axis: Axis,
    /// Transformed values, with their labels. The first and the last are the ends of the axis.
    ticks: Vec<(f64, String)>,
}

impl Scale {
    /// The logarithm of `value` on a logarithmic axis, and otherwise `value` itself.
    fn transform(axis: Axis, value: f64) -> f64 {
        if let Axis::Logarithmic(_) = axis { value.max(1e-3).log10() } else { value }
    }

    fn new(axis: Axis, values: impl Iterator<Item = f64>) -> Option<Self> {
        let values =
            values.map(|value| Self::transform(axis, value)).filter(|value| value.is_finite());
        let (low, high) = values.map(|v| (v, v)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let tick_label = |value: f64| {
            format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').to_owned()
        };
        let ticks = match axis {
            Axis::Percentiles => ["p0", "p90", "p99", "p99.9"]
                .iter()
                .zip(0..)
                .map(|(p, i)| (f64::from(i), p.to_string()))
                .collect(),
            Axis::Logarithmic(_) => {
                let decades = low.floor() as i32..=(high.floor() as i32 + 1).min(12);
                decades.map(|decade| (f64::from(decade), tick_label(10f64.powi(decade)))).collect()
            }
            Axis::Clock => clock_ticks(low, high),
            Axis::Linear(_) => {
                let unit = 10f64.powf((high.max(1e-2) / 5.0).log10().floor());
                let step = [1.0, 2.0, 5.0, 10.0]
                    .map(|n| n * unit)
                    .into_iter()
                    .find(|step| step * 6.0 >= high)?;
                let steps = (high / step).ceil().max(1.0) as u32;
                (0..=steps).map(|i| f64::from(i) * step).map(|at| (at, tick_label(at))).collect()
            }
        };
        Some(Self { axis, ticks }).filter(|scale| scale.ticks.len() >= 2)
    }

    /// The coordinate of a transformed value, on an axis that is drawn from `from` to `to`.
    fn place(&self, transformed: f64, from: f64, to: f64) -> f64 {
        let (low, _) = self.ticks[0];
        let (high, _) = self.ticks[self.ticks.len() - 1];
        from + (to - from) * ((transformed - low) / (high - low)).clamp(0.0, 1.0)
    }

    fn name(&self) -> &'static str {
        match self.axis {
            Axis::Linear(name) | Axis::Logarithmic(name) => name,
            Axis::Percentiles => "percentile",
            Axis::Clock => "time (UTC)",
        }
    }
}

/// Round clock times around `low` and `high`.
fn clock_ticks(low: f64, high: f64) -> Vec<(f64, String)> {
    const MAX_STEPS: f64 = 10.0;
    const DAY: f64 = 86_400.0;
    let steps = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200];
    let step = steps.map(f64::from).into_iter().find(|step| step * MAX_STEPS >= high - low);
    let step = step.unwrap_or(((high - low) / MAX_STEPS / DAY).ceil() * DAY);
    let format = match () {
        () if step < 60.0 => "%H:%M:%S",
        () if high - low < DAY => "%H:%M",
        () => "%m-%d %H:%M",
    };
    let ticks = (low / step).floor() as i64..=(high / step).floor() as i64 + 1;
    let labelled = |at: f64| (at, timestamp(Seconds(at)).strftime(format).to_string());
    ticks.map(|tick| labelled(tick as f64 * step)).collect()
}

fn plot(x: Axis, y: Axis, lines: &[Line], marks: &[Mark], width: f64) -> Option<String> {
    let points = || lines.iter().flat_map(|line| &line.points);
    let marked = marks.iter().flat_map(|mark| [mark.from, mark.to]);
    let x_scale = Scale::new(x, points().map(|p| p.0).chain(marked))?;
    let y_scale = Scale::new(y, points().map(|p| p.1))?;
    let right = width - RIGHT_MARGIN;
    let mut svg = format!("<svg viewBox=\"0 0 {width} 272\" role=\"img\">");
    for mark in marks {
        let [from, to] = [mark.from, mark.to].map(|at| x_scale.place(at, LEFT, right));
        svg += &format!(
            "<rect x=\"{from:.1}\" width=\"{:.1}\" y=\"{TOP}\" height=\"{}\" fill=\"{}\" opacity=\"0.25\"><title>{}</title></rect>",
            (to - from).max(2.0),
            BOTTOM - TOP,
            css(mark.colour),
            escape(&mark.text)
        );
    }
    for (tick, label) in &x_scale.ticks {
        let at = x_scale.place(*tick, LEFT, right);
        svg += &format!(
            "<line x1=\"{at:.1}\" x2=\"{at:.1}\" y1=\"{TOP}\" y2=\"{BOTTOM}\"/>\
             <text x=\"{at:.1}\" y=\"246\" text-anchor=\"middle\">{label}</text>"
        );
    }
    for (tick, label) in &y_scale.ticks {
        let at = y_scale.place(*tick, BOTTOM, TOP);
        svg += &format!(
            "<line x1=\"{LEFT}\" x2=\"{right}\" y1=\"{at:.1}\" y2=\"{at:.1}\"/>\
             <text x=\"52\" y=\"{at:.1}\" dy=\"4\" text-anchor=\"end\">{label}</text>"
        );
    }
    svg += &format!(
        "<text x=\"{:.0}\" y=\"266\" text-anchor=\"middle\">{}</text>\
         <text transform=\"translate(12 120) rotate(-90)\" text-anchor=\"middle\">{}</text>",
        ((LEFT + right) / 2.0).floor(),
        x_scale.name(),
        y_scale.name()
    );
    let place = |&(a, b): &(f64, f64)| {
        (
            x_scale.place(Scale::transform(x, a), LEFT, right),
            y_scale.place(Scale::transform(y, b), BOTTOM, TOP),
        )
    };
    let mut drawn = Vec::from_iter(lines.iter().filter(|line| !line.points.is_empty()));
    // A suspect is drawn last, so that no line hides it.
    drawn.sort_by_key(|line| matches!(line.colour, Colour::Suspect(_)));
    for line in &drawn {
        svg += &polyline(line, &Vec::from_iter(line.points.iter().map(place)), width);
    }
    Some(format!("{svg}</svg><div class=\"legend\">{}</div>", legend(&drawn)))
}

/// `points` are in the units of the `viewBox`, which is `width` wide.
fn polyline(line: &Line, points: &[(f64, f64)], width: f64) -> String {
    /// A line with at most this many points gets a dot on each.
    const MAX_DOTS: usize = 12;
    let colour = css(line.colour);
    let name = escape(&line.name);
    let is_suspect = matches!(line.colour, Colour::Suspect(_));
    let path: String = points.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
    let mut svg = format!(
        "<polyline points=\"{path}\" stroke=\"{colour}\" stroke-width=\"{}\" stroke-dasharray=\"{}\"><title>{name}</title></polyline>",
        if is_suspect { 3.5 } else { 1.5 },
        if line.dashed { "6 4" } else { "none" },
    );
    for (x, y) in points.iter().filter(|_| points.len() <= MAX_DOTS) {
        svg += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3\" fill=\"{colour}\"/>");
    }
    let highest = points.iter().min_by(|a, b| a.1.total_cmp(&b.1));
    if let Some((x, y)) = highest.filter(|_| is_suspect) {
        let anchor = if *x > width / 2.0 { "end" } else { "start" };
        svg += &format!(
            "<text class=\"label\" x=\"{x:.1}\" y=\"{:.1}\" text-anchor=\"{anchor}\">{name}</text>",
            (y - 7.0).max(TOP + 1.0)
        );
    }
    svg
}

/// The suspects first. The brokers beside them share one entry, as they do a colour.
fn legend(lines: &[&Line]) -> String {
    const MAX_ENTRIES: usize = 16;
    let (quiet, mut named): (Vec<&Line>, Vec<&Line>) =
        lines.iter().partition(|line| line.colour == Colour::Quiet);
    named.sort_by_key(|line| !matches!(line.colour, Colour::Suspect(_)));
    let entry = |name: &str, colour, dashed| {
        let border = if dashed { "dashed" } else { "solid" };
        let style = format!("border-top:3px {border} {}", css(colour));
        format!("<span><i style=\"{style}\"></i>{}</span>", escape(name))
    };
    let named = named.iter().take(MAX_ENTRIES).map(|it| entry(&it.name, it.colour, it.dashed));
    named.chain((!quiet.is_empty()).then(|| entry("other brokers", Colour::Quiet, false))).collect()
}

/// The scale spans at least a factor of ten, so that small differences stay pale. Up to 60 cells
/// show their label; with more, it is only a tooltip.
fn heat(rows: &[(String, Vec<(String, f64)>)]) -> Option<String> {
    let values = || rows.iter().flat_map(|(_, cells)| cells).map(|&(_, ms)| ms.max(1e-3));
    let low = values().reduce(f64::min)?;
    let high = values().fold(10.0 * low, f64::max);
    let shows_labels = values().count() <= 60;
    let colour = |ms: f64| {
        let share = (ms.max(low) / low).ln() / (high / low).ln();
        let text = if share > 0.65 { "#fff" } else { "#1c2430" };
        format!(
            "background:hsl({:.0} 80% {:.0}%);color:{text}",
            50.0 - 50.0 * share,
            88.0 - 48.0 * share
        )
    };
    let cell = |(name, ms): &(String, f64)| {
        let label = format!("{}: {} ms", escape(name), figure(*ms));
        let (class, shown) = if shows_labels { ("named", label.as_str()) } else { ("", "") };
        format!(
            "<span class=\"{class}\" style=\"{}\" title=\"{label}\">{shown}</span>",
            colour(*ms)
        )
    };
    let row = |(name, cells): &(String, Vec<_>)| {
        format!(
            "<span>{}</span><div>{}</div>",
            escape(name),
            cells.iter().map(cell).collect::<String>()
        )
    };
    let key = [low, (low * high).sqrt(), high].map(|ms| {
        format!("<span class=\"named\" style=\"{}\">{} ms</span>", colour(ms), figure(ms))
    });
    let rows: String = rows.iter().map(row).collect();
    Some(format!(
        "<div class=\"heat\">{rows}<span>colour key</span><div>{}</div></div>",
        key.concat()
    ))
}
