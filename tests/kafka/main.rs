//! Every claim about Kafka, on real Apache Kafka.

mod all_groups;
mod counts;
mod diagnose;
mod dropin;
mod experiments;
mod faults;
mod fleet;
mod host;
mod lag;
mod lag_reasons;
mod limits;
mod live;
mod load;
mod logins;
mod network;
mod old;
mod ownership;
mod production;
mod replicas;
mod secure;
mod slow;
mod telemetry;
mod tiered;
mod watch;
mod why;
mod write_path;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lab::{Finished, Lab, Listener, Options, Running, Tool, rows};
use serde_json::Value;

/// The flags of both engines when they do the same work.
const ENGINES: [&str; 2] = ["--engine client", "--engine wire --decode"];

/// A topic of six partitions with 20,000 records of 1,000 bytes each, on all three brokers.
const ORDERS: &str = "orders";

static LAB: LazyLock<Lab> = LazyLock::new(|| {
    let lab = Lab::start(Options { telemetry: true, ..Options::default() });
    lab.filled(ORDERS, 6, 3, 20_000, 1000);
    // Fresh brokers get twice as fast over their first thousand fetches.
    perf(&lab, "--topic orders --engine wire --fetch-size 64KiB --duration 5s --loop").exits(0);
    lab
});

/// Tests take turns, since they share two cores with their brokers.
static TURN: Mutex<()> = Mutex::new(());

fn turn() -> MutexGuard<'static, ()> {
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The default cluster, for one test alone.
struct Shared {
    _turn: MutexGuard<'static, ()>,
}

impl std::ops::Deref for Shared {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &LAB
    }
}

fn lab() -> Shared {
    let lab = Shared { _turn: turn() };
    lab.enter();
    // A test that failed may have left a broker down, or its partitions with other leaders.
    if TURN.is_poisoned() {
        lab.recover(ORDERS);
    }
    lab
}

/// `BINARY_UNDER_TEST` names another build, such as the static one.
fn fetchscope() -> Tool {
    let other = std::env::var_os("BINARY_UNDER_TEST");
    Tool(other.unwrap_or(env!("CARGO_BIN_EXE_fetchscope").into()).into())
}

/// Starts a command with JSON output.
fn start(lab: &Lab, listener: Listener, command: &str, flags: &str) -> Running {
    let servers = lab.bootstrap(listener);
    fetchscope().start(&format!("{command} --bootstrap-server {servers} --format json {flags}"))
}

fn perf(lab: &Lab, flags: &str) -> Finished {
    start(lab, Listener::Proxied, "perf", flags).wait()
}

/// Starts `perf`, and returns once it is reading from `broker`.
fn perf_under_way(lab: &Lab, broker: i32, flags: &str) -> Running {
    let before = lab.proxy(broker).fetches();
    let running = start(lab, Listener::Proxied, "perf", flags);
    lab::wait_until("it reads", || lab.proxy(broker).fetches() > before + 3);
    running
}

/// The brokers that a result blames.
fn accused(run: &Value) -> Vec<i64> {
    let findings = run["verdict"]["findings"].as_array().unwrap().iter();
    let blames = |f: &&Value| {
        f["partition"].is_null()
            && !["throttled", "load", "config"].iter().any(|it| f["cause"] == *it)
    };
    findings.filter(blames).filter_map(|f| f["broker"].as_i64()).collect()
}

fn warns(run: &Value, code: &str) -> bool {
    rows(&run["warnings"], "code").contains(&code.into())
}

/// The path of a result file that goes away with the lab.
fn saved(lab: &Lab, name: &str) -> String {
    format!("{}/{name}.json", lab.directory().display())
}

fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}
