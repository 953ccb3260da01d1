import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Runs producers and consumers until it is killed. */
public final class Applications {
    private static final Duration POLL = Duration.ofMillis(500);
    private static final ByteArrayDeserializer BYTES = new ByteArrayDeserializer();

    private Applications() {}

    /** The arguments are the servers, and for each client its kind, id, topic and settings, with spaces between. */
    public static void main(String[] args) {
        for (String client : List.of(args).subList(1, args.length)) {
            List<String> words = List.of(client.split(" "));
            Properties settings = new Properties();
            settings.put("bootstrap.servers", args[0]);
            settings.put("client.id", words.get(1));
            words.stream().skip(3).map(word -> word.split("=")).forEach(pair -> settings.put(pair[0], pair[1]));
            String topic = words.get(2);
            Runnable work = switch (words.get(0)) {
                case "producer" -> () -> produce(settings, topic);
                case "consumer" -> () -> consume(settings, topic);
                case "share" -> () -> share(settings, topic);
                default -> throw new IllegalArgumentException(client);
            };
            new Thread(work).start();
        }
    }

    /** Sends 20 records a second, to each of three partitions in turn. */
    private static void produce(Properties settings, String topic) {
        ByteArraySerializer bytes = new ByteArraySerializer();
        try (KafkaProducer<byte[], byte[]> producer = new KafkaProducer<>(settings, bytes, bytes)) {
            for (int sent = 0; ; sent++) {
                producer.send(new ProducerRecord<>(topic, sent % 3, null, new byte[100]));
                LockSupport.parkNanos(50_000_000);
            }
        }
    }

    private static void consume(Properties settings, String topic) {
        try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, BYTES, BYTES)) {
            consumer.subscribe(List.of(topic));
            while (true) {
                consumer.poll(POLL);
                LockSupport.parkNanos(100_000_000);
            }
        }
    }

    private static void share(Properties settings, String topic) {
        try (KafkaShareConsumer<byte[], byte[]> consumer = new KafkaShareConsumer<>(settings, BYTES, BYTES)) {
            consumer.subscribe(List.of(topic));
            while (true) {
                consumer.poll(POLL);
            }
        }
    }
}
