//! Commands that need no server. Each file holds its own arguments and a `run`.

pub(crate) mod plan;
