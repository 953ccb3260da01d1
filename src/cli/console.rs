//! Notes, warnings and errors, which go to stderr. A closed stderr is no reason to stop.

use std::io::Write;

use crate::model::text::escape_controls;
use crate::report::formats::terminal::{BAD, DOUBTFUL};

pub fn note(message: &str) {
    let _ = writeln!(anstream::stderr(), "{}", escape_controls(message));
}

pub fn warning(message: &str) {
    let _ =
        writeln!(anstream::stderr(), "{DOUBTFUL}warning:{DOUBTFUL:#} {}", escape_controls(message));
}

pub fn error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {}", escape_controls(message));
}
