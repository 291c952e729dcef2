import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Time;

/**
 * A Kafka broker, and in the same JVM the clients that {@code src/kafka.rs} steers over HTTP.
 * Arguments: the broker's properties file, and the HTTP port.
 */
public final class Broker {
    private static final int KEYS = 1000;
    /** Few records of this size fit in a network buffer, so a backlog soon shows at the source. */
    private static final String TEXT = "x".repeat(400);

    private static final class Feed {
        int partitions;
        double rate;
        double due;
        long sent;
    }

    private final Map<String, Object> client;
    private final KafkaProducer<String, String> producer;
    private final Map<String, Feed> feeds = new HashMap<>();
    private long fedNanos = System.nanoTime();

    private Broker(String address) {
        client = Map.of("bootstrap.servers", address, "isolation.level", "read_committed");
        producer = new KafkaProducer<>(client, new StringSerializer(), new StringSerializer());
    }

    public static void main(String[] args) throws Exception {
        Properties properties = new Properties();
        properties.load(Files.newBufferedReader(Path.of(args[0])));
        StorageTool.execute(new String[] {"format", "-t", "weir-integration-tests", "-c", args[0]}, System.out);
        new KafkaRaftServer(KafkaConfig.fromProps(properties, false), Time.SYSTEM).startup();
        Broker broker = new Broker(properties.getProperty("advertised.listeners").split("://")[1]);
        Executors.newSingleThreadScheduledExecutor().scheduleWithFixedDelay(broker::feed, 0, 100, TimeUnit.MILLISECONDS);
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1])), 0);
        server.createContext("/", broker::serve);
        server.start();
    }

    private void serve(HttpExchange exchange) throws IOException {
        int status = 200;
        String answer;
        try {
            answer = run(exchange.getRequestURI().getPath().substring(1).split("/"));
        } catch (Exception e) {
            status = 500;
            answer = e.toString();
        }
        exchange.sendResponseHeaders(status, 0);
        exchange.getResponseBody().write(answer.getBytes(StandardCharsets.UTF_8));
        exchange.close();
    }

    private String run(String[] words) throws Exception {
        return switch (words[0]) {
            case "create" -> create(words[1], Integer.parseInt(words[2]));
            case "feed" -> change(words[1], Double.parseDouble(words[2]), Long.parseLong(words[3]));
            case "committed" -> committed(words[1]);
            default -> throw new IllegalArgumentException(words[0]);
        };
    }

    private String create(String topic, int partitions) throws Exception {
        try (Admin admin = Admin.create(client)) {
            admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1))).all().get();
        }
        Feed feed = new Feed();
        feed.partitions = partitions;
        synchronized (this) {
            feeds.put(topic, feed);
        }
        return "";
    }

    /** Returns the records in the topic so far. */
    private synchronized String change(String topic, double rate, long atOnce) {
        Feed feed = feeds.get(topic);
        feed.due += atOnce;
        feed();
        feed.rate = rate;
        producer.flush();
        return String.valueOf(feed.sent);
    }

    private synchronized void feed() {
        long now = System.nanoTime();
        double seconds = (now - fedNanos) / 1e9;
        fedNanos = now;
        feeds.forEach((topic, feed) -> {
            for (feed.due += feed.rate * seconds; feed.sent + 1 <= feed.due; feed.sent++) {
                int key = (int) (feed.sent % KEYS);
                producer.send(new ProducerRecord<>(topic, key % feed.partitions, null, feed.sent + " " + key + " " + TEXT));
            }
        });
    }

    private String committed(String topic) {
        StringBuilder lines = new StringBuilder();
        try (var consumer = new KafkaConsumer<>(client, new StringDeserializer(), new StringDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream()
                    .map(info -> new TopicPartition(topic, info.partition()))
                    .toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> lines.append(record.value()).append('\n'));
            }
        }
        return lines.toString();
    }
}
