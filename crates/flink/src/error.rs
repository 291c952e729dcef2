//! What went wrong with a request, and whether its outcome is known.

use reqwest::StatusCode;
use serde::Deserialize;

use crate::trace::innermost_cause;

/// No variant holds the cluster's URL, which may carry credentials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request may or may not have taken effect, and may be sent again.
    #[error("Flink did not answer: {0}")]
    Unreachable(String),
    #[error("Flink does not know the job")]
    JobNotFound,
    #[error("the job does not run under the adaptive scheduler")]
    NotAdaptive,
    /// The request had no effect.
    #[error("Flink refused: {0}")]
    Rejected(String),
    /// As with [`Error::Unreachable`], the outcome is unknown.
    #[error("Flink's answer could not be read: {0}")]
    Unreadable(String),
    /// Only from [`Client::new`](crate::Client::new).
    #[error("cannot connect to Flink this way: {0}")]
    Address(String),
}

impl Error {
    pub(crate) fn from_transport(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Unreachable("the request timed out".to_owned());
        }
        let error = error.without_url();
        let mut cause: &dyn std::error::Error = &error;
        while let Some(inner) = cause.source() {
            cause = inner;
        }
        Self::Unreachable(cause.to_string())
    }
}

/// Signs that the JobManager lost track of a request, or is between leaders.
const PASSING_TROUBLE: [&str; 7] = [
    "TimeoutException",
    "RecipientUnreachableException",
    "RpcConnectionException",
    "FencingTokenException",
    "EndpointNotStartedException",
    "UnavailableDispatcherOperationException",
    "LeaderRetrievalException",
];

/// An answer with an error status.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    /// Absent if something other than Flink answered, such as a proxy.
    trace: Option<String>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Body {
            errors: Vec<String>,
        }
        let body = serde_json::from_slice::<Body>(body).ok();
        let trace = body.map(|body| body.errors.join("\n"));
        Self { status, trace }
    }

    pub(crate) fn says(&self, words: &str) -> bool {
        self.trace.as_ref().is_some_and(|text| text.contains(words))
    }

    pub(crate) fn is_duplicate(&self) -> bool {
        self.says("DuplicateJobSubmissionException")
            || self.says("DuplicateApplicationSubmissionException")
    }

    fn is_passing(&self) -> bool {
        // A timeout of the program's own, before it hands Flink a job, is a definite failure.
        let main_threw =
            self.says("The main method caused an error") && !self.says("Failed to execute job");
        // A JobManager that has just taken over lacks the jar that its predecessor was given.
        let lost_jar = self.says("Jar file") && self.says("does not exist");
        let troubled = lost_jar || PASSING_TROUBLE.iter().any(|sign| self.says(sign));
        self.status.as_u16() > 500 || (troubled && !main_threw)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let Some(trace) = &refusal.trace else {
            let status = format!("HTTP {}", refusal.status);
            return match refusal.status.as_u16() {
                401 | 403 | 413 => Self::Rejected(status),
                _ => Self::Unreachable(status),
            };
        };
        // The status varies by endpoint, so only the exception tells.
        if refusal.says("FlinkJobNotFoundException") {
            Self::JobNotFound
        } else if refusal.says("UnsupportedOperationException") && refusal.says("AdaptiveScheduler")
        {
            Self::NotAdaptive
        } else if refusal.is_passing() {
            Self::Unreachable(innermost_cause(trace))
        } else {
            Self::Rejected(innermost_cause(trace))
        }
    }
}

/// For a part of an observation that may be absent.
pub(crate) fn optional<T>(result: Result<T, Error>) -> Option<T> {
    let log = |error: &Error| tracing::debug!(%error, "part of a poll failed");
    result.inspect_err(log).ok()
}
