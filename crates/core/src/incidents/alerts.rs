//! Which alerts stand, and who is still to be told.
//!
//! Alertmanager forgets, so it gets every alert again each minute. A webhook posts to people, so it
//! gets one message when an alert is raised and one when it clears.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::desk::{Desk, PageId};
use super::incident::{Incident, Scope, Severity};
use super::{clip, concerns, payload};
use crate::config::{Labels, OnCallSettings, Secret};
use crate::id::JobId;
use crate::reason::Reason;
use crate::time::Time;

/// The incidents of one poll arrive within moments, and may turn out to be one.
const GATHER_FOR: Duration = Duration::from_secs(2);
pub(super) const RESEND_EVERY: Duration = Duration::from_mins(1);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(1);
/// News that could not be delivered for this long after an alert's end is dropped.
const GIVE_UP_AFTER: Duration = Duration::from_hours(6);
const ALERTS_A_REQUEST: usize = 200;
const LONGEST_SUMMARY: usize = 1000;

/// Where alerts go. The name stays the same for one URL, and does not give it away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receiver {
    Alertmanager(String),
    Webhook(String),
}

impl Receiver {
    pub fn all(settings: &OnCallSettings) -> BTreeMap<Self, Secret<Url>> {
        let name = |url: &Secret<Url>| hex::encode(&Sha256::digest(url.0.as_str())[..4]);
        let alertmanagers = settings.alertmanagers.iter();
        let webhooks = settings.webhooks.iter();
        alertmanagers
            .map(|url| (Self::Alertmanager(name(url)), url.clone()))
            .chain(webhooks.map(|url| (Self::Webhook(name(url)), url.clone())))
            .collect()
    }
}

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
    told: Vec<(Receiver, bool)>,
}

impl Alert {
    fn told(&self, receiver: &Receiver) -> Option<bool> {
        let mut told = self.told.iter();
        told.find_map(|(to, firing)| (to == receiver).then_some(*firing))
    }

    /// Whether the receiver has yet to hear that it fires, or that it has cleared.
    fn news_for(&self, receiver: &Receiver) -> Option<bool> {
        match (self.told(receiver), receiver) {
            (None, Receiver::Webhook(_)) => Some(true),
            (None, _) => Some(self.ended.is_none()),
            (Some(true), _) if self.ended.is_some() => Some(false),
            _ => None,
        }
    }
}

/// One request to make, with no choices left.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub receiver: Receiver,
    pub body: Value,
    /// Each alert in it, and whether as firing.
    alerts: Vec<(String, bool)>,
}

/// How the deliveries stand. Not stored: after a crash they fall due again.
#[derive(Debug, Default)]
pub(super) struct Sending {
    lines: BTreeMap<Receiver, Line>,
    /// The incidents that closed before they could be alerted, and when they were noticed.
    waiting: BTreeSet<(Time, Scope, String)>,
}

#[derive(Debug, Default)]
struct Line {
    in_flight: bool,
    failures: u32,
    not_before: Time,
    /// When each alert last went to Alertmanager.
    sent: BTreeMap<String, Time>,
}

impl Sending {
    pub(super) fn expect(&mut self, incident: &Incident) {
        let Incident {
            noticed, scope, id, ..
        } = incident;
        self.waiting.insert((*noticed, scope.clone(), id.clone()));
    }
}

impl Desk {
    /// Raises and clears alerts to match the incidents. `labels` gives those of a scope.
    pub fn update_alerts(&mut self, labels: impl Fn(&Scope) -> Labels, now: Time) {
        let is_due = |noticed: Time| now.since(noticed) >= GATHER_FOR;
        let brief = self
            .sending
            .waiting
            .extract_if(.., |(noticed, ..)| is_due(*noticed));
        let brief: Vec<_> = brief.map(|(_, scope, id)| (scope, id)).collect();
        let brief = brief.iter().filter_map(|(scope, id)| self.find(scope, id));
        let mut raised = Vec::new();
        for incident in self.all_open().filter(|it| is_due(it.noticed)).chain(brief) {
            let key = key_of(incident);
            let stands_alone = |whole: &Incident| !whole.is_open() && incident.is_open();
            if !self.alerts.contains_key(&key) && self.whole_of(incident).is_none_or(stands_alone) {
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
        let mut standing: Vec<_> = self.alerts.values().filter(is_own).cloned().collect();
        for concern in concerns {
            let name = payload::camel_case(&concern.code);
            let key = format!("{job}/{name}/{}", now.as_millis());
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

    /// The requests that are due: one at a time for each receiver, so that news stays in order.
    pub fn deliveries(&mut self, receivers: &[Receiver], now: Time) -> Vec<Delivery> {
        let is_done = |_: &String, alert: &mut Alert| {
            let all_told = receivers.iter().all(|to| alert.news_for(to).is_none());
            alert
                .ended
                .is_some_and(|at| all_told || now.since(at) > GIVE_UP_AFTER)
        };
        for (key, _) in self.alerts.extract_if(.., is_done) {
            self.sending.lines.values_mut().for_each(|line| {
                line.sent.remove(&key);
            });
            self.changed.insert(PageId::Alert(key));
        }
        let mut deliveries = Vec::new();
        for receiver in receivers {
            let line = self.sending.lines.entry(receiver.clone()).or_default();
            if !line.in_flight && now >= line.not_before {
                let delivery = line.next(receiver, &self.alerts, now);
                line.in_flight = delivery.is_some();
                deliveries.extend(delivery);
            }
        }
        deliveries
    }

    /// Takes in whether a receiver took a request.
    pub fn delivered(&mut self, delivery: &Delivery, taken: bool, now: Time) {
        let receiver = &delivery.receiver;
        let line = self.sending.lines.entry(receiver.clone()).or_default();
        line.in_flight = false;
        if !taken {
            let wait = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(line.failures));
            line.not_before = now + wait.min(LONGEST_RETRY);
            line.failures = line.failures.saturating_add(1);
            return;
        }
        line.failures = 0;
        for (key, firing) in &delivery.alerts {
            let Some(alert) = self.alerts.get_mut(key) else {
                continue;
            };
            line.sent.insert(key.clone(), now);
            if alert.told(receiver) != Some(*firing) {
                alert.told.retain(|(to, _)| to != receiver);
                alert.told.push((receiver.clone(), *firing));
                self.changed.insert(PageId::Alert(key.clone()));
            }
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

impl Line {
    fn next(&self, to: &Receiver, alerts: &BTreeMap<String, Alert>, now: Time) -> Option<Delivery> {
        let news = alerts.values().map(|alert| (alert, alert.news_for(to)));
        let (body, due): (_, Vec<_>) = if matches!(to, Receiver::Webhook(_)) {
            let news = news.filter_map(|(alert, firing)| Some((alert, firing?)));
            let (alert, firing) = news.min_by_key(|(alert, _)| alert.began)?;
            (payload::webhook(alert, firing), vec![(alert, firing)])
        } else {
            let is_stale = |alert: &Alert| {
                let sent = self.sent.get(&alert.key);
                alert.ended.is_none() && sent.is_none_or(|at| now.since(*at) >= RESEND_EVERY)
            };
            let due =
                news.filter_map(|(it, news)| Some((it, news.or(is_stale(it).then_some(true))?)));
            let due: Vec<_> = due.take(ALERTS_A_REQUEST).collect();
            let body = due
                .iter()
                .map(|(alert, _)| payload::alertmanager(alert, now));
            (body.collect(), due)
        };
        (!due.is_empty()).then(|| Delivery {
            receiver: to.clone(),
            body,
            alerts: due
                .iter()
                .map(|(it, firing)| (it.key.clone(), *firing))
                .collect(),
        })
    }
}

/// Alertmanager knows an alert by its labels, so an incident that turns out graver gets a new one.
fn key_of(incident: &Incident) -> String {
    format!("{}/{:?}/{}", incident.id, incident.kind, incident.severity)
}
