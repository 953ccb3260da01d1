//! What the benchmarks on real Kafka share.

use std::path::PathBuf;
use std::process::Command;

use lab::{Finished, Running, Tool};

#[derive(clap::Parser)]
pub struct Args {
    /// Only the parts whose name holds one of these
    only: Vec<String>,
    /// The binary to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_fetchscope"))]
    binary: PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    pub fn wants(&self, part: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|word| part.contains(word))
    }

    pub fn tool(&self) -> Tool {
        Tool(self.binary.clone())
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

pub fn quantile(values: impl IntoIterator<Item = f64>, q: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * q).ceil() as usize).max(1) - 1]
}

pub struct Cost {
    pub finished: Finished,
    pub cpu_s: f64,
    pub peak_mib: f64,
}

/// Runs a command under GNU time. Its exit code may be that of any verdict.
pub fn timed(command: &Command) -> Cost {
    timed_with(command, Running::start)
}

pub fn timed_with(command: &Command, start: impl FnOnce(&mut Command) -> Running) -> Cost {
    let mut time = Command::new("time");
    time.args(["-f", "\n%U %S %M"]).arg(command.get_program()).args(command.get_args());
    time.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let finished = start(&mut time).wait();
    assert!(matches!(finished.code, Some(0 | 3 | 4)), "{finished}");
    let last = finished.stderr.lines().last().unwrap();
    let figures: Vec<f64> = last.split(' ').map(|word| word.parse().unwrap()).collect();
    Cost { cpu_s: figures[0] + figures[1], peak_mib: figures[2] / 1024.0, finished }
}
