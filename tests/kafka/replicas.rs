//! A cluster whose replica selector sends every consumer to a follower.

use lab::{Library, Workload};

use super::*;

#[test]
fn a_preferred_read_replica_keeps_no_command_from_reading() {
    let _turn = turn();
    let lab = Lab::start(Options { brokers: 2, redirects: true, ..Options::default() });
    lab.filled(ORDERS, 2, 2, 3000, 1000);
    // librdkafka follows the selector, as an application does. The wire engine reads the leaders.
    for (engine, brokers) in ENGINES.into_iter().zip([[2, 1], [1, 2]]) {
        let run = perf(&lab, &format!("--topic orders {engine}")).exits(0).json();
        assert_eq!(rows(&run["partitions"], "records"), [3000; 2]);
        assert_eq!(rows(&run["partitions"], "broker"), brokers);
    }
    let run = start(&lab, Listener::Direct, "diagnose", "--duration 2s").wait().json();
    assert_eq!(rows(&run["ladder"]["pulses"], "lacked"), [0, 0]);
    assert_eq!(rows(&run["ladder"]["rounds"][0]["climbs"], "broker").len(), 2);
    let lag = start(
        &lab,
        Listener::Direct,
        "lag",
        r#"--offsets-json '{"orders":{"0":5,"1":5}}' --page-age 1d"#,
    );
    lag.wait().exits(0);

    let mut workload = Workload::new(Library::Librdkafka, &lab.bootstrap(Listener::Direct), ORDERS);
    for (key, value) in
        [("client.rack", "r1"), ("fetch.min.bytes", "5000000"), ("fetch.max.wait.ms", "1500")]
    {
        workload.set(key, value);
    }
    workload.set("auto.commit.interval.ms", 500);
    let application = lab.application(&workload);
    let why = format!(
        "lag --group orders --command-config {} --why --for 6s",
        application.file.display()
    );
    lab.while_writing(ORDERS, &[20.0; 2], || {
        fetchscope()
            .run(&why)
            .exits(0)
            .prints("delay records by up to 1.50 s")
            .prints("a follower that its client.rack chose");
    });
}
