//! Whether the services of this process are doing their work.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use weir_transport::Listener;

use crate::Service;
use crate::metrics::{self, Board, Gauge};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Starting,
    /// Another instance holds the lease.
    Waiting,
    Serving,
    /// It decides nothing until its disk takes writes again.
    DiskFailing,
}

#[derive(Clone)]
pub struct Health(watch::Sender<BTreeMap<Service, Standing>>, Arc<Board>);

impl Health {
    pub fn new(services: &[Service]) -> Self {
        let health = Self(watch::Sender::default(), Arc::default());
        for &service in services {
            health.set(service, Standing::Starting);
        }
        health
    }

    /// Returns the standing before.
    pub(crate) fn set(&self, service: Service, standing: Standing) -> Option<Standing> {
        let mut before = None;
        self.0.send_modify(|services| {
            before = services.insert(service, standing);
            let active = |(service, standing): (&Service, &Standing)| {
                Gauge::ServiceActive.at(
                    *standing == Standing::Serving,
                    &[("service", service.name())],
                )
            };
            self.1.show(services.iter().map(active));
        });
        let interrupted = before == Some(Standing::Serving) && standing != Standing::Serving;
        metrics::INTERRUPTIONS.add(interrupted.into(), &[("service", service.name())]);
        before
    }

    pub fn serving(&self, service: Service) {
        self.set(service, Standing::Serving);
        tracing::debug!(service = service.name(), "serving");
    }

    async fn until(&self, holds: impl FnMut(&BTreeMap<Service, Standing>) -> bool) {
        // `self` keeps the channel open, so the wait cannot fail.
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    pub async fn all_serving(&self) {
        self.until(|all| all.values().all(|it| *it == Standing::Serving))
            .await
    }

    /// Waits until no service of this process is about to serve.
    pub async fn all_started(&self) {
        self.until(|all| all.values().all(|it| *it != Standing::Starting))
            .await
    }

    /// Serves `/healthz`, which answers while the process runs, `/readyz`, `/metrics` and `pages`.
    pub async fn serve(
        self,
        listener: Listener,
        pages: Router,
        shutdown: CancellationToken,
    ) -> anyhow::Result<()> {
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(async || metrics::exposition()))
            .with_state(self)
            .merge(pages)
            .into_make_service_with_connect_info::<SocketAddr>();
        // Axum gives the peer's address only for a listener of its own kinds.
        let listener = listener.tap_io(|_| ());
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
        .all(|standing| matches!(standing, Standing::Waiting | Standing::Serving));
    let lines = services.iter().map(|(service, standing)| match standing {
        Standing::DiskFailing => format!("{service}: its disk is full or failing\n"),
        _ => format!("{service}: {standing:?}\n").to_lowercase(),
    });
    (
        if ready {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        },
        lines.collect(),
    )
}
