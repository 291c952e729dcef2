//! `weir incidents`.

use weir_core::time::Roughly;
use weir_proto::{v1, wire};

use super::wording::{self, text};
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
