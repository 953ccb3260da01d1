//! What the benchmarks with seeded trials share.

use std::path::PathBuf;

use fastrand::Rng;

#[derive(clap::Args)]
pub struct Seeded {
    /// The seed of the first trial
    #[arg(long)]
    pub seed: u64,
    /// Where the trials are saved
    #[arg(long, default_value = "target/trials")]
    pub into: PathBuf,
    /// The binary to try
    #[arg(long, default_value = env!("CARGO_BIN_EXE_fetchscope"))]
    pub binary: PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

/// As likely in each decade.
pub fn between(low: f64, high: f64, random: &mut Rng) -> f64 {
    low * (high / low).powf(random.f64())
}
