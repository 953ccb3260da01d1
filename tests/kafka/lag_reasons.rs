//! Backlogs that no slow broker causes.

use lab::{Fill, number};

use super::lag::lag;
use super::*;

#[test]
fn an_open_transaction_is_named_at_either_level_and_aborted_records_are_no_backlog() {
    let lab = lab();
    lab.filled("pending", 3, 1, 200, 10);
    lab.commit("careful", "pending", &[200; 3]);
    let writer = lab.writer(&[("transactional.id", "pending")]);
    writer.begin_transaction("pending", Fill { partitions: 1..2, records: 1500, bytes: 10 });
    let committed = "--group careful -X isolation.level=read_committed";
    for (flags, backlog) in [("--group careful", 1500), (committed, 0)] {
        let result =
            lag(&lab, flags).exits(0).prints("open transaction at offset 200 of pending-1").json();
        assert!(result["total_backlog"] == backlog && result["groups"][0]["on_broker"].is_null());
        assert!(number(&result["partitions"][1]["open_transaction"]["age_s"]) > 0.0);
    }
    lag(&lab, &format!("{committed} --page-age 1ms")).exits(3);
    lag(&lab, &format!("{committed} --wait 500ms")).exits(3);
    writer.end_transaction(false);
    lab::wait_until("the abort is written", || lag(&lab, committed).json()["total_lag"] == 1501);
    assert_eq!(lag(&lab, &format!("{committed} --page 0")).exits(0).json()["total_backlog"], 0);
}

#[test]
fn the_backlog_of_a_compacted_topic_is_an_upper_bound() {
    let lab = lab();
    lab.topic_on("table", &[vec![1]], &[("cleanup.policy", "compact")]);
    let writer = lab.writer(&[]);
    (0..500).for_each(|_| writer.send("table", 0, Some("key"), b"value"));
    writer.flush();
    lab.commit("reader", "table", &[0]);
    lag(&lab, "--group reader")
        .exits(0)
        .prints("a backlog of at most 500")
        .prints("compacted topic 'table'");
}

#[test]
fn a_streams_group_has_its_state_and_its_members() {
    let lab = lab();
    lab.filled("events", 2, 1, 100, 10);
    let _app = lab.streams_app("pipeline", "events");
    let mut result = Value::Null;
    lab::wait_until("the application has committed", || {
        result = lag(&lab, "--group pipeline").json();
        result["total_backlog"] == 0
    });
    assert!(
        result["groups"][0]["state"] == "Stable" && result["groups"][0]["members"] == 1,
        "{result}"
    );
    assert!(
        rows(&result["partitions"], "client_id")
            .iter()
            .all(|id| id.as_str().unwrap().starts_with("app"))
    );
}
