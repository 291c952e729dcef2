package example;

import java.io.Serializable;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;

/** The job's arguments, each given as {@code --key value}. */
final class Options implements Serializable {
    private static final long serialVersionUID = 1;

    /** {@code --name}: the job's name in Flink. */
    final String name;
    /** {@code --partitions}: how many the source reads. */
    final int partitions;
    /** {@code --rate}: records a second, or steps of second:rate such as {@code 0:100,30:900}. */
    final TreeMap<Long, Double> rateFromMillis = new TreeMap<>();
    /** {@code --period}: the seconds after which the steps repeat. */
    final long periodMillis;
    /** {@code --cost}: the milliseconds that a record takes in the keyed operator. */
    final double costMillis;
    /** {@code --source-cost}: the same, in the source. */
    final double sourceCostMillis;
    /** {@code --crash-after}: fails once, this many seconds after the first start. */
    final long crashAfterMillis;
    /** {@code --crash-message}: what a crash says. */
    final String crashMessage;
    /** {@code --crash-above}: the keyed operator fails if it has more subtasks. It needs Flink 1.19. */
    final int crashAbove;
    /** {@code --load-for}: the seconds that the keyed operator takes over its first record. */
    final long loadMillis;
    /** {@code --records}: finishes after about this many. */
    final long records;
    /** {@code --kafka-metrics}: whether to name each partition in a metric, as Kafka's reader does. */
    final boolean kafkaMetrics;
    /** {@code --control}: the folder that {@link Control} describes. */
    final String controlFolder;

    /** {@code --throw MESSAGE} makes this, and so {@code main}, throw. */
    Options(String[] args) {
        if (args.length % 2 != 0) {
            throw new IllegalArgumentException("arguments come in pairs: --key value");
        }
        Map<String, String> given = new HashMap<>();
        for (int i = 0; i < args.length; i += 2) {
            given.put(args[i], args[i + 1]);
        }
        if (given.containsKey("--throw")) {
            throw new IllegalStateException(given.get("--throw"));
        }
        name = take(given, "--name", "orders");
        partitions = Integer.parseInt(take(given, "--partitions", "8"));
        for (String step : take(given, "--rate", "100").split(",")) {
            String[] parts = (step.contains(":") ? step : "0:" + step).split(":");
            rateFromMillis.put(millis(parts[0]), Double.parseDouble(parts[1]));
        }
        rateFromMillis.putIfAbsent(0L, 0.0);
        periodMillis = millis(take(given, "--period", "Infinity"));
        costMillis = Double.parseDouble(take(given, "--cost", "1"));
        sourceCostMillis = Double.parseDouble(take(given, "--source-cost", "0"));
        crashAfterMillis = millis(take(given, "--crash-after", "Infinity"));
        crashMessage = take(given, "--crash-message", "the example job crashed on purpose");
        crashAbove = Integer.parseInt(take(given, "--crash-above", "0"));
        loadMillis = millis(take(given, "--load-for", "0"));
        records = (long) Double.parseDouble(take(given, "--records", "Infinity"));
        kafkaMetrics = Boolean.parseBoolean(take(given, "--kafka-metrics", "true"));
        controlFolder = given.remove("--control");
        if (!given.isEmpty()) {
            throw new IllegalArgumentException("unknown arguments: " + given.keySet());
        }
    }

    boolean finishes() {
        return records != Long.MAX_VALUE;
    }

    /** The records that the steps bring between two times, counted from the first start. */
    double arrivals(long fromMillis, long toMillis) {
        double arrivals = 0;
        for (long at = fromMillis; at < toMillis; ) {
            long phase = at % periodMillis;
            Long nextStep = rateFromMillis.higherKey(phase);
            long stepEnd = nextStep == null ? periodMillis : Math.min(nextStep, periodMillis);
            long length = Math.min(stepEnd - phase, toMillis - at);
            arrivals += rateFromMillis.floorEntry(phase).getValue() * length / 1000;
            at += length;
        }
        return arrivals;
    }

    private static String take(Map<String, String> given, String key, String otherwise) {
        String value = given.remove(key);
        return value == null ? otherwise : value;
    }

    private static long millis(String seconds) {
        return (long) (Double.parseDouble(seconds) * 1000);
    }
}
