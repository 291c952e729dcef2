//! Serves the gRPC control API and relays it over NATS.
