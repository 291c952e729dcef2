//! The control API's calls, as commands to the fleet.

use std::collections::BTreeSet;

use prost::Message;
use tonic::Status;
use weir_chassis::events;
use weir_core::config::{JobConfig, Warning};
use weir_core::coordination::{
    CommandError, Consent, Fleet, JobSpec, Moment, RescaleRequest, WorkerJobs,
};
use weir_core::id::JobId;
use weir_core::time::Time;
use weir_proto::v1::coordinator_request::Call;
use weir_proto::wire::required;
use weir_proto::{Invalid, start_from, v1};

use crate::on_call;
use crate::operations::{self, STARTS, awaited};
use crate::worker_api::{self, Addressee};

/// A page of jobs, and the planner's answer about them, must each fit into one NATS message.
const PAGE_JOBS: usize = 250;
pub(crate) const PAGE_BYTES: usize = 256 << 10;

/// A refusal on its way to the caller.
pub(crate) struct Refusal(pub(crate) Status);

impl From<Invalid> for Refusal {
    fn from(error: Invalid) -> Self {
        Self(Status::invalid_argument(error.0))
    }
}

impl From<CommandError> for Refusal {
    fn from(error: CommandError) -> Self {
        let message = error.to_string();
        Self(match error {
            CommandError::NoSuchJob(_) => Status::not_found(message),
            CommandError::Invalid(_) => Status::invalid_argument(message),
            CommandError::Refused(_) => Status::failed_precondition(message),
        })
    }
}

/// The jar that a well-formed submission or adoption needs.
pub(crate) fn jar_of(request: &v1::CoordinatorRequest) -> Option<String> {
    let spec = match request.call.as_ref()? {
        Call::SubmitJob(submit) => &submit.spec,
        Call::AdoptJob(adopt) => &adopt.spec,
        _ => return None,
    };
    Some(JobSpec::try_from(spec.clone()?).ok()?.flink.jar_sha256)
}

/// Returns the encoded response.
pub(crate) fn answer(
    fleet: &mut Fleet,
    workers: &mut WorkerJobs,
    request: v1::CoordinatorRequest,
    at: &Moment,
) -> Result<Vec<u8>, Status> {
    let call = request.call.ok_or_else(|| {
        Status::unimplemented("the restart-coordinator is older than the gateway")
    })?;
    let answered =
        worker_api::addressee(&call, fleet, workers).and_then(|addressee| match addressee {
            Addressee::Flink => dispatch(fleet, workers, call, at),
            Addressee::Workers => worker_api::dispatch(workers, call, at),
            Addressee::WorkerJob(id) => worker_api::dispatch_to(workers, &id, call, at),
        });
    answered.map_err(|refusal| refusal.0)
}

fn dispatch(
    fleet: &mut Fleet,
    workers: &mut WorkerJobs,
    call: Call,
    at: &Moment,
) -> Result<Vec<u8>, Refusal> {
    Ok(match call {
        Call::SubmitJob(request) => {
            let spec = required(request.spec, "spec")?.try_into()?;
            let (id, warnings) = fleet.submit(spec, &start_from(request.start_from)?, at)?;
            let job = job(fleet, &id, at);
            v1::SubmitJobResponse {
                operation: awaited(job.as_ref(), STARTS),
                job,
                warnings: texts(&warnings),
            }
            .encode_to_vec()
        }
        Call::AdoptJob(request) => operations::adopt(fleet, request, at)?.encode_to_vec(),
        Call::TakeSavepoint(request) => operations::savepoint(fleet, &request, at)?.encode_to_vec(),
        Call::SuspendJob(request) => operations::suspend(fleet, &request, at)?.encode_to_vec(),
        Call::ResumeJob(request) => operations::resume(fleet, &request, at)?.encode_to_vec(),
        Call::ListJobs(request) => list(fleet, workers, &request, at.now).encode_to_vec(),
        Call::ReloadConfig(_)
        | Call::ListClusters(_)
        | Call::AddCluster(_)
        | Call::RemoveCluster(_) => {
            return Err(Refusal(Status::internal("that call is not about jobs")));
        }
        Call::ListIncidents(request) => on_call::list(&request, fleet, workers)?,
        Call::CloseIncident(request) => on_call::close(&request.id, fleet, at.now)?,
        Call::Pause(request) => on_call::pause(request, fleet, workers, at.now)?,
        Call::Unpause(request) => on_call::unpause(request, fleet, workers)?,
        Call::ListWorkers(_) => worker_api::dispatch(workers, call, at)?,
        Call::GetJob(request) => v1::GetJobResponse {
            job: job(fleet, &fleet.resolve(&request.job)?, at),
            warnings: Vec::new(),
        }
        .encode_to_vec(),
        Call::GetHistory(request) => {
            let id = fleet.resolve(&request.job)?;
            let entries = fleet.job(&id).into_iter().flat_map(|job| job.history());
            v1::GetHistoryResponse {
                events: entries.map(|entry| events::of_entry(&id, &entry)).collect(),
            }
            .encode_to_vec()
        }
        Call::SetMode(request) => {
            let id = fleet.resolve(&request.job)?;
            let mode = request.mode().try_into()?;
            if !request.dry_run {
                fleet.set_mode(&id, mode, at)?;
            }
            v1::SetModeResponse {
                job: fleet.status_in(&id, mode, at.now).map(Into::into),
            }
            .encode_to_vec()
        }
        Call::RescaleJob(request) => {
            let id = fleet.resolve(&request.job)?;
            let (size, consent) = rescale_of(request);
            fleet.rescale(&id, &size, consent, at)?;
            v1::RescaleJobResponse {
                job: job(fleet, &id, at),
            }
            .encode_to_vec()
        }
        Call::RestartJob(request) => {
            let id = fleet.resolve(&request.job)?;
            let consent = consent(request.force, false);
            fleet.restart(&id, &start_from(request.start_from)?, consent, at)?;
            v1::RestartJobResponse {
                job: job(fleet, &id, at),
            }
            .encode_to_vec()
        }
        Call::CancelJob(request) => {
            let id = fleet.resolve(&request.job)?;
            fleet.cancel(&id, consent(request.force, request.discard_state), at)?;
            v1::CancelJobResponse {
                job: job(fleet, &id, at),
            }
            .encode_to_vec()
        }
        Call::GetConfig(request) => {
            let id = fleet.resolve(&request.job)?;
            config_response(&id, &fleet.settings(&id)?).encode_to_vec()
        }
        Call::SetConfig(mut request) => {
            let id = fleet.resolve(&request.job)?;
            let new_strategy = strategy_keys(&mut request)?;
            let warnings = fleet.set_config(&id, &request.set, &request.unset, new_strategy, at)?;
            v1::SetConfigResponse {
                job: job(fleet, &id, at),
                warnings: texts(&warnings),
            }
            .encode_to_vec()
        }
    })
}

fn list(
    fleet: &Fleet,
    workers: &WorkerJobs,
    request: &v1::ListJobsRequest,
    now: Time,
) -> v1::ListJobsResponse {
    let after = request.page_token.as_str();
    let mut page = v1::ListJobsResponse::default();
    if after.is_empty() {
        page.warnings = fleet
            .silences(now)
            .map(|silence| silence.to_string())
            .collect();
    }
    let mut bytes = 0;
    let on_flink = fleet
        .jobs_after(after)
        .map(|job| job.id())
        .take(PAGE_JOBS + 1);
    let ids: BTreeSet<_> = on_flink
        .chain(workers.ids_after(after).take(PAGE_JOBS + 1))
        .collect();
    let shown = |id| match (worker_api::shown(workers, id, false, now), request.brief) {
        (Some(job), true) => Some(job.abridged()),
        (Some(job), false) => Some(job),
        (None, true) => fleet.status_at(id, now).map(v1::Job::brief),
        (None, false) => fleet.status_at(id, now).map(v1::Job::from),
    };
    for job in ids.into_iter().filter_map(shown) {
        bytes += job.encoded_len();
        if let Some(last) = page
            .jobs
            .last()
            .filter(|_| page.jobs.len() == PAGE_JOBS || bytes > PAGE_BYTES)
        {
            page.next_page_token = last.id.clone();
            break;
        }
        page.jobs.push(job);
    }
    page
}

pub(crate) fn job(fleet: &Fleet, id: &JobId, at: &Moment) -> Option<v1::Job> {
    fleet.status_at(id, at.now).map(v1::Job::from)
}

pub(crate) fn consent(force: bool, discard_state: bool) -> Consent {
    Consent {
        force,
        discard_state,
    }
}

pub(crate) fn rescale_of(request: v1::RescaleJobRequest) -> (RescaleRequest, Consent) {
    let size = RescaleRequest {
        vertices: request.parallelism,
        all: request.all,
    };
    (size, consent(request.force, request.discard_state))
}

pub(crate) fn texts(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(ToString::to_string).collect()
}

pub(crate) fn config_response(id: &JobId, config: &JobConfig) -> v1::GetConfigResponse {
    let settings = config.entries().into_iter().map(|entry| v1::Setting {
        source: entry.origin.to_string(),
        key: entry.key,
        value: entry.value,
    });
    v1::GetConfigResponse {
        job: id.to_string(),
        settings: settings.collect(),
        warnings: texts(config.warnings()),
    }
}

/// Adds the keys of the request's typed restart strategy to `set`, and returns whether it has one.
pub(crate) fn strategy_keys(request: &mut v1::SetConfigRequest) -> Result<bool, Invalid> {
    let Some(strategy) = &request.restart_strategy else {
        return Ok(false);
    };
    request.set.extend(strategy.to_keys()?);
    Ok(true)
}
