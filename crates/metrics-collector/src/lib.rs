//! Polls Flink clusters and publishes what it sees.
