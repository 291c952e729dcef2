//! `weir history` and `weir events`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use prost_types::Timestamp;
use tonic::{Code, Streaming};
use weir_chassis::clock;
use weir_proto::v1::event::Kind;
use weir_proto::{v1, wire};

use super::{Api, JobArg, json, wording};
use crate::output::{self, Format};

/// How many past events a stream that broke is opened again with, to cover the gap.
const OVERLAP: u32 = 1000;
const RESUME_AFTER: Duration = Duration::from_millis(500);
const RESUME_WITHIN: Duration = Duration::from_mins(1);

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
    let mut request = v1::WatchEventsRequest {
        job: args.job.unwrap_or_default(),
        last: Some(args.last),
        follow: args.follow,
    };
    let began = wire::timestamp(clock::now());
    let mut stream = api
        .control
        .watch_events(request.clone())
        .await?
        .into_inner();
    request.last = Some(OVERLAP);
    let (mut shown, mut resumed) = (VecDeque::<v1::Event>::new(), false);
    loop {
        let event = match stream.message().await {
            Ok(Some(response)) => response.event.unwrap_or_default(),
            Ok(None) => return Ok(()),
            Err(status) if !args.follow || status.code() == Code::Unauthenticated => {
                return Err(status.into());
            }
            Err(status) => {
                (stream, resumed) = (resume(api, &request).await.ok_or(status)?, true);
                continue;
            }
        };
        // The overlap may reach back to before the first event that was asked for.
        let oldest = shown.front().and_then(|first| first.time).unwrap_or(began);
        let is_older =
            |time: Timestamp| (time.seconds, time.nanos) < (oldest.seconds, oldest.nanos);
        if resumed && (event.time.is_some_and(is_older) || shown.iter().any(|it| it.id == event.id))
        {
            continue;
        }
        match api.format {
            Format::Json => json::print(&event)?,
            Format::Table => {
                let (time, label) = (wording::time(event.time), label(&event));
                output::line(format!(
                    "{time}  {}  {label:<10}  {}",
                    event.job,
                    what(&event)
                ))?;
            }
        }
        shown.push_back(event);
        if shown.len() > OVERLAP as usize {
            shown.pop_front();
        }
    }
}

/// Opens the stream again, through whichever gateway answers.
async fn resume(
    api: &mut Api,
    request: &v1::WatchEventsRequest,
) -> Option<Streaming<v1::WatchEventsResponse>> {
    let start = Instant::now();
    while start.elapsed() < RESUME_WITHIN {
        tokio::time::sleep(RESUME_AFTER).await;
        if api.reconnect().await.is_ok()
            && let Ok(stream) = api.control.watch_events(request.clone()).await
        {
            return Some(stream.into_inner());
        }
    }
    None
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
        Some(Kind::HealthDiagnosed(_)) => "diagnosed".to_owned(),
        Some(Kind::ConcernsRaised(_)) => "assessed".to_owned(),
        Some(Kind::RescaleProposed(_)) => "proposed".to_owned(),
        Some(Kind::WorkerChanged(changed)) => wording::last_word(changed.state().as_str_name()),
        None => wording::UNKNOWN.to_owned(),
    }
}
