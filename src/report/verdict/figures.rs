//! The words for subjects and for the figures of evidence.

use crate::model::text::{self, figure};
use crate::model::{Excess, Figure, NetworkPath, Shift, Subject};

pub fn subject(subject: &Subject) -> String {
    match subject {
        Subject::Broker(id) => format!("broker {id}"),
        Subject::Partition(id) => format!("partition {id}"),
        Subject::Path(NetworkPath { client, broker: None }) => format!("client {client}"),
        Subject::Path(NetworkPath { client, broker: Some(id) }) => {
            format!("the path between {client} and broker {id}")
        }
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// The figure against its baseline, without its statistics.
pub fn short(measured: &Figure) -> String {
    match measured {
        Figure::Shift(shift) => {
            format!("{} {} against {}", shift.metric, shift.ours, shift.baseline)
        }
        Figure::Excess(excess) => events(excess),
        Figure::Count { name, count, total } => format!("{name}: {count} of {total}"),
        Figure::ReorderedPackets { ours, baseline } => {
            format!("{ours:.0} packets out of order in a read against {baseline:.0}")
        }
        Figure::NoResponse(problem) => {
            problem.clone().unwrap_or("no response at the end of the run".into())
        }
        Figure::FetchError(error) => error.clone(),
        Figure::NotLive => "not among the live brokers".into(),
        Figure::Throttled(time) => format!("throttled for {time}"),
    }
}

/// The figure with its interval and its persistence.
pub fn long(measured: &Figure) -> String {
    let mut parts = vec![short(measured)];
    if let Figure::Shift(Shift { interval, persistence, .. }) = measured {
        parts.extend(
            interval.map(|[low, high]| {
                format!("95% interval {} to {} times", figure(low), figure(high))
            }),
        );
        parts.extend(
            persistence.map(|p| {
                format!("slow in {} of {}", p.slow, text::counted(p.total as u64, p.part))
            }),
        );
    }
    parts.join("; ")
}

fn events(excess: &Excess) -> String {
    let count = text::counted(excess.count, excess.event);
    let own = match excess.waits {
        Some(waits) => format!(
            "{count} of about {}, which took {} of its time",
            waits.mean,
            percent(waits.time_share)
        ),
        None => format!("{count} in {}", text::counted(excess.requests, "read")),
    };
    format!("{own}, against {:.0} at its peers' rate", excess.expected)
}
