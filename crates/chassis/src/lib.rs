//! What each Weir service needs once: bus, store, ownership and telemetry.
