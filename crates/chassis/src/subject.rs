//! The names of subjects and streams.

use sha2::{Digest, Sha256};
use weir_core::id::{ClusterId, JobId};

use crate::Service;

/// Builds every subject of one Weir, so that several can share a NATS server.
#[derive(Clone, Debug)]
pub(crate) struct Subjects {
    namespace: String,
}

/// Names are users' text, and may hold dots, spaces and wildcards; a digest holds none of them.
pub(crate) fn token(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

/// `cluster.job`, or a wildcard for all jobs.
pub(crate) fn job_tokens(job: Option<&JobId>) -> String {
    match job {
        Some(job) => format!("{}.{}", token(job.cluster().as_str()), token(job.as_str())),
        None => "*.*".to_owned(),
    }
}

impl Subjects {
    pub(crate) fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
        }
    }

    pub(crate) fn stream(&self, kind: &str) -> String {
        format!("{}_{kind}", self.namespace)
    }

    pub(crate) fn under(&self, kind: &str, rest: &str) -> String {
        format!("{}.{kind}.{rest}", self.namespace)
    }

    pub(crate) fn observed(&self, cluster: Option<&ClusterId>) -> String {
        self.under(
            "observed",
            &cluster.map_or_else(|| "*".to_owned(), |cluster| token(cluster.as_str())),
        )
    }

    /// `role` is `verdict`, `change`, or `*` for both.
    pub(crate) fn event(&self, job: Option<&JobId>, role: &str) -> String {
        self.under("events", &format!("{}.{role}", job_tokens(job)))
    }

    pub(crate) fn job(&self, job: Option<&JobId>) -> String {
        self.under("jobs", &job_tokens(job))
    }

    pub(crate) fn record(&self, book: &str, job: Option<&JobId>) -> String {
        self.under("records", &format!("{book}.{}", job_tokens(job)))
    }

    pub(crate) fn lease(&self, service: Service) -> String {
        self.under("leases", service.name())
    }

    pub(crate) fn call(&self, service: Service) -> String {
        self.under("calls", service.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_tokens_or_wildcards() {
        let subject = Subjects::new("weir").job(Some(&JobId::new(&"a.b".into(), "a.b >* 주문")));
        assert_eq!(subject.split('.').count(), 4);
        assert!(
            subject
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '.'),
            "{subject}"
        );
    }
}
