//! Loads the replication links of a new broker, one at a time.

use std::collections::BTreeMap;

use super::trials::Trials;
use super::writes::LoadStep;
use crate::analysis::acceptance::is_slow;
use crate::analysis::load::search::ends_search;
use crate::cli::console;
use crate::kafka::cluster::Cluster;
use crate::measure::load::{Load, Scratch, ScratchSpace, Shape};
use crate::model::error::{Error, Result};
use crate::model::{Acceptance, BrokerId, LinkTrial, ReplicationLink, Warning, Workload};

/// No broker gets more than it has carried alone. After a failure, `tested` holds the links before it.
pub fn measure(
    cluster: &mut Cluster,
    space: &mut ScratchSpace,
    step: &LoadStep,
    tested: &mut Acceptance,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let all = [&tested.own].into_iter().chain(&tested.peers);
    let carried = all.filter_map(|it| Some((it.broker(), it.capacity.best()?.target_mib_per_s)));
    let carried = BTreeMap::from_iter(carried);
    let new = tested.own.broker();
    let peers = Vec::from_iter(carried.keys().copied().filter(|&id| id != new));
    if peers.is_empty() || !carried.contains_key(&new) {
        return Ok(());
    }
    // Each link of the new broker, and the same with another peer in its place.
    let mut pairs = Vec::new();
    for (&peer, &next) in peers.iter().zip(peers.iter().cycle().skip(1)) {
        let other = (next != peer).then_some(next);
        pairs.push(([new, peer], other.map(|other| [other, peer])));
        pairs.push(([peer, new], other.map(|other| [peer, other])));
    }
    let links = Vec::from_iter(pairs.iter().flat_map(|&(own, other)| [Some(own), other]).flatten());
    let producers = step.workload.producers as usize;
    let layout = Vec::from_iter(links.iter().flat_map(|link| vec![link.to_vec(); producers]));
    console::note(&format!("Broker {new} with each peer"));
    let workload = Workload { readers: 0, replicas: 2, ..step.workload };
    let try_link = |cluster: &mut Cluster,
                    scratch: &mut Scratch,
                    link @ [leader, follower]: [BrokerId; 2]| {
        let first =
            (links.iter().position(|&it| it == link).expect("it is listed") * producers) as i32;
        let load = &mut Load::open(cluster, scratch, first..first + producers as i32, workload)?;
        let mut runner = Trials { cluster, scratch, load, step };
        let mut trials = Vec::new();
        let rate = carried[&leader].min(carried[&follower]);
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
    let found = &mut tested.links;
    space.with(cluster, Shape::of(&layout), warnings, |cluster, scratch| {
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
