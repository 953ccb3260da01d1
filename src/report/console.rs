//! Notes, warnings and errors, which go to stderr. A closed stderr is no reason to stop.

use std::io::Write;

use anstyle::{AnsiColor, Style};

use crate::text::inert;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

pub fn note(message: &str) {
    let _ = writeln!(anstream::stderr(), "{}", inert(message));
}

pub fn warning(message: &str) {
    let _ = writeln!(anstream::stderr(), "{DOUBTFUL}warning:{DOUBTFUL:#} {}", inert(message));
}

pub fn error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {}", inert(message));
}
