//! Changes that only follow from the load on this host.
//!
//! Unpaced lanes take all that this host's cores and link can give. When one broker is repaired,
//! its lane takes a share again and the others slow down; a new fault speeds them up. Neither is a
//! change in those brokers. Another process that takes this host's cores slows every broker alike.
//! But a fault on all brokers looks the same, so both explanations need evidence.

use crate::analysis::host;
use crate::model::{Change, ChangeReason, ChangeStatus, MibPerSec, RowChange, Run};

/// Independent brokers add up. So the lanes share a limit if one's gain is the others' loss, and
/// the total rate falls by less than this; or by less than the second, if this host was saturated.
const SHARED_TOTAL_RATIO: f64 = 1.25;
const SATURATED_TOTAL_RATIO: f64 = 1.5;
/// Brokers have changed alike if their ratios lie within this factor; a busy host is that uneven.
const ALIKE_CHANGES: f64 = 2.0;

/// Relabels the brokers whose change the load on this host explains.
pub fn relabel(brokers: &mut [RowChange], before: &Run, after: &Run, is_diagnose: bool) {
    if follow_a_busy_host(brokers, before, after) {
        for row in brokers {
            row.relabel(ChangeStatus::Unknown, ChangeReason::SharedLoad);
        }
    } else if !is_diagnose {
        // `diagnose` has one request in flight, so its brokers never compete.
        relabel_competing_brokers(brokers, before, after);
    }
}

fn has_moved(row: &RowChange) -> bool {
    matches!(row.reason, Some(ChangeReason::Median | ChangeReason::Unproven))
}

/// Whether this host waited for its cores in only one run, and all brokers were slower alike in it.
fn follow_a_busy_host(brokers: &[RowChange], before: &Run, after: &Run) -> bool {
    let is_busy_after = host::is_contended(&after.host);
    let follows = |row: &RowChange| {
        has_moved(row) && row.change.ratio.is_some_and(|ratio| (ratio > 1.0) == is_busy_after)
    };
    let ratios = || brokers.iter().filter_map(|row| row.change.ratio);
    let spread = ratios().fold(0.0, f64::max) / ratios().fold(f64::INFINITY, f64::min);
    host::is_contended(&before.host) != is_busy_after
        && brokers.len() > 1
        && brokers.iter().all(follows)
        && spread < ALIKE_CHANGES
}

/// Relabels the brokers that moved against the one whose rate changed most, if they share a limit with it.
fn relabel_competing_brokers(brokers: &mut [RowChange], before: &Run, after: &Run) {
    let changed = brokers.iter().filter(|row| row.change.status > ChangeStatus::Same);
    let Some(main) = changed
        .max_by(|a, b| rate_change(&a.change).total_cmp(&rate_change(&b.change)))
        .map(|row| row.change.clone())
    else {
        return;
    };
    let is_repair = main.status == ChangeStatus::Better;
    // All lanes read at full speed in the loaded run. In the other, one is held back by the fault.
    let (loaded, unloaded) = if is_repair { (after, before) } else { (before, after) };
    if !share_a_limit(loaded, unloaded) {
        return;
    }
    let loaded_rate = |row: &Change| if is_repair { &row.after } else { &row.before }.mib_per_s;
    for row in brokers {
        let moved_against = row.change.ratio.is_some_and(|ratio| (ratio > 1.0) == is_repair);
        // A shared limit brings the lanes to one level, and none below it.
        let is_level = loaded_rate(&row.change)
            .zip(loaded_rate(&main))
            .is_some_and(|(own, level)| own * SATURATED_TOTAL_RATIO > level);
        if has_moved(row) && moved_against && is_level && row.change.status != main.status {
            row.relabel(ChangeStatus::Unknown, ChangeReason::SharedLoad);
        }
    }
}

/// How far the rate moved, whichever way. Stalls move it even where they leave the median alone.
fn rate_change(change: &Change) -> f64 {
    let rates = change.before.mib_per_s.zip(change.after.mib_per_s);
    rates.map_or(0.0, |(before, after)| (after / before).ln().abs())
}

/// Whether what the others lost in the loaded run is about what the one gained.
fn share_a_limit(loaded: &Run, unloaded: &Run) -> bool {
    // Paced lanes do not take all that they can.
    let competes = |run: &Run| run.settings.options.rate.is_none();
    let total =
        |run: &Run| run.brokers.iter().filter_map(|row| row.volume.mib_per_s).sum::<MibPerSec>();
    let is_saturated = host::is_contended(&loaded.host) || host::full_link(loaded).is_some();
    let allowed = if is_saturated { SATURATED_TOTAL_RATIO } else { SHARED_TOTAL_RATIO };
    competes(loaded) && competes(unloaded) && total(loaded) * allowed >= total(unloaded)
}
