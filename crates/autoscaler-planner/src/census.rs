//! The fleet in a few gauges a cluster. The planner takes it, since it knows each job's lag too.

use std::collections::HashMap;
use std::time::Duration;

use weir_chassis::judge::Judge;
use weir_chassis::metrics::{Gauge, Level};
use weir_core::coordination::{JobState, Mode};
use weir_core::id::ClusterId;
use weir_core::planning::Plan;

/// As often as anyone scrapes.
pub(crate) const EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Count {
    states: HashMap<JobState, u32>,
    managed_slots: f64,
    advised_slots: f64,
    late: u32,
    short_of_slots: u32,
    worst_lag: Duration,
}

pub(crate) fn take(judge: &Judge<Plan>) -> Vec<Level> {
    let mut clusters: HashMap<ClusterId, Count> = HashMap::new();
    for (id, job) in judge.jobs.all() {
        let count = clusters.entry(id.cluster()).or_default();
        // These two are always there, so that a graph of them shows 0 and not a gap.
        for state in [JobState::Running, JobState::Failed] {
            count.states.entry(state).or_default();
        }
        if let Some(state) = job.state {
            *count.states.entry(state).or_default() += 1;
        }
        match job.mode {
            Mode::Managed => count.managed_slots += f64::from(job.slots),
            Mode::Advised => count.advised_slots += f64::from(job.slots),
        }
        if let Some((_, assessment)) = judge
            .records
            .get(id)
            .and_then(|plan| plan.latest())
            .filter(|_| job.has_run())
        {
            let lag = assessment.lag.zip(assessment.objective);
            count.late += u32::from(lag.is_some_and(|(lag, objective)| lag > objective));
            count.short_of_slots += u32::from(assessment.shortfall.is_some());
            count.worst_lag = count.worst_lag.max(assessment.lag.unwrap_or_default());
        }
    }
    clusters
        .into_iter()
        .flat_map(|(cluster, count)| count.levels(cluster.as_str()))
        .collect()
}

impl Count {
    fn levels(self, cluster: &str) -> Vec<Level> {
        let cluster = ("cluster", cluster);
        let states = (self.states.into_iter())
            .map(|(state, jobs)| Gauge::Jobs.at(jobs, &[cluster, ("state", &state.to_string())]));
        let totals = [
            Gauge::JobSlots.at(self.managed_slots, &[cluster, ("mode", "managed")]),
            Gauge::JobSlots.at(self.advised_slots, &[cluster, ("mode", "advised")]),
            Gauge::JobsLate.at(self.late, &[cluster]),
            Gauge::JobsShortOfSlots.at(self.short_of_slots, &[cluster]),
            Gauge::WorstLag.at(self.worst_lag.as_secs_f64(), &[cluster]),
        ];
        states.chain(totals).collect()
    }
}
