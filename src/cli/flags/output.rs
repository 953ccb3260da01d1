//! The flags that say where a result goes, and the exit code that it earns.

use std::path::PathBuf;

use clap::ValueEnum;

use crate::cli::console;
use crate::cli::output::Output;
use crate::kafka::protocol::login_failures;
use crate::kafka::stop::Stop;
use crate::model::error::{Error, Exit, Result, usage};
use crate::model::{Run, Status, text};
use crate::report::formats::{json, prometheus};
use crate::report::{self, Format, Report, metrics};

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
    pub fn open<R: Report>(&self) -> Result<Destination> {
        self.open_as::<R>(Format::Table)
    }

    pub fn open_as<R: Report>(&self, usual: Format) -> Result<Destination> {
        let suggested = || Format::of_extension(self.output.as_ref()?.extension()?.to_str()?);
        let format = self.format.or_else(suggested).unwrap_or(usual);
        if !report::offers::<R>(format) {
            let offered =
                Format::value_variants().iter().filter(|&&format| report::offers::<R>(format));
            let names = offered
                .filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
            return Err(usage!("this kind of result has only the formats {}", text::list(names)));
        }
        Ok(Destination { format, output: Output::open(self.output.as_deref())? })
    }
}

impl Destination {
    pub fn render(&self, result: &impl Report) -> String {
        report::render(result, self.format, login_failures())
    }

    pub fn deliver(&self, result: &impl Report) -> Result<()> {
        self.deliver_with(result, || self.output.deliver(&self.render(result)))
    }

    /// Puts the warnings before what `write` writes, and a verdict that it would hide after it.
    pub fn deliver_with(
        &self,
        result: &impl Report,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        result.warnings().iter().for_each(|warning| console::warning(&warning.message));
        write()?;
        let suspect = result.runs().iter().any(|run| run.verdict.status == Status::Suspect);
        if !self.output.is_stdout() || self.format == Format::Kafka && suspect {
            console::note(result.summary());
        }
        Ok(())
    }

    /// One of a series of results. On a stream, JSON takes one line for each.
    pub fn deliver_next(&self, result: &impl Report) -> Result<()> {
        match (&self.output, self.format) {
            (Output::File(_), _) => self.output.write(&self.render(result)),
            (_, Format::Json) => self.output.write(&json::render(result, false)),
            _ => self.output.write(&format!("{}\n", self.render(result))),
        }
    }

    pub fn is_textfile(&self) -> bool {
        self.format == Format::Prometheus && !self.output.is_stdout()
    }

    /// A textfile that stayed as it was would go on showing the last good figures.
    pub fn note_failure(&self, error: &Error) {
        if self.format == Format::Prometheus && matches!(error, Error::Failed(_) | Error::Login(_))
        {
            let _ = self.output.write(&prometheus::render(&metrics::with_health(
                Vec::new(),
                false,
                login_failures(),
            )));
        }
    }
}

/// The exit code of a measuring command. A `gate` also answers for the verdict.
pub fn exit(run: &Run, gate: bool, stop: &Stop) -> Exit {
    if stop.is_raised() { Exit::Interrupted } else { verdict_exit(run, gate) }
}

pub fn verdict_exit(run: &Run, gate: bool) -> Exit {
    match run.verdict.status {
        _ if run.is_incomplete() => Exit::Failed,
        Status::Suspect if gate => Exit::Problem,
        Status::Inconclusive if gate => Exit::Unknown,
        _ => Exit::Ok,
    }
}
