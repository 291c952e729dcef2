//! `DashboardService`.

use std::sync::Arc;

use tokio::sync::Mutex;
use tonic::{Request, Response, Status};
use weir_chassis::clock;
use weir_core::access::Role;
use weir_proto::v1::control_service_server::ControlService;
use weir_proto::v1::dashboard_service_server::DashboardService;
use weir_proto::{v1, wire};

use super::{Dashboard, layout, links, regions};
use crate::Asker;
use crate::control::{Control, Reply};

pub(crate) struct Calls {
    dashboard: Dashboard,
    control: Arc<Control>,
    /// One layout at a time, so that drawings take no more than a core.
    layout_turn: Arc<Mutex<()>>,
}

impl Calls {
    pub(crate) fn new(dashboard: Dashboard, control: Arc<Control>) -> Self {
        Self {
            dashboard,
            control,
            layout_turn: Arc::default(),
        }
    }
}

fn asker<T>(request: &Request<T>) -> Result<&Asker, Status> {
    let asker = request.extensions().get();
    asker.ok_or_else(|| Status::internal("the call has passed no gate"))
}

#[tonic::async_trait]
impl DashboardService for Calls {
    async fn create_link(
        &self,
        request: Request<v1::CreateLinkRequest>,
    ) -> Reply<v1::CreateLinkResponse> {
        let session = self.dashboard.access.session_for(asker(&request)?);
        let link = self.dashboard.link(session);
        Ok(Response::new(v1::CreateLinkResponse {
            url: link.ok_or_else(|| Status::failed_precondition(Dashboard::OFF))?,
            valid_for: Some(wire::span(links::VALID_FOR)),
        }))
    }

    async fn redeem_link(
        &self,
        request: Request<v1::RedeemLinkRequest>,
    ) -> Reply<v1::RedeemLinkResponse> {
        let code = &request.get_ref().code;
        let session = self.dashboard.links.redeem(code, clock::now());
        let session = session
            .ok_or_else(|| Status::unauthenticated("this link has been used, or has expired"))?;
        Ok(Response::new(v1::RedeemLinkResponse { session }))
    }

    async fn open_session(
        &self,
        request: Request<v1::OpenSessionRequest>,
    ) -> Reply<v1::OpenSessionResponse> {
        let session = self.dashboard.access.session_for(asker(&request)?);
        Ok(Response::new(v1::OpenSessionResponse { session }))
    }

    async fn get_session(
        &self,
        request: Request<v1::GetSessionRequest>,
    ) -> Reply<v1::GetSessionResponse> {
        let grant = asker(&request)?.grant();
        Ok(Response::new(v1::GetSessionResponse {
            name: grant.name().to_owned(),
            can_operate: grant.has(Role::Operate),
            trace_url: self.dashboard.trace_url.clone().unwrap_or_default(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        }))
    }

    async fn get_regions(
        &self,
        request: Request<v1::GetRegionsRequest>,
    ) -> Reply<v1::GetRegionsResponse> {
        let failed = request.get_ref().failed.clone();
        let request = request.map(|request| v1::GetJobRequest { job: request.job });
        let job = self.control.get_job(request).await?.into_inner().job;
        regions::of(&job.unwrap_or_default(), failed).map(Response::new)
    }

    async fn lay_out_graph(
        &self,
        request: Request<v1::LayOutGraphRequest>,
    ) -> Reply<v1::LayOutGraphResponse> {
        let turn = self.layout_turn.clone().lock_owned().await;
        let layout = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            layout::lay_out(request.get_ref())
        });
        let failed = |_| Status::internal("the layout has failed");
        layout.await.map_err(failed)?.map(Response::new)
    }
}
