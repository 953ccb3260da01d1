//! This host's own limits and paths are no broker's fault.

use std::fs;
use std::path::Path;

use lab::{Fault, number};

use super::*;

/// It needs cgroup v1's `cpu`. The limit is on the parent, as a pod's is.
#[test]
fn a_cpu_limit_is_named_and_is_in_no_brokers_time() {
    let lab = lab();
    let pod =
        Path::new("/sys/fs/cgroup/cpu").join(format!("fetchscope-lab-{}", std::process::id()));
    let container = pod.join("container");
    fs::create_dir_all(&container).expect("a CPU limit needs root and cgroup v1's cpu");
    let _removal =
        Fault::until(|| [&container, &pod].into_iter().for_each(|it| fs::remove_dir(it).unwrap()));
    fs::write(pod.join("cpu.cfs_period_us"), "100000").unwrap();
    fs::write(pod.join("cpu.cfs_quota_us"), "10000").unwrap();
    let enter = format!("echo $$ > {}/cgroup.procs", container.display());
    for engine in ["--engine client", "--engine wire", "--rate 500MiB"] {
        let servers = lab.bootstrap(Listener::Direct);
        let line =
            format!("perf -b {servers} -t orders --loop --duration 5s --format json {engine}");
        let finished = fetchscope().run_after(&enter, &line);
        let run = finished.exits(0).says("fetchscope itself is the limit").json();
        assert!(run["host"]["cpu_limit"]["cores"] == 0.1 && run["verdict"]["status"] != "healthy");
        for broker in run["brokers"].as_array().unwrap() {
            let times =
                [&broker["service_ms"], &broker["fetch_ms"]].into_iter().find(|it| !it.is_null());
            // A stop lasts about 90 ms.
            assert!(number(&times.unwrap()["p99"]) < 60.0, "{engine}: {}", times.unwrap()["p99"]);
        }
    }
}
