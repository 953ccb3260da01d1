//! The tables of the fresh connections of `diagnose`.

use crate::model::{
    BrokerRow, Direction, Flow, Millis, MtuTrial, ProbeResults, Run, quantile, reordered_reads,
    text,
};
use crate::report::page::{Grid, Page, optional, or_missing};
use crate::report::perf::is_accused;

pub fn tables(page: &mut Page, run: &Run, probes: &ProbeResults, brokers: &[&BrokerRow]) {
    let mut setup = Grid::new(
        &[
            "broker",
            "opened",
            "failed",
            "DNS",
            "TCP connect",
            "TLS",
            "first request",
            "login",
            "ping",
            "kernel round trip",
        ],
        0..0,
    )
    .dropping(&["DNS", "first request", "login", "TLS"]);
    let mut transfers = Grid::new(
        &[
            "broker",
            "read ms",
            "out of order",
            "upload ms",
            "packets sent",
            "lost",
            "MTU",
            "window KiB",
        ],
        0..0,
    )
    .dropping(&["window KiB", "packets sent"]);
    for &row in brokers {
        let id = row.broker.id;
        let flows: Vec<_> = probes.flows.iter().filter(|flow| flow.broker == id).collect();
        if flows.is_empty() {
            continue;
        }
        let median = |of: fn(&Flow) -> Option<Millis>| {
            optional(quantile(Flow::on_fresh_ports(flows.iter().copied()).filter_map(of), 0.5))
        };
        let cells = [
            id.to_string(),
            flows.len().to_string(),
            flows.iter().filter(|flow| flow.problem.is_some()).count().to_string(),
            median(|flow| flow.setup.dns),
            median(|flow| flow.setup.tcp),
            median(|flow| flow.setup.tls),
            median(|flow| flow.setup.first_request),
            median(|flow| flow.setup.login),
            median(|flow| flow.ping),
            median(|flow| flow.rtt),
        ];
        setup.row(is_accused(run, row), cells);

        let gaps = reordered_reads(flows.iter().flat_map(|flow| flow.reads()));
        let sent = flows
            .iter()
            .flat_map(|flow| flow.sent_packets())
            .map(|sent| [sent.sent, sent.lost()].map(u64::from))
            .reduce(|a, b| [a[0] + b[0], a[1] + b[1]]);
        let trials: Vec<_> = probes.mtu_trials.iter().filter(|trial| trial.broker == id).collect();
        let window = quantile(flows.iter().filter_map(|flow| flow.broker_window), 0.5);
        let cells = [
            id.to_string(),
            median(|flow| flow.transfer(Direction::FromBroker)),
            or_missing(gaps.map(|(with_gap, reads)| format!("in {with_gap} of {reads}"))),
            median(Flow::upload_time),
            or_missing(sent.map(|[sent, _]| text::count(sent))),
            or_missing(sent.map(|[_, lost]| text::count(lost))),
            or_missing(MtuTrial::path_mtu(&trials).map(|bytes| bytes.to_string())),
            or_missing(window.map(|bytes| (bytes >> 10).to_string())),
        ];
        transfers.row(is_accused(run, row), cells);
    }
    page.table("New connections (medians in ms)", setup);
    page.table("Reads and uploads on those new connections", transfers);
}
