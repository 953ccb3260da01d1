//! A trial of `diagnose --watch`, with short faults at random times.

use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use fastrand::Rng;
use lab::trial::{Injected, Truth};
use lab::{Direction, Effect, Fault, Lab, Listener};
use serde_json::{Value, json};

use crate::faults::Kind;
use crate::production::Production;
use crate::seeded::between;
use crate::{Recorded, Setting};

/// A fault comes at a random time within each of these, after one part without any.
const PART: Duration = Duration::from_millis(28_570);

pub fn in_use(setting: &Setting, random: &mut Rng) -> Recorded {
    let draws =
        std::iter::repeat_with(|| Production::draw(setting.lab, setting.kind, false, random));
    let production = { draws }.find(Production::is_in_use).unwrap();
    let _conditions = production.set_up(setting.lab);
    let mut recorded = production.in_use(setting.lab, || trial(setting, random));
    recorded.conditions["production"] = json!(production);
    recorded
}

pub fn trial(&Setting { lab, tool, args, kind, .. }: &Setting, random: &mut Rng) -> Recorded {
    let command = "diagnose --watch";
    let [results, log] = ["results", "log"].map(|name| lab.directory().join(name));
    let servers = lab.bootstrap(Listener::Direct);
    // Nobody would empty a pipe meanwhile.
    let script = format!(r#"exec "$0" {command} -b {servers} --format json -vv >"$1" 2>"$2""#);
    let watch =
        lab.start_client(Command::new("sh").args(["-c", &script]).args([&tool.0, &results, &log]));
    let started = Instant::now();
    let wait_until = |time: Duration| std::thread::sleep(time.saturating_sub(started.elapsed()));
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let mut faults = Vec::new();
    let mut memory_mib = Vec::new();
    for part in 1..=args.parts {
        wait_until(PART * part + Duration::from_millis(random.u64(..18_000)));
        if kind != Kind::None {
            let broker = random.i32(lab.ids());
            let (description, cause, fault) = inject(lab, broker, part, random);
            let start = now();
            std::thread::sleep(Duration::from_millis(random.u64(2000..=6000)));
            drop(fault);
            let during = Some([start, now()]);
            faults.push(Injected { during, ..Injected::new(broker, cause, description) });
        }
        wait_until(PART * (part + 1));
        memory_mib.push(resident_mib(watch.id()).round());
    }
    let cpu_share = cpu_s(watch.id()) / started.elapsed().as_secs_f64();
    watch.interrupt().exits(130);
    eprintln!("{:.1}% of a core; resident MiB after each part: {memory_mib:?}", 100.0 * cpu_share);

    let [results, log] = [results, log].map(|path| std::fs::read_to_string(path).unwrap());
    let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let mut lines = Vec::from_iter(results.lines().map(parse));
    // The last diagnosis comes again if there have been events since.
    lines.dedup_by_key(|run| run["id"].clone());
    let diagnoses = lines.len();
    lines.extend(log.lines().filter_map(|line| Some(parse(line.split_once("Z sample ")?.1))));
    Recorded {
        command: command.into(),
        conditions: json!({ "cpu_share": cpu_share, "resident_mib": memory_mib }),
        truth: Truth::Watch { faults, diagnoses },
        lines,
    }
}

/// The kinds take turns. Returns its description, and the cause that should be named.
fn inject<'a>(
    lab: &'a Lab,
    broker: i32,
    number: u32,
    random: &mut Rng,
) -> (String, &'static str, Fault<'a>) {
    let direction = if random.bool() || !lab.options.switched {
        Direction::FromBroker
    } else {
        Direction::ToBroker
    };
    let impair = |effect: Effect| lab.switch().impair(effect.on(broker, direction));
    match number % 3 {
        0 => ("a freeze".into(), "pauses", lab.freeze(broker)),
        1 if lab.options.switched => {
            let delay = Duration::from_millis(between(30.0, 500.0, random) as u64);
            (format!("{delay:?} of delay {direction:?}"), "latency", impair(Effect::Delay(delay)))
        }
        _ => {
            let share = between(0.05, 0.3, random);
            let fault = if lab.options.switched {
                impair(Effect::Loss(share))
            } else {
                lab.loss(broker, share)
            };
            (format!("{:.0}% loss {direction:?}", 100.0 * share), "loss", fault)
        }
    }
}

fn cpu_s(pid: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

fn resident_mib(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}
