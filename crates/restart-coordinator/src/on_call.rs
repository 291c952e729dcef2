//! The control API's calls about incidents and pauses, and the desk's upkeep.

use prost::Message;
use weir_core::config::Labels;
use weir_core::coordination::{CommandError, Fleet, WorkerJobs};
use weir_core::id::JobId;
use weir_core::incidents::Scope;
use weir_core::time::Time;
use weir_proto::v1;
use weir_proto::v1::scope::Extent;

use crate::api::{PAGE_BYTES, Refusal};

fn resolve(wanted: &str, fleet: &Fleet, workers: &WorkerJobs) -> Result<JobId, CommandError> {
    workers
        .resolve(wanted, fleet)?
        .map_or_else(|| fleet.resolve(wanted), Ok)
}

pub(crate) fn labels(job: Option<&JobId>, fleet: &Fleet, workers: &WorkerJobs) -> Labels {
    match job.and_then(|job| workers.settings(job).ok()) {
        Some(settings) => settings.health.labels,
        None => fleet.labels(job),
    }
}

/// Lets time pass for incidents and alerts.
pub(crate) fn review(fleet: &mut Fleet, workers: &WorkerJobs, now: Time) {
    fleet.review(now);
    let mut desk = std::mem::take(fleet.desk_mut());
    let cycle = fleet.config().poll_interval;
    desk.update_alerts(|scope| labels(scope.job(), fleet, workers), cycle, now);
    *fleet.desk_mut() = desk;
}

/// The jobs in a scope.
pub(crate) fn jobs_in(scope: &Scope, fleet: &Fleet, workers: &WorkerJobs) -> Vec<JobId> {
    if let Scope::Job(job) = scope {
        return vec![job.clone()];
    }
    let all = fleet
        .jobs_after("")
        .map(|job| job.id())
        .chain(workers.ids_after(""));
    let within = |job: &&JobId| scope.cluster().is_none_or(|it| it == job.cluster());
    all.filter(within).cloned().collect()
}

pub(crate) fn list(
    request: &v1::ListIncidentsRequest,
    fleet: &Fleet,
    workers: &WorkerJobs,
) -> Result<Vec<u8>, Refusal> {
    let job = Some(&request.job).filter(|job| !job.is_empty());
    let job = job.map(|job| resolve(job, fleet, workers)).transpose()?;
    let (mut page, mut bytes) = (v1::ListIncidentsResponse::default(), 0);
    for listed in fleet.desk().list(job.as_ref()) {
        let place = format!(
            "{:020}{}",
            listed.incident.began.as_millis(),
            listed.incident.id
        );
        let shown_before = !request.page_token.is_empty() && place > request.page_token;
        if shown_before || (request.open_only && !listed.incident.is_open()) {
            continue;
        }
        if bytes > PAGE_BYTES {
            page.next_page_token = place;
            break;
        }
        let incident = v1::Incident::from(&listed);
        bytes += incident.encoded_len();
        page.incidents.push(incident);
    }
    Ok(page.encode_to_vec())
}

pub(crate) fn close(id: &str, fleet: &mut Fleet, now: Time) -> Result<Vec<u8>, Refusal> {
    let unknown = || {
        Refusal(tonic::Status::not_found(format!(
            "no incident has the id `{id}`; `weir incidents` lists them"
        )))
    };
    let incident = Some(fleet.desk_mut().close(id, now).ok_or_else(unknown)?.into());
    Ok(v1::CloseIncidentResponse { incident }.encode_to_vec())
}

pub(crate) fn pause(
    request: v1::PauseRequest,
    fleet: &mut Fleet,
    workers: &WorkerJobs,
    now: Time,
) -> Result<Vec<u8>, Refusal> {
    let scope = scope(request.scope, fleet, workers)?;
    tracing::info!(scope = scope.to_string(), "paused");
    fleet.desk_mut().pause(scope, &request.note, now);
    let pauses = fleet.desk().pauses().map(Into::into).collect();
    Ok(v1::PauseResponse { pauses }.encode_to_vec())
}

pub(crate) fn unpause(
    request: v1::UnpauseRequest,
    fleet: &mut Fleet,
    workers: &WorkerJobs,
) -> Result<Vec<u8>, Refusal> {
    let scope = scope(request.scope, fleet, workers)?;
    if fleet.desk_mut().unpause(&scope) {
        tracing::info!(scope = scope.to_string(), "unpaused");
    }
    let pauses = fleet.desk().pauses().map(Into::into).collect();
    Ok(v1::UnpauseResponse { pauses }.encode_to_vec())
}

fn scope(
    scope: Option<v1::Scope>,
    fleet: &Fleet,
    workers: &WorkerJobs,
) -> Result<Scope, CommandError> {
    match scope.and_then(|scope| scope.extent) {
        Some(Extent::Job(job)) => resolve(&job, fleet, workers).map(Scope::Job),
        Some(Extent::Cluster(name)) => fleet
            .cluster_scope(&name)
            .ok_or_else(|| CommandError::Invalid(format!("no cluster is called `{name}`"))),
        Some(Extent::Everything(true)) => Ok(Scope::Everything),
        _ => Err(CommandError::Invalid(
            "`scope` must name a job, a cluster or everything".to_owned(),
        )),
    }
}
