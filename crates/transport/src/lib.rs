//! Weir's listeners, the way to a gateway, and TLS for both.
//!
//! One rule holds on both sides: no token leaves this host in clear unless a person says so.

mod gateways;
mod listener;
mod tls;

pub use gateways::{Address, Gateways, is_loopback};
pub use listener::{Connection, Listener};
pub use tls::{ClientTls, Identity, ServerTls};
