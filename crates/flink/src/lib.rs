//! A client for Flink's REST API that hides its quirks.
