//! Flags as people type them, and the commands that reports print.

use lab::rows;

use super::*;

#[test]
fn offsets_may_name_the_ends_of_a_log_and_topics_may_be_several() {
    let cluster = FakeCluster::start(3);
    cluster.create_topic("other", 3);
    let line = "perf --topic orders,other --partitions 0-2 --offsets earliest,latest,-2 --end-offsets 16,latest,32";
    let run = run_on(&cluster, line).exits(0).json();
    assert_eq!(rows(&run["partitions"], "records"), [16, 0, 32].repeat(2));
}

#[test]
fn a_printed_command_runs_for_names_that_begin_with_a_dash() {
    let cluster = FakeCluster::start(3);
    cluster.create_topic("-t", 1);
    let run = run_on(&cluster, "perf --topic=-t --client-id=-c -n 10").exits(0).json();
    assert_eq!(
        fetchscope().rerun(&run["repeat"], "--format json").exits(0).json()["totals"]["records"],
        10
    );
    cluster.commit("-g", &[6400, 0, 6400]);
    cluster.join("-g", &[0, 1, 2]);
    let lag = run_on(&cluster, "lag --group=-g").json();
    fetchscope().rerun(&lag["groups"][0]["next"], "--dry-run").exits(0);
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    let sql = directory.path().join("query.sql");
    std::fs::write(&sql, "SELECT *\nFROM orders o\nWHERE\n  o.id = 5;\n").unwrap();
    for (flags, why) in [
        ("perf --topic t --partitions 0, 1, 2", "the list after --partitions has a space"),
        ("perf --topic t --label my host", "'host' after --label"),
        ("perf --topic t -X sasl.password=open sesame", "a word after -X"),
        ("perf --topic t sasl.password=sesame", "needs -X"),
        ("perf --topic t --from-time 0", "with its zone"),
        (r#"lag --offsets-json '{"t":{"0":1,"0":2}}'"#, "t-0 is listed twice"),
        ("diagnose --format kafka", "has only the formats"),
        ("diagnose --max-rate 100Mb", "write 100MB/s for bytes, or 100Mbit/s for bits"),
        (&format!("diagnose --command-config {}", sql.display()), "is no properties file"),
    ] {
        let finished = fetchscope().run(&format!("{flags} -b {}", closed_port()));
        assert!(!finished.exits(2).says(why).stderr.contains("sesame"));
    }
    fetchscope().run("compare a.json b.json c.json").exits(2).says("'c.json' is one file too many");
}
