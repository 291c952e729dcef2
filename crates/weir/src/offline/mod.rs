//! Commands that need no server. Each file holds its own arguments and a `run`.

pub(crate) mod config_show;
pub(crate) mod plan;
mod subject;
pub(crate) mod what_if_failover;
pub(crate) mod what_if_restart;
