//! `weir explain`: how a job stands, what Weir would do about it, and why.

use weir_proto::v1;

use super::wording::{self, or_unknown, text};
use super::{Api, JobArg, json};
use crate::output::{self, Format};

pub(crate) async fn run(api: &mut Api, args: JobArg) -> anyhow::Result<()> {
    let found = api
        .control
        .get_job(v1::GetJobRequest { job: args.job })
        .await?
        .into_inner();
    output::warn(&found.warnings);
    if api.format == Format::Json {
        return json::print(&found);
    }
    let job = found.job.unwrap_or_default();
    output::table(
        ["", ""],
        summary(&job)
            .into_iter()
            .map(|(label, value)| [label.to_owned(), value]),
    )?;
    match job
        .assessment
        .as_ref()
        .filter(|assessment| !assessment.vertices.is_empty())
    {
        Some(assessment) => {
            measured(&assessment.vertices).and_then(|()| super::workers::tasks(&job))
        }
        None if job.worker_job.is_some() => super::workers::tasks(&job),
        None if job.vertices.is_empty() => Ok(()),
        None => {
            output::line("")?;
            let rows = job
                .vertices
                .iter()
                .map(|vertex| [vertex.name.clone(), vertex.parallelism.to_string()]);
            output::table(["VERTEX", "PARALLELISM"], rows)
        }
    }
}

fn summary(job: &v1::Job) -> Vec<(&'static str, String)> {
    let mut lines = vec![
        (
            "Job",
            format!(
                "{} ({}, {})",
                job.id,
                wording::origin(job),
                wording::mode(job)
            ),
        ),
        (
            "State",
            format!(
                "{} for {}: {}",
                wording::state(job.state()),
                wording::ago(job.since),
                text(job.reason.as_ref())
            ),
        ),
        match &job.worker_job {
            Some(worker_job) => ("Regions", super::workers::summary(worker_job)),
            None => ("Flink job", job.flink_job_id.clone()),
        },
    ];
    if let Some(incident) = &job.incident {
        let (kind, what) = (
            super::incidents::kind(incident),
            text(incident.what.as_ref()),
        );
        lines.push(("Incident", format!("{} ({kind}): {what}", incident.id)));
    }
    lines.extend(
        job.pause
            .as_ref()
            .map(|it| ("Paused", super::pauses::paused(it))),
    );
    if let Some(assessment) = &job.assessment {
        lines.push((
            "Size",
            format!(
                "{} (as of {} ago)",
                text(assessment.reason.as_ref()),
                wording::ago(assessment.time)
            ),
        ));
        if assessment.slots_wanted > 0 {
            lines.push((
                "Wanted",
                format!(
                    "{}: {} more, for {} more slots",
                    if job.worker_job.is_some() {
                        "Workers"
                    } else {
                        "TaskManagers"
                    },
                    assessment.taskmanagers_wanted,
                    assessment.slots_wanted
                ),
            ));
        }
        lines.push(("Lag", wording::lag(job)));
    }
    let can = |blocker: Option<&v1::Reason>| {
        blocker.map_or_else(
            || "yes".to_owned(),
            |blocker| format!("no: {}", blocker.text),
        )
    };
    if job.has_run() {
        lines.push(("Can rescale", can(job.cannot_rescale.as_ref())));
        lines.push(("Can recover", can(job.cannot_recover.as_ref())));
    }
    if let Some(restarts) = &job.restarts {
        lines.push(("Restarts", text(restarts.applies.as_ref()).to_owned()));
        if restarts.attempts > 0 {
            let next = restarts
                .next_attempt_time
                .map(|next| format!("; the last starts at {}", wording::time(Some(next))));
            lines.push((
                "Attempts",
                format!("{}{}", restarts.attempts, next.unwrap_or_default()),
            ));
        }
    }
    lines.push((
        "Restore point",
        job.restore_point
            .clone()
            .unwrap_or_else(|| "none".to_owned()),
    ));
    if let Some(savepoint) = job.savepoints.last() {
        lines.push((
            "Last savepoint",
            format!("{} ({})", savepoint.path, wording::time(savepoint.time)),
        ));
    }
    if let Some(operation) = job.operations.last() {
        lines.push(("Last operation", wording::operation(operation)));
    }
    lines
}

fn measured(vertices: &[v1::VertexAssessment]) -> anyhow::Result<()> {
    let share =
        |share: Option<f64>| or_unknown(share.map(|share| format!("{:.0}%", share * 100.0)));
    let rate = |rate: Option<f64>| or_unknown(rate.map(|rate| format!("{rate:.0}/s")));
    let row = |vertex: &v1::VertexAssessment| {
        [
            vertex.name.clone(),
            vertex.parallelism.to_string(),
            vertex.wanted.to_string(),
            share(vertex.busy),
            share(vertex.backpressured),
            share(vertex.idle),
            rate(vertex.demand),
            rate(vertex.capacity),
            or_unknown(vertex.pending_records),
        ]
    };
    output::line("")?;
    let header = [
        "VERTEX",
        "NOW",
        "WANTED",
        "BUSY",
        "BACKPRESSURED",
        "IDLE",
        "DEMAND",
        "CAPACITY",
        "BACKLOG",
    ];
    output::table(header, vertices.iter().map(row))?;
    output::line("")?;
    output::table(
        ["", ""],
        vertices.iter().map(|vertex| {
            [
                vertex.name.clone(),
                text(vertex.finding.as_ref()).to_owned(),
            ]
        }),
    )
}
