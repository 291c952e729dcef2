//! The fleet and the detector against a model of Flink, in virtual time.

mod adoption;

mod commands;
mod configs;
mod flink;
mod health;
mod identity;
mod invariants;
mod probation;
mod recovery;
mod rescale;
mod rig;
mod savepoints;
mod upgrade_invariants;
mod upgrades;
