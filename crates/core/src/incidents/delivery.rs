//! Who is still to be told of which alert.
//!
//! Alertmanager forgets, so it gets every alert again each minute. A webhook posts to people, so it
//! gets one message when an alert is raised and one when it clears.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::desk::{Desk, PageId};
use super::payload;
use crate::config::{OnCallSettings, Secret};
use crate::time::Time;

use super::alerts::Alert;

pub(super) const RESEND_EVERY: Duration = Duration::from_mins(1);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(1);
/// News that could not be delivered for this long after an alert's end is dropped.
const GIVE_UP_AFTER: Duration = Duration::from_hours(6);
const ALERTS_A_REQUEST: usize = 200;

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
            (Some(firing), _) => (firing == self.ended.is_some()).then_some(!firing),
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

/// How the deliveries to one receiver stand. Not stored: after a crash they fall due again.
#[derive(Debug, Default)]
pub(super) struct Line {
    in_flight: bool,
    failures: u32,
    not_before: Time,
    /// When each alert last went to Alertmanager.
    sent: BTreeMap<String, Time>,
}

impl Desk {
    /// The requests that are due: one at a time for each receiver, so that news stays in order.
    pub fn deliveries(&mut self, receivers: &[Receiver], now: Time) -> Vec<Delivery> {
        let is_done = |_: &String, alert: &mut Alert| {
            let all_told = receivers.iter().all(|to| alert.news_for(to).is_none());
            alert
                .ended
                .is_some_and(|at| all_told || now.since(at) > GIVE_UP_AFTER)
        };
        for (key, _) in self.alerts.extract_if(.., is_done) {
            self.lines.values_mut().for_each(|line| {
                line.sent.remove(&key);
            });
            self.changed.insert(PageId::Alert(key));
        }
        let mut deliveries = Vec::new();
        for receiver in receivers {
            let line = self.lines.entry(receiver.clone()).or_default();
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
        let line = self.lines.entry(receiver.clone()).or_default();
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
