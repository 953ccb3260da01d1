//! Logs the steps of opening a connection.
//!
//! `diagnose` opens dozens to each broker, so `-v` shows the first connection to each address and
//! each kind of failure there. `-vv` shows all.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Mutex;

use tracing::Level;

use super::ProtocolError;
use crate::model::{Address, Millis, lock, text};

pub struct OpeningLog<'a> {
    address: &'a Address,
    is_first: bool,
}

fn is_new(event: impl FnOnce() -> String) -> bool {
    static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    tracing::enabled!(Level::INFO) && lock(&SEEN).insert(event())
}

impl<'a> OpeningLog<'a> {
    pub fn new(address: &'a Address) -> Self {
        Self { address, is_first: is_new(|| address.to_string()) }
    }

    /// A step without a time was not needed.
    pub fn step(&self, done: impl Display, time: Option<Millis>) {
        if let Some(Millis(time)) = time {
            self.write(self.is_first, format_args!("{done} in {} ms", text::figure(time)));
        }
    }

    pub fn failure(&self, why: &ProtocolError) {
        self.write(is_new(|| format!("{} {why}", self.address)), why);
    }

    fn write(&self, is_notable: bool, what: impl Display) {
        if is_notable {
            tracing::info!("{}: {what}", self.address);
        } else {
            tracing::debug!("{}: {what}", self.address);
        }
    }
}
