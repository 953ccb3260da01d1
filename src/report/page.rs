//! What a report says, before it has a form. The terminal, Markdown and HTML each render it.

use std::cmp::Ordering;
use std::collections::BTreeSet;

pub use super::stacks::{Stack, Stacks};
use super::verdict::figures::small_percent;
use crate::model::text::{capitalised, count, escape_controls, figure};
use crate::model::{BrokerId, Contrast};

/// Stands in for a figure that was not measured.
pub const MISSING: &str = "-";

pub fn optional(value: Option<impl Into<f64>>) -> String {
    value.map_or_else(|| MISSING.into(), |value| figure(value.into()))
}

pub fn or_missing(value: Option<impl ToString>) -> String {
    value.map_or_else(|| MISSING.into(), |value| value.to_string())
}

/// Stands beside a row or a cell to look at, for readers who see no colour.
pub const MARK: &str = "<<";

/// For a table in which a whole row would point at other brokers too.
pub fn marked_if(is_marked: bool, cell: String) -> String {
    if is_marked { format!("{cell} {MARK}") } else { cell }
}

pub fn is_marked_cell(cell: &str) -> bool {
    cell.ends_with(MARK)
}

/// A table with more rows than this shows only the worst.
pub const MAX_ROWS: usize = 40;
const WORST_ROWS: usize = 20;

/// Some of a result's rows.
pub struct Shown<T> {
    pub rows: Vec<T>,
    /// How many there are in all.
    all: usize,
}

impl<T> Shown<T> {
    /// All `rows` in their order, or if they are too many, those with the highest `badness`.
    pub fn worst<K: PartialOrd>(
        rows: impl IntoIterator<Item = T>,
        badness: impl Fn(&T) -> K,
    ) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        match rows.len() {
            all @ ..=MAX_ROWS => Self { rows, all },
            _ => Self::few_worst(rows, WORST_ROWS, badness),
        }
    }

    /// The `count` rows with the highest `badness`, the worst first.
    pub fn few_worst<K: PartialOrd>(
        rows: impl IntoIterator<Item = T>,
        count: usize,
        badness: impl Fn(&T) -> K,
    ) -> Self {
        let mut ranked: Vec<_> = rows.into_iter().map(|row| (badness(&row), row)).collect();
        ranked.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap_or(Ordering::Equal));
        Self::first(ranked.into_iter().map(|(_, row)| row).collect(), count)
    }

    /// The first `count` of `rows`, which are in order already.
    pub fn first(mut rows: Vec<T>, count: usize) -> Self {
        let all = rows.len();
        rows.truncate(count);
        Self { rows, all }
    }

    /// `Brokers`, or `The 20 worst of 300 brokers`. `noun` is in the plural.
    pub fn title(&self, noun: &str) -> String {
        match self.is_cut() {
            true => format!("The {} worst of {} {noun}", self.rows.len(), count(self.all as u64)),
            false => capitalised(noun),
        }
    }

    /// The title with `note` in brackets, and with the `format` that holds the other rows.
    pub fn heading(&self, noun: &str, note: &str, format: &str) -> String {
        let rest =
            if self.is_cut() { format!("; --format {format} lists all") } else { String::new() };
        format!("{} ({note}{rest})", self.title(noun))
    }

    pub fn is_cut(&self) -> bool {
        self.rows.len() < self.all
    }
}

/// All text in it is plain, and may come from anyone. Every format shows the fields in this order.
#[derive(Default)]
pub struct Page {
    pub title: String,
    pub verdict: Option<Conclusion>,
    /// What stands behind the verdict.
    pub findings: Vec<Detail>,
    /// What follows from the verdict.
    pub consequences: Vec<String>,
    /// The sentences on how sure the verdict is.
    pub certainty: Vec<String>,
    /// What to do, the most urgent first.
    pub actions: Vec<String>,
    /// On a terminal they go to stderr; a document that is sent on must carry them.
    pub warnings: Vec<String>,
    /// Who measured what, when and how.
    pub facts: Vec<(&'static str, String)>,
    /// The chart of the cause, and the outcomes of the checks.
    pub overview: Vec<Block>,
    /// Only HTML has them.
    pub charts: Vec<Chart>,
    pub blocks: Vec<Block>,
    /// The terms that the page uses, with their meanings.
    pub legend: Vec<(&'static str, &'static str)>,
    /// A terminal gets no facts and no legend, so that the page fits one screen.
    pub is_brief: bool,
}

pub enum Block {
    Prose(String),
    /// A lead, and its items.
    List(&'static str, Vec<String>),
    Command(&'static str, String),
    /// A lead, and lines for a shell that are never wrapped.
    Script(String, Vec<String>),
    Table(String, Grid),
    Bars(String, Bars),
    Stacks(String, Stacks),
    /// Only HTML has it.
    Chart(Chart),
}

pub struct Detail {
    pub lead: String,
    pub message: String,
    pub evidence: Vec<String>,
}

/// A bar chart, which every format can draw.
pub struct Bars(pub Vec<Contrast>);

pub struct Bar<'a> {
    /// Empty in the second bar of a pair.
    pub metric: &'a str,
    pub name: &'a str,
    /// With its unit.
    pub value: String,
    /// As a share of the longest bar with its unit.
    pub length: f64,
    /// Whether it is the one to look at, and not what that is held against.
    pub is_marked: bool,
}

impl Bars {
    pub fn bars(&self) -> impl Iterator<Item = Bar<'_>> {
        /// A later pair with a smaller ratio shows what is in order.
        const STANDS_OUT: f64 = 1.5;
        self.0.iter().enumerate().flat_map(move |(place, pair)| {
            let [ours, theirs] = pair.values;
            let stands_out = place == 0
                || ours >= STANDS_OUT * theirs
                || STANDS_OUT * ours <= theirs && pair.unit != "ms";
            let alike = self.0.iter().filter(|other| other.unit == pair.unit);
            let longest = alike.flat_map(|other| other.values).fold(f64::MIN_POSITIVE, f64::max);
            [0, 1].map(|side| Bar {
                metric: if side == 0 { &pair.metric } else { "" },
                name: &pair.names[side],
                value: with_unit(pair.values[side], &pair.unit),
                length: (pair.values[side] / longest).clamp(0.0, 1.0),
                is_marked: side == 0 && stands_out,
            })
        })
    }

    /// The chart as a table, with bars of up to `width` characters.
    pub fn as_grid(&self, width: usize) -> Grid {
        let mut grid = Grid::new(&["measured", "of", "value", ""], 0..4);
        for bar in self.bars() {
            let cells = (bar.length * width as f64).round() as usize;
            let drawn = if bar.is_marked { "█" } else { "░" }.repeat(cells);
            grid.row(false, [bar.metric.into(), bar.name.into(), bar.value, drawn]);
        }
        grid
    }
}

/// With the digits that a finding's sentences have.
fn with_unit(value: f64, unit: &str) -> String {
    match unit {
        "" => count(value as u64),
        "bytes" => format!("{value:.0} bytes"),
        "%" => small_percent(value / 100.0),
        unit => format!("{} {unit}", figure(value)),
    }
}

pub struct Conclusion {
    pub tone: Tone,
    pub word: String,
    pub summary: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Doubtful,
    Bad,
}

/// A table whose `texts` columns hold text, which may be shortened. Figures never are.
pub struct Grid {
    pub texts: std::ops::Range<usize>,
    pub header: Vec<String>,
    /// With whether the row is one to look at.
    pub rows: Vec<(bool, Vec<String>)>,
    /// The columns that a narrow terminal loses first, in that order.
    drop_first: &'static [&'static str],
}

impl Grid {
    pub fn new(header: &[&str], texts: std::ops::Range<usize>) -> Self {
        Self {
            texts,
            header: header.iter().map(|name| escape_controls(name)).collect(),
            rows: Vec::new(),
            drop_first: &[],
        }
    }

    pub fn dropping(self, drop_first: &'static [&'static str]) -> Self {
        Self { drop_first, ..self }
    }

    /// All columns but the first: those of [`Self::dropping`], and then the others from the right.
    pub fn least_important(&self) -> impl Iterator<Item = usize> {
        let named = self
            .drop_first
            .iter()
            .filter_map(|name| self.header.iter().position(|known| known == name));
        named.chain((1..self.header.len()).rev())
    }

    pub fn has_marks(&self) -> bool {
        self.rows.iter().any(|(marked, cells)| *marked || cells.iter().any(|it| is_marked_cell(it)))
    }

    pub fn row(&mut self, marked: bool, cells: impl IntoIterator<Item = String>) {
        self.rows.push((marked, cells.into_iter().map(|cell| escape_controls(&cell)).collect()));
    }
}

pub enum Chart {
    Lines {
        title: String,
        x: Axis,
        y: Axis,
        lines: Vec<Line>,
    },
    /// Lines over clock time, which is in seconds since 1970.
    Timeline {
        title: String,
        y: Axis,
        lines: Vec<Line>,
        marks: Vec<Mark>,
    },
    /// A row of cells for each name, coloured by their milliseconds.
    Heat {
        title: String,
        rows: Vec<(String, Vec<(String, f64)>)>,
    },
}

impl Chart {
    pub fn title(&self) -> &str {
        let (Self::Lines { title, .. } | Self::Timeline { title, .. } | Self::Heat { title, .. }) =
            self;
        title
    }
}

#[derive(Clone, Copy)]
pub enum Axis {
    Linear(&'static str),
    Logarithmic(&'static str),
    /// Its values are the number of nines: 2 is p99.
    Percentiles,
    /// Its values are seconds since 1970.
    Clock,
}

/// A shaded span of time.
pub struct Mark {
    pub from: f64,
    pub to: f64,
    pub colour: Colour,
    pub text: String,
}

pub struct Line {
    pub name: String,
    /// Lines of one broker share it.
    pub colour: Colour,
    pub dashed: bool,
    pub points: Vec<(f64, f64)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Colour {
    /// One of several colours that mean neither good nor bad.
    Series(usize),
    /// One of several warning colours. Its line is also thick and labelled.
    Suspect(usize),
    /// Grey: a broker that is not a suspect, beside one that is.
    Quiet,
    /// Black: a limit, or another line that was not measured.
    Guide,
}

impl Colour {
    /// For the broker that has `place` in a chart.
    pub fn of_broker(id: BrokerId, place: usize, suspects: &BTreeSet<BrokerId>) -> Self {
        match suspects.iter().position(|&suspect| suspect == id) {
            Some(rank) => Self::Suspect(rank),
            None if suspects.is_empty() => Self::Series(place),
            None => Self::Quiet,
        }
    }
}

impl Page {
    /// Those of the overview, and then the others.
    pub fn all_blocks(&self) -> impl Iterator<Item = &Block> {
        self.overview.iter().chain(&self.blocks)
    }

    pub fn prose(&mut self, text: String) {
        self.blocks.push(Block::Prose(text));
    }

    pub fn table(&mut self, title: impl Into<String>, grid: Grid) {
        if !grid.rows.is_empty() {
            self.blocks.push(Block::Table(title.into(), grid));
        }
    }

    pub fn conclude(&mut self, tone: Tone, word: impl Into<String>, summary: &str) {
        self.verdict = Some(Conclusion { tone, word: word.into(), summary: summary.into() });
    }
}
