//! The flags that say where a result goes and in which format.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use crate::cli::destination::Destination;
use crate::cli::output::Output;
use crate::model::error::{Result, usage};
use crate::model::text;
use crate::report::{self, Format, Report};

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The format of the result [default: by the extension of --output, else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the result to this file, whole or not at all. Repeat it for several formats, which the
    /// extensions choose; - is stdout
    #[arg(long, short, value_name = "FILE")]
    output: Vec<PathBuf>,
}

fn suggested_format(path: &Path) -> Option<Format> {
    Format::of_extension(path.extension()?.to_str()?)
}

impl OutputArgs {
    /// The first output.
    pub fn path(&self) -> Option<&Path> {
        self.output.first().map(PathBuf::as_path)
    }

    /// A file that gets the result as JSON.
    pub fn json_path(&self) -> Option<&Path> {
        let mut paths = self.output.iter().map(PathBuf::as_path);
        paths.find(|&path| self.format_of(path) == Some(Format::Json))
    }

    /// `--format` beats the extension of a single output, and yields to those of several.
    fn format_of(&self, path: &Path) -> Option<Format> {
        match self.output.len() {
            1 => self.format.or(suggested_format(path)),
            _ => suggested_format(path).or(self.format),
        }
    }

    /// Every output, checked to be writable; stdout if none is given.
    pub fn outputs(&self) -> Result<Vec<Output>> {
        if self.output.is_empty() {
            return Ok(vec![Output::Stdout]);
        }
        let mut outputs = Vec::new();
        for path in &self.output {
            let output = Output::open(Some(path))?;
            if outputs.contains(&output) {
                return Err(usage!("--output names {} twice; give each file once", path.display()));
            }
            outputs.push(output);
        }
        Ok(outputs)
    }

    pub fn open<R: Report>(&self) -> Result<Destination> {
        self.open_among(Format::Table, |format| {
            format != Format::Kafka && report::offers::<R>(format)
        })
    }

    /// For a result of `perf`, which alone has Kafka's format.
    pub fn open_as<R: Report>(&self, default_format: Format) -> Result<Destination> {
        self.open_among(default_format, report::offers::<R>)
    }

    fn open_among(
        &self,
        default_format: Format,
        offers: fn(Format) -> bool,
    ) -> Result<Destination> {
        let mut formats = Vec::from_iter(self.output.iter().map(|path| self.format_of(path)));
        if formats.is_empty() {
            formats.push(self.format);
        }
        let formats = Vec::from_iter(formats.into_iter().map(|it| it.unwrap_or(default_format)));
        if !formats.iter().all(|&format| offers(format)) {
            let offered = Format::value_variants().iter().filter(|&&format| offers(format));
            let names = offered
                .filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
            return Err(usage!("this kind of result has only the formats {}", text::list(names)));
        }
        if formats.iter().filter(|&&format| format == Format::Kafka).count() > 1 {
            return Err(usage!(
                "only one --output can have Kafka's format; give the others an extension such as .json"
            ));
        }
        Ok(Destination::new(formats.into_iter().zip(self.outputs()?).collect()))
    }
}
