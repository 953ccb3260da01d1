//! An application that consumes at a set pace, on Java's consumer or on librdkafka.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext, Rebalance};
use rdkafka::{ClientConfig, ClientContext};
use serde::Serialize;

use crate::{Lab, Running, wait_until};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Java,
    Librdkafka,
}

#[derive(Debug, Clone, Serialize)]
pub struct Workload {
    pub library: Library,
    pub topic: String,
    /// Its properties file.
    pub settings: BTreeMap<String, String>,
    /// For each consumer, the time that it takes over a record.
    pub paces: Vec<Duration>,
    /// It waits for a commit after so many records. Otherwise its library commits for it.
    pub commits_after: Option<u64>,
    /// How long it takes to give up its partitions.
    pub revoking: Duration,
}

impl Workload {
    /// One consumer that takes no time, in a group with the name of the topic.
    pub fn new(library: Library, servers: &str, topic: &str) -> Self {
        let settings = [
            ("bootstrap.servers", servers),
            ("group.id", topic),
            ("auto.offset.reset", "earliest"),
        ];
        Self {
            library,
            topic: topic.into(),
            settings: settings.map(|(key, value)| (key.into(), value.into())).into(),
            paces: vec![Duration::ZERO],
            commits_after: None,
            revoking: Duration::ZERO,
        }
    }

    /// Takes Java's keys for either library.
    pub fn set(&mut self, key: &str, value: impl ToString) {
        let key = match (key, self.library) {
            ("receive.buffer.bytes", Library::Librdkafka) => "socket.receive.buffer.bytes",
            ("fetch.max.wait.ms", Library::Librdkafka) => "fetch.wait.max.ms",
            _ => key,
        };
        self.settings.insert(key.into(), value.to_string());
    }
}

#[derive(Default)]
struct Counts {
    records: AtomicU64,
    assignments: AtomicU64,
    is_leaving: AtomicBool,
}

struct Context(Arc<Counts>, Duration);

impl ClientContext for Context {}

impl ConsumerContext for Context {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Revoke(_) if !self.0.is_leaving.load(Relaxed) => std::thread::sleep(self.1),
            Rebalance::Assign(_) => drop(self.0.assignments.fetch_add(1, Relaxed)),
            _ => {}
        }
    }
}

/// It ends when it is dropped. Java's consumers are killed, so they stay members for their session's timeout.
pub struct Application {
    /// Its properties.
    pub file: PathBuf,
    counts: Arc<Counts>,
    threads: Vec<JoinHandle<()>>,
    java: Option<Running>,
}

impl Lab {
    /// On the clients' host. It returns once a consumer has joined.
    pub fn application(&self, workload: &Workload) -> Application {
        let mut workload = workload.clone();
        if let Some(records) = workload.commits_after {
            workload.set("enable.auto.commit", false);
            if workload.library == Library::Java {
                workload.set("max.poll.records", records);
            }
        }
        let file = self.directory().join(format!("app-{}.properties", fastrand::u64(..)));
        let lines = workload.settings.iter().map(|(key, value)| format!("{key}={value}\n"));
        std::fs::write(&file, String::from_iter(lines)).unwrap();
        let mut application =
            Application { file, counts: Arc::default(), threads: Vec::new(), java: None };
        match workload.library {
            Library::Java => application.java = Some(self.start_java(&workload, &application)),
            Library::Librdkafka => self.on_clients_host(|| {
                let start = |&pace| start_librdkafka(&workload, pace, application.counts.clone());
                application.threads = workload.paces.iter().map(start).collect();
            }),
        }
        wait_until("the application has joined", || application.assignments() > 0);
        application
    }

    fn start_java(&self, workload: &Workload, application: &Application) -> Running {
        if !self.directory().join("Worker.class").exists() {
            self.compile("Worker");
        }
        let times = [&workload.revoking].into_iter().chain(&workload.paces);
        let mut java = self.java();
        java.args([
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
        ]);
        java.arg("Worker")
            .arg(&application.file)
            .arg(&workload.topic)
            .arg(application.counts_file());
        self.start_client(java.args(times.map(|time| time.as_nanos().to_string())))
    }
}

fn start_librdkafka(workload: &Workload, pace: Duration, counts: Arc<Counts>) -> JoinHandle<()> {
    let config = ClientConfig::from_iter(workload.settings.clone());
    let context = Context(counts.clone(), workload.revoking);
    let consumer: BaseConsumer<_> = config.create_with_context(context).unwrap();
    consumer.subscribe(&[&workload.topic]).unwrap();
    let commits_after = workload.commits_after.unwrap_or(u64::MAX);
    std::thread::spawn(move || {
        let (mut owed, mut uncommitted) = (Duration::ZERO, 0);
        while !counts.is_leaving.load(Relaxed) {
            let has_record = matches!(consumer.poll(Duration::from_millis(100)), Some(Ok(_)));
            counts.records.fetch_add(has_record.into(), Relaxed);
            uncommitted += u64::from(has_record);
            owed += pace * has_record.into();
            // A shorter sleep would take much longer than was asked.
            if owed >= Duration::from_millis(5) {
                std::thread::sleep(std::mem::take(&mut owed));
            }
            if uncommitted == commits_after {
                uncommitted = 0;
                // After a failure, the records are read again.
                let _ = consumer.commit_consumer_state(CommitMode::Sync);
            }
        }
    })
}

impl Application {
    fn counts_file(&self) -> PathBuf {
        self.file.with_extension("counts")
    }

    fn counts(&self) -> [u64; 2] {
        match std::fs::read_to_string(self.counts_file()) {
            Ok(text) => {
                <[&str; 2]>::from(text.split_once(' ').unwrap()).map(|it| it.parse().unwrap())
            }
            Err(_) => [&self.counts.records, &self.counts.assignments].map(|it| it.load(Relaxed)),
        }
    }

    pub fn records(&self) -> u64 {
        self.counts()[0]
    }

    /// How often one of its consumers was given partitions.
    pub fn assignments(&self) -> u64 {
        self.counts()[1]
    }

    /// Its records a second over that time. They come in whole fetches, so it is the slope of their count.
    pub fn rate(&self, time: Duration) -> f64 {
        let (start, mut points) = (Instant::now(), Vec::new());
        while start.elapsed() < time {
            points.push((start.elapsed().as_secs_f64(), self.records() as f64));
            std::thread::sleep(Duration::from_millis(25));
        }
        let middle = points.iter().map(|(at, _)| at).sum::<f64>() / points.len() as f64;
        let spread: f64 = points.iter().map(|(at, _)| (at - middle).powi(2)).sum();
        points.iter().map(|(at, count)| (at - middle) * count).sum::<f64>() / spread
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.counts.is_leaving.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
