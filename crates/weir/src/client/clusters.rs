//! `weir clusters`.

use weir_proto::v1;

use super::wording::or_unknown;
use super::{Api, json};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the Flink clusters, as `weir clusters` alone does
    List,
    /// Watch one more Flink cluster, also after a restart
    Add {
        name: String,
        /// Its REST address, as http://[USER:PASSWORD@]HOST:PORT
        #[arg(env = "WEIR_CLUSTER_URL", hide_env_values = true)]
        url: String,
        /// It starts TaskManagers on demand
        #[arg(long)]
        elastic: bool,
    },
    /// Stop watching a Flink cluster; its jobs go on running
    Remove {
        name: String,
        /// Remove it although it has live managed jobs
        #[arg(long)]
        force: bool,
        /// Also drop its jobs' jars, settings, history and restore points
        #[arg(long)]
        forget_jobs: bool,
    },
}

pub(crate) async fn run(api: &mut Api, args: Args) -> anyhow::Result<()> {
    match args.command.unwrap_or(Command::List) {
        Command::List => list(api).await,
        Command::Add { name, url, elastic } => {
            let elastic = elastic.then_some(true);
            let request = v1::AddClusterRequest { name, url, elastic };
            let response = api.control.add_cluster(request).await?.into_inner();
            match &response.cluster {
                Some(cluster) if api.format == Format::Table => output::line(format!(
                    "Weir watches {} at {}; `weir clusters` shows whether it answers",
                    cluster.name, cluster.url
                )),
                _ => json::print(&response),
            }
        }
        Command::Remove {
            name,
            force,
            forget_jobs,
        } => {
            let request = v1::RemoveClusterRequest {
                name: name.clone(),
                force,
                forget_jobs,
            };
            let response = api.control.remove_cluster(request).await?.into_inner();
            match (api.format, response.jobs_kept) {
                (Format::Json, _) => json::print(&response),
                (_, 0) => output::line(format!("{name} is removed")),
                (_, kept) => output::line(format!(
                    "{name} is removed; Weir keeps what it has of its jobs ({kept}) until it is added again, or removed with --forget-jobs"
                )),
            }
        }
    }
}

async fn list(api: &mut Api) -> anyhow::Result<()> {
    let response = api
        .control
        .list_clusters(v1::ListClustersRequest {})
        .await?
        .into_inner();
    if api.format == Format::Json {
        return json::print(&response);
    }
    if response.clusters.is_empty() {
        return output::line("No clusters. Add one with `weir clusters add NAME URL`.");
    }
    let known = |text: &str| or_unknown(Some(text).filter(|text| !text.is_empty()));
    let row = |cluster: &v1::Cluster| {
        let from = match (cluster.url.is_empty(), cluster.added) {
            (true, _) => "removed",
            (_, true) => "added",
            _ => "config",
        };
        [
            cluster.name.clone(),
            known(&cluster.url),
            from.to_owned(),
            known(&cluster.flink_version),
            cluster.jobs.to_string(),
            cluster.managed_jobs.to_string(),
            match &cluster.silence {
                Some(silence) => silence.text.clone(),
                None => "answers".to_owned(),
            },
        ]
    };
    output::table(
        [
            "CLUSTER", "URL", "FROM", "FLINK", "JOBS", "MANAGED", "STATE",
        ],
        response.clusters.iter().map(row),
    )
}
