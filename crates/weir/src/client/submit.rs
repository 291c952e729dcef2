//! `weir submit`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::StreamExt;
use tokio::time::{Instant, sleep};
use weir_core::job_file::{FlinkJob, JobFile, MAX_JAR_BYTES, Runtime};
use weir_proto::v1;

use super::steer::{StartFromArgs, report};
use super::{Api, chunks, get_job, operations, with_api};
use crate::args::Global;
use crate::{output, progress, text_file};

/// How long to wait for Flink to take or refuse the job. Weir goes on trying after that.
const WAIT_FOR_FLINK: Duration = Duration::from_mins(1);
const ASK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The job's YAML file
    file: PathBuf,
    /// Return once Weir has the job, without waiting for its cluster to take it
    #[arg(long)]
    no_wait: bool,
    /// Wait for the first checkpoint of this version, and fail if it is rolled back or has none
    #[arg(long, conflicts_with = "no_wait")]
    wait: bool,
    #[command(flatten)]
    start_from: StartFromArgs,
}

pub(super) fn read(path: &Path) -> anyhow::Result<JobFile> {
    let file = JobFile::parse(&path.display().to_string(), &text_file::read(path)?)?;
    output::warn(&file.warnings);
    Ok(file)
}

/// Uploads the jar of a Flink job.
pub(super) async fn spec(api: &mut Api, file: JobFile, path: &Path) -> anyhow::Result<v1::JobSpec> {
    let runtime = match file.runtime {
        Runtime::Flink(job) => v1::job_spec::Runtime::Flink(flink_spec(api, job, path).await?),
        Runtime::Workers(spec) => v1::job_spec::Runtime::Workers(super::workers::spec(spec, path)?),
    };
    Ok(v1::JobSpec {
        name: file.name,
        config: file.config,
        restart_strategy: None,
        runtime: Some(runtime),
    })
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let file = read(&args.file)?;
    with_api(global, async |api| {
        let request = v1::SubmitJobRequest {
            spec: Some(spec(api, file, &args.file).await?),
            start_from: Some(args.start_from.into()),
        };
        let mut response = api.control.submit_job(request).await?.into_inner();
        output::warn(&response.warnings);
        if args.wait {
            operations::succeeded(api, &mut response.job, response.operation).await?;
        }
        let mut job = response.job.unwrap_or_default();
        if !args.no_wait {
            job = taken_or_refused(api, job).await?;
        }
        // Slots are handed out with the commit, so only now does it show whether there were any.
        if job.worker_job.is_some() {
            job = get_job(api, job.id).await?;
        } else {
            operations::ensure_not_failed(&job)?;
        }
        let mut asked = job.operations.iter();
        if let Some(upgrade) = asked.find(|asked| {
            asked.serial == response.operation && asked.kind() == v1::OperationKind::Upgrade
        }) {
            operations::check(&job, upgrade)?;
        }
        response.job = Some(job);
        report(api, &response, response.job.as_ref())
    })
}

async fn flink_spec(
    api: &mut Api,
    job: FlinkJob,
    job_file: &Path,
) -> anyhow::Result<v1::FlinkJobSpec> {
    let FlinkJob {
        cluster,
        jar,
        entry_class,
        parallelism,
        args,
        configuration,
    } = job;
    let jar_sha256 = upload(api, &job_file.parent().unwrap_or(Path::new("")).join(jar)).await?;
    let cluster = cluster.map(|cluster| cluster.to_string());
    Ok(v1::FlinkJobSpec {
        cluster,
        jar_sha256,
        entry_class,
        args,
        parallelism,
        configuration,
    })
}

async fn upload(api: &mut Api, path: &Path) -> anyhow::Result<String> {
    let unreadable = || format!("cannot read the jar {}", path.display());
    let metadata = tokio::fs::metadata(path).await.with_context(unreadable)?;
    ensure!(
        metadata.is_file(),
        "the jar {} is not a file",
        path.display()
    );
    ensure!(
        metadata.len() <= MAX_JAR_BYTES,
        "the jar {} is larger than {} MiB",
        path.display(),
        MAX_JAR_BYTES >> 20
    );
    let file = tokio::fs::File::open(path).await.with_context(unreadable)?;
    let sent = progress::bytes("uploading the jar", metadata.len());
    let uploaded = chunks::send(file, async |chunks| {
        let requests = chunks.map(move |chunk| {
            sent.inc(chunk.len() as u64);
            v1::UploadJarRequest { chunk }
        });
        api.control.upload_jar(requests).await
    });
    match uploaded.await.with_context(unreadable)? {
        Ok(response) => Ok(response.into_inner().sha256),
        Err(status) => Err(anyhow!(
            "cannot upload {}: {}",
            path.display(),
            status.message()
        )),
    }
}

async fn taken_or_refused(api: &mut Api, mut job: v1::Job) -> anyhow::Result<v1::Job> {
    let deadline = Instant::now() + WAIT_FOR_FLINK;
    let waiting = progress::spinner("waiting for the job to start");
    while matches!(
        job.state(),
        v1::JobState::Stopping | v1::JobState::Submitting
    ) && Instant::now() < deadline
    {
        sleep(ASK_EVERY).await;
        job = get_job(api, job.id).await?;
    }
    drop(waiting);
    if matches!(
        job.state(),
        v1::JobState::Submitting | v1::JobState::Unreachable
    ) {
        output::warn([
            "Flink has not confirmed the job yet; Weir keeps trying, and `weir cancel` stops that",
        ]);
    }
    Ok(job)
}
