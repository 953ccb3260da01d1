//! Verdicts on made-up brokers that differ in distance, cache, load and settings.

mod disks;
mod distance;
mod links;
mod load;
mod perf;

use super::diagnose::{Extra, late, run};
use super::network::{probes, with_flows};
use crate::model::testing::{Shape, perf_run};
use crate::model::{Millis, Profile, Run, TcpFigures};

fn at(rtts: [f64; 3]) -> Run {
    let mut run = with_flows(|flow| flow.rtt = Some(Millis(rtts[flow.broker.0 as usize - 1])));
    run.host.name = Some("app-7".into());
    run
}

fn with_disks(ms: [f64; 3]) -> Run {
    run(3, 3, 0, 1, |id| Extra { disk: ms[id as usize - 1], ..late(0.0) })
}

/// One pass over each partition, with these round trips and fetch times.
fn read(rtts: [f64; 3], ms: [f64; 3]) -> Run {
    let mut run = perf_run(&ms.map(Shape::steady));
    run.partitions.iter_mut().for_each(|row| row.end_offset = Some(1000));
    for (row, rtt) in run.brokers.iter_mut().zip(rtts) {
        row.tcp = Some(TcpFigures {
            fetches: 1000,
            reordered_fetches: 0,
            packets: 700_000,
            out_of_order: 0,
            rtt_ms: Millis(rtt),
            receive_window: Some(3 << 20),
        });
    }
    run
}

/// Broker 2 has that profile, and its peers this one.
fn with_profiles(run: &mut Run, ours: Profile, theirs: Profile) {
    for stats in &mut probes(run).broker_stats {
        stats.profile = Some(if stats.broker.0 == 2 { ours.clone() } else { theirs.clone() });
    }
}

fn send_buffer(bytes: &str) -> Profile {
    let settings = [("socket.send.buffer.bytes".into(), bytes.into())].into();
    Profile { settings, ..Profile::default() }
}
