//! Loads the replication links of a new broker, one at a time.

use super::trials::Trials;
use super::writes::LoadStep;
use crate::analysis::acceptance::is_slow;
use crate::analysis::load::search::ends_search;
use crate::cli::console;
use crate::kafka::cluster::Cluster;
use crate::measure::load::{Load, Scratch, ScratchOptions};
use crate::model::error::{Error, Result};
use crate::model::{BrokerId, LinkTrial, MibPerSec, ReplicationLink, Warning, Workload};

/// The new one is the first of `brokers`. After a failure, `found` holds the links before it.
pub fn measure(
    cluster: &mut Cluster,
    scratch: &ScratchOptions,
    step: &LoadStep,
    brokers: &[BrokerId],
    found: &mut Vec<LinkTrial>,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let [new, peers @ ..] = brokers else { return Ok(()) };
    // Each link of the new broker, and the same with another peer in its place.
    let mut pairs = Vec::new();
    for (&peer, &next) in peers.iter().zip(peers.iter().cycle().skip(1)) {
        let other = (next != peer).then_some(next);
        pairs.push(([*new, peer], other.map(|other| [other, peer])));
        pairs.push(([peer, *new], other.map(|other| [peer, other])));
    }
    let links = Vec::from_iter(pairs.iter().flat_map(|&(own, other)| [Some(own), other]).flatten());
    let producers = step.workload.producers as usize;
    let layout = Vec::from_iter(links.iter().flat_map(|link| vec![link.to_vec(); producers]));
    if layout.is_empty() {
        return Ok(());
    }
    console::note(&format!("Broker {new} with each peer"));
    let rate = MibPerSec::from_bytes_per_s(step.max_rate.expect("an accept step has a cap"));
    let workload = Workload { readers: 0, replicas: 2, ..step.workload };
    let try_link = |cluster: &mut Cluster,
                    scratch: &mut Scratch,
                    link @ [leader, follower]: [BrokerId; 2]| {
        let first =
            (links.iter().position(|&it| it == link).expect("it is listed") * producers) as i32;
        let load = &mut Load::open(cluster, scratch, first..first + producers as i32, workload)?;
        let mut runner = Trials { cluster, scratch, load, step };
        let mut trials = Vec::new();
        runner.add(&mut trials, rate, step.duration, false)?;
        // One bad moment names no link.
        if is_slow(&trials[0]) && !ends_search(&trials[0]) {
            runner.add(&mut trials, rate, step.duration, false)?;
        }
        let trial = trials.pop().filter(|trial| !ends_search(trial));
        Ok::<_, Error>(
            trial.map(|trial| LinkTrial { link: ReplicationLink { leader, follower }, trial }),
        )
    };
    scratch.with(cluster, &layout, warnings, |cluster, scratch| {
        for &(own, other) in &pairs {
            let Some(tried) = try_link(cluster, scratch, own)? else { break };
            let has_ended = is_slow(&tried.trial);
            found.push(tried);
            if has_ended {
                found.extend(other.map(|it| try_link(cluster, scratch, it)).transpose()?.flatten());
                break;
            }
        }
        Ok(())
    })
}
