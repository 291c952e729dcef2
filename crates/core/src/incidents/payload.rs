//! An alert in the forms that its receivers take.

use serde_json::{Value, json};

use super::alerts::Alert;
use super::delivery::RESEND_EVERY;
use super::incident::Incident;
use crate::time::{Roughly, Time};

/// An alert outlives this many missed repeats, and so a restart of Weir.
const REPEATS_MISSED: u32 = 5;

pub(super) fn camel_case(code: &str) -> String {
    let capitalise = |word: &str| {
        let mut letters = word.chars();
        let first = letters.next().map(|first| first.to_ascii_uppercase());
        first.into_iter().chain(letters).collect::<String>()
    };
    code.split('_').map(capitalise).collect()
}

pub(super) fn outcome(incident: &Incident) -> String {
    match (incident.time_to_recover(), incident.steps.last()) {
        (Some(time), _) => format!("recovered after {}", Roughly(time)),
        (None, Some(last)) => last.reason.text.clone(),
        (None, None) => "closed".to_owned(),
    }
}

/// One element of the list that `POST /api/v2/alerts` takes.
pub(super) fn alertmanager(alert: &Alert, now: Time) -> Value {
    let mut labels = alert.labels.clone();
    let job = alert
        .scope
        .job()
        .and_then(|job| job.as_str().split_once('/'));
    let own = [
        ("alertname", Some(format!("Weir{}", alert.name))),
        ("severity", Some(alert.severity.to_string())),
        ("cluster", alert.scope.cluster().map(|it| it.to_string())),
        ("job", job.map(|(_, name)| name.to_owned())),
        ("incident", alert.incident.clone()),
    ];
    labels.extend(
        own.into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?))),
    );
    let ends = alert.ended.unwrap_or(now + RESEND_EVERY * REPEATS_MISSED);
    json!({
        "labels": labels,
        "annotations": { "summary": alert.summary },
        "startsAt": alert.began.min(ends).to_string(),
        "endsAt": ends.to_string(),
    })
}

/// A message for an incoming webhook. Names and exceptions can neither format nor mention.
pub(super) fn webhook(alert: &Alert, firing: bool) -> Value {
    let (state, detail) = if firing {
        (alert.severity.to_string(), &alert.summary)
    } else {
        ("cleared".to_owned(), &alert.outcome)
    };
    let mut text = format!("[{state}] {}, {}: {detail}", alert.name, alert.scope);
    let incident = alert.incident.iter().map(|id| format!("incident {id}"));
    let labels = alert
        .labels
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let tags: Vec<_> = incident.chain(labels).collect();
    if !tags.is_empty() {
        text += &format!(" ({})", tags.join(", "));
    }
    // Slack reads `<...>` as a link or a mention. Its imitators do the same with a bare `@`.
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('@', "@\u{200b}")
        .replace(char::is_control, " ");
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
}
