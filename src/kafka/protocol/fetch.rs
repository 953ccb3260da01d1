//! The Fetch request, and its response parsed without copying.
//!
//! The response is parsed here and not by `kafka-protocol`, so that records stay in the
//! connection's buffer and no claimed length allocates memory.

use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use super::batch::{Aborted, Batch, BatchError, Batches};
use super::body_filter::BodyFilter;
use super::pace::Cut;
use super::responses::Api;
use super::timed_read::PREFIX;
use super::{Connection, ProtocolError, TcpInfo, Timing, string, topic_name};
use crate::kafka::reader::{Malformed, Reader};
use crate::model::{BrokerId, Isolation, TcpFigures, TopicPartition};
use crate::system::clock::Instant;

/// Version 12 changes the encoding and 13 needs topic ids.
pub const FETCH: Api = Api { name: "Fetch", key: 1, versions: 4..=11, since: "0.11" };
/// From this version on, a few bytes follow the last records. They wait a round trip where those have filled the
/// broker's send buffer, so a fetch that stands for a consumer's needs them too.
const FLEXIBLE_VERSION: i16 = 12;
pub const FETCH_AS_CONSUMER: Api = Api { versions: 4..=FLEXIBLE_VERSION, ..FETCH };
/// The first version with which a consumer may read from a follower, or be sent to one.
const FOLLOWER_FETCH_VERSION: i16 = 11;
/// The first version in which a broker sends a throttled response at once and then mutes the
/// connection (KIP-219). Older versions delay the response itself.
pub const CLIENT_THROTTLE_VERSION: i16 = 8;
/// The replica id with which any replica serves a client, also on older brokers.
pub const DEBUGGING_CONSUMER: i32 = -2;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The most bytes for one partition. The first batch comes whole all the same.
    pub partition_bytes: u32,
    pub response_bytes: u32,
    pub isolation: Isolation,
    pub replica: Replica,
    /// How long the broker may take to read from tiered storage. Kafka 3.6 and 3.7 give that up at
    /// the request's maximum wait. It is no long poll, unless there are `min_bytes`.
    pub max_wait: Duration,
    pub min_bytes: u32,
    pub bodies: Bodies,
}

/// Which batches of a response keep their records. One with gaps in its offsets always does, since
/// its header may not give the count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Bodies {
    All,
    First,
    None,
}

impl Options {
    pub fn new(bytes: u32, replica: Replica, max_wait: Duration) -> Self {
        let isolation = Isolation::ReadUncommitted;
        Self {
            partition_bytes: bytes,
            response_bytes: bytes,
            isolation,
            replica,
            max_wait,
            min_bytes: 0,
            bodies: Bodies::All,
        }
    }
}

/// How a broker is asked to serve its own copy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Replica {
    /// In a version in which no replica selector can send us elsewhere.
    Leader,
    /// As a consumer in the [connection's rack](Connection::set_rack) asks, whom a leader may send elsewhere.
    Preferred,
    /// As Kafka's followers want it from 2.4 on.
    Follower,
    /// As Redpanda's want it: with a rack id, whatever its value.
    FollowerWithRack,
    /// As Kafka's want it before 2.4: with the replica id of a debugging consumer.
    FollowerForDebugging,
}

impl Replica {
    /// What to try if the broker responds that it is not the leader.
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Follower => Some(Self::FollowerWithRack),
            Self::FollowerWithRack => Some(Self::FollowerForDebugging),
            Self::Leader | Self::Preferred | Self::FollowerForDebugging => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Position<'a> {
    pub id: &'a TopicPartition,
    pub offset: i64,
    /// -1 leaves the broker's view of the leadership unchecked.
    pub leader_epoch: i32,
}

#[derive(Debug)]
pub struct Response<'a> {
    pub throttle: Duration,
    /// Whether the throttle time is yet to come. Otherwise it was part of this response's time.
    pub throttles_afterwards: bool,
    pub error: i16,
    pub partitions: Vec<Partition<'a>>,
    /// Where the kernel tells.
    pub tcp: Option<TcpFigures>,
    /// The longest wait for any part after its cut.
    pub held_up: Duration,
}

#[derive(Debug)]
pub struct Partition<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub error: i16,
    pub high_watermark: i64,
    /// Old brokers serve a debugging consumer up to the end of their own log.
    may_pass_high_watermark: bool,
    /// The replica to which it sends us, in place of records.
    pub redirect: Option<BrokerId>,
    pub aborted: Vec<Aborted>,
    pub records: &'a [u8],
}

impl Partition<'_> {
    /// Checks what no CRC covers: that there is a whole batch, and that none lies past the log's end.
    /// `from` is the offset that was asked for.
    pub fn check_offsets(&self, from: i64) -> Result<(), BatchError> {
        // A broker sends the first batch whole, however large it is.
        if !self.records.is_empty() && Batches(self.records).next().is_none() {
            return Err(Malformed::from("the first claims more bytes than were sent").into());
        }
        // A broker notes its high watermark before it reads, so new batches may follow without a gap.
        let mut expected = from;
        let is_past = |batch: &Batch| {
            let follows = batch.base_offset <= std::mem::replace(&mut expected, batch.next_offset);
            batch.base_offset >= self.high_watermark && !follows
        };
        match Batches(self.records).flatten().find(is_past) {
            Some(batch) if !self.may_pass_high_watermark => Err(Malformed(format!(
                "it claims offset {}, past the end of the log",
                batch.base_offset
            ))
            .into()),
            _ => Ok(()),
        }
    }
}

/// A fetch whose response has been read up to its cut. The connection is of no other use until it is finished.
#[derive(Debug, Clone, Copy)]
pub struct Begun {
    pub timing: Timing,
    /// Of the whole response.
    pub size: usize,
    /// How much of that the connection's buffer will hold.
    kept: usize,
    version: i16,
    is_for_debugging: bool,
    tcp_before: Option<TcpInfo>,
}

impl Begun {
    pub fn is_cut(&self) -> bool {
        self.timing.bytes < self.size as u64
    }
}

impl Connection {
    /// Fetches from each offset.
    pub async fn fetch<'p>(
        &mut self,
        from: impl IntoIterator<Item = Position<'p>>,
        options: Options,
    ) -> Result<(Timing, Response<'_>), ProtocolError> {
        let begun = self.begin_fetch(from, options, None).await?;
        Ok((begun.timing, self.finish_fetch(begun, false).await?))
    }

    /// Whether the broker throttles that client just now. It sends a fetch of no partition in its name,
    /// which takes a few bytes of its quota.
    pub async fn is_throttling(&mut self, client_id: &str) -> Result<bool, ProtocolError> {
        self.renew_login().await?;
        let own = std::mem::replace(&mut self.client_id, string(client_id));
        let fetched = self.fetch([], Options::new(1, Replica::Leader, Duration::ZERO)).await;
        let is_throttled = fetched.map(|(_, response)| !response.throttle.is_zero());
        self.client_id = own;
        is_throttled
    }

    /// Only a response with all its bodies can be cut.
    pub async fn begin_fetch<'p>(
        &mut self,
        from: impl IntoIterator<Item = Position<'p>>,
        options: Options,
        cut: Option<Cut>,
    ) -> Result<Begun, ProtocolError> {
        self.renew_login().await?;
        let is_as_consumer = options.replica == Replica::Preferred && options.bodies == Bodies::All;
        let mut version = self.version(if is_as_consumer { &FETCH_AS_CONSUMER } else { &FETCH })?;
        let mut request = FetchRequest::default()
            .with_max_wait_ms(options.max_wait.as_millis().min(i32::MAX as u128) as i32)
            .with_min_bytes(options.min_bytes as i32)
            .with_max_bytes(options.response_bytes as i32)
            .with_isolation_level(options.isolation as i8);
        match (options.replica, version >= FOLLOWER_FETCH_VERSION) {
            (Replica::Leader, _) => version = version.min(FOLLOWER_FETCH_VERSION - 1),
            (Replica::Preferred, true) => request.rack_id = self.rack.clone(),
            (Replica::Preferred, false) | (Replica::Follower, true) => {}
            (Replica::FollowerWithRack, true) => request.rack_id = string(env!("CARGO_PKG_NAME")),
            _ => request.replica_id = DEBUGGING_CONSUMER.into(),
        }
        for Position { id, offset, leader_epoch } in from {
            if request.topics.last().is_none_or(|last| *last.topic.0 != *id.topic) {
                request.topics.push(FetchTopic::default().with_topic(topic_name(&id.topic)));
            }
            let partition = FetchPartition::default()
                .with_partition(id.partition)
                .with_current_leader_epoch(leader_epoch)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(options.partition_bytes as i32);
            request.topics.last_mut().expect("pushed above").partitions.push(partition);
        }
        let tcp_before = self.tcp_info();
        self.encode(&FETCH, &request, version)?;
        let (timing, size, kept) = if options.bodies == Bodies::All {
            let (timing, size) = self.send_and_read(cut).await?;
            (timing, size, size)
        } else {
            let filter = BodyFilter::new(version, options.bodies == Bodies::First);
            let timing = self.exchange_filtered(filter).await?;
            (timing, timing.bytes as usize, self.response.len())
        };
        let is_for_debugging = request.replica_id == DEBUGGING_CONSUMER;
        Ok(Begun { timing, size, kept, version, is_for_debugging, tcp_before })
    }

    /// What has come of its first partition's records.
    pub fn records_so_far(&self, begun: Begun) -> &[u8] {
        let start = &self.response[PREFIX..begun.timing.bytes as usize];
        records_position(start, begun.version).map_or(&[], |(at, _)| &start[at..])
    }

    /// Reads what follows the cut, [slowly](super::pace) if `is_paced`.
    pub async fn finish_fetch(
        &mut self,
        begun: Begun,
        is_paced: bool,
    ) -> Result<Response<'_>, ProtocolError> {
        let held_up = self.read_rest(begun.timing, begun.size, is_paced).await?;
        let mut response = parse(&self.response[PREFIX..begun.kept], begun.version)?;
        response.held_up = held_up;
        response.tcp = begun.tcp_before.and_then(|before| self.tcp_info()?.of_fetch_since(before));
        for part in &mut response.partitions {
            part.may_pass_high_watermark = begun.is_for_debugging;
        }
        self.throttled_until =
            response.throttles_afterwards.then(|| Instant::now() + response.throttle);
        Ok(response)
    }
}

/// Parses versions 4 to 12, from the correlation id's end on.
pub fn parse(body: &[u8], version: i16) -> Result<Response<'_>, Malformed> {
    let mut input = Reader(body);
    let mut response = before_topics(&mut input, version)?;
    for _ in 0..count(&mut input, version)? {
        let topic =
            if version < FLEXIBLE_VERSION { input.string()? } else { input.compact_string()? };
        for _ in 0..count(&mut input, version)? {
            let partition = before_records(&mut input, topic, version)?;
            let length = count(&mut input, version)?;
            response.partitions.push(Partition { records: input.take(length)?, ..partition });
            skip_tags(&mut input, version)?;
        }
        skip_tags(&mut input, version)?;
    }
    Ok(response)
}

fn count(input: &mut Reader, version: i16) -> Result<usize, Malformed> {
    if version < FLEXIBLE_VERSION { input.count() } else { input.compact_count() }
}

fn skip_tags(input: &mut Reader, version: i16) -> Result<(), Malformed> {
    if version < FLEXIBLE_VERSION { Ok(()) } else { input.skip_tags() }
}

/// Where the first partition's records start in the beginning of a body, and their length.
pub(super) fn records_position(start: &[u8], version: i16) -> Result<(usize, usize), Malformed> {
    let mut input = Reader(start);
    before_topics(&mut input, version)?;
    let topics = input.i32()?;
    let topic = input.string()?;
    let partitions = input.i32()?;
    before_records(&mut input, topic, version)?;
    let length = usize::try_from(input.i32()?).ok().filter(|_| topics > 0 && partitions > 0);
    Ok((start.len() - input.0.len(), length.ok_or("it has no records")?))
}

fn before_topics<'a>(input: &mut Reader<'a>, version: i16) -> Result<Response<'a>, Malformed> {
    skip_tags(input, version)?;
    let mut response = Response {
        tcp: None,
        held_up: Duration::ZERO,
        throttle: Duration::from_millis(input.i32()?.max(0) as u64),
        throttles_afterwards: version >= CLIENT_THROTTLE_VERSION,
        error: 0,
        partitions: Vec::new(),
    };
    if version >= 7 {
        response.error = input.i16()?;
        let _session_id = input.i32()?;
    }
    Ok(response)
}

fn before_records<'a>(
    input: &mut Reader<'a>,
    topic: &'a str,
    version: i16,
) -> Result<Partition<'a>, Malformed> {
    let partition = input.i32()?;
    let error = input.i16()?;
    let high_watermark = input.i64()?;
    let _last_stable_offset = input.i64()?;
    if version >= 5 {
        let _log_start_offset = input.i64()?;
    }
    let mut aborted = Vec::new();
    for _ in 0..count(input, version)? {
        aborted.push(Aborted { producer_id: input.i64()?, first_offset: input.i64()? });
        skip_tags(input, version)?;
    }
    let preferred = if version >= FOLLOWER_FETCH_VERSION { input.i32()? } else { -1 };
    Ok(Partition {
        topic,
        partition,
        error,
        high_watermark,
        may_pass_high_watermark: false,
        redirect: (preferred >= 0).then_some(BrokerId(preferred)),
        aborted,
        records: &[],
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kafka::protocol::testing::TestBatch;
    use crate::model::testing::seeded;

    #[test]
    fn a_huge_claimed_count_is_an_error_not_an_allocation() {
        let body = [[0; 4], i32::MAX.to_be_bytes()].concat();
        assert!(parse(&body, 4).is_err());
    }

    #[test]
    fn a_batch_past_the_high_watermark_is_corrupt_only_after_a_gap() {
        for (second_base, is_sound) in [(10, true), (1 << 40, false)] {
            let records = [0, second_base].map(|base| TestBatch::dense(base, 10).encode()).concat();
            let part = Partition {
                topic: "t",
                partition: 0,
                error: 0,
                high_watermark: 10,
                may_pass_high_watermark: false,
                redirect: None,
                aborted: Vec::new(),
                records: &records,
            };
            assert_eq!(part.check_offsets(3).is_ok(), is_sound);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_parse_within_their_own_size(
            body in prop::collection::vec(prop_oneof![4 => Just(0u8), 2 => 0u8..3, 1 => any::<u8>()], 0..200),
            version in 4i16..=FLEXIBLE_VERSION,
        ) {
            if let Ok(response) = parse(&body, version) {
                let held: usize = response.partitions.iter().map(|p| 30 + p.records.len()).sum();
                prop_assert!(held <= body.len());
            }
        }
    }
}
