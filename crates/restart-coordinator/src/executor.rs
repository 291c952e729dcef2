//! Makes the calls that the fleet orders.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context as _;
use tokio::sync::Semaphore;
use tracing::Instrument;
use weir_chassis::{metrics, trace};
use weir_core::config::WeirConfig;
use weir_core::coordination::{Answer, Call, Order, Submission};
use weir_core::id::ClusterId;
use weir_flink::{Client, Error};

use crate::shelf::Shelf;
use crate::{SERVICE, checkpoint_folder};

/// Each submission runs a program in the JobManager, which many at once would exhaust.
const SUBMISSIONS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub(crate) struct Executor {
    clusters: Arc<BTreeMap<ClusterId, (Client, Arc<Semaphore>)>>,
    shelf: Shelf,
}

impl Executor {
    pub(crate) fn new(config: &WeirConfig, shelf: Shelf) -> anyhow::Result<Self> {
        let clusters = Arc::default();
        let mut executor = Self { clusters, shelf };
        executor.connect(config)?;
        Ok(executor)
    }

    /// Calls go to these clusters from here on. Those under way keep their own.
    pub(crate) fn connect(&mut self, config: &WeirConfig) -> anyhow::Result<()> {
        let clusters = config.clusters.iter().map(|(id, cluster)| {
            let client = Client::with_access(&cluster.url, &cluster.access)
                .with_context(|| format!("cluster `{id}`"))?;
            let known = self
                .clusters
                .get(id)
                .map(|(_, submissions)| submissions.clone());
            let submissions =
                known.unwrap_or_else(|| Arc::new(Semaphore::new(SUBMISSIONS_AT_ONCE)));
            Ok((id.clone(), (client, submissions)))
        });
        self.clusters = Arc::new(clusters.collect::<anyhow::Result<_>>()?);
        Ok(())
    }

    pub(crate) fn shelf(&self) -> &Shelf {
        &self.shelf
    }

    pub(crate) async fn execute(&self, order: &Order) -> Answer {
        let Some((client, submissions)) = self.clusters.get(&order.job.cluster()) else {
            return Answer::Unknown("the job's cluster is not configured".to_owned());
        };
        let span = |name| {
            let span = trace::span(SERVICE, name, order.trace.as_deref());
            trace::about(&span, &order.job);
            span
        };
        let outcome = match &order.call {
            Call::Submit(submission) => {
                let _permit = submissions.acquire().await;
                self.submit(client, submission)
                    .instrument(span("flink_submit"))
                    .await
            }
            Call::Rescale { run, to } => client
                .rescale(run, to)
                .instrument(span("flink_rescale"))
                .await
                .map(|()| Answer::Done),
            Call::CarrySize { run, to } => client
                .rescale_matching(run, to)
                .instrument(span("flink_rescale"))
                .await
                .map(|()| Answer::Done),
            Call::Savepoint { run, trigger } => {
                client
                    .savepoint(run, trigger)
                    .instrument(span("flink_savepoint"))
                    .await
            }
            Call::Cancel { run } => client
                .cancel(run)
                .instrument(span("flink_cancel"))
                .await
                .map(|()| Answer::Done),
            Call::FindCheckpoint {
                folder,
                instance_credentials,
            } => {
                let found = checkpoint_folder::newest(
                    folder,
                    checkpoint_folder::environment(),
                    *instance_credentials,
                )
                .instrument(span("find_checkpoint"))
                .await;
                Ok(found.map_or_else(|error| Answer::Refused(format!("{error:#}")), Answer::Found))
            }
        };
        let cluster = order.job.cluster();
        metrics::FLINK_CALLS.add(
            1,
            &[
                ("cluster", cluster.as_str()),
                ("outcome", metrics::outcome(&outcome)),
            ],
        );
        outcome.unwrap_or_else(|error| match error {
            Error::Rejected(cause) => Answer::Refused(cause),
            Error::NotAdaptive => Answer::Refused(error.to_string()),
            _ => Answer::Unknown(error.to_string()),
        })
    }

    async fn submit(&self, client: &Client, submission: &Submission) -> Result<Answer, Error> {
        let spec = &submission.spec;
        let jar = match self.shelf.fetch(&spec.jar_sha256).await {
            Ok(jar) => jar,
            Err(error) => return Ok(Answer::Unknown(format!("{error:#}"))),
        };
        // A refused listing says nothing about an earlier try at this submission.
        let listing = client
            .jobs()
            .await
            .map_err(|error| Error::Unreachable(error.to_string()))?;
        if let Some(answer) = submission.answered_by(&listing) {
            return Ok(answer);
        }
        let submission = weir_flink::Submission {
            run: submission.run.clone(),
            jar: &jar,
            entry_class: spec.entry_class.as_deref(),
            args: &spec.args,
            parallelism: spec.parallelism,
            configuration: &spec.configuration,
            restore_from: submission.from.as_deref(),
        };
        client.submit(&submission).await.map(|_| Answer::Done)
    }
}
