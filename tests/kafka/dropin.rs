//! In the place of `kafka-consumer-perf-test`, and beside other people's groups.

use lab::{Consumer, Fill, number};

use super::*;

/// A row with every digit as 9, and each whole part as one digit.
fn shape(row: &str) -> Vec<String> {
    let field = |field: &str| match field.split_once('.') {
        Some((_, decimals)) => format!("9.{}", decimals.len()),
        None if field.parse::<i64>().is_ok() => "9".into(),
        None => field.replace(|c: char| c.is_ascii_digit(), "9"),
    };
    row.split(", ").map(field).collect()
}

#[test]
fn the_same_command_line_gives_the_same_header_formats_and_totals() {
    let lab = lab();
    let link = Tool(lab.directory().join("kafka-consumer-perf-test.sh"));
    std::os::unix::fs::symlink(fetchscope().0, &link.0).unwrap();
    lab.filled("pair-a", 2, 1, 30_000, 100);
    lab.filled("pair-b", 1, 1, 1000, 333);
    let servers = lab.bootstrap(Listener::Direct);
    for flags in [
        "--topic pair-a --num-records 60000",
        "--include 'pair-.' --messages 61000 --fetch-size 65536 --socket-buffer-size 1048576 --timeout 20000",
        "--topic pair-a --num-records 60000 --hide-header --date-format \"yy/MM/dd'T'HH\" --command-property client.id=x",
        "--topic pair-a --num-records 60000 --show-detailed-stats --reporting-interval 1",
    ] {
        let line = format!("--bootstrap-server {servers} {flags}");
        let javas = lab::run(&mut lab.tool("ConsumerPerformance", &line));
        let ours = link.run(&line).exits(0).stdout.clone();
        let [javas, ours] = [&javas, &ours]
            .map(|text| text.lines().filter(|line| line.contains(", ")).collect::<Vec<_>>());
        let (javas_row, our_row) = (javas[javas.len() - 1], ours[ours.len() - 1]);
        assert_eq!(shape(our_row), shape(javas_row), "{flags}");
        if !flags.contains("--hide-header") {
            assert_eq!(ours[0], javas[0]);
        }
        let totals =
            |row: &str| [2, 4].map(|column| row.split(", ").nth(column).unwrap().to_owned());
        if flags.contains("--show-detailed-stats") {
            assert_eq!(totals(our_row), ["5.7220", "60000"]);
        } else {
            assert_eq!((totals(our_row), ours.len()), (totals(javas_row), javas.len()));
        }
    }
}

#[test]
fn several_topics_repeat_and_a_single_consumer_has_times_per_broker_only() {
    let lab = lab();
    lab.filled("many-1", 6, 1, 500, 100);
    lab.filled("many-2", 3, 1, 100, 100);
    for engine in ENGINES {
        let run =
            perf(&lab, &format!("--include 'many-\\d' --single-consumer {engine}")).exits(0).json();
        assert!(run["totals"]["records"] == 3300 && warns(&run, "per_broker_only"));
        assert!(
            run["partitions"][0]["fetch_ms"]["p50"].is_null()
                && number(&run["brokers"][0]["fetch_ms"]["p50"]) > 0.0
        );
        let again = fetchscope().rerun(&run["repeat"], "--format json").exits(0).json();
        assert_eq!(rows(&again["partitions"], "records"), rows(&run["partitions"], "records"));
    }
}

#[test]
fn a_live_group_is_untouched_by_a_run_with_its_properties_file() {
    let lab = lab();
    lab.commit("service", ORDERS, &[10, 20, 30, 40, 50, 60]);
    let member =
        Consumer::join(&lab, "service", ORDERS, &[("group.instance.id", "service-1")], None);
    let (before, rebalances) = (lab.describe_group("service"), member.rebalances());
    let file = lab.directory().join("service.properties");
    let properties = "group.id=service\ngroup.instance.id=service-1\nenable.auto.commit=true\nauto.commit.interval.ms=10";
    std::fs::write(&file, properties).unwrap();
    let flags = format!("--topic orders --command-config {} --duration 2s", file.display());
    for engine in ENGINES {
        perf(&lab, &format!("{flags} --loop -X group.id=service {engine}"))
            .exits(0)
            .says("-X group.id is passed over");
    }
    assert!(start(&lab, Listener::Proxied, "diagnose", &flags).wait().json()["ladder"].is_object());
    assert!(before.len() == 6 && before.iter().all(|row| row.contains(&"service".into())));
    assert_eq!((lab.describe_group("service"), member.rebalances()), (before, rebalances));
}

#[test]
fn a_group_is_resumed_and_moved_only_by_commit() {
    let lab = lab();
    for (engine, group) in ENGINES.into_iter().zip(["resume-1", "resume-2"]) {
        let flags = format!("--topic orders --group {group} --messages 600 {engine}");
        let starts = ["", "--commit", "--commit", ""].map(|commit| {
            let run = perf(&lab, &format!("{flags} {commit}")).exits(0).json();
            assert!(run["totals"]["records"] == 600 && number(&run["totals"]["rebalance_s"]) > 0.0);
            run["partitions"][0]["start_offset"].clone()
        });
        assert_eq!(starts, [0, 0, 100, 200]);
    }
}

#[test]
fn two_instances_share_a_topic_and_read_each_record_once() {
    let lab = lab();
    let _slowed = [1, 2, 3].map(|id| lab.delay(id, ms(30)));
    let flags = "--topic orders --group sharing --commit --fetch-size 128KiB --messages 120000 --timeout 3s";
    let first = perf_under_way(&lab, 1, &format!("{flags} {}", ENGINES[0]));
    let second = perf(&lab, &format!("{flags} {}", ENGINES[1]));
    let records = [first.wait(), second]
        .map(|finished| number(&finished.exits(0).json()["totals"]["records"]));
    assert!(records[0] + records[1] == 120_000.0 && records[1] > 10_000.0, "{records:?}");
}

#[test]
fn a_connect_workers_file_reads_what_its_consumers_would() {
    let lab = lab();
    lab.topic("sink", 1, 1);
    let writer = lab.writer(&[("transactional.id", "sink")]);
    for (records, commit) in [(50, false), (100, true)] {
        writer.transaction("sink", Fill { partitions: 0..1, records, bytes: 10 }, commit);
    }
    let file = lab.directory().join("worker.properties");
    std::fs::write(&file, "group.id=connect\nconsumer.isolation.level=read_committed").unwrap();
    let flags = format!("--topic sink --command-config {}", file.display());
    lab::wait_until("the last marker is written", || {
        perf(&lab, &flags).json()["partitions"][0]["end_offset"] == 152
    });
    for engine in ENGINES {
        assert_eq!(perf(&lab, &format!("{flags} {engine}")).json()["totals"]["records"], 100);
    }
}
