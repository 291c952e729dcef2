//! The one service that acts on jobs.
