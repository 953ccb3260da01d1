//! This host's own limits and paths are no broker's fault.

use std::fs;
use std::path::Path;
use std::process::Command;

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

#[test]
fn a_silent_address_of_the_bootstrap_name_keeps_nothing_from_its_brokers() {
    let lab = lab();
    let nft = |line: &str| drop(lab::run(Command::new("nft").arg(line)));
    let rule = "ip daddr { 127.0.0.2, 127.0.0.3 } drop";
    nft(&format!(
        "table ip silent {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
    ));
    let _removal = Fault::until(|| nft("delete table ip silent"));
    let hosts = lab.directory().join("several.hosts");
    fs::write(&hosts, "127.0.0.2 several\n127.0.0.3 several\n127.0.0.1 several\n").unwrap();
    let run = |line: &str| {
        let server = format!("several:{}", Listener::Direct.port(1));
        let mount = format!("mount --bind {} /etc/hosts", hosts.display());
        let script = format!("{mount} && exec \"$0\" {line} -b {server} --format json");
        let mut unshare = Command::new("unshare");
        Running::start(unshare.args(["--mount", "sh", "-c", &script]).arg(fetchscope().0)).wait()
    };
    // librdkafka by itself takes one of the three at random.
    for round in 0..4 {
        for flags in ["--engine client", "--engine wire", "--group several --commit"] {
            let finished = run(&format!("perf --topic orders -n 600 {flags}"));
            assert_eq!(finished.exits(0).json()["totals"]["records"], 600);
        }
        let seeded = run(&format!("seed --topic several-{round} --partitions 1 -n 10"));
        assert_eq!(seeded.exits(0).json()["records"], 10);
    }
}

#[test]
fn a_connection_that_dies_in_mid_run_is_no_brokers_fault() {
    let lab = lab();
    let nft = |line: &str| drop(lab::run(Command::new("nft").arg(line)));
    let port = Listener::Proxied.port(2);
    for engine in ENGINES {
        let _slowed = [1, 2, 3].map(|id| lab.delay(id, ms(30)));
        let flags = format!("--topic orders --fetch-size 256KiB --timeout 5s {engine}");
        let running = perf_under_way(&lab, 2, &flags);
        let open = lab::run(Command::new("ss").args(["-Htn", "dport", &format!("{port}")]));
        let local =
            open.lines().filter_map(|line| line.split_whitespace().nth(3)?.rsplit(':').next());
        let rule = format!("tcp sport {{ {} }} drop", Vec::from_iter(local).join(", "));
        nft(&format!(
            "table ip dead {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
        ));
        let _removal = Fault::until(|| nft("delete table ip dead"));
        let run = running.wait().exits(0).prints("a connection to broker 2 went silent").json();
        assert!(
            run["totals"]["records"] == 120_000 && accused(&run).is_empty(),
            "{}",
            run["verdict"]["summary"]
        );
    }
}
