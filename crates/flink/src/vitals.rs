//! A run's exceptions and single subtasks, which are read only when something calls for them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use weir_core::id::{FlinkJobId, VertexId};
use weir_core::observation::{RunState, Times};
use weir_core::time::Time;
use weir_core::vitals::{Exception, Pace, Subtask, Vitals};

use crate::details::{IoMetrics, JobDetails};
use crate::error::optional;
use crate::failure;
use crate::http::Http;

/// Exceptions are cached apart from the job's state, so they are read for a while after a restart.
const EXCEPTIONS_LAG: Duration = Duration::from_secs(15);
/// Older failures are no news, and need not travel with each observation.
const REPORT_EXCEPTIONS_FOR: Duration = Duration::from_mins(15);
/// A checkpoint is late once it has taken this long, and longer than the last few.
const LATE_CHECKPOINT: Duration = Duration::from_secs(3);
const READ_TRIES: u64 = 3;
const VERTICES_A_POLL: usize = 2;

#[derive(Deserialize)]
struct SubtaskList {
    subtasks: Vec<SubtaskEntry>,
}

#[derive(Deserialize)]
struct SubtaskEntry {
    subtask: u32,
    metrics: IoMetrics,
}

#[derive(Debug, Default)]
pub(crate) struct Examiner {
    /// The start of the tasks for which `exceptions` is complete.
    settled: Option<Time>,
    exceptions: Vec<Exception>,
    failed_reads: u64,
    /// Each vertex's times at the last fresh sample, and how many subtasks were busy before it.
    load: BTreeMap<VertexId, (Times, f64)>,
    checkpoint_late: bool,
}

impl Examiner {
    /// Whether the last poll read single subtasks, which the next one is likely to do too.
    pub(crate) fn is_looking_closely(&self) -> bool {
        self.checkpoint_late
    }

    pub(crate) async fn examine(
        &mut self,
        http: &Http,
        run: &FlinkJobId,
        job: &JobDetails,
        pace: Option<Pace>,
    ) -> Vitals {
        self.read_exceptions(http, run, job).await;
        self.weigh(job);
        if let Some(pace) = &pace {
            self.checkpoint_late = pace.pending > Some(pace.slowest_recent.max(LATE_CHECKPOINT));
        }
        let mut subtasks = BTreeMap::new();
        if self.checkpoint_late && job.all_tasks_run() {
            for vertex in self.suspects(job) {
                let path = ["jobs", run.as_str(), "vertices", vertex.as_str()];
                if let Some(list) = optional(http.get::<SubtaskList>(&path).await) {
                    let read = list.subtasks.iter().filter_map(SubtaskEntry::read);
                    subtasks.insert(vertex.clone(), read.collect());
                }
            }
        }
        let aged = self.exceptions.iter().map(|exception| Exception {
            age: job.now.since(exception.at),
            ..exception.clone()
        });
        let exceptions = aged.filter(|exception| exception.age < REPORT_EXCEPTIONS_FOR);
        Vitals {
            waits_for_slots: job.waits_for_slots(),
            pace,
            exceptions: exceptions.collect(),
            subtasks,
        }
    }

    async fn read_exceptions(&mut self, http: &Http, run: &FlinkJobId, job: &JobDetails) {
        let (state, started) = (RunState::from(job.state), job.timestamps.running);
        let running = state == RunState::Running;
        if !state.is_live() || (running && self.settled == Some(started)) {
            return;
        }
        match optional(failure::history(http, run).await) {
            Some(exceptions) => (self.exceptions, self.failed_reads) = (exceptions, 0),
            None => self.failed_reads += 1,
        }
        let tried_enough = self.failed_reads.is_multiple_of(READ_TRIES);
        let settled = running && tried_enough && job.now.since(started) > EXCEPTIONS_LAG;
        self.settled = settled.then_some(started);
    }

    fn weigh(&mut self, job: &JobDetails) {
        for vertex in &job.vertices {
            let Some(times) = vertex.own_times() else {
                continue;
            };
            let (before, busy) = self.load.entry(vertex.id.clone()).or_default();
            if times.clock_ms() < before.clock_ms() {
                *before = Times::default();
            }
            let passed = times.clock_ms() - before.clock_ms();
            if passed > 0.0 {
                let share = (times.busy_ms - before.busy_ms) / passed;
                (*before, *busy) = (times, share * f64::from(vertex.parallelism()));
            }
        }
    }

    /// The busiest vertices whose sums could hide a hung subtask.
    fn suspects<'a>(&self, job: &'a JobDetails) -> Vec<&'a VertexId> {
        let parallel = job.vertices.iter().filter(|it| it.parallelism() > 1);
        let mut busy: Vec<_> = parallel
            .filter_map(|vertex| Some((self.load.get(&vertex.id)?.1, &vertex.id)))
            .collect();
        busy.sort_by(|a, b| b.0.total_cmp(&a.0));
        let ids = busy.into_iter().map(|(_, id)| id);
        ids.take(VERTICES_A_POLL).collect()
    }
}

impl SubtaskEntry {
    fn read(&self) -> Option<Subtask> {
        let metrics = &self.metrics;
        let busy_ms = metrics.accumulated_busy_time?;
        let rest_ms = metrics.accumulated_backpressured_time? + metrics.accumulated_idle_time?;
        (metrics.read_records_complete && metrics.write_records_complete).then(|| Subtask {
            index: self.subtask,
            records: metrics.read_records.saturating_add(metrics.write_records),
            busy_ms,
            clock_ms: busy_ms + rest_ms,
        })
    }
}
