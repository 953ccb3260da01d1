//! `lag` with only an address.

use lab::{Consumer, Fill};

use super::*;

#[test]
fn twenty_groups_show_a_delayed_broker_and_two_thousand_fit_a_screen() {
    let _turn = turn();
    let lab = Lab::start(Options { light_jit: true, ..Options::default() });
    lab.topic("flow", 3, 3);
    lab.topic_on("spared", &[vec![1], vec![3]], &[]);
    lab.writer(&[]).fill("spared", Fill { partitions: 0..2, records: 50, bytes: 10 });
    let small_fetches = [("fetch.message.max.bytes", "2000"), ("fetch.wait.max.ms", "300")];
    let suffering: Vec<_> = (0..8).map(|number| format!("flow-{number}")).collect();
    let spared: Vec<_> = (0..12).map(|number| format!("spared-{number}")).collect();
    lab.commit_to_each(&suffering, "flow", &[0; 3]);
    let join = |group: &String| {
        Consumer::join(&lab, group, group.split_once('-').unwrap().0, &small_fetches, Some(ms(0)))
    };
    let members: Vec<_> = suffering.iter().chain(&spared).map(join).collect();
    let fault = lab.delay_partitions(2, ms(400), &[1]);
    let fill = Fill { partitions: 0..3, records: 1500, bytes: 300 };
    lab.writer(&[("batch.size", "2000")]).fill("flow", fill);
    let mut lag = Value::Null;
    lab::wait_until("the other brokers' records are read", || {
        lag = start(&lab, Listener::Proxied, "lag", "").wait().json();
        // A group is unknown until its first commit.
        lag["status"] == "ok"
            && lag["affected_groups"].as_array().unwrap().len() == 8
            && lag["groups"].as_array().unwrap().len() == 20
    });
    let sorted = |result: &Value| {
        let mut names = rows(&result["affected_groups"], "group");
        names.sort_by_key(Value::to_string);
        names
    };
    assert!(lag["on_broker"] == 2 && sorted(&lag) == suffering, "{}", lag["summary"]);
    drop(fault);
    let fault = lab.delay(2, ms(200));
    let diagnosed = start(&lab, Listener::Proxied, "diagnose", "").wait();
    assert!(
        accused(&diagnosed.json()) == [2] && sorted(&diagnosed.json()) == suffering,
        "{diagnosed}"
    );
    drop((fault, members));

    let many: Vec<_> = (0..2000).map(|number| format!("app-{number}")).collect();
    lab.commit_to_each(&many, "flow", &[1400, 1500, 1499]);
    let line =
        format!("lag -b {} --group-pattern 'app-.*' --page 50", lab.bootstrap(Listener::Direct));
    let finished = fetchscope().run(&line);
    finished.exits(3).prints("Of 2,000 groups: 2,000 with the status page");
    assert!(finished.stdout.lines().chain(finished.stderr.lines()).count() < 24, "{finished}");
    assert_eq!(fetchscope().run(&format!("{line} --format json")).json()["total_lag"], 2000 * 101);
}

#[test]
fn unread_records_near_their_retention_get_a_warning() {
    let lab = lab();
    // No record is past its limit, or the broker could delete it before `lag` looks.
    let age = Duration::from_secs(9 * 3600);
    for (topic, retention, is_near) in [
        ("by-time", ("retention.ms", "36000000"), true),
        ("by-size", ("retention.bytes", "110000"), true),
        ("roomy", ("retention.bytes", "1000000"), false),
    ] {
        lab.topic_on(topic, &[vec![1]], &[retention]);
        let writer = lab.writer(&[]);
        (0..100).for_each(|_| writer.send_aged(topic, 0, age, &[7; 1000]));
        writer.flush();
        lab.commit(topic, topic, &[0]);
        let finished = lag::lag(&lab, &format!("--topic {topic}"));
        assert_eq!(warns(&finished.exits(0).json(), "near_retention"), is_near, "{finished}");
        lab.delete_topic(topic);
    }
}

#[test]
fn only_a_group_that_was_left_days_ago_does_not_page() {
    let lab = lab();
    lab.topic_on("dated", &[vec![1]], &[]);
    let writer = lab.writer(&[]);
    for days in [4, 0] {
        let age = Duration::from_secs(days * 86_400);
        (0..100).for_each(|_| writer.send_aged("dated", 0, age, b"record"));
        writer.flush();
    }
    lab.commit("left", "dated", &[50]);
    lag::lag(&lab, "--topic dated --page 10").exits(0).prints("nothing read for 3 days: 1 group");
    lag::lag(&lab, "--group left --page 10").exits(3);
    lab.commit("died", "dated", &[150]);
    let result = lag::lag(&lab, "--topic dated --page 10").exits(3).json();
    assert_eq!(rows(&result["groups"], "status"), ["page", "warn"]);
}

#[test]
fn groups_without_a_coordinator_pass_no_gate_and_allow_no_writes() {
    let _turn = turn();
    let lab = Lab::start(Options { brokers: 2, light_jit: true, ..Options::default() });
    lab.topic_on("kept", &[vec![1]], &[]);
    lab.commit_to_each(&["a", "b", "c"].map(String::from), "kept", &[0]);
    lab.topic_on("unread", &[vec![1]], &[]);
    lag::lag(&lab, "--page 0").exits(0);
    lab.reassign("__consumer_offsets", 0, &[2]);
    lab::wait_until("broker 2 alone has it", || lab.leaders(1, "__consumer_offsets")[0].1 == [2]);
    lab.kill(2);
    lab::wait_until("the leader is gone", || lab.leaders(1, "__consumer_offsets")[0].0 == -1);
    let why = "no broker leads partition 0 of __consumer_offsets";
    lag::lag(&lab, "--page 0").exits(4).says(why);
    start(&lab, Listener::Direct, "seed", "--topic unread").wait().exits(1).says("are missing");
}
