//! What is left where the brokers would deliver more: a hot partition, or the application itself.

use super::backlog::{Backlog, Candidate, Set, by_reader, takes};
use super::connections::Connection;
use super::readers::{Flow, Reader};
use super::{member_rates, path};
use crate::analysis::thresholds::LAG_HOT_RATIO;
use crate::model::{
    Application, BatchSizes, Bottleneck, MemberRates, Millis, OffsetsFrom, Seconds, Unexplained,
    quantile,
};

/// A member is slow if the others take this many times as much.
const SLOWER: f64 = 1.33;
/// Two hosts of one region may differ by so much in their round trips.
const SAME_REGION: Millis = Millis(5.0);
/// No consumer is further away.
const FARTHEST: Millis = Millis(300.0);
/// What a broker sends in a round trip at least, with its default buffer.
const DEFAULT_WINDOW: f64 = 102_400.0;
/// Commits come in bursts if the most that they take is this many times the least.
const BURSTS: f64 = 3.0;
/// They also do if they pause for so many seconds, which is most of a quota's window.
const PAUSE: f64 = 8.0;

/// The partition that most exceeds what one member takes, if that is for its share of the writes.
pub fn hot_partition(backlog: &Backlog, set: &Set) -> Option<Candidate> {
    let all = || backlog.readers.iter().flat_map(|reader| &reader.flows);
    let hot = |(reader, flow): (&Reader, &Flow)| {
        let topic = Vec::from_iter(all().filter(|it| it.samples.id.topic == flow.samples.id.topic));
        let (count, sum) = (topic.len() as f64, topic.iter().map(|it| it.needs).sum::<f64>());
        let usual = quantile(topic.iter().map(|it| it.needs), 0.5)?;
        let (id, share) = (flow.samples.id.clone(), flow.needs / sum);
        (flow.needs > reader.takes().max(LAG_HOT_RATIO * usual) && reader.takes() > 0.0).then(
            || Candidate {
                limit: Bottleneck::Hot {
                    id,
                    share,
                    needs: flow.needs,
                    member_takes: reader.takes(),
                },
                is_reached: true,
                explains: flow.needs - flow.takes.max(sum / count),
                gain: flow.needs * count / sum,
            },
        )
    };
    let flows = set.iter().flat_map(|it| it.flows.iter().map(|flow| (it.reader, *flow)));
    let found = Vec::from_iter(flows.filter_map(hot));
    let explains = found.iter().map(|it| it.explains).sum();
    let hottest = found.into_iter().max_by(|a, b| a.explains.total_cmp(&b.explains))?;
    Some(Candidate { explains, ..hottest })
}

/// For connections that take far less than their paths allow.
pub fn judge(backlog: &Backlog, set: &Set) -> Bottleneck {
    let samples = backlog.samples;
    let progress = &samples.progress;
    let is_remote = |it: &&Connection| {
        it.flows.iter().any(|flow| samples.reads.remote.contains(&flow.samples.id))
    };
    let has_moved = backlog.readers.iter().any(|reader| !reader.commits.is_empty());
    if !has_moved && progress.members.is_empty() && progress.offsets_from == OffsetsFrom::Group {
        return Bottleneck::Idle { left_after: None };
    } else if !backlog.has_rate() {
        return Bottleneck::Unknown(Unexplained::TooFewCommits);
    } else if set.iter().any(is_remote) {
        return Bottleneck::Unknown(Unexplained::TieredStorage);
    }
    let Some(delivered) = backlog.group_rate(set, path::rate) else {
        let untested = set.iter().find(|it| path::rate(it).is_none()).unwrap_or(&set[0]);
        let why = untested.problem().unwrap_or("no record could be read");
        return Bottleneck::Unknown(Unexplained::Untested(untested.broker, why.into()));
    };
    let readers = Vec::from_iter(by_reader(set).map(|set| set[0].reader));
    let is_here = progress.members.iter().any(|member| member.is_on_this_host);
    let round_trip = round_trip_that_explains(set).filter(|&it| !is_here && it < FARTHEST);
    let own = set
        .iter()
        .filter_map(|it| Some(it.fetch(&[])?.typical.round_trip))
        .fold(Millis::ZERO, Millis::max);
    let is_bursty = |reader: &&Reader| {
        reader.longest_pause(progress.observed_s.0) >= PAUSE
            || reader.range_of_rates().is_some_and(|[least, most]| most > BURSTS * least)
    };
    match round_trip {
        Some(round_trip) if round_trip < own + SAME_REGION => {
            Bottleneck::Unknown(Unexplained::OtherHost { delivered, round_trip })
        }
        _ if !samples.knows_quotas && readers.iter().any(is_bursty) => {
            Bottleneck::Unknown(Unexplained::HiddenQuota { delivered })
        }
        _ => {
            let slow_members = slow_members(backlog, &readers);
            let needs: f64 = backlog.readers.iter().map(Reader::needs).sum();
            let each =
                quantile(readers.iter().filter(|it| it.member.is_some()).map(|it| it.takes()), 0.5);
            let consumers =
                each.filter(|&each| each > 0.0).map(|each| (needs / each).ceil() as u64);
            let fetch_bytes = fetch_that_explains(set).filter(|_| samples.consumer.assumes_size());
            Bottleneck::Application(Application {
                delivered,
                slow_members,
                consumers,
                round_trip,
                fetch_bytes,
            })
        }
    }
}

/// The one at which these connections could take no more than they do.
fn round_trip_that_explains(set: &Set) -> Option<Millis> {
    let in_a_round_trip = |it: &&Connection| {
        let fetch = it.fetch(&[])?;
        let buffer = it.samples.consumer.fetch.receive_buffer.map_or(DEFAULT_WINDOW, f64::from);
        Some(fetch.offsets * (buffer.min(DEFAULT_WINDOW) / fetch.typical.bytes).min(1.0))
    };
    Some(Seconds(set.iter().map(in_a_round_trip).sum::<Option<f64>>()? / takes(set)).millis())
}

/// The size at which one fetch in each round trip would give these connections no more than they take.
/// `None` if it is less than a batch, which always comes whole.
fn fetch_that_explains(set: &Set) -> Option<f64> {
    let for_each_byte = |it: &&Connection| {
        Some(1.0 / it.bytes_per_offset()? / it.fetch(&[])?.typical.round_trip.seconds().0)
    };
    let bytes = takes(set) / set.iter().map(for_each_byte).sum::<Option<f64>>()?;
    let sizes: BatchSizes = set.iter().map(|it| it.batches()).sum();
    let batch = sizes.bytes as f64 / sizes.batches as f64;
    (bytes >= path::REACHED * batch).then_some(bytes.max(batch))
}

fn slow_members(backlog: &Backlog, behind: &[&Reader]) -> Option<(Vec<MemberRates>, f64)> {
    let members = backlog.readers.iter().filter(|reader| reader.member.is_some());
    // The upper median, so that of two members the faster counts.
    let usual = -quantile(members.map(|reader| -reader.takes()), 0.5)?;
    let slow = behind.iter().filter(|reader| SLOWER * reader.takes() < usual);
    let slow = Vec::from_iter(slow.filter_map(|reader| member_rates(backlog.samples, reader)));
    (!slow.is_empty()).then_some((slow, usual))
}
