//! `weir savepoint`, `suspend` and `resume`, and waiting for the outcome of an operation.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::time::{Instant, sleep};
use tonic::Code;
use weir_proto::v1;

use super::steer::{Target, report};
use super::{Api, JobArg, get_job, wording};
use crate::output::{self, Format};
use crate::progress;

const ASK_EVERY: Duration = Duration::from_millis(250);
/// The operation outlives a restart of Weir, so the wait does too.
const WEIR_AWAY_AT_MOST: Duration = Duration::from_mins(2);

#[derive(clap::Args)]
pub(crate) struct SaveArgs {
    /// The folder for the savepoint, in place of the configured one
    #[arg(long, value_name = "FOLDER")]
    to: Option<String>,
    /// Return at once, without waiting for the savepoint
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Args)]
pub(crate) struct SavepointArgs {
    #[command(flatten)]
    job: JobArg,
    #[command(flatten)]
    save: SaveArgs,
}

#[derive(clap::Args)]
pub(crate) struct SuspendArgs {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    save: SaveArgs,
}

#[derive(clap::Args)]
pub(crate) struct ResumeArgs {
    #[command(flatten)]
    job: JobArg,
    /// Wait for the job's first checkpoint, and fail if it completes none
    #[arg(long)]
    wait: bool,
}

pub(crate) async fn savepoint(api: &mut Api, args: SavepointArgs) -> anyhow::Result<()> {
    let request = v1::TakeSavepointRequest {
        job: args.job.job,
        folder: args.save.to,
    };
    let mut response = api.control.take_savepoint(request).await?.into_inner();
    if !args.save.no_wait {
        let done = succeeded(api, &mut response.job, response.operation).await?;
        if let (Format::Table, Some(path)) = (api.format, done.savepoint) {
            return output::line(path);
        }
    }
    report(api, &response, response.job.as_ref())
}

pub(crate) async fn suspend(api: &mut Api, args: SuspendArgs) -> anyhow::Result<()> {
    let request = v1::SuspendJobRequest {
        job: args.target.job.job,
        folder: args.save.to,
        force: args.target.force,
    };
    let mut response = api.control.suspend_job(request).await?.into_inner();
    if !args.save.no_wait {
        succeeded(api, &mut response.job, response.operation).await?;
    }
    report(api, &response, response.job.as_ref())
}

pub(crate) async fn resume(api: &mut Api, args: ResumeArgs) -> anyhow::Result<()> {
    let request = v1::ResumeJobRequest { job: args.job.job };
    let mut response = api.control.resume_job(request).await?.into_inner();
    if args.wait {
        succeeded(api, &mut response.job, response.operation).await?;
    }
    response.job.iter().try_for_each(ensure_not_failed)?;
    report(api, &response, response.job.as_ref())
}

pub(super) fn ensure_not_failed(job: &v1::Job) -> anyhow::Result<()> {
    ensure!(
        job.state() != v1::JobState::Failed,
        "{} has failed: {}",
        job.id,
        wording::text(job.reason.as_ref())
    );
    Ok(())
}

/// Waits until the job's operation `serial` has succeeded, and brings `job` up to date. Its
/// failure is an error. For the serial 0 there is nothing to wait for.
pub(super) async fn succeeded(
    api: &mut Api,
    job: &mut Option<v1::Job>,
    serial: u64,
) -> anyhow::Result<v1::Operation> {
    let Some(job) = job.as_mut().filter(|_| serial > 0) else {
        return Ok(v1::Operation::default());
    };
    let waiting = progress::spinner("waiting for the outcome");
    let mut heard = Instant::now();
    loop {
        let operation = job.operations.iter().find(|found| found.serial == serial);
        let operation = operation
            .context("later operations have displaced this one's outcome; see `weir history`")?;
        check(job, operation)?;
        if operation.outcome() == v1::Outcome::Succeeded {
            return Ok(operation.clone());
        }
        waiting.set_message(output::plain(wording::text(job.reason.as_ref())));
        sleep(ASK_EVERY).await;
        match get_job(api, job.id.clone()).await {
            Ok(found) => (*job, heard) = (found, Instant::now()),
            Err(status) if is_passing(status.code()) && heard.elapsed() < WEIR_AWAY_AT_MOST => {
                // Another gateway may answer. If none does, the next call fails as this one has.
                let _ = api.reconnect().await;
            }
            Err(status) => return Err(status.into()),
        }
    }
}

fn is_passing(code: Code) -> bool {
    !matches!(
        code,
        Code::NotFound | Code::Unauthenticated | Code::PermissionDenied
    )
}

/// An error if the operation has failed.
pub(super) fn check(job: &v1::Job, operation: &v1::Operation) -> anyhow::Result<()> {
    if operation.outcome() == v1::Outcome::Failed {
        bail!(
            "the {} of {} failed: {}",
            wording::kind(operation),
            job.id,
            wording::text(operation.reason.as_ref())
        );
    }
    Ok(())
}
