//! TLS settings from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub(crate) const HTTP2: &[u8] = b"h2";
pub(crate) const HTTP1: &[u8] = b"http/1.1";

/// A certificate chain and its private key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug)]
pub struct ServerTls {
    pub identity: Identity,
    /// With it, every client needs a certificate that it signed.
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClientTls {
    /// Trusted in place of the system's authorities.
    pub ca: Option<PathBuf>,
    pub identity: Option<Identity>,
}

impl Identity {
    fn read(&self) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let chain = certificates(&self.cert)?;
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .with_context(|| format!("cannot read a private key from {}", self.key.display()))?;
        Ok((chain, key))
    }

    fn mismatch(&self) -> String {
        let (cert, key) = (self.cert.display(), self.key.display());
        format!("cannot use the certificate {cert} with the key {key}")
    }
}

impl ServerTls {
    pub(crate) fn acceptor(&self, protocol: &[u8]) -> anyhow::Result<TlsAcceptor> {
        let clients = match &self.client_ca {
            Some(ca) => {
                let trusted = Arc::new(authorities(ca)?);
                WebPkiClientVerifier::builder_with_provider(trusted, provider()).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let (chain, key) = self.identity.read()?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)
            .with_context(|| self.identity.mismatch())?;
        config.alpn_protocols = vec![protocol.to_vec()];
        Ok(Arc::new(config).into())
    }
}

impl ClientTls {
    pub fn is_given(&self) -> bool {
        self.ca.is_some() || self.identity.is_some()
    }

    pub(crate) fn connector(&self) -> anyhow::Result<TlsConnector> {
        let trusted = match &self.ca {
            Some(ca) => authorities(ca)?,
            None => {
                let mut system = RootCertStore::empty();
                system.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                system
            }
        };
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(trusted);
        let mut config = match &self.identity {
            Some(identity) => {
                let (chain, key) = identity.read()?;
                let config = builder.with_client_auth_cert(chain, key);
                config.with_context(|| identity.mismatch())?
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![HTTP2.to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        !found.is_empty(),
        "{} holds no certificate in PEM form",
        file.display()
    );
    Ok(found)
}

fn authorities(file: &Path) -> anyhow::Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    for certificate in certificates(file)? {
        let added = store.add(certificate);
        added.with_context(|| format!("cannot trust {}", file.display()))?;
    }
    Ok(store)
}
