//! Both engines count exactly what was produced.

use lab::{Fill, number};

use super::*;

/// Asserts the records and payload bytes of all three ways to read, and returns the results. Split
/// ranges must give the same.
#[track_caller]
fn counts(lab: &Lab, flags: &str, records: u64, record_bytes: u64) -> [Value; 3] {
    if !["--single-consumer", "--concurrency", "--from-latest"]
        .iter()
        .any(|flag| flags.contains(flag))
    {
        for decode in ["", "--decode"] {
            let run =
                perf(lab, &format!("{flags} --split --concurrency 5 {decode}")).exits(0).json();
            assert_eq!(run["totals"]["records"], records, "{flags} --split {decode}");
        }
    }
    [ENGINES[0], ENGINES[1], "--engine wire"].map(|engine| {
        let run = perf(lab, &format!("{flags} {engine}")).exits(0).json();
        let payload = (engine != "--engine wire").then_some(records * record_bytes);
        let totals = &run["totals"];
        assert_eq!(totals["records"], records, "{flags} {engine}");
        assert_eq!(totals["payload_bytes"].as_u64(), payload, "{flags} {engine}");
        run
    })
}

#[test]
fn every_codec_of_both_producers_counts_from_the_middle_of_a_batch() {
    let lab = lab();
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    lab.topic("codecs", 5, 1);
    for (codec, p) in codecs.into_iter().zip(0..) {
        let fill = Fill { partitions: p..p + 1, records: 5000, bytes: 100 };
        lab.writer(&[("compression.type", codec)]).fill("codecs", fill);
    }
    let flags = "--topic codecs --partitions 0-4 --offsets 7,101,1333,2500,4999";
    for run in counts(&lab, flags, 25_000 - 8940, 100) {
        assert_eq!(rows(&run["partitions"], "records"), [4993, 4899, 3667, 2500, 1]);
    }
    for codec in &codecs[1..] {
        let (topic, servers) = (format!("java-{codec}"), lab.bootstrap(Listener::Internal));
        lab.topic(&topic, 1, 1);
        lab::run(&mut lab.tool(
            "ProducerPerformance",
            &format!(
                "--bootstrap-server {servers} --topic {topic} --num-records 5000 --record-size 100 \
                 --throughput -1 --command-property compression.type={codec} batch.size=131072"
            ),
        ));
        counts(&lab, &format!("--topic {topic} --partitions 0 --offsets 777"), 4223, 100);
    }
}

#[test]
fn exactly_the_records_asked_for_and_the_same_again() {
    let lab = lab();
    lab.filled("thirty", 3, 1, 10_000, 1000);
    for run in counts(&lab, "--topic thirty --messages 3000", 3000, 1000) {
        assert_eq!(rows(&run["partitions"], "next_offset"), [1000; 3]);
        assert!(number(&run["totals"]["setup_s"]) > 0.0);
        let again = fetchscope().rerun(&run["repeat"], "--format json").exits(0).json();
        for key in ["start_offset", "next_offset", "records", "payload_bytes"] {
            assert_eq!(rows(&again["partitions"], key), rows(&run["partitions"], key));
        }
    }
    counts(&lab, "--topic thirty --brokers 2,3 --messages-per-partition 7", 14, 1000);
}

#[test]
fn both_engines_see_the_same_bytes_on_the_wire() {
    let lab = lab();
    let [client, wire, _] = counts(&lab, "--topic orders --concurrency 2", 120_000, 1000)
        .map(|run| number(&run["totals"]["wire_bytes"]));
    assert!((client / wire - 1.0).abs() < 0.001, "{client} against {wire}");
}

#[test]
fn no_record_and_one_record_give_finite_figures_or_null() {
    let lab = lab();
    lab.topic("sparse", 1, 1);
    for run in counts(&lab, "--topic sparse", 0, 0) {
        assert!(run["totals"]["records_per_s"].is_null() && warns(&run, "no_data"));
        assert!(run["brokers"][0]["fetch_ms"]["p50"].is_null());
    }
    lab.writer(&[]).fill("sparse", Fill { partitions: 0..1, records: 1, bytes: 10 });
    for run in counts(&lab, "--topic sparse", 1, 10) {
        assert!(number(&run["totals"]["records_per_s"]) > 0.0);
        assert_eq!(run["brokers"][0]["fetch_ms"]["count"], 1);
        assert_eq!(run["verdict"]["status"], "inconclusive");
    }
}

#[test]
fn a_short_read_waits_and_keeps_the_wait_out_of_the_rate() {
    let lab = lab();
    lab.filled("short", 3, 1, 200, 100);
    for run in counts(&lab, "--topic short --messages 1000 --timeout 1500", 600, 100) {
        assert!(warns(&run, "short_read"));
        assert!(number(&run["totals"]["waited_s"]) >= 1.4);
        assert!(number(&run["totals"]["elapsed_s"]) < 1.0);
    }
}

#[test]
fn from_latest_and_from_time_leave_older_records_out() {
    let lab = lab();
    lab.filled("live", 1, 1, 500, 100);
    let (writer, between) = (lab.writer(&[]), jiff::Timestamp::now());
    writer.fill("live", Fill { partitions: 0..1, records: 40, bytes: 100 });
    counts(&lab, &format!("--topic live --from-time {between}"), 40, 100);
    counts(&lab, "--topic live --from-time '15m ago'", 540, 100);
    for engine in ENGINES {
        let run = std::thread::scope(|scope| {
            let flags = format!("--topic live --from-latest --messages 25 {engine}");
            let running = start(&lab, Listener::Proxied, "perf", &flags);
            let reader = scope.spawn(|| running.wait());
            while !reader.is_finished() {
                writer.fill("live", Fill { partitions: 0..1, records: 10, bytes: 100 });
            }
            reader.join().unwrap().exits(0).json()
        });
        assert_eq!(run["totals"]["records"], 25);
        assert!(number(&run["partitions"][0]["start_offset"]) >= 540.0);
    }
}

#[test]
fn transactions_count_by_isolation_level_and_end_at_a_marker() {
    let lab = lab();
    lab.topic("ledger", 1, 1);
    let writer = lab.writer(&[("transactional.id", "ledger")]);
    for (records, commit) in [(100, true), (30, false), (50, true), (5, false)] {
        writer.transaction("ledger", Fill { partitions: 0..1, records, bytes: 10 }, commit);
    }
    let committed = "--topic ledger --isolation-level read_committed";
    lab::wait_until("the last marker is written", || {
        perf(&lab, committed).json()["partitions"][0]["end_offset"] == 189
    });
    let runs = [
        counts(&lab, "--topic ledger", 185, 10),
        counts(&lab, committed, 150, 10),
        counts(&lab, &format!("{committed} --partitions 0 --offsets 110"), 50, 10),
        counts(&lab, "--topic ledger --partitions 0 --offsets 188", 0, 10),
    ];
    for run in runs.iter().flatten() {
        assert_eq!(run["partitions"][0]["next_offset"], 189);
        assert!(number(&run["totals"]["waited_s"]) < 2.0, "it waited for the timeout");
    }
}

#[test]
fn compaction_survivors_count_once() {
    let lab = lab();
    let compacted =
        [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    lab.topic_on("compacted", &[vec![1]], &compacted);
    // The cleaner keeps an idempotent producer's last batch even when it is empty.
    for (keys, idempotent) in
        [(0..10, "false"), (10..15, "true"), (4..15, "false"), (15..16, "false")]
    {
        let writer = lab.writer(&[("enable.idempotence", idempotent), ("linger.ms", "5000")]);
        writer.prefetch_metadata("compacted");
        keys.for_each(|key| writer.send("compacted", 0, Some(&format!("k{key:02}")), b"payload"));
        writer.flush();
        std::thread::sleep(ms(300));
    }
    let first = lab.log_directory(1).join("compacted-0/00000000000000000000.log");
    lab::wait_until("the cleaner has run", || {
        let mut dump = lab.tool("DumpLogSegments", &format!("--files {}", first.display()));
        let dump = Running::start(&mut dump).wait().stdout;
        dump.contains("baseOffset: 0 lastOffset: 9 count: 4")
            && dump.contains("baseOffset: 10 lastOffset: 14 count: 0")
    });
    for (offset, records) in [(0, 16), (2, 14), (4, 12), (12, 12)] {
        for fetch_size in [1, 1 << 20] {
            let range = format!("--partitions 0 --offsets {offset} --fetch-size {fetch_size}");
            counts(&lab, &format!("--topic compacted {range}"), records, 10);
        }
    }
}

#[test]
fn nothing_is_created_and_no_offset_is_reset() {
    let lab = lab();
    lab.filled("trimmed", 1, 1, 100, 10);
    lab.delete_records("trimmed", 0, 40);
    for engine in ENGINES {
        perf(&lab, &format!("--topic ordres {engine}")).exits(2).says("did you mean 'orders'");
        for offset in [39, 101] {
            let flags = format!("--topic trimmed --partitions 0 --offsets {offset} {engine}");
            perf(&lab, &flags).exits(2).says("Valid offsets are 40 to 100");
        }
    }
    assert_eq!(lab.leaders(1, "ordres"), []);
}

#[test]
fn a_split_partition_has_one_row_and_the_time_of_its_lanes_counts_once() {
    let lab = lab();
    let _fault = lab.delay(1, ms(20));
    let flags = "--topic orders --brokers 1 --partitions 0 -n 15000 --fetch-size 256KiB --split --concurrency 4";
    let run = perf(&lab, flags).exits(0).json();
    let row = &run["partitions"][0];
    assert_eq!((&row["records"], &row["next_offset"]), (&15_000.into(), &15_000.into()));
    assert_eq!(run["brokers"][0]["waits"]["connections"], 4);
    assert_eq!(row["active_s"], run["brokers"][0]["active_s"]);
    let again = fetchscope().rerun(&run["repeat"], "--format json").exits(0).json();
    assert_eq!(
        (&again["totals"]["records"], &again["settings"]["split"]),
        (&15_000.into(), &true.into())
    );
}
