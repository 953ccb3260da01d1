//! `fetchscope completions`, `man` and `schema`, which describe the program itself.

use clap::CommandFactory;

use super::Cli;
use crate::cli::output::Output;
use crate::model::Saved;
use crate::model::error::{Exit, Result, failed};
use crate::report::formats::json;

fn print(text: &[u8]) -> Result<Exit> {
    Output::Stdout.write(&String::from_utf8_lossy(text)).map(|()| Exit::Ok)
}

pub fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    print(&script)
}

/// One page, with a section for each command.
pub fn man() -> Result<Exit> {
    let (mut page, command) = (Vec::new(), Cli::command().disable_help_subcommand(true));
    let mut write = || -> std::io::Result<()> {
        let top = clap_mangen::Man::new(command.clone());
        top.render_title(&mut page)?;
        top.render_name_section(&mut page)?;
        top.render_synopsis_section(&mut page)?;
        for part in command.get_subcommands().chain([&command]) {
            let help = part
                .clone()
                .bin_name(format!("fetchscope {}", part.get_name()))
                .term_width(78)
                .render_long_help();
            let (title, help) = match part.has_subcommands() {
                true => ("EXIT STATUS".into(), super::EXIT_CODES.into()),
                false => (part.get_name().to_uppercase(), help.to_string()),
            };
            let lines = help
                .lines()
                .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-")));
            page.extend(format!(".SH {title}\n.nf\n{}.fi\n", lines.collect::<String>()).bytes());
        }
        Ok(())
    };
    write().map_err(|e| failed!("cannot write the page: {e}"))?;
    print(&page)
}

pub fn schema() -> Result<Exit> {
    print(json::render(&schemars::schema_for!(Saved), true).as_bytes())
}
