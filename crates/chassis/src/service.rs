//! Runs a service's loop for as long as this instance is the active one.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::bus::Bus;
use crate::health::{Health, Standing};
use crate::lease::Lease;
use crate::store::Store;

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
}

impl Chassis {
    /// The folder that belongs to `service` alone.
    pub fn folder(&self, service: Service) -> PathBuf {
        self.data_dir.join(service.name())
    }

    pub fn open_store(&self, service: Service) -> anyhow::Result<Store> {
        Store::open(&self.folder(service).join("store"))
    }

    /// Runs `work` under the service's lease until shutdown, and again whenever it fails.
    ///
    /// `work` is dropped wherever it stands when the lease is lost, just as in a crash. It calls
    /// [`Health::serving`] once it takes input.
    pub async fn own<Work>(&self, service: Service, work: impl Fn() -> Work)
    where
        Work: Future<Output = anyhow::Result<()>>,
    {
        let mut last_logged = String::new();
        while let Err(error) = self.one_term(service, &work).await {
            let error = format!("{error:#}");
            let was_serving =
                self.health.set(service, Standing::Starting) == Some(Standing::Serving);
            if was_serving || error != last_logged {
                tracing::warn!(
                    service = service.name(),
                    error,
                    "interrupted; starting again from what was committed"
                );
                last_logged = error;
            }
            self.shutdown
                .run_until_cancelled(tokio::time::sleep(RETRY_AFTER))
                .await;
        }
    }

    async fn one_term<Work>(&self, service: Service, work: &impl Fn() -> Work) -> anyhow::Result<()>
    where
        Work: Future<Output = anyhow::Result<()>>,
    {
        let acquire = async {
            self.bus.prepare().await?;
            self.health.set(service, Standing::Waiting);
            Lease::acquire(&self.bus, service).await
        };
        let Some(lease) = self
            .shutdown
            .run_until_cancelled(acquire)
            .await
            .transpose()?
        else {
            return Ok(());
        };
        self.health.set(service, Standing::Starting);
        let done = CancellationToken::new();
        let stop_renewing = done.clone().drop_guard();
        // A task of its own, so that a long decision does not delay a renewal.
        let mut held = tokio::spawn(lease.hold(done));
        let outcome = tokio::select! {
            biased;
            lost = &mut held => return lost?,
            () = self.shutdown.cancelled() => Ok(()),
            outcome = work() => outcome,
        };
        drop(stop_renewing);
        let _ = held.await;
        outcome
    }
}
