//! The control API's calls that adopt, save, suspend and resume a job.

use weir_core::coordination::{Fleet, Moment};
use weir_proto::v1;
use weir_proto::v1::OperationKind as Kind;
use weir_proto::wire::required;

use crate::api::{Refusal, consent, job, texts};

/// The operations that end with the first checkpoint of a run.
pub(crate) const STARTS: &[Kind] = &[Kind::Start, Kind::Upgrade, Kind::Resume];

/// The operation that a call has just begun or joined. 0 if there is none to wait for.
pub(crate) fn awaited(job: Option<&v1::Job>, kinds: &[Kind]) -> u64 {
    let last = job.and_then(|job| job.operations.last());
    last.filter(|last| last.outcome() == v1::Outcome::Pending && kinds.contains(&last.kind()))
        .map_or(0, |last| last.serial)
}

pub(crate) fn adopt(
    fleet: &mut Fleet,
    request: v1::AdoptJobRequest,
    at: &Moment,
) -> Result<v1::AdoptJobResponse, Refusal> {
    let spec = required(request.spec, "spec")?.try_into()?;
    let (id, warnings) = fleet.adopt(&fleet.resolve(&request.job)?, spec, at)?;
    Ok(v1::AdoptJobResponse {
        job: job(fleet, &id, at),
        warnings: texts(&warnings),
    })
}

pub(crate) fn savepoint(
    fleet: &mut Fleet,
    request: &v1::TakeSavepointRequest,
    at: &Moment,
) -> Result<v1::TakeSavepointResponse, Refusal> {
    let id = fleet.resolve(&request.job)?;
    fleet.savepoint(&id, request.folder.as_deref(), at)?;
    let job = job(fleet, &id, at);
    let operation = awaited(job.as_ref(), &[Kind::Savepoint]);
    Ok(v1::TakeSavepointResponse { job, operation })
}

pub(crate) fn suspend(
    fleet: &mut Fleet,
    request: &v1::SuspendJobRequest,
    at: &Moment,
) -> Result<v1::SuspendJobResponse, Refusal> {
    let id = fleet.resolve(&request.job)?;
    let consent = consent(request.force, false);
    fleet.suspend(&id, request.folder.as_deref(), consent, at)?;
    let job = job(fleet, &id, at);
    let operation = awaited(job.as_ref(), &[Kind::Suspend]);
    Ok(v1::SuspendJobResponse { job, operation })
}

pub(crate) fn resume(
    fleet: &mut Fleet,
    request: &v1::ResumeJobRequest,
    at: &Moment,
) -> Result<v1::ResumeJobResponse, Refusal> {
    let id = fleet.resolve(&request.job)?;
    fleet.resume(&id, at)?;
    let job = job(fleet, &id, at);
    let operation = awaited(job.as_ref(), STARTS);
    Ok(v1::ResumeJobResponse { job, operation })
}
