//! Taking a savepoint, with or without stopping the run.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};
use weir_core::coordination::{Answer, Trigger};
use weir_core::id::FlinkJobId;

use crate::client::Client;
use crate::error::Error;
use crate::http::{Body, Request};
use crate::trace::innermost_cause;

/// How long one call follows a savepoint, and then the end of its run.
const FOLLOW_FOR: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Progress {
    operation: Option<Completed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Completed {
    location: Option<String>,
    failure_cause: Option<Cause>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cause {
    stack_trace: String,
}

impl Client {
    /// Starts the savepoint unless Flink knows its trigger, and follows it for a few seconds.
    /// Call it again after [`Answer::InProgress`] or an error.
    pub async fn savepoint(&self, run: &FlinkJobId, trigger: &Trigger) -> Result<Answer, Error> {
        let (path, error) = match self.follow(run, trigger).await {
            Ok(None) => return Ok(Answer::InProgress),
            Ok(Some(outcome)) => outcome,
            Err(Error::JobNotFound) => return Ok(Answer::RunOver),
            Err(error) => return Err(error),
        };
        // Flink remembers an outcome for five minutes. Asked again later, it fails on a run that
        // the first request has long since stopped.
        let patience = if trigger.stop && path.is_some() {
            FOLLOW_FOR
        } else {
            Duration::ZERO
        };
        let ended = self.ends_within(run, patience).await?;
        Ok(match (path, error) {
            (Some(_), None) if trigger.stop && !ended => Answer::InProgress,
            (Some(path), error) => Answer::Saved {
                path,
                stop_error: error.filter(|_| !ended),
            },
            (None, _) if ended => Answer::RunOver,
            (None, error) => Answer::Refused(error.unwrap_or_default()),
        })
    }

    /// The savepoint's path and the error, of which a stop can have both.
    async fn follow(
        &self,
        run: &FlinkJobId,
        trigger: &Trigger,
    ) -> Result<Option<(Option<String>, Option<String>)>, Error> {
        let path = ["jobs", run.as_str(), "savepoints", &trigger.id];
        let until = Instant::now() + FOLLOW_FOR;
        while Instant::now() < until {
            match self.http.ask::<Progress>(&path, &[]).await? {
                Ok(Progress {
                    operation: Some(completed),
                }) => return Ok(Some(completed.outcome())),
                Ok(_) => {}
                Err(unknown) if unknown.status == StatusCode::NOT_FOUND => {
                    match self.trigger(run, trigger).await {
                        Err(Error::Rejected(cause)) => return Ok(Some((None, Some(cause)))),
                        triggered => triggered?,
                    }
                }
                // The savepoint may be under way, so this must not pass for a refusal of it.
                Err(refusal) => return Err(Error::Unreachable(Error::from(refusal).to_string())),
            }
            sleep(ASK_EVERY).await;
        }
        Ok(None)
    }

    async fn trigger(&self, run: &FlinkJobId, trigger: &Trigger) -> Result<(), Error> {
        let (endpoint, field) = if trigger.stop {
            ("stop", "targetDirectory")
        } else {
            ("savepoints", "target-directory")
        };
        let post = |folder: &Option<String>| {
            let url = self.http.url(&["jobs", run.as_str(), endpoint], &[]);
            let body = json!({ "triggerId": trigger.id, field: folder });
            self.http
                .send::<IgnoredAny>(Request::new(Method::POST, url, Body::Json(body)))
        };
        match post(&trigger.folder).await? {
            Ok(_) => {}
            Err(no_default) if no_default.says("must be provided") => {
                if trigger.beside_checkpoints.is_none() {
                    let why = "there is no folder for it; set `weir.savepoint-dir`";
                    return Err(Error::Rejected(why.to_owned()));
                }
                post(&trigger.beside_checkpoints).await??;
            }
            Err(refusal) => return Err(refusal.into()),
        }
        Ok(())
    }

    async fn ends_within(&self, run: &FlinkJobId, patience: Duration) -> Result<bool, Error> {
        let until = Instant::now() + patience;
        loop {
            match self.state(run).await {
                Ok(state) if state.is_live() && Instant::now() < until => sleep(ASK_EVERY).await,
                Ok(state) => return Ok(!state.is_live()),
                Err(Error::JobNotFound) => return Ok(true),
                Err(error) => return Err(Error::Unreachable(error.to_string())),
            }
        }
    }
}

impl Completed {
    fn outcome(self) -> (Option<String>, Option<String>) {
        if self.location.is_some() {
            return (self.location, None);
        }
        let trace = self.failure_cause.unwrap_or_default().stack_trace;
        let path = trace
            .split_once("A savepoint has been created at: ")
            .and_then(|(_, rest)| rest.split_once(", but the corresponding job"))
            .map(|(path, _)| path.to_owned());
        (path, Some(innermost_cause(&trace)))
    }
}
