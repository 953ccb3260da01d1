//! Times how long a broker holds a new record back from a consumer that has caught up.

use std::collections::BTreeMap;
use std::time::Duration;

use super::fetcher::{Failure, Setup, TIMEOUT, check, positions};
use crate::kafka::cluster::log_ends;
use crate::kafka::protocol::fetch::{self, Replica};
use crate::measure::diagnose::within;
use crate::model::{Broker, BrokerId, Millis, TopicPartition};

/// For a new record on the leader.
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// A longer wait of the consumer is worked out from the bytes that come in this time.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// `partitions` are those that `broker` serves to one member, each with its leader. `None` if nothing
/// was written that could be late.
pub async fn measure(
    setup: Setup<'_>,
    brokers: &BTreeMap<BrokerId, Broker>,
    broker: &Broker,
    partitions: &[(TopicPartition, BrokerId)],
) -> Result<Option<Millis>, Failure> {
    let consumer = setup.consumer.fetch;
    let mut connection = setup.connect(broker, None).await?;
    let ids = Vec::from_iter(partitions.iter().map(|(id, _)| id));
    let ping = within(TIMEOUT, connection.ping()).await?.total;
    let leader = brokers.get(&partitions[0].1).filter(|leader| leader.id != broker.id);
    let mut to_leader = match leader {
        Some(leader) => Some(setup.connect(leader, None).await?),
        None => None,
    };
    let ends = Vec::from_iter(within(TIMEOUT, log_ends(&mut connection, &ids)).await?);
    if let Some(connection) = &mut to_leader {
        // A follower is timed from the moment at which its leader has a record for consumers.
        let led = Vec::from_iter(positions(&ends).filter(|at| at.id == ids[0]));
        let options =
            fetch::Options { min_bytes: 1, ..fetch::Options::new(1, Replica::Leader, FIRST_WAIT) };
        let (_, response) = within(TIMEOUT, connection.fetch(&led, options)).await?;
        if response.partitions.iter().all(|part| part.records.is_empty()) && consumer.min_bytes <= 1
        {
            return Ok(None);
        }
    }
    let longest = Duration::from_millis(consumer.max_wait_ms.into());
    let min_bytes = consumer.min_bytes.min(consumer.response_bytes);
    let options = fetch::Options {
        response_bytes: setup.max_bytes() as u32,
        min_bytes,
        max_wait: longest.min(MAX_WAIT),
        ..setup.options(setup.max_bytes() as u32)
    };
    let from = Vec::from_iter(positions(&ends));
    let (timing, response) = within(TIMEOUT, connection.fetch(&from, options)).await?;
    check(&response)?;
    let bytes: usize = response.partitions.iter().map(|part| part.records.len()).sum();
    let until_full = (f64::from(min_bytes) / bytes.max(1) as f64).max(1.0);
    let held = Millis::from(timing.first_byte.saturating_sub(ping));
    Ok(match bytes {
        0 => (timing.first_byte >= options.max_wait).then_some(longest.into()),
        _ => Some((held * until_full).min(longest.into())),
    })
}
