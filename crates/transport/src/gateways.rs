//! The way from a client or a worker to a gateway.

use std::net::IpAddr;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, anyhow, bail, ensure};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_util::either::Either;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use crate::tls::ClientTls;

const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// Notices a gateway that has frozen, without limiting how long a healthy call may take.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// Judged by the text alone, since a name could resolve to anything.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    address.map_or(host.eq_ignore_ascii_case("localhost"), |address| {
        address.to_canonical().is_loopback()
    })
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    host: String,
    port: u16,
    tls: bool,
}

impl Address {
    /// Reads `[https:// or http://]HOST:PORT`. With neither, loopback is spoken to in clear unless
    /// there are TLS files, and any other host with TLS unless `plaintext`.
    fn parse(text: &str, tls_given: bool, plaintext: bool) -> anyhow::Result<Self> {
        ensure!(
            !text.contains('@'),
            "a gateway's address holds no credentials; set WEIR_TOKEN"
        );
        let invalid = || format!("`{text}` is not an address such as HOST:PORT");
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let url = Url::parse(&format!("weir://{rest}")).ok();
        let url = url.with_context(invalid)?;
        let host = url.host_str().with_context(invalid)?;
        let (tls, usual_port) = match scheme {
            "https" => (true, Some(443)),
            "http" => (false, Some(80)),
            "" => (tls_given || !(plaintext || is_loopback(host)), None),
            _ => bail!(invalid()),
        };
        ensure!(
            tls || plaintext || is_loopback(host),
            "the token would travel to {host} in clear; use https://, or pass --plaintext if the network is safe"
        );
        Ok(Self {
            host: host.to_owned(),
            port: url.port().or(usual_port).with_context(invalid)?,
            tls,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https://" } else { "" };
        write!(f, "{scheme}{}:{}", self.host, self.port)
    }
}

/// The gateways of one Weir, of which any will do, and what they ask of a client.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gateways {
    /// Never empty.
    addresses: Vec<Address>,
    token: String,
    tls: ClientTls,
}

impl Gateways {
    /// `servers` holds one address, or several with commas between them.
    pub fn new(
        servers: &str,
        token: &str,
        tls: ClientTls,
        plaintext: bool,
    ) -> anyhow::Result<Self> {
        let parse = |text: &str| Address::parse(text.trim(), tls.is_given(), plaintext);
        let gateways = Self {
            addresses: servers.split(',').map(parse).collect::<Result<_, _>>()?,
            token: token.trim().to_owned(),
            tls,
        };
        gateways.bearer()?;
        if gateways.tls.is_given() {
            gateways.tls.connector()?;
        }
        Ok(gateways)
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Each `turn` gives the address after that of the one before.
    pub fn in_turn(&self, turn: usize) -> &Address {
        &self.addresses[turn % self.addresses.len()]
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The value of the `authorization` header.
    pub fn bearer(&self) -> anyhow::Result<AsciiMetadataValue> {
        let mut bearer: AsciiMetadataValue = format!("Bearer {}", self.token)
            .parse()
            .map_err(|_| anyhow!("the token holds characters that no token has"))?;
        bearer.set_sensitive(true);
        Ok(bearer)
    }

    pub async fn connect(&self, address: &Address) -> anyhow::Result<Channel> {
        let Address { host, port, tls } = address;
        let scheme = if *tls { "https" } else { "http" };
        // The handshake is made below, so tonic is told of TLS only as the requests' origin.
        let endpoint = Endpoint::from_shared(format!("http://{host}:{port}"))?
            .origin(format!("{scheme}://{host}:{port}").parse()?)
            .connect_timeout(CONNECT_WITHIN)
            .http2_keep_alive_interval(KEEPALIVE);
        let tls = tls.then(|| self.tls.connector()).transpose()?;
        let (host, port) = (host.trim_matches(['[', ']']).to_owned(), *port);
        let dial = tower::service_fn(move |_| {
            let (host, tls) = (host.clone(), tls.clone());
            async move {
                let tcp = TcpStream::connect((host.as_str(), port)).await?;
                tcp.set_nodelay(true)?;
                io::Result::Ok(TokioIo::new(match tls {
                    Some(tls) => {
                        let name = ServerName::try_from(host).map_err(io::Error::other)?;
                        Either::Right(tls.connect(name, tcp).await?)
                    }
                    None => Either::Left(tcp),
                }))
            }
        });
        Ok(endpoint.connect_with_connector(dial).await?)
    }
}

impl fmt::Display for Gateways {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(Address::to_string).collect();
        f.write_str(&addresses.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, tls_given: bool, plaintext: bool) -> String {
        Address::parse(text, tls_given, plaintext)
            .map_or_else(|error| error.to_string(), |address| address.to_string())
    }

    #[test]
    fn only_loopback_is_spoken_to_in_clear_by_default() {
        for local in ["127.0.0.1:7460", "[::1]:7460", "localhost:7460"] {
            assert_eq!(read(local, false, false), local);
            assert_eq!(read(&format!("http://{local}/"), false, false), local);
            assert_eq!(read(local, true, false), format!("https://{local}"));
        }
        for remote in ["weir.invalid:7460", "localhost.invalid:7460"] {
            assert_eq!(read(remote, false, false), format!("https://{remote}"));
            assert!(read(&format!("http://{remote}"), false, false).contains("in clear"));
            assert_eq!(read(remote, false, true), remote);
        }
    }

    #[test]
    fn what_is_no_address_is_refused() {
        for text in ["", "localhost", "a b:1", "ftp://localhost:1", ":1"] {
            assert!(
                read(text, false, false).contains("not an address"),
                "{text}"
            );
        }
        assert!(!read("me:hunter2@localhost:1", false, false).contains("hunter2"));
    }
}
