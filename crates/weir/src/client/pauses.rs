//! `weir pause` and `weir unpause`.

use weir_proto::v1;
use weir_proto::v1::scope::Extent;

use super::wording::{self, or_unknown};
use super::{Api, json};
use crate::output::{self, Format};

#[derive(clap::Args)]
#[group(multiple = false)]
pub(crate) struct ScopeArgs {
    /// Only this job
    job: Option<String>,
    /// Only the jobs of this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// All jobs, as with neither a job nor a cluster
    #[arg(long)]
    all: bool,
}

impl From<ScopeArgs> for v1::Scope {
    fn from(args: ScopeArgs) -> Self {
        let named = args
            .job
            .map(Extent::Job)
            .or(args.cluster.map(Extent::Cluster));
        let extent = named.or(Some(Extent::Everything(true)));
        Self { extent }
    }
}

#[derive(clap::Args)]
pub(crate) struct PauseArgs {
    #[command(flatten)]
    scope: ScopeArgs,
    /// Why, for whoever meets the pause
    #[arg(long, short = 'm', value_name = "TEXT")]
    note: Option<String>,
}

pub(crate) async fn pause(api: &mut Api, args: PauseArgs) -> anyhow::Result<()> {
    let request = v1::PauseRequest {
        scope: Some(args.scope.into()),
        note: args.note.unwrap_or_default(),
    };
    let response = api.control.pause(request).await?.into_inner();
    match api.format {
        Format::Json => json::print(&response),
        Format::Table => show_pauses(&response.pauses),
    }
}

pub(crate) async fn unpause(api: &mut Api, args: ScopeArgs) -> anyhow::Result<()> {
    let scope = Some(args.into());
    let response = api
        .control
        .unpause(v1::UnpauseRequest { scope })
        .await?
        .into_inner();
    match api.format {
        Format::Json => json::print(&response),
        Format::Table => show_pauses(&response.pauses),
    }
}

fn show_pauses(pauses: &[v1::Pause]) -> anyhow::Result<()> {
    if pauses.is_empty() {
        return output::line("Nothing is paused.");
    }
    pauses
        .iter()
        .try_for_each(|it| output::line(format!("Weir is paused {}", paused(it))))
}

pub(super) fn paused(pause: &v1::Pause) -> String {
    let scope = pause.scope.as_ref().and_then(|scope| scope.extent.as_ref());
    let scope = scope.map(|extent| match extent {
        Extent::Job(job) => format!("job {job}"),
        Extent::Cluster(cluster) => format!("cluster {cluster}"),
        Extent::Everything(_) => "all jobs".to_owned(),
    });
    let note = Some(&pause.note).filter(|note| !note.is_empty());
    format!(
        "for {} since {}{}",
        or_unknown(scope),
        wording::time(pause.since),
        note.map(|note| format!(": {note}")).unwrap_or_default()
    )
}
