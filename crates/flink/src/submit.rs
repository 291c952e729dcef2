//! Starting a run from a jar.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use weir_core::id::FlinkJobId;
use weir_core::secrets::Secrets;

use crate::client::Client;
use crate::error::Error;
use crate::http::{Body, Request};

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
/// Flink answers once the program's `main` has returned.
const RUN_TIMEOUT: Duration = Duration::from_secs(300);

/// Keys that Flink 1.20 renamed, with the only name that 1.18 and 1.19 know.
const OLDER_NAMES: [(&str, &str); 6] = [
    ("execution.checkpointing.dir", "state.checkpoints.dir"),
    (
        "execution.checkpointing.savepoint-dir",
        "state.savepoints.dir",
    ),
    (
        "execution.checkpointing.num-retained",
        "state.checkpoints.num-retained",
    ),
    ("execution.state-recovery.path", "execution.savepoint.path"),
    (
        "execution.state-recovery.ignore-unclaimed-state",
        "execution.savepoint.ignore-unclaimed-state",
    ),
    ("execution.state-recovery.claim-mode", CLAIM_MODE),
];
const CLAIM_MODE: &str = "execution.savepoint-restore-mode";

#[derive(Clone, Debug)]
pub struct Submission<'a> {
    /// Flink runs one job under an id, ever, which makes it safe to submit again.
    pub run: FlinkJobId,
    pub jar: &'a Path,
    pub entry_class: Option<&'a str>,
    pub args: &'a [String],
    pub parallelism: Option<u32>,
    pub configuration: &'a BTreeMap<String, String>,
    /// A checkpoint or savepoint. Flink accepts a missing one, and the run then fails.
    pub restore_from: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Submitted {
    New,
    /// The id was used before. That run may have ended, and even left Flink's list.
    Duplicate,
}

impl Client {
    /// Uploads the jar and runs it. After [`Error::Rejected`] no job has this id.
    pub async fn submit(&self, submission: &Submission<'_>) -> Result<Submitted, Error> {
        if self.knows(&submission.run).await? {
            return Ok(Submitted::Duplicate);
        }
        let jar = self.upload(submission.jar).await?;
        let outcome = self.run(&jar, submission).await;
        // With the outcome unknown, `main` may still be reading the jar.
        if !matches!(outcome, Err(Error::Unreachable(_))) {
            self.remove(&jar).await;
        }
        match outcome {
            Err(Error::Rejected(cause)) => match self.knows(&submission.run).await {
                Ok(false) => Err(Error::Rejected(cause)),
                Ok(true) => {
                    let cause =
                        Secrets::of(submission.configuration, submission.args).hidden(&cause);
                    tracing::warn!(run = %submission.run, cause, "the program failed after starting its job");
                    Ok(Submitted::New)
                }
                Err(error) => Err(Error::Unreachable(error.to_string())),
            },
            outcome => outcome,
        }
    }

    async fn knows(&self, run: &FlinkJobId) -> Result<bool, Error> {
        match self.state(run).await {
            Ok(_) => Ok(true),
            Err(Error::JobNotFound) => Ok(false),
            // An earlier submission may be running, so this must not pass for a refusal.
            Err(Error::Rejected(cause)) => Err(Error::Unreachable(cause)),
            Err(error) => Err(error),
        }
    }

    /// Returns the jar's id.
    async fn upload(&self, jar: &Path) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Uploaded {
            filename: String,
        }
        let url = self.http.url(&["jars", "upload"], &[]);
        let request = Request {
            timeout: UPLOAD_TIMEOUT,
            ..Request::new(Method::POST, url, Body::Jar(jar))
        };
        let uploaded: Uploaded = self.http.send(request).await??;
        let id = uploaded.filename.rsplit(['/', '\\']).next();
        Ok(id.unwrap_or_default().to_owned())
    }

    async fn run(&self, jar: &str, submission: &Submission<'_>) -> Result<Submitted, Error> {
        let url = self.http.url(&["jars", jar, "run"], &[]);
        let request = Request {
            timeout: RUN_TIMEOUT,
            ..Request::new(Method::POST, url, Body::Json(submission.request_body()))
        };
        match self.http.send::<IgnoredAny>(request).await? {
            Ok(_) => Ok(Submitted::New),
            Err(refusal) if refusal.is_duplicate() => Ok(Submitted::Duplicate),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// The job has its own copy by now, and Flink never removes an upload by itself.
    async fn remove(&self, jar: &str) {
        let url = self.http.url(&["jars", jar], &[]);
        let request = Request::new(Method::DELETE, url, Body::Empty);
        if !matches!(self.http.send::<IgnoredAny>(request).await, Ok(Ok(_))) {
            tracing::warn!(jar, "could not remove an uploaded jar from Flink");
        }
    }
}

impl Submission<'_> {
    fn request_body(&self) -> Value {
        let mut configuration = self.configuration.clone();
        for (name, older_name) in OLDER_NAMES {
            if let Some(value) = self.configuration.get(name) {
                configuration.insert(older_name.to_owned(), value.clone());
            }
        }
        let claim_mode = configuration.get(CLAIM_MODE);
        json!({
            "jobId": self.run,
            "entryClass": self.entry_class,
            "programArgsList": self.args,
            "parallelism": self.parallelism,
            "savepointPath": self.restore_from,
            // Of this field's three names, the only one that every version honours.
            "restoreMode": claim_mode.map_or("NO_CLAIM".to_owned(), |mode| mode.trim().to_uppercase()),
            "flinkConfiguration": configuration,
        })
    }
}
