//! Whether the services of this process are doing their work.

use std::collections::BTreeMap;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Service;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Starting,
    /// Another instance holds the lease.
    Waiting,
    Serving,
}

#[derive(Clone)]
pub struct Health(watch::Sender<BTreeMap<Service, Standing>>);

impl Health {
    pub fn new(services: &[Service]) -> Self {
        Self(watch::Sender::new(
            services
                .iter()
                .map(|&service| (service, Standing::Starting))
                .collect(),
        ))
    }

    /// Returns the standing before.
    pub(crate) fn set(&self, service: Service, standing: Standing) -> Option<Standing> {
        let mut before = None;
        self.0
            .send_modify(|services| before = services.insert(service, standing));
        before
    }

    pub fn serving(&self, service: Service) {
        self.set(service, Standing::Serving);
        tracing::debug!(service = service.name(), "serving");
    }

    pub async fn all_serving(&self) {
        let all_serving = |services: &BTreeMap<_, _>| {
            services
                .values()
                .all(|standing| *standing == Standing::Serving)
        };
        // `self` keeps the channel open, so the wait cannot fail.
        let _ = self.0.subscribe().wait_for(all_serving).await;
    }

    /// Serves `/healthz`, which answers while the process runs, and `/readyz`.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: CancellationToken,
    ) -> anyhow::Result<()> {
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .with_state(self);
        Ok(shutdown
            .run_until_cancelled(axum::serve(listener, routes).into_future())
            .await
            .unwrap_or(Ok(()))?)
    }
}

async fn readiness(State(health): State<Health>) -> (StatusCode, String) {
    let services = health.0.borrow();
    let ready = services
        .values()
        .all(|standing| *standing != Standing::Starting);
    let lines = services
        .iter()
        .map(|(service, standing)| format!("{service}: {standing:?}\n").to_lowercase());
    (
        if ready {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        },
        lines.collect(),
    )
}
