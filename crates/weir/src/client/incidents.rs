//! `weir incidents`, `pause` and `unpause`.

use weir_core::time::Roughly;
use weir_proto::v1::scope::Extent;
use weir_proto::{v1, wire};

use super::wording::{self, or_unknown, text};
use super::{Api, json};
use crate::output::{self, Format};

#[derive(Clone, clap::Args)]
pub(crate) struct Args {
    /// Only this job's incidents, each in full
    job: Option<String>,
    /// Only those that are still open
    #[arg(long)]
    open: bool,
    /// Show each in full, with all that Weir did
    #[arg(long, short)]
    long: bool,
    /// How many to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    last: usize,
    /// Close this incident, and so clear its alert
    #[arg(long, value_name = "ID", conflicts_with_all = ["job", "open"])]
    close: Option<String>,
}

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

pub(crate) async fn run(api: &mut Api, args: Args) -> anyhow::Result<()> {
    if let Some(id) = args.close {
        let request = v1::CloseIncidentRequest { id };
        let closed = api.control.close_incident(request).await?.into_inner();
        return match api.format {
            Format::Json => json::print(&closed),
            Format::Table => closed.incident.iter().try_for_each(in_full),
        };
    }
    let mut all = v1::ListIncidentsResponse::default();
    loop {
        let request = v1::ListIncidentsRequest {
            job: args.job.clone().unwrap_or_default(),
            open_only: args.open,
            page_token: std::mem::take(&mut all.next_page_token),
        };
        let page = api.control.list_incidents(request).await?.into_inner();
        all.incidents.extend(page.incidents);
        if page.next_page_token.is_empty() || all.incidents.len() >= args.last {
            break;
        }
        all.next_page_token = page.next_page_token;
    }
    all.incidents.truncate(args.last);
    match api.format {
        Format::Json => json::print(&all),
        Format::Table if all.incidents.is_empty() => output::line("No incidents."),
        Format::Table if args.long || args.job.is_some() => {
            all.incidents.iter().try_for_each(in_full)
        }
        Format::Table => {
            let header = ["ID", "BEGAN", "KIND", "WHERE", "STATUS", "WHAT"];
            output::table(header, all.incidents.iter().map(row))
        }
    }
}

pub(super) fn kind(incident: &v1::Incident) -> String {
    let constant = incident.kind().as_str_name();
    constant
        .trim_start_matches("INCIDENT_KIND_")
        .to_lowercase()
        .replace('_', "-")
}

fn place(incident: &v1::Incident) -> String {
    match (&*incident.job, &*incident.cluster, incident.job_count) {
        ("", "", jobs) => format!("{jobs} jobs"),
        ("", cluster, _) => format!("cluster {cluster}"),
        (job, ..) => job.to_owned(),
    }
}

fn status(incident: &v1::Incident) -> String {
    let recovered = incident
        .time_to_recover
        .and_then(|it| wire::duration(it).ok());
    match (recovered, incident.end_time) {
        (Some(time), _) => format!("recovered in {}", Roughly(time)),
        (None, Some(_)) => "closed".to_owned(),
        (None, None) => format!("open for {}", wording::ago(incident.start_time)),
    }
}

fn row(incident: &v1::Incident) -> [String; 6] {
    [
        incident.id.clone(),
        wording::time(incident.start_time),
        kind(incident),
        place(incident),
        status(incident),
        text(incident.what.as_ref()).to_owned(),
    ]
}

fn in_full(incident: &v1::Incident) -> anyhow::Result<()> {
    let [id, began, kind, place, status, what] = row(incident);
    let severity = incident
        .severity()
        .as_str_name()
        .trim_start_matches("SEVERITY_");
    let listed = |names: &[String]| Some(names.join(", ")).filter(|all| !all.is_empty());
    let restarts = Some(incident.flink_restarts).filter(|&restarts| restarts > 0);
    let facts = [
        (
            "Incident",
            Some(format!(
                "{id}: {kind} ({}), {place}",
                severity.to_lowercase()
            )),
        ),
        ("Began", Some(format!("{began}; {status}"))),
        ("What", Some(what)),
        ("Root exception", incident.cause.clone()),
        ("Affected", listed(&incident.affected)),
        ("Jobs", listed(&incident.jobs)),
        ("Restarts by Flink", restarts.map(|it| it.to_string())),
        ("Part of", incident.part_of.clone()),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(label, value)| Some([label.to_owned(), value?]));
    let steps = incident.steps.iter();
    let steps = steps.map(|step| {
        [
            wording::time(step.time),
            text(step.reason.as_ref()).to_owned(),
        ]
    });
    output::table(["", ""], facts.chain(steps))?;
    output::line("")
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
