//! The desk's state, how it is stored, and its pauses.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::alerts::Alert;

use super::delivery::{Line, Receiver};
use super::incident::{Incident, Kind, Scope};
use crate::id::{ClusterId, JobId};
use crate::text::clip;
use crate::time::Time;

const MOST_INCIDENTS_A_SCOPE: usize = 20;
const LONGEST_NOTE: usize = 200;

/// A person has stopped all automatic action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub scope: Scope,
    pub since: Time,
    pub note: String,
}

/// What the desk has on one job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Without its steps.
    pub incident: Option<Incident>,
    pub pause: Option<Pause>,
}

/// One stored part of the desk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Page {
    Incidents(Vec<Incident>),
    Pause(Pause),
    Alert(Box<Alert>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PageId {
    Incidents(Scope),
    Pause(Scope),
    Alert(String),
}

#[derive(Debug, Default)]
pub struct Desk {
    /// Oldest first.
    pub(super) incidents: BTreeMap<Scope, Vec<Incident>>,
    /// The scopes that have an open incident.
    pub(super) troubled: BTreeSet<Scope>,
    /// When each cluster's silent TaskManager was last confirmed.
    pub(super) confirmed: BTreeMap<Scope, Time>,
    /// The trouble that each job's state last showed.
    pub(super) shown: BTreeMap<JobId, Option<Kind>>,
    pauses: BTreeMap<Scope, Pause>,
    pause_changes: u64,
    pub(super) alerts: BTreeMap<String, Alert>,
    /// The newest incidents, by when they were noticed. One may close before it has been alerted.
    pub(super) unalerted: BTreeSet<(Time, Scope, String)>,
    pub(super) lines: BTreeMap<Receiver, Line>,
    pub(super) changed: BTreeSet<PageId>,
}

impl Desk {
    /// Takes up a page as it was committed.
    pub fn adopt(&mut self, page: Page) {
        match page {
            Page::Incidents(incidents) => {
                let Some(scope) = incidents.first().map(|first| first.scope.clone()) else {
                    return;
                };
                if incidents.iter().any(Incident::is_open) {
                    self.troubled.insert(scope.clone());
                }
                self.incidents.insert(scope, incidents);
            }
            Page::Pause(pause) => drop(self.pauses.insert(pause.scope.clone(), pause)),
            Page::Alert(alert) => drop(self.alerts.insert(alert.key.clone(), *alert)),
        }
    }

    /// The pages to commit, by keys that no job has: they start with a slash. One that is absent is
    /// to be forgotten. With each comes the scope of the jobs that now look different.
    pub fn take_changes(&mut self) -> Vec<(JobId, Option<Page>, Option<Scope>)> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        let page = |id| match id {
            PageId::Incidents(scope) => (
                format!("/incidents/{scope}").into(),
                self.incidents.get(&scope).cloned().map(Page::Incidents),
                scope.job().is_some().then_some(scope),
            ),
            PageId::Pause(scope) => (
                format!("/pauses/{scope}").into(),
                self.pauses.get(&scope).cloned().map(Page::Pause),
                Some(scope),
            ),
            PageId::Alert(key) => (
                format!("/alerts/{key}").into(),
                self.alerts
                    .get(&key)
                    .cloned()
                    .map(Box::new)
                    .map(Page::Alert),
                None,
            ),
        };
        changed.map(page).collect()
    }

    pub fn pause(&mut self, scope: Scope, note: &str, now: Time) {
        let since = self.pauses.get(&scope).map_or(now, |pause| pause.since);
        let note = clip(note, LONGEST_NOTE);
        self.pause_changes += 1;
        self.changed.insert(PageId::Pause(scope.clone()));
        self.pauses
            .insert(scope.clone(), Pause { scope, since, note });
    }

    /// Lifts the pause of exactly this scope. Returns whether there was one.
    pub fn unpause(&mut self, scope: &Scope) -> bool {
        let lifted = self.pauses.remove(scope).is_some();
        self.pause_changes += u64::from(lifted);
        self.changed
            .extend(lifted.then(|| PageId::Pause(scope.clone())));
        lifted
    }

    /// Counts up whenever a pause is set or lifted.
    pub(crate) fn pause_changes(&self) -> u64 {
        self.pause_changes
    }

    pub fn pauses(&self) -> impl Iterator<Item = &Pause> {
        self.pauses.values()
    }

    /// The narrowest pause that holds the job.
    pub(crate) fn pause_of(&self, job: &JobId) -> Option<&Pause> {
        if self.pauses.is_empty() {
            return None;
        }
        Scope::around(job).iter().find_map(|it| self.pauses.get(it))
    }

    pub fn standing(&self, job: &JobId) -> Standing {
        let brief = |incident: &Incident| Incident {
            steps: Vec::new(),
            ..incident.clone()
        };
        Standing {
            incident: self.incident_of(job).map(brief),
            pause: self.pause_of(job).cloned(),
        }
    }

    /// A job has one open incident at most.
    pub(crate) fn incident_of(&self, job: &JobId) -> Option<&Incident> {
        self.open_in(&Scope::Job(job.clone())).next()
    }

    pub(crate) fn has_silent_taskmanager(&self, cluster: &ClusterId) -> bool {
        let mut open = self.open_in(&Scope::Cluster(cluster.clone()));
        open.any(|incident| incident.kind == Kind::SilentTaskmanager)
    }

    /// Drops all that is kept of a job that Weir has forgotten.
    pub fn forget(&mut self, job: &JobId) {
        let scope = Scope::Job(job.clone());
        self.unpause(&scope);
        self.shown.remove(job);
        self.troubled.remove(&scope);
        if self.incidents.remove(&scope).is_some() {
            self.changed.insert(PageId::Incidents(scope));
        }
    }

    pub(super) fn open_in<'a>(
        &'a self,
        scope: &Scope,
    ) -> impl Iterator<Item = &'a Incident> + use<'a> {
        let all = self.incidents.get(scope).into_iter().flatten();
        all.filter(|incident| incident.is_open())
    }

    pub(super) fn all_open(&self) -> impl Iterator<Item = &Incident> {
        self.troubled.iter().flat_map(|scope| self.open_in(scope))
    }

    pub(super) fn open(&mut self, incident: Incident) {
        let scope = incident.scope.clone();
        let kept = self.incidents.entry(scope.clone()).or_default();
        if kept.len() >= MOST_INCIDENTS_A_SCOPE
            && let Some(oldest) = kept.iter().position(|incident| !incident.is_open())
        {
            kept.remove(oldest);
        }
        self.unalerted
            .insert((incident.noticed, scope.clone(), incident.id.clone()));
        kept.push(incident);
        self.troubled.insert(scope.clone());
        self.changed.insert(PageId::Incidents(scope));
    }

    /// Changes the scope's open incident: that of one kind, or any. Returns whether there is one.
    pub(super) fn amend(
        &mut self,
        scope: &Scope,
        kind: Option<Kind>,
        change: impl FnOnce(&mut Incident),
    ) -> bool {
        let Some(kept) = self.incidents.get_mut(scope) else {
            return false;
        };
        let is_meant = |it: &&mut Incident| it.is_open() && kind.is_none_or(|kind| it.kind == kind);
        let Some(incident) = kept.iter_mut().find(is_meant) else {
            return false;
        };
        let before = incident.clone();
        change(incident);
        if *incident != before {
            self.changed.insert(PageId::Incidents(scope.clone()));
        }
        if !kept.iter().any(Incident::is_open) {
            self.troubled.remove(scope);
        }
        true
    }
}
