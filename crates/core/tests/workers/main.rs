//! Worker jobs on virtual time: the real detector and fleet, with model workers and a faulty bus.

mod agent;
mod scenarios;
mod simulation;
mod world;
