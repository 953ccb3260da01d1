import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** An application with several consumers in one group. It runs until it is killed. */
public final class Worker {
    private static final AtomicLong RECORDS = new AtomicLong();
    private static final AtomicLong ASSIGNMENTS = new AtomicLong();

    private Worker() {}

    /**
     * The arguments are its properties file, the topic, the file for its counts, the nanoseconds that it takes to
     * give up partitions, and for each consumer those that it takes over a record.
     */
    public static void main(String[] args) throws IOException {
        Properties settings = new Properties();
        try (Reader file = Files.newBufferedReader(Path.of(args[0]))) {
            settings.load(file);
        }
        for (String pace : List.of(args).subList(4, args.length)) {
            new Thread(() -> consume(settings, args[1], Long.parseLong(args[3]), Long.parseLong(pace))).start();
        }
        Path next = Path.of(args[2] + ".next");
        while (true) {
            Files.writeString(next, RECORDS + " " + ASSIGNMENTS);
            Files.move(next, Path.of(args[2]), StandardCopyOption.ATOMIC_MOVE);
            LockSupport.parkNanos(50_000_000);
        }
    }

    private static void consume(Properties settings, String topic, long revoking, long pace) {
        ByteArrayDeserializer bytes = new ByteArrayDeserializer();
        boolean commits = "false".equals(settings.get("enable.auto.commit"));
        try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
                @Override
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    LockSupport.parkNanos(revoking);
                }

                @Override
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    ASSIGNMENTS.incrementAndGet();
                }
            });
            while (true) {
                int records = consumer.poll(Duration.ofMillis(200)).count();
                LockSupport.parkNanos(records * pace);
                RECORDS.addAndGet(records);
                try {
                    if (commits && records > 0) {
                        consumer.commitSync();
                    }
                } catch (CommitFailedException | RebalanceInProgressException e) {
                    // The records are read again after the rebalance.
                }
            }
        }
    }
}
