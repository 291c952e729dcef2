//! Tests of the weir binary against real NATS and real Flink.

pub mod certificates;
pub mod chaos;
pub mod deployment;
pub mod example;
pub mod flink;
pub mod kafka;
pub mod mock;
pub mod nats;
pub mod otlp;
pub mod process;
pub mod times;
pub mod tools;
pub mod wait;
pub mod weir;
pub mod workers;
