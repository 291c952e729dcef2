//! The API's values, as people read them.

use std::fmt::Display;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use weir_core::time::Roughly;
use weir_proto::{v1, wire};

/// Stands for a value that is not known.
pub(super) const UNKNOWN: &str = "-";

pub(super) fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), |value| value.to_string())
}

/// `RUNNING` of `JOB_STATE_RUNNING`, in lower case.
pub(super) fn last_word(constant: &str) -> String {
    constant
        .rsplit('_')
        .next()
        .unwrap_or_default()
        .to_lowercase()
}

pub(super) fn state(state: v1::JobState) -> String {
    last_word(state.as_str_name())
}

pub(super) fn mode(job: &v1::Job) -> String {
    last_word(job.mode().as_str_name())
}

pub(super) fn origin(job: &v1::Job) -> String {
    last_word(job.origin().as_str_name())
}

pub(super) fn text(reason: Option<&v1::Reason>) -> &str {
    reason.map_or("", |reason| &reason.text)
}

/// In the local time zone.
pub(super) fn time(time: Option<prost_types::Timestamp>) -> String {
    let timestamp = Timestamp::from_millisecond(wire::time(time).as_millis()).ok();
    or_unknown(timestamp.map(|timestamp| {
        timestamp
            .to_zoned_datetime(TimeZone::system())
            .strftime("%F %T")
            .to_string()
    }))
}

pub(super) fn ago(time: Option<prost_types::Timestamp>) -> Roughly {
    Roughly(weir_chassis::clock::now().since(wire::time(time)))
}

pub(super) fn lag(job: &v1::Job) -> String {
    let lag = job
        .assessment
        .as_ref()
        .and_then(|assessment| wire::duration(assessment.lag?).ok());
    or_unknown(lag.map(Roughly))
}

/// `lag 2 min`, or `utilization`.
pub(super) fn policy(job: &v1::Job) -> String {
    let Some(assessment) = &job.assessment else {
        return UNKNOWN.to_owned();
    };
    match assessment.lag_objective.map(wire::duration) {
        Some(Ok(objective)) => format!("{} {}", assessment.policy, Roughly(objective)),
        _ => assessment.policy.clone(),
    }
}

pub(super) fn kind(operation: &v1::Operation) -> String {
    last_word(operation.kind().as_str_name())
}

pub(super) fn operation(operation: &v1::Operation) -> String {
    let (kind, started) = (kind(operation), time(operation.start_time));
    let outcome = last_word(operation.outcome().as_str_name());
    match &operation.reason {
        Some(reason) => format!("{kind} at {started}, {outcome}: {}", reason.text),
        None => format!("{kind} at {started}, {outcome}"),
    }
}
