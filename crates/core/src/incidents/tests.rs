use std::time::Duration;

use serde_json::Value;

use super::*;
use crate::config::Labels;
use crate::coordination::{Entry, JobState};
use crate::health::Diagnosis;
use crate::reason::Reason;
use crate::time::Time;

struct Office {
    desk: Desk,
    pages: std::collections::BTreeMap<crate::id::JobId, Page>,
    now: Time,
    receiver: Receiver,
    taking: bool,
    /// A second receiver, which never answers.
    deaf: Option<Receiver>,
}

impl Office {
    fn new(receiver: fn(String) -> Receiver) -> Self {
        Self {
            desk: Desk::default(),
            pages: Default::default(),
            now: Time::from_secs(1_800_000_000),
            receiver: receiver(String::new()),
            taking: true,
            deaf: None,
        }
    }

    fn diagnose(&mut self, job: &str, kind: Option<Kind>, text: &str) {
        let what = Reason {
            text: text.to_owned(),
            ..Reason::default()
        };
        let diagnosis = Diagnosis {
            run: "run".into(),
            kind,
            what,
            since: self.now,
            made: self.now,
            cause: Some(text.to_owned()),
            affected: Vec::new(),
            restarts: Vec::new(),
            alongside: 0,
        };
        self.desk.diagnose(&job.into(), &diagnosis, self.now);
    }

    /// Returns the body of each request meanwhile.
    fn wait(&mut self, secs: u32) -> Vec<Value> {
        let mut bodies = Vec::new();
        for _ in 0..secs {
            self.now = self.now + Duration::from_secs(1);
            self.desk.review(3, self.now);
            let labels = |_: &Scope| Labels::from([("team".to_owned(), "a".to_owned())]);
            self.desk
                .update_alerts(labels, Duration::from_secs(10), self.now);
            let receivers: Vec<_> = self.deaf.iter().chain([&self.receiver]).cloned().collect();
            let due = self.desk.deliveries(&receivers, self.now).into_iter();
            for delivery in due.filter(|it| it.receiver == self.receiver) {
                self.desk.delivered(&delivery, self.taking, self.now);
                bodies.push(delivery.body);
            }
            for (key, page, _) in self.desk.take_changes() {
                self.pages.remove(&key);
                self.pages.extend(page.map(|page| (key, page)));
            }
        }
        bodies
    }

    fn restart(&mut self) {
        self.desk = Desk::default();
        self.pages
            .values()
            .for_each(|page| self.desk.adopt(page.clone()));
    }
}

#[test]
fn a_webhook_hears_once_of_an_incident_and_once_of_its_end() {
    let mut office = Office::new(Receiver::Webhook);
    office.diagnose("c/<!channel> @all", Some(Kind::Hung), "a & <b>\n");
    let [raised] = &office.wait(600)[..] else {
        panic!()
    };
    let text = raised["text"].as_str().unwrap();
    assert!(
        text.starts_with(
            "[critical] Hung, job c/&lt;!channel&gt; @\u{200b}all: a &amp; &lt;b&gt; "
        ),
        "{text}"
    );
    office.restart();
    office.diagnose("c/<!channel> @all", None, "");
    let [cleared] = &office.wait(600)[..] else {
        panic!()
    };
    assert!(
        cleared["text"]
            .as_str()
            .unwrap()
            .contains("recovered after 10 min")
    );
    assert_eq!(office.pages.len(), 1, "only the incident is kept");
}

#[test]
fn a_receiver_that_was_down_gets_both_messages_in_order() {
    let mut office = Office::new(Receiver::Webhook);
    office.taking = false;
    office.diagnose("c/a", Some(Kind::Restarted), "");
    office.diagnose("c/a", None, "");
    assert!((5..20).contains(&office.wait(600).len()), "it backs off");
    office.taking = true;
    let starts: Vec<_> = office
        .wait(600)
        .iter()
        .map(|it| it["text"].as_str().unwrap()[..9].to_owned())
        .collect();
    assert_eq!(starts, ["[warning]", "[cleared]"]);
}

#[test]
fn alertmanager_hears_of_an_open_incident_each_minute() {
    let mut office = Office::new(Receiver::Alertmanager);
    office.diagnose("c/a", Some(Kind::CrashLoop), "");
    let sent = office.wait(300);
    assert_eq!(sent.len(), 5);
    let labels = &sent[0][0]["labels"];
    let shown = ["alertname", "severity", "cluster", "job", "team"].map(|name| &labels[name]);
    assert_eq!(shown, ["WeirCrashLoop", "critical", "c", "a", "a"]);
    office.diagnose("c/a", None, "");
    let [resolved] = &office.wait(300)[..] else {
        panic!()
    };
    assert!(resolved[0]["endsAt"].as_str() < sent[4][0]["endsAt"].as_str());
}

#[test]
fn jobs_that_fail_together_raise_one_alert() {
    let mut office = Office::new(Receiver::Webhook);
    for job in 0..200 {
        office.diagnose(
            &format!("c/{job}"),
            Some(Kind::CrashLoop),
            "the database is down",
        );
    }
    let [raised] = &office.wait(600)[..] else {
        panic!()
    };
    assert!(raised["text"].as_str().unwrap().contains("200 jobs"));
    let listed = office.desk.list(None);
    assert_eq!(
        (listed.len(), listed[0].incident.cause.as_deref()),
        (1, Some("the database is down"))
    );
}

#[test]
fn jobs_that_hang_together_are_one_alert_though_their_polls_are_spread() {
    let mut office = Office::new(Receiver::Webhook);
    let mut sent = Vec::new();
    for job in ["c/a", "c/b", "c/c"] {
        office.diagnose(job, Some(Kind::Hung), "");
        sent.extend(office.wait(4));
    }
    sent.extend(office.wait(60));
    let [only] = &sent[..] else {
        panic!("{sent:?}")
    };
    assert!(only["text"].as_str().unwrap().contains("FailingTogether"));
}

#[test]
fn a_jobs_page_stays_small_whatever_happens() {
    let mut office = Office::new(Receiver::Webhook);
    for _ in 0..100 {
        office.diagnose("c/a", Some(Kind::Hung), &"語".repeat(10_000));
        office.diagnose("c/a", None, "");
        office.wait(5);
    }
    assert!(serde_json::to_vec(&office.pages).unwrap().len() < 100_000);
}

#[test]
fn a_concern_is_raised_and_dropped_only_once_it_is_steady() {
    let mut concerns = Concerns::default();
    let mut told = |lag| {
        let found = concerns.weigh_findings(
            &Reason::default(),
            Some(Duration::from_secs(lag)),
            Some(Duration::from_secs(60)),
            Time::default(),
        );
        found.map(|all| all.len())
    };
    let lags = [[90, 10].repeat(6), [90].repeat(8), [10].repeat(8)].concat();
    let changes: Vec<_> = lags
        .into_iter()
        .enumerate()
        .filter_map(|(poll, lag)| Some((poll, told(lag)?)))
        .collect();
    assert_eq!(changes, [(17, 1), (25, 0)]);
}

#[test]
fn a_job_that_is_down_again_is_alerted_again_while_another_receiver_does_not_answer() {
    let mut office = Office::new(Receiver::Webhook);
    office.deaf = Some(Receiver::Webhook("deaf".to_owned()));
    let mut enter = |state| {
        let entry = Entry {
            serial: 1,
            at: office.now,
            state,
            reason: Reason::default(),
            trace: None,
            asked_by: None,
        };
        office.desk.follow(&"c/a".into(), &entry);
        let told = office.wait(10);
        told.iter()
            .map(|it| {
                it["text"]
                    .as_str()
                    .unwrap()
                    .split(',')
                    .next()
                    .unwrap()
                    .to_owned()
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(enter(JobState::Failed), ["[critical] Down"]);
    assert_eq!(enter(JobState::Submitting), ["[warning] Failed"]);
    assert_eq!(enter(JobState::Failed), ["[critical] Down"]);
}

#[test]
fn a_jobs_concerns_leave_those_of_a_job_with_a_longer_name_alone() {
    let mut office = Office::new(Receiver::Webhook);
    let concern = [Reason {
        code: "at_ceiling".to_owned(),
        ..Reason::default()
    }];
    for (job, concerns) in [
        ("c/a", &concern[..]),
        ("c/a/b", &concern),
        ("c/a", &concern),
        ("c/a", &[]),
    ] {
        office.now = office.now + Duration::from_secs(1);
        office
            .desk
            .set_concerns(&job.into(), concerns, &Labels::new(), office.now);
    }
    let told = office.wait(10);
    let told: Vec<_> = told.iter().map(|it| it["text"].as_str().unwrap()).collect();
    assert_eq!(
        told,
        [
            "[warning] AtCeiling, job c/a: ",
            "[cleared] AtCeiling, job c/a: it is over",
            "[warning] AtCeiling, job c/a/b: "
        ]
    );
}
