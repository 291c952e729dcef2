//! `WorkerService`: relays each worker's stream to and from the bus, and decides nothing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use weir_chassis::bus::Bus;
use weir_chassis::workers::Feed;
use weir_chassis::{clock, trace};
use weir_core::workers::PULSE_INTERVAL;
use weir_core::workers::protocol::{End, WorkerId};
use weir_proto::WorkerMessage;
use weir_proto::v1::worker_service_server::{WorkerService, WorkerServiceServer};
use weir_proto::v1::worker_signal::Body;
use weir_proto::v1::{self, AttachRequest, AttachResponse};

use crate::{Asker, SERVICE};

/// With its envelope, a message of this size fits into one of NATS.
const MOST_MESSAGE_BYTES: usize = 1_000_000;
/// Responses that wait for a worker which does not read. More are dropped, and repeated later.
const MOST_WAITING: usize = 1024;
/// A worker that says nothing for this long has given the stream up.
const IDLE_AFTER: Duration = Duration::from_mins(1);

type Responses = mpsc::Sender<Result<AttachResponse, Status>>;

pub(crate) struct Workers {
    bus: Bus,
    gateway: u64,
    streams: AtomicU64,
}

/// The service, and the pulse that must run beside it.
pub(crate) fn serve(
    bus: &Bus,
) -> (
    WorkerServiceServer<Workers>,
    impl Future<Output = ()> + use<>,
) {
    let gateway = rand::random();
    let workers = Workers {
        bus: bus.clone(),
        gateway,
        streams: AtomicU64::new(1),
    };
    let bus = bus.clone();
    let pulse = async move {
        let mut ticks = clock::every(PULSE_INTERVAL);
        loop {
            bus.signal(
                &v1::WorkerSignal {
                    gateway,
                    ..Default::default()
                },
                None,
            )
            .await;
            ticks.tick().await;
        }
    };
    (
        WorkerServiceServer::new(workers).max_decoding_message_size(MOST_MESSAGE_BYTES),
        pulse,
    )
}

#[tonic::async_trait]
impl WorkerService for Workers {
    type AttachStream = ReceiverStream<Result<AttachResponse, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<AttachRequest>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let (responses, stream) = mpsc::channel(MOST_WAITING);
        let asker = request.extensions().get::<Asker>().cloned();
        let mut relay = Relay {
            asker: asker.ok_or_else(|| Status::unauthenticated("the call has no token"))?,
            bus: self.bus.clone(),
            gateway: self.gateway,
            stream: self.streams.fetch_add(1, Ordering::Relaxed),
            attached: None,
        };
        tokio::spawn(async move {
            let outcome = relay.run(request.into_inner(), &responses).await;
            if let Some((worker, _)) = relay.attached.take() {
                relay.signal(Body::Closed(worker.into()), None).await;
            }
            if let Err(status) = outcome {
                // A worker that has gone, or does not read, has no use for it.
                let _ = responses.try_send(Err(status));
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }
}

struct Relay {
    asker: Asker,
    bus: Bus,
    gateway: u64,
    stream: u64,
    /// The worker, from its first message on, and what it is told.
    attached: Option<(WorkerId, Feed<AttachResponse>)>,
}

impl Relay {
    async fn run(
        &mut self,
        mut requests: Streaming<AttachRequest>,
        responses: &Responses,
    ) -> Result<(), Status> {
        let mut idle = clock::every(IDLE_AFTER);
        // A watchdog may close its side once it has spoken, and still waits for the answer.
        let mut speaking = true;
        let mut confirmed_stop = false;
        loop {
            let told = async { Some(self.attached.as_mut()?.1.next().await) };
            tokio::select! {
                request = requests.message(), if speaking => match request? {
                    Some(request) => {
                        idle.reset();
                        confirmed_stop = self.pass_on(request).await?;
                    }
                    None if confirmed_stop => speaking = false,
                    None => return Ok(()),
                },
                Some(told) = told => {
                    let told = told.map_err(unavailable)?;
                    let _span = told.parent.map(|parent| trace::span(SERVICE, "send_commands", Some(&parent)));
                    let _ = responses.try_send(Ok(told.value));
                    if !speaking {
                        return Ok(());
                    }
                }
                () = responses.closed() => return Ok(()),
                _ = idle.tick() => return Err(Status::deadline_exceeded("the worker has sent nothing for a minute")),
            }
        }
    }

    /// Returns whether the request confirms a stop.
    async fn pass_on(&mut self, request: AttachRequest) -> Result<bool, Status> {
        let (worker, message) = request
            .clone()
            .read()
            .map_err(|invalid| Status::invalid_argument(invalid.0))?;
        if !self.bus.is_connected() {
            return Err(Status::unavailable(
                "the gateway has lost its connection to NATS",
            ));
        }
        match &self.attached {
            Some((first, _)) if *first == worker => {}
            Some(_) => {
                return Err(Status::invalid_argument(
                    "one stream serves one incarnation of one worker",
                ));
            }
            None if !self.asker.grant().speaks_for(&worker.name) => {
                return Err(Status::permission_denied(format!(
                    "the token `{}` is not for a worker called `{}`",
                    self.asker.grant().name(),
                    worker.name
                )));
            }
            None => {
                let told = self.bus.told_to(&worker).await.map_err(unavailable)?;
                self.attached = Some((worker, told));
            }
        }
        // A trace begins only where something has gone wrong.
        let (troubled, stopped) = match &message {
            WorkerMessage::Heartbeat(heartbeat) => {
                let mut ends = heartbeat
                    .reports
                    .iter()
                    .filter_map(|report| report.end.as_ref());
                (
                    ends.any(|end| !matches!(end, End::Finished { .. } | End::Cancelled)),
                    false,
                )
            }
            WorkerMessage::Stopped(_) => (true, true),
        };
        let span = troubled.then(|| trace::span(SERVICE, "receive_failure", None));
        self.signal(
            Body::Request(request),
            span.as_ref().and_then(trace::parent_in),
        )
        .await;
        Ok(stopped)
    }

    async fn signal(&self, body: Body, parent: Option<String>) {
        let signal = v1::WorkerSignal {
            gateway: self.gateway,
            stream: self.stream,
            body: Some(body),
        };
        self.bus.signal(&signal, parent.as_deref()).await;
    }
}

fn unavailable(error: anyhow::Error) -> Status {
    Status::unavailable(format!("{error:#}"))
}
