//! What a reader must know before trusting a run's figures.

use std::collections::BTreeMap;

use crate::model::text::{self, figure};
use crate::model::{
    BrokerRow, Engine, PER_BROKER_ONLY, PartitionOutcome, Run, Warning, WarningCode,
};

/// A shorter run says too little about what limits it.
const SHORTEST_S: f64 = 1.0;

pub fn warnings(run: &Run) -> Vec<Warning> {
    let mut warnings = failures(run);
    let checks: &[fn(&Run) -> Option<Warning>] = match run.probes {
        None => &[
            amount,
            moved,
            reconnected,
            throttled,
            client_cpu,
            shared_limit,
            busy_host,
            together,
            behind_rate,
        ],
        Some(_) => &[uncovered, weaker_evidence, over_cap, throttled, busy_host],
    };
    warnings.extend(checks.iter().filter_map(|check| check(run)));
    warnings
}

fn failures(run: &Run) -> Vec<Warning> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for row in run.partitions.iter().filter(|row| row.outcome.is_failure()) {
        by_reason.entry(row.problem.as_deref().unwrap_or_default()).or_default().push(row.id());
    }
    let warning = |(why, ids)| {
        Warning::new(
            WarningCode::Incomplete,
            format!("{} could not be read to the end: {why}", text::named("partition", ids)),
        )
    };
    by_reason.into_iter().map(warning).collect()
}

fn amount(run: &Run) -> Option<Warning> {
    let (records, settings) = (run.totals.volume.records, &run.settings.options);
    if run.partitions.iter().any(|row| row.outcome == PartitionOutcome::Interrupted) {
        return Some(Warning::new(
            WarningCode::Interrupted,
            "interrupted; the figures cover what was read until then",
        ));
    }
    let (spent, timed_out) = (run.totals.elapsed_s.unwrap_or(0.0), run.totals.out_of_time);
    match (run.record_limit(), settings.duration_s) {
        _ if run.is_incomplete() => None,
        (Some(asked), _) if records < asked && !timed_out => Some(Warning::new(
            WarningCode::ShortRead,
            format!(
                "only {} of the {} asked for exist; the {} s of waiting for more are in no rate",
                text::count(records),
                text::counted(asked, "record"),
                figure(run.totals.waited_s)
            ),
        )),
        _ if records == 0 => Some(Warning::new(
            WarningCode::NoData,
            "the chosen range holds no records; choose earlier offsets, or wait for new records \
             with --from-latest and --messages or --duration",
        )),
        (None, Some(_)) if !timed_out => Some(Warning::new(
            WarningCode::EndedEarly,
            format!(
                "the data ran out after {} s, before --duration did; add --loop to start over",
                figure(spent)
            ),
        )),
        _ => None,
    }
}

fn moved(run: &Run) -> Option<Warning> {
    let moved: Vec<_> = run
        .partitions
        .iter()
        .filter(|row| row.outcome == PartitionOutcome::Moved)
        .map(|row| row.id())
        .collect();
    (!moved.is_empty()).then(|| {
        let who = text::named("partition", moved);
        Warning::new(
            WarningCode::LeaderMoved,
            format!("the leader of {who} moved; each broker has its own row"),
        )
    })
}

/// The brokers that `pick` chooses, by name; `None` if there are none.
fn brokers(run: &Run, pick: impl Fn(&BrokerRow) -> bool) -> Option<String> {
    let ids: Vec<_> = run.brokers.iter().filter(|row| pick(row)).map(|row| row.broker.id).collect();
    (!ids.is_empty()).then(|| text::named("broker", ids))
}

fn reconnected(run: &Run) -> Option<Warning> {
    let who = brokers(run, |row| row.waits.connections > run.settings.options.concurrency)?;
    Some(Warning::new(
        WarningCode::Reconnected,
        format!("the connection to {who} broke and was opened again"),
    ))
}

fn throttled(run: &Run) -> Option<Warning> {
    let who = brokers(run, |row| row.waits.throttled_s > 0.0)?;
    let seconds = figure(run.brokers.iter().map(|row| row.waits.throttled_s).sum());
    Some(Warning::new(
        WarningCode::Throttled,
        format!(
            "a quota on {who} held the reading back for {seconds} s; that time lowers the rates and is in no fetch time"
        ),
    ))
}

fn client_cpu(run: &Run) -> Option<Warning> {
    let elapsed = run.totals.elapsed_s.filter(|&s| s >= SHORTEST_S)?;
    let cores = f64::from(run.host.cores.max(1));
    let remedy = match (run.settings.options.engine, run.settings.options.decode) {
        (Engine::Client, _) => "--engine wire shows what the brokers can deliver",
        (Engine::Wire, true) => "without --decode it shows what the brokers can deliver",
        (Engine::Wire, false) => "measure from a larger host, or from several",
    };
    let cause = if run.host.cpu_s / elapsed >= 0.85 * cores {
        let used = figure((run.host.cpu_s / elapsed).min(cores));
        format!(
            "fetchscope used {used} of this host's {cores} cores, which limits the rates and can lengthen fetch times"
        )
    } else {
        let sum = |part: fn(&BrokerRow) -> f64| run.brokers.iter().map(part).sum::<f64>();
        let tool_s = sum(|row| row.waits.tool_s);
        let others_s = sum(|row| {
            row.fetch_ms.above(0.0).1 / 1000.0 + row.waits.throttled_s + row.waits.empty_s
        });
        let share = Some(tool_s / (tool_s + others_s)).filter(|&share| share >= 0.5)?;
        format!(
            "fetchscope spent {:.0}% of the time between fetches, so its own work limits the rates",
            100.0 * share
        )
    };
    Some(Warning::new(WarningCode::ClientCpu, format!("{cause}; {remedy}")))
}

fn behind_rate(run: &Run) -> Option<Warning> {
    let asked = run.settings.options.rate? as f64 / crate::model::MIB;
    let who =
        brokers(run, |row| row.fetch_ms.count() >= 5 && row.volume.mib_per_s < Some(0.9 * asked))?;
    let message = format!(
        "{who} fell behind the {} MiB/s asked for, so fetches queued; their times grow with the \
         length of the run, and those still queued at its end are in no figure",
        figure(asked)
    );
    Some(Warning::new(WarningCode::BehindRate, message))
}

fn together(run: &Run) -> Option<Warning> {
    run.settings
        .options
        .single_consumer
        .then(|| Warning::new(WarningCode::PerBrokerOnly, PER_BROKER_ONLY))
}

fn busy_host(run: &Run) -> Option<Warning> {
    let stolen = 100.0 * run.host.stolen_share.filter(|_| run.host.is_robbed())?;
    let message = format!(
        "the hypervisor kept this host's cores from it for {stolen:.0}% of the time, which \
         lengthens all fetch times; measure from a host with cores of its own"
    );
    Some(Warning::new(WarningCode::BusyHost, message))
}

fn uncovered(run: &Run) -> Option<Warning> {
    let uncovered = Some(&run.probes.as_ref()?.uncovered).filter(|ids| !ids.is_empty())?;
    let message = format!(
        "could not cover {}: no chosen partition with readable records has a replica there",
        text::named("broker", uncovered)
    );
    Some(Warning::new(WarningCode::Uncovered, message))
}

fn over_cap(run: &Run) -> Option<Warning> {
    let allowed = run.probes.as_ref().map(|probes| probes.max_rate as f64 * probes.elapsed_s)?;
    let who =
        brokers(run, |row| row.volume.wire_bytes.is_some_and(|bytes| bytes as f64 > allowed))?;
    Some(Warning::new(
        WarningCode::OverCap,
        format!("{who} sent more than --max-rate allows, since a batch always comes whole"),
    ))
}

fn weaker_evidence(run: &Run) -> Option<Warning> {
    let probes = run.probes.as_ref().filter(|probes| probes.compares_leaders())?;
    let why = match probes.followers_refused {
        true => "the brokers refuse reads from followers",
        false => "each partition could be read from one replica only",
    };
    let message = format!("{why}, so leaders are compared on different data: weaker evidence");
    Some(Warning::new(WarningCode::WeakerEvidence, message))
}

fn shared_limit(run: &Run) -> Option<Warning> {
    let elapsed = run.totals.elapsed_s.filter(|&s| s >= SHORTEST_S)?;
    let remedy = "measure one broker at a time with --brokers";
    if let Some(link) = &run.host.link {
        let used = link.received_bytes as f64 * 8.0 / 1e6 / elapsed / link.speed_mbit as f64;
        if used >= 0.8 {
            let (name, speed) = (&link.name, link.speed_mbit);
            let message = format!(
                "this host's {name} ({speed} Mbit/s) was full, so the rates are its limit; {remedy}"
            );
            return Some(Warning::new(WarningCode::SharedLimit, message));
        }
    }
    // Independent brokers add up. If one alone reads as fast as all together, they share a limit.
    let windows = run.brokers.iter().map(|row| row.series.windows.len()).max()?;
    let busy = |row: &BrokerRow, at: usize| {
        let around = row.series.windows.get(at.checked_sub(1)?..at + 2)?;
        around.iter().all(|w| w.wire_bytes > 0).then_some(around[1].wire_bytes as f64)
    };
    let mean = |values: &[f64]| {
        (values.len() >= 3).then(|| values.iter().sum::<f64>() / values.len() as f64)
    };
    let speeds_up_alone = |row: &BrokerRow| {
        let (mut alone, mut together) = (Vec::new(), Vec::new());
        for at in 0..windows {
            let others = run
                .brokers
                .iter()
                .filter(|other| busy(other, at).is_some())
                .count()
                .saturating_sub(1);
            if others == 0 { &mut alone } else { &mut together }.extend(busy(row, at));
        }
        mean(&alone).zip(mean(&together)).is_some_and(|(alone, together)| alone >= 1.8 * together)
    };
    let who = brokers(run, speeds_up_alone)?;
    Some(Warning::new(
        WarningCode::SharedLimit,
        format!(
            "{who} read much faster once the others had finished, so the lanes share a limit such as this host's link or CPU; {remedy}"
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Link;
    use crate::model::testing::Shape;
    use crate::model::testing::perf_run;

    fn healthy() -> Run {
        perf_run(&[Shape::steady(2.0), Shape::steady(2.0), Shape::steady(2.0)])
    }

    fn codes(run: &Run) -> Vec<WarningCode> {
        warnings(run).iter().map(|warning| warning.code).collect()
    }

    #[test]
    fn a_good_run_has_no_warnings() {
        assert_eq!(codes(&healthy()), []);
    }

    #[test]
    fn a_busy_tool_says_so() {
        let mut run = healthy();
        run.host.cpu_s = run.totals.elapsed_s.unwrap() * f64::from(run.host.cores);
        assert_eq!(codes(&run), [WarningCode::ClientCpu]);
        let mut run = healthy();
        run.brokers.iter_mut().for_each(|row| row.waits.tool_s = 2.0 * row.active_s);
        assert_eq!(codes(&run), [WarningCode::ClientCpu]);
    }

    #[test]
    fn a_full_interface_is_named() {
        let mut run = healthy();
        let received_bytes = (120e6 * run.totals.elapsed_s.unwrap()) as u64;
        run.host.link = Some(Link { name: "eth0".into(), speed_mbit: 1000, received_bytes });
        assert!(warnings(&run)[0].message.contains("eth0 (1000 Mbit/s) was full"));
    }

    #[test]
    fn a_broker_that_speeds_up_alone_shows_a_shared_limit() {
        let short = || Shape { fetches: 500, ..Shape::steady(3.0) };
        let long = Shape { fetches: 2000, time: |i, _| if i < 500 { 3.0 } else { 1.0 }, ..short() };
        assert_eq!(codes(&perf_run(&[short(), short(), long])), [WarningCode::SharedLimit]);
    }
}
