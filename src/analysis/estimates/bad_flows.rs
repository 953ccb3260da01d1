//! Finds those of one broker's fresh connections that failed, or fared far worse than its others.

use super::source_ports;
use crate::analysis::outcome::Margin;
use crate::analysis::thresholds::{BEYOND_NOISE, MIN_PAUSE};
use crate::model::{BadFlows, Direction, Flow, FlowTrouble, LatePing, Millis, Seconds, quantile};

/// How far above the broker's better connections one's fastest ping must be.
const LATE_FLOW: Margin = Margin::new(2.0, 5.0);
/// The same for the kernel's round trip, which holds no JVM's noise.
const LONGER_PATH: Margin = Margin::new(1.5, 1.5);
/// A lost SYN is sent again after a second.
const SLOW_HANDSHAKE: Millis = Millis(900.0);

/// How long a flow may take that is held up at no step.
const FLOW_LENGTH: Seconds = Seconds(0.1);

/// One entry for each kind of trouble, in the same order for every broker.
pub fn count(flows: &[&Flow], late_pings: &[LatePing]) -> Vec<BadFlows> {
    // While a broker pauses, all its connections wait.
    let pauses =
        || late_pings.iter().filter(|late| !late.control_responded && late.ms >= MIN_PAUSE);
    let is_in_pause = |flow: &Flow| {
        pauses().any(|pause| {
            pause.at_s < flow.at_s + FLOW_LENGTH && flow.at_s < pause.at_s + pause.ms.seconds()
        })
    };
    let flows: Vec<_> = flows.iter().copied().filter(|flow| !is_in_pause(flow)).collect();
    let better = |time: &dyn Fn(&Flow) -> Option<Millis>| {
        quantile(Flow::on_fresh_ports(flows.iter().copied()).filter_map(time), 0.25)
    };
    let ping = better(&|flow| flow.ping);
    let rtt = better(&|flow| flow.rtt);
    let transfers = Direction::BOTH.map(|way| (way, better(&|flow| flow.transfer(way))));
    // Whether a flow has the trouble, and by how much it is slower; `None` if it cannot tell.
    let has = |trouble: FlowTrouble, flow: &Flow| -> Option<(bool, Option<Millis>)> {
        match trouble {
            FlowTrouble::Failed => Some((flow.problem.is_some(), None)),
            FlowTrouble::SlowHandshake => {
                flow.setup.tcp.map(|time| (time >= SLOW_HANDSHAKE, Some(time)))
            }
            FlowTrouble::Late => {
                worst([(LATE_FLOW, flow.ping, ping), (LONGER_PATH, flow.rtt, rtt)])
            }
            FlowTrouble::SlowTransfer => {
                worst(transfers.map(|(way, better)| (BEYOND_NOISE, flow.transfer(way), better)))
            }
        }
    };
    let of_kind = |trouble| {
        let told = || flows.iter().filter_map(|&flow| Some((flow, has(trouble, flow)?)));
        let bad: Vec<_> = told().filter(|(_, (is_bad, _))| *is_bad).collect();
        let is_bad = |flow: &Flow| Some(has(trouble, flow)?.0);
        BadFlows {
            trouble,
            count: bad.len() as u64,
            total: told().count() as u64,
            extra_time: quantile(bad.iter().filter_map(|(_, (_, extra))| *extra), 0.5),
            at_s: bad.iter().map(|(flow, _)| flow.at_s).collect(),
            source_ports: source_ports::of_trouble(&flows, is_bad),
            is_always_on_a_port: source_ports::has_it_on_every_try(&flows, is_bad),
        }
    };
    [FlowTrouble::Failed, FlowTrouble::SlowHandshake, FlowTrouble::Late, FlowTrouble::SlowTransfer]
        .map(of_kind)
        .into()
}

/// Whether either of a flow's times is a margin above that of the better flows, and by how much.
fn worst(times: [(Margin, Option<Millis>, Option<Millis>); 2]) -> Option<(bool, Option<Millis>)> {
    let judge = |(margin, own, better): (Margin, Option<Millis>, Option<Millis>)| {
        Some((margin.is_reached(own?, better?), Some(own? - better?)))
    };
    times.into_iter().filter_map(judge).max_by_key(|&(is_slow, _)| is_slow)
}
