//! Diagnoses of the jobs that Flink has not given up on. The rules are in [`weir_core::health`].

use std::collections::HashMap;

use weir_chassis::judge::Judge;
use weir_chassis::trace::Traced;
use weir_core::detection::Watch;
use weir_core::health::{Circumstances, Diagnosis, Heartbeats};
use weir_core::id::{ClusterId, JobId};
use weir_core::incidents;
use weir_core::observation::{ClusterObservation, JobObservation, Observation};
use weir_core::workers::CLUSTER;
use weir_proto::v1::event::Kind;

#[derive(Default)]
pub(crate) struct Doctor {
    clusters: HashMap<ClusterId, Heartbeats>,
}

impl Doctor {
    pub(crate) fn examine(&mut self, judge: &mut Judge<Watch>, observation: &Traced<Observation>) {
        let found = match &observation.value {
            seen if seen.cluster().as_str() == CLUSTER => None,
            Observation::Cluster(seen) => self.examine_cluster(judge, seen),
            Observation::Job(seen) => self.examine_job(judge, seen),
        };
        match found {
            Some((id, Some(diagnosis))) => {
                let (reason, parent) = (diagnosis.what.clone(), observation.parent.as_deref());
                let kind = Kind::HealthDiagnosed(diagnosis.into());
                judge.decide(&id, &reason, Some(kind), parent);
            }
            Some((id, None)) => judge.remember(&id),
            None => {}
        }
    }

    /// Returns the record to commit, if any, and what to send with it.
    fn examine_job(
        &self,
        judge: &mut Judge<Watch>,
        seen: &JobObservation,
    ) -> Option<(JobId, Option<Diagnosis>)> {
        let (id, job) = judge.jobs.job_of_run(&seen.cluster, &seen.run)?;
        if !job.has_run() {
            return None;
        }
        let heartbeats = self.clusters.get(&seen.cluster);
        let circumstances = Circumstances {
            taskmanager_silent: heartbeats.is_some_and(Heartbeats::any_silent),
            ..job.circumstances
        };
        let health = &mut judge.records.entry(id.clone()).or_default().health;
        let (mut diagnosis, learned) = (health.examine(seen, &circumstances), health.take_lesson());
        if let Some(hang) = diagnosis
            .as_mut()
            .filter(|it| it.kind == Some(incidents::Kind::Hung))
        {
            let others = judge.records.iter().filter(|(other, _)| *other != id);
            hang.alongside = others
                .filter(|(_, it)| it.health.is_suspect(seen.at))
                .count() as u32;
        }
        (diagnosis.is_some() || learned).then(|| (id.clone(), diagnosis))
    }

    fn examine_cluster(
        &mut self,
        judge: &mut Judge<Watch>,
        seen: &ClusterObservation,
    ) -> Option<(JobId, Option<Diagnosis>)> {
        let roster = seen.answer.as_ref().ok()?.roster.as_ref()?;
        let heartbeats = self.clusters.entry(seen.cluster.clone()).or_default();
        let diagnosis = heartbeats.examine(roster, seen.at)?;
        // An event goes out with the commit of a record.
        let id = JobId::new(&seen.cluster, "");
        judge.records.entry(id.clone()).or_default();
        Some((id, Some(diagnosis)))
    }
}
