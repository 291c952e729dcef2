//! Runs a service's loop for as long as this instance is the active one.

use std::fmt;
use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::bus::Bus;
use crate::health::{Health, Standing};
use crate::lease::{Candidate, Lease};
use crate::record::NewerFormat;
use crate::store::Store;
use crate::{fault, standby};

/// The pause before a loop that ended in an error starts again.
const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    MetricsCollector,
    FailureDetector,
    RestartCoordinator,
    AutoscalerPlanner,
    Gateway,
}

impl Service {
    pub const ALL: [Self; 5] = [
        Self::MetricsCollector,
        Self::FailureDetector,
        Self::RestartCoordinator,
        Self::AutoscalerPlanner,
        Self::Gateway,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::MetricsCollector => "metrics-collector",
            Self::FailureDetector => "failure-detector",
            Self::RestartCoordinator => "restart-coordinator",
            Self::AutoscalerPlanner => "autoscaler-planner",
            Self::Gateway => "gateway",
        }
    }

    /// The service whose records are in the book of this name.
    pub(crate) fn keeping(book: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| book.starts_with(it.name()))
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What a process hands to each service that it runs.
#[derive(Clone)]
pub struct Chassis {
    pub bus: Bus,
    pub data_dir: PathBuf,
    pub health: Health,
    pub shutdown: CancellationToken,
    stores: Arc<Mutex<Vec<(Service, Store)>>>,
    disk_mended: Arc<AtomicBool>,
}

impl Chassis {
    /// Prepares NATS, and refuses what a newer Weir has left there.
    pub async fn new(
        bus: Bus,
        data_dir: PathBuf,
        health: Health,
        shutdown: CancellationToken,
    ) -> anyhow::Result<Self> {
        let claims = async {
            bus.prepare().await?;
            try_join_all(Service::ALL.map(|service| bus.claim(service.name()))).await
        };
        // A cluster may be electing its leaders, which the services wait out by themselves.
        match claims.await {
            Err(error) if bus.replicas == 1 || error.is::<NewerFormat>() => return Err(error),
            _ => {}
        }
        Ok(Self {
            bus,
            data_dir,
            health,
            shutdown,
            stores: Arc::default(),
            disk_mended: Arc::default(),
        })
    }

    /// Whether the shutdown came because a disk works again, and its store needs a new process.
    pub fn must_start_anew(&self) -> bool {
        self.disk_mended.load(Ordering::Relaxed)
    }

    /// The folder that belongs to `service` alone.
    pub fn folder(&self, service: Service) -> PathBuf {
        self.data_dir.join(service.name())
    }

    pub fn open_store(&self, service: Service) -> anyhow::Result<Store> {
        self.open(service, "store", service.to_string())
    }

    /// A store for records that the service keeps apart from those of its jobs.
    pub fn open_second_store(&self, service: Service, name: &str) -> anyhow::Result<Store> {
        self.open(service, name, format!("{service}-{name}"))
    }

    fn open(&self, service: Service, folder: &str, book: String) -> anyhow::Result<Store> {
        let store = Store::open(&self.folder(service).join(folder), book)?;
        let mut stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        stores.push((service, store.clone()));
        Ok(store)
    }

    fn stores_of(&self, service: Service) -> Vec<Store> {
        let stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        let own = stores.iter().filter(|(owner, _)| *owner == service);
        own.map(|(_, store)| store.clone()).collect()
    }

    /// Runs `work` under the service's lease until shutdown, and again whenever it fails.
    ///
    /// `work` stands still while the lease is in doubt, and is dropped wherever it stands when the
    /// lease is lost, just as in a crash. It calls [`Health::serving`] once it takes input.
    pub async fn own<Work>(&self, service: Service, work: impl Fn() -> Work)
    where
        Work: Future<Output = anyhow::Result<()>>,
    {
        let stores = self.stores_of(service);
        let mut candidate = Candidate::new(&self.bus, service);
        let mut last_logged = String::new();
        loop {
            let waiting = self.stand_by(service, &stores, &mut candidate);
            let outcome = match self.shutdown.run_until_cancelled(waiting).await {
                Some(Ok(lease)) => self.one_term(service, lease, &stores, work()).await,
                Some(Err(error)) => Err(error),
                None => Ok(()),
            };
            let Err(error) = outcome else { return };
            let error = format!("{error:#}");
            let standing = if stores.iter().any(Store::has_failed) {
                Standing::DiskFailing
            } else {
                Standing::Starting
            };
            let was_serving = self.health.set(service, standing) == Some(Standing::Serving);
            if was_serving || error != last_logged {
                tracing::warn!(
                    service = service.name(),
                    error,
                    "interrupted; starting again from what was committed"
                );
                last_logged = error;
            }
            self.shutdown.run_until_cancelled(sleep(RETRY_AFTER)).await;
        }
    }

    async fn stand_by(
        &self,
        service: Service,
        stores: &[Store],
        candidate: &mut Candidate,
    ) -> anyhow::Result<Lease> {
        if let Some(failed) = stores.iter().find(|store| store.has_failed()) {
            failed.try_disk().await?;
            self.disk_mended.store(true, Ordering::Relaxed);
            self.shutdown.cancel();
            return std::future::pending().await;
        }
        self.bus.prepare().await?;
        let mirror = async |store: &Store| loop {
            // Nothing is copied for an instance that gets the lease at once.
            sleep(RETRY_AFTER).await;
            let Err(error) = standby::mirror(&self.bus, store, service).await;
            if store.has_failed() {
                return Err::<(), _>(error);
            }
            tracing::debug!(error = format!("{error:#}"), "cannot follow the records");
        };
        let mirroring = async {
            try_join_all(stores.iter().map(mirror)).await?;
            std::future::pending().await
        };
        let waiting = || {
            self.health.set(service, Standing::Waiting);
        };
        tokio::select! {
            lease = candidate.acquire(waiting) => lease,
            failed = mirroring => failed,
        }
    }

    async fn one_term(
        &self,
        service: Service,
        lease: Lease,
        stores: &[Store],
        work: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        self.health.set(service, Standing::Starting);
        let (done, mut expiry) = (CancellationToken::new(), lease.expiry());
        let stop_renewing = done.clone().drop_guard();
        // A task of its own, so that a long decision does not delay a renewal.
        let mut held = tokio::spawn(lease.hold(done));
        let outcome = {
            let mut work = pin!(work);
            loop {
                let (expires, is_fenced) = (*expiry.borrow_and_update(), fault::is_fenced());
                let while_held = poll_fn(|context| {
                    if Instant::now() < expires || !is_fenced {
                        work.as_mut().poll(context)
                    } else {
                        Poll::Pending
                    }
                });
                tokio::select! {
                    biased;
                    lost = &mut held, if is_fenced => return lost?.map(drop),
                    () = self.shutdown.cancelled() => break Ok(()),
                    Ok(()) = expiry.changed() => {}
                    outcome = while_held => break outcome,
                }
            }
        };
        drop(stop_renewing);
        if let Ok(lease) = held.await? {
            let trouble = match &outcome {
                Err(error) if stores.iter().any(Store::has_failed) => format!("{error:#}"),
                _ => String::new(),
            };
            lease.release(&trouble).await;
        }
        outcome
    }
}
