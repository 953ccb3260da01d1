//! Runs a capacity step: a search on each broker in turn, and then each against its peers.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::analysis::capacity;
use crate::cli::judge::judged;
use crate::cli::progress::LiveView;
use crate::kafka::cluster::Cluster;
use crate::measure::perf::{self, Plan, RunOptions, Session};
use crate::model::error::Result;
use crate::model::{BrokerId, Capacity, CapacityTrial, FetchOptions, MibPerSec};
use crate::report;
use crate::system::clock::Instant;

pub struct Search<'a> {
    pub plan: &'a Plan,
    pub options: FetchOptions,
    pub budget: Duration,
    pub max_rate: Option<u64>,
}

pub fn leaders(plan: &Plan) -> BTreeSet<BrokerId> {
    plan.ranges.iter().filter_map(|range| range.leader).collect()
}

impl Search<'_> {
    /// After a failure, `found` holds the brokers before it.
    pub fn run(&self, cluster: &mut Cluster, found: &mut Vec<Capacity>) -> Result<()> {
        let max_rate = self.max_rate.map(MibPerSec::from_bytes_per_s);
        for broker in leaders(self.plan) {
            let trials = self.trials(cluster, broker);
            let (own, reason) = capacity::search(broker, self.budget.into(), max_rate, trials)?;
            found.push(Capacity { why: report::capacity::why(reason), ..own });
        }
        for index in 0..found.len() {
            let peer = capacity::typical_peer(found, found[index].broker).cloned();
            let own = &mut found[index];
            let Some(peer) = peer.filter(|peer| capacity::is_far_below(&own.trials[0], peer))
            else {
                continue;
            };
            // One bad moment names no broker.
            let again = self.trials(cluster, own.broker)(max_rate)?;
            if capacity::is_far_below(&again, &peer) {
                own.peers_mib_per_s = peer.mib_per_s;
                if let Some(reason) = capacity::late_responses(own, &peer) {
                    own.limit = reason.limit();
                    own.why = report::capacity::why(reason);
                }
            }
            own.trials.push(again);
        }
        Ok(())
    }

    /// Measures one broker at one rate after another, on the same connections.
    fn trials<'c>(
        &self,
        cluster: &'c mut Cluster,
        broker: BrokerId,
    ) -> impl FnMut(Option<MibPerSec>) -> Result<CapacityTrial> + use<'c> {
        let mut plan = self.plan.clone();
        plan.ranges.retain(|range| range.leader == Some(broker));
        let mut options = self.options;
        let stop = cluster.stop().clone();
        let mut session = Session::new(cluster, &options);
        move |target| {
            options.rate = target.map(|rate| rate.bytes_per_s().max(1));
            let run_options = RunOptions::default();
            let view = LiveView::default();
            let run = judged(perf::read(
                &mut session,
                &plan,
                &options,
                &run_options,
                Instant::now(),
                &view,
            )?);
            options.warmup_s = None;
            stop.sleep(Duration::ZERO).map(|()| capacity::trial(&run, broker, target))
        }
    }
}
