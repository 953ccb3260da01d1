//! What follows from a broker being named: who is affected, and how to relieve it.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::analysis::leader_move::Brokers;
use crate::kafka::cluster::Cluster;
use crate::measure::lag::{self, LagOptions, Poll};
use crate::model::{BrokerId, Finding, LeaderMove, Run, Warning, WarningCode};
use crate::report::verdict::words;
use crate::{analysis, report};

const TIMEOUT: Duration = Duration::from_secs(2);

/// What the cluster does not tell in time, or not to this user, is left out.
pub fn add(run: &mut Run, cluster: &mut Cluster) {
    let [faulty, unreachable] = [false, true].map(|is_unreachable| {
        let alike = |finding: &&Finding| {
            words::of_cause(&finding.cause).is_some_and(|it| !it.moves_leaders) == is_unreachable
        };
        BTreeSet::from_iter(run.verdict.findings.iter().filter(alike).filter_map(Finding::accused))
    });
    if !faulty.is_empty() {
        run.leader_move = leader_move(cluster, run, &faulty, &unreachable);
        let poll = poll_groups(cluster);
        run.affected_groups = analysis::lag::affected_groups(&poll.groups, &faulty);
        run.warnings.extend(poll.failures.first().map(|why| {
            Warning::new(
                WarningCode::LagUnknown,
                format!("more groups may be affected, since {why}"),
            )
        }));
    }
}

/// By the ISR as it is now.
fn leader_move(
    cluster: &mut Cluster,
    run: &Run,
    faulty: &BTreeSet<BrokerId>,
    unreachable: &BTreeSet<BrokerId>,
) -> Option<LeaderMove> {
    cluster.with_timeout(TIMEOUT, |cluster| cluster.refresh(None)).ok()?;
    let reassigning = cluster.reassignments();
    let brokers = Brokers {
        faulty,
        unreachable,
        listed: &cluster.live_brokers().map(|broker| broker.id).collect(),
    };
    let plan = analysis::leader_move::plan(cluster.topology(), brokers, reassigning.as_ref())?;
    Some(LeaderMove { commands: report::leader_move::commands(&plan, &run.settings), ..plan })
}

fn poll_groups(cluster: &mut Cluster) -> Poll {
    let options = LagOptions {
        named: Vec::new(),
        finds_groups: true,
        pattern: None,
        topics: Vec::new(),
        partitions: None,
        isolation: cluster.settings().options.isolation_level,
        needs_ages: false,
        timeout: TIMEOUT,
    };
    lag::poll(cluster, &options, None).unwrap_or_default()
}
