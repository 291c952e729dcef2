//! The loop: decide, commit, act, acknowledge.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tonic::Status;
use tracing::Span;
use weir_chassis::bus::Bus;
use weir_chassis::calls::Caller;
use weir_chassis::events::{self, Delivery};
use weir_chassis::fault;
use weir_chassis::health::Health;
use weir_chassis::ledger::{Acting, Commit, Ledger};
use weir_chassis::mirror::Announcer;
use weir_chassis::store::Store;
use weir_chassis::trace::{self, Traced};
use weir_chassis::{clock, metrics};
use weir_core::coordination::{Answer, Fleet, Job, Moment};
use weir_core::id::JobId;
use weir_core::incidents::{self, Receiver};
use weir_core::observation::Observation;
use weir_core::workers::CLUSTER;
use weir_proto::{Judgement, v1};

use crate::executor::Executor;
use crate::settings::{self, Settings, Source, Users};
use crate::workers::{self, Stored, Workers};
use crate::{SERVICE, api, courier, on_call};

/// It is also the pace that Slack allows a webhook.
const REVIEW_EVERY: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_hours(1);

pub(crate) struct Coordinator {
    bus: Bus,
    fleet: Fleet,
    workers: Workers,
    ledger: Ledger,
    announcer: Announcer,
    executor: Executor,
    settings: Settings,
    tasks: JoinSet<Finished>,
}

/// What a task of the coordinator's comes back with.
enum Finished {
    Call {
        job: JobId,
        ticket: u64,
        answer: Answer,
    },
    /// The jar of a submission is on the shelf, so the submission can be decided.
    JarShelved(Box<Traced<v1::CoordinatorRequest>>, Caller),
    /// With whether its receiver took it.
    Delivery(incidents::Delivery, bool),
    Nothing,
}

fn moment(trace: Option<String>) -> Moment {
    Moment {
        now: clock::now(),
        entropy: rand::random(),
        trace,
    }
}

impl Coordinator {
    pub(crate) async fn open(
        bus: &Bus,
        store: &Store,
        source: &Arc<Source>,
        executor: &Executor,
    ) -> anyhow::Result<Self> {
        let (ledger, jobs) = Ledger::adopt(bus, store, SERVICE, Acting::OnRecords).await?;
        let changes = match jobs.get(settings::RECORD) {
            Some(Stored::Clusters(changes)) => Some(changes.clone()),
            _ => None,
        };
        let settings = Settings::new(source, changes);
        let config = &settings.in_force();
        let (workers, jobs, desk) = Workers::open(bus, config, jobs).await?;
        let mut fleet = Fleet::new(config.clone(), jobs);
        *fleet.desk_mut() = desk;
        let mut coordinator = Self {
            bus: bus.clone(),
            fleet,
            workers,
            ledger,
            announcer: Announcer::new(bus),
            executor: executor.clone(),
            settings,
            tasks: JoinSet::new(),
        };
        coordinator.executor.connect(config)?;
        let (settings, mut users) = coordinator.configured();
        settings.catch_up(&mut users);
        coordinator.tidy().await?;
        Ok(coordinator)
    }

    pub(crate) async fn serve(mut self, health: &Health) -> anyhow::Result<()> {
        let mut observations = self.bus.observations().await?;
        let mut verdicts = self.bus.verdicts().await?;
        let mut calls = self.bus.calls(SERVICE).await?;
        let mut tidying = clock::every(TIDY_EVERY);
        self.commit_settings().await?;
        let mut reviewing = clock::every(REVIEW_EVERY);
        health.serving(SERVICE);
        let mut advanced = clock::now();
        loop {
            let deadline = self
                .fleet
                .next_deadline(advanced)
                .map(|deadline| deadline.since(clock::now()));
            // No order among these, so that a stream of observations keeps nothing else waiting.
            tokio::select! {
                Some(finished) = self.tasks.join_next() => self.on_finished(finished?).await?,
                call = calls.next() => {
                    let (request, caller) = call?;
                    self.on_call(request, caller).await?;
                }
                seen = observations.next() => self.observe(seen?),
                delivery = verdicts.next() => {
                    // A verdict is judged after the observations that led to it.
                    self.observe(observations.all_waiting());
                    self.on_verdict(delivery?).await?;
                }
                _ = reviewing.tick() => self.review().await?,
                _ = tidying.tick() => self.tidy().await?,
                woken = self.workers.wake() => woken?,
                () = tokio::time::sleep(deadline.unwrap_or(TIDY_EVERY).min(TIDY_EVERY)) => {}
            }
            advanced = clock::now();
            self.commit_then_act().await?;
        }
    }

    fn observe(&mut self, observations: Vec<Traced<Observation>>) {
        for observation in observations {
            self.fleet.observe(&observation.value, &moment(None));
        }
    }

    async fn commit_then_act(&mut self) -> anyhow::Result<()> {
        let at = moment(None);
        let orders = self.fleet.advance(&at);
        let (mut commits, mut changed, mut news) = (Vec::new(), BTreeSet::new(), Vec::new());
        self.workers.catch_up();
        let mut step = self.workers.jobs.settle(&at);
        for (id, entries) in &step.changes {
            let desk = self.fleet.desk_mut();
            entries.iter().for_each(|it| desk.follow_worker_job(id, it));
        }
        for (id, entries) in self
            .fleet
            .take_changes(at.now)
            .into_iter()
            .chain(step.changes.drain(..))
        {
            let worker_job = || Some(Stored::Workers(Box::new(self.workers.jobs.stored(&id)?)));
            match self.fleet.job(&id).map(Stored::Flink).or_else(worker_job) {
                Some(job) => {
                    let outbox = entries.iter().map(|entry| {
                        self.bus
                            .outgoing(&events::of_entry(&id, entry), entry.trace.clone())
                    });
                    commits.push(Commit::new(&id, &job, outbox.collect())?);
                }
                None => commits.push(Commit::forget(&id)),
            }
            changed.insert(id.clone());
            news.extend(entries.into_iter().map(|entry| (id.clone(), entry)));
        }
        for (key, page, scope) in self.fleet.desk_mut().take_changes() {
            match page {
                Some(page) => {
                    commits.push(Commit::new(&key, &Stored::<Job>::Desk(page), Vec::new())?)
                }
                None => commits.push(Commit::forget(&key)),
            }
            let (fleet, workers) = (&self.fleet, &self.workers.jobs);
            changed.extend(
                scope
                    .iter()
                    .flat_map(|it| on_call::jobs_in(it, fleet, workers)),
            );
        }
        for id in &changed {
            self.workers
                .jobs
                .set_standing(id, self.fleet.desk().standing(id));
        }
        let updates = changed.iter().map(|id| self.update_of(id)).collect();
        let (start, any) = (Instant::now(), !commits.is_empty());
        self.ledger.commit(commits).await?;
        if any {
            metrics::COMMITS.since(start, &[]);
        }
        self.workers.send(step, self.ledger.epoch()).await;
        if any {
            fault::after("commanding");
        }
        self.announcer.announce(updates).await?;
        if any {
            fault::after("announcing");
        }
        for (id, entry) in news {
            trace::made(SERVICE, &id, &entry.reason, entry.trace.as_deref());
            if entry.trace.is_some() {
                trace::decision(SERVICE, &id, &entry.reason, entry.trace.as_deref());
            }
        }
        for order in orders {
            let executor = self.executor.clone();
            self.tasks.spawn(async move {
                let answer = executor.execute(&order).await;
                fault::after("calling");
                Finished::Call {
                    job: order.job,
                    ticket: order.ticket,
                    answer,
                }
            });
        }
        Ok(())
    }

    /// An alert is committed before it is sent, so that a restart of Weir does not lose its end.
    async fn review(&mut self) -> anyhow::Result<()> {
        let now = clock::now();
        on_call::review(&mut self.fleet, &self.workers.jobs, now);
        let mut urls = Receiver::all(self.fleet.on_call());
        let receivers: Vec<_> = urls.keys().cloned().collect();
        let deliveries = self.fleet.desk_mut().deliveries(&receivers, now);
        self.commit_then_act().await?;
        for delivery in deliveries {
            if let Some(url) = urls.remove(&delivery.receiver) {
                self.tasks.spawn(async move {
                    let taken = courier::deliver(&delivery, url.0).await;
                    Finished::Delivery(delivery, taken)
                });
            }
        }
        Ok(())
    }

    async fn on_finished(&mut self, finished: Finished) -> anyhow::Result<()> {
        match finished {
            Finished::Call {
                job,
                ticket,
                answer,
            } => self.fleet.answer(&job, ticket, answer, &moment(None)),
            Finished::JarShelved(request, caller) => self.answer(*request, caller).await?,
            Finished::Delivery(delivery, taken) => {
                self.fleet
                    .desk_mut()
                    .delivered(&delivery, taken, clock::now())
            }
            Finished::Nothing => {}
        }
        Ok(())
    }

    async fn on_verdict(&mut self, mut delivery: Delivery) -> anyhow::Result<()> {
        if let Some(Traced {
            value: event,
            parent,
        }) = delivery.event.take()
        {
            let job = JobId::from(event.job.as_str());
            if self.ledger.advance(&job, delivery.position) {
                let span = trace::span(SERVICE, "weigh_verdict", parent.as_deref());
                trace::about(&span, &job);
                let at = moment(trace::parent_in(&span));
                match weir_proto::judgement(event) {
                    Ok(Judgement::Failure(verdict)) => self.fleet.judge(&job, &verdict, &at),
                    Ok(Judgement::Health(diagnosis)) => self.fleet.diagnose(&job, &diagnosis, &at),
                    Ok(Judgement::Concerns(concerns)) => {
                        let labels = on_call::labels(Some(&job), &self.fleet, &self.workers.jobs);
                        self.fleet
                            .desk_mut()
                            .set_concerns(&job, &concerns, &labels, at.now);
                    }
                    Ok(Judgement::Rescale(proposal)) if job.cluster().as_str() == CLUSTER => {
                        self.workers.jobs.propose(&job, &proposal, &at)
                    }
                    Ok(Judgement::Rescale(proposal)) => self.fleet.propose(&job, &proposal, &at),
                    Err(error) => delivery.set_aside(&error).await?,
                }
                self.commit_then_act().await?;
            }
        }
        delivery.acknowledge().await
    }

    /// A job is taken in only once Weir holds its jar, and fetching that must not hold up the loop.
    async fn on_call(
        &mut self,
        request: Traced<v1::CoordinatorRequest>,
        caller: Caller,
    ) -> anyhow::Result<()> {
        let Some(jar) = api::jar_of(&request.value) else {
            return self.answer(request, caller).await;
        };
        let shelf = self.executor.shelf().clone();
        self.tasks.spawn(async move {
            match shelf.fetch(&jar).await {
                Ok(_) => Finished::JarShelved(Box::new(request), caller),
                Err(error) => {
                    caller
                        .answer(Err(Status::failed_precondition(format!(
                            "{error:#}; upload it first"
                        ))))
                        .await;
                    Finished::Nothing
                }
            }
        });
        Ok(())
    }

    async fn answer(
        &mut self,
        request: Traced<v1::CoordinatorRequest>,
        caller: Caller,
    ) -> anyhow::Result<()> {
        let span = request.parent.as_deref().map_or_else(Span::none, |parent| {
            trace::span(SERVICE, "answer_call", Some(parent))
        });
        let at = moment(trace::parent_in(&span));
        let (settings, mut users) = self.configured();
        let outcome = (request.value.call.as_ref())
            .and_then(|call| settings.answer(call, &mut users, at.now))
            .unwrap_or_else(|| api::answer(users.fleet, users.workers, request.value, &at));
        if self.commit_settings().await? {
            self.announce_all().await?;
        }
        if let Some(asker) = caller.asker() {
            self.fleet.attribute(asker);
            self.workers.jobs.attribute(asker);
        }
        self.commit_then_act().await?;
        caller.answer(outcome).await;
        Ok(())
    }

    fn configured(&mut self) -> (&mut Settings, Users<'_>) {
        let users = Users {
            fleet: &mut self.fleet,
            workers: &mut self.workers.jobs,
            executor: &mut self.executor,
        };
        (&mut self.settings, users)
    }

    /// Returns whether they had changed.
    async fn commit_settings(&mut self) -> anyhow::Result<bool> {
        let changed = std::mem::take(&mut self.settings.changed);
        if changed {
            if let Some(changes) = self.settings.record() {
                let record = Stored::<&Job>::Clusters(changes);
                let commit = Commit::new(&settings::RECORD.into(), &record, Vec::new())?;
                self.ledger.commit(vec![commit]).await?;
            }
            self.bus
                .announce_watchlist(self.fleet.config().as_ref().into())
                .await?;
        }
        Ok(changed)
    }

    fn update_of(&self, id: &JobId) -> v1::JobUpdate {
        v1::JobUpdate {
            id: id.to_string(),
            secrets: self
                .fleet
                .job(id)
                .map(Job::secrets)
                .unwrap_or_default()
                .into(),
            job: workers::announced(&self.workers.jobs, id)
                .or_else(|| self.fleet.status(id).map(Into::into)),
        }
    }

    async fn announce_all(&mut self) -> anyhow::Result<()> {
        self.announcer
            .announce_all(
                self.fleet
                    .jobs_after("")
                    .map(Job::id)
                    .chain(self.workers.jobs.ids_after(""))
                    .map(|id| self.update_of(id))
                    .collect(),
            )
            .await
    }

    /// Brings what NATS and the disk hold besides the records into line with them.
    async fn tidy(&mut self) -> anyhow::Result<()> {
        self.announce_all().await?;
        let needed = self
            .fleet
            .jobs_after("")
            .flat_map(Job::jars)
            .map(str::to_owned)
            .collect();
        let shelf = self.executor.shelf().clone();
        self.tasks.spawn(async move {
            shelf.tidy(&needed).await;
            Finished::Nothing
        });
        Ok(())
    }
}
