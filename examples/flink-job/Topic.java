package example;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.util.InstantiationUtil;

/** Stands in for a Kafka topic: records arrive whether or not the job is there to read them. */
final class Topic implements Source<Tuple3<Integer, Long, String>, Partition, List<Partition>> {
    private static final long serialVersionUID = 1;

    private final Options options;

    Topic(Options options) {
        this.options = options;
    }

    @Override
    public Boundedness getBoundedness() {
        return Boundedness.CONTINUOUS_UNBOUNDED;
    }

    @Override
    public SourceReader<Tuple3<Integer, Long, String>, Partition> createReader(SourceReaderContext context)
            throws IOException {
        return new Reader(options, context.metricGroup());
    }

    @Override
    public SplitEnumerator<Partition, List<Partition>> createEnumerator(SplitEnumeratorContext<Partition> context) {
        List<Partition> partitions = new ArrayList<>();
        long now = System.currentTimeMillis();
        for (int number = 0; number < options.partitions; number++) {
            partitions.add(new Partition(number, now));
        }
        return new Assigner(context, partitions);
    }

    @Override
    public SplitEnumerator<Partition, List<Partition>> restoreEnumerator(
            SplitEnumeratorContext<Partition> context, List<Partition> unassigned) {
        return new Assigner(context, unassigned);
    }

    @Override
    public SimpleVersionedSerializer<Partition> getSplitSerializer() {
        return new Serializer<>();
    }

    @Override
    public SimpleVersionedSerializer<List<Partition>> getEnumeratorCheckpointSerializer() {
        return new Serializer<>();
    }

    private final class Assigner implements SplitEnumerator<Partition, List<Partition>> {
        private final SplitEnumeratorContext<Partition> context;
        private final List<Partition> unassigned;

        Assigner(SplitEnumeratorContext<Partition> context, List<Partition> unassigned) {
            this.context = context;
            this.unassigned = unassigned;
        }

        @Override
        public void addReader(int subtask) {
            for (Partition partition : List.copyOf(unassigned)) {
                if (partition.number % context.currentParallelism() == subtask) {
                    context.assignSplit(partition, subtask);
                    unassigned.remove(partition);
                }
            }
            if (options.finishes()) {
                context.signalNoMoreSplits(subtask);
            }
        }

        @Override
        public void addSplitsBack(List<Partition> partitions, int subtask) {
            unassigned.addAll(partitions);
        }

        @Override
        public List<Partition> snapshotState(long checkpoint) {
            return new ArrayList<>(unassigned);
        }

        @Override
        public void start() {}

        @Override
        public void handleSplitRequest(int subtask, String host) {}

        @Override
        public void close() {}
    }

    private static final class Serializer<T> implements SimpleVersionedSerializer<T> {
        @Override
        public int getVersion() {
            return 1;
        }

        @Override
        public byte[] serialize(T value) throws IOException {
            return InstantiationUtil.serializeObject(value);
        }

        @Override
        public T deserialize(int version, byte[] bytes) throws IOException {
            try {
                return InstantiationUtil.deserializeObject(bytes, Topic.class.getClassLoader());
            } catch (ClassNotFoundException e) {
                throw new IOException(e);
            }
        }
    }
}
