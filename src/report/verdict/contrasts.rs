//! The figures of a finding's evidence as pairs of numbers, which reports draw as bars.

use super::figures;
use crate::model::{
    Assessment, Contrast, Device, Direction, Evidence, Figure, LossPattern, Outcome, RuledOut,
    Shift, Subject,
};

pub fn of_evidence(
    assessment: &Assessment,
    subject: &Subject,
    evidence: &Evidence,
) -> Vec<Contrast> {
    let all = std::iter::once(&evidence.main).chain(&evidence.supporting);
    let contrasts = all.flat_map(|figure| of_figure(assessment, subject, figure));
    contrasts.filter(|contrast| contrast.values.iter().all(|value| value.is_finite())).collect()
}

pub fn of_shift(shift: &Shift, subject: &str, others: &str) -> Contrast {
    contrast(shift.metric, "ms", [subject, others], [shift.ours.0, shift.baseline.0])
}

fn contrast(metric: &str, unit: &str, names: [&str; 2], values: [f64; 2]) -> Contrast {
    Contrast { metric: metric.into(), unit: unit.into(), names: names.map(String::from), values }
}

/// Empty for a state, such as a failed disk, which is held against nothing.
fn of_figure(assessment: &Assessment, subject: &Subject, figure: &Figure) -> Vec<Contrast> {
    let (who, others) = match subject {
        Subject::Broker(_) => (figures::subject(subject), "its peers"),
        Subject::Partition(_) => (figures::subject(subject), "other partitions"),
        Subject::Link(_) => ("that link".into(), "other links"),
        Subject::Path(path) if path.broker.is_some() => ("that path".into(), "other paths"),
        Subject::Path(_) => (figures::subject(subject), "other clients"),
    };
    let both = [who.as_str(), others];
    let percent = |shares: [f64; 2]| shares.map(|share| 100.0 * share);
    let counts = |counts: [u64; 2]| counts.map(|count| count as f64);
    vec![match figure {
        Figure::Shift(shift) => of_shift(shift, &who, others),
        Figure::Rate(rate) => {
            let names =
                if rate.is_against_peers { both } else { [&who, "the slowest healthy one"] };
            let rates = [rate.ours, rate.baseline];
            match rate.of {
                Device::Disk => contrast("disk", "MB/s", names, rates.map(|it| it.mb_per_s())),
                Device::Link => contrast("link", "Gbit/s", names, rates.map(|it| it.gbit_per_s())),
            }
        }
        Figure::Writes { ours, baseline } => {
            contrast("records written in a second", "", both, [*ours, *baseline])
        }
        Figure::Excess(excess) => {
            let values = [excess.count as f64, excess.expected.round()];
            contrast(&format!("{}s", excess.event), "", both, values)
        }
        Figure::ReorderedPackets { ours, baseline } => {
            contrast("packets out of order in a read", "", both, [ours.round(), baseline.round()])
        }
        Figure::Loss(loss) => {
            let metric = match loss.direction {
                Direction::FromBroker => "packets lost from the broker",
                Direction::ToBroker => "packets lost to the broker",
            };
            let on_ports = matches!(loss.pattern, LossPattern::SourcePorts(_));
            let names = [if on_ports { "those ports" } else { &who }, others];
            contrast(metric, "%", names, percent([loss.rate, loss.baseline]))
        }
        Figure::BlackHole(hole) if let Some(peers) = peers_packet_size(assessment) => {
            let values = [hole.largest_passed, peers].map(f64::from);
            contrast("largest packet that passed", "bytes", both, values)
        }
        Figure::BadFlows(bad) => {
            let values = counts([bad.count, bad.total.saturating_sub(bad.count)]);
            contrast("new connections", "", ["failed or slow", "good"], values)
        }
        Figure::LateShare(late) => {
            contrast("late requests", "%", both, percent([late.share(), late.baseline]))
        }
        Figure::DiskUse(share) => {
            contrast("disk space", "%", ["used", "free"], percent([*share, 1.0 - share]))
        }
        Figure::WriteWaits(waits) => {
            let names = ["needing a log's lock", "pings beside them"];
            contrast("requests that waited", "", names, counts([waits.count, waits.of_pings]))
        }
        Figure::OutOfSync(lag) if let Some([first, last]) = lag.behind => {
            contrast("records behind", "", ["at the end", "at the start"], counts([last, first]))
        }
        Figure::SlowReplication(slow) => {
            let of = |metric, time: f64| {
                contrast(metric, "ms", [&who, "other links (median)"], [time, slow.baseline.0])
            };
            return vec![
                of("replication, median", slow.median.0),
                of("replication, p90", slow.p90.0),
            ];
        }
        _ => return Vec::new(),
    }]
}

/// The largest packet that passed to and from every broker without a black hole.
fn peers_packet_size(assessment: &Assessment) -> Option<u32> {
    let sizes = assessment.results.iter().filter_map(|result| match result.outcome {
        Outcome::Clear(RuledOut::PacketSize(bytes)) => Some(bytes),
        _ => None,
    });
    sizes.min()
}
