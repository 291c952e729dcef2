//! Any call of the gRPC API as JSON over HTTP: `POST /api/SERVICE/METHOD`.
//!
//! It is a gRPC client within the process, so a call passes the same gate as any other. The token
//! is only ever read from the `authorization` header, which no other site can make a browser send.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde_json::json;
use tonic::client::Grpc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::service::Routes;
use tonic::{Code, Extensions, Request, Status};
use weir_chassis::trace;
use weir_proto::json::{Json, POOL};

pub(super) const STREAM: &str = "application/x-ndjson";
/// A request is parsed before its token is checked.
pub(super) const MOST_BYTES: usize = 256 << 10;

/// Answers with one line for each message of the reply.
pub(super) async fn call(
    State(api): State<Routes>,
    Path((service, method)): Path<(String, String)>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Refusal> {
    let described = POOL
        .get_service_by_name(&service)
        .and_then(|service| service.methods().find(|it| it.name() == method))
        .filter(|method| !method.is_client_streaming())
        .ok_or_else(|| Status::unimplemented("there is no such call over HTTP"))?;
    let mut json = serde_json::Deserializer::from_slice(&body);
    let message = DynamicMessage::deserialize(described.input(), &mut json)
        .and_then(|message| json.end().map(|()| message))
        .map_err(|error| Status::invalid_argument(format!("the request is invalid: {error}")))?;
    let passed_on = ["authorization", trace::HEADER]
        .into_iter()
        .filter_map(|name| Some((name.parse().ok()?, headers.get(name)?.clone())));
    let metadata = MetadataMap::from_headers(passed_on.collect());
    let mut request = Request::from_parts(metadata, Extensions::new(), message);
    request.extensions_mut().insert(peer);
    let path = format!("/{service}/{method}").parse();
    let path = path.map_err(|_| Status::internal("the call has no path"))?;

    let (mut client, codec) = (Grpc::new(api), Dynamic(described.output()));
    let Ok(()) = client.ready().await;
    let (kind, body) = if described.is_server_streaming() {
        let replies = client.server_streaming(request, path, codec).await?;
        let lines = replies.into_inner().map(|reply| {
            let line = reply.and_then(line);
            Ok::<_, Infallible>(line.unwrap_or_else(|status| error_line(&status)))
        });
        (STREAM, Body::from_stream(lines))
    } else {
        let reply = client.unary(request, path, codec).await?;
        ("application/json", line(reply.into_inner())?.into())
    };
    Ok(([(header::CONTENT_TYPE, kind)], body).into_response())
}

fn line(message: DynamicMessage) -> Result<String, Status> {
    let json = serde_json::to_string(&Json(message));
    Ok(json.map_err(|error| Status::internal(error.to_string()))? + "\n")
}

fn error_line(status: &Status) -> String {
    let error = json!({ "code": format!("{:?}", status.code()), "message": status.message() });
    format!("{}\n", json!({ "error": error }))
}

pub(super) struct Refusal(Status);

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = match self.0.code() {
            Code::InvalidArgument | Code::FailedPrecondition => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound | Code::Unimplemented => StatusCode::NOT_FOUND,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable | Code::DeadlineExceeded => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let kind = [(header::CONTENT_TYPE, "application/json")];
        (code, kind, error_line(&self.0)).into_response()
    }
}

/// Sends any message, and receives those of one type.
#[derive(Clone)]
struct Dynamic(MessageDescriptor);

impl Codec for Dynamic {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        (message.encode(to)).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        let message = DynamicMessage::decode(self.0.clone(), from);
        (message.map(Some)).map_err(|error| Status::internal(error.to_string()))
    }
}
