//! A stacked bar of the parts of a fetch for each broker, which every format can draw.

use super::page::{Grid, optional};
use crate::model::{Millis, Parts};

/// What each part is drawn with in text.
const SIGNS: [char; 5] = ['·', '=', 'x', '▒', '█'];
/// "broker" is the first column's.
const COLUMNS: [&str; 5] = ["distance", "link", "loss", "in broker", "disk"];

pub struct Stacks(pub Vec<Stack>);

pub struct Stack {
    pub name: String,
    /// Whether it is the one to look at.
    pub is_marked: bool,
    pub parts: Parts,
    pub limit: String,
}

impl Stack {
    fn times(&self) -> [Millis; 5] {
        self.parts.all().map(|part| part.unwrap_or_default().max(Millis::ZERO))
    }
}

impl Stacks {
    /// Each part's name, and its length as a share of the longest bar.
    pub fn lengths(&self, stack: &Stack) -> impl Iterator<Item = (&'static str, f64)> {
        let totals = self.0.iter().map(|stack| stack.times().into_iter().sum());
        let longest = totals.fold(Millis(f64::MIN_POSITIVE), Millis::max);
        Parts::NAMES.into_iter().zip(stack.times().map(|time| time / longest))
    }

    /// The figures, and in the last column bars of up to `width` characters.
    pub fn as_grid(&self, width: usize) -> Grid {
        let header = [&["broker"][..], &COLUMNS, &["limit", ""]].concat();
        let mut grid = Grid::new(&header, 6..8);
        for stack in &self.0 {
            let (mut bar, mut end) = (Vec::new(), 0.0);
            for ((_, length), sign) in self.lengths(stack).zip(SIGNS) {
                end += length * width as f64;
                bar.resize((end.round() as usize).min(width), sign);
            }
            let cells = [stack.name.clone()].into_iter().chain(stack.parts.all().map(optional));
            grid.row(stack.is_marked, cells.chain([stack.limit.clone(), String::from_iter(bar)]));
        }
        grid
    }

    /// What the bars of [`Self::as_grid`] are made of.
    pub fn key() -> String {
        let parts = SIGNS.iter().zip(COLUMNS).map(|(sign, name)| format!("{sign} {name}"));
        Vec::from_iter(parts).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_share_one_scale_and_an_unknown_part_has_no_figure() {
        let stack = |distance, disk: Option<f64>| Stack {
            name: "1".into(),
            is_marked: false,
            parts: Parts {
                distance: Some(Millis(distance)),
                link: Some(Millis(1.0)),
                loss: Some(Millis::ZERO),
                broker: Some(Millis(1.0)),
                disk: disk.map(Millis),
            },
            limit: "disk".into(),
        };
        let grid = Stacks(vec![stack(2.0, Some(6.0)), stack(3.0, None)]).as_grid(10);
        let [disks, bars] =
            [5, 7].map(|at| Vec::from_iter(grid.rows.iter().map(|row| &*row.1[at])));
        assert_eq!((disks, bars), (vec!["6.00", "-"], vec!["··=▒██████", "···=▒"]));
    }
}
