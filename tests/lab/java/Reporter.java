import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import org.apache.kafka.common.metrics.KafkaMetric;
import org.apache.kafka.common.metrics.MetricsReporter;
import org.apache.kafka.common.requests.RequestContext;
import org.apache.kafka.server.telemetry.ClientTelemetryExporter;
import org.apache.kafka.server.telemetry.ClientTelemetryExporterProvider;
import org.apache.kafka.shaded.io.opentelemetry.proto.common.v1.AnyValue;
import org.apache.kafka.shaded.io.opentelemetry.proto.common.v1.KeyValue;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.Metric;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.MetricsData;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.NumberDataPoint;
import org.apache.kafka.shaded.io.opentelemetry.proto.metrics.v1.ResourceMetrics;

/**
 * Lets a broker take client telemetry. It logs a line for each push. Those of applications it also
 * forwards as OTLP, and offers to Prometheus, with the labels of a different real plugin each way.
 */
public final class Reporter implements MetricsReporter, ClientTelemetryExporterProvider {
    private static final URI COLLECTOR = URI.create("http://127.0.0.1:4318/v1/metrics");
    /** A broker is scraped at this port plus its id. */
    private static final int SCRAPE_PORT = 20190;
    private static final long SCRAPED_FOR_MS = 3000;

    private record Push(long atMs, String lines) {}

    private final Map<String, Push> lastPushes = new ConcurrentHashMap<>();
    private final HttpClient http = HttpClient.newHttpClient();
    private String nodeId;
    private HttpServer server;

    @Override
    public void configure(Map<String, ?> configs) {
        nodeId = String.valueOf(configs.get("node.id"));
    }

    @Override
    public ClientTelemetryExporter clientTelemetryExporter() {
        serveScrapes();
        return (context, payload) -> {
            RequestContext request = (RequestContext) context.authorizableRequestContext();
            if (!payload.data().hasRemaining()) {
                return;
            }
            System.out.println("telemetry " + request.clientId() + " " + payload.clientInstanceId());
            if (!request.clientInformation.softwareName().equals("fetchscope")) {
                try {
                    MetricsData data = MetricsData.parseFrom(payload.data().duplicate());
                    forward(data, request);
                    keep(data, request, payload.clientInstanceId().toString());
                } catch (IOException e) {
                    throw new UncheckedIOException(e);
                }
            }
        };
    }

    private static KeyValue label(String key, String value) {
        return KeyValue.newBuilder().setKey(key).setValue(AnyValue.newBuilder().setStringValue(value)).build();
    }

    private void forward(MetricsData data, RequestContext request) {
        MetricsData.Builder labelled = data.toBuilder();
        for (ResourceMetrics.Builder resource : labelled.getResourceMetricsBuilderList()) {
            resource.getResourceBuilder()
                    .addAttributes(label("clientId", request.clientId()))
                    .addAttributes(label("clientSoftwareName", request.clientInformation.softwareName()))
                    .addAttributes(label("clientSoftwareVersion", request.clientInformation.softwareVersion()))
                    .addAttributes(label("nodeId", nodeId));
        }
        HttpRequest post = HttpRequest.newBuilder(COLLECTOR)
                .header("Content-Type", "application/x-protobuf")
                .POST(HttpRequest.BodyPublishers.ofByteArray(labelled.build().toByteArray()))
                .build();
        http.sendAsync(post, HttpResponse.BodyHandlers.discarding());
    }

    private void keep(MetricsData data, RequestContext request, String instance) {
        StringBuilder lines = new StringBuilder();
        for (ResourceMetrics resource : data.getResourceMetricsList()) {
            List<KeyValue> labels = new ArrayList<>(resource.getResource().getAttributesList());
            labels.add(label("client_id", request.clientId()));
            labels.add(label("client_instance_id", instance));
            labels.add(label("client_software_name", request.clientInformation.softwareName()));
            labels.add(label("client_software_version", request.clientInformation.softwareVersion()));
            resource.getScopeMetricsList().forEach(scope -> scope.getMetricsList()
                    .forEach(metric -> write(metric, labels, lines)));
        }
        lastPushes.put(instance, new Push(System.currentTimeMillis(), lines.toString()));
    }

    private static void write(Metric metric, List<KeyValue> shared, StringBuilder lines) {
        for (NumberDataPoint point :
                metric.hasGauge() ? metric.getGauge().getDataPointsList() : metric.getSum().getDataPointsList()) {
            List<KeyValue> labels = new ArrayList<>(shared);
            labels.addAll(point.getAttributesList());
            lines.append(metric.getName().replaceAll("\\W", "_"))
                    .append(labels.stream().map(Reporter::text).collect(Collectors.joining(",", "{", "} ")))
                    .append(point.hasAsInt() ? point.getAsInt() : point.getAsDouble())
                    .append('\n');
        }
    }

    private static String text(KeyValue label) {
        AnyValue any = label.getValue();
        String value = any.hasIntValue() ? String.valueOf(any.getIntValue()) : any.getStringValue();
        String escaped = value.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
        return label.getKey().replace('.', '_') + "=\"" + escaped + "\"";
    }

    private synchronized void serveScrapes() {
        if (server != null) {
            return;
        }
        try {
            server = HttpServer.create(new InetSocketAddress("127.0.0.1", SCRAPE_PORT + Integer.parseInt(nodeId)), 0);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        server.createContext("/metrics", this::scrape);
        server.start();
    }

    private void scrape(HttpExchange exchange) throws IOException {
        lastPushes.values().removeIf(push -> System.currentTimeMillis() - push.atMs() > SCRAPED_FOR_MS);
        String text = lastPushes.values().stream().map(Push::lines).collect(Collectors.joining());
        exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4");
        exchange.sendResponseHeaders(200, 0);
        exchange.getResponseBody().write(text.getBytes(StandardCharsets.UTF_8));
        exchange.close();
    }

    @Override
    public void init(List<KafkaMetric> metrics) {}

    @Override
    public void metricChange(KafkaMetric metric) {}

    @Override
    public void metricRemoval(KafkaMetric metric) {}

    @Override
    public synchronized void close() {
        if (server != null) {
            server.stop(0);
        }
    }
}
