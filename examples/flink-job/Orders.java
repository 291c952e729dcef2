package example;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/**
 * A job to try Weir on: orders arrive by the clock, cost a set time each, and are thrown away.
 * An order is its partition, its offset and some text. {@link Options} lists the arguments.
 *
 * <p>One jar runs on Flink 1.18 to 2.x, so it avoids the parts of the API that changed between
 * them, such as {@code open} and the sink interfaces.
 */
public final class Orders {
    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.fromSource(
                        new Topic(options),
                        WatermarkStrategy.noWatermarks(),
                        "orders",
                        Types.<Tuple3<Integer, Long, String>>TUPLE(Types.INT, Types.LONG, Types.STRING))
                .uid("orders")
                .keyBy(Enrich::customer, Types.INT)
                .map(new Enrich(options), Types.LONG)
                .name("enrich")
                .uid("enrich")
                .rebalance()
                .flatMap((Long order, Collector<Long> nowhere) -> {}, Types.LONG)
                .name("Sink: archive")
                .uid("archive");
        env.execute(options.name);
    }
}
