//! The options that say how to reach NATS.

use std::path::PathBuf;

use anyhow::Context;
use url::Url;
use weir_chassis::bus::Nats;

#[derive(clap::Args)]
pub(super) struct NatsArgs {
    /// NATS with JetStream, as [nats:// or tls://][USER:PASSWORD@]HOST:PORT; list a cluster's nodes with commas
    #[arg(long, value_name = "URL", env = "WEIR_NATS", hide_env_values = true)]
    nats: Option<String>,
    /// How many nodes hold each stream [default: 3 on a cluster, otherwise 1]
    #[arg(long, value_name = "N", env = "WEIR_NATS_REPLICAS", value_parser = clap::value_parser!(u8).range(1..=5))]
    nats_replicas: Option<u8>,
    /// A NATS credentials file, with a user's JWT and seed
    #[arg(long, value_name = "FILE", env = "WEIR_NATS_CREDS")]
    nats_creds: Option<PathBuf>,
    /// The authority that signed the NATS servers' certificates, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", env = "WEIR_NATS_CA")]
    nats_ca: Option<PathBuf>,
    /// The certificate to show to NATS, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "WEIR_NATS_CERT",
        requires = "nats_key"
    )]
    nats_cert: Option<PathBuf>,
    /// The private key of --nats-cert, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "WEIR_NATS_KEY",
        requires = "nats_cert"
    )]
    nats_key: Option<PathBuf>,
}

impl NatsArgs {
    pub(super) fn is_given(&self) -> bool {
        self.nats.is_some()
    }

    pub(super) fn read(&self, plaintext: bool) -> anyhow::Result<Option<Nats>> {
        let Some(list) = &self.nats else {
            return Ok(None);
        };
        let parse = |address: &str| {
            let scheme = if address.contains("://") {
                ""
            } else {
                "nats://"
            };
            // The address may hold a password, so the error does not repeat it.
            Url::parse(&format!("{scheme}{}", address.trim())).context("--nats is not a URL")
        };
        Ok(Some(Nats {
            urls: list.split(',').map(parse).collect::<Result<_, _>>()?,
            replicas: self.nats_replicas.map(usize::from),
            credentials: self.nats_creds.clone(),
            ca: self.nats_ca.clone(),
            identity: self.nats_cert.clone().zip(self.nats_key.clone()),
            plaintext,
        }))
    }
}
