//! Other people's consumer groups: real members, and their commits.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext, Rebalance};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::{Lab, Listener, run, wait_until};

#[derive(Default)]
struct State {
    rebalances: AtomicU64,
    records: AtomicU64,
    leaving: AtomicBool,
    stalled: Mutex<Option<i32>>,
}

struct Context(Arc<State>);

impl ClientContext for Context {}

impl ConsumerContext for Context {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let empty = matches!(rebalance, Rebalance::Assign(list) if list.count() == 0);
        self.0.rebalances.fetch_add(u64::from(!empty), Relaxed);
    }
}

fn config(servers: &str, group: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", servers)
        .set("group.id", group)
        .set("auto.offset.reset", "earliest");
    config.set("auto.commit.interval.ms", "100");
    config
}

/// A member of a group, on the proxied listener. It leaves when dropped.
pub struct Consumer(Arc<State>, Option<JoinHandle<()>>);

impl Consumer {
    /// It takes `pace` over each record and commits. Without a pace it holds its partitions paused.
    pub fn join(
        lab: &Lab,
        group: &str,
        topic: &str,
        settings: &[(&str, &str)],
        pace: Option<Duration>,
    ) -> Self {
        let (mut config, state) =
            (config(&lab.bootstrap(Listener::Proxied), group), Arc::<State>::default());
        config.set("enable.auto.commit", pace.is_some().to_string());
        if !settings.contains(&("group.protocol", "consumer")) {
            config.set("heartbeat.interval.ms", "200");
        }
        for &(key, value) in settings {
            config.set(key, value);
        }
        let consumer: BaseConsumer<_> = config.create_with_context(Context(state.clone())).unwrap();
        consumer.subscribe(&[topic]).unwrap();
        let topic = topic.to_owned();
        let thread = std::thread::spawn(move || {
            while !consumer.context().0.leaving.load(Relaxed) {
                if let Some(partition) = consumer.context().0.stalled.lock().unwrap().take() {
                    let mut list = TopicPartitionList::new();
                    list.add_partition(&topic, partition);
                    consumer.pause(&list).unwrap();
                }
                let polled = consumer.poll(Duration::from_millis(20));
                consumer
                    .context()
                    .0
                    .records
                    .fetch_add(u64::from(matches!(polled, Some(Ok(_)))), Relaxed);
                match (polled, pace) {
                    (Some(_), Some(pace)) => std::thread::sleep(pace),
                    (Some(_), None) => consumer.pause(&consumer.assignment().unwrap()).unwrap(),
                    (None, _) => {}
                }
            }
        });
        wait_until("the consumer has joined", || state.rebalances.load(Relaxed) > 0);
        Self(state, Some(thread))
    }

    /// Stops reading one partition, as a poison record would.
    pub fn stall(&self, partition: i32) {
        *self.0.stalled.lock().unwrap() = Some(partition);
    }

    pub fn records(&self) -> u64 {
        self.0.records.load(Relaxed)
    }

    pub fn rebalances(&self) -> u64 {
        self.0.rebalances.load(Relaxed)
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.0.leaving.store(true, Relaxed);
        let _ = self.1.take().map(JoinHandle::join);
    }
}

impl Lab {
    /// Commits an offset for each partition in turn, to a group without members. -1 is none.
    pub fn commit(&self, group: &str, topic: &str, offsets: &[i64]) {
        let consumer: BaseConsumer =
            config(&self.bootstrap(Listener::Internal), group).create().unwrap();
        let mut list = TopicPartitionList::new();
        for (&offset, partition) in offsets.iter().zip(0..).filter(|(offset, _)| **offset >= 0) {
            list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        }
        wait_until("the commit is taken", || consumer.commit(&list, CommitMode::Sync).is_ok());
    }

    /// The sorted rows of `kafka-consumer-groups --describe`, as words.
    pub fn describe_group(&self, group: &str) -> Vec<Vec<String>> {
        let line = format!(
            "--bootstrap-server {} --describe --group {group}",
            self.bootstrap(Listener::Internal)
        );
        let printed = run(&mut self.tool("consumer.group.ConsumerGroupCommand", &line));
        let rows = printed.lines().filter(|row| row.starts_with(group));
        let mut rows: Vec<Vec<_>> =
            rows.map(|row| row.split_whitespace().map(String::from).collect()).collect();
        rows.sort();
        rows
    }
}
