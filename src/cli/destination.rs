//! Renders a result in the chosen formats, and delivers it with its warnings.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::console;
use super::exporter::Job;
use super::output::{Output, Written};
use crate::model::error::{Error, Result};
use crate::model::{Status, lock};
use crate::report::formats::{json, prometheus};
use crate::report::{self, Format, Report};

/// Formats that suit the result, each with an output that has been checked to be writable.
pub struct Destination {
    targets: Vec<(Format, Output)>,
    job: Job,
    pipe_closed: AtomicBool,
    /// The newest result of a series, for each output that did not take it.
    unwritten: Mutex<Vec<(Format, Output, String)>>,
}

/// Which outputs get one of a series of results.
pub type Choice<'a> = &'a dyn Fn(Format, &Output) -> bool;

impl Destination {
    pub fn new(targets: Vec<(Format, Output)>) -> Self {
        Self {
            targets,
            job: Job::default(),
            pipe_closed: AtomicBool::new(false),
            unwritten: Mutex::default(),
        }
    }

    /// Sets the labels that the Prometheus format puts on the series about this process.
    pub fn with_job(mut self, job: &Job) -> Self {
        self.job = job.clone();
        self
    }

    /// The first output with that format.
    pub fn output_of(&self, format: Format) -> Option<&Output> {
        self.targets.iter().find(|(known, _)| *known == format).map(|(_, output)| output)
    }

    /// Whether `holds` for every output.
    pub fn all(&self, holds: impl Fn(Format, &Output) -> bool) -> bool {
        self.targets.iter().all(|(format, output)| holds(*format, output))
    }

    fn render(&self, result: &impl Report, format: Format, output: &Output) -> String {
        report::render(result, format, &self.job.state(), output.columns())
    }

    /// Calls `write` for every output, also after one has failed, and returns the first error.
    fn each(&self, write: impl Fn(Format, &Output) -> Result<()>) -> Result<()> {
        let outcomes = self.targets.iter().map(|(format, output)| write(*format, output));
        Vec::from_iter(outcomes).into_iter().collect()
    }

    pub fn deliver(&self, result: &impl Report) -> Result<()> {
        self.deliver_with(result, |output| {
            output.deliver(&self.render(result, Format::Kafka, output))
        })
    }

    /// Prints the warnings, and writes every output; one in Kafka's format with `write_kafka`. Then
    /// it shows the verdict if the user would miss it: when the result went only to files, or when
    /// Kafka's format hides a suspect.
    pub fn deliver_with(
        &self,
        result: &impl Report,
        write_kafka: impl Fn(&Output) -> Result<()>,
    ) -> Result<()> {
        lock(&self.unwritten).clear();
        for warning in report::shown_warnings(result) {
            console::warning(&warning);
        }
        self.each(|format, output| match format {
            Format::Kafka => write_kafka(output),
            _ => output.deliver(&self.render(result, format, output)),
        })?;
        let columns = Output::Stdout.columns();
        let is_suspect = result.runs().iter().any(|run| run.verdict.status == Status::Suspect);
        if columns.is_some()
            && self.all(|_, output| output.is_file())
            && let Some(opening) = report::render_opening(result, columns)
        {
            Output::Stdout.write(&opening)?;
            console::note(
                "The rest of the report is in --output. To see it here too, add --output -",
            );
        } else if self
            .all(|format, output| !output.is_stdout() || format == Format::Kafka && is_suspect)
        {
            console::note(result.summary());
        }
        Ok(())
    }

    /// Writes one of a series of results. It takes the place of the last in a file; on a stream, JSON
    /// takes one line for each.
    pub fn deliver_next(&self, result: &impl Report, is_chosen: Choice) -> Result<()> {
        self.each(|format, output| {
            let text = match (output, format) {
                _ if !is_chosen(format, output) => return Ok(()),
                (Output::File(_), _) => self.render(result, format, output),
                (_, Format::Json) => json::render(result, false),
                _ => format!("{}\n", self.render(result, format, output)),
            };
            let written = self.write(output, &text);
            let mut unwritten = lock(&self.unwritten);
            unwritten.retain(|(_, known, _)| known != output);
            if written.is_err() && !output.is_stdout() {
                unwritten.push((format, output.clone(), text));
            }
            written
        })
    }

    fn write(&self, output: &Output, text: &str) -> Result<()> {
        if output.write(text)? == Written::PipeClosed {
            self.pipe_closed.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Whether the reader has closed the pipe during a series of results, so that a watch can end.
    pub fn is_closed(&self) -> bool {
        self.pipe_closed.load(Ordering::Relaxed)
    }

    /// Whether one output is a file for the node exporter's textfile collector.
    pub fn has_textfile(&self) -> bool {
        !self.all(|format, output| format != Format::Prometheus || output.is_stdout())
    }

    /// Writes `up 0` in the Prometheus format. A textfile left unchanged would go on showing the
    /// last good figures.
    pub fn note_failure(&self, error: &Error) {
        if error.is_failure() {
            let down = prometheus::render(&self.job.state().export(Vec::new(), false));
            let _ = self.each(|format, output| match format {
                Format::Prometheus => self.write(output, &down),
                _ => Ok(()),
            });
        }
    }
}

/// However a watch ends, a last result that its file did not take goes to stdout.
impl Drop for Destination {
    fn drop(&mut self) {
        let unwritten = lock(&self.unwritten);
        // `report` makes every other format from JSON.
        let best = unwritten.iter().min_by_key(|(format, ..)| *format != Format::Json);
        if let Some((format, _, text)) = best
            && !self.targets.contains(&(*format, Output::Stdout))
            && Output::Stdout.write(text).is_ok()
        {
            console::warning("--output did not take the last result; it went to stdout instead");
        }
    }
}
