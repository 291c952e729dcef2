package example;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.utils.ParameterTool;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * Reads lines of {@code NUMBER KEY TEXT} from a Kafka topic, and counts each key's records. For
 * Flink 1.20.
 *
 * <ul>
 *   <li>{@code --brokers} and {@code --from}: where to read.
 *   <li>{@code --to}: a topic that gets {@code NUMBER COUNT} for each record, exactly once.
 *   <li>{@code --cost}: the milliseconds that a record takes.
 *   <li>{@code --crash-file}: the job fails once, and removes the file, whenever it exists.
 *   <li>{@code --start-seconds}: how long the tasks take to start, as if they had much to restore.
 *   <li>{@code --name}: the job's name in Flink.
 *   <li>Any setting of Kafka's consumer, such as {@code --max.poll.records}.
 * </ul>
 */
public final class Relay {
    public static void main(String[] args) throws Exception {
        ParameterTool options = ParameterTool.fromArgs(args);
        String name = options.get("name", "relay");
        String brokers = options.getRequired("brokers");
        KafkaSource<String> source = KafkaSource.<String>builder()
                .setProperties(options.getProperties())
                .setBootstrapServers(brokers)
                .setTopics(options.getRequired("from"))
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        DataStream<String> counted = env.fromSource(source, WatermarkStrategy.noWatermarks(), "topic")
                .uid("topic")
                .keyBy(line -> line.split(" ")[1], Types.STRING)
                .map(new Count(options), Types.STRING)
                .name("count")
                .uid("count");
        counted.sinkTo(options.has("to") ? exactlyOnce(brokers, options.get("to"), name) : new DiscardingSink<>())
                .name("out")
                .uid("out");
        env.execute(name);
    }

    private static KafkaSink<String> exactlyOnce(String brokers, String topic, String name) {
        return KafkaSink.<String>builder()
                .setBootstrapServers(brokers)
                .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                        .setTopic(topic)
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(name)
                // Flink's default of an hour is more than a broker allows.
                .setProperty("transaction.timeout.ms", "900000")
                .build();
    }

    private static final class Count extends RichMapFunction<String, String> {
        private static final long serialVersionUID = 1;

        private final double costMillis;
        private final String crashFile;
        private final long startSeconds;
        private transient ValueState<Long> seen;
        private transient Cost cost;

        Count(ParameterTool options) {
            costMillis = options.getDouble("cost", 1);
            crashFile = options.get("crash-file");
            startSeconds = options.getLong("start-seconds", 0);
        }

        @Override
        public void open(OpenContext context) throws InterruptedException {
            Thread.sleep(startSeconds * 1000);
            seen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.LONG));
            cost = new Cost(costMillis);
        }

        @Override
        public String map(String line) throws Exception {
            if (crashFile != null && new java.io.File(crashFile).delete()) {
                throw new IllegalStateException("the example job crashed on purpose");
            }
            long count = seen.value() == null ? 1 : seen.value() + 1;
            seen.update(count);
            cost.pay();
            return line.split(" ")[0] + " " + count;
        }
    }
}
