//! The tables of disks and replication.

use std::collections::{BTreeMap, BTreeSet};

use super::page::{Grid, MISSING, Page, Shown, marked_if, optional, or_missing};
use super::verdict::figures::percent;
use crate::model::{
    BrokerId, CatchUp, Finding, LogDir, LogLocks, Millis, Verdict, WritePath, Written, text,
};

/// A matrix with more followers is too wide for a terminal.
const MAX_COLUMNS: usize = 6;

pub fn written(written: &Written) -> String {
    format!(
        "Wrote {} to topic '{}': {} on each replica.",
        text::counted(written.records, "record"),
        written.topic,
        text::counted(written.bytes, "byte"),
    )
}

pub fn tables(page: &mut Page, path: &WritePath, verdict: &Verdict) {
    catch_ups(page, &path.catch_ups, &verdict.findings);
    log_dirs(page, path, &verdict.findings);
}

fn catch_ups(page: &mut Page, all: &[CatchUp], findings: &[Finding]) {
    let p90 = |catch_up: &CatchUp| catch_up.ms.quantile(0.9).unwrap_or_default().0;
    let slowest = all.iter().map(p90).fold(0.0, f64::max);
    let quickest = all.iter().map(p90).fold(slowest, f64::min).max(CatchUp::RESOLUTION.0);
    // Of a suspect's links, only the slow ones.
    let is_named = |catch_up: &CatchUp| {
        let is_slow = p90(catch_up) >= (0.5 * slowest).max(3.0 * quickest);
        findings.iter().any(|f| {
            f.link == Some(catch_up.link)
                || is_slow && f.accused().is_some_and(|id| catch_up.link.ends().contains(&id))
        })
    };
    let cell = |time: Option<Millis>| match time {
        Some(time) if time < CatchUp::RESOLUTION => format!("<{}", CatchUp::RESOLUTION.0),
        time => optional(time),
    };
    let times = |catch_up: &CatchUp| [0.5, 0.9].map(|q| cell(catch_up.ms.quantile(q)));
    let followers: BTreeSet<_> = all.iter().map(|catch_up| catch_up.link.follower).collect();
    if followers.len() > MAX_COLUMNS {
        let shown = Shown::worst(all, |catch_up| catch_up.ms.quantile(0.9));
        let mut grid = Grid::new(&["leader", "follower", "samples", "p50", "p90"], 0..0);
        for catch_up in &shown.rows {
            let ends = catch_up.link.ends().map(|id| id.to_string());
            grid.row(
                is_named(catch_up),
                ends.into_iter().chain([text::count(catch_up.ms.count())]).chain(times(catch_up)),
            );
        }
        return page.table(
            shown.heading("replication links", "ms until the follower has a record", "json"),
            grid,
        );
    }
    let names: Vec<_> = followers.iter().map(|id| format!("follower {id}")).collect();
    let mut grid = Grid::new(
        &Vec::from_iter(["leader"].into_iter().chain(names.iter().map(String::as_str))),
        0..0,
    );
    let mut rows = BTreeMap::<BrokerId, BTreeMap<_, _>>::new();
    for catch_up in all {
        rows.entry(catch_up.link.leader).or_default().insert(catch_up.link.follower, catch_up);
    }
    for (leader, row) in rows {
        let cell = |catch_up: &&CatchUp| marked_if(is_named(catch_up), times(catch_up).join(" / "));
        let cells = followers.iter().map(|id| or_missing(row.get(id).map(cell)));
        grid.row(false, [leader.to_string()].into_iter().chain(cells));
    }
    page.table("Replication (ms until the follower has a record: p50 / p90)", grid);
}

fn log_dirs(page: &mut Page, path: &WritePath, findings: &[Finding]) {
    let mut dirs = BTreeMap::<_, (Option<&LogDir>, Option<&LogLocks>)>::new();
    for dir in &path.log_dirs {
        dirs.entry((dir.broker, Some(&dir.path))).or_default().0 = Some(dir);
    }
    for locks in &path.log_locks {
        dirs.entry((locks.broker, locks.log_dir.as_ref())).or_default().1 = Some(locks);
    }
    let is_named = |&(broker, path): &(BrokerId, Option<&String>)| {
        findings.iter().any(|f| {
            f.accused() == Some(broker) && (f.log_dir.is_none() || f.log_dir.as_ref() == path)
        })
    };
    let shown = Shown::worst(dirs, |(key, (_, locks))| {
        (is_named(key), locks.map(|locks| locks.wait_ms.count()))
    });
    let mut grid = Grid::new(
        &[
            "broker",
            "directory",
            "used",
            "writes seen",
            "lock requests",
            "waited",
            "p90 wait",
            "pings waited",
        ],
        1..2,
    )
    .dropping(&["lock requests", "writes seen"]);
    for (key, (dir, locks)) in &shown.rows {
        let used = match dir {
            Some(dir) if dir.has_failed => "failed".into(),
            _ => or_missing(dir.and_then(|dir| dir.used_share).map(percent)),
        };
        let count =
            |of: fn(&LogLocks) -> u64| locks.map_or(MISSING.into(), |locks| text::count(of(locks)));
        grid.row(
            is_named(key),
            [
                key.0.to_string(),
                or_missing(key.1),
                used,
                count(|locks| locks.writes_seen),
                count(|locks| locks.ping_ms.count()),
                count(|locks| locks.wait_ms.count()),
                optional(locks.and_then(|locks| locks.wait_ms.quantile(0.9))),
                count(|locks| locks.ping_wait_ms.count()),
            ],
        );
    }
    page.table(
        shown.heading(
            "log directories",
            &format!("waits of {} ms or more for an append's lock", LogLocks::MIN_WAIT.0),
            "json",
        ),
        grid,
    );
}
