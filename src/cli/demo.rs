//! `fetchscope demo`: runs `perf` or `diagnose` on an embedded cluster with one delayed broker.

use std::time::Duration;

use super::judge::judged;
use super::progress::LiveView;
use super::{console, diagnose};
use crate::cli::exit::exit;
use crate::cli::flags::output::OutputArgs;
use crate::cli::flags::values;
use crate::kafka::cluster::Cluster;
use crate::kafka::config::Settings;
use crate::kafka::rdkafka::embedded::{BROKERS, DemoCluster, TOPIC};
use crate::measure::Selection;
use crate::measure::perf::{self, Session};
use crate::model::error::{Exit, Result, catch_panic, failed, usage};
use crate::model::{CommandLine, Engine, FetchOptions, Run, Seconds, text};
use crate::system::clock::Instant;
use crate::system::limits;
use crate::system::stop::Stop;

/// With more, the demo would not get enough fetches from the slow broker within ten seconds.
const MAX_DELAY: Duration = Duration::from_millis(500);

/// In a watch the broker is healthy for the first of these, delayed for the second, and so on.
const WATCH_PHASES: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(25)];
/// The first healthy phase lasts only until the first diagnosis has ended.
const FIRST_PHASE: Duration = Duration::from_secs(8);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  fetchscope demo --slow-broker 3 --delay 50ms\n  fetchscope demo --watch"
)]
pub struct DemoArgs {
    /// The broker to delay
    #[arg(long, value_name = "ID", default_value_t = 2, value_parser = clap::value_parser!(i32).range(1..=i64::from(BROKERS)))]
    slow_broker: i32,
    /// The delay of each of its responses, up to 500ms; 0 leaves the cluster healthy
    #[arg(long, value_name = "TIME", default_value = "20ms", value_parser = values::pause_ms)]
    delay: Duration,
    /// What sends the fetch requests
    #[arg(long, value_enum, ignore_case = true, default_value = "client")]
    engine: Engine,
    /// On the wire engine, check CRCs, decompress and parse every record
    #[arg(long)]
    decode: bool,
    /// Run `diagnose`, which also names the cause
    #[arg(long, conflicts_with_all = ["engine", "decode"])]
    diagnose: bool,
    /// Run `diagnose --watch`, while the delay comes and goes
    #[arg(long, conflicts_with_all = ["engine", "decode"])]
    watch: bool,
    /// Print one report after another, also on a terminal
    #[arg(long, requires = "watch")]
    plain: bool,
    #[command(flatten)]
    output: OutputArgs,
    /// Exit with 3 if the verdict is suspect, and with 4 if it is inconclusive
    #[arg(long)]
    check: bool,
}

pub fn run(args: &DemoArgs, stop: &Stop) -> Result<Exit> {
    if args.delay > MAX_DELAY || !args.delay.subsec_nanos().is_multiple_of(1_000_000) {
        return Err(usage!(
            "--delay takes whole milliseconds from 0 to {}",
            text::duration(MAX_DELAY)
        ));
    }
    let destination = args.output.open::<Run>()?;
    let slow = Some((args.slow_broker, args.delay)).filter(|_| !args.delay.is_zero());
    console::note(&match slow {
        Some((id, delay)) => format!(
            "Starting {BROKERS} embedded brokers; broker {id} responds {} late{}.",
            text::duration(delay),
            if args.watch { " at times" } else { "" }
        ),
        None => format!("Starting {BROKERS} embedded brokers; none is delayed."),
    });
    let diagnoses = args.diagnose || args.watch;
    let embedded = DemoCluster::start(slow.filter(|_| !args.watch), diagnoses)
        .map_err(|e| failed!("the embedded cluster did not start: {e}"))?;
    let mut line = CommandLine::new("demo", &[]);
    line.flag("--slow-broker", args.slow_broker).flag("--delay", text::duration(args.delay));
    if diagnoses {
        line.switch("--diagnose", args.diagnose).switch("--watch", args.watch);
        return Ok(match run_diagnose(args, &embedded, line.finish(), stop)? {
            Exit::Problem | Exit::Unknown if !args.check => Exit::Ok,
            exit => exit,
        });
    }

    let launched = Instant::now();
    let duration_s = Some((Seconds::from(args.delay) * 14.0).max(Seconds(2.0)));
    let options = FetchOptions {
        engine: args.engine,
        decode: args.decode,
        duration_s,
        start_over: true,
        ..FetchOptions::default()
    };
    let selection = Selection { topics: vec![TOPIC.into()], ..Selection::default() };
    let mut cluster = Cluster::connect(&Settings::plaintext(&embedded.address())?, stop)?;
    let plan = perf::plan(&mut cluster, &selection, &options)?;
    let mut run = perf::read(
        &mut Session::new(&mut cluster, &options),
        &plan,
        &options,
        &Default::default(),
        launched,
        &LiveView::default(),
    )
    .map(judged)?;
    run.command = "demo".into();
    run.repeat =
        Some(line.flag("--engine", args.engine.name()).switch("--decode", args.decode).finish());
    destination.deliver(&run)?;
    Ok(exit(&run, args.check, stop))
}

fn run_diagnose(
    args: &DemoArgs,
    embedded: &DemoCluster,
    repeat: String,
    stop: &Stop,
) -> Result<Exit> {
    let flags = [args.watch.then_some("--watch"), args.plain.then_some("--plain")];
    let flags = Vec::from_iter(flags.into_iter().flatten());
    let address = embedded.address();
    let ended = Stop::default();
    // Only the thread that started the embedded cluster can change it.
    std::thread::scope(|scope| {
        let diagnosing = limits::spawn_scoped(scope, "diagnose", || {
            let exit = catch_panic(|| diagnose::demo(&address, &flags, &args.output, repeat, stop));
            ended.raise();
            exit.flatten()
        })?;
        let [healthy, delayed] = WATCH_PHASES;
        let later = [(delayed, Duration::ZERO), (healthy, args.delay)].into_iter().cycle();
        for (after, delay) in [(FIRST_PHASE, args.delay)].into_iter().chain(later) {
            if !args.watch
                || ended.sleep(after).is_err()
                || embedded.delay(args.slow_broker, delay).is_err()
            {
                break;
            }
        }
        diagnosing.join().expect("its panics are caught")
    })
}
