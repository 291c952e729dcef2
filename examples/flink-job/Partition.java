package example;

import java.io.Serializable;
import org.apache.flink.api.connector.source.SourceSplit;

/** How much has arrived in one partition, and how much of it was read. */
final class Partition implements SourceSplit, Serializable {
    private static final long serialVersionUID = 1;

    final int number;
    final long firstStartMillis;
    volatile long offset;
    double arrived;
    /** When {@link #arrived} was last brought up to date. */
    long countedMillis;

    Partition(int number, long firstStartMillis) {
        this.number = number;
        this.firstStartMillis = firstStartMillis;
        countedMillis = firstStartMillis;
    }

    Partition copy() {
        Partition copy = new Partition(number, firstStartMillis);
        copy.offset = offset;
        copy.arrived = arrived;
        copy.countedMillis = countedMillis;
        return copy;
    }

    long backlog() {
        return (long) arrived - offset;
    }

    @Override
    public String splitId() {
        return "orders-" + number;
    }
}
