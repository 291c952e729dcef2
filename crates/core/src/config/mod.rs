//! Flink-style configuration.
