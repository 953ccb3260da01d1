//! `fleet`, on the telemetry that real Java and librdkafka clients push through real brokers.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::{Consumer, Delayed, Fault, NEWEST, TIERED, Writer, number};

use super::*;

/// The oldest Java client that has telemetry.
const OLDER: &str = TIERED;
const LISTEN: &str = "--otlp-listen 4318 --for 4s";
const PROMETHEUS: &str = "--prometheus http://127.0.0.1:9090";
const CLIENTS: usize = 9;

fn fleet(lab: &Lab, flags: &str) -> Finished {
    start(lab, Listener::Direct, "fleet", flags).wait()
}

/// Java averages over the last 30 to 60 s by default, so each step of a test would show in the next.
fn java(clients: &[&str]) -> Vec<String> {
    clients.iter().map(|client| format!("{client} metrics.sample.window.ms=1000")).collect()
}

/// Runs `work` beside four producers of one application, one of another with other `acks`, and
/// consumers: two idle, one that lags, and one in a share group.
fn with_applications(lab: &Lab, work: impl FnOnce()) {
    lab.topic("sales", 3, 3);
    lab.topic("quiet", 3, 3);
    let _newest = lab.applications(
        NEWEST,
        &java(&[
            "producer app-shop-1 sales acks=1",
            "producer app-shop-2 sales acks=1",
            "producer app-ledger sales acks=all",
            "consumer app-idle-java quiet group.id=idle",
            "share app-worker sales group.id=jobs",
        ]),
    );
    let _older = lab.applications(
        OLDER,
        &java(&[
            "producer app-shop-3 sales acks=1",
            "consumer app-behind orders group.id=behind auto.offset.reset=earliest max.poll.records=1",
        ]),
    );
    let _idle = Consumer::join(lab, "idle-c", "quiet", &[("client.id", "app-idle-c")], Some(ms(0)));
    let settings = [("client.id", "app-shop-4"), ("acks", "1"), ("linger.ms", "0")];
    let writer = Writer::new(&lab.bootstrap(Listener::Proxied), &settings);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for partition in (0..3).cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                writer.send("sales", partition, None, &[7; 100]);
                std::thread::sleep(ms(50));
            }
        });
        let _ends = Fault::until(|| done.store(true, Ordering::Relaxed));
        lab::wait_until("all clients report, and the share group reads", || {
            let result = fleet(lab, "--otlp-listen 4318 --for 2s").json();
            result["clients"].as_array().unwrap().len() == CLIENTS
                && result["share_groups"][0]["consumed_per_s"].as_f64() > Some(0.0)
        });
        work();
    });
}

fn start_prometheus(lab: &Lab) -> Running {
    let config = lab.directory().join("fleet.yml");
    let targets =
        Vec::from_iter(lab.ids().map(|id| format!("'127.0.0.1:{}'", 20190 + id))).join(",");
    let scrape = format!(
        "scrape_configs: [{{job_name: kafka, scrape_interval: 1s, static_configs: [{{targets: [{targets}]}}]}}]"
    );
    std::fs::write(&config, scrape).unwrap();
    Running::start(
        Command::new("prometheus")
            .arg(format!("--config.file={}", config.display()))
            .arg(format!("--storage.tsdb.path={}/fleet", lab.directory().display()))
            .arg("--web.listen-address=127.0.0.1:9090"),
    )
}

#[track_caller]
fn assert_inventory(result: &Value) {
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let describe = |client: &Value| {
        let software = text(&client["software"]);
        // librdkafka's version is that of our own build.
        let version =
            if software == "apache-kafka-java" { text(&client["version"]) } else { "".into() };
        let words = [&client["client_id"], &client["role"], &client["groups"][0]].map(text);
        [&words[..], &[software, version]]
            .concat()
            .join(" ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let listed = Vec::from_iter(result["clients"].as_array().unwrap().iter().map(describe));
    let java = |version| format!("apache-kafka-java {version}");
    assert_eq!(
        listed,
        [
            format!("app-behind consumer behind {}", java(OLDER)),
            "app-idle-c consumer idle-c librdkafka".into(),
            format!("app-idle-java consumer idle {}", java(NEWEST)),
            format!("app-ledger producer {}", java(NEWEST)),
            format!("app-shop-1 producer {}", java(NEWEST)),
            format!("app-shop-2 producer {}", java(NEWEST)),
            format!("app-shop-3 producer {}", java(OLDER)),
            "app-shop-4 producer librdkafka".into(),
            format!("app-worker share_consumer jobs {}", java(NEWEST)),
        ]
    );
    assert_eq!(rows(&result["inventory"], "clients"), [2, 5, 2]);
    // One of its six partitions has been read a little, and the others not at all.
    assert!((15_000.0..=20_000.0).contains(&number(&result["clients"][0]["max_lag"])), "{result}");
    let jobs = &result["share_groups"][0];
    assert_eq!((&jobs["group"], &jobs["topics"][0]), (&"jobs".into(), &"sales".into()));
    // Five producers send 20 a second each, and librdkafka's reports no rate.
    assert!((60.0..110.0).contains(&number(&jobs["produced_per_s"])), "{jobs}");
    assert!((70.0..135.0).contains(&number(&jobs["consumed_per_s"])), "{jobs}");
}

/// Each finding's broker, or its client with any broker of its path.
fn named(finished: &Finished) -> BTreeSet<String> {
    let result = finished.json();
    let name = |finding: &Value| match finding["path"]["client"].as_str() {
        Some(client) => format!("{client} to {}", finding["path"]["broker"]),
        None => format!("broker {}", finding["broker"]),
    };
    result["verdict"]["findings"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn real_clients_are_listed_both_ways_and_only_the_slow_broker_or_producer_is_named() {
    {
        // Maven has no network once this thread is in the lab's namespace.
        let _turn = turn();
        lab::classpath(OLDER);
    }
    let lab = lab();
    let _subscription = lab.subscribe_to_telemetry("client_id=app-.*", 1000);
    let _prometheus = start_prometheus(&lab);
    with_applications(&lab, || {
        for _ in 0..10 {
            let healthy = fleet(&lab, LISTEN);
            assert!(named(healthy.exits(0)).is_empty(), "{healthy}");
        }
        assert_inventory(&fleet(&lab, LISTEN).exits(0).json());
        assert_inventory(&fleet(&lab, &format!("{PROMETHEUS} --for 20s")).exits(0).json());
        let gate = fleet(&lab, &format!("{PROMETHEUS} --min-version 3.9"));
        let too_old = &gate.exits(3).json()["version_gate"]["too_old"];
        assert_eq!(*too_old, serde_json::json!(["app-behind", "app-shop-3"]));
        let passing = format!("{PROMETHEUS} --min-version 3.7,librdkafka=2.5");
        fetchscope().run(&format!("fleet {passing}")).exits(0);
        fleet(&lab, &passing).exits(4).says("only clients that match client_id=app-.*");

        let fault = lab.delay(2, ms(40));
        std::thread::sleep(ms(2500));
        let slow_broker = fleet(&lab, &format!("{LISTEN} --check"));
        assert_eq!(named(slow_broker.exits(3)), ["broker 2".into()].into(), "{slow_broker}");
        let incident = slow_broker.json()["to"].as_str().unwrap().to_owned();
        drop(fault);

        let of_one = |id| lab.delay_some(id, ms(40), Delayed::OfClient("app-shop-2"));
        let _faults = Vec::from_iter(lab.ids().map(of_one));
        std::thread::sleep(ms(3500));
        for flags in [LISTEN, &format!("{PROMETHEUS} --for 4s")] {
            let slow_producer = fleet(&lab, flags);
            assert_eq!(
                named(&slow_producer),
                ["app-shop-2 to null".into()].into(),
                "{slow_producer}"
            );
        }
        let past = fleet(&lab, &format!("{PROMETHEUS} --for 3s --at {incident}"));
        assert_eq!(named(&past), ["broker 2".into()].into(), "{past}");
    });
}

#[test]
fn without_a_subscription_it_prints_a_command_that_kafkas_tool_takes() {
    let lab = lab();
    let line =
        format!("fleet --otlp-listen 4318 --for 200ms -b {}", lab.bootstrap(Listener::Direct));
    let empty = fetchscope().run(&line);
    empty.exits(1).says("the cluster has no subscription");
    assert!(!empty.stderr.contains("cannot take"), "{empty}");
    empty.prints("speeds up every other subscription");
    let run_printed = |number: usize| {
        let printed = empty.stdout.split("kafka-client-metrics.sh").nth(number).unwrap();
        let arguments = printed.split("\n\n").next().unwrap().replace("\\\n", "");
        lab::run(&mut lab.tool("ClientMetricsCommand", &arguments));
    };
    let says = |words: &str| fetchscope().run(&line).stderr.contains(words);
    run_printed(1);
    let removal = Fault::until(|| run_printed(2));
    lab::wait_until("the subscription is seen", || says("clients push only every 30s"));
    drop(removal);
    lab::wait_until("it is gone", || says("the cluster has no subscription"));
}
