import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** An open-loop producer and a consumer of one partition. It prints the p50 and the p99 from due time, in ms. */
public final class EndToEnd {
    private static final int RECORD_BYTES = 1000;

    private EndToEnd() {}

    /**
     * The arguments are the servers, the topic, the records a second, the Unix milliseconds between which it
     * measures, and linger.ms. It warms up until then.
     */
    public static void main(String[] args) {
        long interval = 1_000_000_000L / Long.parseLong(args[2]);
        long epoch = System.nanoTime() - System.currentTimeMillis() * 1_000_000;
        long from = epoch + Long.parseLong(args[3]) * 1_000_000;
        long until = epoch + Long.parseLong(args[4]) * 1_000_000;
        ByteArrayDeserializer bytes = new ByteArrayDeserializer();
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "receive.buffer.bytes", -1);
        long[] times = new long[(int) ((until - from) / interval)];
        try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            TopicPartition partition = new TopicPartition(args[1], 0);
            consumer.assign(List.of(partition));
            consumer.position(partition);
            new Thread(() -> produce(args[0], args[1], args[5], interval, until + interval)).start();
            int count = 0;
            while (count < times.length) {
                Iterable<ConsumerRecord<byte[], byte[]>> records = consumer.poll(Duration.ofSeconds(1));
                long now = System.nanoTime();
                for (ConsumerRecord<byte[], byte[]> record : records) {
                    long due = ByteBuffer.wrap(record.value()).getLong();
                    if (due - from >= 0 && count < times.length) {
                        times[count++] = now - due;
                    }
                }
            }
        }
        Arrays.sort(times);
        System.out.println(times[times.length / 2] / 1e6 + " " + times[times.length * 99 / 100] / 1e6);
    }

    private static void produce(String servers, String topic, String linger, long interval, long until) {
        ByteArraySerializer bytes = new ByteArraySerializer();
        Map<String, Object> settings =
            Map.of("bootstrap.servers", servers, "linger.ms", linger, "batch.size", 256 << 10, "send.buffer.bytes", -1);
        try (KafkaProducer<byte[], byte[]> producer = new KafkaProducer<>(settings, bytes, bytes)) {
            for (long due = System.nanoTime(); due - until < 0; due += interval) {
                while (due - System.nanoTime() > 0) {
                    LockSupport.parkNanos(due - System.nanoTime());
                }
                producer.send(new ProducerRecord<>(topic, 0, null, ByteBuffer.allocate(RECORD_BYTES).putLong(due).array()));
            }
        }
    }
}
