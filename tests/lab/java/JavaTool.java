import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.HistogramLogReader;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.shaded.io.opentelemetry.proto.collector.metrics.v1.ExportMetricsServiceRequest;

/** Reads what fetchscope wrote, and makes what it reads, with libraries that are not ours. */
public final class JavaTool {
    private JavaTool() {}

    public static void main(String[] args) throws IOException {
        switch (args[0]) {
            case "otlp" -> System.out.println(
                    ExportMetricsServiceRequest.parseFrom(Files.readAllBytes(new File(args[1]).toPath())));
            case "hdr" -> summarise(new File(args[1]), args[2]);
            case "share" -> share(args[1], args[2], args[3]);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    /** Prints the count and the median of one tag of an interval log. */
    private static void summarise(File log, String tag) throws IOException {
        Histogram sum = new Histogram(3);
        try (HistogramLogReader reader = new HistogramLogReader(log)) {
            for (Object next; (next = reader.nextIntervalHistogram()) != null; ) {
                if (next instanceof Histogram interval && tag.equals(interval.getTag())) {
                    sum.add(interval);
                }
            }
        }
        System.out.println(sum.getTotalCount() + " " + sum.getValueAtPercentile(50));
    }

    /** Joins a share group, and acknowledges the first records that it gets. */
    private static void share(String servers, String group, String topic) {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "group.id", group);
        ByteArrayDeserializer bytes = new ByteArrayDeserializer();
        try (KafkaShareConsumer<byte[], byte[]> consumer = new KafkaShareConsumer<>(settings, bytes, bytes)) {
            consumer.subscribe(List.of(topic));
            while (consumer.poll(Duration.ofMillis(200)).isEmpty()) {
                Thread.yield();
            }
            consumer.commitSync();
        }
    }
}
