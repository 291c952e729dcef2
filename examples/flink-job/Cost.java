package example;

import java.util.concurrent.locks.LockSupport;

/** Keeps a task busy for a set time a record, without using the processor. */
final class Cost {
    private static final long SHORTEST_SLEEP_NANOS = 10_000_000;
    private static final long MOST_CREDIT_NANOS = 200_000_000;

    private final long nanosEach;
    private long owedNanos;

    Cost(double millisEach) {
        nanosEach = (long) (millisEach * 1_000_000);
    }

    /** Oversleeping counts towards the next records, so the rate holds on a busy machine. */
    void pay() {
        owedNanos += nanosEach;
        if (owedNanos >= SHORTEST_SLEEP_NANOS) {
            long start = System.nanoTime();
            LockSupport.parkNanos(owedNanos);
            owedNanos = Math.max(owedNanos - (System.nanoTime() - start), -MOST_CREDIT_NANOS);
        }
    }
}
