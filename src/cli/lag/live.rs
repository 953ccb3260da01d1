//! What `lag --watch` hands to its live view.

use std::sync::{Arc, Mutex};

use crate::cli::live::Source;
use crate::model::{Lag, lock};
use crate::report::formats::json;
use crate::report::live::Screen;
use crate::report::live::groups::{Polls, before_first_poll};

pub struct LiveLag {
    polls: Mutex<Polls>,
    latest: Mutex<(Arc<Screen>, Option<Arc<Lag>>)>,
}

impl LiveLag {
    pub fn new() -> Self {
        Self { polls: Mutex::default(), latest: Mutex::new((Arc::new(before_first_poll()), None)) }
    }

    pub fn show(&self, lag: &Lag) {
        let screen = lock(&self.polls).add(lag);
        *lock(&self.latest) = (Arc::new(screen), Some(Arc::new(lag.clone())));
    }
}

impl Source for LiveLag {
    const COMMAND: &str = "lag";

    fn screen(&self) -> Arc<Screen> {
        lock(&self.latest).0.clone()
    }

    fn json(&self) -> Option<String> {
        let lag = lock(&self.latest).1.clone()?;
        Some(json::render(&*lag, true))
    }
}
