//! `weir advise`, `rescale`, `restart` and `cancel`.

use anyhow::{Context, ensure};
use prost::Name;
use weir_proto::v1;
use weir_proto::v1::start_from::Choice;

use super::{Api, JobArg, json, wording};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct StartFromArgs {
    /// Start from this checkpoint or savepoint, not from the job's newest
    #[arg(long, value_name = "PATH", conflicts_with = "without_state")]
    from: Option<String>,
    /// Start empty, and give up whatever state the job has
    #[arg(long)]
    without_state: bool,
}

impl From<StartFromArgs> for v1::StartFrom {
    fn from(args: StartFromArgs) -> Self {
        Self {
            choice: args
                .from
                .map(Choice::Path)
                .or(args.without_state.then_some(Choice::WithoutState(true))),
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Target {
    #[command(flatten)]
    pub(super) job: JobArg,
    /// Act this once on a job that is only advised
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(clap::Args)]
pub(crate) struct RescaleArgs {
    #[command(flatten)]
    target: Target,
    /// VERTEX=N, by the vertex's name or id; or N, for every other vertex up to its ceiling
    #[arg(required = true, value_name = "SIZE")]
    sizes: Vec<String>,
    /// Rescale although no checkpoint would carry the job's state over
    #[arg(long)]
    discard_state: bool,
}

#[derive(clap::Args)]
pub(crate) struct RestartArgs {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    start_from: StartFromArgs,
}

#[derive(clap::Args)]
pub(crate) struct CancelArgs {
    #[command(flatten)]
    target: Target,
    /// Cancel although Flink would delete the job's checkpoint
    #[arg(long)]
    discard_state: bool,
}

pub(crate) async fn advise(api: &mut Api, args: JobArg) -> anyhow::Result<()> {
    let response = api
        .control
        .set_mode(v1::SetModeRequest {
            job: args.job,
            mode: v1::Mode::Advised.into(),
            dry_run: false,
        })
        .await?
        .into_inner();
    if api.format == Format::Json {
        return json::print(&response);
    }
    let job = response.job.unwrap_or_default();
    output::line(format!("{} is {}", job.id, wording::mode(&job)))
}

pub(crate) async fn rescale(api: &mut Api, args: RescaleArgs) -> anyhow::Result<()> {
    let Target { job, force } = args.target;
    let mut request = v1::RescaleJobRequest {
        job: job.job,
        force,
        discard_state: args.discard_state,
        ..Default::default()
    };
    for size in &args.sizes {
        let (vertex, number) = size
            .rsplit_once('=')
            .map_or((None, size.as_str()), |(vertex, number)| {
                (Some(vertex), number)
            });
        let parallelism = number
            .trim()
            .parse()
            .ok()
            .with_context(|| format!("`{size}` is neither N nor VERTEX=N"))?;
        let before = match vertex {
            Some(vertex) => request.parallelism.insert(vertex.to_owned(), parallelism),
            None => request.all.replace(parallelism),
        };
        ensure!(before.is_none(), "`{size}` repeats an earlier size");
    }
    let response = api.control.rescale_job(request).await?.into_inner();
    match &response.job {
        Some(job) if api.format == Format::Table && job.state() == v1::JobState::Running => {
            output::line(format!("{} has that size already", job.id))
        }
        job => report(api, &response, job.as_ref()),
    }
}

pub(crate) async fn restart(api: &mut Api, args: RestartArgs) -> anyhow::Result<()> {
    let Target { job, force } = args.target;
    let request = v1::RestartJobRequest {
        job: job.job,
        start_from: Some(args.start_from.into()),
        force,
    };
    let response = api.control.restart_job(request).await?.into_inner();
    report(api, &response, response.job.as_ref())
}

pub(crate) async fn cancel(api: &mut Api, args: CancelArgs) -> anyhow::Result<()> {
    let Target { job, force } = args.target;
    let request = v1::CancelJobRequest {
        job: job.job,
        force,
        discard_state: args.discard_state,
    };
    let response = api.control.cancel_job(request).await?.into_inner();
    report(api, &response, response.job.as_ref())
}

/// Prints how the job stands after a command.
pub(super) fn report(api: &Api, response: &impl Name, job: Option<&v1::Job>) -> anyhow::Result<()> {
    match (api.format, job) {
        (Format::Table, Some(job)) => output::line(format!(
            "{} is {}: {}",
            job.id,
            wording::state(job.state()),
            wording::text(job.reason.as_ref())
        )),
        _ => json::print(response),
    }
}
