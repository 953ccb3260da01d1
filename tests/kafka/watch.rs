//! The events of `diagnose --watch`. The watch benchmark measures how exact their times are.

use lab::{Direction, Effect};

use super::*;

/// The result in the file of a running watch; `null` until there is one.
fn so_far(path: &str) -> Value {
    std::fs::read(path).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
}

/// Waits until the file has an event of this broker and cause, and returns it.
#[track_caller]
fn logged(path: &str, broker: i32, cause: &str, ongoing: bool) -> Value {
    let started = std::time::Instant::now();
    loop {
        let events = so_far(path)["events"].take();
        let is_it = |it: &&Value| {
            it["broker"] == broker && it["cause"] == cause && it["ongoing"] == ongoing
        };
        if let Some(event) = events.as_array().unwrap().iter().find(is_it) {
            return event.clone();
        }
        assert!(started.elapsed() < ms(60_000), "no {cause} on broker {broker} in {events}");
        std::thread::sleep(ms(250));
    }
}

fn start_watch(lab: &Lab, path: &str) -> Running {
    let line =
        format!("diagnose --watch --duration 4s -b {} -o {path}", lab.bootstrap(Listener::Direct));
    let watch = lab.switch().start_on(0, &mut fetchscope().command(&line));
    lab::wait_until("the first diagnosis is saved", || !so_far(path).is_null());
    watch
}

#[test]
fn delay_a_freeze_loss_and_a_dead_link_are_logged_and_survive_a_kill() {
    let (_turn, lab) = network::switched();
    let path = saved(lab, "watch");
    let watch = start_watch(lab, &path);
    let impair =
        |effect: Effect, broker| lab.switch().impair(effect.on(broker, Direction::FromBroker));
    let faults: [(_, _, _, &dyn Fn() -> lab::Fault<'static>); 4] = [
        (1, "latency", "network late too", &|| impair(Effect::Delay(ms(200)), 1)),
        (2, "pauses", "network on time", &|| lab.freeze(2)),
        (3, "loss", "packets lost from it", &|| impair(Effect::Loss(0.05), 3)),
        (1, "unreachable", "", &|| impair(Effect::Loss(1.0), 1)),
    ];
    for (broker, cause, words, inject) in faults {
        let fault = inject();
        std::thread::sleep(ms(if cause == "loss" { 6000 } else { 4000 }));
        drop(fault);
        let event = logged(&path, broker, cause, false);
        assert!(event["message"].as_str().unwrap().contains(words), "{event}");
    }
    drop(watch);
    let report = fetchscope().run(&format!("report {path} --format html"));
    report.exits(0).prints("Latency over time").prints("broker 2, no response for");
}

#[test]
fn a_broker_that_restarts_is_followed() {
    let _turn = turn();
    let lab = Lab::start(Options { switched: true, light_jit: true, ..Options::default() });
    lab.filled(ORDERS, 3, 3, 2000, 1000);
    let path = saved(&lab, "restart");
    let watch = start_watch(&lab, &path);
    lab.kill(3);
    logged(&path, 3, "unreachable", true);
    logged(&path, 3, "left", false);
    lab.revive();
    logged(&path, 3, "joined", false);
    logged(&path, 3, "unreachable", false);
    watch.interrupt().exits(130).says("broker 3, is back in the cluster");
}
