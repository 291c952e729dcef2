//! A model worker that keeps to `docs/worker-protocol.md`.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_core::id::{JobId, VertexId};
use weir_core::time::Time;
use weir_core::workers::protocol::{
    Attempt, Commands, Deploy, End, Heartbeat, Report, StopCause, WorkerId,
};
use weir_core::workers::{LeaseSettings, Reply};

/// How long a cancelled task takes to stop.
const STOP_TAKES: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(crate) enum Message {
    Heartbeat(Heartbeat),
    Stopped(StopCause),
}

type Key = (JobId, Attempt);

pub(crate) struct Process {
    pub(crate) deploy: Deploy,
    /// When it will end by itself, and how.
    fate: Option<(Time, End)>,
    checkpoint: Option<(u64, Vec<u8>)>,
    pub(crate) ignores_checkpoints: bool,
    pub(crate) unkillable: bool,
}

pub(crate) struct Agent {
    pub(crate) id: WorkerId,
    pub(crate) slots: u32,
    pub(crate) running: BTreeMap<Key, Process>,
    /// It neither sends nor receives until then. Its watchdog still enforces the lease.
    pub(crate) cut_off_until: Time,
    pub(crate) dead: bool,
    ended: BTreeMap<Key, End>,
    highest: BTreeMap<(JobId, VertexId, u32), u64>,
    epochs: BTreeMap<JobId, u64>,
    lease: Option<Time>,
    /// When each heartbeat of this incarnation was sent.
    sent: Vec<Time>,
    has_news: bool,
    confirming: Vec<(WorkerId, StopCause)>,
}

impl Agent {
    pub(crate) fn new(name: String, slots: u32) -> Self {
        Self {
            id: WorkerId {
                name,
                incarnation: 1,
            },
            slots,
            running: BTreeMap::new(),
            cut_off_until: Time::default(),
            dead: false,
            ended: BTreeMap::new(),
            highest: BTreeMap::new(),
            epochs: BTreeMap::new(),
            lease: None,
            sent: Vec::new(),
            has_news: false,
            confirming: Vec::new(),
        }
    }

    pub(crate) fn end(&mut self, key: &Key, end: End) {
        if self.running.remove(key).is_some() {
            self.ended.insert(key.clone(), end);
            self.has_news = true;
        }
    }

    /// Without a watchdog to confirm it, the host has gone.
    pub(crate) fn kill(&mut self, confirmed: bool) {
        self.dead = true;
        self.running.clear();
        self.confirming
            .extend(confirmed.then(|| (self.id.clone(), StopCause::Died)));
    }

    fn expire(&mut self) {
        let bound = self
            .running
            .iter()
            .filter(|(_, process)| !process.deploy.outlives_lease);
        for key in bound.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.end(&key, End::LeaseExpired);
        }
        self.confirming
            .push((self.id.clone(), StopCause::LeaseExpired));
        self.id.incarnation += 1;
        self.lease = None;
        self.sent.clear();
    }

    /// Returns what it sends, and the attempts that have just finished.
    pub(crate) fn tick(&mut self, now: Time) -> (Vec<(WorkerId, Message)>, Vec<Key>) {
        if !self.dead && self.lease.is_some_and(|lease| now >= lease) {
            self.expire();
        }
        let due = |(key, process): (&Key, &Process)| {
            process
                .fate
                .clone()
                .filter(|(at, _)| now >= *at)
                .map(|(_, end)| (key.clone(), end))
        };
        let mut finished = Vec::new();
        for (key, end) in self.running.iter().filter_map(due).collect::<Vec<_>>() {
            finished.extend(matches!(end, End::Finished { .. }).then(|| key.clone()));
            self.end(&key, end);
        }
        let confirmations = self
            .confirming
            .iter()
            .map(|(id, cause)| (id.clone(), Message::Stopped(*cause)));
        let mut messages: Vec<_> = confirmations.collect();
        let on_time = self
            .sent
            .last()
            .is_none_or(|last| now.since(*last) >= Duration::from_millis(500));
        if !self.dead && (on_time || self.has_news) {
            self.sent.push(now);
            self.has_news = false;
            messages.push((
                self.id.clone(),
                Message::Heartbeat(self.heartbeat(!on_time)),
            ));
        }
        (messages, finished)
    }

    fn heartbeat(&self, early: bool) -> Heartbeat {
        let report = |(job, attempt): &Key, end, checkpoint| Report {
            job: job.clone(),
            attempt: attempt.clone(),
            end,
            metrics: None,
            checkpoint,
        };
        let running = self
            .running
            .iter()
            .map(|(key, process)| report(key, None, process.checkpoint.clone()));
        let ended = self
            .ended
            .iter()
            .map(|(key, end)| report(key, Some(end.clone()), None));
        let reports = running.chain(ended).collect();
        Heartbeat {
            sequence: self.sent.len() as u64,
            slots: self.slots,
            reports,
            leaving: false,
            early,
        }
    }

    pub(crate) fn reply(&mut self, to: &WorkerId, reply: Reply) {
        match reply {
            Reply::Dismissal => {
                self.confirming.retain(|(id, _)| id != to);
                if *to == self.id && !self.dead {
                    self.expire();
                }
            }
            Reply::Lease(sequence, LeaseSettings { lease, .. }) if *to == self.id => {
                self.lease = self
                    .lease
                    .max(Some(self.sent[sequence as usize - 1] + lease));
            }
            Reply::Lease(..) => {}
        }
    }

    /// Returns the deploys that it started.
    pub(crate) fn obey(
        &mut self,
        job: &JobId,
        epoch: u64,
        commands: Commands,
        now: Time,
    ) -> Vec<Deploy> {
        let newest = self.epochs.entry(job.clone()).or_default();
        if self.dead || epoch < *newest {
            return Vec::new();
        }
        *newest = epoch;
        for attempt in commands.acknowledge {
            self.ended.remove(&(job.clone(), attempt));
        }
        for (attempt, _) in commands.cancel {
            self.cancel((job.clone(), attempt), now);
        }
        let mut started = commands.deploy;
        started.retain(|deploy| self.start(job, deploy, now));
        for request in commands.checkpoint {
            let token = format!(
                "{}:{}@{}",
                request.attempt.vertex, request.attempt.subtask, request.checkpoint
            );
            if let Some(process) = self.running.get_mut(&(job.clone(), request.attempt))
                && !process.ignores_checkpoints
            {
                process.checkpoint = process
                    .checkpoint
                    .take()
                    .max(Some((request.checkpoint, token.into_bytes())));
                self.has_news = true;
            }
        }
        started
    }

    fn highest(&mut self, job: &JobId, attempt: &Attempt) -> &mut u64 {
        self.highest
            .entry((job.clone(), attempt.vertex.clone(), attempt.subtask))
            .or_default()
    }

    fn cancel(&mut self, key: Key, now: Time) {
        match self.running.get_mut(&key) {
            Some(Process {
                fate: Some((_, End::Cancelled)),
                ..
            }) => {}
            Some(process) if process.unkillable => {}
            Some(process) => process.fate = Some((now + STOP_TAKES, End::Cancelled)),
            None => {
                let highest = self.highest(&key.0, &key.1);
                *highest = key.1.number.max(*highest);
                self.ended.entry(key).or_insert(End::Cancelled);
                self.has_news = true;
            }
        }
    }

    /// A command of `[finish, MILLIS]` ends by itself, and leaves its partition on the worker.
    fn start(&mut self, job: &JobId, deploy: &Deploy, now: Time) -> bool {
        let attempt = &deploy.attempt;
        let same_task = |(of, other): &Key| {
            (of, &other.vertex, other.subtask) == (job, &attempt.vertex, attempt.subtask)
        };
        if self.lease.is_none_or(|lease| now >= lease)
            || self.running.len() >= self.slots as usize
            || self.running.keys().any(same_task)
            || attempt.number <= *self.highest(job, attempt)
        {
            return false;
        }
        *self.highest(job, attempt) = attempt.number;
        let fate = deploy
            .program
            .command
            .get(1)
            .and_then(|millis| millis.parse().ok())
            .map(|millis| {
                let location = format!("{}/{}", self.id.name, attempt.number);
                (
                    now + Duration::from_millis(millis),
                    End::Finished {
                        location,
                        on_worker: true,
                    },
                )
            });
        let process = Process {
            deploy: deploy.clone(),
            fate,
            checkpoint: None,
            ignores_checkpoints: false,
            unkillable: false,
        };
        self.running.insert((job.clone(), attempt.clone()), process);
        self.has_news = true;
        true
    }
}
