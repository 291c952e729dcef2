//! `ControlService`: the coordinator answers most calls, and the planner adds its assessments.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::{Message, Name};
use tonic::{Code, Request, Response, Status, Streaming};
use tracing::{Instrument, Span};
use weir_chassis::bus::Bus;
use weir_chassis::{Service, metrics, trace};
use weir_core::id::JobId;
use weir_proto::v1;
use weir_proto::v1::control_service_server::ControlService;
use weir_proto::v1::coordinator_request::Call;
use weir_proto::v1::planner_request;

use crate::{SERVICE, upload};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// A submission waits for the coordinator to copy its jar.
const SUBMIT_TIMEOUT: Duration = Duration::from_mins(2);
/// A job's state is worth showing even without its assessment.
const PLANNER_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_PAST_EVENTS: u32 = 50;

pub(crate) type Reply<T> = Result<Response<T>, Status>;

/// How much of an assessment is wanted.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Brief,
    Listed,
    Vertices,
}

pub(crate) struct Control {
    pub(crate) bus: Bus,
    /// Where a jar waits while it is uploaded.
    pub(crate) spool: PathBuf,
}

impl Control {
    async fn relay<In: Name, Out: Message + Default>(
        &self,
        request: Request<In>,
        as_call: fn(In) -> Call,
    ) -> Reply<Out> {
        let parent = request
            .metadata()
            .get(trace::HEADER)
            .and_then(|parent| parent.to_str().ok());
        let method = In::NAME.trim_end_matches("Request");
        // Dashboards and scripts read all day, which is not worth a trace unless they ask for one.
        let reads = method.starts_with("Get") || method.starts_with("List");
        let span = if reads && parent.is_none() {
            Span::none()
        } else {
            trace::span(SERVICE, method, parent)
        };
        let call = as_call(request.into_inner());
        let timeout = if matches!(call, Call::SubmitJob(_) | Call::AdoptJob(_)) {
            SUBMIT_TIMEOUT
        } else {
            CALL_TIMEOUT
        };
        let request = v1::CoordinatorRequest { call: Some(call) };
        let start = Instant::now();
        let answer = self
            .bus
            .call(Service::RestartCoordinator, &request, timeout)
            .instrument(span)
            .await;
        let code = format!(
            "{:?}",
            answer.as_ref().map_or_else(Status::code, |_| Code::Ok)
        );
        metrics::API_CALLS.since(start, &[("method", method), ("code", &code)]);
        answer.map(Response::new)
    }

    async fn ask_planner<Out: Message + Default>(
        &self,
        call: planner_request::Call,
    ) -> Result<Out, Status> {
        let request = v1::PlannerRequest { call: Some(call) };
        (self.bus)
            .call(Service::AutoscalerPlanner, &request, PLANNER_TIMEOUT)
            .await
    }

    /// Adds the planner's assessments to the jobs that have a run, or a warning.
    async fn assess(&self, jobs: &mut [v1::Job], detail: Detail, warnings: &mut Vec<String>) {
        let live: Vec<_> = jobs
            .iter()
            .filter(|job| job.has_run())
            .map(|job| job.id.clone())
            .collect();
        if live.is_empty() {
            return;
        }
        let call = planner_request::Call::Assessments(v1::AssessmentsRequest {
            jobs: live,
            with_vertices: detail == Detail::Vertices,
            brief: detail == Detail::Brief,
        });
        match self.ask_planner::<v1::AssessmentsResponse>(call).await {
            Ok(mut response) => jobs
                .iter_mut()
                .for_each(|job| job.set_assessment(response.assessments.remove(&job.id))),
            Err(status) => warnings.push(status.message().to_owned()),
        }
    }
}

#[tonic::async_trait]
impl ControlService for Control {
    type WatchEventsStream = BoxStream<'static, Result<v1::WatchEventsResponse, Status>>;

    async fn upload_jar(
        &self,
        request: Request<Streaming<v1::UploadJarRequest>>,
    ) -> Reply<v1::UploadJarResponse> {
        let sha256 = upload::upload(&self.bus, &self.spool, request.into_inner()).await?;
        Ok(Response::new(v1::UploadJarResponse { sha256 }))
    }

    async fn submit_job(
        &self,
        request: Request<v1::SubmitJobRequest>,
    ) -> Reply<v1::SubmitJobResponse> {
        self.relay(request, Call::SubmitJob).await
    }

    async fn adopt_job(
        &self,
        request: Request<v1::AdoptJobRequest>,
    ) -> Reply<v1::AdoptJobResponse> {
        self.relay(request, Call::AdoptJob).await
    }

    async fn take_savepoint(
        &self,
        request: Request<v1::TakeSavepointRequest>,
    ) -> Reply<v1::TakeSavepointResponse> {
        self.relay(request, Call::TakeSavepoint).await
    }

    async fn suspend_job(
        &self,
        request: Request<v1::SuspendJobRequest>,
    ) -> Reply<v1::SuspendJobResponse> {
        self.relay(request, Call::SuspendJob).await
    }

    async fn resume_job(
        &self,
        request: Request<v1::ResumeJobRequest>,
    ) -> Reply<v1::ResumeJobResponse> {
        self.relay(request, Call::ResumeJob).await
    }

    async fn list_jobs(
        &self,
        request: Request<v1::ListJobsRequest>,
    ) -> Reply<v1::ListJobsResponse> {
        let detail = if request.get_ref().brief {
            Detail::Brief
        } else {
            Detail::Listed
        };
        let mut page: v1::ListJobsResponse =
            self.relay(request, Call::ListJobs).await?.into_inner();
        self.assess(&mut page.jobs, detail, &mut page.warnings)
            .await;
        Ok(Response::new(page))
    }

    async fn get_job(&self, request: Request<v1::GetJobRequest>) -> Reply<v1::GetJobResponse> {
        let mut found: v1::GetJobResponse = self.relay(request, Call::GetJob).await?.into_inner();
        self.assess(
            found.job.as_mut_slice(),
            Detail::Vertices,
            &mut found.warnings,
        )
        .await;
        Ok(Response::new(found))
    }

    async fn get_history(
        &self,
        request: Request<v1::GetHistoryRequest>,
    ) -> Reply<v1::GetHistoryResponse> {
        self.relay(request, Call::GetHistory).await
    }

    async fn get_series(
        &self,
        request: Request<v1::GetSeriesRequest>,
    ) -> Reply<v1::GetSeriesResponse> {
        let span = request.get_ref().span;
        let request = request.map(|request| v1::GetJobRequest { job: request.job });
        let found: v1::GetJobResponse = self.relay(request, Call::GetJob).await?.into_inner();
        let job = found.job.unwrap_or_default();
        let call = planner_request::Call::GetSeries(v1::GetSeriesRequest {
            job: job.id.clone(),
            span,
        });
        Ok(Response::new(v1::GetSeriesResponse {
            job: Some(job),
            ..self.ask_planner(call).await?
        }))
    }

    async fn list_incidents(
        &self,
        request: Request<v1::ListIncidentsRequest>,
    ) -> Reply<v1::ListIncidentsResponse> {
        self.relay(request, Call::ListIncidents).await
    }

    async fn close_incident(
        &self,
        request: Request<v1::CloseIncidentRequest>,
    ) -> Reply<v1::CloseIncidentResponse> {
        self.relay(request, Call::CloseIncident).await
    }

    async fn pause(&self, request: Request<v1::PauseRequest>) -> Reply<v1::PauseResponse> {
        self.relay(request, Call::Pause).await
    }

    async fn unpause(&self, request: Request<v1::UnpauseRequest>) -> Reply<v1::UnpauseResponse> {
        self.relay(request, Call::Unpause).await
    }

    async fn watch_events(
        &self,
        request: Request<v1::WatchEventsRequest>,
    ) -> Reply<Self::WatchEventsStream> {
        let v1::WatchEventsRequest { job, last, follow } = request.into_inner();
        let job = if job.is_empty() {
            None
        } else {
            let found: Response<v1::GetJobResponse> = self
                .relay(Request::new(v1::GetJobRequest { job }), Call::GetJob)
                .await?;
            found.into_inner().job.map(|job| JobId::from(job.id))
        };
        let unavailable = |error: anyhow::Error| Status::unavailable(format!("{error:#}"));
        let events = self
            .bus
            .events(job.as_ref(), last.unwrap_or(DEFAULT_PAST_EVENTS).into())
            .await
            .map_err(unavailable)?;
        let responses = stream::try_unfold(events, move |mut events| async move {
            let event = events.next(follow).await.map_err(unavailable)?;
            Ok(event.map(|event| (v1::WatchEventsResponse { event: Some(event) }, events)))
        });
        Ok(Response::new(responses.boxed()))
    }

    async fn set_mode(&self, request: Request<v1::SetModeRequest>) -> Reply<v1::SetModeResponse> {
        let dry_run = request.get_ref().dry_run;
        let mut set: Response<v1::SetModeResponse> = self.relay(request, Call::SetMode).await?;
        if dry_run {
            self.assess(
                set.get_mut().job.as_mut_slice(),
                Detail::Vertices,
                &mut Vec::new(),
            )
            .await;
        }
        Ok(set)
    }

    async fn rescale_job(
        &self,
        request: Request<v1::RescaleJobRequest>,
    ) -> Reply<v1::RescaleJobResponse> {
        self.relay(request, Call::RescaleJob).await
    }

    async fn restart_job(
        &self,
        request: Request<v1::RestartJobRequest>,
    ) -> Reply<v1::RestartJobResponse> {
        self.relay(request, Call::RestartJob).await
    }

    async fn cancel_job(
        &self,
        request: Request<v1::CancelJobRequest>,
    ) -> Reply<v1::CancelJobResponse> {
        self.relay(request, Call::CancelJob).await
    }

    async fn list_workers(
        &self,
        request: Request<v1::ListWorkersRequest>,
    ) -> Reply<v1::ListWorkersResponse> {
        self.relay(request, Call::ListWorkers).await
    }

    async fn reload_config(
        &self,
        request: Request<v1::ReloadConfigRequest>,
    ) -> Reply<v1::ReloadConfigResponse> {
        self.relay(request, Call::ReloadConfig).await
    }

    async fn list_clusters(
        &self,
        request: Request<v1::ListClustersRequest>,
    ) -> Reply<v1::ListClustersResponse> {
        self.relay(request, Call::ListClusters).await
    }

    async fn add_cluster(
        &self,
        request: Request<v1::AddClusterRequest>,
    ) -> Reply<v1::AddClusterResponse> {
        self.relay(request, Call::AddCluster).await
    }

    async fn remove_cluster(
        &self,
        request: Request<v1::RemoveClusterRequest>,
    ) -> Reply<v1::RemoveClusterResponse> {
        self.relay(request, Call::RemoveCluster).await
    }

    async fn get_config(
        &self,
        request: Request<v1::GetConfigRequest>,
    ) -> Reply<v1::GetConfigResponse> {
        self.relay(request, Call::GetConfig).await
    }

    async fn set_config(
        &self,
        request: Request<v1::SetConfigRequest>,
    ) -> Reply<v1::SetConfigResponse> {
        self.relay(request, Call::SetConfig).await
    }
}
