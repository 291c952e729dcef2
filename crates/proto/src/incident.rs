//! Incidents, pauses and diagnoses.

use weir_core::health::{Circumstances, Diagnosis};
use weir_core::incidents::{Incident, Kind, Listed, Pause, Scope, Severity, Step};
use weir_core::reason::Reason;
use weir_core::time::Time;

use crate::v1;
use crate::v1::scope::Extent;
use crate::wire::{self, same_variants};

const MOST_JOBS_NAMED: usize = 100;
const MOST_STEPS_OF_PARTS: usize = 12;

same_variants!(Severity, v1::Severity: Info, Warning, Critical);
same_variants!(
    Kind, v1::IncidentKind: Straggler, Restarted, Failed, WaitingForSlots, CheckpointsStopped, Hung, CrashLoop,
    RescaleFailed, Lost, Down, SilentTaskmanager, ClusterUnreachable, JobmanagerLost, FailingTogether
);

fn step(step: &Step) -> v1::incident::Step {
    v1::incident::Step {
        time: Some(wire::timestamp(step.at)),
        reason: Some((&step.reason).into()),
    }
}

impl From<&Incident> for v1::Incident {
    fn from(incident: &Incident) -> Self {
        let scope = &incident.scope;
        Self {
            id: incident.id.clone(),
            cluster: scope.cluster().map(|it| it.to_string()).unwrap_or_default(),
            job: scope.job().map(ToString::to_string).unwrap_or_default(),
            kind: v1::IncidentKind::from(incident.kind).into(),
            severity: v1::Severity::from(incident.severity).into(),
            start_time: Some(wire::timestamp(incident.began)),
            notice_time: Some(wire::timestamp(incident.noticed)),
            end_time: incident.ended.map(wire::timestamp),
            time_to_recover: incident.time_to_recover().map(wire::span),
            what: Some((&incident.what).into()),
            cause: incident.cause.clone(),
            affected: incident.affected.clone(),
            flink_restarts: incident.restarts,
            steps: incident.steps.iter().map(step).collect(),
            ..Self::default()
        }
    }
}

impl From<&Listed<'_>> for v1::Incident {
    fn from(listed: &Listed<'_>) -> Self {
        let mut incident = Self::from(listed.incident);
        incident.part_of = listed.part_of.map(|whole| whole.id.clone());
        let mut jobs: Vec<_> = listed
            .parts
            .iter()
            .filter_map(|it| it.scope.job())
            .collect();
        jobs.dedup();
        incident.job_count = jobs.len() as u32;
        incident.jobs = jobs
            .iter()
            .take(MOST_JOBS_NAMED)
            .map(ToString::to_string)
            .collect();
        let restarts = listed.parts.iter().map(|part| part.restarts);
        incident.flink_restarts = restarts.fold(incident.flink_restarts, u32::saturating_add);
        // What Weir did about a wider incident is what it did about its jobs.
        let mut latest: Vec<_> = listed
            .parts
            .iter()
            .filter_map(|it| Some((it.steps.last()?, &it.scope)))
            .collect();
        latest.sort_by_key(|(last, _)| last.at);
        for (last, scope) in latest.into_iter().take(MOST_STEPS_OF_PARTS) {
            let mut named = last.clone();
            named.reason.text = format!("{scope}: {}", last.reason);
            incident.steps.push(step(&named));
        }
        incident
    }
}

impl From<&Pause> for v1::Pause {
    fn from(pause: &Pause) -> Self {
        let extent = Some(match &pause.scope {
            Scope::Everything => Extent::Everything(true),
            Scope::Cluster(cluster) => Extent::Cluster(cluster.to_string()),
            Scope::Job(job) => Extent::Job(job.to_string()),
        });
        Self {
            scope: Some(v1::Scope { extent }),
            since: Some(wire::timestamp(pause.since)),
            note: pause.note.clone(),
        }
    }
}

impl From<Diagnosis> for v1::HealthDiagnosed {
    fn from(diagnosis: Diagnosis) -> Self {
        Self {
            run: diagnosis.run.to_string(),
            kind: diagnosis
                .kind
                .map(v1::IncidentKind::from)
                .unwrap_or_default()
                .into(),
            since: Some(wire::timestamp(diagnosis.since)),
            cause: diagnosis.cause,
            affected: diagnosis.affected,
            restarts: diagnosis
                .restarts
                .into_iter()
                .map(wire::timestamp)
                .collect(),
            alongside: diagnosis.alongside,
        }
    }
}

impl v1::HealthDiagnosed {
    pub(crate) fn diagnosis(self, what: Reason, made: Time) -> Diagnosis {
        Diagnosis {
            kind: self.kind().try_into().ok(),
            run: self.run.into(),
            what,
            since: wire::time(self.since),
            made,
            cause: self.cause,
            affected: self.affected,
            restarts: self
                .restarts
                .into_iter()
                .map(Some)
                .map(wire::time)
                .collect(),
            alongside: self.alongside,
        }
    }
}

impl v1::Job {
    pub fn incident_kind(&self) -> Option<Kind> {
        self.incident.as_ref()?.kind().try_into().ok()
    }

    /// What the failure-detector needs to know of the job.
    pub fn circumstances(&self) -> Circumstances {
        let duration = |span: Option<_>| wire::duration(span?).ok();
        let default = || weir_core::config::HealthSettings::default().longest_pause;
        Circumstances {
            longest_pause: duration(self.longest_pause).unwrap_or_else(default),
            trial: duration(self.rescale_trial),
            at_rest: self.state() == v1::JobState::Running,
            incident: self.incident_kind(),
            elastic: self.elastic,
            taskmanager_silent: false,
        }
    }
}
