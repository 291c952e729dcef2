//! Tests of the weir binary against real NATS and real Flink.
