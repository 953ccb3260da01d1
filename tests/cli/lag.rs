use kafka_protocol::messages::ApiKey;
use lab::{number, rows};

use super::*;

const END: i64 = FakeCluster::RECORDS;

#[test]
fn the_backlog_is_counted_and_traced_to_its_broker() {
    let cluster = FakeCluster::start(3);
    cluster.commit("app", &[END, END - 5000, END - 3]);
    cluster.join("app", &[0, 1, 2]);
    let line = format!("lag -b {} --group app --page 1000 --format json", cluster.bootstrap());
    let lag = fetchscope().run(&line).exits(3).json();
    assert_eq!(rows(&lag["partitions"], "backlog"), [0, 5000, 3]);
    assert_eq!(rows(&lag["partitions"], "status"), ["ok", "page", "ok"]);
    assert!(number(&lag["partitions"][1]["age_s"]) < 3600.0);
    assert_eq!(lag["groups"][0]["on_broker"], 2);
    fetchscope().rerun(&lag["groups"][0]["next"], "--dry-run").exits(0).prints("1400 6400");
}

#[test]
fn an_address_is_enough_to_find_the_broker_that_groups_share() {
    let cluster = FakeCluster::start(3);
    for (group, behind) in [("billing", 900), ("search", 4000), ("quick", 2)] {
        cluster.commit(group, &[END, END - behind, END - 1]);
        cluster.join(group, &[0, 1, 2]);
    }
    cluster.commit("retired", &[END - 4500; 3]);
    let finished = run_on(&cluster, "lag --page 5000");
    let lag = finished.exits(0).prints("groups 'search' and 'billing' sits on broker 2").json();
    assert_eq!(rows(&lag["affected_groups"], "backlog"), [4000, 900]);
    assert_eq!(rows(&lag["groups"], "status"), ["ok"; 4]);
    run_on(&cluster, "lag --page 3000").exits(3);

    cluster.delay(2, ms(30));
    let diagnosed = fetchscope().run(&format!("diagnose -b {} --duration 4s", cluster.bootstrap()));
    let told =
        "Affected, with their unread records there: groups 'search' (4,000) and 'billing' (900).\n";
    assert!(diagnosed.exits(3).stdout.contains(told), "{diagnosed}");
}

/// The ways to reach group `app` without naming it.
const UNNAMED: [&str; 3] = ["", "--topic orders", "--group-pattern 'a.*'"];

#[test]
fn a_group_whose_consumers_have_just_died_pages() {
    let cluster = FakeCluster::start(3);
    cluster.commit("app", &[END - 2990; 3]);
    for choice in UNNAMED {
        for (gate, code) in [("--page 10", 3), ("--page-total 8000", 3), ("--wait 200ms", 3)] {
            let lag = run_on(&cluster, &format!("lag {choice} {gate}")).exits(code).json();
            assert_eq!(rows(&lag["groups"], "abandoned"), [false]);
        }
    }
}

#[test]
fn partitions_without_a_commit_are_unknown_if_the_group_is_named_or_has_members() {
    for (commits, is_live) in [(&[END][..], true), (&[], true), (&[END], false)] {
        let cluster = FakeCluster::start(3);
        cluster.commit("app", commits);
        if is_live {
            cluster.join("app", &[0, 1, 2]);
        }
        for choice in UNNAMED.into_iter().filter(|_| is_live).chain(["--group app"]) {
            run_on(&cluster, &format!("lag {choice} --page 10"))
                .exits(4)
                .says("committed no offset");
        }
    }
}

#[test]
fn without_a_threshold_the_headline_does_not_call_a_backlog_ok() {
    let cluster = FakeCluster::start(1);
    cluster.commit("app", &[100]);
    cluster.join("app", &[0]);
    let lag = |flags| fetchscope().run(&format!("lag -b {} {flags}", cluster.bootstrap()));
    lag("").exits(0).prints("Verdict: no threshold set");
    lag("--page 7000").exits(0).prints("Verdict: ok");
}

#[test]
fn groups_are_chosen_by_pattern_or_topic_and_a_mistyped_one_gets_a_suggestion() {
    let cluster = FakeCluster::start(1);
    cluster.create_topic("clicks", 1);
    cluster.commit("billing-eu", &[END]);
    cluster.commit("billing-us", &[END]);
    cluster.commit_in("search", "clicks", &[END]);
    let groups = |flags| rows(&run_on(&cluster, flags).exits(0).json()["groups"], "group");
    assert_eq!(groups("lag --group-pattern 'billing-.*'"), ["billing-eu", "billing-us"]);
    assert_eq!(groups("lag --topic clicks"), ["search"]);
    run_on(&cluster, "lag --group-pattern billing").exits(4).says("the cluster has billing-eu");
    run_on(&cluster, "lag --group-pattern '('").exits(2).says("no regular expression");
    run_on(&cluster, "lag --group serach").exits(4).says("did you mean 'search'?");
}

#[test]
fn a_gate_over_all_groups_does_not_pass_without_those_of_a_silent_broker() {
    let cluster = FakeCluster::start(2);
    cluster.commit("app", &[END]);
    cluster.freeze(2, ms(8000));
    run_on(&cluster, "lag --page 0").exits(4).says("groups of broker 2 are missing");
}

#[test]
fn waiting_passes_only_once_the_group_has_caught_up() {
    let cluster = FakeCluster::start(1);
    let wait = || fetchscope().run(&format!("lag -b {} -g app --wait 200ms", cluster.bootstrap()));
    cluster.commit("app", &[END - 1]);
    wait().exits(3).prints("did not catch up");
    cluster.commit("app", &[END]);
    wait().exits(0);
}

#[test]
fn a_group_without_members_blames_no_broker() {
    let cluster = FakeCluster::start(3);
    cluster.commit("app", &[END, 0, END]);
    let lag = run_on(&cluster, "lag --group app").exits(0).prints("nobody is consuming").json();
    assert!(lag["groups"][0]["on_broker"].is_null() && lag["groups"][0]["next"].is_null());
}

#[test]
fn old_commits_of_a_live_group_are_no_stopped_consumer() {
    let cluster = FakeCluster::start(3);
    cluster.create_topic("old", 3);
    cluster.commit_in("app", "old", &[0, 0, 0]);
    cluster.commit("app", &[END; 3]);
    cluster.join("app", &[0, 1, 2]);
    let finished = run_on(&cluster, "lag --group app --for 400ms --page 100");
    finished.exits(3).prints("no member is assigned topic 'old'");
    assert!(!finished.stdout.contains("stopped"), "{finished}");
    run_on(&cluster, "lag --group app --page 100 --topic orders").exits(0);
}

#[test]
fn a_commit_beyond_the_end_passes_only_a_gate_that_the_whole_log_would() {
    let cluster = FakeCluster::start(1);
    cluster.commit("app", &[END + 1]);
    for (gate, code) in
        [("--page 6400", 0), ("--page 6399", 4), ("--page-total 10", 4), ("--wait 200ms", 3)]
    {
        run_on(&cluster, &format!("lag --group app {gate}")).exits(code).says("beyond the end");
    }
}

#[test]
fn an_age_that_cannot_be_read_has_its_own_reason_and_costs_no_other() {
    let cluster = FakeCluster::start(1);
    cluster.create_topic(FakeCluster::TOPIC, 3);
    cluster.commit("app", &[0; 3]);
    cluster.give_quirk(1, Quirk::OldFormat(1));
    let finished = run_on(&cluster, "lag --group app --page-age 1d");
    let lag = finished.exits(4).says("message format 1").json();
    assert_eq!(rows(&lag["partitions"], "status"), ["ok", "unknown", "ok"]);
    assert!(!finished.stderr.contains("ACL") && !finished.stderr.contains("quota"));
}

#[test]
fn a_cluster_without_groups_is_not_asked_for_a_coordinator() {
    let cluster = FakeCluster::start(3);
    run_on(&cluster, "lag --group app").exits(4).says("does not exist");
    run_on(&cluster, "lag").exits(0).prints("No group with commits");
    run_on(&cluster, "lag --page 10").exits(4);
    assert_eq!(cluster.requests(ApiKey::FindCoordinator), 0);
}

#[test]
fn waiting_does_not_pass_while_no_group_is_visible() {
    run_on(&FakeCluster::start(1), "lag --wait 200ms").exits(4);
}

#[test]
fn a_watch_does_not_stay_ok_once_its_polls_fail() {
    let cluster = Embedded::start();
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("lag.json");
    let flags = format!("--watch --interval 100ms --output {}", file.display());
    let command = r#"lag --offsets-json '{"orders":{"0":-1}}' --partitions 0"#;
    let watch = fetchscope().start(&cluster.line(command, &flags));
    lab::wait_until("it is ok", || file.exists() && load(&file)["status"] == "ok");
    drop(cluster);
    let is_outdated = || load(&file)["summary"].to_string().contains("Later polls have failed");
    lab::wait_until("the file tells of the failure", is_outdated);
    assert_eq!(load(&file)["status"], "unknown");
    watch.interrupt().exits(130);
}

#[test]
fn why_is_for_one_group_and_says_what_it_assumed() {
    let cluster = FakeCluster::start(3);
    for flags in ["", "--group a --group b", "--group a --watch"] {
        run_on(&cluster, &format!("lag --why {flags}")).exits(2);
    }
    let missing = run_on(&cluster, "lag --why --group app").exits(4).json();
    assert_eq!(rows(&missing["groups"][0]["why"], "reason"), ["unknown"]);

    cluster.commit("app", &[END; 3]);
    cluster.join("app", &[0, 1, 2]);
    let line = format!(
        "lag -b {} --why --group app --for 1s -X fetch.max.bytes=9000",
        cluster.bootstrap()
    );
    let finished = fetchscope().run(&line);
    finished
        .exits(0)
        .prints("Group 'app' keeps up")
        .prints("defaults of Java's consumer for max.partition");
    assert!(
        !finished.stderr.contains("passed over") && !finished.stdout.contains("fetch.max.bytes"),
        "{finished}"
    );
    for api in [ApiKey::JoinGroup, ApiKey::OffsetCommit, ApiKey::Produce] {
        assert_eq!(cluster.requests(api), 0);
    }
}
