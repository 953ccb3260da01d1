//! With `--write-topic`: writes a few small records to each leader, with `acks=1` and `acks=all` in turn.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kafka_protocol::ResponseError;

use super::transfers::within;
use super::{Context, REQUEST_TIMEOUT};
use crate::kafka::cluster::acl_message;
use crate::kafka::protocol::write_path::single_record;
use crate::kafka::protocol::{ProtocolError, Timing, error_name, fetch};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::measure::diagnose::write_topic::{KEY, MAX_RECORDS};
use crate::model::{Acks, Broker, Observation, ProblemKind, TopicPartition, lock};
use crate::system::clock::sleep;

const VALUE: &[u8] = b"written by fetchscope diagnose --write-topic";
const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// How long a leader may wait for its followers.
const REPLICATION_TIMEOUT: Duration = Duration::from_secs(2);

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    async move {
        let Some(writes) = &context.experiment.writes else { return };
        // The count outlasts a lost connection.
        let sent = RefCell::new(BTreeMap::<_, u32>::new());
        let probe = async |broker: &Broker| {
            let Some(ids) = writes.by_leader.get(&broker.id) else { return Ok(()) };
            let take_record = || {
                if let Some(why) = writes.readers.refusal() {
                    context.note(broker.id, ProblemKind::Other.because(why));
                    return false;
                }
                let mut sent = sent.borrow_mut();
                let count = sent.entry(broker.id).or_default();
                *count += 1;
                *count <= MAX_RECORDS
            };
            let mut writer = Writer {
                context,
                broker,
                connection: context.connect(broker, Use::Writes).await?,
                take_record: &take_record,
            };
            let mut consumer = Some(context.connect(broker, Use::Writes).await?);
            for id in ids.iter().cycle() {
                if writer.turn(id, &mut consumer).await?.is_none() {
                    break;
                }
            }
            Ok(())
        };
        context.on_each_broker(Use::Writes, probe).await;
    }
    .boxed_local()
}

struct Writer<'a, 'b> {
    context: &'a Context<'b>,
    broker: &'a Broker,
    connection: Held,
    /// Whether one more may be written.
    take_record: &'a dyn Fn() -> bool,
}

impl Writer<'_, '_> {
    /// Writes one record of each kind; `None` when no more can be. The `consumer` is dropped if it may not read.
    async fn turn(
        &mut self,
        id: &TopicPartition,
        consumer: &mut Option<Held>,
    ) -> Result<Option<()>, ProtocolError> {
        let Some((_, offset)) = self.write(id, Acks::Leader).await? else { return Ok(None) };
        self.rest().await;
        let consume = async {
            let Some(connection) = consumer else { return Ok(None) };
            let options = fetch::Options {
                min_bytes: 1,
                ..fetch::Options::new(1, fetch::Replica::Leader, REPLICATION_TIMEOUT)
            };
            let from = fetch::Position { id, offset: offset + 1, leader_epoch: -1 };
            let (timing, response) =
                within(REQUEST_TIMEOUT, connection.fetch(&[from], options)).await?;
            let part = response.partitions.first();
            let received =
                part.filter(|part| !part.records.is_empty()).map(|_| timing.sent + timing.total);
            if part.is_some_and(|part| part.error == ResponseError::TopicAuthorizationFailed.code())
            {
                *consumer = None;
            }
            Ok(received)
        };
        let (received, written) = tokio::try_join!(consume, self.write(id, Acks::All))?;
        let Some((timing, written_at)) = written else { return Ok(None) };
        // Otherwise the consumer got a record of another host's run.
        if let Some(received) = received.filter(|_| written_at == offset + 1 && !timing.spans_pause)
        {
            self.context.observe(
                Observation::TO_CONSUMER,
                self.broker.id,
                None,
                timing.sent,
                received - timing.sent,
            );
        }
        self.rest().await;
        Ok(Some(()))
    }

    async fn rest(&self) {
        let interval = MIN_INTERVAL.max(self.context.experiment.duration / MAX_RECORDS);
        sleep(interval.max(self.connection.throttle_left().unwrap_or_default())).await;
    }

    /// The write's timing and the record's offset; `None` if it was refused, or would be one too many.
    async fn write(
        &mut self,
        id: &TopicPartition,
        acks: Acks,
    ) -> Result<Option<(Timing, i64)>, ProtocolError> {
        let Self { context, broker, connection, take_record } = self;
        if !take_record() {
            return Ok(None);
        }
        let batch = single_record(KEY, VALUE);
        let bytes = batch.len() as i64;
        let count = |records: i64| {
            if let Some(written) = &mut *lock(&context.written) {
                written.records = written.records.saturating_add_signed(records);
                written.bytes = written.bytes.saturating_add_signed(records * bytes);
            }
        };
        // It may be in the log even if no response comes.
        count(1);
        let (timing, error, offset) =
            within(REQUEST_TIMEOUT, connection.produce(id, batch, acks, REPLICATION_TIMEOUT))
                .await?;
        let why = match ResponseError::try_from_code(error) {
            None
            | Some(ResponseError::RequestTimedOut | ResponseError::NotEnoughReplicasAfterAppend) => {
                let probe =
                    if acks == Acks::All { Observation::ACKS_ALL } else { Observation::ACKS_1 };
                if !timing.spans_pause {
                    context.observe(probe, broker.id, None, timing.sent, timing.total);
                }
                if error != 0 {
                    let why = format!(
                        "a write to {id} did not reach enough replicas in time ({})",
                        error_name(error)
                    );
                    context.note(broker.id, ProblemKind::Other.because(why));
                }
                return Ok(Some((timing, offset)));
            }
            Some(ResponseError::TopicAuthorizationFailed) => {
                acl_message("Write", "topic", &id.topic)
            }
            Some(_) => {
                format!("broker {} refused a write to {id} with {}", broker.id, error_name(error))
            }
        };
        count(-1);
        context.note(broker.id, ProblemKind::Other.because(why));
        Ok(None)
    }
}
