//! Ranges that a broker has only in tiered storage.

use lab::{Fill, TIERED, number};

use super::*;

#[test]
fn remote_ranges_are_read_and_their_times_are_held_against_nobody() {
    let _turn = turn();
    let lab = Lab::start(Options { version: TIERED, brokers: 2, ..Options::default() });
    let configs = [
        ("remote.storage.enable", "true"),
        ("segment.bytes", "1048576"),
        ("local.retention.bytes", "2000000"),
    ];
    lab.topic_on("cold", &[vec![1, 2], vec![2, 1], vec![1, 2]], &configs);
    lab.writer(&[]).fill("cold", Fill { partitions: 0..3, records: 8000, bytes: 1000 });
    lab::wait_until("the oldest segments have left the brokers' disks", || {
        let logs = lab.ids().flat_map(|id| (0..3).map(move |p| (id, p)));
        let segments = |(id, p)| {
            let files =
                lab.log_directory(id).join(format!("cold-{p}")).read_dir().unwrap().flatten();
            files
                .filter(|file| file.path().extension().is_some_and(|extension| extension == "log"))
                .count()
        };
        logs.map(segments).all(|count| count <= 3)
    });
    for engine in ENGINES {
        for how in ["", "--single-consumer"] {
            let run = perf(&lab, &format!("--topic cold {engine} {how}")).exits(0).json();
            assert_eq!(rows(&run["partitions"], "records"), [8000; 3]);
            assert!(
                warns(&run, "tiered_storage") && accused(&run).is_empty(),
                "{}",
                run["warnings"]
            );
            let broker = &run["brokers"][0];
            assert!(
                number(&broker["remote_ms"]["count"]) > number(&broker["fetch_ms"]["count"]),
                "{broker}"
            );
        }
    }
    let from_start = r#"--offsets-json '{"cold":{"0":0,"1":0,"2":0}}'"#;
    start(&lab, Listener::Direct, "lag", &format!("{from_start} --page-age 1d")).wait().exits(0);
    let run = start(&lab, Listener::Direct, "diagnose", &format!("{from_start} --duration 3s"))
        .wait()
        .json();
    assert!(rows(&run["ladder"]["rounds"], "offset").iter().all(|offset| number(offset) > 4000.0));
    assert!(rows(&run["ladder"]["observations"], "probe").contains(&"remote read".into()));
    assert!(warns(&run, "tiered_storage") && accused(&run).is_empty(), "{}", run["verdict"]);
}
