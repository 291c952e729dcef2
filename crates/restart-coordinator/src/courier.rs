//! Posts alerts. A webhook's URL is its password, so no error may name it.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use reqwest::{Client, redirect};
use url::Url;
use weir_core::incidents::{Delivery, Receiver};

const TIMEOUT: Duration = Duration::from_secs(10);
const ALERTS_PATH: [&str; 3] = ["api", "v2", "alerts"];

/// Returns whether the receiver took the request.
pub(crate) async fn deliver(delivery: &Delivery, url: Url) -> bool {
    let outcome = post(delivery, url).await;
    if let Err(error) = &outcome {
        let (receiver, error) = (format!("{:?}", delivery.receiver), format!("{error:#}"));
        tracing::warn!(
            receiver,
            error,
            "cannot deliver an alert; it will be sent again"
        );
    }
    outcome.is_ok()
}

async fn post(delivery: &Delivery, mut url: Url) -> anyhow::Result<()> {
    let is_complete = url.path().ends_with(&ALERTS_PATH.join("/"));
    if matches!(delivery.receiver, Receiver::Alertmanager(_))
        && !is_complete
        && let Ok(mut path) = url.path_segments_mut()
    {
        path.pop_if_empty().extend(ALERTS_PATH);
    }
    let mut client = Client::builder()
        .timeout(TIMEOUT)
        .redirect(redirect::Policy::none());
    if url.scheme() == "http" {
        // Loading the system's certificates is slow, and fails on a machine that has none.
        client = client.tls_certs_only([]).no_proxy();
    }
    let sent = client.build()?.post(url).json(&delivery.body).send().await;
    let status = sent.map_err(|error| anyhow!(error.without_url()))?.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
