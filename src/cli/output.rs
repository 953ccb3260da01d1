//! The flags that say where a result goes, and the exit code that it earns.

use std::path::PathBuf;

use crate::error::{Exit, Result};
use crate::report::{self, Format, Output, console};
use crate::run::{Run, Status};
use crate::stop::Stop;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The form of the result [default: by the extension of --output, else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write the result to this file, whole or not at all
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// A place that is known to take a result.
pub struct Destination {
    pub format: Format,
    pub output: Output,
}

impl OutputArgs {
    pub fn open(&self) -> Result<Destination> {
        self.open_as(Format::Table)
    }

    pub fn open_as(&self, usual: Format) -> Result<Destination> {
        let suggested = || Format::of_extension(self.output.as_ref()?.extension()?.to_str()?);
        let format = self.format.or_else(suggested).unwrap_or(usual);
        Ok(Destination { format, output: Output::open(self.output.as_deref())? })
    }
}

impl Destination {
    pub fn deliver(&self, run: &Run) -> Result<()> {
        self.deliver_with(run, || self.output.deliver(&report::render(run, self.format)))
    }

    /// Puts the warnings before what `write` writes, and a verdict that it would hide after it.
    pub fn deliver_with(&self, run: &Run, write: impl FnOnce() -> Result<()>) -> Result<()> {
        run.warnings.iter().for_each(|warning| console::warning(&warning.message));
        write()?;
        if !self.output.is_stdout()
            || self.format == Format::Kafka && run.verdict.status == Status::Suspect
        {
            console::note(&run.verdict.summary);
        }
        Ok(())
    }
}

/// The exit code of a measuring command. A `gate` also answers for the verdict.
pub fn exit(run: &Run, gate: bool, stop: &Stop) -> Exit {
    match run.verdict.status {
        _ if stop.is_raised() => Exit::Interrupted,
        _ if run.is_incomplete() => Exit::Failed,
        Status::Suspect if gate => Exit::Problem,
        Status::Inconclusive if gate => Exit::Unknown,
        _ => Exit::Ok,
    }
}
