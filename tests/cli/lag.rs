use lab::{number, rows};

use super::*;

const END: i64 = FakeCluster::RECORDS;

#[test]
fn the_backlog_is_counted_and_traced_to_its_broker() {
    let cluster = FakeCluster::start(3);
    cluster.commit("app", &[END, END - 5000, END - 3]);
    let line = format!("lag -b {} --group app --page 1000 --format json", cluster.bootstrap());
    let lag = fetchscope().run(&line).exits(3).json();
    assert_eq!(rows(&lag["partitions"], "backlog"), [0, 5000, 3]);
    assert_eq!(rows(&lag["partitions"], "status"), ["ok", "page", "ok"]);
    assert!(number(&lag["partitions"][1]["age_s"]) < 3600.0);
    assert_eq!(lag["groups"][0]["on_broker"], 2);
    fetchscope().rerun(&lag["groups"][0]["next"], "--dry-run").exits(0).prints("1400 6400");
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
