//! `diagnose --watch`: schedules the diagnoses, and keeps the screen, the metrics and the file up
//! to date between them.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Diagnosis;
use super::monitor::{self, Monitor};
use crate::cli::destination::{Choice, Destination};
use crate::cli::exit::exit;
use crate::cli::exporter::Publisher;
use crate::cli::output::Output;
use crate::cli::poll::{Schedule, poll_loop};
use crate::cli::progress::poll_during;
use crate::cli::{console, live};
use crate::model::error::{Error, Exit, Result, failed};
use crate::model::{Event, Run, lock};
use crate::report::formats::{json, terminal};
use crate::report::live::Screen;
use crate::report::metrics::{BrokerCounters, Family};
use crate::report::{Format, events, shown_warnings};

/// An event or a new finding sets off no diagnosis this soon after the last one, which caps their load on a broker
/// that is in trouble again and again.
const MIN_REST: Duration = Duration::from_secs(15);
/// The file and the metrics are brought up to date at this interval, and after news at the shorter one.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
const NEWS_INTERVAL: Duration = Duration::from_secs(1);

struct Watch<'a> {
    monitor: Monitor,
    destination: &'a Destination,
    publish: &'a (dyn Fn(Vec<Family>) + Sync),
    /// Held while anything is written or published, so that an older result never follows a newer.
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    run: Option<Run>,
    events_at_diagnosis: Vec<Event>,
    counters: BrokerCounters,
    /// Whether a diagnosis has failed since. Its figures are then too stale for metrics.
    is_stale: bool,
}

pub fn run(
    mut diagnosis: Diagnosis,
    destination: &Destination,
    publisher: &Publisher,
) -> Result<Exit> {
    let Diagnosis { args, stop, .. } = diagnosis;
    let watch = Watch {
        monitor: Monitor::start(&diagnosis.settings)?,
        destination,
        publish: &publisher.handle(),
        latest: Mutex::default(),
    };
    let is_live = !args.budget.plain && live::suits(destination);
    // A live view has stdout to itself.
    let is_written = |output: &Output| !is_live || output.is_file();
    // When the last diagnosis began, and when it ended.
    let last = Cell::new((Timestamp::now(), Instant::now()));
    let once = || {
        let began = Timestamp::now();
        let run = diagnosis.once(Some(&watch.monitor));
        last.set((began, Instant::now()));
        // A diagnosis that was cut short does not take the place of a whole one.
        if stop.is_raised() && lock(&watch.latest).run.is_some() {
            return Err(Error::Interrupted);
        }
        watch.add(run, &|_, output| is_written(output)).map(|()| ((), false))
    };
    let is_urgent = || {
        let (began, ended) = last.get();
        ended.elapsed() >= MIN_REST
            && (watch.monitor.has_fault_since(began) || watch.monitor.awaits_confirmation())
    };
    let schedule = Schedule { interval: args.budget.interval, end: None, is_urgent: &is_urgent };
    let work = || {
        poll_during(monitor::INTERVAL, watch.refresher(), || {
            poll_loop(schedule, destination, publisher, stop, once)
        })
    };
    let has_quit = match is_live {
        true => live::during(&watch, stop, work).map(|(_, has_quit)| has_quit),
        false => work().map(|_| false),
    };
    let written = watch.finish();
    if !is_live {
        watch.monitor.add_last_news();
        watch.announce_news();
    }
    let Some(run) = lock(&watch.latest).run.take() else {
        return has_quit.map(|_| Exit::Interrupted);
    };
    if is_live {
        for warning in shown_warnings(&run) {
            console::warning(&warning);
        }
        Output::Stdout
            .write(&terminal::render(&events::summary(&run), Output::Stdout.columns()))?;
    }
    written?;
    Ok(if has_quit? { Exit::Ok } else { exit(&run, true, stop) })
}

impl Watch<'_> {
    /// Takes the result of a diagnosis, and writes it to the chosen outputs.
    fn add(&self, run: Result<Run>, is_chosen: Choice) -> Result<()> {
        self.monitor.add_diagnosis(run.as_ref());
        let latest = &mut *lock(&self.latest);
        let was_stale = std::mem::replace(&mut latest.is_stale, run.is_err());
        let run = match (run, &mut latest.run) {
            (Ok(run), _) => latest.run.insert(run),
            (Err(error), None) => return Err(error),
            (Err(error), Some(earlier)) => {
                if !was_stale {
                    events::mark_outdated(earlier, &error);
                }
                // A broker or a topic that was there before may come back.
                return Err(failed!("{error}"));
            }
        };
        self.monitor.attach(run);
        latest.events_at_diagnosis = run.events.clone();
        (self.publish)(latest.counters.add(run));
        self.destination.deliver_next(run, is_chosen)
    }

    /// Prints the events that have begun or ended, and returns whether there were any.
    fn announce_news(&self) -> bool {
        let news = self.monitor.take_news();
        for event in &news {
            console::note(&format!("Event (UTC): {}", events::line(event, Timestamp::now())));
        }
        !news.is_empty()
    }

    /// What to call at each [`monitor::INTERVAL`].
    fn refresher(&self) -> impl FnMut() + Send {
        let mut refreshed = Instant::now();
        let mut has_news = false;
        let mut has_warned = false;
        move || {
            self.monitor.update();
            has_news |= self.announce_news();
            if refreshed.elapsed() >= if has_news { NEWS_INTERVAL } else { REFRESH_INTERVAL } {
                let failure = self.refresh(&|_, output| output.is_file()).err();
                if let Some(error) = failure.as_ref().filter(|_| !has_warned) {
                    console::warning(&error.to_string());
                }
                has_warned = failure.is_some();
                has_news = false;
                refreshed = Instant::now();
            }
        }
    }

    /// Gives the last result the newest events, publishes it, and writes it to the chosen outputs.
    fn refresh(&self, is_chosen: Choice) -> Result<()> {
        let Latest { run: Some(run), counters, is_stale, .. } = &mut *lock(&self.latest) else {
            return Ok(());
        };
        self.monitor.attach(run);
        if !*is_stale {
            (self.publish)(counters.with_gauges(run));
        }
        let would_mislead = |format| *is_stale && format == Format::Prometheus;
        self.destination.deliver_next(run, &|format, output| {
            is_chosen(format, output) && !would_mislead(format)
        })
    }

    /// Brings the last result up to date. A stream of JSON gets it once more if there have been events
    /// since, as `report` reads only its last line.
    fn finish(&self) -> Result<()> {
        self.refresh(&|_, _| false)?;
        let has_news = {
            let latest = lock(&self.latest);
            latest.run.as_ref().is_some_and(|run| run.events != latest.events_at_diagnosis)
        };
        self.refresh(&|format, output| output.is_file() || format == Format::Json && has_news)
    }
}

impl live::Source for Watch<'_> {
    const COMMAND: &'static str = "diagnose";

    fn screen(&self) -> Arc<Screen> {
        Arc::new(self.monitor.screen())
    }

    fn json(&self) -> Option<String> {
        let mut run = lock(&self.latest).run.clone()?;
        self.monitor.attach(&mut run);
        Some(json::render(&run, true))
    }
}
