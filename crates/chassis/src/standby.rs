//! What an instance does while another is active: it keeps its disk and NATS level.

use std::convert::Infallible;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, timeout_at};
use weir_proto::v1::Record;

use crate::Service;
use crate::bus::Bus;
use crate::record::{Book, CLAIM, Stage, is_same};
use crate::store::Store;

/// Following alone would miss a record that was dropped, and a stream that was created anew.
const COMPARE_EVERY: Duration = Duration::from_mins(5);
const MOST_A_SYNC: usize = 256;

pub(crate) async fn mirror(
    bus: &Bus,
    store: &Store,
    service: Service,
) -> anyhow::Result<Infallible> {
    loop {
        let on_disk = store.outlines()?;
        let (book, mut reader) = Book::read(bus, store.book()).await?;
        let (mut lost, mut news) = (Vec::new(), book.records.clone());
        for (local, stage) in on_disk.into_iter().filter(|(it, _)| it.job != CLAIM) {
            let same = |it: &Record| is_same(it, &local) && it.epoch == local.epoch;
            let remote = book.records.get(&local.job);
            if book.lacks(&local, stage) {
                news.remove(&local.job);
                lost.push(store.fill_in(local)?);
            } else if remote.is_none() {
                store.remove(&local.job)?;
            } else if stage != Stage::Tentative && remote.is_some_and(same) {
                news.remove(&local.job);
            }
        }
        keep(store, news.into_values().collect()).await?;
        if !lost.is_empty() {
            let (service_name, records) = (service.name(), lost.len());
            tracing::warn!(
                service = service_name,
                records,
                "refilling NATS from this standby's disk"
            );
            book.replace(&lost).await?;
            bus.unseat(service).await?;
            continue;
        }
        drop(book);

        let until = Instant::now() + COMPARE_EVERY;
        while let Ok(first) = timeout_at(until, reader.next()).await {
            let more = std::iter::from_fn(|| reader.next().now_or_never());
            let arrived: Vec<_> = [first].into_iter().chain(more).take(MOST_A_SYNC).collect();
            let mut news = Vec::new();
            for stored in arrived {
                news.extend(bus.record_in(&stored?).await?);
            }
            keep(store, news).await?;
        }
    }
}

async fn keep(store: &Store, records: Vec<Record>) -> anyhow::Result<()> {
    store.save(&records)?;
    store.reached(Stage::Accepted, &records)?;
    store.sync().await
}
