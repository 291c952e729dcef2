//! The control API's calls that are about worker jobs or workers.

use prost::Message;
use tonic::Status;
use weir_chassis::events;
use weir_core::coordination::{Fleet, Moment, WorkerJobs};
use weir_core::id::JobId;
use weir_core::time::Time;
use weir_proto::v1::coordinator_request::Call;
use weir_proto::v1::job_spec::Runtime;
use weir_proto::wire::required;
use weir_proto::{start_from, v1};

use crate::api::{Refusal, config_response, consent, rescale_of, strategy_keys, texts};
use crate::operations::{STARTS, awaited};

/// With the longest names, a page fits into one NATS message.
const PAGE_WORKERS: usize = 1000;

/// Who answers a call.
pub(crate) enum Addressee {
    Flink,
    Workers,
    WorkerJob(JobId),
}

pub(crate) fn addressee(
    call: &Call,
    fleet: &Fleet,
    jobs: &WorkerJobs,
) -> Result<Addressee, Refusal> {
    let wanted = match call {
        Call::SubmitJob(v1::SubmitJobRequest {
            spec:
                Some(v1::JobSpec {
                    runtime: Some(Runtime::Workers(_)),
                    ..
                }),
            ..
        }) => return Ok(Addressee::Workers),
        Call::GetJob(request) => &request.job,
        Call::GetHistory(request) => &request.job,
        Call::SetMode(request) => &request.job,
        Call::RescaleJob(request) => &request.job,
        Call::RestartJob(request) => &request.job,
        Call::CancelJob(request) => &request.job,
        Call::AdoptJob(request) => &request.job,
        Call::TakeSavepoint(request) => &request.job,
        Call::SuspendJob(request) => &request.job,
        Call::ResumeJob(request) => &request.job,
        Call::GetConfig(request) => &request.job,
        Call::SetConfig(request) => &request.job,
        _ => return Ok(Addressee::Flink),
    };
    Ok(jobs
        .resolve(wanted, fleet)?
        .map_or(Addressee::Flink, Addressee::WorkerJob))
}

/// A worker job as clients see it.
pub(crate) fn shown(jobs: &WorkerJobs, id: &JobId, with_tasks: bool, now: Time) -> Option<v1::Job> {
    let fleet = jobs.fleet();
    Some(v1::Job {
        flink_job_id: String::new(),
        worker_job: Some(v1::WorkerJob::new(
            fleet.job(id)?,
            with_tasks.then(|| fleet.pool()),
        )),
        ..jobs.status_at(id, now)?.into()
    })
}

fn unexpected() -> Refusal {
    Refusal(Status::unimplemented("that call is not for worker jobs"))
}

pub(crate) fn dispatch(jobs: &mut WorkerJobs, call: Call, at: &Moment) -> Result<Vec<u8>, Refusal> {
    Ok(match call {
        Call::SubmitJob(request) => {
            let spec = required(request.spec, "spec")?.try_into()?;
            let (id, warnings) = jobs.submit(spec, &start_from(request.start_from)?, at)?;
            let job = shown(jobs, &id, false, at.now);
            v1::SubmitJobResponse {
                operation: awaited(job.as_ref(), STARTS),
                job,
                warnings: texts(&warnings),
            }
            .encode_to_vec()
        }
        Call::ListWorkers(request) => {
            list_workers(jobs, &request.page_token, at.now).encode_to_vec()
        }
        _ => return Err(unexpected()),
    })
}

pub(crate) fn dispatch_to(
    jobs: &mut WorkerJobs,
    id: &JobId,
    call: Call,
    at: &Moment,
) -> Result<Vec<u8>, Refusal> {
    let job = |jobs: &WorkerJobs| shown(jobs, id, false, at.now);
    Ok(match call {
        Call::GetJob(_) => v1::GetJobResponse {
            job: shown(jobs, id, true, at.now),
            ..Default::default()
        }
        .encode_to_vec(),
        Call::GetHistory(_) => {
            let events = jobs
                .history(id)
                .map(|entry| events::of_entry(id, &entry))
                .collect();
            v1::GetHistoryResponse { events }.encode_to_vec()
        }
        Call::SetMode(request) if request.dry_run => {
            let job = job(jobs).map(|job| v1::Job {
                mode: request.mode,
                cannot_rescale: job.cannot_rescale.filter(|why| why.code != "only_advised"),
                ..job
            });
            v1::SetModeResponse { job }.encode_to_vec()
        }
        Call::SetMode(request) => {
            jobs.set_mode(id, request.mode().try_into()?, at)?;
            v1::SetModeResponse { job: job(jobs) }.encode_to_vec()
        }
        Call::RescaleJob(request) => {
            let (size, consent) = rescale_of(request);
            jobs.rescale(id, &size, consent, at)?;
            v1::RescaleJobResponse { job: job(jobs) }.encode_to_vec()
        }
        Call::RestartJob(request) => {
            jobs.restart(
                id,
                &start_from(request.start_from)?,
                consent(request.force, false),
                at,
            )?;
            v1::RestartJobResponse { job: job(jobs) }.encode_to_vec()
        }
        Call::CancelJob(request) => {
            jobs.cancel(id, consent(request.force, request.discard_state), at)?;
            v1::CancelJobResponse { job: job(jobs) }.encode_to_vec()
        }
        Call::SuspendJob(request) if request.folder.is_none() => {
            jobs.suspend(id, consent(request.force, false), at)?;
            let job = job(jobs);
            let operation = awaited(job.as_ref(), &[v1::OperationKind::Suspend]);
            v1::SuspendJobResponse { job, operation }.encode_to_vec()
        }
        Call::ResumeJob(_) => {
            jobs.resume(id, at)?;
            let job = job(jobs);
            let operation = awaited(job.as_ref(), STARTS);
            v1::ResumeJobResponse { job, operation }.encode_to_vec()
        }
        Call::SuspendJob(_) | Call::TakeSavepoint(_) => {
            let why = "a worker job has no savepoints: Weir holds its checkpoints itself";
            return Err(Refusal(Status::failed_precondition(why)));
        }
        Call::GetConfig(_) => config_response(id, &jobs.settings(id)?).encode_to_vec(),
        Call::SetConfig(mut request) => {
            let new_strategy = strategy_keys(&mut request)?;
            let warnings = jobs.set_config(id, &request.set, &request.unset, new_strategy, at)?;
            v1::SetConfigResponse {
                job: job(jobs),
                warnings: texts(&warnings),
            }
            .encode_to_vec()
        }
        _ => return Err(unexpected()),
    })
}

fn list_workers(jobs: &WorkerJobs, after: &str, now: Time) -> v1::ListWorkersResponse {
    let mut rest = jobs
        .fleet()
        .pool()
        .members()
        .skip_while(|(key, ..)| *key.to_string() <= *after);
    let page: Vec<_> = rest.by_ref().take(PAGE_WORKERS).collect();
    let last = page.last().filter(|_| rest.next().is_some());
    v1::ListWorkersResponse {
        warnings: jobs.silence(now).into_iter().map(|why| why.text).collect(),
        next_page_token: last.map(|(key, ..)| key.to_string()).unwrap_or_default(),
        workers: page
            .iter()
            .map(|(_, member, tasks)| v1::Worker::new(member, *tasks))
            .collect(),
    }
}
