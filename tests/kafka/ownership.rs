//! An application's group, commits and topic are never touched.

use lab::{Consumer, NEWEST, number};

use super::lag::lag;
use super::*;

const PROTOCOLS: [&str; 2] = ["classic", "consumer"];

fn commits(lab: &Lab, group: &str) -> Vec<Value> {
    rows(&lag(lab, &format!("--group {group}")).json()["partitions"], "committed")
}

fn wait_for_members(lab: &Lab, group: &str, count: u64) {
    lab::wait_until("the group has its members", || {
        lag(lab, &format!("--group {group}")).json()["groups"][0]["members"] == count
    });
}

fn seed(lab: &Lab, flags: &str) -> Finished {
    start(lab, Listener::Direct, "seed", flags).wait()
}

fn records_in(lab: &Lab, topic: &str) -> f64 {
    number(&perf(lab, &format!("--topic {topic} --engine wire")).json()["totals"]["records"])
}

#[track_caller]
fn assert_no_writes(lab: &Lab, topic: &str, group: &str) {
    let refusal = format!("is read by group '{group}'");
    for flags in ["", "--append"] {
        seed(lab, &format!("--topic {topic} {flags}")).exits(2).says(&refusal);
    }
    let flags = format!("--topic orders --write-topic {topic}");
    for command in ["diagnose", "run isolate-slow-broker"] {
        let finished = start(lab, Listener::Direct, command, &flags).wait();
        finished.exits(2).says(&refusal);
    }
    assert_eq!(records_in(lab, topic), 0.0);
}

#[test]
fn a_running_application_keeps_its_partitions_whatever_our_client_id() {
    let lab = lab();
    for (protocol, engine) in PROTOCOLS.into_iter().zip(ENGINES) {
        let group = format!("running-{protocol}");
        let settings = [("group.protocol", protocol), ("client.id", "fetchscope")];
        let member = Consumer::join(&lab, &group, ORDERS, &settings, None);
        let rebalances = member.rebalances();
        for flags in ["", "--commit", "--commit --partitions 0"] {
            perf(&lab, &format!("--topic orders --group {group} {flags} {engine}"))
                .exits(2)
                .says(&format!("--from-group {group}"));
        }
        assert_eq!(member.rebalances(), rebalances);
        assert_eq!(commits(&lab, &group), vec![Value::Null; 6]);
    }
}

#[test]
fn only_our_own_commits_are_overwritten() {
    let lab = lab();
    let read = |flags: &str| perf(&lab, &format!("--topic orders --group handed -n 30 {flags}"));
    for _ in 0..2 {
        read("--partitions 0-2 --commit").exits(0);
    }
    lab.commit("handed", ORDERS, &[-1, 2000]);
    for flags in ["--partitions 0-2 --commit", "--partitions 0 --commit", "--commit", ""] {
        read(flags).exits(2).says("did not make its commit for orders-1");
    }
    assert_eq!(commits(&lab, "handed")[..3], [10, 2000, 10]);
}

#[test]
fn a_commit_in_mid_run_stays() {
    let lab = lab();
    let flags = "--topic orders --partitions 0,1 --group late --commit --rate 100KiB --duration 5m";
    let running = perf_under_way(&lab, 1, flags);
    lab.commit("late", ORDERS, &[15_000]);
    running.interrupt().says("did not make its commit for orders-0");
    assert_eq!(commits(&lab, "late")[..2], [15_000.into(), Value::Null]);

    let flags = flags.replace("late", "alone");
    let run = perf_under_way(&lab, 1, &flags).interrupt().exits(130).json();
    assert_eq!(commits(&lab, "alone")[0], run["partitions"][0]["next_offset"]);
}

#[test]
fn an_application_that_starts_in_mid_run_gets_every_record() {
    let lab = lab();
    lab.filled("taken-over", 3, 1, 3000, 1000);
    for protocol in PROTOCOLS {
        let group = format!("starting-{protocol}");
        let flags = format!("--topic taken-over --group {group} --commit --rate 20KiB");
        let running = perf_under_way(&lab, 1, &flags);
        let settings = [("group.protocol", protocol), ("client.id", "shop")];
        let member = Consumer::join(&lab, &group, "taken-over", &settings, Some(ms(0)));
        running.wait().exits(1).says("client 'shop' is a member");
        lab::wait_until("the application has read all", || member.records() >= 9000);
    }
}

#[test]
fn streams_share_and_connect_groups_are_left_alone_and_so_are_their_topics() {
    let lab = lab();
    lab.topic("for-streams", 3, 1);
    lab.topic("for-sharing", 3, 1);
    let _streams = lab.streams_app("streaming", "for-streams");
    let sharing = lab.applications(NEWEST, &["share worker for-sharing group.id=queueing".into()]);
    wait_for_members(&lab, "streaming", 1);
    wait_for_members(&lab, "queueing", 1);
    lab.join_as_worker("connect-cluster");
    assert_no_writes(&lab, "for-streams", "streaming");
    assert_no_writes(&lab, "for-sharing", "queueing");
    drop(sharing);
    for group in ["streaming", "queueing", "connect-cluster"] {
        for flags in ["", "--partitions 0 --commit"] {
            perf(&lab, &format!("--topic orders --group {group} {flags}"))
                .exits(2)
                .says("is an application's");
        }
    }
}

#[test]
fn an_empty_topic_that_a_group_reads_gets_no_record() {
    let lab = lab();
    for protocol in PROTOCOLS {
        let name = format!("awaited-{protocol}");
        lab.topic(&name, 3, 1);
        let _member = Consumer::join(&lab, &name, &name, &[("group.protocol", protocol)], None);
        assert_no_writes(&lab, &name, &name);
    }
    lab.topic("assigned", 3, 1);
    lab.commit("assigning", "assigned", &[0]);
    assert_no_writes(&lab, "assigned", "assigning");

    lab.topic("region-eu", 1, 1);
    let newer = [("group.protocol", "consumer")];
    let _member = Consumer::join(&lab, "regions", "^region-.*", &newer, None);
    seed(&lab, "--topic region-us").exits(2).says("is read by group 'regions'");
    perf(&lab, "--topic region-us").exits(2).says("does not exist");
}

#[test]
fn a_topic_whose_records_have_expired_needs_append_and_our_own_group_is_no_reader() {
    let lab = lab();
    lab.filled("aged-out", 1, 1, 100, 10);
    perf(&lab, "--topic aged-out --group measuring --commit").exits(0);
    lab.delete_records("aged-out", 0, 100);
    seed(&lab, "--topic aged-out").exits(2).says("have expired");
    seed(&lab, "--topic aged-out -n 5 --append").exits(0);
    assert_eq!(records_in(&lab, "aged-out"), 5.0);
}

#[test]
fn seed_stops_when_a_group_begins_to_read() {
    let lab = lab();
    lab.topic("discovered", 1, 1);
    let _slow = lab.delay(1, ms(50));
    let flags = "--topic discovered -n 10000000 --record-size 100 --batch-size 1KiB";
    let running = start(&lab, Listener::Proxied, "seed", flags);
    lab::wait_until("it writes", || records_in(&lab, "discovered") > 0.0);
    lab.commit("discoverer", "discovered", &[0]);
    running.wait().exits(1).says("is read by group 'discoverer'");
}

#[test]
fn diagnose_stops_writing_when_a_group_begins_to_read() {
    let lab = lab();
    lab.topic_on("probed", &[vec![1]], &[]);
    let flags = "--topic orders --write-topic probed --duration 40s";
    let running = start(&lab, Listener::Direct, "diagnose", flags);
    lab::wait_until("it writes", || records_in(&lab, "probed") > 0.0);
    lab.commit("prober", "probed", &[0]);
    running.wait().prints("is read by group 'prober'");
    assert!(records_in(&lab, "probed") < 50.0);
}

#[test]
fn a_broker_that_does_not_list_its_groups_is_no_permission() {
    let lab = lab();
    lab.topic_on("unchecked", &[vec![1]], &[]);
    let fault = lab.delay(3, Duration::from_secs(6));
    let finished = start(&lab, Listener::Proxied, "seed", "--topic unchecked").wait();
    drop(fault);
    finished.exits(1).says("groups of broker 3 are missing");
    assert_eq!(records_in(&lab, "unchecked"), 0.0);
}

#[test]
fn groups_that_acls_hide_are_no_permission_and_pass_no_gate() {
    let secure = secure::secure();
    let lab = secure.lab;
    let run = |line: &str| secure.run(Listener::SaslTls, &secure::scram(512, "reader"), line);
    let grant = |right: &str| {
        lab.acls(&format!("--add --allow-principal User:reader {right}"));
        let removal = format!("--remove --force --allow-principal User:reader {right}");
        lab::Fault::until(move || lab.acls(&removal))
    };
    lab.topic("guarded", 1, 1);
    lab.commit("unseen", "guarded", &[0]);
    let _write = grant("--operation Write --topic guarded");
    run("seed --topic guarded --append").exits(1).says("--operation Describe --cluster");
    let _list = grant("--operation Describe --cluster");
    run("seed --topic guarded --append").exits(1).says("--operation Describe --group");
    run("perf --topic orders --group unseen").exits(1).says("--operation Read --group unseen");
    run("lag --page 10").exits(4).says("'unseen'");
    let _describe = grant("--operation Describe --group '*'");
    run("seed --topic guarded --append").exits(2).says("is read by group 'unseen'");
    lab.delete_topic("guarded");
}
