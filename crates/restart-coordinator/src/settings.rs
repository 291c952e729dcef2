//! The configuration in force. The active coordinator's is the one that counts for all services.

use std::sync::{Arc, Mutex, PoisonError};

use prost::Message;
use tonic::Status;
use weir_core::config::{ClusterChanges, WeirConfig};
use weir_core::coordination::{CommandError, Fleet, WorkerJobs};
use weir_core::id::ClusterId;
use weir_core::time::Time;
use weir_proto::v1;
use weir_proto::v1::coordinator_request::Call;

use crate::api::{Refusal, texts};
use crate::executor::Executor;

/// The key of the cluster changes in the coordinator's ledger. No job's id starts with a slash.
pub(crate) const RECORD: &str = "/clusters";

/// Reads the process's file again, and lays its flags over it.
pub type Reread = Box<dyn Fn() -> anyhow::Result<WeirConfig> + Send + Sync>;

/// This process's file and flags.
pub(crate) struct Source {
    last_good: Mutex<Arc<WeirConfig>>,
    reread: Option<Reread>,
}

impl Source {
    pub(crate) fn new(config: Arc<WeirConfig>, reread: Option<Reread>) -> Arc<Self> {
        let last_good = Mutex::new(config);
        Arc::new(Self { last_good, reread })
    }

    fn last_good(&self) -> std::sync::MutexGuard<'_, Arc<WeirConfig>> {
        self.last_good
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Settings {
    source: Arc<Source>,
    changes: ClusterChanges,
    has_record: bool,
    /// Whether `changes` has yet to be committed, and the configuration to be announced.
    pub(crate) changed: bool,
}

/// All in the coordinator that goes by the configuration.
pub(crate) struct Users<'a> {
    pub(crate) fleet: &'a mut Fleet,
    pub(crate) workers: &'a mut WorkerJobs,
    pub(crate) executor: &'a mut Executor,
}

impl Settings {
    pub(crate) fn new(source: &Arc<Source>, stored: Option<ClusterChanges>) -> Self {
        let has_record = stored.is_some();
        let mut changes = stored.unwrap_or_default();
        changes.settle(&source.last_good());
        Self {
            source: source.clone(),
            changes,
            has_record,
            changed: true,
        }
    }

    /// There is none until a cluster is added or removed, so a new Weir takes that of a backup.
    pub(crate) fn record(&mut self) -> Option<ClusterChanges> {
        self.has_record |= self.changes != ClusterChanges::default();
        self.has_record.then(|| self.changes.clone())
    }

    pub(crate) fn in_force(&self) -> Arc<WeirConfig> {
        Arc::new(self.changes.apply(&self.base()))
    }

    fn base(&self) -> Arc<WeirConfig> {
        self.source.last_good().clone()
    }

    /// The file may have changed while this instance stood by.
    pub(crate) fn catch_up(&mut self, users: &mut Users) {
        if self.source.reread.is_some()
            && let Err(Refusal(status)) = self.reload(users, false)
        {
            tracing::warn!(
                error = status.message(),
                "cannot take up the file as it is now"
            );
        }
        for warning in self.changes.overrides(&self.base()) {
            tracing::warn!("{warning}");
        }
    }

    /// Returns the encoded response, if the call is about the configuration or the clusters.
    pub(crate) fn answer(
        &mut self,
        call: &Call,
        users: &mut Users,
        now: Time,
    ) -> Option<Result<Vec<u8>, Status>> {
        let answer = match call {
            Call::ListClusters(_) => {
                let clusters = self.clusters(users.fleet, now).collect();
                Ok(v1::ListClustersResponse { clusters }.encode_to_vec())
            }
            Call::AddCluster(request) => self
                .add(request, users, now)
                .map(|added| added.encode_to_vec()),
            Call::RemoveCluster(request) => self
                .remove(request, users, now)
                .map(|removed| removed.encode_to_vec()),
            Call::ReloadConfig(request) => self.reload(users, request.force).map(|warnings| {
                tracing::info!("reloaded the configuration");
                v1::ReloadConfigResponse { warnings }.encode_to_vec()
            }),
            _ => return None,
        };
        Some(answer.map_err(|refusal| refusal.0))
    }

    fn clusters<'a>(
        &'a self,
        fleet: &'a Fleet,
        now: Time,
    ) -> impl Iterator<Item = v1::Cluster> + 'a {
        fleet.cluster_statuses(now).map(|status| v1::Cluster {
            name: status.id.to_string(),
            url: status
                .configured
                .map(|cluster| cluster.shown_url())
                .unwrap_or_default(),
            elastic: status.configured.is_some_and(|cluster| cluster.elastic),
            added: self.changes.has_added(status.id),
            silence: status.silence.as_ref().map(Into::into),
            flink_version: status.flink_version.unwrap_or_default().to_owned(),
            jobs: status.jobs,
            managed_jobs: status.managed_jobs,
        })
    }

    fn cluster(&self, fleet: &Fleet, name: &str, now: Time) -> Option<v1::Cluster> {
        self.clusters(fleet, now)
            .find(|cluster| cluster.name == name)
    }

    fn add(
        &mut self,
        request: &v1::AddClusterRequest,
        users: &mut Users,
        now: Time,
    ) -> Result<v1::AddClusterResponse, Refusal> {
        let (base, mut changes) = (self.base(), self.changes.clone());
        changes
            .add(&base, &request.name, &request.url, request.elastic)
            .map_err(|error| CommandError::Invalid(error.to_string()))?;
        self.take_on(base, changes, users, false)?;
        tracing::info!(cluster = request.name, "added a cluster");
        let cluster = self.cluster(users.fleet, &request.name, now);
        Ok(v1::AddClusterResponse { cluster })
    }

    fn remove(
        &mut self,
        request: &v1::RemoveClusterRequest,
        users: &mut Users,
        now: Time,
    ) -> Result<v1::RemoveClusterResponse, Refusal> {
        let Some(cluster) = self.cluster(users.fleet, &request.name, now) else {
            let problem = format!(
                "no cluster is called `{}`; `weir clusters` lists them",
                request.name
            );
            return Err(Refusal(Status::not_found(problem)));
        };
        let (base, mut changes) = (self.base(), self.changes.clone());
        let id = ClusterId::from(cluster.name);
        changes.remove(&base, &id);
        self.take_on(base, changes, users, request.force)?;
        if request.forget_jobs {
            users.fleet.forget_jobs_on(&id);
        }
        let jobs_kept = if request.forget_jobs { 0 } else { cluster.jobs };
        tracing::info!(cluster = request.name, jobs_kept, "removed a cluster");
        Ok(v1::RemoveClusterResponse { jobs_kept })
    }

    /// Returns the warnings.
    fn reload(&mut self, users: &mut Users, force: bool) -> Result<Vec<String>, Refusal> {
        let Some(reread) = &self.source.reread else {
            let problem =
                "the restart-coordinator was started without `--config`, so it has no file to read";
            return Err(Refusal(Status::failed_precondition(problem)));
        };
        let kept = |Refusal(status): Refusal| {
            let problem = format!("the old configuration stays: {}", status.message());
            Refusal(Status::new(status.code(), problem))
        };
        let base =
            reread().map_err(|error| kept(CommandError::Invalid(format!("{error:#}")).into()))?;
        let mut changes = self.changes.clone();
        changes.settle(&base);
        let mut warnings = texts(base.warnings());
        warnings.extend(changes.overrides(&base));
        if base.leases != self.base().leases {
            warnings.push(
                "`weir.workers.*` takes effect when the failure-detector starts again".to_owned(),
            );
        }
        self.take_on(Arc::new(base), changes, users, force)
            .map_err(kept)?;
        Ok(warnings)
    }

    /// Changes all or nothing.
    fn take_on(
        &mut self,
        base: Arc<WeirConfig>,
        changes: ClusterChanges,
        users: &mut Users,
        force: bool,
    ) -> Result<(), Refusal> {
        let config = Arc::new(changes.apply(&base));
        users.fleet.check_config(&config, force)?;
        users.workers.check_config(&config)?;
        users
            .executor
            .connect(&config)
            .map_err(|error| CommandError::Invalid(format!("{error:#}")))?;
        users.fleet.reconfigure(config.clone());
        users.workers.take_on(config);
        *self.source.last_good() = base;
        (self.changes, self.changed) = (changes, true);
        Ok(())
    }
}
