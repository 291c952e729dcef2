//! The state of each job, as the coordinator announces it and the judges follow it.

use std::collections::{BTreeSet, HashMap};

use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::message::PublishMessage;
use prost::Message;
use weir_core::id::{ClusterId, FlinkJobId, JobId};

use weir_proto::v1;

use crate::announced::{self, Announced};
use crate::bus::{Bus, Reader, Stored, Stream, decode, expecting};

/// The coordinator's side. Its writes are fenced like its records, so that one which a deposed
/// owner sent long ago cannot arrive and stand as a job's last state.
pub struct Announcer {
    bus: Bus,
    /// Where this owner's last announcement is, by subject.
    sequences: HashMap<String, u64>,
}

impl Announcer {
    pub fn new(bus: &Bus) -> Self {
        Self {
            bus: bus.clone(),
            sequences: HashMap::new(),
        }
    }

    pub async fn announce(&mut self, updates: Vec<v1::JobUpdate>) -> anyhow::Result<()> {
        let (mut subjects, mut writes) = (Vec::new(), Vec::new());
        for mut update in updates {
            update.job.iter_mut().for_each(announced::shorten);
            let subject = self.bus.subjects.job(Some(&update.id.as_str().into()));
            let last = self.sequences.remove(&subject);
            let write = last.map_or_else(PublishMessage::build, expecting);
            subjects.push(update.job.is_some().then(|| subject.clone()));
            writes.push((subject, write.payload(update.encode_to_vec().into())));
        }
        let sequences = self.bus.store_all(writes).await?;
        let written = subjects.into_iter().zip(sequences);
        self.sequences
            .extend(written.filter_map(|(subject, sequence)| Some((subject?, sequence))));
        Ok(())
    }

    /// Announces every job, and drops what is left of those that have been forgotten.
    pub async fn announce_all(&mut self, updates: Vec<v1::JobUpdate>) -> anyhow::Result<()> {
        let stream = self.bus.stream(Stream::Jobs).await?;
        let before = stream.cached_info().state.last_sequence;
        self.announce(updates).await?;
        if before > 0 {
            stream.purge().sequence(before + 1).await?;
        }
        self.sequences.retain(|_, sequence| *sequence > before);
        Ok(())
    }
}

pub struct Mirror {
    reader: Reader,
    jobs: HashMap<JobId, Announced>,
    by_cluster: HashMap<ClusterId, BTreeSet<JobId>>,
    by_run: HashMap<(ClusterId, FlinkJobId), JobId>,
}

impl Mirror {
    pub async fn open(bus: &Bus) -> anyhow::Result<Self> {
        let stream = bus.stream(Stream::Jobs).await?;
        let reader = Bus::read(&stream, bus.subjects.job(None), DeliverPolicy::All).await?;
        let mut mirror = Self {
            reader,
            jobs: HashMap::new(),

            by_cluster: HashMap::new(),
            by_run: HashMap::new(),
        };
        while let Some(stored) = mirror.reader.next_stored().await? {
            mirror.apply(&stored);
        }
        Ok(mirror)
    }

    /// Waits for the next announcement, and takes it in. Safe to cancel.
    pub async fn follow(&mut self) -> anyhow::Result<()> {
        let stored = self.reader.next().await?;
        self.apply(&stored);
        Ok(())
    }

    pub fn job(&self, id: &JobId) -> Option<&Announced> {
        self.jobs.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = (&JobId, &Announced)> {
        self.jobs.iter()
    }

    /// The job whose current run this is.
    pub fn job_of_run(
        &self,
        cluster: &ClusterId,
        run: &FlinkJobId,
    ) -> Option<(&JobId, &Announced)> {
        self.jobs
            .get_key_value(self.by_run.get(&(cluster.clone(), run.clone()))?)
    }

    pub fn jobs_on(&self, cluster: &ClusterId) -> impl Iterator<Item = (&JobId, &Announced)> {
        self.by_cluster
            .get(cluster)
            .into_iter()
            .flatten()
            .filter_map(|id| self.jobs.get_key_value(id))
    }

    /// Those of `known` that the coordinator has forgotten. None while it has announced nothing,
    /// since NATS may have just been emptied.
    pub fn forgotten<'a>(&self, known: impl Iterator<Item = &'a JobId>) -> Vec<JobId> {
        known
            .filter(|id| !self.jobs.is_empty() && !self.jobs.contains_key(*id))
            .cloned()
            .collect()
    }

    fn apply(&mut self, stored: &Stored) {
        let Some(update) = decode::<v1::JobUpdate>(&stored.message) else {
            return;
        };
        let id = JobId::from(update.id);
        let run_of = |job: &Announced| (id.cluster(), job.run.clone());
        let neighbours = self.by_cluster.entry(id.cluster()).or_default();
        if let Some(old) = self.jobs.remove(&id) {
            neighbours.remove(&id);

            // The run may have passed to another job of the same name by now.
            if self.by_run.get(&run_of(&old)) == Some(&id) {
                self.by_run.remove(&run_of(&old));
            }
        }
        if let Some(job) = update.job {
            neighbours.insert(id.clone());
            let job = Announced::new(job, update.secrets.into());
            self.by_run.insert(run_of(&job), id.clone());
            self.jobs.insert(id, job);
        }
    }
}
