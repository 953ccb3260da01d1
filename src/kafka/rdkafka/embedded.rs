//! An embedded cluster with data and one delayed broker. It speaks the Kafka protocol on loopback.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaResult;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};

pub const BROKERS: i32 = 3;
pub const TOPIC: &str = "orders";
const PARTITIONS: i32 = 6;
/// Together below the 5 MiB that the embedded cluster keeps of a partition.
const RECORDS: usize = 4000;
const RECORD_BYTES: usize = 1000;

pub struct DemoCluster(MockCluster<'static, DefaultProducerContext>);

impl DemoCluster {
    /// Of a partition, the embedded cluster lets at most one follower serve reads, and then sends
    /// every consumer there. So `follower_reads` suits `diagnose`, and not `perf`.
    pub fn start(slow: Option<(i32, Duration)>, follower_reads: bool) -> KafkaResult<Self> {
        let cluster = MockCluster::new(BROKERS)?;
        cluster.create_topic(TOPIC, PARTITIONS, if follower_reads { 2 } else { BROKERS })?;
        for partition in 0..PARTITIONS {
            // The cluster deals the replicas in turn.
            let replica = |place| (2 * partition + place) % BROKERS + 1;
            if follower_reads {
                cluster.partition_leader(TOPIC, partition, Some(replica(0)))?;
                cluster.partition_follower(TOPIC, partition, replica(1))?;
            } else {
                cluster.partition_leader(TOPIC, partition, Some(partition % BROKERS + 1))?;
            }
        }
        let producer: BaseProducer = ClientConfig::new()
            .set("bootstrap.servers", cluster.bootstrap_servers())
            .set("batch.num.messages", "250")
            .set("linger.ms", "1000")
            .create()?;
        for partition in (0..PARTITIONS).flat_map(|partition| [partition; RECORDS]) {
            let record =
                BaseRecord::<(), _>::to(TOPIC).partition(partition).payload(&[b'x'; RECORD_BYTES]);
            producer.send(record).map_err(|(error, _)| error)?;
        }
        producer.flush(Duration::from_secs(10))?;
        if let Some((broker, delay)) = slow {
            cluster.broker_round_trip_time(broker, delay)?;
        }
        Ok(Self(cluster))
    }

    pub fn delay(&self, broker: i32, delay: Duration) -> KafkaResult<()> {
        self.0.broker_round_trip_time(broker, delay)
    }

    pub fn address(&self) -> String {
        self.0.bootstrap_servers()
    }
}
