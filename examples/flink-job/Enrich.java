package example;

import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;

/** Counts each customer's orders, and fails the job if its state and the offsets ever disagree. */
final class Enrich extends RichMapFunction<Tuple3<Integer, Long, String>, Long> {
    private static final long serialVersionUID = 1;
    private static final int CUSTOMERS_A_PARTITION = 251;

    private final Options options;
    private transient ValueState<Long> ordersSeen;
    private transient Cost cost;
    private transient Control control;

    Enrich(Options options) {
        this.options = options;
    }

    static int customer(Tuple3<Integer, Long, String> order) {
        return order.f0 * CUSTOMERS_A_PARTITION + (int) (order.f1 % CUSTOMERS_A_PARTITION);
    }

    @Override
    public Long map(Tuple3<Integer, Long, String> order) throws Exception {
        if (ordersSeen == null) {
            ordersSeen = getRuntimeContext().getState(new ValueStateDescriptor<>("orders-seen", Types.LONG));
            cost = new Cost(options.costMillis);
            control = new Control(options);
            Thread.sleep(options.loadMillis);
        }
        if (options.crashAbove > 0 && getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks() > options.crashAbove) {
            throw new IllegalStateException("the example job has too many subtasks");
        }
        control.hangIfDue();
        long seen = ordersSeen.value() == null ? 0 : ordersSeen.value();
        if (seen != order.f1 / CUSTOMERS_A_PARTITION) {
            throw new IllegalStateException("state was lost or repeated at offset " + order.f1);
        }
        ordersSeen.update(seen + 1);
        cost.pay();
        return order.f1;
    }
}
