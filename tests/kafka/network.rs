//! `diagnose` on brokers behind a switch. The recorded trials tell how often it is right.

use lab::{Bundle, Delayed, Direction, Effect, Impairment, number};

use super::*;

/// The switched cluster, for one test alone.
pub fn switched() -> (MutexGuard<'static, ()>, &'static Lab) {
    static LAB: LazyLock<Lab> = LazyLock::new(|| {
        let lab = Lab::start(Options { switched: true, light_jit: true, ..Options::default() });
        lab.filled(ORDERS, 3, 3, 20_000, 1000);
        // Fresh brokers get twice as fast over their first thousand fetches.
        perf(&lab, "--topic orders --engine wire --fetch-size 64KiB --duration 5s --loop").exits(0);
        lab
    });
    let turn = turn();
    LAB.enter();
    (turn, &LAB)
}

fn diagnose_from(lab: &Lab, client: usize, listener: Listener, flags: &str) -> Finished {
    let line =
        format!("diagnose --bootstrap-server {} --format json {flags}", lab.bootstrap(listener));
    lab.switch().start_on(client, &mut fetchscope().command(&line)).wait()
}

/// Asserts that broker 2 alone is named, for `cause`, and returns the finding.
#[track_caller]
fn finding(lab: &Lab, listener: Listener, cause: &str) -> Value {
    let finished = diagnose_from(lab, 0, listener, "");
    let run = finished.exits(3).json();
    let finding = run["verdict"]["findings"][0].clone();
    assert!(accused(&run) == [2] && finding["cause"] == cause, "{finished}");
    finding
}

#[test]
fn loss_has_its_direction_and_its_rate() {
    let (_turn, lab) = switched();
    for (direction, name) in
        [(Direction::FromBroker, "from_broker"), (Direction::ToBroker, "to_broker")]
    {
        let _fault = lab.switch().impair(Effect::Loss(0.005).on(2, direction));
        let found = finding(lab, Listener::Direct, "loss");
        assert!(
            found["direction"] == name && (0.0025..0.01).contains(&number(&found["loss_rate"])),
            "{found}"
        );
    }
}

#[test]
fn one_short_read_of_perf_names_a_lossy_broker_on_both_engines() {
    let (_turn, lab) = switched();
    for (engine, share) in [("client", 0.03), ("wire", 0.03), ("client", 0.0)] {
        let _fault = lab.switch().impair(Effect::Loss(share).on(2, Direction::FromBroker));
        let line = format!(
            "perf -b {} --topic orders --partitions 0,1,2 --offsets 100,200,300 --engine {engine} \
             --format json",
            lab.bootstrap(Listener::Direct)
        );
        let finished = lab.switch().start_on(0, &mut fetchscope().command(&line)).wait();
        let run = finished.json();
        let is_lossy = |it: &Value| it["broker"] == 2 && it["cause"] == "loss";
        let findings = run["verdict"]["findings"].as_array().unwrap();
        assert_eq!(findings.iter().any(is_lossy), share > 0.0, "{finished}");
        let fetched = &run["brokers"][0];
        assert!(number(&fetched["tcp"]["packets"]) * 9000.0 >= number(&fetched["wire_bytes"]));
    }
}

#[test]
fn a_lossy_link_of_a_bundle_is_named_by_its_source_ports() {
    let (_turn, lab) = switched();
    let link = Bundle { links: 4 };
    let _fault = lab
        .switch()
        .impair(Impairment { bundle: Some(link), ..Effect::Loss(0.04).on(2, Direction::ToBroker) });
    let found = finding(lab, Listener::Direct, "loss");
    let ports = found["source_ports"].as_array().unwrap_or_else(|| panic!("{found}"));
    assert!(ports.iter().all(|port| link.carries(number(port) as u16)), "{found}");
}

#[test]
fn a_black_hole_has_its_size() {
    let (_turn, lab) = switched();
    let _fault = lab.switch().impair(Effect::Mtu(1450).on(2, Direction::FromBroker));
    let found = finding(lab, Listener::Direct, "mtu");
    assert!(found["largest_packet"] == 1450 && found["direction"] == "from_broker", "{found}");
}

#[test]
fn the_kernel_sees_three_milliseconds_and_missing_window_scaling() {
    let (_turn, lab) = switched();
    let fault = lab.switch().impair(Effect::Delay(ms(3)).on(2, Direction::ToBroker));
    finding(lab, Listener::Direct, "latency");
    drop(fault);
    let _fault = lab.switch().disable_window_scaling(2);
    let run = diagnose_from(lab, 0, Listener::Direct, "").exits(3).json();
    let checks = run["verdict"]["checks"].as_array().unwrap().iter();
    let proven = checks.filter(|it| it["check"] == "window_scaling" && it["outcome"] == "proven");
    assert_eq!(Vec::from_iter(proven.map(|it| &it["broker"])), [2]);
}

#[test]
fn late_connections_late_requests_and_a_cpu_limit_are_told_apart() {
    let (_turn, lab) = switched();
    let fault = lab.delay_some(2, ms(20), Delayed::OneConnectionIn(3));
    finding(lab, Listener::Proxied, "connections");
    drop(fault);
    let fault = lab.delay_some(2, ms(50), Delayed::OneRequestIn(8));
    finding(lab, Listener::Proxied, "overload");
    drop(fault);
    let _fault = lab.pauses(2, ms(40), ms(100));
    finding(lab, Listener::Direct, "pauses");
}

#[test]
fn a_path_that_reorders_is_no_fault() {
    let (_turn, lab) = switched();
    let reordering = Effect::Reordering { share: 0.05, by: ms(1) / 10 };
    let _path = lab.switch().impair(Impairment { broker: Some(2), ..reordering.everywhere() });
    let finished = diagnose_from(lab, 0, Listener::Direct, "");
    assert_eq!(accused(&finished.json()), [0; 0], "{finished}");
}

#[test]
fn a_second_host_shows_that_loss_is_on_one_path() {
    let (_turn, lab) = switched();
    let _fault = lab
        .switch()
        .impair(Impairment { client: Some(0), ..Effect::Loss(0.01).on(2, Direction::ToBroker) });
    let files = [(0, "near"), (1, "far")].map(|(client, label)| {
        let file = saved(lab, label);
        diagnose_from(lab, client, Listener::Direct, &format!("--label {label} --output {file}"));
        file
    });
    let finished = fetchscope().run(&format!("merge {} --check --format json", files.join(" ")));
    let paths = rows(&finished.exits(3).json()["verdict"]["findings"], "path");
    assert_eq!(paths, [serde_json::json!({"client": "near", "broker": 2})], "{finished}");
}

#[test]
fn loss_is_found_on_a_broker_that_holds_no_records() {
    let (_turn, lab) = switched();
    lab.topic_on("on-two", &[vec![1, 3]], &[]);
    lab.writer(&[]).fill("on-two", lab::Fill { partitions: 0..1, records: 5000, bytes: 1000 });
    for direction in [Direction::FromBroker, Direction::ToBroker] {
        let _fault = lab.switch().impair(Effect::Loss(0.03).on(2, direction));
        let finished = diagnose_from(lab, 0, Listener::Direct, "--topic on-two --brokers 1-3");
        let run = finished.exits(3).json();
        assert!(
            accused(&run) == [2] && run["verdict"]["findings"][0]["cause"] == "loss",
            "{finished}"
        );
    }
    lab.delete_topic("on-two");
}
