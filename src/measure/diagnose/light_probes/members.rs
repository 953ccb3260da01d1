//! Follows the brokers that join and leave the cluster.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use super::{LONG_BACKOFF, Shared, Watched, now};
use crate::kafka::cluster::Cluster;
use crate::model::error::{Error, Result};
use crate::model::{Seen, lock};
use crate::system::clock::Instant;

const INTERVAL: Duration = Duration::from_secs(2);
/// A broker that has left is probed for this long, since a pause or a restart looks the same.
const FORGET_AFTER: Duration = Duration::from_secs(300);

/// Ends only with the stop. That the cluster does not respond is left to the pings.
pub fn follow(shared: &Shared) -> Result<Infallible> {
    loop {
        shared.stop.sleep(INTERVAL)?;
        if !lock(&shared.plan).brokers.is_empty()
            && let Err(Error::Login(_)) = follow_until_failure(shared)
        {
            shared.stop.sleep(LONG_BACKOFF)?;
        }
    }
}

fn follow_until_failure(shared: &Shared) -> Result<Infallible> {
    let mut cluster = Cluster::connect(&shared.settings, &shared.stop)?;
    loop {
        update(shared, &cluster);
        shared.stop.sleep(INTERVAL)?;
        cluster.refresh(Some(&[]))?;
    }
}

fn update(shared: &Shared, cluster: &Cluster) {
    let mut live: BTreeMap<_, _> =
        cluster.live_brokers().map(|broker| (broker.id, broker.address.clone())).collect();
    let mut plan = lock(&shared.plan);
    plan.brokers.retain(|&id, watched| {
        match live.remove(&id) {
            Some(address) => {
                watched.address = address;
                if watched.left_at.take().is_some() {
                    shared.send(id, now(), Seen::Joined);
                }
            }
            None if watched.left_at.is_none() => {
                watched.left_at = Some(Instant::now());
                shared.send(id, now(), Seen::Left);
            }
            None => {}
        }
        watched.left_at.is_none_or(|at| at.elapsed() < FORGET_AFTER)
    });
    if plan.has_all_brokers {
        for (id, address) in live {
            plan.brokers.insert(id, Watched { address, target: None, left_at: None });
            shared.send(id, now(), Seen::Joined);
        }
    }
}
