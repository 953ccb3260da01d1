//! Joins the light probes to the event log and the history.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use jiff::Timestamp;

use crate::analysis::watch::{Detector, EventLog, Past, new_history, record_ping};
use crate::cli::judge::judged_after;
use crate::kafka::config::Settings;
use crate::measure::diagnose::{Experiment, LightProbes, MAX_SUSPECTS};
use crate::model::error::{Error, Result};
use crate::model::{
    BrokerId, Event, Run, Seen, Status, Topology, Verdict, WatchHistory, WatchSample, lock,
    unix_time,
};
use crate::report::events;
use crate::report::live::Screen;
use crate::report::live::brokers::{self, Diagnoses};

/// How often [`Monitor::update`] is to be called.
pub const INTERVAL: Duration = Duration::from_millis(250);
const MAX_NEWS: usize = 1000;
const RECENT: Duration = Duration::from_secs(60);

pub struct Monitor {
    probes: LightProbes,
    state: Mutex<State>,
    past: Mutex<Past>,
}

struct State {
    samples: Receiver<WatchSample>,
    detector: Detector,
    log: EventLog,
    history: WatchHistory,
    /// The events that have begun or ended, until they are taken.
    news: VecDeque<Event>,
    diagnoses: Diagnoses,
}

impl Monitor {
    pub fn start(settings: &Settings) -> Result<Self> {
        let (sender, samples) = channel();
        let state = State {
            samples,
            detector: Detector::default(),
            log: EventLog::default(),
            history: new_history(Timestamp::now()),
            news: VecDeque::new(),
            diagnoses: Diagnoses::default(),
        };
        Ok(Self {
            probes: LightProbes::start(settings, sender)?,
            state: Mutex::new(state),
            past: Mutex::default(),
        })
    }

    /// Tells of a diagnosis that is about to begin.
    pub fn follow(&self, experiment: &Experiment, topology: &Topology) {
        self.probes.follow(experiment, topology);
        let diagnoses = &mut lock(&self.state).diagnoses;
        diagnoses.is_running = true;
        // Those that have left keep their addresses.
        diagnoses.brokers.retain(|known| !topology.brokers.contains_key(&known.id));
        diagnoses.brokers.extend(topology.brokers.values().cloned());
    }

    pub fn judged(&self, run: Run) -> Run {
        judged_after(&mut lock(&self.past), run)
    }

    /// Whether the last diagnosis found a fault that only the next can raise.
    pub fn awaits_confirmation(&self) -> bool {
        lock(&self.past).awaits_confirmation()
    }

    /// Tells of a diagnosis that has ended or failed.
    pub fn add_diagnosis(&self, run: Result<&Run, &Error>) {
        let state = &mut *lock(&self.state);
        state.diagnoses.is_running = false;
        state.diagnoses.last = Some(match run {
            Ok(run) => (run.started_at, run.verdict.clone()),
            Err(error) => (
                Timestamp::now(),
                Verdict { summary: format!("It failed: {error}"), ..Verdict::default() },
            ),
        });
        if let Some((run, during)) = run.ok().and_then(|run| Some((run, run.probed_during()?))) {
            state.history.diagnoses += 1;
            state.history.suspect_diagnoses += u64::from(run.verdict.status == Status::Suspect);
            state.news.extend(state.log.add_findings(&run.verdict.findings, during));
        }
    }

    /// Takes in the samples that have come.
    pub fn update(&self) {
        let state = &mut *lock(&self.state);
        for sample in state.samples.try_iter() {
            tracing::debug!("sample {}", serde_json::json!(sample));
            if let Seen::Ping { time, .. } = sample.seen {
                record_ping(&mut state.history, sample.broker, sample.at, time);
            }
            state.detector.add(&sample);
        }
        let now = Timestamp::now();
        state.history.end = now;
        let incidents = state.detector.incidents(unix_time(now));
        let [finished, current] = [incidents.finished, incidents.current]
            .map(|all| all.iter().map(events::event).collect());
        state.news.extend(state.log.update(finished, current));
        state.news.drain(..state.news.len().saturating_sub(MAX_NEWS));
    }

    /// At the end of a watch, no time is left for an event to become final.
    pub fn add_last_news(&self) {
        let state = &mut *lock(&self.state);
        state.news.extend(state.log.just_ended());
    }

    pub fn take_news(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.state).news).into()
    }

    pub fn has_fault_since(&self, time: Timestamp) -> bool {
        lock(&self.state).log.has_fault_since(time)
    }

    /// The few brokers that had the latest events, in case a screening misses their faults.
    pub fn recently_faulty(&self) -> Vec<BrokerId> {
        let mut brokers = lock(&self.state).log.faulty_since(Timestamp::now() - RECENT);
        let mut seen = BTreeSet::new();
        brokers.retain(|&id| seen.insert(id));
        brokers.truncate(MAX_SUSPECTS / 2);
        brokers
    }

    /// Gives `run` the events and the history up to now.
    pub fn attach(&self, run: &mut Run) {
        self.update();
        let state = lock(&self.state);
        run.events = state.log.events();
        run.history = Some(WatchHistory {
            event_counts: state.log.counts().to_vec(),
            ..state.history.clone()
        });
    }

    pub fn screen(&self) -> Screen {
        let state = lock(&self.state);
        brokers::screen(
            &state.detector.statuses(),
            &state.log.events(),
            &state.diagnoses,
            Timestamp::now(),
        )
    }
}
