//! `weir config set` and `reload`, and `weir config show` for a job.

use anyhow::ensure;
use weir_proto::v1;

use super::{Api, JobArg, json};
use crate::config_args::key_value;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct SetArgs {
    #[command(flatten)]
    job: JobArg,
    #[arg(value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,
    /// Remove one of the job's own settings
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
}

pub(crate) async fn set(api: &mut Api, args: SetArgs) -> anyhow::Result<()> {
    ensure!(
        !args.set.is_empty() || !args.unset.is_empty(),
        "nothing to change; give KEY=VALUE or --unset KEY"
    );
    let request = v1::SetConfigRequest {
        job: args.job.job,
        set: args.set.into_iter().collect(),
        unset: args.unset,
        restart_strategy: None,
    };
    let response = api.control.set_config(request).await?.into_inner();
    output::warn(&response.warnings);
    match api.format {
        Format::Json => json::print(&response),
        Format::Table => output::line(format!(
            "{} has its new settings; `weir config show` lists them",
            response.job.unwrap_or_default().id
        )),
    }
}

pub(crate) async fn show(api: &mut Api, job: String) -> anyhow::Result<()> {
    let response = api
        .control
        .get_config(v1::GetConfigRequest { job })
        .await?
        .into_inner();
    output::warn(&response.warnings);
    if api.format == Format::Json {
        return json::print(&response);
    }
    output::table(
        ["KEY", "VALUE", "FROM"],
        response
            .settings
            .into_iter()
            .map(|setting| [setting.key, setting.value, setting.source]),
    )
}

#[derive(clap::Args)]
pub(crate) struct ReloadArgs {
    /// Go ahead although the file drops a cluster that has live managed jobs
    #[arg(long)]
    force: bool,
}

pub(crate) async fn reload(api: &mut Api, ReloadArgs { force }: ReloadArgs) -> anyhow::Result<()> {
    let request = v1::ReloadConfigRequest { force };
    let response = api.control.reload_config(request).await?.into_inner();
    output::warn(&response.warnings);
    match api.format {
        Format::Json => json::print(&response),
        Format::Table => output::line("Weir has reloaded its configuration"),
    }
}
