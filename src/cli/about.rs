//! `fetchscope completions`, `man` and `schema`, which describe the program itself.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::{Cli, EXIT_CODES};
use crate::cli::output::Output;
use crate::model::Saved;
use crate::model::error::{Exit, Result, failed};
use crate::report::formats::json;

fn print(text: &[u8]) -> Result<Exit> {
    Output::Stdout.write(&String::from_utf8_lossy(text)).map(|_| Exit::Ok)
}

pub fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    print(&script)
}

pub fn man() -> Result<Exit> {
    print(&manual().map_err(|e| failed!("cannot write the page: {e}"))?)
}

/// One page, with a section for each command and one for the exit status.
fn manual() -> io::Result<Vec<u8>> {
    let mut program = Cli::command().disable_help_subcommand(true);
    // This gives each command its full name, such as `fetchscope perf`.
    program.build();
    let mut page = Vec::new();
    let man = Man::new(program.clone());
    man.render_title(&mut page)?;
    // No hyphenation, which would split the names of flags, and no justification.
    Roff::new()
        .control("nr", ["HY", "0"])
        .control("nh", [])
        .control("ds", ["AD", "l"])
        .control("ad", ["l"])
        .to_writer(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    for command in program.get_subcommands() {
        command_section(command, &mut page)?;
    }
    let mut exit_status = Roff::new();
    exit_status.control("SH", ["EXIT STATUS"]);
    for (code, meaning) in EXIT_CODES.lines().skip(1).filter_map(|line| line.trim().split_once(' '))
    {
        exit_status.control("TP", []).text([bold(code)]).text([roman(meaning.trim())]);
    }
    exit_status.to_writer(&mut page)?;
    Ok(page)
}

/// The sections that the command would have on a page of its own become subsections here.
fn command_section(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let man = Man::new(command.clone());
    let mut sections = Vec::new();
    man.render_description_section(&mut sections)?;
    man.render_synopsis_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    examples(command).to_writer(&mut sections)?;
    writeln!(page, ".SH {}", command.get_name().to_uppercase())?;
    page.write_all(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").as_bytes())
}

/// The text after a command's help. `clap_mangen` would wrap the lines of an example like prose,
/// after which they could not be pasted into a shell.
fn examples(command: &Command) -> Roff {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    for paragraph in text.split("\n\n") {
        if let Some(example) = paragraph.strip_prefix("Example:\n") {
            roff.control("SH", ["EXAMPLE"]).control("nf", []);
            roff.text([roman(example)]).control("fi", []);
        } else {
            roff.control("PP", []).text([roman(paragraph)]);
        }
    }
    roff
}

pub fn schema() -> Result<Exit> {
    print(json::render(&schemars::schema_for!(Saved), true).as_bytes())
}
