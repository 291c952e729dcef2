//! Keeps each job's series. Trouble with it is logged, and never holds up a decision.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, RwLock};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use weir_chassis::health::Health;
use weir_chassis::mirror::Mirror;
use weir_chassis::store::SeriesStore;
use weir_core::id::JobId;
use weir_core::scaling::{Assessment, JobView};
use weir_core::series::{Chunks, Recorder, Series};
use weir_core::time::Time;

/// The longest that the start of other services delays the opening, and that saving delays the end.
const PATIENCE: Duration = Duration::from_secs(10);

/// The store, which outlasts the planner's terms.
pub(crate) struct Vault {
    folder: PathBuf,
    health: Health,
    /// Without a store, a series is only the last few minutes.
    store: OnceCell<Option<SeriesStore>>,
    /// Each last save of a term holds it for reading.
    saving: Arc<RwLock<()>>,
}

impl Vault {
    pub(crate) fn new(folder: PathBuf, health: Health) -> Arc<Self> {
        Arc::new(Self {
            folder,
            health,
            store: OnceCell::new(),
            saving: Arc::default(),
        })
    }

    /// Opening reads all of the store, which is far larger than the records. So it waits until
    /// this process decides again.
    async fn open(&self) -> Option<&SeriesStore> {
        let open = async || {
            let _ = timeout(PATIENCE, self.health.all_started()).await;
            let folder = self.folder.clone();
            let open = move || {
                SeriesStore::open(&folder).inspect_err(|error| {
                    tracing::warn!(?folder, %error, "cannot keep the jobs' series; delete the folder to start them afresh");
                })
            };
            spawn_blocking(open).await.ok().and_then(Result::ok)
        };
        self.store.get_or_init(open).await.as_ref()
    }

    fn store(&self) -> Option<&SeriesStore> {
        self.store.get()?.as_ref()
    }

    pub(crate) async fn saved(&self) {
        let _ = timeout(PATIENCE, self.saving.write()).await;
    }
}

pub(crate) struct Archive {
    vault: Arc<Vault>,
    recorders: HashMap<JobId, Recorder>,
}

impl Archive {
    pub(crate) fn new(vault: &Arc<Vault>) -> Self {
        let opening = vault.clone();
        tokio::spawn(async move { opening.open().await.map(drop) });
        Self {
            vault: vault.clone(),
            recorders: HashMap::new(),
        }
    }

    pub(crate) fn record(&mut self, id: &JobId, job: &JobView, found: &Assessment, now: Time) {
        let turn = self.recorders.len();
        let recorder = (self.recorders.entry(id.clone())).or_insert_with(|| Recorder::new(turn));
        if let Some(store) = self.vault.store().filter(|_| recorder.is_due(now)) {
            save(store, id, recorder);
        }
        recorder.record(job, found, now);
    }

    /// It waits for the store, if that is still being opened.
    pub(crate) fn read(
        &self,
        id: JobId,
        span: Duration,
        now: Time,
    ) -> impl Future<Output = anyhow::Result<Series>> + use<> {
        let (vault, recorder) = (self.vault.clone(), self.recorders.get(&id).cloned());
        async move {
            let mut chunks = match vault.open().await {
                Some(store) => store.load_all(&id)?,
                None => Chunks::new(),
            };
            if let Some(recorder) = recorder {
                recorder.merge_into(&mut chunks);
            }
            Ok(Series::read(&chunks, span, now))
        }
    }

    /// Starts to drop the series of the jobs that the coordinator has forgotten.
    pub(crate) fn sweep(&mut self, jobs: &Mirror) {
        for gone in jobs.forgotten(self.recorders.keys()) {
            self.recorders.remove(&gone);
        }
        let known: HashSet<_> = jobs.all().map(|(id, _)| id.clone()).collect();
        // NATS may have just been emptied.
        let Some(store) = self.vault.store().filter(|_| !known.is_empty()).cloned() else {
            return;
        };
        let sweep = move || {
            let mut forgotten = store.jobs()?.into_iter().filter(|id| !known.contains(id));
            forgotten.try_for_each(|id| store.remove(&id))
        };
        spawn_blocking(move || {
            if let Err(error) = sweep() {
                tracing::warn!(%error, "cannot drop the series of forgotten jobs");
            }
        });
    }
}

impl Drop for Archive {
    /// On a thread, so that a slow disk does not delay the next planner.
    fn drop(&mut self) {
        let Some(store) = self.vault.store().cloned() else {
            return;
        };
        let recorders = std::mem::take(&mut self.recorders);
        let saving = self.vault.saving.clone().try_read_owned();
        spawn_blocking(move || {
            for (id, mut recorder) in recorders {
                save(&store, &id, &mut recorder);
            }
            // The process may end before sled's own thread gets to it.
            if let Err(error) = store.flush() {
                tracing::warn!(%error, "cannot save the jobs' series");
            }
            drop(saving);
        });
    }
}

fn save(store: &SeriesStore, id: &JobId, recorder: &mut Recorder) {
    if let Err(error) = store.update(id, recorder.places(), |chunks| recorder.take(chunks)) {
        tracing::warn!(job = id.as_str(), %error, "cannot save a job's series");
    }
}
