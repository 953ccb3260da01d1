//! The words for each limit of a slow group.

use std::collections::BTreeMap;

use crate::model::text::{self, counted};
use crate::model::{
    Advice, Application, Bottleneck, GroupSamples, Millis, OffsetsFrom, QuotaEntity, ReadQuota,
    Reason, Tuning, TypicalFetch, Unexplained,
};

/// Records a second.
pub fn rate(per_s: f64) -> String {
    if per_s > 0.0 && per_s < 10.0 {
        text::figure(per_s)
    } else {
        text::count(per_s.round() as u64)
    }
}

fn size(bytes: f64) -> String {
    match bytes / 1024.0 {
        ..1.0 => format!("{bytes:.0} bytes"),
        kib @ ..1000.0 => format!("{kib:.0} KiB"),
        kib => format!("{:.1} MiB", kib / 1024.0),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn time(ms: Millis) -> String {
    text::seconds(ms.seconds())
}

/// What passes between one broker and one member.
fn transfer(fetch: TypicalFetch) -> String {
    let (bytes, round_trip) = (size(fetch.bytes), fetch.round_trip);
    match fetch.round_trips() {
        ..1.5 => format!("one fetch of {bytes} from a broker in each round trip of {round_trip}"),
        _ => format!(
            "a fetch of {bytes} from a broker takes {}, which is {} in each round trip of {round_trip}",
            time(fetch.time),
            size(fetch.window())
        ),
    }
}

pub fn reason(limit: &Bottleneck, samples: &GroupSamples) -> Reason {
    let gains = match limit {
        Bottleneck::Setting { gains, .. } => &gains[..],
        _ => &[],
    };
    let advice = Vec::from_iter(gains.iter().map(|(tunings, rate)| Advice {
        settings: samples.consumer.properties_for(tunings),
        records_per_s: rate.round(),
    }));
    let advised = advice.iter().map(|Advice { settings, records_per_s }| {
        format!(" With {} it would get {} (measured).", text::list(settings), rate(*records_per_s))
    });
    let detail = detail(limit, samples) + &String::from_iter(advised);
    Reason { reason: limit.kind(), detail, advice }
}

fn detail(limit: &Bottleneck, samples: &GroupSamples) -> String {
    let progress = &samples.progress;
    let [partition_bytes, response_bytes, min_bytes, max_wait, buffer] =
        samples.consumer.library.properties(samples.consumer.fetch);
    let of_time = |lost| format!("{lost} of the {} that it was watched", progress.observed_s);
    let coordinator = progress.coordinator.map_or(String::new(), |id| format!(", broker {id},"));
    match limit {
        Bottleneck::Setting { tuning, fetch, allows, gains } => {
            let is_response = fetch.bytes >= f64::from(samples.consumer.fetch.response_bytes);
            let bound = if is_response { response_bytes } else { partition_bytes };
            let why = match tuning {
                Tuning::LargerFetches if gains.is_empty() => format!(
                    "{}. Raise the consumer's {bound}; larger fetches were not tried, to spare the brokers",
                    transfer(*fetch)
                ),
                Tuning::LargerFetches => {
                    format!("{}, for the consumer's {bound}", transfer(*fetch))
                }
                Tuning::TunedBuffer => format!("{}, for the consumer's {buffer}", transfer(*fetch)),
                Tuning::NoMinimum => format!(
                    "a fetch of {} is less than {min_bytes}, so a broker holds each back for {max_wait}",
                    size(fetch.bytes)
                ),
            };
            format!("Its settings allow {}: {why}.", rate(*allows))
        }
        Bottleneck::SendBuffer { fetch, allows, bytes } => format!(
            "The brokers' {} allows {}: {}. Raise it on the brokers, which no client can try out, or spread \
             the partitions over more consumers.",
            bytes.map_or("socket.send.buffer.bytes, if it is the default,".into(), |it| format!(
                "socket.send.buffer.bytes={it}"
            )),
            rate(*allows),
            transfer(*fetch)
        ),
        Bottleneck::Delay { broker, ms, is_follower } => {
            let follower = format!(
                "Broker {broker} is a follower that its client.rack chose, and learns late of new records"
            );
            match (samples.consumer.fetch.min_bytes > 1, is_follower) {
                (true, _) => format!(
                    "{min_bytes} and {max_wait} delay records by up to {}{}. Lower either for fresher records.",
                    time(*ms),
                    if *is_follower {
                        format!(" on broker {broker}, a follower that its client.rack chose")
                    } else {
                        String::new()
                    }
                ),
                (false, _) => format!(
                    "{follower}: that delays them by up to {}. Lower {max_wait}, or remove client.rack.",
                    time(*ms)
                ),
            }
        }
        Bottleneck::SmallBatches { records_per_batch, bytes_per_record, header_share, would } => {
            format!(
                "Its producers put {} in a batch, so a record takes {} on the wire, and {} of that is the \
             batch's header. With full batches it would get about {}, and more with compression. Raise \
             linger.ms and batch.size on the producers.",
                if *records_per_batch < 1.05 {
                    "one record".into()
                } else {
                    format!("{records_per_batch:.1} records")
                },
                size(*bytes_per_record),
                percent(*header_share),
                rate(*would)
            )
        }
        Bottleneck::Quota { client_ids, quota, allows } => {
            let ids = named_clients(client_ids);
            let allows = allows.map_or(String::new(), |it| format!(" That allows {}.", rate(it)));
            match quota {
                Some(quota) => format!(
                    "{}.{allows} Raise it with kafka-configs.sh.",
                    text::capitalised(&stated_quota(*quota, client_ids))
                ),
                None => format!(
                    "The brokers throttle {ids}. Look for a consumer_byte_rate or a request_percentage with \
                     kafka-configs.sh."
                ),
            }
        }
        Bottleneck::Findings { findings, allows } => {
            let each = findings.iter().map(|it| {
                let advice = it.advice.as_ref().map_or(String::new(), |it| format!(" Check {it}."));
                format!("{} (cause: {}).{advice}", text::capitalised(&it.message), it.cause)
            });
            let allows =
                allows.map(|it| format!("With this fault its settings allow {}.", rate(it)));
            Vec::from_iter(each.chain(allows)).join(" ")
        }
        Bottleneck::Disks { brokers, slowest, allows } => format!(
            "Its records are no longer in the page cache of {}, whose disks read from {} MB/s. That allows {}. \
             No broker was found to be faulty.",
            text::named("broker", brokers),
            text::figure(slowest.mb_per_s()),
            rate(*allows)
        ),
        Bottleneck::Hot { id, share, needs, member_takes } => format!(
            "Partition {id} gets {} of the writes, {} a second, and its consumer takes {}. So more consumers \
             will not help: spread the keys, or make that consumer faster.",
            percent(*share),
            rate(*needs),
            rate(*member_takes)
        ),
        Bottleneck::Application(found) => application(found, samples),
        Bottleneck::Idle { left_after: Some(time) } => format!(
            "Its last member left after {} of the watch, so nobody is consuming. Look in the consumers' logs.",
            text::roughly(*time)
        ),
        Bottleneck::Idle { left_after: None } => format!(
            "It has no members, and no commit moved in {}, so nobody is consuming. If its consumers assign \
             partitions to themselves and commit less often, set a longer --for.",
            text::roughly(progress.observed_s)
        ),
        Bottleneck::Rebalances { count, lost } => format!(
            "It spent {} in {}. Look in the consumers' logs for restarts, and for polls \
             that are further apart than max.poll.interval.ms.",
            of_time(*lost),
            counted((*count).into(), "rebalance")
        ),
        Bottleneck::SlowCoordinator { commit, waits_for_followers, others } => format!(
            "Its coordinator{coordinator} takes about {} for a commit{}, where a request to another broker takes {others}. \
             It commits all the time, so if it waits for each commit, commit less often or asynchronously.",
            time(*commit),
            match *waits_for_followers > *commit * 0.5 {
                true => ", mostly waiting for the followers of __consumer_offsets",
                false => "",
            }
        ),
        Bottleneck::AbsentCoordinator { lost } => format!(
            "Its coordinator{coordinator} did not serve it for {}: {}.",
            of_time(*lost),
            progress.coordinator_problem.as_deref().unwrap_or_default()
        ),
        Bottleneck::Unknown(found) => doubt(found, samples),
    }
}

fn named_clients<'a>(ids: impl IntoIterator<Item = &'a String>) -> String {
    match Vec::from_iter(ids.into_iter().map(|id| format!("'{id}'"))) {
        ids if ids.is_empty() => "its user".into(),
        ids => text::named("client id", ids),
    }
}

pub fn stated_quota<'a>(
    quota: ReadQuota,
    client_ids: impl IntoIterator<Item = &'a String>,
) -> String {
    let ids = named_clients(client_ids);
    let whose = match (quota.user, quota.client_id) {
        (None, Some(QuotaEntity::Named)) => "set for that client id",
        (None, _) => "the default for every client id",
        (Some(QuotaEntity::Named), None) => "set for this user, and shared by all its clients",
        (Some(QuotaEntity::Default), None) => {
            "the default for every user, and shared by all clients of one"
        }
        (Some(QuotaEntity::Named), Some(_)) => "set for this user's client ids",
        (Some(QuotaEntity::Default), Some(_)) => "the default for every user's client ids",
    };
    let limit = size(quota.bytes_per_s);
    format!(
        "a quota holds {ids} to {limit} a second from each broker (consumer_byte_rate={:.0}, {whose})",
        quota.bytes_per_s
    )
}

fn application(found: &Application, samples: &GroupSamples) -> String {
    let progress = &samples.progress;
    let delivered = rate(found.delivered);
    let mut sentences = vec![match found.fetch_bytes {
        None => format!(
            "The brokers would deliver {delivered} a second with its settings, so the time passes in the application."
        ),
        Some(bytes) => format!(
            "The brokers would deliver {delivered} a second with the default max.partition.fetch.bytes. If its fetches \
             are only {}, give its file as --command-config. Otherwise the time passes in the application.",
            size(bytes)
        ),
    }];
    let mut by_topic = BTreeMap::<_, u64>::new();
    progress.partitions.iter().for_each(|it| *by_topic.entry(&it.id.topic).or_default() += 1);
    // The libraries' default assignor shares out each topic by itself.
    let (members, partitions) =
        (progress.members.len() as u64, by_topic.values().copied().max().unwrap_or(0));
    let room = counted(partitions, "partition")
        + if by_topic.len() > 1 { " in its largest topic" } else { "" };
    match (&found.slow_members, found.consumers) {
        (Some((slow, usual)), _) => {
            let each = slow.iter().map(|it| {
                format!(
                    "'{}' on {} ({} a second)",
                    it.client_id,
                    it.host,
                    rate(it.rates.takes_per_s.unwrap_or(0.0))
                )
            });
            let (takes, them) = if slow.len() == 1 { ("takes", "it") } else { ("take", "them") };
            sentences.push(format!(
                "{} {takes} less than the others, which take {} each, so look at {them} first.",
                text::capitalised(&text::named("member", each)),
                rate(*usual)
            ));
        }
        (None, Some(needed)) if needed > members => sentences.push(format!(
            "At this pace it needs {}, and has {members}; {}.",
            counted(needed, "consumer"),
            match needed <= partitions {
                true => format!("its {room} leave room for them"),
                false => format!("it has only {room}, so add partitions or make it faster"),
            }
        )),
        (None, Some(_)) if members < partitions => {
            sentences.push(format!("More consumers would be faster: it has {members} for {room}."))
        }
        _ if progress.offsets_from == OffsetsFrom::Checkpoint => {
            sentences.push("Look at its tasks' times, its cores and maxOffsetsPerTrigger.".into())
        }
        _ => {}
    }
    sentences.extend(found.round_trip.map(|it| {
        format!(
            "That holds unless the consumers' round trip to the brokers is {} or more.",
            time(it)
        )
    }));
    sentences.join(" ")
}

fn doubt(doubt: &Unexplained, samples: &GroupSamples) -> String {
    match doubt {
        Unexplained::TooFewCommits if samples.progress.offsets_from == OffsetsFrom::Text => {
            "These offsets do not move, so what it takes is not known. Give the checkpoint's directory.".into()
        }
        Unexplained::TooFewCommits => format!(
            "It did not commit twice in {}, so it is stuck, or commits less often. For the latter, set a longer --for.",
            text::roughly(samples.progress.observed_s)
        ),
        Unexplained::OpenTransaction(id, open) => format!(
            "It stands before an open transaction at offset {} of {id}, which holds all later records back from \
             read_committed consumers.",
            open.first_offset
        ),
        Unexplained::TieredStorage => "Its offsets are only in tiered storage, whose reads were not timed. \
             `fetchscope perf --from-group` times them."
            .into(),
        Unexplained::Untested(Some(broker), why) => format!("What broker {broker} delivers could not be measured: {why}."),
        Unexplained::Untested(None, _) => "Some of its partitions have no leader.".into(),
        Unexplained::OtherSettings { allows } => format!(
            "On this host these settings allow only {}, so the consumers have others, or are nearer to the \
             brokers. Run this on their host, with their file as --command-config.",
            rate(*allows)
        ),
        Unexplained::Path { fetch, allows } => format!(
            "The way from the brokers allows {}: {}. No setting that was tried raises that, and no broker was found \
             to be faulty. Check this host's link.",
            rate(*allows),
            transfer(*fetch)
        ),
        Unexplained::OtherHost { delivered, round_trip } => format!(
            "The brokers would deliver {} a second to this host. So its application is slow, or its round trip to \
             them is {} or more. Run this on its host to tell.",
            rate(*delivered),
            time(*round_trip)
        ),
        Unexplained::HiddenQuota { delivered } => format!(
            "The brokers would deliver {} a second, and its commits come in bursts. So its application is slow, or a \
             quota holds it; the consumer's fetch-throttle-time-avg tells which.",
            rate(*delivered)
        ),
    }
}
