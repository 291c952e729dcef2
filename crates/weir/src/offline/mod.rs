//! Commands that need no server. Each one's file holds its arguments and a `run`.

pub(crate) mod config_show;
mod filter;
pub(crate) mod plan;
mod subject;
pub(crate) mod what_if_failover;
pub(crate) mod what_if_restart;
