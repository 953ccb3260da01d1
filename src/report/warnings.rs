//! Puts each [`Caveat`] into words, with its remedy.

use super::verdict::figures::percent;
use crate::model::text::{self, figure};
use crate::model::{
    BrokerId, Caveat, Engine, FetchOptions, ReplicaTrouble, Warning, WarningCode as Code,
};

pub const PER_BROKER_ONLY: &str =
    "each fetch covers several partitions under --single-consumer, so latency is per broker only";

const ONE_AT_A_TIME: &str = "measure one broker at a time with --brokers";

pub fn warning(caveat: &Caveat) -> Warning {
    let brokers = |ids: &[BrokerId]| text::named("broker", ids);
    let not_comparable =
        |why: String| (Code::NotComparable, format!("the runs are not comparable: {why}"));
    let (code, message) = match caveat {
        Caveat::NotReadToEnd { partitions, problem } => (
            Code::Incomplete,
            format!(
                "{} could not be read to the end: {problem}",
                text::named("partition", partitions)
            ),
        ),
        Caveat::Interrupted => {
            (Code::Interrupted, "interrupted; the figures cover what was read until then".into())
        }
        Caveat::FewerRecords { read, asked } => (
            Code::ShortRead,
            format!(
                "only {} of the {} asked for exist",
                text::count(*read),
                text::counted(*asked, "record")
            ),
        ),
        Caveat::NoRecords => (
            Code::NoData,
            "the chosen range holds no records; choose earlier offsets, or wait for new records \
             with --from-latest and --messages or --duration"
                .into(),
        ),
        Caveat::NothingInTime => (
            Code::Incomplete,
            "--duration was up before the first record had come; give it longer".into(),
        ),
        Caveat::RemoteReads => (
            Code::TieredStorage,
            "some of the chosen offsets are in tiered storage; the times of those reads are shown \
             apart, and are held against no broker"
                .into(),
        ),
        Caveat::OwnPause(time) => (
            Code::BusyHost,
            format!(
                "fetchscope itself stood still for {time}, as when it is stopped or left without a \
                 core; that time is in no figure"
            ),
        ),
        Caveat::DataRanOut(after) => (
            Code::EndedEarly,
            format!(
                "the data ran out after {after}, before --duration did; add --loop to start over"
            ),
        ),
        Caveat::LeaderMoved(ids) => (
            Code::LeaderMoved,
            format!(
                "the leader of {} moved; each broker has its own row",
                text::named("partition", ids)
            ),
        ),
        Caveat::Reconnected(ids) => (
            Code::Reconnected,
            format!("the connection to {} broke and was opened again", brokers(ids)),
        ),
        Caveat::Throttled { brokers: ids, time } => (
            Code::Throttled,
            format!(
                "a quota on {} held the reading back for {time}; that lowers the rates, but no fetch time includes it",
                brokers(ids)
            ),
        ),
        Caveat::CoresFull { used, cores, options } => (
            Code::ClientCpu,
            format!(
                "fetchscope used {} of this host's {cores} cores, which limits the rates and can lengthen fetch times; {}",
                figure(*used),
                lighter_way(options)
            ),
        ),
        Caveat::BusyBetweenFetches { share, options } => (
            Code::ClientCpu,
            format!(
                "fetchscope spent {} of the time between fetches, so its own work limits the rates; {}",
                percent(*share),
                lighter_way(options)
            ),
        ),
        Caveat::CpuLimit(limit) => (
            Code::ClientCpu,
            format!(
                "fetchscope itself is the limit: its cgroup allows {} cores, and throttled it in {} \
                 of the periods; that lowers the rates, and the requests that it held up are in no \
                 broker's time; raise the container's CPU limit",
                figure(limit.cores),
                percent(limit.throttled_share)
            ),
        ),
        Caveat::StolenCpu(share) => (
            Code::BusyHost,
            format!(
                "the hypervisor kept this host's cores from it for {} of the time, which \
                 lengthens all fetch times; measure from a host with cores of its own",
                percent(*share)
            ),
        ),
        Caveat::LinkFull { name, speed_mbit } => (
            Code::SharedLimit,
            format!(
                "this host's {name} ({speed_mbit} Mbit/s) was full, so the rates are its limit; {ONE_AT_A_TIME}"
            ),
        ),
        Caveat::FasterAlone(ids) => (
            Code::SharedLimit,
            format!(
                "{} read much faster once the others had finished, so the lanes share a limit \
                 such as this host's link or CPU; {ONE_AT_A_TIME}",
                brokers(ids)
            ),
        ),
        Caveat::PerBrokerOnly => (Code::PerBrokerOnly, PER_BROKER_ONLY.into()),
        Caveat::BehindRate { brokers: ids, asked } => (
            Code::BehindRate,
            format!(
                "{} fell behind the {asked} asked for, so fetches queued; their times grow with \
                 the length of the run, and no figure includes those still queued at its end",
                brokers(ids)
            ),
        ),
        Caveat::Uncovered(ids) => (
            Code::Uncovered,
            format!(
                "could not cover {}: no chosen partition with readable records has a replica there; \
                 `fetchscope run accept-broker` tests an empty broker",
                brokers(ids)
            ),
        ),
        Caveat::OverCap(ids) => (
            Code::OverCap,
            format!(
                "{} sent more than --max-rate allows, since a batch always comes whole",
                brokers(ids)
            ),
        ),
        Caveat::LeadersOnly { followers_refused } => {
            let why = if *followers_refused {
                "the brokers refuse reads from followers"
            } else {
                "each partition could be read from one replica only"
            };
            (
                Code::WeakerEvidence,
                format!("{why}, so leaders are compared on different data: weaker evidence"),
            )
        }
        Caveat::Replicas { trouble, partitions, in_common } => {
            let (code, what) = match trouble {
                ReplicaTrouble::Leaderless => {
                    (Code::Leaderless, "no leader, so no reads or writes")
                }
                ReplicaTrouble::UnderMinIsr => (
                    Code::UnderMinIsr,
                    "fewer replicas in sync than min.insync.replicas, so writes with acks=all fail",
                ),
                ReplicaTrouble::Offline => (
                    Code::OfflineReplicas,
                    "a replica is offline on a live broker, as after a disk has failed",
                ),
                ReplicaTrouble::UnderReplicated => {
                    (Code::UnderReplicated, "a replica is out of sync")
                }
                ReplicaTrouble::Reassigning => (
                    Code::Reassignment,
                    "a reassignment is copying a replica, which adds load and is no fault",
                ),
            };
            let shared = match trouble {
                ReplicaTrouble::Reassigning => String::new(),
                _ if in_common.is_empty() => "; no one broker is missing from all".into(),
                _ => format!("; missing from each: {}", brokers(in_common)),
            };
            (code, format!("{}: {what}{shared}", text::named("partition", partitions)))
        }
        Caveat::FullDisk { broker, log_dir, used_share } => (
            Code::FullDisk,
            format!(
                "the disk of {log_dir} on broker {broker} is {} full, and Kafka fails a directory that fills up",
                percent(*used_share)
            ),
        ),
        Caveat::Inherited { source: None, warning } => return warning.clone(),
        Caveat::Inherited { source: Some(name), warning } => {
            (warning.code, format!("{name}: {}", warning.message))
        }
        Caveat::MissingShards { missing, of } => (
            Code::MissingShards,
            format!("of {of} shards, the totals lack {}", text::named("shard", missing)),
        ),
        Caveat::OverlappingShards => (
            Code::NotComparable,
            "the results are not one set of shards, so some records may count more than once"
                .into(),
        ),
        Caveat::EndedBeforeOthers(name) => (
            Code::NoOverlap,
            format!(
                "{name} had ended before the last run began, so the rates are not those of a \
                 joint load; line the hosts up with --start-at"
            ),
        ),
        Caveat::MergedSettingsDiffer(names) => {
            (Code::NotComparable, format!("the results differ in {}", text::list(names)))
        }
        Caveat::ComparedSettingsDiffer(names) => not_comparable(format!(
            "they differ in {}; `perf --like BEFORE.json` repeats a run exactly",
            text::list(names)
        )),
        Caveat::ComparedClustersDiffer => not_comparable("they differ in cluster".into()),
        Caveat::ComparedUnderQuota => not_comparable("a quota held one of them back".into()),
        Caveat::StepInOneResult(step) => {
            not_comparable(format!("step '{step}' is in only one of the results"))
        }
        Caveat::StepBudgetDiffers(step) => {
            not_comparable(format!("step '{step}' had another latency budget"))
        }
    };
    Warning::new(code, message)
}

/// How to measure with less of this host's CPU.
fn lighter_way(options: &FetchOptions) -> &'static str {
    match (options.engine, options.decode) {
        (Engine::Client, _) => "--engine wire shows what the brokers can deliver",
        (Engine::Wire, true) => "without --decode it shows what the brokers can deliver",
        (Engine::Wire, false) => "measure from a larger host, or from several",
    }
}
