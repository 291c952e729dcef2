//! The control API's calls, as commands to the fleet.

use prost::Message;
use tonic::Status;
use weir_core::config::Warning;
use weir_core::coordination::{CommandError, Consent, Fleet, JobSpec, Moment, RescaleRequest};
use weir_core::id::JobId;
use weir_core::time::Time;
use weir_proto::v1::coordinator_request::Call;
use weir_proto::wire::required;
use weir_proto::{Invalid, start_from, v1};

use crate::coordinator::event_of;

/// A page of jobs, and the planner's answer about them, must each fit into one NATS message.
const PAGE_JOBS: usize = 250;
const PAGE_BYTES: usize = 256 << 10;

/// A refusal on its way to the caller.
struct Refusal(Status);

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

/// The jar that a well-formed submission needs.
pub(crate) fn jar_of(request: &v1::CoordinatorRequest) -> Option<String> {
    let Some(Call::SubmitJob(submit)) = &request.call else {
        return None;
    };
    Some(
        JobSpec::try_from(submit.spec.clone()?)
            .ok()?
            .flink
            .jar_sha256,
    )
}

/// Returns the encoded response.
pub(crate) fn answer(
    fleet: &mut Fleet,
    request: v1::CoordinatorRequest,
    at: &Moment,
) -> Result<Vec<u8>, Status> {
    let call = request.call.ok_or_else(|| {
        Status::unimplemented("the restart-coordinator is older than the gateway")
    })?;
    dispatch(fleet, call, at).map_err(|refusal| refusal.0)
}

fn dispatch(fleet: &mut Fleet, call: Call, at: &Moment) -> Result<Vec<u8>, Refusal> {
    let job = |fleet: &Fleet, id: &JobId| fleet.status_at(id, at.now).map(v1::Job::from);
    Ok(match call {
        Call::SubmitJob(request) => {
            let spec = required(request.spec, "spec")?.try_into()?;
            let (id, warnings) = fleet.submit(spec, &start_from(request.start_from)?, at)?;
            v1::SubmitJobResponse {
                job: job(fleet, &id),
                warnings: texts(&warnings),
            }
            .encode_to_vec()
        }
        Call::ListJobs(request) => list(fleet, &request.page_token, at.now).encode_to_vec(),
        Call::GetJob(request) => v1::GetJobResponse {
            job: job(fleet, &fleet.resolve(&request.job)?),
            warnings: Vec::new(),
        }
        .encode_to_vec(),
        Call::GetHistory(request) => {
            let id = fleet.resolve(&request.job)?;
            let entries = fleet.job(&id).into_iter().flat_map(|job| job.history());
            v1::GetHistoryResponse {
                events: entries.map(|entry| event_of(&id, entry)).collect(),
            }
            .encode_to_vec()
        }
        Call::SetMode(request) => {
            let id = fleet.resolve(&request.job)?;
            fleet.set_mode(&id, request.mode().try_into()?, at)?;
            v1::SetModeResponse {
                job: job(fleet, &id),
            }
            .encode_to_vec()
        }
        Call::RescaleJob(request) => {
            let id = fleet.resolve(&request.job)?;
            let consent = Consent {
                force: request.force,
                discard_state: request.discard_state,
            };
            fleet.rescale(
                &id,
                &RescaleRequest {
                    vertices: request.parallelism,
                    all: request.all,
                },
                consent,
                at,
            )?;
            v1::RescaleJobResponse {
                job: job(fleet, &id),
            }
            .encode_to_vec()
        }
        Call::RestartJob(request) => {
            let id = fleet.resolve(&request.job)?;
            let consent = Consent {
                force: request.force,
                discard_state: false,
            };
            fleet.restart(&id, &start_from(request.start_from)?, consent, at)?;
            v1::RestartJobResponse {
                job: job(fleet, &id),
            }
            .encode_to_vec()
        }
        Call::CancelJob(request) => {
            let id = fleet.resolve(&request.job)?;
            fleet.cancel(
                &id,
                Consent {
                    force: request.force,
                    discard_state: request.discard_state,
                },
                at,
            )?;
            v1::CancelJobResponse {
                job: job(fleet, &id),
            }
            .encode_to_vec()
        }
        Call::GetConfig(request) => {
            let id = fleet.resolve(&request.job)?;
            let config = fleet.settings(&id)?;
            let settings = config.entries().into_iter();
            let settings = settings.map(|entry| v1::Setting {
                source: entry.origin.to_string(),
                key: entry.key,
                value: entry.value,
            });
            v1::GetConfigResponse {
                job: id.to_string(),
                settings: settings.collect(),
                warnings: texts(config.warnings()),
            }
            .encode_to_vec()
        }
        Call::SetConfig(mut request) => {
            let id = fleet.resolve(&request.job)?;
            let strategy = request
                .restart_strategy
                .map(|strategy| strategy.to_keys())
                .transpose()?;
            let new_strategy = strategy.is_some();
            request.set.extend(strategy.unwrap_or_default());
            let warnings = fleet.set_config(&id, &request.set, &request.unset, new_strategy, at)?;
            v1::SetConfigResponse {
                job: job(fleet, &id),
                warnings: texts(&warnings),
            }
            .encode_to_vec()
        }
    })
}

fn list(fleet: &Fleet, after: &str, now: Time) -> v1::ListJobsResponse {
    let mut page = v1::ListJobsResponse::default();
    if after.is_empty() {
        page.warnings = fleet
            .silences(now)
            .map(|silence| silence.to_string())
            .collect();
    }
    let mut bytes = 0;
    for status in fleet
        .jobs_after(after)
        .filter_map(|job| fleet.status_at(job.id(), now))
    {
        let job = v1::Job::from(status);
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

fn texts(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(ToString::to_string).collect()
}
