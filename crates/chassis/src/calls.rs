//! API calls, relayed by the gateway to the service that can answer them.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use async_nats::{Request, RequestErrorKind};
use bytes::Bytes;
use futures::StreamExt;
use prost::Message;
use tonic::{Code, Status};
use weir_proto::v1::Answer;

use crate::Service;
use crate::bus::{Bus, decode};
use crate::trace::{self, Traced};

/// How long a call waits for a standby coordinator to take over.
const TAKEOVER: Duration = Duration::from_secs(5);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);
const ASKED_BY: &str = "Weir-Asked-By";

tokio::task_local! {
    static ASKER: String;
}

/// Runs `work`, and has every call that it relays say who asked.
pub async fn on_behalf_of<T>(asker: &str, work: impl Future<Output = T>) -> T {
    ASKER.scope(asker.to_owned(), work).await
}

impl Bus {
    /// Calls the active instance of `service`, within the current trace.
    pub async fn call<Response: Message + Default>(
        &self,
        service: Service,
        request: &impl Message,
        timeout: Duration,
    ) -> Result<Response, Status> {
        // The client would hold the call back and send it late, after its caller has given up.
        if !self.is_connected() {
            return Err(Status::unavailable(
                "the gateway has lost its connection to NATS",
            ));
        }
        let mut headers = trace::headers(trace::current().as_deref());
        if let Ok(asker) = ASKER.try_with(String::clone) {
            headers.insert(ASKED_BY, asker);
        }
        let (payload, start) = (Bytes::from(request.encode_to_vec()), Instant::now());
        let reply = loop {
            let request = Request::new()
                .payload(payload.clone())
                .headers(headers.clone());
            let subject = self.subjects.call(service);
            match self
                .client
                .send_request(subject, request.timeout(Some(timeout)))
                .await
            {
                // Nobody has heard it, so it is safe to send again.
                Err(error) if error.kind() == RequestErrorKind::NoResponders => {}
                reply => break reply,
            }
            if service != Service::RestartCoordinator || start.elapsed() > TAKEOVER {
                let trouble = self.trouble_of(service).await;
                let why = trouble.map(|why| format!(": {why}")).unwrap_or_default();
                return Err(Status::unavailable(format!(
                    "the {service} is not running{why}"
                )));
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
        };
        let reply = reply.map_err(|error| match error.kind() {
            RequestErrorKind::TimedOut => Status::deadline_exceeded(format!(
                "the {service} did not answer in time; a change that was asked for may still be made"
            )),
            RequestErrorKind::MaxPayloadExceeded => Status::invalid_argument("the request is larger than NATS takes"),
            _ => Status::internal(format!("cannot reach the {service}: {error}")),
        })?;
        let unreadable =
            |error| Status::internal(format!("cannot read the answer of the {service}: {error}"));
        let answer = Answer::decode(reply.payload).map_err(unreadable)?;
        match Code::from_i32(answer.code) {
            Code::Ok => Response::decode(&answer.response[..]).map_err(unreadable),
            code => Err(Status::new(code, answer.message)),
        }
    }

    pub async fn calls(&self, service: Service) -> anyhow::Result<Calls> {
        let subscriber = self.client.subscribe(self.subjects.call(service)).await?;
        self.client.flush().await?;
        Ok(Calls {
            subscriber,
            client: self.client.clone(),
        })
    }
}

pub struct Calls {
    subscriber: async_nats::Subscriber,
    client: async_nats::Client,
}

/// Whoever waits for the answer to a call.
pub struct Caller {
    client: async_nats::Client,
    inbox: async_nats::Subject,
    asker: Option<String>,
}

impl Calls {
    /// Waits for the next call. Safe to cancel.
    pub async fn next<Request: Message + Default>(
        &mut self,
    ) -> anyhow::Result<(Traced<Request>, Caller)> {
        loop {
            let message = self
                .subscriber
                .next()
                .await
                .context("NATS closed the subscription")?;
            if let (Some(request), Some(inbox)) = (decode(&message), message.reply.clone()) {
                let asker = message.headers.as_ref().and_then(|all| all.get(ASKED_BY));
                return Ok((
                    Traced::from_message(request, &message),
                    Caller {
                        client: self.client.clone(),
                        inbox,
                        asker: asker.map(ToString::to_string),
                    },
                ));
            }
        }
    }
}

impl Caller {
    /// The name of the token that the call came with.
    pub fn asker(&self) -> Option<&str> {
        self.asker.as_deref()
    }

    /// Sends an encoded response, or an error. If that fails, the caller runs into its timeout.
    pub async fn answer(self, outcome: Result<Vec<u8>, Status>) {
        let answer = match outcome {
            Ok(response) => Answer {
                response,
                ..Answer::default()
            },
            Err(status) => Answer {
                code: status.code().into(),
                message: status.message().to_owned(),
                ..Answer::default()
            },
        };
        if let Err(error) = self
            .client
            .publish(self.inbox, answer.encode_to_vec().into())
            .await
        {
            tracing::warn!(%error, "cannot answer a call");
        }
    }
}
