//! The certificates and the token that a cluster asks for.

use std::path::Path;

use reqwest::header::HeaderValue;
use reqwest::{Certificate, ClientBuilder, Identity};
use weir_core::config::Access;

use crate::error::Error;

pub(crate) fn with_certificates(
    mut builder: ClientBuilder,
    access: &Access,
) -> Result<ClientBuilder, Error> {
    let read = |path: &Path| std::fs::read(path).map_err(|error| unusable(path, error));
    if let Some(path) = &access.ca_file {
        let trusted = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
        if trusted.is_empty() {
            return Err(unusable(path, "it holds no certificate in PEM form"));
        }
        builder = builder.tls_certs_only(trusted);
    }
    if let Some(path) = &access.identity_file {
        let identity = Identity::from_pem(&read(path)?)
            .map_err(|_| unusable(path, "it must hold a certificate and its key in PEM form"))?;
        builder = builder.identity(identity);
    }
    Ok(builder)
}

fn unusable(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Address(format!("{}: {problem}", path.display()))
}

/// The token as a header. A file is read each time, since platforms replace it before it expires.
pub(crate) async fn bearer(access: &Access) -> Result<Option<HeaderValue>, Error> {
    let token = match (&access.token_file, &access.token) {
        (Some(path), _) => tokio::fs::read_to_string(path).await.map_err(|error| {
            Error::Unreachable(format!("cannot read {}: {error}", path.display()))
        })?,
        (None, Some(token)) => token.0.clone(),
        (None, None) => return Ok(None),
    };
    let token = token.trim_start_matches('\u{feff}').trim();
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::Unreachable("the token is not one line of text".to_owned()))?;
    header.set_sensitive(true);
    Ok(Some(header))
}
