use super::*;
use crate::model::ReasonKind::*;
use crate::model::{
    BatchSizes, BrokerId, Cause, ConsumerSettings, Finding, Isolation, Library, Look, QuotaEntity,
    ReadQuota, SampledMember, SampledPartition, Seconds, TestRead, TestReads, TopicPartition,
    Unexplained,
};

const OBSERVED: u32 = 20;
/// Of 1,000 bytes each.
const RECORDS_IN_A_BATCH: u64 = 16;

/// One member on this host, which commits every 5 s. Partition `p` is on broker `p + 1`, and is given as what it
/// needs and takes. One that takes less has a backlog. The brokers are near and fast.
fn group(partitions: &[(i64, i64)]) -> GroupSamples {
    let partition = |(&(needs, takes), number): (&(i64, i64), i32)| {
        let backlog = if takes < needs { 60 * needs } else { 0 };
        let at = |second: u32, value| (Seconds(second.into()), value);
        let commits = [0, 2, 7, 12, 17].map(|second| at(second, takes * i64::from(second)));
        SampledPartition {
            id: TopicPartition::new("orders", number),
            leader: Some(BrokerId(number + 1)),
            member: Some(0),
            backlog: Some(backlog as u64),
            commits: commits[..if takes == 0 { 1 } else { 5 }].into(),
            ends: (0..=OBSERVED).map(|it| at(it, backlog + needs * i64::from(it))).collect(),
            open_transaction: None,
            bytes_per_offset: Some(1000.0),
        }
    };
    let partitions = Vec::from_iter(partitions.iter().zip(0..).map(partition));
    let look = |tenth| Look {
        at_s: Seconds(f64::from(tenth) / 10.0),
        ms: Some(Millis(1.0)),
        unassigned: 0.0,
        has_changed: false,
        has_members: true,
    };
    let records = RECORDS_IN_A_BATCH;
    let sizes = BatchSizes { batches: 1, records, offsets: records, bytes: 1000 * records };
    let member =
        SampledMember { client_id: "app".into(), is_on_this_host: true, ..Default::default() };
    let mut samples = GroupSamples {
        consumer: ConsumerSettings {
            library: Library::Java,
            assumed: Vec::new(),
            fetch: Library::Java.defaults(),
            rack: None,
            isolation_level: Isolation::ReadUncommitted,
        },
        reads: TestReads {
            batches: partitions.iter().map(|it| (it.id.clone(), sizes)).collect(),
            ..TestReads::default()
        },
        progress: GroupProgress {
            observed_s: Seconds(OBSERVED.into()),
            members: vec![member],
            partitions,
            coordinator: Some(BrokerId(1)),
            looks: (0..10 * OBSERVED).map(look).collect(),
            ..GroupProgress::default()
        },
        knows_quotas: true,
        findings: Vec::new(),
        brokers: Vec::new(),
    };
    read(&mut samples, &[], 1 << 20, 0.5, 8.0);
    samples
}

/// Has every broker give so many bytes in so many round trips.
fn read(
    samples: &mut GroupSamples,
    tunings: &[Tuning],
    bytes: u64,
    ping_ms: f64,
    round_trips: f64,
) {
    let reads = &mut samples.reads.test_reads;
    reads.retain(|read| read.tunings != tunings);
    reads.extend(samples.progress.partitions.iter().map(|partition| TestRead {
        broker: partition.leader.unwrap(),
        tunings: tunings.into(),
        bytes,
        first_byte_ms: Millis(ping_ms),
        total_ms: Millis(ping_ms * round_trips),
        was_held_back: false,
        ping_ms: Millis(ping_ms),
    }));
}

/// 40 ms away with fetches of 32 KiB, which allow each partition 800 records a second.
fn with_small_fetches(partitions: &[(i64, i64)]) -> GroupSamples {
    let mut samples = group(partitions);
    samples.consumer.fetch.partition_bytes = 32 << 10;
    read(&mut samples, &[], 32 << 10, 40.0, 1.0);
    read(&mut samples, &[Tuning::LargerFetches], 1 << 20, 40.0, 13.0);
    samples
}

fn reasons(samples: &GroupSamples) -> Vec<ReasonKind> {
    explain(samples).limits.iter().map(Bottleneck::kind).collect()
}

fn first(samples: &GroupSamples) -> Bottleneck {
    explain(samples).limits.remove(0)
}

fn latency_on(broker: i32) -> Finding {
    finding(broker, Cause::LATENCY)
}

/// Gives each partition a member of its own, which has its number as the client id.
fn with_a_member_each(mut samples: GroupSamples) -> GroupSamples {
    let member = samples.progress.members.remove(0);
    for (place, partition) in samples.progress.partitions.iter_mut().enumerate() {
        partition.member = Some(place);
        samples
            .progress
            .members
            .push(SampledMember { client_id: place.to_string(), ..member.clone() });
    }
    samples
}

fn finding(broker: i32, cause: Cause) -> Finding {
    let finding =
        serde_json::json!({ "broker": broker, "cause": cause, "message": "", "evidence": [] });
    serde_json::from_value(finding).unwrap()
}

#[test]
fn rates_are_taken_from_commit_to_commit() {
    let rates = explain(&group(&[(300, 100); 3])).rates;
    assert_eq!((rates.needs_per_s, rates.takes_per_s, rates.is_behind), (900.0, Some(300.0), true));
}

#[test]
fn a_burst_that_is_committed_in_steps_counts_once() {
    let mut samples = group(&[(300, 100); 3]);
    for (partition, late) in samples.progress.partitions.iter_mut().zip([0.0, 1.0, 1.0]) {
        partition.commits = [(0.0, 0), (1.0 + late, 1700), (18.0 + late, 3400)]
            .map(|(at, offset)| (Seconds(at), offset))
            .into();
    }
    assert_eq!(explain(&samples).rates.takes_per_s, Some(300.0));
    samples.progress.observed_s = Seconds(19.0);
    assert!(awaits_commits(&samples.progress));
}

#[test]
fn a_group_that_keeps_up_gets_its_headroom_and_no_reason() {
    let mut samples = with_small_fetches(&[(400, 400); 3]);
    samples.findings.push(latency_on(2));
    let found = explain(&samples);
    assert_eq!((found.limits, found.rates.allowed_per_s), (Vec::new(), Some(2400.0)));
}

#[test]
fn a_sink_that_is_always_one_batch_behind_keeps_up() {
    let mut samples = group(&[(400, 400); 3]);
    let ends = samples.progress.partitions.iter_mut().flat_map(|it| &mut it.ends);
    ends.for_each(|(_, end)| *end += 400 * 5);
    assert_eq!(reasons(&samples), []);
}

#[test]
fn a_setting_is_named_with_what_its_change_allows() {
    let Bottleneck::Setting { tuning, allows, gains, .. } =
        first(&with_small_fetches(&[(1500, 780); 3]))
    else {
        panic!("no setting");
    };
    assert_eq!((tuning, allows, gains[0].1.round()), (Tuning::LargerFetches, 2400.0, 6000.0));
}

#[test]
fn the_limit_that_the_group_runs_at_comes_before_the_next() {
    assert_eq!(reasons(&with_small_fetches(&[(1500, 200); 3])), [Application, FetchSize]);
    assert_eq!(reasons(&with_small_fetches(&[(600, 200); 3])), [Application]);
}

#[test]
fn a_group_that_beats_the_test_reads_has_other_settings() {
    let found = first(&with_small_fetches(&[(4000, 2000); 3]));
    assert_eq!(found, Bottleneck::Unknown(Unexplained::OtherSettings { allows: 2400.0 }));
}

#[test]
fn a_hot_partition_goes_before_more_consumers() {
    assert_eq!(reasons(&group(&[(15, 15), (270, 70), (15, 15)])), [HotPartition]);
}

#[test]
fn the_slow_member_is_named_and_not_its_broker_whose_reads_are_fast() {
    let mut samples = with_a_member_each(group(&[(300, 300), (300, 98), (300, 300)]));
    samples.findings.extend([latency_on(2), finding(2, Cause::REPLICATION)]);
    let Bottleneck::Application(found) = first(&samples) else { panic!("not the application") };
    let (slow, usual) = found.slow_members.unwrap();
    assert_eq!((slow.len(), &*slow[0].client_id, usual), (1, "1", 300.0));
}

#[test]
fn from_another_host_the_application_is_blamed_only_beyond_the_distances_of_a_region() {
    for (takes, expected) in [(100, Application), (20_000, Unknown)] {
        let mut samples = group(&[(2 * takes, takes); 3]);
        samples.progress.members[0].is_on_this_host = false;
        assert_eq!(reasons(&samples), [expected]);
    }
}

#[test]
fn an_assumed_fetch_size_is_doubted_where_whole_batches_would_be_as_slow() {
    for (takes, is_assumed, expected) in
        [(800, true, Some(32_000.0)), (800, false, None), (100, true, None)]
    {
        let mut samples = group(&[(2 * takes, takes); 3]);
        read(&mut samples, &[], 1_040_000, 40.0, 2.0);
        if is_assumed {
            samples.consumer.assumed = Library::Java.properties(samples.consumer.fetch).into();
        }
        let Bottleneck::Application(found) = first(&samples) else { panic!("not the application") };
        assert_eq!(found.fetch_bytes.map(|it| (it / 1000.0).round() * 1000.0), expected);
    }
}

#[test]
fn a_quota_is_the_reason_only_where_the_group_runs_at_it() {
    for (bytes_per_s, expected) in [(20e3, Application), (100e3, Quota), (900e3, Application)] {
        let mut samples = group(&[(300, 100); 3]);
        let quota = ReadQuota { bytes_per_s, user: None, client_id: Some(QuotaEntity::Named) };
        samples.progress.members[0].throttling.quota = Some(quota);
        assert_eq!(reasons(&samples), [expected]);
    }
}

#[test]
fn a_member_that_gets_nothing_of_a_shared_quota_is_not_slow() {
    let mut samples = with_a_member_each(group(&[(300, 100), (300, 100), (300, 0)]));
    let quota = ReadQuota { bytes_per_s: 100e3, user: Some(QuotaEntity::Named), client_id: None };
    samples.progress.members.iter_mut().for_each(|it| it.throttling.quota = Some(quota));
    assert_eq!(reasons(&samples), [Quota]);
}

#[test]
fn long_pauses_may_be_those_of_a_hidden_quota() {
    let mut samples = GroupSamples { knows_quotas: false, ..group(&[(300, 100); 3]) };
    assert_eq!(reasons(&samples), [Application]);
    samples.progress.partitions.iter_mut().for_each(|it| drop(it.commits.drain(2..4)));
    assert!(matches!(first(&samples), Bottleneck::Unknown(Unexplained::HiddenQuota { .. })));
}

#[test]
fn a_throttled_member_stands_for_those_that_were_not_checked() {
    let mut samples = with_a_member_each(group(&[(300, 100); 4]));
    samples.progress.members[0].throttling.throttles = Some(3);
    let limit = Bottleneck::Quota { client_ids: vec!["0".into()], quota: None, allows: None };
    assert_eq!(explain(&samples).limits, [limit]);
}

#[test]
fn a_job_without_members_has_the_quota_of_its_user() {
    let mut samples = group(&[(300, 100); 3]);
    samples.progress.members.clear();
    let quota = ReadQuota { bytes_per_s: 100e3, user: Some(QuotaEntity::Named), client_id: None };
    samples.progress.user.quota = Some(quota);
    assert_eq!(reasons(&samples), [Quota]);
}

#[test]
fn members_that_leave_for_good_are_no_rebalance() {
    let mut samples = group(&[(300, 100); 3]);
    for look in &mut samples.progress.looks[51..] {
        (look.unassigned, look.has_members) = (1.0, false);
    }
    assert_eq!(explain(&samples).limits, [Bottleneck::Idle { left_after: Some(Seconds(5.0)) }]);
}

#[test]
fn a_group_that_hangs_after_one_commit_does_not_keep_up() {
    let mut samples = group(&[(300, 300); 3]);
    samples.progress.partitions.iter_mut().for_each(|it| it.commits.truncate(2));
    let found = explain(&samples);
    assert_eq!(found.limits, [Bottleneck::Unknown(Unexplained::TooFewCommits)]);
    assert_eq!(found.rates.takes_per_s, None);
}

#[test]
fn a_few_records_that_stay_unread_are_a_backlog_and_markers_are_none() {
    for (records, expected) in [(8, &[Unknown][..]), (0, &[])] {
        let mut samples = group(&[(0, 0); 3]);
        for partition in &mut samples.progress.partitions {
            partition.ends.iter_mut().for_each(|(_, end)| *end = 8);
            partition.backlog = Some(records);
        }
        assert_eq!(reasons(&samples), expected);
    }
}

#[test]
fn a_finding_counts_only_where_it_explains_the_backlog() {
    for (partitions, expected) in
        [([(300, 300), (300, 100), (300, 300)], Broker), ([(300, 100); 3], Application)]
    {
        let mut samples = group(&partitions);
        samples.findings.push(finding(2, Cause::PAUSES));
        assert_eq!(reasons(&samples), [expected]);
    }
}

#[test]
fn one_slow_broker_holds_all_partitions_of_spark() {
    let mut samples = group(&[(3000, 1500); 3]);
    samples.progress = GroupProgress {
        offsets_from: OffsetsFrom::Checkpoint,
        members: Vec::new(),
        ..samples.progress
    };
    samples.reads.test_reads[1].total_ms = Millis(520.0);
    samples.findings.push(latency_on(2));
    assert_eq!(reasons(&samples), [Broker]);
}

#[test]
fn time_without_members_or_coordinator_is_lost() {
    let with = |change: fn(&mut Look)| {
        let mut samples = group(&[(300, 100); 3]);
        samples.progress.looks[30..130].iter_mut().for_each(change);
        first(&samples)
    };
    let is_half = |lost: Seconds| (lost.0 - 10.0).abs() < 1e-6;
    assert!(
        matches!(with(|it| it.unassigned = 1.0), Bottleneck::Rebalances { count: 1, lost } if is_half(lost))
    );
    assert!(
        matches!(with(|it| it.ms = None), Bottleneck::AbsentCoordinator { lost } if is_half(lost))
    );
}

#[test]
fn a_slow_coordinator_does_not_slow_a_member_that_seldom_commits() {
    let mut samples = group(&[(300, 100); 3]);
    samples.progress.looks.iter_mut().for_each(|look| look.ms = Some(Millis(300.0)));
    assert_eq!(reasons(&samples), [Application]);
}

#[test]
fn what_was_not_measured_is_unknown() {
    let stuck = group(&[(300, 0); 3]);
    assert_eq!(first(&stuck), Bottleneck::Unknown(Unexplained::TooFewCommits));
    assert!(awaits_commits(&stuck.progress) && !awaits_commits(&group(&[(300, 100)]).progress));
    let mut unread = group(&[(300, 100); 3]);
    unread.reads = TestReads::default();
    assert_eq!(reasons(&unread), [Unknown]);
}

#[test]
fn a_group_with_a_silent_leader_does_not_keep_up() {
    let mut samples = group(&[(300, 300); 3]);
    samples.progress.partitions[1].ends.clear();
    assert!(explain(&samples).rates.is_behind && reasons(&samples) == [Unknown]);
    samples.findings.push(latency_on(2));
    assert_eq!(reasons(&samples), [Broker]);
}
