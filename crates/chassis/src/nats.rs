//! How to reach NATS, and what its servers can be trusted with.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, ServerInfo};
use percent_encoding::percent_decode_str;
use url::{Position, Url};
use weir_transport::is_loopback;

/// A node that leaves two pings unanswered is given up for another.
const PING_EVERY: Duration = Duration::from_secs(1);
const CONNECT_WITHIN: Duration = Duration::from_secs(2);
/// With one server there is nowhere else to go, so a slow one is given this much longer.
const PATIENCE_ALONE: u32 = 10;
const CLUSTER_REPLICAS: usize = 3;
/// Before it, two rival writes to a replicated stream could both win their compare-and-set.
const SAFE_FOR_REPLICAS: [u32; 3] = [2, 9, 21];

#[derive(Clone, Default)]
pub struct Nats {
    /// `nats://` or `tls://`. The first one with `user:password@` or `token@` gives that for all.
    pub urls: Vec<Url>,
    /// By default, three on a cluster and otherwise one.
    pub replicas: Option<usize>,
    pub credentials: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Whether other hosts may be spoken to in clear.
    pub plaintext: bool,
}

impl From<Url> for Nats {
    fn from(url: Url) -> Self {
        Self {
            urls: vec![url],
            ..Self::default()
        }
    }
}

impl Nats {
    /// Records hold jobs' secrets, so they are guarded like tokens.
    fn needs_tls(&self) -> bool {
        let is_remote = |url: &Url| !url.host_str().is_some_and(is_loopback);
        self.ca.is_some()
            || self.identity.is_some()
            || self.urls.iter().any(|url| url.scheme() == "tls")
            || (!self.plaintext && self.urls.iter().any(is_remote))
    }

    /// Connects, and from then on reconnects by itself.
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = self.urls.iter().find(|url| !url.username().is_empty());
        let mut options = match login.map(|url| (url.username(), url.password())) {
            None => ConnectOptions::new(),
            Some((token, None)) => ConnectOptions::with_token(decoded(token)),
            Some((user, Some(password))) => {
                ConnectOptions::with_user_and_password(decoded(user), decoded(password))
            }
        };
        if let Some(file) = &self.credentials {
            let read = options.credentials_file(file).await;
            options = read.with_context(|| format!("cannot use {}", file.display()))?;
        }
        if let Some(ca) = &self.ca {
            options = options.add_root_certificates(ca.clone());
        }
        if let Some((cert, key)) = self.identity.clone() {
            options = options.add_client_certificate(cert, key);
        }
        let address = |url: &Url| url[Position::BeforeHost..Position::AfterPort].to_owned();
        let servers = self.urls.iter();
        let servers = servers.map(|url| format!("{}://{}", url.scheme(), address(url)));
        let patience = if self.urls.len() == 1 {
            PATIENCE_ALONE
        } else {
            1
        };
        let connected = options
            .name("weir")
            .require_tls(self.needs_tls())
            // A node that was only advertised has not passed the check above.
            .ignore_discovered_servers()
            .ping_interval(PING_EVERY * patience)
            .connection_timeout(CONNECT_WITHIN * patience)
            .reconnect_delay_callback(|attempts| {
                Duration::from_millis(100) * attempts.min(10) as u32
            })
            .connect(servers.collect::<Vec<_>>())
            .await;
        let is_refused =
            |error: &ConnectError| error.kind() == ConnectErrorKind::AuthorizationViolation;
        let may_lack_tls = self.needs_tls() && !connected.as_ref().is_err_and(is_refused);
        connected.with_context(|| {
            let addresses: Vec<_> = self.urls.iter().map(address).collect();
            let how = if may_lack_tls {
                " with TLS, which other hosts need unless --plaintext is given"
            } else {
                ""
            };
            format!("cannot connect to NATS at {}{how}", addresses.join(","))
        })
    }
}

/// How many replicas to keep, given the wish for them and the server that answers.
pub(crate) fn replicas(wanted: Option<usize>, server: &ServerInfo) -> anyhow::Result<usize> {
    let usual = server.cluster.as_ref().map_or(1, |_| CLUSTER_REPLICAS);
    let replicas = wanted.unwrap_or(usual);
    check_replicas(replicas, server)?;
    ensure!(
        replicas == 1 || server.cluster.is_some() || !server.jetstream,
        "{replicas} replicas need {replicas} nodes, but NATS is a single server; pass --nats-replicas 1"
    );
    Ok(replicas)
}

pub(crate) fn check_replicas(replicas: usize, server: &ServerInfo) -> anyhow::Result<()> {
    let numbers = server.version.split(['.', '-']).take(3);
    let version: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    ensure!(
        replicas == 1 || version[..] >= SAFE_FOR_REPLICAS[..],
        "NATS {} lets two owners both win a write to a stream with {replicas} replicas; run NATS 2.11 or later, or pass --nats-replicas 1",
        server.version
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_are_refused_where_compare_and_set_is_unsafe() {
        let on = |version: &str, wanted| {
            let server = ServerInfo {
                version: version.to_owned(),
                cluster: Some("c".to_owned()),
                ..ServerInfo::default()
            };
            replicas(wanted, &server).ok()
        };
        for old in ["2.9.10", "2.9.20", "2.8.40", "unknown"] {
            assert_eq!((on(old, None), on(old, Some(1))), (None, Some(1)), "{old}");
        }
        for safe in ["2.9.21", "2.10.0", "2.12.0-RC.1", "3.0.0"] {
            assert_eq!(on(safe, None), Some(3), "{safe}");
        }
    }

    #[test]
    fn only_loopback_is_spoken_to_in_clear_by_default() {
        let at = |url: &str| Nats::from(Url::parse(url).expect("a URL"));
        assert!(!at("nats://127.0.0.1:4222").needs_tls());
        assert!(at("tls://127.0.0.1:4222").needs_tls());
        let mut remote = at("nats://nats.invalid:4222");
        assert!(remote.needs_tls());
        remote.plaintext = true;
        assert!(!remote.needs_tls());
    }
}
