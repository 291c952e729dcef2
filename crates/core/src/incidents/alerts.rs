//! Which alerts stand: one for each incident that stands by itself, and one for each concern.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::delivery::Receiver;
use super::desk::{Desk, PageId};
use super::incident::{Incident, Kind, Scope, Severity};
use super::{concerns, payload};
use crate::config::Labels;
use crate::id::JobId;
use crate::reason::Reason;
use crate::text::clip;
use crate::time::Time;

/// Incidents that a cluster's listing shows arrive within moments, and may turn out to be one.
const GATHER_FOR: Duration = Duration::from_secs(2);
const LONGEST_SUMMARY: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub(super) key: String,
    /// Of the incident's kind or the concern, in camel case.
    pub(super) name: String,
    pub(super) scope: Scope,
    pub(super) severity: Severity,
    pub(super) labels: Labels,
    pub(super) summary: String,
    /// Absent for a concern.
    pub(super) incident: Option<String>,
    pub(super) began: Time,
    pub(super) ended: Option<Time>,
    /// How it ended, for people.
    pub(super) outcome: String,
    /// When a concern was last repeated.
    confirmed: Time,
    /// What each receiver has heard: whether the alert was firing.
    pub(super) told: Vec<(Receiver, bool)>,
}

impl Desk {
    /// Raises and clears alerts to match the incidents. `labels` gives those of a scope.
    pub fn update_alerts(&mut self, labels: impl Fn(&Scope) -> Labels, cycle: Duration, now: Time) {
        let is_due = |noticed: Time| now.since(noticed) >= GATHER_FOR;
        // Only a job's own poll shows these, and the polls are spread over the cycle.
        let is_gathered = |it: &&Incident| match it.kind {
            Kind::Hung | Kind::CheckpointsStopped => is_due(it.noticed + cycle),
            _ => is_due(it.noticed),
        };
        let mut unalerted = std::mem::take(&mut self.unalerted);
        let brief = unalerted.extract_if(.., |(_, scope, id)| {
            self.find(scope, id).is_none_or(|it| is_gathered(&it))
        });
        let brief = brief.filter_map(|(_, scope, id)| self.find(&scope, &id));
        let mut raised = Vec::new();
        for incident in self.all_open().filter(is_gathered).chain(brief) {
            let key = key_of(incident);
            let stands_alone = |whole: &Incident| !whole.is_open() && incident.is_open();
            // An incident may turn back into what it was while the end of that is still being told.
            let is_back = |alert: &Alert| alert.ended.is_some() && incident.is_open();
            if self.alerts.get(&key).is_none_or(is_back)
                && self.whole_of(incident).is_none_or(stands_alone)
            {
                let mut alert = Alert::new(
                    key,
                    &format!("{:?}", incident.kind),
                    &incident.scope,
                    incident.began,
                );
                (alert.severity, alert.incident) = (incident.severity, Some(incident.id.clone()));
                (alert.labels, alert.summary) =
                    (labels(&incident.scope), incident.what.text.clone());
                raised.push(alert);
            }
        }
        self.unalerted = unalerted;
        for alert in raised {
            self.keep(alert);
        }
        let standing = self.alerts.values().filter(|alert| alert.ended.is_none());
        let revised: Vec<_> = standing
            .filter_map(|alert| self.revise_alert(alert, now))
            .collect();
        for alert in revised {
            self.keep(alert);
        }
    }

    fn revise_alert(&self, alert: &Alert, now: Time) -> Option<Alert> {
        let Some(id) = &alert.incident else {
            let lapsed = now.since(alert.confirmed) > concerns::REPEAT_AFTER * 3;
            return lapsed.then(|| alert.cleared("no longer measured".to_owned(), now));
        };
        let Some(incident) = self.find(&alert.scope, id) else {
            return Some(alert.cleared("no longer known".to_owned(), now));
        };
        if !incident.is_open() {
            return Some(alert.cleared(payload::outcome(incident), now));
        }
        if key_of(incident) != alert.key {
            // A new alert speaks for the incident from here on.
            let mut alert = alert.cleared(format!("now {:?}", incident.kind), now);
            for (receiver, firing) in &mut alert.told {
                *firing &= matches!(receiver, Receiver::Alertmanager(_));
            }
            return Some(alert);
        }
        let summary = incident.what.text.clone();
        (summary != alert.summary).then(|| Alert {
            summary,
            ..alert.clone()
        })
    }

    /// Takes in all that the planner is concerned about in a job.
    pub fn set_concerns(&mut self, job: &JobId, concerns: &[Reason], labels: &Labels, now: Time) {
        let scope = Scope::Job(job.clone());
        let is_own = |it: &&Alert| it.scope == scope && it.incident.is_none() && it.ended.is_none();
        let prefix = format!("{job}/");
        let of_job = self.alerts.range(prefix.clone()..).map(|(_, alert)| alert);
        let of_job = of_job.take_while(|alert| alert.key.starts_with(&prefix));
        let mut standing: Vec<_> = of_job.filter(is_own).cloned().collect();
        for concern in concerns {
            let name = payload::camel_case(&concern.code);
            let key = format!("{prefix}{name}/{}", now.as_millis());
            let known = standing.extract_if(.., |alert| alert.name == name).next();
            let mut alert = known.unwrap_or_else(|| Alert {
                labels: labels.clone(),
                ..Alert::new(key, &name, &scope, now)
            });
            (alert.summary, alert.confirmed) = (clip(&concern.text, LONGEST_SUMMARY), now);
            self.keep(alert);
        }
        for alert in standing {
            self.keep(alert.cleared("it is over".to_owned(), now));
        }
    }

    fn find(&self, scope: &Scope, id: &str) -> Option<&Incident> {
        self.incidents.get(scope)?.iter().find(|it| it.id == id)
    }

    fn keep(&mut self, alert: Alert) {
        self.changed.insert(PageId::Alert(alert.key.clone()));
        self.alerts.insert(alert.key.clone(), alert);
    }
}

impl Alert {
    fn new(key: String, name: &str, scope: &Scope, began: Time) -> Self {
        Self {
            key,
            name: name.to_owned(),
            scope: scope.clone(),
            severity: Severity::Warning,
            labels: Labels::new(),
            summary: String::new(),
            incident: None,
            began,
            ended: None,
            outcome: String::new(),
            confirmed: began,
            told: Vec::new(),
        }
    }

    fn cleared(&self, outcome: String, now: Time) -> Self {
        Self {
            ended: Some(now),
            outcome,
            ..self.clone()
        }
    }
}

/// Alertmanager knows an alert by its labels, so an incident that turns out graver gets a new one.
fn key_of(incident: &Incident) -> String {
    format!("{}/{:?}/{}", incident.id, incident.kind, incident.severity)
}
