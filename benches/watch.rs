//! Whether `diagnose --watch` logs short faults with their broker and their times, and what it costs.

use std::time::{Duration, Instant};

use clap::Parser;
use fastrand::Rng;
use jiff::Timestamp;
use lab::{Direction, Effect, Fault, Lab, Listener, Options, Tool};
use serde_json::Value;

/// A fault comes at a random time within each of these, after one part without any.
const PART: Duration = Duration::from_millis(28_570);
/// How far an event's start and end may be from the fault's.
const TOLERANCE_S: f64 = 1.0;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// 20 take ten minutes
    #[arg(long, default_value_t = 20)]
    faults: u32,
    /// Run as long, and inject none
    #[arg(long)]
    healthy: bool,
    /// Without the switch: on loopback, which reorders packets
    #[arg(long)]
    loopback: bool,
    /// Keep the result in this file
    #[arg(long)]
    record: Option<std::path::PathBuf>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_fetchscope"))]
    binary: std::path::PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

struct Injected {
    description: String,
    cause: &'static str,
    broker: i32,
    start: Timestamp,
    end: Timestamp,
}

fn main() {
    let args = Args::parse();
    let lab =
        Lab::start(Options { switched: !args.loopback, isolated: true, ..Options::default() });
    lab.filled("orders", 6, 3, 20_000, 1000);
    let path = args.record.clone().unwrap_or(lab.directory().join("watch.json"));
    let line =
        format!("diagnose --watch -b {} -o {}", lab.bootstrap(Listener::Direct), path.display());
    let tool = Tool(args.binary.clone());
    let watch = match args.loopback {
        true => tool.start(&line),
        false => lab.switch().start_on(0, &mut tool.command(&line)),
    };
    let started = Instant::now();
    let wait_until = |time: Duration| std::thread::sleep(time.saturating_sub(started.elapsed()));
    let mut random = Rng::with_seed(args.seed).fork();
    let mut injected = Vec::new();
    let mut memory_mib = Vec::new();
    for part in 1..=args.faults {
        wait_until(PART * part + Duration::from_millis(random.u64(..18_000)));
        let broker = random.i32(lab.ids());
        if !args.healthy {
            let (description, cause, fault) = inject(&lab, broker, part, &mut random);
            let start = Timestamp::now();
            std::thread::sleep(Duration::from_millis(random.u64(2000..=6000)));
            drop(fault);
            injected.push(Injected { description, cause, broker, start, end: Timestamp::now() });
        }
        wait_until(PART * (part + 1));
        memory_mib.push(resident_mib(watch.id()));
    }
    let cpu_share = cpu_s(watch.id()) / started.elapsed().as_secs_f64();
    watch.interrupt().exits(130);
    let run: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    score(&injected, run["events"].as_array().unwrap());
    println!(
        "{:.0?} with {} diagnoses: {:.1}% of a core",
        started.elapsed(),
        run["history"]["diagnoses"],
        100.0 * cpu_share
    );
    println!("Resident MiB after each part: {memory_mib:.0?}");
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
    // As likely in each decade.
    let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
    let impair = |effect: Effect| lab.switch().impair(effect.on(broker, direction));
    match number % 3 {
        0 => ("a freeze".into(), "pauses", lab.freeze(broker)),
        1 if lab.options.switched => {
            let delay = Duration::from_millis(between(30.0, 500.0) as u64);
            (format!("{delay:?} of delay {direction:?}"), "latency", impair(Effect::Delay(delay)))
        }
        _ => {
            let share = between(0.05, 0.3);
            let fault = if lab.options.switched {
                impair(Effect::Loss(share))
            } else {
                lab.loss(broker, share)
            };
            (format!("{:.0}% loss {direction:?}", 100.0 * share), "loss", fault)
        }
    }
}

fn score(injected: &[Injected], events: &[Value]) {
    let offset = |event: &Value, key: &str, from: Timestamp| {
        from.duration_until(event[key].as_str().unwrap().parse().unwrap()).as_secs_f64()
    };
    let mut others: Vec<_> = events.iter().collect();
    let [mut right, mut right_causes] = [0, 0];
    for &Injected { ref description, cause, broker, start, end } in injected {
        let overlaps = |event: &&Value| {
            event["broker"] == broker
                && offset(event, "start", end) < 0.0
                && offset(event, "end", start) > 0.0
        };
        let length = start.duration_until(end).as_secs_f64();
        let Some(event) = others.iter().position(overlaps).map(|place| others.remove(place)) else {
            println!("{description} on {broker} at {start:.1} for {length:.1} s: MISSED");
            continue;
        };
        let errors = [offset(event, "start", start), offset(event, "end", end)];
        let is_right = errors.iter().all(|error| error.abs() <= TOLERANCE_S);
        right += u32::from(is_right);
        right_causes += u32::from(event["cause"] == cause);
        let mark = if is_right { "" } else { " TOO FAR OFF" };
        println!(
            "{description} on {broker} for {length:.1} s: {} {}, off by {errors:.2?} s{mark}",
            event["cause"], event["message"]
        );
    }
    println!(
        "Of {} faults, {right} have their broker and times, and {right_causes} their cause.",
        injected.len()
    );
    println!("Other events: {}", others.len());
    for event in others {
        println!("{event}");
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
