//! `weir workers`, and what other commands show of a worker job.

use std::path::Path;

use anyhow::Context;
use weir_core::workers::Spec;
use weir_proto::v1;

use super::wording::{self, last_word, or_unknown};
use super::{Api, json};
use crate::output::{self, Format};

/// A larger job shows only this many tasks, those that are not running or finished first.
const TASKS_SHOWN: usize = 40;

pub(crate) async fn list(api: &mut Api) -> anyhow::Result<()> {
    let mut all = v1::ListWorkersResponse::default();
    loop {
        let request = v1::ListWorkersRequest {
            page_token: all.next_page_token,
        };
        let page = api.control.list_workers(request).await?.into_inner();
        all.workers.extend(page.workers);
        all.warnings = page.warnings;
        all.next_page_token = page.next_page_token;
        if all.next_page_token.is_empty() {
            break;
        }
    }
    all.workers
        .sort_by_cached_key(|worker| (worker.name.clone(), weir_proto::wire::time(worker.since)));
    output::warn(&all.warnings);
    if api.format == Format::Json {
        return json::print(&all);
    }
    if all.workers.is_empty() {
        return output::line("No workers. Start one with `weir worker --slots N`.");
    }
    let row = |worker: &v1::Worker| {
        [
            worker.name.clone(),
            last_word(worker.state().as_str_name()),
            wording::ago(worker.since).to_string(),
            worker.slots.to_string(),
            worker.tasks.to_string(),
            wording::text(worker.reason.as_ref()).to_owned(),
        ]
    };
    output::table(
        ["WORKER", "STATE", "FOR", "SLOTS", "TASKS", "WHY"],
        all.workers.iter().map(row),
    )
}

/// A task runs in the job file's folder, or in one relative to it.
pub(super) fn spec(mut spec: Spec, job_file: &Path) -> anyhow::Result<v1::WorkerJobSpec> {
    let job_file = std::path::absolute(job_file)?;
    let folder = job_file.parent().unwrap_or(&job_file);
    for vertex in &mut spec.vertices {
        let directory: std::path::PathBuf = folder.join(&vertex.directory).components().collect();
        let text = directory
            .to_str()
            .with_context(|| format!("{} is not UTF-8", directory.display()))?;
        vertex.directory = text.to_owned();
    }
    Ok(spec.into())
}

pub(super) fn summary(job: &v1::WorkerJob) -> String {
    let mode = if job.batch { "batch" } else { "streaming" };
    let failover = if job.full_failover { "full" } else { "region" };
    format!("{} ({mode}, {failover} failover)", job.regions)
}

pub(super) fn tasks(job: &v1::Job) -> anyhow::Result<()> {
    let Some(worker_job) = &job.worker_job else {
        return Ok(());
    };
    let mut tasks: Vec<_> = worker_job.tasks.iter().collect();
    if tasks.len() > TASKS_SHOWN {
        tasks.sort_by_key(|task| {
            matches!(
                task.phase(),
                v1::TaskPhase::Running | v1::TaskPhase::Finished
            )
        });
        tasks.truncate(TASKS_SHOWN);
    }
    let row = |task: &&v1::TaskStatus| {
        [
            format!("{}:{}", task.vertex, task.subtask),
            task.region.to_string(),
            last_word(task.phase().as_str_name()),
            or_unknown(Some(task.attempt).filter(|attempt| *attempt > 0)),
            or_unknown(Some(&task.worker).filter(|worker| !worker.is_empty())),
            or_unknown(Some(task.checkpoint).filter(|checkpoint| *checkpoint > 0)),
        ]
    };
    output::line("")?;
    output::table(
        ["TASK", "REGION", "STATE", "ATTEMPT", "WORKER", "CHECKPOINT"],
        tasks.iter().map(row),
    )?;
    let all = job
        .vertices
        .iter()
        .map(|vertex| vertex.parallelism as usize);
    match all.sum::<usize>().saturating_sub(tasks.len()) {
        0 => Ok(()),
        more => output::line(format!("and {more} more")),
    }
}
