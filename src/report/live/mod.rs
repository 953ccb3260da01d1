//! What the live view of a watch shows, and how that is laid out in a terminal of any size.

pub mod brokers;
pub mod groups;

use unicode_width::UnicodeWidthStr;

use super::formats::table::Layout;
use super::formats::terminal::paragraph;
pub use super::page::Tone;
use super::page::{Conclusion, Grid};

/// A table gives up columns to leave this much for the sparklines.
const MIN_SPARKLINE: usize = 16;
const MAX_VERDICT_LINES: usize = 3;

/// A snapshot of a watch.
pub struct Screen {
    title: String,
    /// `None` until there is one.
    verdict: Option<Conclusion>,
    /// The worst first.
    grid: Grid,
    /// One for each of the grid's rows.
    rows: Vec<Row>,
    sparkline_title: &'static str,
    /// The newest first, with whether each is ongoing.
    events: Vec<(bool, String)>,
}

struct Row {
    /// Such as `broker 3`; it keeps the selection on a row that moves.
    name: String,
    /// The newest comes last.
    sparkline: Vec<char>,
    details: Vec<String>,
}

/// `share` runs from 0 to 1.
fn bar(share: f64) -> char {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    BARS[((share * 7.0).round() as usize).min(7)]
}

/// What the user has chosen.
#[derive(Default)]
pub struct View {
    /// Until one is chosen, it is the worst row.
    selected: Option<String>,
    pub shows_details: bool,
    pub is_paused: bool,
    /// The last warning, or what became of a key.
    pub message: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Emphasis {
    Plain,
    Heading,
    Faint,
    Toned(Tone),
    /// With whether the row is one to look at.
    Selected(bool),
}

pub type Line = (Emphasis, String);

impl View {
    fn place(&self, screen: &Screen) -> usize {
        screen.rows.iter().position(|row| Some(&row.name) == self.selected.as_ref()).unwrap_or(0)
    }

    /// Moves the selection down by `rows`, or up if that is negative.
    pub fn select(&mut self, screen: &Screen, rows: isize) {
        let place = self.place(screen).saturating_add_signed(rows);
        self.selected = screen.rows.get(place).or(screen.rows.last()).map(|row| row.name.clone());
    }

    /// Exactly `height` lines. Only a word that is longer than `width` makes one wider.
    pub fn lines(&self, screen: &Screen, width: usize, height: usize) -> Vec<Line> {
        let wrapped = |emphasis, text: &str, indent| -> Vec<Line> {
            paragraph("", text, indent, width).lines().map(|line| (emphasis, line.into())).collect()
        };
        let blank = || (Emphasis::Plain, String::new());
        let paused = if self.is_paused { "PAUSED (it measures on)  " } else { "" };
        let mut lines = wrapped(Emphasis::Heading, &format!("{paused}{}", screen.title), 0);
        lines.truncate(1);
        let mut verdict = match &screen.verdict {
            Some(Conclusion { tone, word, summary }) => {
                wrapped(Emphasis::Toned(*tone), &format!("{word}: {summary}"), 0)
            }
            None => wrapped(Emphasis::Faint, "Waiting for the first result.", 0),
        };
        if verdict.len() > MAX_VERDICT_LINES {
            verdict.truncate(MAX_VERDICT_LINES);
            let (_, last) = &mut verdict[MAX_VERDICT_LINES - 1];
            *last = format!("{} …", last.rsplit_once(' ').map_or("", |(kept, _)| kept));
        }
        // The table does not jump when the verdict changes.
        verdict.resize(MAX_VERDICT_LINES, blank());
        lines.extend(verdict);

        let keys = "↑↓ select   enter details   p pause   s save   q quit";
        let mut footer = self
            .message
            .as_ref()
            .map_or(Vec::new(), |text| wrapped(Emphasis::Toned(Tone::Doubtful), text, 0));
        footer.truncate(2);
        footer.push((Emphasis::Faint, keys.into()));
        let end = height.saturating_sub(footer.len());
        let room = end.saturating_sub(lines.len() + 3);
        let table_rows = if self.shows_details { room / 3 } else { room * 3 / 5 };
        lines.extend(self.table(screen, width, table_rows.max(1)));
        lines.push(blank());
        match screen.rows.get(self.place(screen)).filter(|_| self.shows_details) {
            Some(row) => {
                lines.extend(wrapped(Emphasis::Heading, &format!("Details of {}", row.name), 0));
                lines.extend(row.details.iter().flat_map(|text| wrapped(Emphasis::Plain, text, 2)));
            }
            None => {
                lines.push((Emphasis::Heading, "Events (UTC, the newest first)".into()));
                lines.extend(
                    screen.events.is_empty().then(|| (Emphasis::Faint, "None so far.".into())),
                );
                lines.extend(screen.events.iter().take(height).flat_map(|(is_ongoing, text)| {
                    wrapped(
                        if *is_ongoing { Emphasis::Toned(Tone::Bad) } else { Emphasis::Plain },
                        text,
                        2,
                    )
                }));
            }
        }
        lines.resize(end, blank());
        lines.extend(footer);
        lines.truncate(height);
        lines
    }

    /// The header, and up to `room` rows around the selected one.
    fn table(&self, screen: &Screen, width: usize, room: usize) -> Vec<Line> {
        // For the mark of the selection, and the gap before the sparkline.
        let width = width.saturating_sub(4);
        let layout = Layout::new(&screen.grid, width.saturating_sub(MIN_SPARKLINE), true);
        let bars = width.saturating_sub(layout.width());
        let title =
            if screen.sparkline_title.width() <= bars { screen.sparkline_title } else { "" };
        let header = (Emphasis::Faint, format!("  {}  {title}", layout.line(&screen.grid.header)));
        let selected = self.place(screen);
        let all = screen.rows.len();
        let room = if all > room { (room - 1).max(1) } else { room };
        let first = (selected + 1).saturating_sub(room);
        let rows = screen.grid.rows.iter().zip(&screen.rows).enumerate().skip(first).take(room);
        let rows = rows.map(|(place, ((is_marked, cells), row))| {
            let sparkline =
                String::from_iter(&row.sparkline[row.sparkline.len().saturating_sub(bars)..]);
            let (mark, emphasis) = match () {
                () if place == selected => ('>', Emphasis::Selected(*is_marked)),
                () if *is_marked => (' ', Emphasis::Toned(Tone::Bad)),
                () => (' ', Emphasis::Plain),
            };
            (emphasis, format!("{mark} {}  {sparkline}", layout.line(cells)))
        });
        let more = (all > room).then(|| {
            (Emphasis::Faint, format!("  rows {} to {} of {all}", first + 1, first + room))
        });
        [header].into_iter().chain(rows).chain(more).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn screen(names: impl Iterator<Item = usize>) -> Screen {
        let mut grid = Grid::new(&["group", "last"], 0..1);
        let mut rows = Vec::new();
        for number in names {
            let name = format!("app\x1b[2J-{number}");
            grid.row(false, [name.clone(), "1,000".into()]);
            rows.push(Row {
                name,
                sparkline: vec![bar(0.5); 300],
                details: vec![format!("about {number}")],
            });
        }
        let summary = "word ".repeat(200);
        Screen {
            title: "title".into(),
            verdict: Some(Conclusion { tone: Tone::Bad, word: "page".into(), summary }),
            grid,
            rows,
            sparkline_title: "backlog",
            events: vec![(true, "an event \x07".into()); 99],
        }
    }

    #[test]
    fn any_terminal_is_filled_and_never_overrun_or_sent_a_control_character() {
        let screen = screen(0..500);
        for (width, height) in [(80, 24), (200, 50), (60, 12), (1, 1), (0, 0)] {
            for shows_details in [false, true] {
                let view = View { shows_details, message: Some("saved".into()), ..View::default() };
                let lines = view.lines(&screen, width, height);
                assert_eq!(lines.len(), height);
                for (_, line) in lines {
                    assert!(
                        (line.width() <= width || width < 60) && !line.contains(char::is_control),
                        "{line}"
                    );
                }
            }
        }
    }

    #[test]
    fn the_selection_scrolls_and_stays_on_a_row_that_moves() {
        let mut view = View { shows_details: true, ..View::default() };
        view.select(&screen(0..500), 40);
        let lines = view.lines(&screen((0..500).rev()), 80, 24);
        assert!(lines.iter().any(|(_, line)| line.starts_with('>') && line.contains("-40 ")));
        assert!(lines.iter().any(|(_, line)| line == "about 40"));
    }
}
