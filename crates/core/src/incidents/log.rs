//! How a job's incidents open, grow and close.

use std::fmt;

use serde::Serialize;

use super::desk::Desk;
use super::incident::{Incident, Kind, Scope};
use crate::coordination::{Entry, JobState};
use crate::health::Diagnosis;
use crate::id::JobId;
use crate::reason::Reason;
use crate::time::Time;

/// The reasons in a job's history that tell of trouble which its state does not show.
const TROUBLE: [(&str, Kind); 4] = [
    ("rescale_not_applied", Kind::RescaleFailed),
    ("undoing_rescale", Kind::RescaleFailed),
    ("resubmitting_at_old_size", Kind::RescaleFailed),
    ("jobmanager_lost", Kind::Lost),
];

#[derive(Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
enum Closing {
    ClosedOnRequest,
}

impl fmt::Display for Closing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("closed on request")
    }
}

impl Desk {
    /// Takes in a diagnosis of a job's current run.
    pub fn diagnose(&mut self, job: &JobId, diagnosis: &Diagnosis, now: Time) {
        let scope = Scope::Job(job.clone());
        let restarts = u32::try_from(diagnosis.restarts.len()).unwrap_or(u32::MAX);
        let Some(kind) = diagnosis.kind else {
            self.amend(&scope, None, |incident| {
                // Tasks that never stopped were back when they were found to be.
                let restarted = diagnosis.since > incident.began;
                incident.end(if restarted { diagnosis.since } else { now }, true);
            });
            return;
        };
        self.report(&scope, kind, diagnosis.since, now, |incident| {
            incident.show(kind, &diagnosis.what, diagnosis.cause.as_deref());
            incident.restarts = incident.restarts.saturating_add(restarts);
            if incident.affected.is_empty() {
                incident.affected.clone_from(&diagnosis.affected);
            }
        });
    }

    /// Takes in a new entry of a Flink job's history. A diagnosis tells when it has recovered.
    pub fn follow(&mut self, job: &JobId, entry: &Entry) {
        let by_reason = TROUBLE.iter().find(|(code, _)| *code == entry.reason.code);
        let by_state = match entry.state {
            JobState::Recovering => Some(Kind::Failed),
            JobState::Failed => Some(Kind::Down),
            JobState::Lost => Some(Kind::Lost),
            _ => None,
        };
        let trouble = by_reason
            .map(|&(_, kind)| kind)
            .or(self.if_new(job, by_state));
        self.follow_as(job, entry, trouble);
    }

    /// Takes in a new entry of a worker job's history. Only a failure gives one a `cause`.
    pub fn follow_worker_job(&mut self, job: &JobId, entry: &Entry) {
        let failed = entry.reason.facts.get("cause").is_some();
        let down = matches!(entry.state, JobState::Failed | JobState::Failing);
        let trouble = self.if_new(job, down.then_some(Kind::Down));
        let trouble = trouble.or(failed.then_some(Kind::Restarted));
        self.follow_as(job, entry, trouble);
        if entry.state == JobState::Running && trouble.is_none() {
            let scope = Scope::Job(job.clone());
            self.amend(&scope, None, |incident| incident.end(entry.at, true));
        }
    }

    /// The trouble that a job's state shows, unless its last entry showed the same. A note on a job
    /// that is down, such as a new setting, has its state but is no news.
    fn if_new(&mut self, job: &JobId, trouble: Option<Kind>) -> Option<Kind> {
        let before = self.shown.insert(job.clone(), trouble).unwrap_or_else(|| {
            let last = self.incidents.get(&Scope::Job(job.clone()))?.last()?;
            (!last.recovered).then_some(last.kind)
        });
        trouble.filter(|kind| before != Some(*kind))
    }

    fn follow_as(&mut self, job: &JobId, entry: &Entry, trouble: Option<Kind>) {
        let scope = Scope::Job(job.clone());
        let Entry { at, reason, .. } = entry;
        if let Some(kind) = trouble {
            // That of a worker job has several fields.
            let cause = reason.facts.get("cause");
            let cause = cause
                .as_ref()
                .and_then(|it| it.as_str().or_else(|| it["message"].as_str()));
            self.report(&scope, kind, *at, *at, |it| it.show(kind, reason, cause));
        }
        self.amend(&scope, None, |incident| {
            incident.record(*at, reason);
            match entry.state {
                JobState::Finished => incident.end(*at, true),
                JobState::Cancelled => incident.end(*at, false),
                JobState::Submitting if incident.kind == Kind::Down => {
                    (incident.kind, incident.severity) = (Kind::Failed, Kind::Failed.severity());
                }
                _ => {}
            }
        });
    }

    /// Amends the job's open incident, or a new one.
    fn report(
        &mut self,
        scope: &Scope,
        kind: Kind,
        began: Time,
        now: Time,
        change: impl FnOnce(&mut Incident),
    ) {
        // A straggler may last for days, and is not the cause of what comes next.
        if kind != Kind::Straggler {
            self.amend(scope, Some(Kind::Straggler), |it| it.end(now, false));
        }
        if self.open_in(scope).next().is_none() {
            self.open(Incident::new(scope.clone(), kind, began, now));
        }
        self.amend(scope, None, change);
    }

    /// Closes an incident because a person asked. One whose trouble lasts opens anew.
    pub fn close(&mut self, id: &str, now: Time) -> Option<&Incident> {
        let found = self.incidents.values().flatten().find(|it| it.id == id)?;
        let (scope, kind) = (found.scope.clone(), found.kind);
        if found.is_open() {
            self.amend(&scope, Some(kind), |incident| {
                incident.record(now, &Reason::of(&Closing::ClosedOnRequest));
                incident.end(now, false);
            });
        }
        self.incidents.get(&scope)?.iter().find(|it| it.id == id)
    }
}
