//! The ports that a server opens.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Context;
use tokio::net::TcpListener;

pub(super) const GRPC_PORT: u16 = 7460;
pub(super) const HTTP_PORT: u16 = 7461;

/// Listens where asked. Unasked, on loopback, and on any port if the usual one is taken.
pub(super) async fn bind(asked: Option<&str>, usual_port: u16) -> anyhow::Result<TcpListener> {
    if let Some(address) = asked {
        return TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"));
    }
    let choices = [usual_port, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    TcpListener::bind(&choices[..])
        .await
        .context("cannot listen on loopback")
}

/// The address at which this host reaches a listener.
pub(super) fn local_address(listener: &TcpListener) -> anyhow::Result<SocketAddr> {
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok(address)
}
