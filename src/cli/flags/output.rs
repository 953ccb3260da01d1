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
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write the result to this file, whole or not at all
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputArgs {
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref()
    }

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
        Ok(Destination::new(format, Output::open(self.output.as_deref())?))
    }
}
