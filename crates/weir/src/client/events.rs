//! `weir history` and `weir events`.

use weir_proto::v1;
use weir_proto::v1::event::Kind;

use super::{Api, JobArg, json, wording};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this job's events
    job: Option<String>,
    /// Keep printing new events
    #[arg(long, short)]
    follow: bool,
    /// How many past events to begin with
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    last: u32,
}

pub(crate) async fn history(api: &mut Api, args: JobArg) -> anyhow::Result<()> {
    let history = api
        .control
        .get_history(v1::GetHistoryRequest { job: args.job })
        .await?
        .into_inner();
    if api.format == Format::Json {
        return json::print(&history);
    }
    let row = |event: &v1::Event| [wording::time(event.time), label(event), what(event)];
    output::table(["TIME", "STATE", "WHAT"], history.events.iter().map(row))
}

pub(crate) async fn events(api: &mut Api, args: Args) -> anyhow::Result<()> {
    let request = v1::WatchEventsRequest {
        job: args.job.unwrap_or_default(),
        last: Some(args.last),
        follow: args.follow,
    };
    let mut stream = api.control.watch_events(request).await?.into_inner();
    while let Some(v1::WatchEventsResponse { event }) = stream.message().await? {
        let event = event.unwrap_or_default();
        match api.format {
            Format::Json => json::print(&event)?,
            Format::Table => {
                let (time, text) = (wording::time(event.time), what(&event));
                output::line(format!(
                    "{time}  {}  {:<10}  {text}",
                    if event.job.is_empty() {
                        weir_core::workers::CLUSTER
                    } else {
                        &event.job
                    },
                    label(&event)
                ))?;
            }
        }
    }
    Ok(())
}

fn what(event: &v1::Event) -> String {
    let text = wording::text(event.reason.as_ref());
    match event.asked_by.as_str() {
        "" => text.to_owned(),
        asker => format!("{text} (asked by {asker})"),
    }
}

fn label(event: &v1::Event) -> String {
    match &event.kind {
        Some(Kind::JobChanged(changed)) => wording::state(changed.state()),
        Some(Kind::FailureDetected(_)) => "detected".to_owned(),
        Some(Kind::RescaleProposed(_)) => "proposed".to_owned(),
        Some(Kind::WorkerChanged(changed)) => wording::last_word(changed.state().as_str_name()),
        None => wording::UNKNOWN.to_owned(),
    }
}
