//! The services, the workers and the bus between them. It checks safety at every start of a task.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use weir_core::id::{JobId, VertexId};
use weir_core::regions::FailoverStrategy;
use weir_core::restart::Strategy;
use weir_core::time::Time;
use weir_core::workers::protocol::{
    Attempt, Commands, Deploy, End, TaskFailure, WorkerId, WorkerKey,
};
use weir_core::workers::{
    Detector, Fleet, Job, JobSettings, LeaseSettings, Memory, Reply, Roster, Route, Spec, State,
    Why,
};

use crate::agent::{Agent, Message};

const STEP: Duration = Duration::from_millis(100);
const ROUTE: Route = Route {
    gateway: 1,
    stream: 1,
};

#[derive(Clone)]
enum Packet {
    Pulse,
    ToDetector(WorkerId, Message),
    ToCoordinator(WorkerKey, Message),
    Roster(Roster),
    Reply(WorkerId, Reply),
    Commands(WorkerKey, JobId, u64, Commands),
}

pub(crate) fn settings() -> JobSettings {
    JobSettings {
        restart: Strategy::FixedDelay {
            attempts: 3,
            delay: Duration::from_secs(1),
        },
        failover: FailoverStrategy::Region,
        batch: false,
        checkpoint_interval: None,
        checkpoint_timeout: Duration::from_secs(20),
        cancel_grace: Duration::from_secs(5),
        idempotent: false,
    }
}

pub(crate) struct World {
    pub(crate) now: Time,
    pub(crate) random: TestRng,
    pub(crate) agents: Vec<Agent>,
    pub(crate) fleet: Fleet,
    /// The chance of a message being lost, of being repeated, and of being late.
    pub(crate) noise: f64,
    /// Weir hears and says nothing until then.
    pub(crate) outage_until: Time,
    /// The coordinator dies in its next step: after its commit if true, else before.
    pub(crate) crash: Option<bool>,
    pub(crate) events: Vec<(JobId, Why)>,
    pub(crate) started: Vec<(JobId, Deploy)>,
    detector: Detector,
    memory: Memory,
    records: BTreeMap<JobId, (Vec<u8>, JobSettings)>,
    epoch: u64,
    finished: BTreeSet<(JobId, VertexId, u32)>,
    in_flight: BTreeMap<Time, Vec<Packet>>,
}

impl World {
    pub(crate) fn new(seed: u64, slots: &[u32]) -> Self {
        let now = Time::from_secs(1_000_000);
        let mut world = Self {
            now,
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
            agents: Vec::new(),
            fleet: Fleet::default(),
            noise: 0.0,
            outage_until: Time::default(),
            crash: None,
            events: Vec::new(),
            started: Vec::new(),
            detector: Detector::new(LeaseSettings::default(), Memory::default(), now),
            memory: Memory::default(),
            records: BTreeMap::new(),
            epoch: 1,
            finished: BTreeSet::new(),
            in_flight: BTreeMap::new(),
        };
        slots.iter().for_each(|&slots| world.add_worker(slots));
        world.run_for(1);
        world
    }

    pub(crate) fn add_worker(&mut self, slots: u32) {
        self.agents
            .push(Agent::new(format!("w{}", self.agents.len()), slots));
    }

    pub(crate) fn submit(&mut self, name: &str, spec: Spec, settings: JobSettings) -> JobId {
        assert_eq!(
            self.fleet.submit(name, spec, settings, false, self.now),
            Ok(true)
        );
        self.coordinate();
        Fleet::job_id(name)
    }

    pub(crate) fn job(&self, id: &JobId) -> &Job {
        self.fleet.job(id).expect("the job was submitted")
    }

    /// What really runs of a job, with the position of each attempt's worker.
    pub(crate) fn processes(&self, job: &JobId) -> Vec<(Attempt, usize)> {
        let on_each = self.agents.iter().enumerate().flat_map(|(at, agent)| {
            let of_job = agent.running.keys().filter(|(of, _)| of == job);
            of_job.map(move |(_, attempt)| (attempt.clone(), at))
        });
        on_each.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The running attempt of a task such as `a:0`, and the position of its worker.
    pub(crate) fn process(&self, job: &JobId, task: &str) -> (Attempt, usize) {
        let named = |(attempt, _): &(Attempt, usize)| {
            format!("{}:{}", attempt.vertex, attempt.subtask) == task
        };
        self.processes(job)
            .into_iter()
            .find(named)
            .expect("the task runs")
    }

    pub(crate) fn fail(&mut self, job: &JobId, task: &str, lost_inputs: Vec<(VertexId, u32)>) {
        let (attempt, at) = self.process(job, task);
        let failure = TaskFailure {
            message: "exited with status 3".to_owned(),
            lost_inputs,
            ..TaskFailure::default()
        };
        self.agents[at].end(&(job.clone(), attempt), End::Failed(failure));
    }

    pub(crate) fn restart_detector(&mut self) {
        self.detector = Detector::new(LeaseSettings::default(), self.memory.clone(), self.now);
    }

    pub(crate) fn run_for(&mut self, seconds: u32) {
        (0..seconds * 10).for_each(|_| self.step());
    }

    /// Returns how long it took.
    pub(crate) fn run_until(&mut self, job: &JobId, state: State) -> Duration {
        let start = self.now;
        while self.job(job).state() != state {
            assert!(
                self.now.since(start).as_secs() < 120,
                "never {state}: {}",
                self.job(job).reason()
            );
            self.step();
        }
        self.now.since(start)
    }

    pub(crate) fn step(&mut self) {
        self.now = self.now + STEP;
        for at in 0..self.agents.len() {
            let (messages, finished) = self.agents[at].tick(self.now);
            self.finished.extend(
                finished
                    .into_iter()
                    .map(|(job, attempt)| (job, attempt.vertex, attempt.subtask)),
            );
            for (id, message) in messages.into_iter().filter({
                let connected = self.now >= self.agents[at].cut_off_until;
                move |_| connected
            }) {
                self.send(Packet::ToCoordinator(id.key(), message.clone()));
                self.send(Packet::ToDetector(id, message));
            }
        }
        if self.now.as_millis() % 200 == 0 {
            self.send(Packet::Pulse);
        }
        for packet in self.in_flight.remove(&self.now).unwrap_or_default() {
            self.deliver(packet);
        }
        self.detector.tick(self.now);
        if let Some(memory) = self.detector.take_memory() {
            self.memory = memory;
        }
        if !self.detector.take_news().is_empty() || self.now.as_millis() % 500 == 0 {
            let roster = self.detector.roster();
            self.send(Packet::Roster(roster));
        }
        self.coordinate();
    }

    fn coordinate(&mut self) {
        let step = self
            .fleet
            .settle(self.now, |_| self.random.random_range(-1.0..=1.0));
        let crash = self.crash.take();
        for change in step.changes.into_iter().filter(|_| crash != Some(false)) {
            let job = self.job(&change.job);
            let record = rmp_serde::to_vec_named(job.record()).expect("a record can be stored");
            self.records
                .insert(change.job.clone(), (record, job.settings().clone()));
            self.events.extend(
                change
                    .events
                    .into_iter()
                    .map(|(_, why)| (change.job.clone(), why)),
            );
        }
        if crash.is_some() {
            (self.fleet, self.epoch) = (Fleet::default(), self.epoch + 1);
            for (record, settings) in self.records.values() {
                let record = rmp_serde::from_slice(record).expect("a record can be read");
                self.fleet
                    .adopt(Job::adopt(record, settings.clone()).expect("a stored job is valid"));
            }
            return;
        }
        for (job, by_worker) in step.commands {
            for (worker, commands) in by_worker {
                self.send(Packet::Commands(worker, job.clone(), self.epoch, commands));
            }
        }
    }

    fn send(&mut self, packet: Packet) {
        let mut chance = || self.random.random_bool(self.noise);
        let (lost, repeated, late) = (chance() || self.now < self.outage_until, chance(), chance());
        let copies = [(!lost).then_some(late), (!lost && repeated).then_some(true)];
        for late in copies.into_iter().flatten() {
            let steps = if late {
                1 << self.random.random_range(1..9)
            } else {
                1
            };
            self.in_flight
                .entry(self.now + STEP * steps)
                .or_default()
                .push(packet.clone());
        }
    }

    fn deliver(&mut self, packet: Packet) {
        let now = self.now;
        let mut connected = self
            .agents
            .iter_mut()
            .filter(|agent| now >= agent.cut_off_until);
        match packet {
            Packet::Pulse => self.detector.pulse(ROUTE.gateway, now),
            Packet::ToDetector(id, message) => {
                let reply = match message {
                    Message::Heartbeat(heartbeat) => {
                        self.detector.heartbeat(&id, ROUTE, &heartbeat, now)
                    }
                    Message::Stopped(cause) => Some(self.detector.stopped(&id, cause, now)),
                };
                reply
                    .into_iter()
                    .for_each(|reply| self.send(Packet::Reply(id.clone(), reply)));
            }
            Packet::ToCoordinator(key, Message::Heartbeat(heartbeat)) => {
                drop(self.fleet.heartbeat(key, &heartbeat, now))
            }
            Packet::ToCoordinator(_, Message::Stopped(_)) => {}
            Packet::Roster(roster) => self.fleet.roster(roster),
            Packet::Reply(id, reply) => {
                if let Some(agent) = connected.find(|agent| agent.id.name == id.name) {
                    agent.reply(&id, reply);
                }
            }
            Packet::Commands(key, job, epoch, commands) => {
                let agent = connected.find(|agent| agent.id.key() == key);
                for deploy in agent
                    .map(|agent| agent.obey(&job, epoch, commands, now))
                    .unwrap_or_default()
                {
                    self.check_start(&job, &deploy);
                    self.started.push((job.clone(), deploy));
                }
            }
        }
    }

    fn check_start(&self, job: &JobId, deploy: &Deploy) {
        let (attempt, owned) = (&deploy.attempt, deploy.key_groups);
        let twice = self
            .started
            .iter()
            .any(|(of, earlier)| of == job && earlier.attempt == *attempt);
        assert!(!twice, "{attempt:?} started twice");

        let everywhere = self.agents.iter().flat_map(|agent| &agent.running);
        let others = everywhere.filter(|((of, other), _)| {
            of == job && other.vertex == attempt.vertex && other != attempt
        });
        for other in others
            .map(|(_, process)| &process.deploy)
            .filter(|other| !other.outlives_lease)
        {
            let apart = other.key_groups.last < owned.first || owned.last < other.key_groups.first;
            assert!(
                apart && other.attempt.subtask != attempt.subtask,
                "{attempt:?} beside {:?}",
                other.attempt
            );
        }

        let inputs = self
            .job(job)
            .graph()
            .vertex(&attempt.vertex)
            .into_iter()
            .flat_map(|vertex| &vertex.inputs);
        for (_, read) in inputs
            .zip(&deploy.inputs)
            .filter(|(input, _)| input.blocking)
        {
            for subtask in read.first_subtask..=read.last_subtask {
                let produced = self
                    .finished
                    .contains(&(job.clone(), read.vertex.clone(), subtask));
                assert!(
                    produced && read.locations.contains_key(&subtask),
                    "{attempt:?} is early"
                );
            }
        }

        for token in &deploy.restore {
            let text = String::from_utf8_lossy(&token.bytes);
            assert!(
                text.starts_with(&format!("{}:", attempt.vertex)),
                "{text} is another vertex's"
            );
            assert!(token.key_groups.first <= owned.last && owned.first <= token.key_groups.last);
        }
    }
}
