//! Brokers that differ in distance and in their caches, as those in use do.

use lab::{Direction, Effect, Fault, number};

use super::*;

const ZONES_MS: [f64; 3] = [0.1, 0.7, 1.3];

/// With disks of 125 MB/s, warm caches and those round trips, for one test alone.
fn cluster(rtts_ms: [f64; 3]) -> (Vec<Fault<'static>>, MutexGuard<'static, ()>, &'static Lab) {
    static LAB: LazyLock<Lab> = LazyLock::new(|| {
        let options =
            Options { switched: true, slow_reads: true, light_jit: true, ..Options::default() };
        let lab = Lab::start(options);
        lab.switch().configure(9000, "cubic");
        lab.topic_on(ORDERS, &[vec![1, 2, 3], vec![2, 3, 1], vec![3, 1, 2]], &[]);
        lab.writer(&[]).fill(ORDERS, lab::Fill { partitions: 0..3, records: 60_000, bytes: 1000 });
        lab.wait_until_in_sync(&[ORDERS]);
        // Fresh brokers get twice as fast over their first thousand fetches.
        perf(
            &lab,
            "--topic orders --engine wire --fetch-size 64KiB --duration 4s --loop --no-diagnosis",
        )
        .exits(0);
        lab
    });
    let turn = turn();
    LAB.enter();
    let mut conditions = Vec::new();
    for (id, rtt) in (1..).zip(rtts_ms) {
        let delay = Effect::Delay(Duration::from_secs_f64(rtt / 1000.0));
        conditions.push(LAB.switch().impair(delay.on(id, Direction::FromBroker)));
        conditions.push(LAB.read_speed(id, 125e6));
        LAB.cache(id);
    }
    (conditions, turn, &LAB)
}

fn measure(lab: &Lab, command: &str) -> Value {
    let line = format!("{command} -b {} --format json", lab.bootstrap(Listener::Direct));
    lab.switch().start_on(0, &mut fetchscope().command(&line)).wait().json()
}

#[track_caller]
fn assert_verdict(run: &Value, cause_on_broker_1: Option<&str>) {
    let verdict = &run["verdict"];
    let is_right = match cause_on_broker_1 {
        Some(cause) => accused(run) == [1] && verdict["findings"][0]["cause"] == cause,
        None => verdict["status"] == "healthy",
    };
    assert!(is_right, "{}", verdict["summary"]);
}

#[track_caller]
fn assert_rate(mib_per_s: &Value, bytes_per_s: f64) {
    let share = number(mib_per_s) * f64::from(1 << 20) / bytes_per_s;
    assert!((0.75..1.25).contains(&share), "{mib_per_s} MiB/s for {bytes_per_s} bytes a second");
}

#[test]
fn zones_and_a_cold_cache_are_healthy_and_a_slower_disk_has_its_rate() {
    let (_conditions, _turn, lab) = cluster(ZONES_MS);
    lab.evict(1);
    let run = measure(lab, "diagnose");
    assert_verdict(&run, None);
    assert_eq!([0, 2].map(|at| &run["brokers"][at]["limit"]), ["disk", "window"]);

    let _fault = lab.read_speed(1, 40e6);
    lab.ids().for_each(|id| lab.evict(id));
    let run = measure(lab, "diagnose");
    assert_verdict(&run, Some("storage"));
    assert_rate(&run["brokers"][0]["disk_mib_per_s"], 40e6);
}

#[test]
fn a_near_broker_on_a_gigabit_link_is_named_beside_further_ones() {
    let (_conditions, _turn, lab) = cluster(ZONES_MS);
    let _fault = lab.switch().impair(Effect::Cap(125e6).on(1, Direction::FromBroker));
    let run = measure(lab, "diagnose");
    assert_verdict(&run, Some("bandwidth"));
    assert_rate(&run["brokers"][0]["link_mib_per_s"], 125e6);
    assert_eq!(run["brokers"][0]["limit"], "link");
}

#[test]
fn a_far_cluster_is_healthy_and_perf_names_a_further_broker_by_itself() {
    let (_conditions, _turn, lab) = cluster([60.0; 3]);
    assert_verdict(&measure(lab, "diagnose"), None);

    let _fault = lab.switch().impair(Effect::Delay(ms(10)).on(1, Direction::FromBroker));
    for engine in ["client", "wire"] {
        let run = measure(lab, &format!("perf --topic orders --duration 3s --engine {engine}"));
        assert_verdict(&run, Some("latency"));
        assert!(run["close_look"].is_null());
    }
}

#[test]
fn a_far_link_is_named_although_its_broker_paces_each_connection() {
    let (_conditions, _turn, lab) = cluster([40.0; 3]);
    lab.switch().configure(9000, "bbr");
    let _bbr = Fault::until(|| lab.switch().configure(9000, "cubic"));
    let _fault = lab.switch().impair(Effect::Cap(45e6).on(1, Direction::FromBroker));
    let run = measure(lab, "diagnose");
    assert_verdict(&run, Some("bandwidth"));
    assert_rate(&run["brokers"][0]["link_mib_per_s"], 45e6);
}

#[test]
fn perf_tells_a_cold_cache_from_a_slow_disk_by_a_diagnosis() {
    let (_conditions, _turn, lab) = cluster([0.1; 3]);
    let _slow = lab.read_speed(1, 35e6);
    let read = |flags| measure(lab, &format!("perf --topic orders --messages 60000 {flags}"));
    lab.evict(1);
    assert_eq!(read("--no-diagnosis")["verdict"]["status"], "inconclusive");
    lab.evict(1);
    assert_verdict(&read(""), None);
    lab.ids().for_each(|id| lab.evict(id));
    assert_verdict(&read(""), Some("storage"));
}

#[test]
fn a_diagnosis_gives_each_brokers_load() {
    let (_conditions, _turn, lab) = cluster(ZONES_MS);
    let diagnose = || measure(lab, "diagnose --duration 4s");
    let run = lab.while_writing(ORDERS, &[300.0, 100.0, 100.0], diagnose);
    for (place, rate) in [(0, 300.0), (1, 100.0)] {
        let profile = &run["ladder"]["pulses"][place]["profile"];
        let shares =
            [number(&profile["led_writes_per_s"]) / rate, number(&profile["writes_per_s"]) / 500.0];
        assert!(shares.iter().all(|share| (0.7..1.3).contains(share)), "{profile}");
        assert!(profile["leaders"] == 1 && profile["send_buffer"] == 102_400, "{profile}");
    }
}
