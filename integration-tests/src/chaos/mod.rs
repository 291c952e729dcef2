//! Faults from a seed, for a [`Deployment`] whose tasks fail and whose load changes meanwhile.

pub mod check;
pub mod job;
mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep, sleep_until};

use self::check::Violation;
use self::job::Job;
use self::plan::{Act, Fault};
use crate::deployment::Deployment;
use crate::process::Signal;
use crate::wait::DEADLINE;

/// After this many faults all are healed, and every restart that is owed must come.
const FAULTS_A_ROUND: usize = 50;
const FAILING_JOBS: usize = 3;

pub struct Options {
    pub seed: u64,
    pub faults: usize,
    /// Without it, an owner that has been replaced carries on.
    pub fenced: bool,
}

#[derive(Debug, Default)]
pub struct Report {
    /// By what was struck, and how.
    pub faults: BTreeMap<String, usize>,
    pub task_failures: usize,
    pub rescales: usize,
    pub violations: Vec<Violation>,
}

/// Stops at the first round with a violation, and then keeps the logs and journals.
pub async fn run(options: &Options) -> Report {
    let mut weir = Deployment::start(3).await;
    for node in weir.nodes.values().filter(|_| !options.fenced) {
        std::fs::write(node.faults.join("unfenced"), "").expect("the folder is writable");
    }
    let mut jobs = vec![Job::submit_scaled(&weir, "scaled").await];
    for index in 0..FAILING_JOBS {
        jobs.push(Job::submit(&weir, &format!("failing-{index}")).await);
    }
    let names = weir.nodes.keys().filter(|it| !it.starts_with("worker"));
    let names: Vec<_> = names.cloned().collect();
    let (mut random, mut report) = (StdRng::seed_from_u64(options.seed), Report::default());
    for done in (0..options.faults).step_by(FAULTS_A_ROUND) {
        let count = FAULTS_A_ROUND.min(options.faults - done);
        let (start, mut struck) = (Instant::now(), BTreeSet::new());
        for (at, act) in plan::round(&mut random, &names, count) {
            sleep_until(start + at).await;
            match act {
                Act::Strike(name, fault) => {
                    let (kind, _) = name.rsplit_once('-').expect("a node has a number");
                    *report
                        .faults
                        .entry(format!("{kind} {fault:?}"))
                        .or_default() += 1;
                    strike(&mut weir, &name, fault);
                    struck.insert(name);
                }
                Act::Heal(name, fault) => {
                    heal(&mut weir, &name, fault);
                    struck.remove(&name);
                }
            }
            // A service that starts while NATS is away ends, and is started again.
            let spared = weir.nodes.iter_mut().filter(|it| !struck.contains(it.0));
            spared.for_each(|(_, node)| node.start());
            jobs[random.random_range(1..=FAILING_JOBS)].fail_a_task(random.random_range(0..2));
            let load = [0.3, 1.2, 2.5][random.random_range(0..3)];
            if random.random_ratio(1, 20) {
                jobs[0].set_load(load);
            }
        }
        report.violations = settle(&mut weir, &jobs).await;
        report.task_failures = jobs.iter().map(|it| check::failures(&it.journal())).sum();
        report.rescales = check::rescales(&jobs[0].journal());
        let (faults, failures, rescales) = (done + count, report.task_failures, report.rescales);
        eprintln!("{faults} faults, {failures} task failures, {rescales} rescales");
        if !report.violations.is_empty() {
            weir.folder.disable_cleanup(true);
            eprintln!("logs and journals: {}", weir.folder.path().display());
            break;
        }
    }
    report
}

fn strike(weir: &mut Deployment, name: &str, fault: Fault) {
    match fault {
        Fault::Kill => weir.node(name).kill(),
        Fault::Wipe => weir.node(name).wipe(),
        Fault::Pause => weir.node(name).signal(Signal::STOP),
        Fault::Cut => weir.cut(name, true),
    }
}

fn heal(weir: &mut Deployment, name: &str, fault: Fault) {
    match fault {
        Fault::Kill | Fault::Wipe => weir.node(name).start(),
        Fault::Pause => weir.node(name).signal(Signal::CONT),
        Fault::Cut => weir.cut(name, false),
    }
}

/// Gives Weir time to make the restarts that it owes, and returns what is wrong after that.
pub async fn settle(weir: &mut Deployment, jobs: &[Job]) -> Vec<Violation> {
    let start = Instant::now();
    loop {
        weir.nodes.values_mut().for_each(|node| node.start());
        let mut violations = Vec::new();
        for job in jobs {
            violations.extend(job.check(weir).await);
        }
        let may_pass = violations.iter().all(Violation::may_pass);
        if violations.is_empty() || !may_pass || start.elapsed() > DEADLINE {
            return violations;
        }
        sleep(Duration::from_millis(500)).await;
    }
}
