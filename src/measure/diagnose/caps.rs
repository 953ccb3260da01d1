//! Lowers an experiment's caps to what the service, the brokers' settings and the quotas leave to it.

use std::collections::{BTreeMap, BTreeSet};

use super::limiter::{self, Limiter, Stated};
use super::{Budget, DEFAULT_CONNECT_RATE, LOOKUP_TIMEOUT};
use crate::kafka::cluster::{Cluster, Introduction, Quotas};
use crate::kafka::protocol::source_addresses;
use crate::model::{BrokerId, Service};

pub struct Caps {
    pub max_rate: u64,
    pub connect_rate: u32,
    /// Where its limits have lowered a default.
    pub service: Option<Service>,
}

impl Caps {
    /// Also tells the `limiter` that a diagnosis begins. The user's caps go before a service's
    /// defaults, but not before a limit that the cluster states or that was met.
    pub fn within_limits(
        cluster: &mut Cluster,
        brokers: &BTreeSet<BrokerId>,
        told: &BTreeMap<BrokerId, Introduction>,
        budget: Budget,
        limiter: &Limiter,
    ) -> Self {
        let service = limiter::recognise(cluster.settings(), cluster.topology());
        let connect_rate = budget
            .connect_rate
            .or(service.map(|service| limiter::default_connect_rate(service, brokers.len())))
            .unwrap_or(DEFAULT_CONNECT_RATE);
        let of_service = service.and_then(|it| limiter::default_read_rate(it, brokers.len()));
        let default_rate = of_service.unwrap_or(u64::MAX).min(budget.default_rate);
        // Both take the same right, and a broker logs each refusal.
        let quotas = match told.values().any(|it| !it.settings.is_empty()) {
            true => cluster.with_timeout(LOOKUP_TIMEOUT, Cluster::quotas),
            false => Quotas::default(),
        };
        limiter.producers().begin();
        let own = Vec::from_iter(source_addresses());
        let mut max_rate = budget.max_rate.unwrap_or(default_rate);
        let stated_by = |told: &Introduction| Stated::new(&told.settings, quotas, &own);
        // For a broker whose response has not come through, as behind an MTU black hole.
        let of_peers = told.values().map(stated_by).reduce(Stated::stricter);
        let of_peers = of_peers.unwrap_or_else(|| stated_by(&Introduction::default()));
        for &id in brokers {
            let mut stated = told.get(&id).map_or(of_peers, stated_by);
            // A spare connection would cost a service's rate more than it shows of its count.
            stated.connections = stated.connections.or(service.map(|_| f64::INFINITY));
            let of_broker = limiter.of(id);
            of_broker.begin(connect_rate, stated);
            if budget.connect_rate.is_none() && service.is_none() {
                of_broker.ramp_up();
            }
            max_rate = of_broker.read_rate().map_or(max_rate, |rate| max_rate.min(rate as u64));
        }
        let is_lowered =
            budget.connect_rate.is_none() || budget.max_rate.is_none() && of_service.is_some();
        Self { max_rate, connect_rate, service: service.filter(|_| is_lowered) }
    }
}
