//! Finding the job that a person means, on Flink or on workers.

use std::collections::BTreeMap;

use super::commands::CommandError;
use super::fleet::Fleet;
use super::job::Job;
use super::worker_jobs::WorkerJobs;
use crate::id::JobId;
use crate::workers;

/// How alike, from 0 to 1, a job's name must be to what was typed to be worth suggesting.
const SUGGEST_FROM: f64 = 0.8;
const MOST_IDS_NAMED: usize = 10;

impl Fleet {
    /// Finds a job by its id, its Flink job id, or its name where that is unique among live jobs.
    pub fn resolve(&self, wanted: &str) -> Result<JobId, CommandError> {
        match &self.going_by(wanted)[..] {
            [job] => Ok(job.id.clone()),
            [] => Err(no_such_job(wanted, nearest(wanted, self.names()))),
            found => {
                let ids = found.iter().take(MOST_IDS_NAMED).map(|job| job.id.as_str());
                Err(CommandError::Invalid(format!(
                    "`{wanted}` names {} jobs; use an id: {}",
                    found.len(),
                    ids.collect::<Vec<_>>().join(", ")
                )))
            }
        }
    }

    /// The jobs that `wanted` may mean, in order. Live ones hide those that have ended.
    fn going_by(&self, wanted: &str) -> Vec<&Job> {
        if let Some(job) = self.jobs.get(wanted) {
            return vec![job];
        }
        let mut found = BTreeMap::new();
        for (cluster_id, cluster) in &self.clusters {
            // A job's id begins with its cluster and its name, even if it is that of a twin.
            let plain = JobId::new(cluster_id, wanted);
            let alike = self.jobs.range(plain.clone()..);
            let alike = alike.take_while(|(id, _)| id.as_str().starts_with(plain.as_str()));
            found.extend(alike.filter(|(id, job)| **id == plain || job.name == wanted));
            let by_run = cluster.runs.get(wanted);
            found.extend(by_run.and_then(|id| self.jobs.get_key_value(id)));
        }
        let mut found: Vec<_> = found.into_values().collect();
        if found.iter().any(|job| !job.phase.has_ended()) {
            found.retain(|job| !job.phase.has_ended());
        }
        found.into_iter().map(AsRef::as_ref).collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.jobs.values().map(|job| job.name.as_str())
    }
}

impl WorkerJobs {
    /// Finds a worker job by its id or its name. `None` leaves the name to the Flink jobs.
    pub fn resolve(&self, wanted: &str, on_flink: &Fleet) -> Result<Option<JobId>, CommandError> {
        if let Some((id, _)) = self.dossiers.get_key_value(wanted) {
            return Ok(Some(id.clone()));
        }
        let id = Some(workers::Fleet::job_id(wanted)).filter(|id| self.dossiers.contains_key(id));
        match (id, &on_flink.going_by(wanted)[..]) {
            (Some(id), []) => Ok(Some(id)),
            (None, []) => {
                let names = self.dossiers.values().map(|dossier| dossier.run.as_str());
                match nearest(wanted, names) {
                    None => Ok(None),
                    name => Err(no_such_job(wanted, name)),
                }
            }
            (Some(_), [other]) if other.id.as_str() == wanted => Ok(None),
            (Some(id), _) => Err(CommandError::Invalid(format!(
                "`{wanted}` names {id} and a Flink job too; use an id, which is CLUSTER/NAME"
            ))),
            (None, _) => Ok(None),
        }
    }
}

/// The name that was most likely meant, if any is close.
fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = names.map(|name| (strsim::jaro_winkler(name, wanted), name));
    let close = likeness.filter(|(score, _)| *score >= SUGGEST_FROM);
    close
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

fn no_such_job(wanted: &str, nearest: Option<&str>) -> CommandError {
    let hint = nearest.map_or_else(
        || "`weir jobs` lists them".to_owned(),
        |name| format!("did you mean `{name}`?"),
    );
    CommandError::NoSuchJob(format!("`{wanted}`; {hint}"))
}
