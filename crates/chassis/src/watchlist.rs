//! The clusters to poll, as the coordinator announces them and the collector follows them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::message::PublishMessage;
use prost::Message;
use url::Url;
use weir_core::config::{Access, Secret, WeirConfig};
use weir_core::id::ClusterId;
use weir_proto::v1::watchlist::Target;
use weir_proto::{v1, wire};

use crate::bus::{Bus, Reader, Stored, Stream, decode};

pub struct Watchlist {
    pub clusters: BTreeMap<ClusterId, (Url, Access)>,
    pub poll_interval: Duration,
}

impl From<&WeirConfig> for Watchlist {
    fn from(config: &WeirConfig) -> Self {
        let clusters = config.clusters.iter();
        Self {
            clusters: clusters
                .map(|(id, cluster)| (id.clone(), (cluster.url.clone(), cluster.access.clone())))
                .collect(),
            poll_interval: config.poll_interval,
        }
    }
}

pub struct Watchlists(Reader);

impl Bus {
    fn watchlist_subject(&self) -> String {
        self.subjects.under("records", "watchlist")
    }

    pub async fn announce_watchlist(&self, list: Watchlist) -> anyhow::Result<()> {
        let text = |path: Option<PathBuf>| path.map(|path| path.to_string_lossy().into_owned());
        let clusters = list.clusters.into_iter().map(|(id, (url, access))| {
            let target = Target {
                url: url.into(),
                token: access.token.map(|token| token.0),
                token_file: text(access.token_file),
                ca_file: text(access.ca_file),
                identity_file: text(access.identity_file),
            };
            (id.to_string(), target)
        });
        let list = v1::Watchlist {
            clusters: clusters.collect(),
            poll_interval: Some(wire::span(list.poll_interval)),
        };
        let message = PublishMessage::build().payload(list.encode_to_vec().into());
        self.store_all(vec![(self.watchlist_subject(), message)])
            .await
            .map(drop)
    }

    /// The last announcement, if there has been one, and those to come.
    pub async fn watchlists(&self) -> anyhow::Result<(Option<Watchlist>, Watchlists)> {
        let stream = self.stream(Stream::Records).await?;
        let mut reader = Self::read(&stream, self.watchlist_subject(), DeliverPolicy::All).await?;
        let last = reader.next_stored().await?;
        Ok((last.as_ref().and_then(read), Watchlists(reader)))
    }
}

impl Watchlists {
    /// Waits for the next announcement. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Watchlist> {
        loop {
            if let Some(list) = read(&self.0.next().await?) {
                return Ok(list);
            }
        }
    }
}

fn read(stored: &Stored) -> Option<Watchlist> {
    let checked = check(decode(&stored.message)?);
    checked
        .inspect_err(|error| tracing::warn!(%error, "skipped an invalid list of clusters"))
        .ok()
}

fn check(list: v1::Watchlist) -> anyhow::Result<Watchlist> {
    let poll_interval = wire::duration(list.poll_interval.unwrap_or_default())?;
    ensure!(!poll_interval.is_zero(), "it has no poll interval");
    let clusters = list.clusters.into_iter().map(|(name, target)| {
        let access = Access {
            token: target.token.map(Secret),
            token_file: target.token_file.map(Into::into),
            ca_file: target.ca_file.map(Into::into),
            identity_file: target.identity_file.map(Into::into),
        };
        Ok((name.into(), (Url::parse(&target.url)?, access)))
    });
    Ok(Watchlist {
        clusters: clusters.collect::<anyhow::Result<_>>()?,
        poll_interval,
    })
}
