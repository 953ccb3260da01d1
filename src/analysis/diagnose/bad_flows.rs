//! Finds those of one broker's fresh connections that failed, or fared far worse than its others.

use super::source_ports;
use crate::analysis::thresholds::{LATE_FLOW, MIN_PAUSE, SLOW_FLOW_TRANSFER, SLOW_HANDSHAKE};
use crate::model::{BadFlows, Direction, Flow, FlowTrouble, LatePing, Millis, Seconds, quantile};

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
        quantile(flows.iter().filter_map(|flow| time(flow)), 0.25)
    };
    let ping = better(&|flow| flow.ping);
    let transfers = Direction::BOTH.map(|way| (way, better(&|flow| flow.transfer(way))));
    // Whether a flow has the trouble, and by how much it is slower; `None` if it cannot tell.
    let has = |trouble: FlowTrouble, flow: &Flow| -> Option<(bool, Option<Millis>)> {
        match trouble {
            FlowTrouble::Failed => Some((flow.problem.is_some(), None)),
            FlowTrouble::SlowHandshake => {
                flow.setup.tcp.map(|time| (time >= SLOW_HANDSHAKE, Some(time)))
            }
            FlowTrouble::Late => flow
                .ping
                .zip(ping)
                .map(|(own, better)| (LATE_FLOW.is_reached(own, better), Some(own - better))),
            FlowTrouble::SlowTransfer => transfers
                .iter()
                .filter_map(|&(way, better)| flow.transfer(way).zip(better))
                .map(|(own, better)| {
                    (SLOW_FLOW_TRANSFER.is_reached(own, better), Some(own - better))
                })
                .max_by_key(|&(is_slow, _)| is_slow),
        }
    };
    let of_kind = |trouble| {
        let told = || flows.iter().filter_map(|&flow| Some((flow, has(trouble, flow)?)));
        let bad: Vec<_> = told().filter(|(_, (is_bad, _))| *is_bad).collect();
        BadFlows {
            trouble,
            count: bad.len() as u64,
            total: told().count() as u64,
            extra_time: quantile(bad.iter().filter_map(|(_, (_, extra))| *extra), 0.5),
            spread: bad
                .first()
                .zip(bad.last())
                .map_or(Seconds::ZERO, |(first, last)| last.0.at_s - first.0.at_s),
            source_ports: source_ports::of_trouble(&flows, |flow| Some(has(trouble, flow)?.0)),
        }
    };
    [FlowTrouble::Failed, FlowTrouble::SlowHandshake, FlowTrouble::Late, FlowTrouble::SlowTransfer]
        .map(of_kind)
        .into()
}
