//! `lag` on real groups.

use lab::{Consumer, Fill, number};

use super::*;

pub fn lag(lab: &Lab, flags: &str) -> Finished {
    start(lab, Listener::Direct, "lag", flags).wait()
}

#[test]
fn rows_equal_those_of_kafkas_tool_under_both_group_protocols() {
    let lab = lab();
    let classic = [("client.id", "worker"), ("group.protocol", "classic")];
    for (group, settings) in
        [("classic", classic), ("modern", [classic[0], ("group.protocol", "consumer")])]
    {
        lab.commit(group, ORDERS, &[0, 19_999, 20_000, 777, 5, 12_345]);
        let _member = Consumer::join(&lab, group, ORDERS, &settings, None);
        let result = lag(&lab, &format!("--group {group}")).exits(0).json();
        let keys = [
            "group",
            "topic",
            "partition",
            "committed",
            "end_offset",
            "lag",
            "member_id",
            "host",
            "client_id",
        ];
        let words = |row: &Value| {
            keys.map(|key| row[key].as_str().map_or(row[key].to_string(), String::from)).to_vec()
        };
        let mut theirs = lab.describe_group(group);
        theirs.iter_mut().for_each(|row| row[7] = row[7].replace('/', ""));
        assert_eq!(
            Vec::from_iter(result["partitions"].as_array().unwrap().iter().map(words)),
            theirs
        );
        assert_eq!(rows(&result["groups"][0]["brokers"], "lag"), [39_223, 19_996, 7655]);
        assert!(
            result["groups"][0]["state"] == "Stable"
                && number(&result["partitions"][0]["age_s"]) > 0.0
        );
    }
    for (flags, code) in [
        ("--page 20000", 0),
        ("--page 19999", 3),
        ("--warn 5", 0),
        ("--warn 5 --fail-on warn", 3),
        ("--page-total 60000", 3),
        ("--page-age 1s", 3),
        ("--page-age 1d", 0),
    ] {
        lag(&lab, &format!("--group classic {flags}")).exits(code);
    }
}

#[test]
fn a_trailing_marker_is_lag_but_no_backlog() {
    let lab = lab();
    lab.topic("marked", 1, 1);
    lab.writer(&[("transactional.id", "marked")]).transaction(
        "marked",
        Fill { partitions: 0..1, records: 100, bytes: 10 },
        true,
    );
    lab.commit("exact", "marked", &[100]);
    lab::wait_until("the marker is written", || {
        lag(&lab, "--group exact").json()["total_lag"] == 1
    });
    assert_eq!(lag(&lab, "--group exact --page 0").exits(0).json()["partitions"][0]["backlog"], 0);
}

#[test]
fn odd_commits_are_unknown_or_flagged() {
    let lab = lab();
    lab.filled("odd", 3, 1, 100, 10);
    lab.commit("odd", "odd", &[-1, 150, 10]);
    lab.delete_records("odd", 2, 30);
    let result = lag(&lab, "--group odd --page 1000").exits(4).json();
    let column = |key| Value::from(rows(&result["partitions"], key)).to_string();
    assert_eq!(
        ["lag", "backlog", "expired"].map(column),
        ["[null,0,90]", "[null,0,70]", "[null,0,20]"]
    );
    assert!(warns(&result, "commit_beyond_end") && warns(&result, "expired"));
    assert!(
        lag(&lab, "--group od --page 1000").exits(4).says("does not exist").json()["total_lag"]
            .is_null()
    );
}

#[test]
fn a_partition_without_a_leader_is_unknown_and_the_rest_print() {
    let lab = lab();
    lab.filled("leaderless", 3, 1, 100, 10);
    lab.commit("patient", "leaderless", &[1, 2, 3]);
    lab.kill(2);
    lab::wait_until("the leader is gone", || lab.leaders(1, "leaderless")[1].0 == -1);
    // The group's coordinator may have been on that broker too.
    lab::wait_until("the group has a coordinator", || {
        !lag(&lab, "--group patient").json()["total_lag"].is_null()
    });
    let finished = lag(&lab, "--group patient --page 1000");
    lab.recover(ORDERS);
    assert_eq!(
        Value::from(rows(&finished.exits(4).json()["partitions"], "lag")).to_string(),
        "[99,null,97]"
    );
}

/// Writes 200 records a second to each partition while `work` runs.
fn producing<T>(
    lab: &Lab,
    topic: &str,
    partitions: i32,
    bytes: usize,
    work: impl FnOnce() -> T + Send,
) -> T
where
    T: Send,
{
    std::thread::scope(|scope| {
        let (writer, work) =
            (lab.writer(&[("linger.ms", "0"), ("batch.size", "2000")]), scope.spawn(work));
        while !work.is_finished() {
            (0..10 * partitions)
                .for_each(|i| writer.send(topic, i % partitions, None, &vec![0; bytes]));
            writer.flush();
            std::thread::sleep(ms(50));
        }
        work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[test]
fn consumers_that_drain_stall_stop_and_rebalance_are_told_apart() {
    let lab = lab();
    lab.filled("moving", 3, 1, 4000, 10);
    let watch = |group: &str, code| {
        let result = lag(&lab, &format!("--group {group} --for 4s --interval 400ms --page 100"))
            .exits(code)
            .json();
        result["groups"][0]["course"].clone()
    };
    let join =
        |group, pace| Consumer::join(&lab, group, "moving", &[], Some(Duration::from_micros(pace)));

    lab.commit("busy", "moving", &[0; 3]);
    let member =
        Consumer::join(&lab, "busy", "moving", &[("fetch.message.max.bytes", "1000")], Some(ms(1)));
    let course = watch("busy", 0);
    assert!(course["trend"] == "draining" && number(&course["catch_up_s"]) > 0.0, "{course}");
    lag(&lab, "--group busy --wait 1s").exits(3).prints("did not catch up");
    assert_eq!(lag(&lab, "--group busy --wait 2m").exits(0).json()["total_backlog"], 0);

    producing(&lab, "moving", 3, 10, || {
        member.stall(1);
        let course = watch("busy", 3);
        assert!(
            course["trend"] == "stalled" && rows(&course["partitions"], "partition") == [1],
            "{course}"
        );
        drop(member);
        let course = watch("busy", 3);
        assert!(
            course["trend"] == "stopped" && number(&course["produced_per_s"]) > 0.0,
            "{course}"
        );

        let _steady = join("busy", 0);
        let watching =
            start(&lab, Listener::Direct, "lag", "--group busy --for 6s --interval 200ms");
        for _ in 0..4 {
            let visitor = join("busy", 0);
            std::thread::sleep(ms(700));
            drop(visitor);
            std::thread::sleep(ms(700));
        }
        watching.wait().exits(0).prints("\"trend\": \"churn\"");
    });
}

#[test]
fn a_growing_backlog_leads_the_headline_without_a_threshold() {
    let lab = lab();
    lab.filled("swelling", 1, 1, 90_000, 10);
    lab.commit("outpaced", "swelling", &[0]);
    let _member = Consumer::join(&lab, "outpaced", "swelling", &[], Some(ms(50)));
    producing(&lab, "swelling", 1, 10, || {
        let servers = lab.bootstrap(Listener::Direct);
        let line = format!("lag -b {servers} --group outpaced --for 5s");
        fetchscope().run(&line).exits(0).prints("Verdict: falling behind");
    });
}

#[test]
fn a_delayed_broker_makes_a_group_lag_and_the_printed_command_confirms_it() {
    let lab = lab();
    lab.topic("flow", 6, 3);
    lab.commit("flow", "flow", &[0; 6]);
    let _member = Consumer::join(
        &lab,
        "flow",
        "flow",
        &[("fetch.message.max.bytes", "2000"), ("fetch.wait.max.ms", "10")],
        Some(ms(0)),
    );
    // The group's commits must not be what is delayed, so only fetches are.
    let fault = lab.delay_partitions(2, ms(300), &[1, 4]);
    let mut result = Value::Null;
    producing(&lab, "flow", 6, 300, || {
        lab::wait_until("the lag has built up", || {
            result = start(&lab, Listener::Proxied, "lag", "--group flow").wait().json();
            number(&result["total_backlog"]) > 1500.0 && !result["groups"][0]["on_broker"].is_null()
        });
    });
    assert_eq!(result["groups"][0]["on_broker"], 2);
    drop(fault);
    let _fault = lab.delay(2, ms(100));
    assert_eq!(
        accused(&fetchscope().rerun(&result["groups"][0]["next"], "--format json").exits(3).json()),
        [2]
    );
}

#[test]
fn reading_starts_where_a_group_or_spark_stands_and_moves_neither() {
    let lab = lab();
    lab.commit("parked", ORDERS, &[19_000, 19_500, -1, -1, -1, -1]);
    let checkpoint = lab.directory().join("7");
    std::fs::write(
        &checkpoint,
        "v1\n{\"batchWatermarkMs\":0}\n{\"orders\":{\"0\":19000,\"1\":19500}}",
    )
    .unwrap();
    let spark = format!("--offsets-json {}", checkpoint.display());
    for from in ["--from-group parked", &spark] {
        assert_eq!(rows(&perf(&lab, from).exits(0).json()["partitions"], "records"), [1000, 500]);
        let plan = start(&lab, Listener::Direct, "diagnose", &format!("{from} --dry-run"))
            .wait()
            .exits(0)
            .json();
        assert_eq!(rows(&plan["partitions"], "start_offset"), [19_000, 19_500]);
    }
    assert_eq!(lag(&lab, "--group parked").json()["total_lag"], 1500);
    assert_eq!(
        lag(&lab, r#"--offsets-json '{"orders":{"0":23,"1":-2,"2":-1}}' --partitions 0-2"#)
            .exits(0)
            .json()["total_lag"],
        39_977
    );
}

#[test]
fn a_share_group_shows_the_brokers_own_figure() {
    let lab = lab();
    lab.topic("queue", 1, 1);
    producing(&lab, "queue", 1, 10, || {
        lab.java_tool(&["share", &lab.bootstrap(Listener::Direct), "workers", "queue"])
    });
    lab.writer(&[]).fill("queue", Fill { partitions: 0..1, records: 250, bytes: 10 });
    let ours = number(&lag(&lab, "--group workers").exits(0).json()["total_lag"]);
    let line = format!(
        "--bootstrap-server {} --describe --group workers",
        lab.bootstrap(Listener::Direct)
    );
    let theirs = lab::run(&mut lab.tool("consumer.group.ShareGroupCommand", &line));
    assert!(
        ours >= 250.0 && theirs.trim_end().ends_with(&format!(" {ours}")),
        "{ours} against {theirs}"
    );
}
