//! Keeps each job's series. Trouble with it is logged, and never holds up a decision.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::SetOnce;
use tokio::task::spawn_blocking;
use weir_chassis::health::Health;
use weir_chassis::mirror::Mirror;
use weir_chassis::store::SeriesStore;
use weir_core::id::JobId;
use weir_core::scaling::{Assessment, JobView};
use weir_core::series::{Chunks, Recorder, Series};
use weir_core::time::Time;

/// Set once the store has been opened. Without one, a series is only the last few minutes.
#[derive(Clone, Default)]
pub(crate) struct Shelf(Arc<SetOnce<Option<SeriesStore>>>);

impl Shelf {
    /// Opening reads all of the store, which is far larger than the records. So it waits until
    /// this process decides again.
    pub(crate) async fn open(self, folder: PathBuf, health: Health) {
        health.all_serving().await;
        let open = move || {
            SeriesStore::open(&folder).inspect_err(|error| {
                tracing::warn!(?folder, %error, "cannot keep the jobs' series; delete the folder to start them afresh");
            })
        };
        let store = spawn_blocking(open).await.ok().and_then(Result::ok);
        let _ = self.0.set(store);
    }

    fn store(&self) -> Option<&SeriesStore> {
        self.0.get()?.as_ref()
    }
}

pub(crate) struct Archive {
    shelf: Shelf,
    recorders: HashMap<JobId, Recorder>,
}

impl Archive {
    pub(crate) fn new(shelf: Shelf) -> Self {
        Self {
            shelf,
            recorders: HashMap::new(),
        }
    }

    pub(crate) fn record(&mut self, id: &JobId, job: &JobView, found: &Assessment, now: Time) {
        let turn = self.recorders.len();
        let recorder = (self.recorders.entry(id.clone())).or_insert_with(|| Recorder::new(turn));
        if let Some(store) = self.shelf.store().filter(|_| recorder.is_due(now)) {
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
        let (shelf, recorder) = (self.shelf.clone(), self.recorders.get(&id).cloned());
        async move {
            let mut chunks = match shelf.0.wait().await {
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
        let Some(store) = self.shelf.store().filter(|_| !known.is_empty()).cloned() else {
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
    fn drop(&mut self) {
        if let Some(store) = self.shelf.store() {
            for (id, recorder) in &mut self.recorders {
                save(store, id, recorder);
            }
            // The process may end before sled's own thread gets to it.
            if let Err(error) = store.flush() {
                tracing::warn!(%error, "cannot save the jobs' series");
            }
        }
    }
}

fn save(store: &SeriesStore, id: &JobId, recorder: &mut Recorder) {
    if let Err(error) = store.update(id, recorder.places(), |chunks| recorder.take(chunks)) {
        tracing::warn!(job = id.as_str(), %error, "cannot save a job's series");
    }
}
