//! Where each broker's typical fetch spends its time, and what limits it.

use super::page::{Block, Grid, MISSING, Page, Stack, Stacks, optional, or_missing};
use super::perf::{is_accused, very_worst_brokers};
use crate::model::text::{self, figure};
use crate::model::{BrokerRow, FetchLimit, Millis, Run, name};

/// Adds the chart right after that of the evidence.
pub fn add(page: &mut Page, run: &Run) {
    let shown = very_worst_brokers(run);
    let stack = |row: &&BrokerRow| {
        Some(Stack {
            name: row.broker.id.to_string(),
            is_marked: is_accused(run, row),
            parts: row.breakdown.time_ms?,
            limit: or_missing(row.breakdown.limit.map(name)),
        })
    };
    let stacks = Vec::from_iter(shown.iter().filter_map(stack));
    if stacks.is_empty() {
        return;
    }
    let place = page.overview.iter().take_while(|block| matches!(block, Block::Bars(..))).count();
    let chart = Block::Stacks("Where a typical fetch spends its time (ms)".into(), Stacks(stacks));
    // It would distract from a fault.
    let advice = window_limit(&shown).filter(|_| !shown.iter().any(|row| is_accused(run, row)));
    let blocks = [chart].into_iter().chain(advice.map(Block::Prose));
    page.overview.splice(place..place, blocks);
    page.table("Paths and disks", rates(run, &shown));
}

/// Says which buffer holds back the furthest of the brokers that a window limits, unless all are near.
fn window_limit(rows: &[&BrokerRow]) -> Option<String> {
    let is_held = |row: &&BrokerRow| {
        row.breakdown.limit == Some(FetchLimit::Window)
            && row.breakdown.round_trip_ms >= Some(Millis(0.5))
            && row.breakdown.time_ms.is_some_and(|parts| parts.loss <= Some(Millis::ZERO))
    };
    let rtt = |row: &BrokerRow| row.breakdown.round_trip_ms.unwrap_or_default();
    let row = rows.iter().copied().filter(is_held).max_by(|a, b| rtt(a).total_cmp(&rtt(b)))?;
    let window = row.breakdown.window_bytes?;
    let round_trips = row.breakdown.time_ms?.distance? / rtt(row);
    let ours = row.tcp.and_then(|tcp| tcp.receive_window).map(u64::from);
    let buffer = match ours.is_some_and(|ours| 2 * ours <= 3 * window) {
        true => "this host's `receive.buffer.bytes`, or its net.core.rmem_max",
        false => "the broker's `socket.send.buffer.bytes`",
    };
    let limit = match row.breakdown.link_mib_per_s {
        Some(_) => "A buffer is the limit, and not the link.",
        None => "That fits a buffer's size, though the link was not measured.",
    };
    Some(format!(
        "A fetch from broker {} waits {round_trips:.0} round trips of {}, since {} KiB come at a time. {limit} \
         For quicker fetches from here, raise {buffer}.",
        row.broker.id,
        rtt(row),
        window >> 10,
    ))
}

/// Only the columns that some broker has a figure for.
fn rates(run: &Run, rows: &[&BrokerRow]) -> Grid {
    type Column = (&'static str, fn(&BrokerRow) -> Option<String>);
    let columns: [Column; 6] = [
        ("KiB/fetch", |row| Some(text::count(row.breakdown.typical_fetch_bytes? >> 10))),
        ("round trip ms", |row| row.breakdown.round_trip_ms.map(|time| optional(Some(time)))),
        ("out of order", |row| {
            row.tcp.map(|it| format!("in {} of {}", it.reordered_fetches, it.fetches))
        }),
        ("window KiB", |row| Some(text::count(u64::from(row.tcp?.receive_window?) >> 10))),
        ("link Gbit/s", |row| Some(figure(row.breakdown.link_mib_per_s?.gbit_per_s()))),
        ("disk MB/s", |row| Some(figure(row.breakdown.disk_mib_per_s?.mb_per_s()))),
    ];
    let columns =
        Vec::from_iter(columns.iter().filter(|(_, of)| rows.iter().any(|it| of(it).is_some())));
    let header =
        Vec::from_iter(["broker"].into_iter().chain(columns.iter().map(|column| column.0)));
    let mut grid = Grid::new(&header, 0..0).dropping(&["KiB/fetch", "window KiB"]);
    for row in rows {
        let cells = columns.iter().map(|(_, of)| of(row).unwrap_or(MISSING.into()));
        grid.row(is_accused(run, row), [row.broker.id.to_string()].into_iter().chain(cells));
    }
    grid
}
