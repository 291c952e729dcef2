//! The gate as a layer around routes.

use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::service::Routes;
use weir_chassis::calls;
use weir_core::access::Role;

use super::Access;

/// Probes and tools ask these before they have a token, and they tell nothing about jobs.
const OPEN: [&str; 3] = [
    "/grpc.health.v1.Health/",
    "/grpc.reflection.v1.ServerReflection/",
    "/grpc.reflection.v1alpha.ServerReflection/",
];
/// Its code stands in for a token.
const REDEEM_LINK: &str = "/weir.v1.DashboardService/RedeemLink";

impl Access {
    pub(crate) fn guard_grpc(&self, routes: Routes) -> Routes {
        let gate = from_fn_with_state(self.clone(), grpc);
        routes.into_axum_router().layer(gate).into()
    }

    async fn pass(
        &self,
        needed: Role,
        mut request: Request,
        next: Next,
    ) -> Result<(Response, CancellationToken), Status> {
        let asker = self.identify(request.headers())?;
        let (grant, call) = (asker.grant(), request.uri().path().to_owned());
        let who = grant.name();
        let from = request.extensions().get::<SocketAddr>().copied();
        let from = from.map(tracing::field::display);
        if !grant.has(needed) {
            tracing::warn!(asked_by = who, from, call, "audit: denied");
            return Err(Status::permission_denied(format!(
                "the call needs the role `{needed}`, and the token `{who}` has `{}`",
                grant.role_name()
            )));
        }
        // Before the call, which may take effect although its caller hangs up.
        if needed == Role::Operate {
            tracing::info!(asked_by = who, from, call, "audit: allowed");
        }
        request.extensions_mut().insert(asker.clone());
        let response = calls::on_behalf_of(who, next.run(request)).await;
        Ok((response, asker.revoked))
    }
}

async fn grpc(State(access): State<Access>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if path == REDEEM_LINK || OPEN.iter().any(|service| path.starts_with(service)) {
        return next.run(request).await;
    }
    match access.pass(access.needed_for(path), request, next).await {
        // An error is complete in its headers.
        Ok((response, _)) if response.headers().contains_key(Status::GRPC_STATUS) => response,
        Ok((response, revoked)) => response.map(|body| until(revoked, body)),
        Err(status) => status.into_http(),
    }
}

/// Ends a streamed reply when its token is revoked.
fn until(revoked: CancellationToken, body: Body) -> Body {
    let open = Some((BodyStream::new(body), revoked));
    Body::new(StreamBody::new(stream::unfold(open, |open| async {
        let (mut frames, revoked) = open?;
        if let Some(frame) = revoked.run_until_cancelled(frames.next()).await {
            return Some((frame?, Some((frames, revoked))));
        }
        let mut trailers = HeaderMap::new();
        let status = Status::unauthenticated("the token has been revoked");
        status.add_header(&mut trailers).ok()?;
        Some((Ok(Frame::trailers(trailers)), None))
    })))
}
