//! `weir jobs`.

use std::collections::BTreeSet;

use weir_proto::v1;

use super::{Api, json, wording};
use crate::output::{self, Format};

/// A job with more vertices shows only its largest.
const SIZES_SHOWN: usize = 6;

pub(crate) async fn run(api: &mut Api) -> anyhow::Result<()> {
    let mut all = v1::ListJobsResponse::default();
    loop {
        let request = v1::ListJobsRequest {
            page_token: all.next_page_token,
            brief: api.format == Format::Table,
        };
        let page = api.control.list_jobs(request).await?.into_inner();
        all.jobs.extend(page.jobs);
        all.warnings.extend(page.warnings);
        all.next_page_token = page.next_page_token;
        if all.next_page_token.is_empty() {
            break;
        }
    }
    all.warnings.dedup();
    output::warn(&all.warnings);
    if api.format == Format::Json {
        return json::print_jobs(&all);
    }
    if all.jobs.is_empty() {
        return output::line(
            "No jobs. Start one with `weir submit FILE`, or run one on a cluster that Weir watches.",
        );
    }
    output::table(
        [
            "JOB",
            "CLUSTER",
            "STATE",
            "MODE",
            "PARALLELISM",
            "SLOTS",
            "LAG",
            "POLICY",
            "CAN SCALE",
            "CAN RECOVER",
            "WHY",
        ],
        all.jobs.iter().map(row),
    )?;
    // Most jobs of a fleet share a few obstacles, so each is spelt out once.
    let live = all.jobs.iter().filter(|job| job.has_run());
    let obstacles: BTreeSet<_> = live
        .flat_map(|job| job.cannot_rescale.iter().chain(&job.cannot_recover))
        .map(|blocker| [format!("{}:", in_brief(blocker)), blocker.text.clone()])
        .collect();
    if obstacles.is_empty() {
        return Ok(());
    }
    output::line("")?;
    output::table(["", ""], obstacles)
}

fn in_brief(blocker: &v1::Reason) -> String {
    blocker.code.replace('_', " ")
}

fn can(job: &v1::Job, blocker: Option<&v1::Reason>) -> String {
    match blocker {
        _ if !job.has_run() => wording::UNKNOWN.to_owned(),
        Some(blocker) => format!("no: {}", in_brief(blocker)),
        None => "yes".to_owned(),
    }
}

fn row(job: &v1::Job) -> [String; 11] {
    let sizes = job.vertices.iter().map(|vertex| vertex.parallelism);
    let parallelism = match job.vertices.len() {
        0 => wording::UNKNOWN.to_owned(),
        1..=SIZES_SHOWN => sizes
            .map(|size| size.to_string())
            .collect::<Vec<_>>()
            .join(" "),
        _ => format!("up to {}", sizes.max().unwrap_or(0)),
    };
    let scaling = job
        .assessment
        .as_ref()
        .filter(|_| job.state() == v1::JobState::Running);
    let why = scaling.map_or(job.reason.as_ref(), |assessment| assessment.reason.as_ref());
    let trouble = job
        .incident
        .as_ref()
        .filter(|_| job.state() == v1::JobState::Running);
    let why = trouble.map_or(why, |incident| incident.what.as_ref());
    [
        job.id
            .split_once('/')
            .map_or(&*job.id, |(_, name)| name)
            .to_owned(),
        job.cluster.clone(),
        match &job.incident {
            Some(it) if job.has_run() => format!(
                "{} ({})",
                wording::state(job.state()),
                super::incidents::kind(it)
            ),
            _ => wording::state(job.state()),
        },
        wording::mode(job) + job.pause.as_ref().map_or("", |_| " (paused)"),
        parallelism,
        job.slots.to_string(),
        wording::lag(job),
        wording::policy(job),
        can(job, job.cannot_rescale.as_ref()),
        can(job, job.cannot_recover.as_ref()),
        wording::text(why).to_owned(),
    ]
}
