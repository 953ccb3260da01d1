//! `diagnose` under the limits that it shares with other clients. The benchmark of its impact measures
//! how long those wait.

use lab::{Direction, Effect, Fill, number};

use super::network::switched;
use super::*;

fn diagnose(lab: &Lab, flags: &str) -> Finished {
    start(lab, Listener::Proxied, "diagnose", &format!("--topic orders {flags}")).wait()
}

/// The kinds of limit to which broker 2's load has yielded.
fn limits(run: &Value) -> Vec<Value> {
    rows(&run["ladder"]["pulses"][1]["limits"], "kind")
}

#[test]
fn an_application_keeps_its_connections_whether_or_not_the_broker_tells_its_limit() {
    let (_turn, lab) = switched();
    let _limit = lab.limit_connections("max.connections.per.ip", 10);
    for is_hidden in [false, true] {
        let _hidden = is_hidden.then(|| lab.hide_settings());
        let (finished, connects) =
            lab.beside_application((Listener::Proxied, 2), 6, ms(100), || {
                diagnose(lab, "--duration 5s")
            });
        assert!(connects.tried > 20 && connects.refused <= 1, "{connects:?} {finished}");
        let run = finished.prints("max.connections.per.ip").json();
        assert!(accused(&run).is_empty() && limits(&run).contains(&"refusal".into()), "{finished}");
        assert!(!is_hidden || run["verdict"]["status"] == "inconclusive", "{finished}");
        let checks = run["verdict"]["checks"].as_array().unwrap().iter();
        let mut of_connections =
            checks.filter(|it| it["broker"] == 2 && it["check"] == "connections");
        assert_eq!(of_connections.next().unwrap()["outcome"], "untested");
    }
}

#[test]
fn a_limit_on_the_rate_of_connections_is_kept_to_or_met_once() {
    let (_turn, lab) = switched();
    let _limit = lab.limit_connections("max.connection.creation.rate", 3);
    let flows = |run: &Value| {
        rows(&run["ladder"]["flows"], "broker").into_iter().filter(|id| *id == 2).count()
    };
    let run = diagnose(lab, "--duration 4s").prints("max.connection.creation.rate").json();
    assert!(limits(&run) == ["connect_rate"] && flows(&run) <= 2, "{run}");

    let _hidden = lab.hide_settings();
    let finished = diagnose(lab, "--max-connect-rate 8");
    let run = finished.prints("max.connection.creation.rate").json();
    assert!(
        limits(&run) == ["delay"] && flows(&run) < 30 && accused(&run).is_empty(),
        "{finished}"
    );
}

#[test]
fn without_the_brokers_settings_connections_start_slowly_and_still_find_faults() {
    let (_turn, lab) = switched();
    let _hidden = lab.hide_settings();
    let line = format!("diagnose -b {} --format json", lab.bootstrap(Listener::Proxied));
    let diagnose = || lab.switch().start_on(0, &mut fetchscope().command(&line)).wait();
    let finished = diagnose();
    let run = finished.json();
    let flows = rows(&run["ladder"]["flows"], "broker").into_iter().filter(|id| *id == 2).count();
    assert!((15..36).contains(&flows) && accused(&run).is_empty(), "{flows} {finished}");
    for (effect, cause) in [(Effect::Loss(0.01), "loss"), (Effect::Mtu(1200), "mtu")] {
        let _fault = lab.switch().impair(effect.on(2, Direction::ToBroker));
        let finished = diagnose();
        let run = finished.exits(3).json();
        assert!(
            accused(&run) == [2] && run["verdict"]["findings"][0]["cause"] == cause,
            "{finished}"
        );
    }
}

#[test]
fn a_quota_is_left_to_the_application_and_hides_no_latency() {
    const QUOTA: f64 = 1048576.0;
    let lab = lab();
    let _fault = lab.delay(2, ms(30));
    for (client_id, is_hidden) in [("told", false), ("untold", true)] {
        lab.quota(client_id, Some(QUOTA));
        let _hidden = is_hidden.then(|| lab.hide_settings());
        let finished = diagnose(&lab, &format!("--client-id {client_id}"));
        lab.quota(client_id, None);
        let run = finished.exits(3).json();
        assert!(
            accused(&run) == [2] && run["verdict"]["findings"][0]["cause"] == "latency",
            "{finished}"
        );
        let elapsed = number(&run["ladder"]["elapsed_s"]);
        let rounds = run["ladder"]["rounds"].as_array().unwrap().iter();
        let late = rounds
            .flat_map(|round| round["climbs"].as_array().unwrap())
            .filter(|times| times["broker"] == 1 && number(&times["at_s"]) > elapsed / 2.0);
        let read: f64 = late.map(|times| 3.0 * number(&times["first"]["bytes"])).sum();
        // After a throttle, the last large round is waited off first.
        assert!(
            (read > 0.0 || is_hidden) && read < 0.35 * QUOTA * elapsed / 2.0,
            "{read} in {elapsed} s"
        );
        assert_eq!(limits(&run), [if is_hidden { "throttle" } else { "read_quota" }]);
    }
}

#[test]
fn a_slow_disk_is_named_without_a_stall_on_its_large_batches() {
    let lab = lab();
    lab.topic("large-batches", 3, 3);
    // The first batch is small, as a producer's often is.
    for records in [1, 30_000] {
        let fill = Fill { partitions: 0..3, records, bytes: 1000 };
        lab.writer(&[("batch.size", "1000000")]).fill("large-batches", fill);
    }
    let chosen = "--partitions 0,1,2 --offsets 9000,9000,9000";
    for (rate, flags) in [(7_000_000, ""), (2_000_000, ""), (2_000_000, chosen)] {
        let _disk = lab.slow_disk(2, rate);
        lab.evict(2);
        assert_named_without_a_stall(&lab, flags);
    }
}

fn assert_named_without_a_stall(lab: &Lab, flags: &str) {
    let flags = format!("--topic large-batches {flags}");
    let finished = start(lab, Listener::Direct, "diagnose", &flags).wait();
    let run = finished.json();
    let rounds = run["ladder"]["rounds"].as_array().unwrap().iter();
    let mut cold_reads = rounds
        .filter(|round| round["fresh"] == true)
        .flat_map(|round| round["climbs"].as_array().unwrap())
        .filter(|times| times["broker"] == 2);
    // A larger part would stall the network thread after the cut, where no time shows it.
    let is_brief = |read: &Value| {
        let ms = |key: &str| read[key].as_f64().unwrap();
        read["bytes"] == 4096 && ms("total") - ms("first_byte") < 70.0
    };
    assert!(cold_reads.all(|times| is_brief(&times["first"])), "{finished}");
    assert!(
        accused(&run) == [2] && run["verdict"]["findings"][0]["cause"] == "storage",
        "{finished}"
    );
}

#[test]
fn a_slow_disk_is_never_healthy_for_large_batches_that_were_not_expected() {
    let lab = lab();
    lab.topic("mixed-batches", 3, 3);
    // The small batches span nearly all of the log's time, and the large ones hold nearly all of its records.
    let writer = lab.writer(&[("batch.size", "1000000")]);
    for days in (1..=8).rev() {
        let age = Duration::from_secs(days * 86_400 / 2);
        (0..3).for_each(|partition| writer.send_aged("mixed-batches", partition, age, b"small"));
        writer.flush();
    }
    writer.fill("mixed-batches", Fill { partitions: 0..3, records: 30_000, bytes: 1000 });
    let _disk = lab.slow_disk(2, 2_000_000);
    lab.evict(2);
    let finished = start(&lab, Listener::Direct, "diagnose", "--topic mixed-batches").wait();
    let run = finished.json();
    let mut checks = run["verdict"]["checks"].as_array().unwrap().iter();
    let storage = checks.find(|it| it["broker"] == 2 && it["check"] == "storage").unwrap();
    assert!(storage["outcome"] == "doubtful" || storage["outcome"] == "proven", "{finished}");
}
