//! Why a run failed.

use std::time::Duration;

use serde::Deserialize;
use weir_core::id::FlinkJobId;
use weir_core::observation::Failure;
use weir_core::time::Time;
use weir_core::vitals::Exception;

use crate::error::Error;
use crate::http::Http;
use crate::trace::innermost_cause;

/// As many as Flink keeps by default.
const MOST_EXCEPTIONS: usize = 16;
/// The start of each strategy's class name, and its type in the configuration.
const STRATEGIES: [(&str, &str); 4] = [
    ("NoRestart", "none"),
    ("FixedDelay", "fixed-delay"),
    ("FailureRate", "failure-rate"),
    ("ExponentialDelay", "exponential-delay"),
];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ExecutionResult {
    job_execution_result: Option<Outcome>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outcome {
    failure_cause: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cause {
    stack_trace: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exceptions {
    exception_history: History,
}

#[derive(Deserialize)]
struct History {
    /// Newest first.
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    stacktrace: String,
    timestamp: Time,
    #[serde(rename = "taskName")]
    task: Option<String>,
}

/// The failures that Flink remembers of a run, oldest first and not yet aged.
pub(crate) async fn history(http: &Http, run: &FlinkJobId) -> Result<Vec<Exception>, Error> {
    let exceptions: Exceptions = http.get(&["jobs", run.as_str(), "exceptions"]).await?;
    let exception = |entry: &Entry| Exception {
        at: entry.timestamp,
        age: Duration::ZERO,
        cause: innermost_cause(&entry.stacktrace),
        task: entry.task.as_deref().map(innermost_cause),
    };
    let entries = exceptions.exception_history.entries.iter();
    Ok(entries.take(MOST_EXCEPTIONS).rev().map(exception).collect())
}

/// The cause comes from the execution result: the exception history lacks it when a run fails for
/// want of slots or of its checkpoint.
pub(crate) async fn read(http: &Http, run: &FlinkJobId, ended: Time) -> Result<Failure, Error> {
    let run = run.as_str();
    let result = http.get(&["jobs", run, "execution-result"]).await?;
    let exceptions = http.get(&["jobs", run, "exceptions"]).await?;
    explain(result, &exceptions, ended)
}

fn explain(
    result: ExecutionResult,
    exceptions: &Exceptions,
    ended: Time,
) -> Result<Failure, Error> {
    let outcome = result
        .job_execution_result
        .ok_or_else(|| Error::Unreachable("the failed job's result is not ready yet".to_owned()))?;
    let trace = outcome.failure_cause.map(|cause| cause.stack_trace);
    let trace = trace.unwrap_or_default();
    let cause = innermost_cause(&trace);
    let gave_up_under = gave_up_under(&trace);
    let history = &exceptions.exception_history.entries;
    let ends_with_final = history.first().is_some_and(|newest| {
        gave_up_under.is_some() || innermost_cause(&newest.stacktrace) == cause
    });
    let earlier = history.iter().skip(usize::from(ends_with_final)).rev();
    Ok(Failure {
        cause,
        gave_up_under,
        earlier: earlier.map(|entry| ended.since(entry.timestamp)).collect(),
    })
}

fn gave_up_under(trace: &str) -> Option<String> {
    let (_, strategy) = trace.split_once("Recovery is suppressed by ")?;
    let known = STRATEGIES
        .iter()
        .find(|(class, _)| strategy.starts_with(class));
    known.map(|(_, name)| (*name).to_owned())
}
