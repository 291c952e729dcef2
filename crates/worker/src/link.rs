//! Streams to Weir's gateway.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tonic::{Request, Status, Streaming};
use weir_proto::v1::attach_response::Body;
use weir_proto::v1::worker_service_client::WorkerServiceClient;
use weir_proto::v1::{
    AttachRequest, AttachResponse, WorkerHeartbeat, WorkerId, WorkerStopCause, WorkerStopped,
    attach_request,
};
use weir_transport::Gateways;

/// A stream that brings no lease for this long is replaced: it may lead nowhere.
const SILENCE: Duration = Duration::from_secs(2);

/// Short, because the lease is running out meanwhile.
const RETRY: Duration = Duration::from_millis(250);

/// Where Weir is, and the token that it takes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gateway(pub Gateways);

/// Workers start at different gateways, and move to the next whenever a stream breaks.
fn turns() -> impl Iterator<Item = usize> {
    usize::from(rand::random::<u8>())..
}

impl Gateway {
    async fn attach(
        &self,
        turn: usize,
        worker: WorkerId,
        bodies: impl Stream<Item = attach_request::Body> + Send + 'static,
    ) -> Result<Streaming<AttachResponse>, Status> {
        let unavailable =
            |error: anyhow::Error| Status::unavailable(error.root_cause().to_string());
        let bearer = self.0.bearer().map_err(unavailable)?;
        let channel = self.0.connect(self.0.in_turn(turn)).await;
        let mut client = WorkerServiceClient::new(channel.map_err(unavailable)?);
        let mut request = Request::new(bodies.map(move |body| AttachRequest {
            worker: Some(worker.clone()),
            body: Some(body),
        }));
        request.metadata_mut().insert("authorization", bearer);
        Ok(client.attach(request).await?.into_inner())
    }

    /// Tells Weir that an incarnation's tasks have stopped, until it has heard.
    pub(crate) async fn confirm_stop(self, worker: WorkerId, cause: WorkerStopCause) {
        let stopped = attach_request::Body::Stopped(WorkerStopped {
            cause: cause.into(),
        });
        for turn in turns() {
            let (_open, closed) = tokio::sync::oneshot::channel::<()>();
            let again = stream::repeat(stopped.clone()).then(|body| async {
                sleep(RETRY).await;
                body
            });
            let bodies = stream::iter([stopped.clone()]).chain(again);
            let dismissed = async {
                let attached = self.attach(turn, worker.clone(), bodies.take_until(closed));
                let mut responses = attached.await.ok()?;
                loop {
                    let response = responses.message().await.ok()??;
                    if let Some(Body::Dismissal(_)) = addressed_to(&worker, response) {
                        return Some(());
                    }
                }
            };
            if let Ok(Some(())) = timeout(SILENCE, dismissed).await {
                return;
            }
            sleep(RETRY).await;
        }
    }
}

fn addressed_to(worker: &WorkerId, response: AttachResponse) -> Option<Body> {
    response
        .body
        .filter(|_| response.worker.as_ref() == Some(worker))
}

/// The stream of one incarnation, which is opened again whenever it breaks.
pub(crate) struct Link {
    /// Only the newest heartbeat is worth sending, so none queue up.
    heartbeat: watch::Sender<WorkerHeartbeat>,
    responses: mpsc::Receiver<Result<Body, Status>>,
    task: tokio::task::JoinHandle<()>,
}

impl Link {
    pub(crate) fn open(gateway: Gateway, worker: WorkerId, first: WorkerHeartbeat) -> Self {
        let (heartbeat, heartbeats) = watch::channel(first);
        let (sender, responses) = mpsc::channel(16);
        let task = tokio::spawn(async move {
            let mut silence = SILENCE;
            for turn in turns() {
                let Err(broken) = relay(
                    &gateway,
                    turn,
                    &worker,
                    heartbeats.clone(),
                    &sender,
                    &mut silence,
                )
                .await;
                let _ = sender.send(Err(broken)).await;
                sleep(RETRY.mul_f64(rand::random_range(0.2..1.0))).await;
            }
        });
        Self {
            heartbeat,
            responses,
            task,
        }
    }

    pub(crate) fn send(&self, heartbeat: WorkerHeartbeat) {
        self.heartbeat.send_replace(heartbeat);
    }

    /// The next response, or why a stream broke.
    pub(crate) async fn receive(&mut self) -> Option<Result<Body, Status>> {
        self.responses.recv().await
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(
    gateway: &Gateway,
    turn: usize,
    worker: &WorkerId,
    mut heartbeats: watch::Receiver<WorkerHeartbeat>,
    sender: &mpsc::Sender<Result<Body, Status>>,
    silence: &mut Duration,
) -> Result<std::convert::Infallible, Status> {
    heartbeats.mark_changed();
    let bodies = stream::unfold(heartbeats, |mut heartbeats| async {
        heartbeats.changed().await.ok()?;
        let heartbeat = heartbeats.borrow_and_update().clone();
        Some((attach_request::Body::Heartbeat(heartbeat), heartbeats))
    });
    // The sending half would otherwise outlive this function, and keep its connection open.
    let (_open, closed) = tokio::sync::oneshot::channel::<()>();
    let silent = |_| Status::deadline_exceeded("no lease has arrived");
    let mut deadline = Instant::now() + *silence;
    let attached = gateway.attach(turn, worker.clone(), bodies.take_until(closed));
    let mut responses = timeout_at(deadline, attached).await.map_err(silent)??;
    loop {
        let response = timeout_at(deadline, responses.message()).await;
        let response = response.map_err(silent)??;
        let response = response.ok_or_else(|| Status::unavailable("the stream was closed"))?;
        let Some(body) = addressed_to(worker, response) else {
            continue;
        };
        if let Body::Lease(lease) = &body {
            *silence = SILENCE + Duration::from_millis(lease.heartbeat_interval_ms.into());
            deadline = Instant::now() + *silence;
        }
        let _ = sender.send(Ok(body)).await;
    }
}
