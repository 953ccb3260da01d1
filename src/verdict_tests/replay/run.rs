//! Scores one run of `diagnose` or `perf`.

use lab::trial::{Injected, Trial};

use super::Replayed;
use crate::model::{Cause, CheckOutcome, Direction, Finding, MIB, Run, Subject, name};
use crate::report::verdict::figures;

pub fn replay(trial: &Trial, injected: Option<&Injected>, run: &Run) -> Replayed {
    let score = score(trial, run, injected);
    let named = run.verdict.findings.first().and_then(|finding| finding.loss_rate);
    let loss = named.zip(injected.and_then(|it| it.loss_rate)).map(|(named, real)| named / real);
    let took = run.probes.as_ref().map(|probes| (probes.elapsed_s + run.totals.setup_s).0);
    let rate = injected.filter(|_| score == "right").and_then(|injected| {
        let named = run.brokers.iter().find(|row| row.broker.id.0 == injected.broker)?.breakdown;
        let rate = match &*trial.kind {
            "slower-disk" => named.disk_mib_per_s,
            "slower-link" => named.link_mib_per_s,
            _ => None,
        };
        Some(rate?.0 * MIB / injected.bytes_per_s?)
    });
    let figures = [
        ("Named over injected loss rates", loss),
        ("Named over injected rates of disks and links", rate),
        ("Seconds of a diagnosis", took),
    ];
    let figures = figures.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Replayed {
        line: format!("{score}: {}", in_brief(run)),
        scores: vec![(format!("{}, {}", trial.series, trial.kind), score)],
        figures: figures.chain(disks(trial, run)).collect(),
    }
}

/// The shown rate of each disk, over that which it really gave.
fn disks(trial: &Trial, run: &Run) -> impl Iterator<Item = (&'static str, f64)> {
    run.brokers.iter().filter_map(move |row| {
        let set = &trial.conditions["production"]["brokers"][row.broker.id.0 as usize - 1];
        let given = set["given_bytes_per_s"].as_f64()?;
        Some(("Shown over given rates of all disks", row.breakdown.disk_mib_per_s?.0 * MIB / given))
    })
}

/// The status, the findings, the checks that stand out, and how many were clear.
pub fn in_brief(Run { verdict, .. }: &Run) -> String {
    let mut parts = vec![name(verdict.status)];
    parts.extend(verdict.findings.iter().map(|finding| {
        format!("{} {}", figures::subject(&finding.subject().unwrap()), finding.cause)
    }));
    let with = |outcome| verdict.checks.iter().filter(move |check| check.outcome == outcome);
    for outcome in [CheckOutcome::Proven, CheckOutcome::Doubtful] {
        let checks = Vec::from_iter(with(outcome).map(|it| format!("{}:{}", it.broker, it.check)));
        parts.extend(
            (!checks.is_empty()).then(|| format!("{} {}", name(outcome), checks.join(" "))),
        );
    }
    let clear = with(CheckOutcome::Clear).count();
    parts.push(format!("{} doubts, {clear} clear", verdict.doubts.len()));
    parts.join("; ")
}

/// `right`, or else the status, or what is wrong with the finding.
fn score(trial: &Trial, run: &Run, injected: Option<&Injected>) -> String {
    // A broker that is slower for its load hides no other's fault, and is accused of none.
    let is_busiest = |finding: &Finding| {
        let brokers = trial.conditions["production"]["brokers"].as_array().into_iter().flatten();
        let rate = |broker: &serde_json::Value| broker["writes_per_s"].as_f64().unwrap();
        let busiest = brokers.max_by(|a, b| rate(a).total_cmp(&rate(b))).map(|it| &it["id"]);
        let id = finding.broker.map(|id| id.0);
        [busiest, Some(&trial.conditions["busy_broker"])]
            .iter()
            .flatten()
            .any(|it| it.as_i64() == id.map(Into::into))
    };
    let (loads, findings): (Vec<_>, Vec<_>) = (run.verdict.findings.iter())
        .partition(|finding| finding.cause == Cause::LOAD && is_busiest(finding));
    match (&findings[..], injected) {
        ([], _) if !loads.is_empty() => "load".into(),
        ([], _) => name(run.verdict.status),
        ([finding], Some(injected)) => match finding.subject().unwrap() {
            Subject::Broker(id) if id.0 != injected.broker => "FALSE ACCUSATION".into(),
            // `perf` leaves the cause to `diagnose`.
            Subject::Broker(_) if !run.is_diagnosis() => "right".into(),
            Subject::Broker(_) if finding.cause.to_string() != injected.cause => {
                format!("wrongly {}", finding.cause)
            }
            Subject::Broker(_) => wrong_detail(finding, injected)
                .map_or("right".into(), |key| format!("right but for {key}")),
            Subject::Link(link) if link.ends().iter().any(|id| id.0 == injected.broker) => {
                "one of its links".into()
            }
            _ => "FALSE ACCUSATION".into(),
        },
        _ => "FALSE ACCUSATION".into(),
    }
}

/// The first key of the finding that does not fit.
fn wrong_detail(finding: &Finding, injected: &Injected) -> Option<&'static str> {
    let direction = injected.direction.map(|way| match way {
        lab::Direction::ToBroker => Direction::ToBroker,
        lab::Direction::FromBroker => Direction::FromBroker,
    });
    let has_its_ports = match (injected.link, &finding.source_ports) {
        (Some(link), Some(ports)) => ports.iter().all(|&port| link.carries(port)),
        (link, ports) => link.is_none() && ports.is_none(),
    };
    let is_near = |real| finding.loss_rate.is_some_and(|rate| (0.5..=2.0).contains(&(rate / real)));
    let largest_packet = finding.largest_packet.map(|bytes| bytes as usize);
    let fits = [
        ("log_dir", finding.log_dir == injected.log_dir),
        ("direction", direction.is_none() || finding.direction == direction),
        ("source_ports", has_its_ports),
        ("loss_rate", injected.loss_rate.is_none_or(is_near)),
        ("largest_packet", largest_packet == injected.largest_packet),
    ];
    fits.into_iter().find(|(_, fits)| !fits).map(|(key, _)| key)
}
