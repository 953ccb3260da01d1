//! Gives each broker of a run the parts of its typical fetch.

use super::baselines::{Leaders, Replicas};
use super::estimates::breakdown;
use super::host;
use crate::model::{Breakdown, BrokerId, BrokerRow, Cause, FetchLimit, Run};

/// One for each of the run's brokers, in their order. The run has its verdict.
pub fn of_run(run: &Run) -> Vec<Breakdown> {
    // The later diagnosis has more and larger reads.
    let diagnoses = run.close_look.as_deref().into_iter().chain([run]);
    let diagnoses =
        Vec::from_iter(diagnoses.filter_map(|run| Some(Replicas::new(run, run.probes.as_ref()?))));
    let probed = |id: BrokerId| {
        diagnoses.iter().flat_map(|it| &it.probed_brokers).find(|probed| probed.id() == id)
    };
    let split: Vec<_> = match run.probes {
        Some(_) => {
            // Bars compare best at one size, and a slow disk keeps the reads small.
            let own_size = |row: &BrokerRow| breakdown::typical_size(probed(row.broker.id)?);
            let shared_size = run.brokers.iter().filter_map(own_size).reduce(f64::min);
            let of_row = |row: &BrokerRow| {
                let at = |size| breakdown::of_replica(probed(row.broker.id)?, size);
                shared_size.and_then(at).or_else(|| at(own_size(row)?))
            };
            run.brokers.iter().map(of_row).collect()
        }
        None => {
            let leaders = Leaders::new(run).leaders;
            leaders
                .iter()
                .map(|it| breakdown::of_leader(it, it.may_be_cold(run), probed(it.id())))
                .collect()
        }
    };
    let with_limit = |(row, split): (&BrokerRow, Option<Breakdown>)| {
        let split = split.unwrap_or_default();
        let is_throttled = run.verdict.findings.iter().any(|finding| {
            finding.broker == Some(row.broker.id) && finding.cause == Cause::THROTTLED
        });
        let is_client =
            run.probes.is_none() && (host::is_cpu_bound(run) || host::full_link(run).is_some());
        let limit =
            is_throttled.then_some(FetchLimit::Quota).or(is_client.then_some(FetchLimit::Client));
        Breakdown { limit: limit.or(split.limit), ..split }
    };
    run.brokers.iter().zip(split).map(with_limit).collect()
}
