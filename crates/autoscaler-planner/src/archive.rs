//! Keeps each job's series. Trouble with it is logged, and never holds up a decision.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::task::spawn_blocking;
use weir_chassis::mirror::Mirror;
use weir_chassis::store::SeriesStore;
use weir_core::id::JobId;
use weir_core::scaling::{Assessment, JobView};
use weir_core::series::{Chunks, Recorder, Series};
use weir_core::time::Time;

pub(crate) struct Archive {
    /// Without one, a series is only the last few minutes.
    store: Option<SeriesStore>,
    recorders: HashMap<JobId, Recorder>,
}

impl Archive {
    pub(crate) async fn open(planner: PathBuf) -> anyhow::Result<Self> {
        let store = spawn_blocking(move || SeriesStore::open(&planner)).await?;
        let store = store.inspect_err(|error| {
            tracing::warn!(error = format!("{error:#}"), "cannot keep the jobs' series");
        });
        Ok(Self {
            store: store.ok(),
            recorders: HashMap::new(),
        })
    }

    pub(crate) fn record(&mut self, id: &JobId, job: &JobView, found: &Assessment, now: Time) {
        let turn = self.recorders.len();
        let recorder = (self.recorders.entry(id.clone())).or_insert_with(|| Recorder::new(turn));
        if let Some(store) = self.store.as_ref().filter(|_| recorder.is_due(now)) {
            save(store, id, recorder);
        }
        recorder.record(job, found, now);
    }

    pub(crate) fn read(&self, id: &JobId, span: Duration, now: Time) -> io::Result<Series> {
        let mut chunks = match &self.store {
            Some(store) => store.load_all(id)?,
            None => Chunks::new(),
        };
        if let Some(recorder) = self.recorders.get(id) {
            recorder.merge_into(&mut chunks);
        }
        Ok(Series::read(&chunks, span, now))
    }

    /// Drops the series of the jobs that the coordinator has forgotten.
    pub(crate) fn sweep(&mut self, jobs: &Mirror) {
        for gone in jobs.forgotten(self.recorders.keys()) {
            self.recorders.remove(&gone);
        }
        let known: Vec<_> = jobs.all().map(|(id, _)| id.clone()).collect();
        // NATS may have just been emptied.
        let Some(store) = self.store.clone().filter(|_| !known.is_empty()) else {
            return;
        };
        spawn_blocking(move || {
            if let Err(error) = store.keep_only(&known) {
                tracing::warn!(%error, "cannot drop the series of forgotten jobs");
            }
        });
    }

    /// Saves what is not on disk yet.
    pub(crate) async fn close(self) -> anyhow::Result<()> {
        let Some(store) = self.store else {
            return Ok(());
        };
        let save_all = move || {
            for (id, mut recorder) in self.recorders {
                save(&store, &id, &mut recorder);
            }
        };
        Ok(spawn_blocking(save_all).await?)
    }
}

fn save(store: &SeriesStore, id: &JobId, recorder: &mut Recorder) {
    if let Err(error) = store.update(id, recorder.places(), |chunks| recorder.take(chunks)) {
        tracing::warn!(job = id.as_str(), %error, "cannot save a job's series");
    }
}
