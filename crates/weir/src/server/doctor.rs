//! `weir doctor`: checks what `weir up` would work with, and the Weir that runs, if one does.

use std::time::Duration;

use anyhow::ensure;
use futures::{StreamExt, future, stream};
use serde::Serialize;
use weir_chassis::clock;
use weir_core::checkup::{self, Finding, Grade};
use weir_core::config::{Cluster, Facts, Keys, WeirConfig};
use weir_core::id::ClusterId;
use weir_core::observation::{ListedJob, RunState};
use weir_flink::{Client, JobWatcher};
use weir_proto::v1;

use super::nats_args::NatsArgs;
use super::private_nats;
use crate::args::Global;
use crate::client::with_api;
use crate::config_args::ConfigArgs;
use crate::data_dir::DataDir;
use crate::output::{self, Format};
use crate::progress;

const JOBS_AT_ONCE: usize = 8;
/// Flink fills its metric cache only once it has been asked.
const CACHE_FILLS_WITHIN: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A Flink cluster's REST address, as URL or NAME=URL [default: those of the Weir that runs]
    #[arg(long, value_name = "URL")]
    flink: Vec<String>,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    nats: NatsArgs,
}

#[derive(Serialize)]
struct Line {
    about: String,
    #[serde(flatten)]
    finding: Finding,
}

fn about(subject: &str, findings: impl IntoIterator<Item = Finding>) -> Vec<Line> {
    findings
        .into_iter()
        .map(|finding| Line {
            about: subject.to_owned(),
            finding,
        })
        .collect()
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let mut config = args.config.load(&args.flink)?;
    let nats = args.nats.read(global.tls.plaintext)?;
    let spinner = progress::spinner("checking");
    let weir_runs = global.server.is_some() || DataDir::locate(global)?.address()?.is_some();
    let mut lines = Vec::new();
    if weir_runs {
        let (findings, clusters) = running_weir(global);
        lines = about("Weir", findings);
        if config.clusters.is_empty() {
            config = WeirConfig::new(args.config.file()?.as_ref(), &args.config.set, &clusters)?;
        }
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        match &nats {
            Some(nats) => lines.extend(about(
                "NATS",
                [weir_chassis::checkup::nats(nats, &config.namespace).await],
            )),
            None if weir_runs => {}
            None => lines.extend(about("NATS", [own_nats()])),
        }
        let clusters = config
            .clusters
            .iter()
            .map(|(id, cluster)| check_cluster(id, cluster, &config));
        lines.extend(future::join_all(clusters).await.into_iter().flatten());
    });
    if config.clusters.is_empty() {
        let none = Finding::new(
            Grade::Note,
            "cluster",
            "there is no cluster to check",
            "pass --flink URL, or --config FILE",
        );
        lines.extend(about("Flink", [none]));
    }
    drop(spinner);
    print(&lines, global.output)?;
    let problems = lines
        .iter()
        .filter(|line| line.finding.grade == Grade::Problem)
        .count();
    ensure!(problems == 0, "{problems} of these keep Weir from working");
    Ok(())
}

/// What the Weir that runs says of itself, and its clusters as `NAME=URL`, without credentials.
fn running_weir(global: &Global) -> (Vec<Finding>, Vec<String>) {
    let (mut warnings, mut clusters) = (Vec::new(), Vec::new());
    let asked = with_api(global, async |api| {
        warnings = api
            .control
            .list_jobs(v1::ListJobsRequest::default())
            .await?
            .into_inner()
            .warnings;
        clusters = api
            .control
            .list_clusters(v1::ListClustersRequest {})
            .await?
            .into_inner()
            .clusters;
        Ok(())
    });
    let problem = |text| {
        Finding::new(
            Grade::Problem,
            "weir",
            text,
            "start what is missing; the services' logs say why it stopped",
        )
    };
    let findings = match asked {
        Err(error) => vec![problem(format!("{error:#}"))],
        Ok(()) if warnings.is_empty() => {
            vec![Finding::ok("weir", "it answers, so it reaches its NATS")]
        }
        Ok(()) => warnings.into_iter().map(problem).collect(),
    };
    let watched = clusters.iter().filter(|cluster| !cluster.url.is_empty());
    (
        findings,
        watched
            .map(|cluster| format!("{}={}", cluster.name, cluster.url))
            .collect(),
    )
}

fn own_nats() -> Finding {
    match private_nats::find_program() {
        Some(program) => Finding::ok("nats", format!("`weir up` will run {}", program.display())),
        None => Finding::new(
            Grade::Problem,
            "nats",
            "nats-server is not on PATH",
            "`apt install nats-server`, or pass --nats with a server's address",
        ),
    }
}

async fn check_cluster(id: &ClusterId, cluster: &Cluster, config: &WeirConfig) -> Vec<Line> {
    let reach = async {
        let client = Client::with_access(&cluster.url, &cluster.access)?;
        Ok::<_, weir_flink::Error>((client.cluster().await?, client))
    };
    let (view, client) = match reach.await {
        Ok(reached) => reached,
        Err(error) => {
            let fix = "give the JobManager's REST address (port 8081 by default), with its credentials if it wants any";
            return about(
                id.as_str(),
                [Finding::new(
                    Grade::Problem,
                    "reachable",
                    error.to_string(),
                    fix,
                )],
            );
        }
    };
    let mut lines = about(
        id.as_str(),
        checkup::cluster(&view, client.uses_adaptive_scheduler().await.ok()),
    );
    let running: Vec<_> = view
        .jobs
        .iter()
        .filter(|job| job.state == RunState::Running)
        .collect();
    if let Some(any) = running.first() {
        client.refresh_metrics(&any.id).await;
        tokio::time::sleep(CACHE_FILLS_WITHIN).await;
    }
    let checks = stream::iter(&running)
        .map(|job| check_job(id, job, &client, config))
        .buffered(JOBS_AT_ONCE);
    let (sound, flawed): (Vec<_>, Vec<_>) = checks
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .partition(Vec::is_empty);
    if !running.is_empty() {
        let text = format!(
            "{} of {} running jobs keep their checkpoints and report their backlog",
            sound.len(),
            running.len()
        );
        lines.extend(about(id.as_str(), [Finding::ok("jobs", text)]));
    }
    lines
        .into_iter()
        .chain(flawed.into_iter().flatten())
        .collect()
}

async fn check_job(
    cluster: &ClusterId,
    job: &ListedJob,
    client: &Client,
    config: &WeirConfig,
) -> Vec<Line> {
    let stateless = config
        .for_job(cluster, &job.name, &Keys::new(), Facts::default())
        .is_ok_and(|settings| settings.stateless);
    let findings = match JobWatcher::new(cluster.clone(), job.id.clone())
        .observe(client, clock::now())
        .await
    {
        Ok(seen) => checkup::job(&seen, stateless),
        Err(error) => vec![Finding::new(
            Grade::Warning,
            "readable",
            error.to_string(),
            "run `weir doctor` again",
        )],
    };
    about(&format!("{cluster}/{}", job.name), findings)
}

fn print(lines: &[Line], format: Format) -> anyhow::Result<()> {
    if format == Format::Json {
        return output::json(&serde_json::json!({ "findings": lines }));
    }
    let rows = lines.iter().flat_map(|Line { about, finding }| {
        let fix = finding
            .fix
            .as_ref()
            .map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
        [[
            finding.grade.to_string(),
            about.clone(),
            finding.text.clone(),
        ]]
        .into_iter()
        .chain(fix)
    });
    output::table(["", "", ""], rows)
}
