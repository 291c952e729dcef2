//! The TLS options that servers, clients and workers share.

use std::path::PathBuf;

use weir_transport::{ClientTls, Identity};

#[derive(clap::Args)]
pub(crate) struct TlsArgs {
    /// The authority that signed the gateway's certificate, in PEM [default: the system's]
    #[arg(long, global = true, env = "WEIR_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// This process's certificate chain, in PEM. A server then speaks TLS on every port
    #[arg(long, global = true, env = "WEIR_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, in PEM
    #[arg(long, global = true, env = "WEIR_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Let tokens and jobs travel in clear beyond this host, on a network that protects them
    #[arg(long, global = true, env = "WEIR_PLAINTEXT", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) plaintext: bool,
}

impl TlsArgs {
    pub(crate) fn identity(&self) -> anyhow::Result<Option<Identity>> {
        match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(cert), Some(key)) => Ok(Some(Identity { cert, key })),
            (None, None) => Ok(None),
            _ => anyhow::bail!("--tls-cert and --tls-key go together"),
        }
    }

    pub(crate) fn client(&self) -> anyhow::Result<ClientTls> {
        Ok(ClientTls {
            ca: self.tls_ca.clone(),
            identity: self.identity()?,
        })
    }
}
