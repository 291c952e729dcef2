//! Incidents of a cluster or of many jobs. The incidents of jobs that fall within one are part of
//! it, and are neither listed nor alerted by themselves.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::desk::Desk;
use super::incident::{Incident, Kind, Scope, Severity};
use crate::health::Diagnosis;
use crate::id::{ClusterId, JobId};
use crate::reason::Reason;
use crate::time::Time;

/// Troubles that begin this close to each other are taken to have one cause.
const TOGETHER_WITHIN: Duration = Duration::from_mins(2);
/// How long a shared incident waits for the incidents of its jobs, which are noticed one by one.
const GATHER_FOR: Duration = Duration::from_mins(1);
/// Flink fails a TaskManager's tasks as it drops it from its list.
const AFTERMATH: Duration = Duration::from_secs(30);
/// The detector repeats that a TaskManager is silent, unless it has itself been restarted.
const UNCONFIRMED_FOR: Duration = Duration::from_mins(2);

#[derive(Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
enum Shared {
    FailingTogether { jobs: usize },
    JobmanagerReplaced { jobs: usize },
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FailingTogether { jobs } => write!(
                f,
                "{jobs} jobs ran into trouble together, which points to something that they share; Weir restarts none of them for hanging"
            ),
            Self::JobmanagerReplaced { jobs } => write!(
                f,
                "a new JobManager without high availability has forgotten the cluster's live jobs ({jobs})"
            ),
        }
    }
}

/// An incident as it is shown.
#[derive(Clone, Debug)]
pub struct Listed<'a> {
    pub incident: &'a Incident,
    pub part_of: Option<&'a Incident>,
    /// The incidents of jobs that are part of it.
    pub parts: Vec<&'a Incident>,
}

impl Incident {
    fn can_be_shared(&self) -> bool {
        self.scope.job().is_some() && !matches!(self.kind, Kind::Straggler | Kind::RescaleFailed)
    }

    fn covers(&self, part: &Self) -> bool {
        let until = |after| self.ended.is_none_or(|ended| part.noticed <= ended + after);
        let near = |of: Time| part.began.since(of).max(of.since(part.began)) <= TOGETHER_WITHIN;
        match self.kind {
            Kind::SilentTaskmanager => part.noticed >= self.began && until(AFTERMATH),
            Kind::JobmanagerLost => {
                part.noticed >= self.noticed && near(self.noticed) && until(Duration::ZERO)
            }
            Kind::FailingTogether => {
                let overlaps = part.ended.is_none_or(|ended| ended >= self.began);
                near(self.began) && overlaps && until(Duration::ZERO)
            }
            _ => false,
        }
    }
}

impl Desk {
    pub(super) fn whole_of(&self, part: &Incident) -> Option<&Incident> {
        let job = part.scope.job().filter(|_| part.can_be_shared())?;
        let [_, wider @ ..] = Scope::around(job);
        let mut shared = wider
            .iter()
            .filter_map(|it| self.incidents.get(it))
            .flatten();
        shared.find(|whole| whole.covers(part))
    }

    /// All the incidents that are kept of the jobs in a scope. [`Scope::Everything`] has the shared
    /// ones too.
    fn within<'a>(&'a self, scope: &Scope) -> impl Iterator<Item = &'a Incident> + use<'a> {
        let scopes = match scope {
            Scope::Everything => self.incidents.range::<Scope, _>(..),
            Scope::Job(_) => self.incidents.range(scope..=scope),
            Scope::Cluster(cluster) => {
                // `0` is the character after `/`.
                let after = Scope::Job(format!("{cluster}0").into());
                self.incidents
                    .range(Scope::Job(JobId::new(cluster, ""))..after)
            }
        };
        scopes.flat_map(|(_, incidents)| incidents)
    }

    /// Whether the job's trouble is part of that of many.
    pub(crate) fn fails_with_others(&self, job: &JobId) -> bool {
        let whole = self.incident_of(job).and_then(|own| self.whole_of(own));
        whole.is_some_and(|whole| whole.is_open() && whole.kind == Kind::FailingTogether)
    }

    /// Newest first: those of one job, or else all that stand by themselves.
    pub fn list(&self, job: Option<&JobId>) -> Vec<Listed<'_>> {
        let scope = job.cloned().map_or(Scope::Everything, Scope::Job);
        let (mut listed, mut parts) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for incident in self.within(&scope) {
            let part_of = self.whole_of(incident);
            if let Some(whole) = part_of {
                parts.entry(&whole.id).or_default().push(incident);
            }
            let outlasts = |whole: &Incident| incident.is_open() && !whole.is_open();
            if job.is_some() || part_of.is_none_or(outlasts) {
                listed.push(Listed {
                    incident,
                    part_of,
                    parts: Vec::new(),
                });
            }
        }
        for one in &mut listed {
            one.parts = parts.remove(&one.incident.id).unwrap_or_default();
        }
        listed.sort_by_key(|it| std::cmp::Reverse((it.incident.began, &it.incident.id)));
        listed
    }

    /// Takes in the detector's word on a cluster's TaskManagers.
    pub(crate) fn diagnose_cluster(
        &mut self,
        cluster: &ClusterId,
        diagnosis: &Diagnosis,
        now: Time,
    ) {
        let (scope, kind) = (Scope::Cluster(cluster.clone()), Kind::SilentTaskmanager);
        if diagnosis.kind.is_none() {
            self.amend(&scope, Some(kind), |incident| incident.end(now, true));
            return;
        }
        self.confirmed.insert(scope.clone(), now);
        self.share(&scope, kind, &diagnosis.what, diagnosis.since, now);
        self.amend(&scope, Some(kind), |it| {
            it.affected.clone_from(&diagnosis.affected)
        });
    }

    /// `silence` is why and since when the cluster has not answered, or absent if it answers.
    pub fn reach(&mut self, cluster: &ClusterId, silence: Option<(Reason, Time)>, now: Time) {
        let (scope, kind) = (Scope::Cluster(cluster.clone()), Kind::ClusterUnreachable);
        match silence {
            Some(_) if self.open_in(&scope).any(|open| open.kind == kind) => {}
            Some((why, since)) => self.share(&scope, kind, &why, since, now),
            None => drop(self.amend(&scope, Some(kind), |it| it.end(now, true))),
        }
    }

    /// The outage that began at `since` has turned out to be the loss of a JobManager.
    pub(crate) fn lose_jobmanager(
        &mut self,
        cluster: &ClusterId,
        jobs: usize,
        since: Time,
        now: Time,
    ) {
        let (scope, kind) = (Scope::Cluster(cluster.clone()), Kind::JobmanagerLost);
        self.amend(&scope, Some(kind), |earlier| earlier.end(now, false));
        self.amend(&scope, Some(Kind::ClusterUnreachable), |incident| {
            (incident.kind, incident.noticed) = (kind, now);
        });
        let what = Reason::of(&Shared::JobmanagerReplaced { jobs });
        self.share(&scope, kind, &what, since, now);
    }

    /// Several jobs have been in trouble since about `began`.
    pub(crate) fn fail_together(
        &mut self,
        jobs: usize,
        began: Time,
        severity: Severity,
        now: Time,
    ) {
        let (scope, kind) = (Scope::Everything, Kind::FailingTogether);
        if self.open_in(&scope).next().is_none() {
            let what = Reason::of(&Shared::FailingTogether { jobs });
            self.share(&scope, kind, &what, began, now);
            self.amend(&scope, None, |incident| incident.severity = severity);
        }
    }

    fn share(&mut self, scope: &Scope, kind: Kind, what: &Reason, began: Time, now: Time) {
        if !self.open_in(scope).any(|open| open.kind == kind) {
            self.open(Incident::new(scope.clone(), kind, began, now));
        }
        self.amend(scope, Some(kind), |incident| {
            incident.show(kind, what, None)
        });
    }

    /// Finds jobs that fail together, and closes the shared incidents that are over.
    pub fn review(&mut self, together: usize, now: Time) {
        let mut parts: BTreeMap<&str, Vec<&Incident>> = BTreeMap::new();
        let mut alone = Vec::new();
        for incident in self.all_open().filter(|it| it.can_be_shared()) {
            match self.whole_of(incident) {
                Some(whole) => parts.entry(&whole.id).or_default().push(incident),
                None => alone.push(incident),
            }
        }
        alone.retain(|incident| now.since(incident.noticed) <= TOGETHER_WITHIN);
        alone.sort_by_key(|incident| incident.began);
        let close = |group: &&[&Incident]| {
            group[together - 1].began.since(group[0].began) <= TOGETHER_WITHIN
        };
        let group = alone.windows(together).find(close);
        let group = group.map(|group| (group[0].began, group[0].severity));

        let shared = self.all_open().filter(|it| it.scope.job().is_none());
        let revised: Vec<_> = shared
            .map(|whole| {
                self.revise(
                    whole,
                    parts.get(&*whole.id).map_or(&[], Vec::as_slice),
                    together,
                    now,
                )
            })
            .collect();
        for incident in revised {
            self.amend(&incident.scope.clone(), Some(incident.kind), |it| {
                *it = incident
            });
        }
        if let Some((began, severity)) = group {
            self.fail_together(together, began, severity, now);
        }
        for scope in &self.troubled {
            if matches!(scope, Scope::Cluster(_)) {
                self.confirmed.entry(scope.clone()).or_insert(now);
            }
        }
    }

    /// A shared incident, brought up to date with those of its parts that are open.
    fn revise(
        &self,
        whole: &Incident,
        parts: &[&Incident],
        together: usize,
        now: Time,
    ) -> Incident {
        let mut whole = whole.clone();
        let gathered = now.since(whole.noticed) >= GATHER_FOR;
        let first = parts.iter().min_by_key(|part| part.began);
        whole.cause = whole.cause.take().or_else(|| first?.cause.clone());
        let over = match whole.kind {
            Kind::FailingTogether => {
                let counted = whole.what.facts.get("jobs").and_then(|jobs| jobs.as_f64());
                if counted < Some(parts.len() as f64) {
                    whole.what = Reason::of(&Shared::FailingTogether { jobs: parts.len() });
                }
                let severities = parts.iter().map(|part| part.severity);
                whole.severity = severities.fold(whole.severity, Severity::max);
                gathered && parts.len() < together
            }
            Kind::JobmanagerLost => gathered && parts.is_empty(),
            Kind::SilentTaskmanager => {
                let confirmed = self.confirmed.get(&whole.scope);
                confirmed.is_some_and(|at| now.since(*at) > UNCONFIRMED_FOR)
            }
            _ => false,
        };
        if over {
            let all = self.within(&whole.scope);
            let own = all.filter(|part| self.whole_of(part).is_some_and(|it| it.id == whole.id));
            // A part counts only if it was noticed before the end.
            let last = own
                .map(|part| part.ended.unwrap_or(now).max(part.noticed))
                .max();
            whole.end(last.unwrap_or(now), true);
        }
        whole
    }
}
