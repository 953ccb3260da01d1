//! Offsets and checkpoints as Spark writes them.

use lab::rows;
use tempfile::TempDir;

use super::*;

fn checkpoint(files: &[(&str, String)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    directory
}

fn at(offset: i64) -> String {
    format!(r#"{{"orders":{{"0":{offset}}}}}"#)
}

#[test]
fn a_job_stands_at_its_last_committed_batch_or_else_where_it_began() {
    let cluster = FakeCluster::start(1);
    let commit = || "v1\n{\"nextBatchWatermarkMs\":0}".to_owned();
    for head in ["v1\n{\"batchWatermarkMs\":0}\n", "v2\n{\"batchWatermarkMs\":0}\n0:"] {
        let batch = |offset| format!("{head}{}", at(offset));
        let initial = ("sources/0/0", format!("\0v1\n{}", at(16)));
        let running = [
            initial.clone(),
            ("offsets/9", batch(100)),
            ("commits/9", commit()),
            ("offsets/10", batch(6400)),
        ];
        let starting = [initial, ("offsets/0", batch(6400))];
        for (files, stands_at) in [(&running[..], 100), (&starting, 16)] {
            let directory = checkpoint(files);
            for path in [directory.path().to_owned(), directory.path().join("offsets")] {
                let from = format!("--offsets-json {}", path.display());
                let lag = run_on(&cluster, &format!("lag {from} --page 0")).exits(3).json();
                assert_eq!(lag["total_backlog"], 6400 - stands_at);
                let batch_under_way = format!("perf {from} --end-offsets-json {}", path.display());
                assert_eq!(
                    run_on(&cluster, &batch_under_way).exits(0).json()["totals"]["records"],
                    6400 - stands_at
                );
                let plan = run_on(&cluster, &format!("diagnose {from} --dry-run")).exits(0).json();
                assert_eq!(rows(&plan["partitions"], "start_offset"), [stands_at]);
            }
        }
    }
}

#[test]
fn batches_without_a_record_of_commits_pass_no_gate() {
    let cluster = FakeCluster::start(1);
    let directory = checkpoint(&[("offsets/3", format!("v1\n{{}}\n{}", at(6400)))]);
    let line = format!("lag --offsets-json {}", directory.path().display());
    run_on(&cluster, &line).exits(0).says("may not have processed");
    run_on(&cluster, &format!("{line} --page 0")).exits(4);
}

#[test]
fn a_partition_that_the_offsets_leave_out_is_unknown_unless_it_is_not_chosen() {
    let cluster = FakeCluster::start(2);
    let line = format!("lag --offsets-json '{}' --page 0", at(6400));
    let lag = run_on(&cluster, &line).exits(4).says("leave it out").json();
    assert_eq!(rows(&lag["partitions"], "status"), ["ok", "unknown"]);
    run_on(&cluster, &format!("{line} --partitions 0")).exits(0);
    run_on(&cluster, &format!("{line} --partitions 2")).exits(2).says("are 0,1");
}

#[test]
fn a_batch_without_a_commit_is_judged_as_its_checkpoint_and_a_lone_one_passes_no_gate() {
    let cluster = FakeCluster::start(1);
    let batch = |offset| format!("v1\n{{}}\n{}", at(offset));
    let directory = checkpoint(&[
        ("offsets/0", batch(16)),
        ("offsets/1", batch(100)),
        ("commits/1", "v1\n{}".into()),
        ("offsets/2", batch(6400)),
        ("copy", batch(6400)),
    ]);
    std::os::unix::fs::symlink("offsets/2", directory.path().join("link")).unwrap();
    for (name, exit, backlog) in
        [("offsets/2", 3, 6300), ("link", 3, 6300), ("offsets/0", 3, 6384), ("copy", 4, 0)]
    {
        let line = format!("lag --offsets-json {}/{name} --page 10", directory.path().display());
        assert_eq!(run_on(&cluster, &line).exits(exit).json()["total_backlog"], backlog);
    }
}
