//! The flags that say where a result goes and in which format, the writing of it, and its exit code.

use std::cell::Cell;
use std::path::PathBuf;

use clap::ValueEnum;

use crate::cli::console;
use crate::cli::exporter::Job;
use crate::cli::output::{Output, Written};
use crate::kafka::stop::Stop;
use crate::model::error::{Error, Exit, Result, usage};
use crate::model::{Run, Status, text};
use crate::report::formats::{json, prometheus};
use crate::report::{self, Format, Report};

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The format of the result [default: by the extension of --output, else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write the result to this file, whole or not at all
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// A format that suits the result, and an output that has been checked to be writable.
pub struct Destination {
    pub format: Format,
    pub output: Output,
    job: Job,
    pipe_closed: Cell<bool>,
}

impl OutputArgs {
    pub fn open<R: Report>(&self) -> Result<Destination> {
        self.open_as::<R>(Format::Table)
    }

    pub fn open_as<R: Report>(&self, default_format: Format) -> Result<Destination> {
        let suggested = || Format::of_extension(self.output.as_ref()?.extension()?.to_str()?);
        let format = self.format.or_else(suggested).unwrap_or(default_format);
        if !report::offers::<R>(format) {
            let offered =
                Format::value_variants().iter().filter(|&&format| report::offers::<R>(format));
            let names = offered
                .filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
            return Err(usage!("this kind of result has only the formats {}", text::list(names)));
        }
        Ok(Destination {
            format,
            output: Output::open(self.output.as_deref())?,
            job: Job::default(),
            pipe_closed: Cell::new(false),
        })
    }
}

impl Destination {
    /// Sets the labels that the Prometheus format puts on the series about this process.
    pub fn with_job(self, job: &Job) -> Self {
        Self { job: job.clone(), ..self }
    }

    pub fn render(&self, result: &impl Report) -> String {
        report::render(result, self.format, &self.job.state())
    }

    pub fn deliver(&self, result: &impl Report) -> Result<()> {
        self.deliver_with(result, || self.output.deliver(&self.render(result)))
    }

    /// Prints the warnings, and calls `write`. Then it prints the summary if the user would miss it:
    /// when the result went to a file, or when Kafka's format hides a suspect verdict.
    pub fn deliver_with(
        &self,
        result: &impl Report,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        for warning in result.warnings() {
            console::warning(&warning.message);
        }
        write()?;
        let suspect = result.runs().iter().any(|run| run.verdict.status == Status::Suspect);
        if !self.output.is_stdout() || self.format == Format::Kafka && suspect {
            console::note(result.summary());
        }
        Ok(())
    }

    /// Writes one of a series of results. On a stream, JSON takes one line for each.
    pub fn deliver_next(&self, result: &impl Report) -> Result<()> {
        match (&self.output, self.format) {
            (Output::File(_), _) => self.write(&self.render(result)),
            (_, Format::Json) => self.write(&json::render(result, false)),
            _ => self.write(&format!("{}\n", self.render(result))),
        }
    }

    fn write(&self, text: &str) -> Result<()> {
        if self.output.write(text)? == Written::PipeClosed {
            self.pipe_closed.set(true);
        }
        Ok(())
    }

    /// Whether the reader has closed the pipe during a series of results, so that a watch can end.
    pub fn is_closed(&self) -> bool {
        self.pipe_closed.get()
    }

    /// Whether this is a file for the node exporter's textfile collector.
    pub fn is_textfile(&self) -> bool {
        self.format == Format::Prometheus && !self.output.is_stdout()
    }

    /// Writes `up 0` in the Prometheus format. A textfile left unchanged would go on showing the
    /// last good figures.
    pub fn note_failure(&self, error: &Error) {
        if self.format == Format::Prometheus && matches!(error, Error::Failed(_) | Error::Login(_))
        {
            let families = self.job.state().export(Vec::new(), false);
            let _ = self.write(&prometheus::render(&families));
        }
    }
}

/// The exit code of a measuring command. With `check`, it also reflects the verdict.
pub fn exit(run: &Run, check: bool, stop: &Stop) -> Exit {
    if stop.is_raised() { Exit::Interrupted } else { verdict_exit(run, check) }
}

pub fn verdict_exit(run: &Run, check: bool) -> Exit {
    match run.verdict.status {
        _ if run.is_incomplete() => Exit::Failed,
        Status::Suspect if check => Exit::Problem,
        Status::Inconclusive if check => Exit::Unknown,
        _ => Exit::Ok,
    }
}
