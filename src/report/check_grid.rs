//! The outcomes of a verdict's checks, as a grid of kinds of fault by brokers.

use std::collections::{BTreeMap, BTreeSet};

use super::page::{Block, Grid, MISSING, Page, marked_if};
use super::verdict::words;
use crate::model::{BrokerId, Check, CheckOutcome, SavedCheck, Verdict};

/// The last column holds all the remaining brokers.
const MAX_COLUMNS: usize = 5;

/// What one kind of check says of one broker, in the order of severity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Untested,
    PartlyClear,
    Clear,
    /// Slower than its peers, for its load or a setting.
    Explained,
    Doubtful,
    /// Proven, but an earlier check names the cause.
    AlsoProven,
    Fault,
}

impl Cell {
    fn word(self) -> &'static str {
        match self {
            Self::Untested => MISSING,
            Self::PartlyClear => "partly",
            Self::Clear => "ok",
            Self::Explained => "slower",
            Self::Doubtful => "doubt",
            Self::AlsoProven => "also",
            Self::Fault => "FAULT",
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Untested => "not tested",
            Self::PartlyClear => "ok as far as it could be tested",
            Self::Clear => "ruled out",
            Self::Explained => "explained by its load or its settings",
            Self::Doubtful => "neither proven nor ruled out",
            Self::AlsoProven => "seen too, and may follow from the fault",
            Self::Fault => "proven",
        }
    }

    /// The cell for the checks of both.
    fn join(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::Untested | Self::PartlyClear, Self::Clear) => Self::PartlyClear,
            (_, worse) => worse,
        }
    }
}

/// The row's place and its name.
type Kind<'a> = (usize, &'a str);
type Cells<'a> = BTreeMap<BrokerId, BTreeMap<Kind<'a>, Cell>>;

pub fn add(page: &mut Page, verdict: &Verdict) {
    let cells = cells(verdict);
    let tested = cells.values().flatten().filter(|(_, cell)| **cell != Cell::Untested);
    let kinds = BTreeSet::from_iter(tested.map(|(&kind, _)| kind));
    if kinds.is_empty() {
        return;
    }
    let columns = columns(&cells);
    let names = Vec::from_iter(columns.iter().map(|brokers| match brokers[..] {
        [only] => format!("broker {only}"),
        _ if columns.len() == 1 => format!("all {} brokers", brokers.len()),
        _ => format!("{} others", brokers.len()),
    }));
    let header = Vec::from_iter(["check"].into_iter().chain(names.iter().map(String::as_str)));
    let mut grid = Grid::new(&header, 0..header.len());
    let mut used = BTreeSet::new();
    for kind in kinds {
        let mut row = vec![kind.1.to_owned()];
        for brokers in &columns {
            let all = brokers.iter().map(|id| *cells[id].get(&kind).unwrap_or(&Cell::Untested));
            let worst = all.clone().max().unwrap_or(Cell::Untested);
            let count = all.filter(|&cell| cell == worst).count();
            let words = match count == brokers.len() {
                true => worst.word().into(),
                false => format!("{} on {count} of them", worst.word()),
            };
            row.push(marked_if(worst == Cell::Fault, words));
            used.insert(worst);
        }
        grid.row(false, row);
    }
    let key = used.iter().rev().map(|cell| format!("\"{}\" is {}", cell.word(), cell.meaning()));
    page.overview.push(Block::Table("Checks".into(), grid));
    page.overview.push(Block::Prose(format!("{}.", Vec::from_iter(key).join("; "))));
    for (lead, items) in [
        ("Ruled out where the checks say ok", &verdict.ruled_out),
        ("Not tested", &verdict.not_tested),
    ] {
        page.overview.extend((!items.is_empty()).then(|| Block::List(lead, items.clone())));
    }
}

fn cells(Verdict { checks, findings, .. }: &Verdict) -> Cells<'_> {
    let mut cells = Cells::new();
    let mut has_cause = BTreeSet::new();
    let is_proven = |it: &&SavedCheck| {
        it.outcome == CheckOutcome::Proven && it.known() == Some(Check::Connections)
    };
    let with_bad_connections =
        BTreeSet::from_iter(checks.iter().filter(is_proven).map(|check| check.broker));
    for check in checks {
        let known = check.known();
        let cell = match check.outcome {
            // It runs only with --write-topic, and the other checks of writes do without it.
            CheckOutcome::Untested if known == Some(Check::SlowAcks) => continue,
            CheckOutcome::Untested => Cell::Untested,
            // Loss is counted only on the connections that work.
            CheckOutcome::Clear
                if known.is_some_and(|it| Check::OF_LOSS.contains(&it))
                    && with_bad_connections.contains(&check.broker) =>
            {
                Cell::PartlyClear
            }
            CheckOutcome::Clear => Cell::Clear,
            CheckOutcome::Doubtful => Cell::Doubtful,
            CheckOutcome::Proven if check.explained_by.is_some() => Cell::Explained,
            // The first proven check names the cause, and a quota is a finding beside it.
            CheckOutcome::Proven
                if known == Some(Check::Throttled) || has_cause.insert(check.broker) =>
            {
                Cell::Fault
            }
            CheckOutcome::Proven => Cell::AlsoProven,
        };
        let of_broker = cells.entry(check.broker).or_default();
        let mut add = |kind, cell: Cell| {
            of_broker.entry(kind).and_modify(|known| *known = known.join(cell)).or_insert(cell);
        };
        // The fault stands in the row of its cause, whichever check has found it.
        let finding = findings.iter().find(|finding| finding.accused() == Some(check.broker));
        match finding.and_then(|it| it.cause.checks_in_place_of(known?).first()) {
            Some(&of_cause) if cell == Cell::Fault => {
                add(words::of(of_cause).row, Cell::Fault);
                add(kind(check), Cell::AlsoProven);
            }
            _ => add(kind(check), cell),
        }
    }
    cells
}

/// A check of a later release gets a row of its own.
fn kind(saved: &SavedCheck) -> Kind<'_> {
    saved.known().map_or((usize::MAX, &saved.check), |check| words::of(check).row)
}

/// A column for each of a few brokers. Of many, only those with a fault or a doubt get their own.
fn columns(cells: &Cells) -> Vec<Vec<BrokerId>> {
    let mut brokers = Vec::from_iter(cells.keys().copied());
    if brokers.len() <= MAX_COLUMNS {
        return brokers.into_iter().map(|id| vec![id]).collect();
    }
    let worst = |id: &BrokerId| cells[id].values().max().copied();
    brokers.sort_by_key(|id| std::cmp::Reverse(worst(id)));
    let own =
        brokers.iter().take(MAX_COLUMNS - 1).filter(|id| worst(id) > Some(Cell::Clear)).count();
    let rest = brokers.split_off(own);
    brokers.into_iter().map(|id| vec![id]).chain([rest]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(brokers: i32, outcome: impl Fn(i32, &str) -> CheckOutcome) -> Vec<String> {
        let names = ["loss_from_broker", "loss_to_broker", "bandwidth", "storage"];
        let check = |broker, check: &str| SavedCheck {
            broker: BrokerId(broker),
            check: check.into(),
            outcome: outcome(broker, check),
            explained_by: None,
            detail: String::new(),
        };
        let checks = (1..=brokers).flat_map(|id| names.map(|name| check(id, name))).collect();
        let mut page = Page::default();
        add(&mut page, &Verdict { checks, ..Verdict::default() });
        let Block::Table(_, grid) = &page.overview[0] else { panic!("no grid") };
        let rows = grid.rows.iter().map(|(_, cells)| cells);
        std::iter::once(&grid.header).chain(rows).map(|cells| cells.join("|")).collect()
    }

    #[test]
    fn only_the_check_that_names_the_cause_is_the_fault() {
        let rows = rows(3, |broker, check| match (broker, check) {
            (_, "storage") | (3, "loss_to_broker") => CheckOutcome::Untested,
            (2, _) => CheckOutcome::Proven,
            _ => CheckOutcome::Clear,
        });
        let expected = [
            "check|broker 1|broker 2|broker 3",
            "packet loss|ok|FAULT <<|partly",
            "slow transfers|ok|also|ok",
        ];
        assert_eq!(rows, expected);
    }

    #[test]
    fn of_a_hundred_brokers_only_those_that_stand_out_get_a_column() {
        let rows = rows(100, |broker, check| match (broker, check) {
            (57, "bandwidth") => CheckOutcome::Proven,
            (8, "storage") => CheckOutcome::Doubtful,
            (31.., "storage") => CheckOutcome::Untested,
            _ => CheckOutcome::Clear,
        });
        let expected = [
            "check|broker 57|broker 8|98 others",
            "packet loss|ok|ok|ok",
            "slow transfers|FAULT <<|ok|ok",
            "slow disk reads|-|doubt|ok on 29 of them",
        ];
        assert_eq!(rows, expected);
    }
}
