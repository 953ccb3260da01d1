//! Renders a result in the chosen format, and delivers it with its warnings.

use std::sync::atomic::{AtomicBool, Ordering};

use super::console;
use super::exporter::Job;
use super::output::{Output, Written};
use crate::model::Status;
use crate::model::error::{Error, Result};
use crate::report::formats::{json, prometheus};
use crate::report::{self, Format, Report};

/// A format that suits the result, and an output that has been checked to be writable.
pub struct Destination {
    pub format: Format,
    pub output: Output,
    job: Job,
    pipe_closed: AtomicBool,
}

impl Destination {
    pub fn new(format: Format, output: Output) -> Self {
        Self { format, output, job: Job::default(), pipe_closed: AtomicBool::new(false) }
    }

    /// Sets the labels that the Prometheus format puts on the series about this process.
    pub fn with_job(self, job: &Job) -> Self {
        Self { job: job.clone(), ..self }
    }

    pub fn render(&self, result: &impl Report) -> String {
        report::render(result, self.format, &self.job.state(), self.output.columns())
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
        for warning in report::shown_warnings(result) {
            console::warning(&warning);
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
            self.pipe_closed.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Whether the reader has closed the pipe during a series of results, so that a watch can end.
    pub fn is_closed(&self) -> bool {
        self.pipe_closed.load(Ordering::Relaxed)
    }

    /// Whether each result takes the place of the one before.
    pub fn is_file(&self) -> bool {
        matches!(self.output, Output::File(_))
    }

    /// Whether this is a file for the node exporter's textfile collector.
    pub fn is_textfile(&self) -> bool {
        self.format == Format::Prometheus && !self.output.is_stdout()
    }

    /// Writes `up 0` in the Prometheus format. A textfile left unchanged would go on showing the
    /// last good figures.
    pub fn note_failure(&self, error: &Error) {
        if self.format == Format::Prometheus
            && matches!(error, Error::Failed(_) | Error::Exhausted(_) | Error::Login(_))
        {
            let families = self.job.state().export(Vec::new(), false);
            let _ = self.write(&prometheus::render(&families));
        }
    }
}
