//! Older brokers: four for real, and the versions between them through a proxy that hides the new.

use super::*;

fn reads_and_diagnoses(lab: &Lab, topic: &str) {
    for engine in ENGINES {
        let run = perf(lab, &format!("--topic {topic} --partitions 0,1 --offsets 7,1234 {engine}"))
            .exits(0)
            .json();
        assert_eq!(run["totals"]["payload_bytes"], (6000 - 1241) * 1000);
        assert_eq!(
            perf(lab, &format!("--topic {topic} --from-time 1h {engine}")).json()["totals"]["records"],
            6000
        );
    }
    let _fault = lab.delay(2, ms(40));
    let finished =
        start(lab, Listener::Proxied, "diagnose", &format!("--topic {topic} --duration 6s")).wait();
    let run = finished.exits(3).json();
    assert!(accused(&run) == [2] && !warns(&run, "weaker_evidence"), "{finished}");
}

fn on_real(version: &'static str) {
    let _turn = turn();
    let lab = Lab::start(Options { version, brokers: 2, light_jit: true, ..Options::default() });
    lab.topic("aged", 2, 2);
    // A new partition may fail a write that it has appended, and the retry would add it again.
    let fill = lab::Fill { partitions: 0..2, records: 3000, bytes: 1000 };
    lab.writer(&[("enable.idempotence", "true")]).fill("aged", fill);
    reads_and_diagnoses(&lab, "aged");
    let lag = |flags| start(&lab, Listener::Direct, "lag", flags).wait();
    lag("--group g").exits(4).says("does not exist");
    let directories = lab.ids().flat_map(|id| lab.log_directory(id).read_dir().unwrap().flatten());
    assert!(directories.map(|entry| entry.file_name()).all(|name| name != "__consumer_offsets-0"));
    let joined = perf(&lab, "--topic aged --group g --commit --messages 10").exits(0).json();
    assert_eq!(joined["totals"]["records"], 10);
    assert_eq!(lag("--group g").exits(0).json()["total_lag"], 5990);
    assert_eq!(lag("").exits(0).json()["total_lag"], 5990);
    lag("--share-group g").exits(4).says("Kafka 4.2");
    assert_eq!(
        start(&lab, Listener::Direct, "seed", "--topic new -n 60").wait().exits(0).json()["records"],
        60
    );
}

#[test]
fn kafka_1_0() {
    on_real("1.0.2");
}

/// It has Fetch 11, but its followers serve only a debugging consumer.
#[test]
fn kafka_2_3() {
    on_real("2.3.1");
}

#[test]
fn kafka_2_8() {
    on_real("2.8.2");
}

#[test]
fn kafka_3_9() {
    on_real("3.9.1");
}

#[test]
fn every_fetch_version_reads_the_same_and_a_missing_one_is_named() {
    let lab = lab();
    let pin =
        |versions: &[(i16, i16)]| lab.ids().for_each(|id| lab.proxy(id).pin_versions(versions));
    let _unpin = lab::Fault::until(|| pin(&[]));
    // The keys of Produce, Fetch, ListOffsets, Metadata and ApiVersions.
    let offer = |fetch: i16| {
        [(0, 7), (1, fetch), (2, (fetch - 3).clamp(2, 8)), (3, fetch.clamp(4, 8)), (18, fetch / 4)]
    };
    for version in 4..=11 {
        pin(&offer(version));
        for engine in ENGINES {
            let run =
                perf(&lab, &format!("--topic orders --partitions 1 --offsets 17777 {engine}"))
                    .exits(0)
                    .json();
            assert_eq!(run["totals"]["payload_bytes"], 2_223_000, "version {version}");
        }
    }
    pin(&offer(3));
    perf(&lab, "--topic orders --engine wire").exits(1).says("lacks Fetch version 4");
}
