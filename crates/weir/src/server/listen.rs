//! The ports that a server opens.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use tokio::net::{TcpListener, lookup_host};
use weir_transport::{Listener, ServerTls};

use crate::tls_args::TlsArgs;

const GRPC_PORT: u16 = 7460;
const HTTP_PORT: u16 = 7461;

pub(super) struct Ports {
    tls: Option<ServerTls>,
    plaintext: bool,
}

pub(super) struct Port {
    pub(super) listener: Listener,
    /// How this host reaches it: `HOST:PORT`, after `https://` if it speaks TLS.
    pub(super) address: String,
}

impl Ports {
    pub(super) fn new(args: &TlsArgs, client_ca: Option<PathBuf>) -> anyhow::Result<Self> {
        let identity = args.identity()?;
        ensure!(
            identity.is_some() || client_ca.is_none(),
            "--tls-client-ca needs --tls-cert and --tls-key"
        );
        Ok(Self {
            tls: identity.map(|identity| ServerTls {
                identity,
                client_ca,
            }),
            plaintext: args.plaintext,
        })
    }

    pub(super) async fn grpc(&self, asked: Option<&str>) -> anyhow::Result<Port> {
        ensure!(
            self.may_carry_tokens(asked).await?,
            "tokens would reach {} in clear; pass --tls-cert and --tls-key, or --plaintext if the network is safe",
            asked.unwrap_or_default()
        );
        let tcp = bind(asked, GRPC_PORT).await?;
        Ok(Port {
            address: self.address_of(&tcp)?,
            listener: Listener::grpc(tcp, self.tls.as_ref())?,
        })
    }

    /// Health needs no token, so this port may be open to the network in clear.
    pub(super) async fn http(&self, asked: Option<&str>) -> anyhow::Result<Port> {
        let tcp = bind(asked, HTTP_PORT).await?;
        Ok(Port {
            address: self.address_of(&tcp)?,
            listener: Listener::http(tcp, self.tls.as_ref())?,
        })
    }

    /// Whether a port at this address may serve what asks for a token.
    pub(super) async fn may_carry_tokens(&self, asked: Option<&str>) -> anyhow::Result<bool> {
        let Some(address) = asked.filter(|_| self.tls.is_none() && !self.plaintext) else {
            return Ok(true);
        };
        let found = lookup_host(address).await;
        let mut found = found.with_context(|| format!("cannot listen on {address}"))?;
        Ok(found.all(|address| address.ip().is_loopback()))
    }

    fn address_of(&self, listener: &TcpListener) -> anyhow::Result<String> {
        let mut address = listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let scheme = if self.tls.is_some() { "https://" } else { "" };
        Ok(format!("{scheme}{address}"))
    }
}

/// Listens where asked. Unasked, on loopback, and on any port if the usual one is taken.
async fn bind(asked: Option<&str>, usual_port: u16) -> anyhow::Result<TcpListener> {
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
