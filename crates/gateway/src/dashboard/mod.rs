//! The dashboard: its files, its way to the API, and the calls that only it needs.

mod bridge;
mod files;
mod layout;
mod links;
mod regions;
mod service;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use tonic::service::Routes;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::NotForContentType;
use weir_chassis::clock;
use weir_core::access::Role;
use weir_core::config::WeirConfig;

use self::links::Links;
pub use self::links::VALID_FOR as LINK_VALID_FOR;
pub(crate) use self::service::Calls;
use crate::Access;

/// Nothing loads from elsewhere, no string becomes markup or code, and no other site frames it.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone)]
pub struct Dashboard {
    access: Access,
    links: Arc<Links>,
    /// Absent where it is not served.
    url: Option<String>,
    trace_url: Option<String>,
}

impl Dashboard {
    /// Why there is none.
    pub const OFF: &str = "the dashboard is off, because tokens would reach --http in clear; pass --tls-cert and --tls-key, or --plaintext if the network is safe";

    /// `address` is that of the HTTP port, if that port may carry tokens.
    pub fn new(access: Access, config: &WeirConfig, address: Option<&str>) -> Self {
        let url = address.map(|address| match &config.dashboard_url {
            Some(url) => format!("{}/", url.trim_end_matches('/')),
            None if address.contains("://") => format!("{address}/"),
            None => format!("http://{address}/"),
        });
        Self {
            access,
            links: Arc::default(),
            url,
            trace_url: config.trace_url.clone(),
        }
    }

    /// A link that signs one browser in as the owner, with no more than `role`.
    pub fn owners_link(&self, role: Role) -> Option<String> {
        self.link(self.access.owners_session(role))
    }

    /// A browser sends the fragment to no server, so the code reaches no log and no `Referer`.
    fn link(&self, session: String) -> Option<String> {
        let url = self.url.as_ref()?;
        let code = self.links.add(session, clock::now());
        Some(format!("{url}#code={code}"))
    }

    /// The routes for the HTTP port. The files hold no secret, and `api` guards itself.
    pub(crate) fn routes(&self, api: Routes) -> Router {
        if self.url.is_none() {
            let off = (StatusCode::FORBIDDEN, Self::OFF);
            return Router::new().route("/", get(off));
        }
        // A stream's lines must not wait in a compressor.
        let compression = CompressionLayer::new()
            .quality(CompressionLevel::Fastest)
            .compress_when(NotForContentType::const_new(bridge::STREAM));
        Router::new()
            .route("/api/{service}/{method}", post(bridge::call))
            .layer(DefaultBodyLimit::max(bridge::MOST_BYTES))
            .with_state(api)
            .fallback(get(files::serve))
            .layer(map_response(with_headers))
            .layer(compression)
    }
}

async fn with_headers(mut response: Response) -> Response {
    let headers = HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
