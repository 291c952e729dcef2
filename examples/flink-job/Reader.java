package example;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalDouble;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.metrics.groups.SourceReaderMetricGroup;

/** Reads some of the topic's partitions in turn. Flink's metric thread also counts the backlog. */
final class Reader implements SourceReader<Tuple3<Integer, Long, String>, Partition> {
    private static final long TICK_MILLIS = 100;
    /** Few records of this size fit in a network buffer, so a backlog soon shows at the source. */
    private static final String TEXT = "x".repeat(400);

    private final Options options;
    private final SourceReaderMetricGroup metrics;
    private final Control control;
    private final Cost cost;
    private final List<Partition> partitions = new ArrayList<>();
    private CompletableFuture<Void> tick = CompletableFuture.completedFuture(null);
    private boolean hasAllPartitions;
    private int turn;

    Reader(Options options, SourceReaderMetricGroup metrics) throws IOException {
        this.options = options;
        this.metrics = metrics;
        control = new Control(options);
        cost = new Cost(options.sourceCostMillis);
    }

    @Override
    public void start() {
        metrics.setPendingRecordsGauge(this::countBacklog);
    }

    @Override
    public synchronized void addSplits(List<Partition> added) {
        for (Partition partition : added) {
            partitions.add(partition);
            control.recordStart(partition);
            if (options.kafkaMetrics) {
                metrics.addGroup("KafkaSourceReader")
                        .addGroup("topic", "orders")
                        .addGroup("partition", String.valueOf(partition.number))
                        .gauge("currentOffset", () -> partition.offset);
            }
        }
    }

    @Override
    public InputStatus pollNext(ReaderOutput<Tuple3<Integer, Long, String>> output) throws IOException {
        if (tick.isDone()) {
            tick = new CompletableFuture<Void>().completeOnTimeout(null, TICK_MILLIS, TimeUnit.MILLISECONDS);
            countBacklog();
            if (!partitions.isEmpty()) {
                control.crashIfDue(System.currentTimeMillis() - partitions.get(0).firstStartMillis);
            }
        }
        Partition partition = nextWithBacklog();
        if (partition == null) {
            boolean finished = hasAllPartitions && partitions.stream().allMatch(p -> p.offset >= lastOffset());
            return finished ? InputStatus.END_OF_INPUT : InputStatus.NOTHING_AVAILABLE;
        }
        cost.pay();
        metrics.getIOMetricGroup().getNumRecordsInCounter().inc();
        output.createOutputForSplit(partition.splitId()).collect(Tuple3.of(partition.number, partition.offset++, TEXT));
        return InputStatus.MORE_AVAILABLE;
    }

    private synchronized Partition nextWithBacklog() {
        for (int tried = 0; tried < partitions.size(); tried++) {
            turn = (turn + 1) % partitions.size();
            if (partitions.get(turn).backlog() > 0) {
                return partitions.get(turn);
            }
        }
        return null;
    }

    private synchronized long countBacklog() {
        long now = System.currentTimeMillis();
        OptionalDouble rate = control.rate();
        long backlog = 0;
        for (Partition p : partitions) {
            double arrivals = rate.isPresent()
                    ? rate.getAsDouble() * (now - p.countedMillis) / 1000
                    : options.arrivals(p.countedMillis - p.firstStartMillis, now - p.firstStartMillis);
            p.arrived = Math.min(p.arrived + arrivals / options.partitions, lastOffset());
            p.countedMillis = now;
            backlog += p.backlog();
        }
        return backlog;
    }

    private long lastOffset() {
        return options.records / options.partitions;
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
        return tick;
    }

    @Override
    public synchronized List<Partition> snapshotState(long checkpoint) {
        return partitions.stream().map(Partition::copy).collect(Collectors.toList());
    }

    @Override
    public void notifyNoMoreSplits() {
        hasAllPartitions = true;
    }

    @Override
    public void close() {}
}
