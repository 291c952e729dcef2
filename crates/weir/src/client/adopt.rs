//! `weir adopt` and `weir manage`: the two steps that take a job over.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::ensure;
use weir_proto::v1;

use super::{Api, JobArg, json, submit, with_api, wording};
use crate::args::Global;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct AdoptArgs {
    #[command(flatten)]
    job: JobArg,
    /// A job file with the jar and arguments that the job runs with
    file: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct ManageArgs {
    #[command(flatten)]
    job: JobArg,
    /// Only show what Weir would do
    #[arg(long)]
    dry_run: bool,
    /// At a terminal, do not ask before a job that Weir wants to resize is managed
    #[arg(long, short)]
    yes: bool,
}

pub(crate) fn adopt(args: AdoptArgs, global: &Global) -> anyhow::Result<()> {
    let file = submit::read(&args.file)?;
    with_api(global, async |api| {
        let request = v1::AdoptJobRequest {
            job: args.job.job,
            spec: Some(submit::spec(api, file, &args.file).await?),
        };
        let response = api.control.adopt_job(request).await?.into_inner();
        output::warn(&response.warnings);
        if api.format == Format::Json {
            return json::print(&response);
        }
        let job = response.job.unwrap_or_default();
        output::line(format!("{} is adopted, and was not restarted", job.id))?;
        output::line(recovery(&job))
    })
}

pub(crate) async fn manage(api: &mut Api, args: ManageArgs) -> anyhow::Result<()> {
    let request = |job: &str, dry_run| v1::SetModeRequest {
        job: job.to_owned(),
        mode: v1::Mode::Managed.into(),
        dry_run,
    };
    if api.format == Format::Json {
        let request = request(&args.job.job, args.dry_run);
        return json::print(&api.control.set_mode(request).await?.into_inner());
    }
    let preview = api.control.set_mode(request(&args.job.job, true)).await?;
    let job = preview.into_inner().job.unwrap_or_default();
    let steps = steps(&job);
    output::line(scaling(&job, &steps))?;
    output::line(recovery(&job))?;
    if args.dry_run {
        return Ok(());
    }
    if !steps.is_empty() && !args.yes && io::stdin().is_terminal() {
        eprint!("Manage it? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(
            answer.trim().to_lowercase().starts_with('y'),
            "nothing was changed"
        );
    }
    let managed = api.control.set_mode(request(&job.id, false)).await?;
    let job = managed.into_inner().job.unwrap_or_default();
    output::line(format!("{} is {}", job.id, wording::mode(&job)))
}

/// The vertices that Weir would resize.
fn steps(job: &v1::Job) -> Vec<String> {
    let assessed = job
        .assessment
        .iter()
        .filter(|_| job.cannot_rescale.is_none());
    assessed
        .flat_map(|assessment| &assessment.vertices)
        .filter(|vertex| vertex.wanted > 0 && vertex.wanted != vertex.parallelism)
        .map(|vertex| format!("{} {} → {}", vertex.name, vertex.parallelism, vertex.wanted))
        .collect()
}

fn scaling(job: &v1::Job, steps: &[String]) -> String {
    if let Some(blocker) = &job.cannot_rescale {
        return format!("Weir cannot rescale it: {}", blocker.text);
    }
    let Some(assessment) = &job.assessment else {
        return "Weir has not assessed its size yet".to_owned();
    };
    let why = wording::text(assessment.reason.as_ref());
    match steps {
        [] => format!("Weir would leave its size as it is for now: {why}"),
        _ => format!(
            "Weir would rescale {}, once nothing holds it back. For now: {why}",
            steps.join(", ")
        ),
    }
}

fn recovery(job: &v1::Job) -> String {
    let restarts = job.restarts.as_ref();
    match &job.cannot_recover {
        Some(blocker) => format!("Weir cannot recover it: {}", blocker.text),
        None => format!(
            "Weir would recover it: {}",
            wording::text(restarts.and_then(|restarts| restarts.applies.as_ref()))
        ),
    }
}
