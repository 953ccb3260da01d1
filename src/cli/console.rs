//! Notes, warnings and errors, which go to stderr. A closed stderr is no reason to stop.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Mutex;

use crate::model::lock;
use crate::model::text::escape_controls;
use crate::report::formats::terminal::{BAD, DOUBTFUL};

const MAX_HELD: usize = 10;

/// While a live view has the terminal: the latest warnings, and how many there have been.
static HELD: Mutex<Option<(VecDeque<String>, u64)>> = Mutex::new(None);

pub fn note(message: &str) {
    if !is_held() {
        let _ = writeln!(anstream::stderr(), "{}", escape_controls(message));
    }
}

pub fn warning(message: &str) {
    if let Some((held, count)) = &mut *lock(&HELD) {
        held.retain(|known| known != message);
        held.push_front(message.into());
        held.truncate(MAX_HELD);
        *count += 1;
        return;
    }
    let _ =
        writeln!(anstream::stderr(), "{DOUBTFUL}warning:{DOUBTFUL:#} {}", escape_controls(message));
}

pub fn error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {}", escape_controls(message));
}

/// Drops notes and keeps warnings back, until [`release`].
pub fn hold() {
    *lock(&HELD) = Some(Default::default());
}

pub fn is_held() -> bool {
    lock(&HELD).is_some()
}

/// The last warning that was kept back, with its number.
pub fn last_held() -> Option<(u64, String)> {
    lock(&HELD).as_ref().and_then(|(held, count)| Some((*count, held.front()?.clone())))
}

pub fn release() {
    let held = lock(&HELD).take();
    for message in held.into_iter().flat_map(|(held, _)| held).rev() {
        warning(&message);
    }
}
