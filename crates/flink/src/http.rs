//! Requests with bounded time and size.

use std::path::Path;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION};
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder, Response, redirect};
use serde::de::DeserializeOwned;
use url::Url;
use weir_core::config::Access;

use crate::access;
use crate::error::{Error, Refusal};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// The metric names of a source with 10,000 partitions take about 10 MB.
const LARGEST_ANSWER: usize = 32 << 20;
const MOST_REDIRECTS: usize = 3;

pub(crate) enum Body<'a> {
    Empty,
    Json(serde_json::Value),
    Jar(&'a Path),
}

pub(crate) struct Request<'a> {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) body: Body<'a>,
    pub(crate) timeout: Duration,
}

impl<'a> Request<'a> {
    pub(crate) fn new(method: Method, url: Url, body: Body<'a>) -> Self {
        Self {
            method,
            url,
            body,
            timeout: ANSWER_TIMEOUT,
        }
    }
}

/// Flink's answer to a request that reached it.
pub(crate) type Answer<T> = Result<T, Refusal>;

#[derive(Debug)]
pub(crate) struct Http {
    pool: reqwest::Client,
    /// Without credentials.
    base: Url,
    authorization: Option<HeaderValue>,
    access: Access,
}

impl Http {
    pub(crate) fn new(address: &Url, access: &Access) -> Result<Self, Error> {
        if !matches!(address.scheme(), "http" | "https") {
            return Err(Error::Address(
                "it must start with http:// or https://".to_owned(),
            ));
        }
        let unusable = |error: reqwest::Error| Error::Address(error.without_url().to_string());
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
        if address.scheme() == "http" {
            // Loading the system's certificates is slow, and fails on a machine that has none.
            builder = builder.tls_certs_only([]);
        }
        let builder = access::with_certificates(builder, access)?;
        let pool = builder.build().map_err(unusable)?;
        // Building a request moves the URL's credentials into a header.
        let model = pool.get(address.clone()).build().map_err(unusable)?;
        Ok(Self {
            pool,
            base: model.url().clone(),
            authorization: model.headers().get(AUTHORIZATION).cloned(),
            access: access.clone(),
        })
    }

    /// Each segment and value is escaped, so none can reach another endpoint.
    pub(crate) fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Error> {
        Ok(self.ask(path, &[]).await??)
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Answer<T>, Error> {
        let url = self.url(path, query);
        self.send(Request::new(Method::GET, url, Body::Empty)).await
    }

    /// Follows redirects itself, because reqwest cannot send a streamed upload twice.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        mut request: Request<'_>,
    ) -> Result<Answer<T>, Error> {
        for _ in 0..=MOST_REDIRECTS {
            let sent = self.build(&request).await?.send().await;
            let response = sent.map_err(Error::from_transport)?;
            match self.redirect_target(&response) {
                Some(leader) => request.url = leader,
                None => return read(response).await,
            }
        }
        Err(Error::Unreachable("too many redirects".to_owned()))
    }

    async fn build(&self, request: &Request<'_>) -> Result<RequestBuilder, Error> {
        let mut builder = self
            .pool
            .request(request.method.clone(), request.url.clone())
            .timeout(request.timeout);
        let bearer = access::bearer(&self.access).await?;
        if let Some(credentials) = bearer.as_ref().or(self.authorization.as_ref())
            && request.url.origin() == self.base.origin()
        {
            builder = builder.header(AUTHORIZATION, credentials);
        }
        Ok(match &request.body {
            Body::Empty => builder,
            Body::Json(value) => builder.json(value),
            Body::Jar(path) => {
                let part = Part::file(path).await.map_err(|error| {
                    Error::Rejected(format!("cannot read {}: {error}", path.display()))
                })?;
                // Flink refuses a name that does not end in `.jar`.
                builder.multipart(Form::new().part("jarfile", part.file_name("weir.jar")))
            }
        })
    }

    fn redirect_target(&self, response: &Response) -> Option<Url> {
        if !response.status().is_redirection() {
            return None;
        }
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let target = response.url().join(location).ok()?;
        (target.scheme() == self.base.scheme()).then_some(target)
    }
}

async fn read<T: DeserializeOwned>(mut response: Response) -> Result<Answer<T>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Error::from_transport)? {
        if body.len() + chunk.len() > LARGEST_ANSWER {
            let limit = LARGEST_ANSWER >> 20;
            return Err(Error::Unreadable(format!("it is larger than {limit} MiB")));
        }
        body.extend_from_slice(&chunk);
    }
    if !response.status().is_success() {
        return Ok(Err(Refusal::new(response.status(), &body)));
    }
    serde_json::from_slice(&body)
        .map(Ok)
        .map_err(|error| Error::Unreadable(crate::trace::innermost_cause(&error.to_string())))
}
