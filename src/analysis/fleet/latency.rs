//! The matrix of producers by brokers: a slow column is a broker, a row a producer, a cell a path.

use std::collections::{BTreeMap, BTreeSet};

use super::cells::{self, Cell, Compared, Period};
use crate::analysis::stats::upper_median_by;
use crate::analysis::thresholds::{FLEET_BROKER, FLEET_MIN_PRODUCERS, FLEET_SLOW, PERSISTENCE};
use crate::model::{
    BrokerId, Cause, Check, CheckResult, Doubt, Figure, FleetClient, NetworkPath, Outcome, Subject,
    Untested,
};

/// From this share of its producers on, a delay may be the broker's, and no path is named.
const FLEET_SOME_PRODUCERS: f64 = 0.1;

/// An outcome for each broker, and one for each producer or path that stands out.
pub fn judge(producers: &[&FleetClient], period: Period) -> Vec<CheckResult> {
    let rows = cells::compare(producers, period);
    let mut columns = BTreeMap::<_, Vec<_>>::new();
    for cell in rows.iter().flatten() {
        columns.entry(cell.broker).or_default().push(cell);
    }
    let mut results = Vec::new();
    let mut slow_brokers = BTreeSet::new();
    for (broker, cells) in columns {
        let outcome = judge_broker(&cells);
        slow_brokers.extend(outcome.evidence().map(|_| broker));
        let subject = Subject::Broker(broker);
        results.push(CheckResult::new(subject, Check::ClientLatency, Cause::UNKNOWN, outcome));
    }
    for (producer, row) in producers.iter().zip(&rows) {
        let cells = Vec::from_iter(row.iter().filter(|cell| !slow_brokers.contains(&cell.broker)));
        results.extend(judge_producer(&producer.name, &cells));
    }

    // Those that use acks=all all wait for a slow follower, or for a distant one.
    let is_among_all = |result: &CheckResult| {
        result.check == Check::LatencyAmongProducers && result.outcome.is_proven()
    };
    let may_be_replication = !slow_brokers.is_empty()
        || results.iter().filter(|result| is_among_all(result)).count() > 1;
    for result in results.iter_mut().filter(|result| is_among_all(result)) {
        result.outcome = result.outcome.clone().doubt_if(may_be_replication, Doubt::MayBeSettings);
    }
    results
}

type Comparison = fn(&Cell) -> Option<&Compared>;

/// The cells of a row or a column that are slow in one comparison.
struct Agreement<'a> {
    /// That of the median time among them.
    cell: &'a Cell,
    compared: &'a Compared,
    count: usize,
    /// The cells for which the comparison could be made.
    total: usize,
}

/// `None` unless the cells that are `slow` are several, and at least `share` of those compared.
fn agreement<'a>(
    cells: &[&'a Cell],
    comparison: Comparison,
    slow: fn(&Compared) -> bool,
    share: f64,
) -> Option<Agreement<'a>> {
    let compared = || cells.iter().filter_map(|&cell| Some((cell, comparison(cell)?)));
    let agreeing = Vec::from_iter(compared().filter(|(_, compared)| slow(compared)));
    let count = agreeing.len();
    let total = compared().count();
    let (cell, compared) = upper_median_by(agreeing, |(cell, _)| cell.time.0)?;
    let is_enough = count >= FLEET_MIN_PRODUCERS && count as f64 >= share * total as f64;
    is_enough.then_some(Agreement { cell, compared, count, total })
}

fn judge_broker(cells: &[&Cell]) -> Outcome {
    let in_row: Comparison = |cell| cell.in_row.as_ref();
    let to_fastest: Comparison = |cell| cell.to_fastest_broker.as_ref();
    let votes = Vec::from_iter(cells.iter().filter_map(|cell| in_row(cell)));
    let voters = votes.len();
    let Some(middle) = upper_median_by(votes, |vote| vote.measured.ours.0) else {
        return Outcome::Untested(Untested::NoPeer);
    };
    if let Some(slow) = agreement(cells, in_row, Compared::is_proven, PERSISTENCE) {
        // A producer with no other broker speaks for this one if it is served quickly.
        let is_quick = |cell: &Cell| FLEET_BROKER.fault.is_reached(slow.cell.time, cell.time);
        let total =
            voters + cells.iter().filter(|cell| cell.in_row.is_none() && is_quick(cell)).count();
        let name = "producers that find it slow";
        let outcome = slow.compared.outcome.clone();
        outcome
            .supported_by([Figure::Count { name, count: slow.count, total }])
            .doubt_if((slow.count as f64) < PERSISTENCE * total as f64, Doubt::SomeClientsOnly)
    } else if let Some(some) = agreement(cells, in_row, Compared::stands_out, FLEET_SOME_PRODUCERS)
    {
        some.compared.doubted(Doubt::SomeClientsOnly)
    } else if middle.stands_out() && voters <= FLEET_MIN_PRODUCERS {
        middle.doubted(Doubt::FewClients)
    } else if let Some(behind) = agreement(cells, to_fastest, Compared::is_proven, PERSISTENCE) {
        behind.compared.doubted(Doubt::SharedByPeers)
    } else {
        FLEET_BROKER.clear(middle.measured)
    }
}

/// The whole row if it is slow, and else its slow cells. `cells` are those on healthy brokers.
fn judge_producer(name: &str, cells: &[&Cell]) -> Vec<CheckResult> {
    let result = |broker: Option<BrokerId>, cell: &Cell, outcome| {
        let path = NetworkPath { client: name.into(), broker };
        CheckResult::new(Subject::Path(path), cell.check, Cause::UNKNOWN, outcome)
    };
    let in_column: Comparison = |cell| cell.in_column.as_ref();
    if let Some(slow) = agreement(cells, in_column, Compared::is_proven, PERSISTENCE) {
        let Agreement { cell, compared, count, total } = slow;
        let brokers = Figure::Count { name: "brokers to which it is slow", count, total };
        return vec![result(None, cell, compared.outcome.clone().supported_by([brokers]))];
    }
    if let Some(slow) = agreement(cells, in_column, Compared::stands_out, PERSISTENCE) {
        return vec![result(None, slow.cell, slow.compared.doubted(Doubt::MayBeSettings))];
    }
    let paths = Vec::from_iter(cells.iter().filter_map(|cell| {
        let compared = in_column(cell).filter(|compared| compared.stands_out())?;
        // Its settings are the same for all brokers, so they cannot explain one slow cell of a row.
        let is_slow_in_row = cell.in_row.as_ref().is_some_and(Compared::is_proven);
        let outcome = compared.outcome.clone().doubt_if(!is_slow_in_row, Doubt::MayBeSettings);
        Some(result(Some(cell.broker), cell, outcome))
    }));
    if !paths.is_empty() {
        return paths;
    }
    // Several very slow producers are each other's baseline, and must not pass as healthy.
    let very_slow = cells.iter().filter(|cell| cell.time >= FLEET_SLOW).find_map(|cell| {
        let mut comparisons = cell.to_fastest_producers.iter().chain(&cell.to_fastest_broker);
        let compared = comparisons.find(|compared| compared.stands_out())?;
        Some(result(None, cell, compared.doubted(Doubt::MayBeSettings)))
    });
    Vec::from_iter(very_slow)
}
