//! Fits a table into a width.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::terminal::{BAD, DEFAULT_WIDTH, DIM, paragraph};
use crate::model::text;
use crate::report::page::{Grid, MARK};

/// A name is shortened to this before any column is dropped.
const READABLE_NAME: usize = 20;

/// The columns that are shown.
pub struct Layout<'a> {
    grid: &'a Grid,
    /// Each one's index and width.
    columns: Vec<(usize, usize)>,
    gap: usize,
}

impl<'a> Layout<'a> {
    /// A table that is too wide gets narrower gaps and shorter names, and then, if it `may_drop`
    /// them, loses its least important columns.
    pub fn new(grid: &'a Grid, width: usize, may_drop: bool) -> Self {
        let widest = |i: usize| {
            let cells = grid.rows.iter().map(|(_, cells)| cells[i].width());
            (i, cells.fold(grid.header[i].width(), usize::max))
        };
        let mut kept: Vec<_> = (0..grid.header.len()).map(widest).collect();
        let fitted = |columns: &[(usize, usize)], shortest_name| {
            let mut layout = Self { grid, columns: columns.to_vec(), gap: 2 };
            layout.shrink(width, shortest_name);
            layout
        };
        for dropped in grid.least_important().filter(|_| may_drop) {
            if fitted(&kept, READABLE_NAME).width() <= width {
                break;
            }
            kept.retain(|&(i, _)| i != dropped);
        }
        fitted(&kept, 0)
    }

    fn shrink(&mut self, width: usize, shortest_name: usize) {
        self.gap = if self.width() <= width { 2 } else { 1 };
        while self.width() > width {
            let may_shrink = self.columns.iter_mut().filter(|(i, now)| {
                self.grid.texts.contains(i)
                    && *now > self.grid.header[*i].width().max(shortest_name)
            });
            match may_shrink.max_by_key(|(_, now)| *now) {
                Some((_, now)) => *now -= 1,
                None => break,
            }
        }
    }

    pub fn width(&self) -> usize {
        self.columns.iter().map(|(_, width)| width + self.gap).sum::<usize>() - self.gap
    }

    /// The header or a row, padded to the whole width.
    pub fn line(&self, cells: &[String]) -> String {
        let cell = |&(i, width): &(usize, usize)| {
            let cell = shorten(&cells[i], width);
            let padding = " ".repeat(width - cell.width().min(width));
            if self.grid.texts.contains(&i) { cell + &padding } else { padding + &cell }
        };
        Vec::from_iter(self.columns.iter().map(cell)).join(&" ".repeat(self.gap))
    }

    fn dropped(&self) -> Vec<&String> {
        let is_shown = |i| self.columns.iter().any(|&(shown, _)| shown == i);
        self.grid
            .header
            .iter()
            .enumerate()
            .filter(|&(i, _)| !is_shown(i))
            .map(|(_, name)| name)
            .collect()
    }
}

/// `columns` is the width of the terminal. A pipe or a file gets every column.
pub fn render(grid: &Grid, columns: Option<usize>) -> String {
    let width = columns.unwrap_or(DEFAULT_WIDTH);
    let mark = format!(" {MARK}");
    let reserved = if grid.has_marks() { mark.len() } else { 0 };
    let layout = Layout::new(grid, width.saturating_sub(reserved), columns.is_some());
    let mut out = format!("{DIM}{}{DIM:#}\n", layout.line(&grid.header).trim_end());
    for (marked, cells) in &grid.rows {
        out += &match marked {
            true => format!("{BAD}{}{mark}{BAD:#}\n", layout.line(cells)),
            false => format!("{}\n", layout.line(cells).trim_end()),
        };
    }
    let dropped = layout.dropped();
    if !dropped.is_empty() {
        let note = format!("A wider terminal also shows {}.", text::list(dropped));
        out += &format!("{DIM}{}{DIM:#}\n", paragraph("", &note, 0, width).trim_end());
    }
    out
}

/// Cuts the middle out, since hosts and topics tend to differ at either end.
fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let fitting = |chars: &mut dyn Iterator<Item = char>, mut columns: usize| -> Vec<char> {
        let fits = |c: &char| {
            columns.checked_sub(c.width().unwrap_or(0)).map(|left| columns = left).is_some()
        };
        chars.take_while(fits).collect()
    };
    let tail = fitting(&mut text.chars().rev(), width.saturating_sub(1) / 3);
    let head = fitting(&mut text.chars(), width.saturating_sub(1) - width.saturating_sub(1) / 3);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(grid: &Grid, columns: Option<usize>) -> String {
        anstream::adapter::strip_str(&render(grid, columns)).to_string()
    }

    #[test]
    fn long_names_are_shortened_and_figures_are_not() {
        let mut grid = Grid::new(&["host", "records"], 0..1);
        grid.row(false, [format!("b-1.{}:9092", "界".repeat(80)), "1,234,567".into()]);
        let text = plain(&grid, None);
        assert!(text.lines().all(|line| line.width() <= DEFAULT_WIDTH));
        assert!(text.contains("b-1.") && text.contains(":9092") && text.contains("1,234,567"));
        assert!(!plain(&grid, Some(200)).contains('…'));
    }

    #[test]
    fn a_terminal_loses_the_least_important_columns_and_a_pipe_none() {
        let mut grid = Grid::new(&["broker", "a", "b", "c"], 0..0).dropping(&["a"]);
        grid.row(false, ["1", "2", "3", "4"].map(|digit| digit.repeat(30)));
        let header = |columns| {
            let text = plain(&grid, columns);
            assert!(text.lines().all(|line| columns.is_none_or(|columns| line.width() <= columns)));
            Vec::from_iter(text.lines().next().unwrap().split_whitespace()).join(" ")
        };
        assert_eq!(
            [None, Some(100), Some(80)].map(header),
            ["broker a b c", "broker b c", "broker b"]
        );
        assert!(plain(&grid, Some(80)).ends_with("also shows a and c.\n"));
    }
}
