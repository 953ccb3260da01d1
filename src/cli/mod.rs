//! One file or directory for each command: its flags, and the lines that join the other layers.
//! Also what only a process has: the terminal, signals, result files and metric exporters.

mod about;
mod compare;
mod console;
mod demo;
mod destination;
mod diagnose;
mod exit;
mod exporter;
mod flags;
mod fleet;
mod inputs;
mod interval_rows;
pub mod judge;
mod lag;
mod live;
mod log;
mod merge;
mod named_cluster;
mod output;
mod perf;
mod poll;
mod progress;
mod report;
mod saved;
pub mod scenario;
mod seed;
mod signals;
mod stray_word;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::model::error::{Error, Exit, Result, catch_panic};
use crate::system::{clock, limits};

/// Finds the slow Kafka broker. Flags without a command mean `perf`.
#[derive(Debug, Parser)]
#[command(name = "fetchscope", version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show each step of connecting on stderr; twice, also every connection and librdkafka's debug log
    #[arg(long, short, global = true, action = clap::ArgAction::Count, help_heading = "Logging")]
    verbose: u8,
}

const EXIT_CODES: &str = "\
Exit codes:
  0    measured, or the gate passed
  1    the run failed or is incomplete
  2    bad arguments or a bad input file
  3    a gate found a problem
  4    a gate could not tell
  130  interrupted";

#[derive(Debug, Subcommand)]
enum Command {
    /// Read chosen partitions from chosen offsets, and compare the brokers
    Perf(Box<perf::PerfArgs>),
    /// Read the same bytes from every replica, and name the faulty broker and the kind of fault
    Diagnose(Box<diagnose::DiagnoseArgs>),
    /// Show which groups lag, and on which partitions and brokers; also a gate for schedulers
    Lag(Box<lag::LagArgs>),
    /// Show what applications report in their client telemetry: versions, latency and lag
    Fleet(Box<fleet::FleetArgs>),
    /// Run an experiment of several steps: a built-in scenario, or a scenario file
    Run(Box<scenario::RunArgs>),
    /// Say whether a repair worked, or anything got worse
    Compare(compare::CompareArgs),
    /// Join the results of several hosts
    Merge(merge::MergeArgs),
    /// Render a saved result in any format
    Report(report::ReportArgs),
    /// Write reproducible test data
    Seed(Box<seed::SeedArgs>),
    /// Run `perf` or `diagnose` on an embedded cluster with one slow broker; needs no Kafka
    Demo(demo::DemoArgs),
    /// Print the completion script for a shell
    #[command(after_help = "Example:\n  fetchscope completions bash > fetchscope.bash")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(after_help = "Example:\n  fetchscope man > fetchscope.1")]
    Man,
    /// Print the JSON schema of saved results
    #[command(after_help = "Example:\n  fetchscope schema > result.schema.json")]
    Schema,
}

/// Runs the `fetchscope` command line. `args` starts with the program's name.
///
/// It prints to stdout and stderr, takes over SIGINT and SIGTERM, and raises the soft limit on
/// open files.
pub fn run(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<_> = args.into_iter().collect();
    let name = args.first().and_then(|program| Path::new(program).file_name());
    let stands_in = name.is_some_and(|name| {
        name == "kafka-consumer-perf-test" || name == "kafka-consumer-perf-test.sh"
    });
    let args = with_command(args, stands_in);
    let fail = |error: Error| {
        console::error(&error.to_string());
        error.exit()
    };
    let mut program = Cli::command();
    let parsed = program
        .try_get_matches_from_mut(&args)
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let exit = match parsed {
        Ok((cli, matches)) => {
            let outcome = log::start(cli.verbose)
                .and_then(|()| inputs::protect(&program, &matches))
                .and_then(|()| catch_panic(|| execute(&cli.command, stands_in)).flatten());
            log::flush();
            outcome.unwrap_or_else(fail)
        }
        Err(error) if let Some(mistake) = stray_word::explain(&error, &args) => fail(mistake),
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() { Exit::Usage } else { Exit::Ok }
        }
    };
    ExitCode::from(exit as u8)
}

fn execute(command: &Command, stands_in: bool) -> Result<Exit> {
    // What every command that talks to a cluster begins with.
    let stop = || {
        limits::raise_open_files();
        clock::start()?;
        signals::stop_on_signals()
    };
    match command {
        Command::Perf(args) => perf::run(args, stands_in, &stop()?),
        Command::Diagnose(args) => diagnose::run(args, &stop()?),
        Command::Lag(args) => lag::run(args, &stop()?),
        Command::Fleet(args) => fleet::run(args, &stop()?),
        Command::Run(args) => scenario::run(args, &stop()?),
        Command::Compare(args) => compare::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Report(args) => report::run(args),
        Command::Seed(args) => seed::run(args, &stop()?),
        Command::Demo(args) => demo::run(args, &stop()?),
        Command::Completions { shell } => about::completions(*shell),
        Command::Man => about::man(),
        Command::Schema => about::schema(),
    }
}

/// Puts the command first: before a leading `-v`, and `perf` before flags that come without one.
fn with_command(mut args: Vec<OsString>, stands_in: bool) -> Vec<OsString> {
    let is_verbose = |arg: &OsString| ["-v", "-vv", "-vvv", "--verbose"].iter().any(|v| arg == v);
    let command = args.iter().skip(1).position(|arg| !is_verbose(arg)).map(|at| at + 1);
    if let Some(at) = command.filter(|&at| !args[at].to_string_lossy().starts_with('-')) {
        args[1..=at].rotate_right(1);
    }
    let own: &[&str] =
        if stands_in { &["--version"] } else { &["-h", "--help", "-V", "--version"] };
    let first = args.get(1).map(|first| first.to_string_lossy());
    if first.map_or(stands_in, |first| first.starts_with('-') && !own.contains(&&*first)) {
        args.insert(1, "perf".into());
    }
    args
}
