//! A job as the collector and the judges know it. Each of them holds every job, so it is kept small.

use weir_core::config::Keys;
use weir_core::coordination::{JobState, Mode};
use weir_core::graph::{Graph, Parallelism};
use weir_core::health::Circumstances;
use weir_core::id::FlinkJobId;
use weir_core::planning::Reception;
use weir_core::secrets::Secrets;
use weir_core::workers::Layout;
use weir_proto::v1;

pub struct Announced {
    pub run: FlinkJobId,
    /// Absent if a newer coordinator has announced one that this Weir does not know.
    pub state: Option<JobState>,
    pub mode: Mode,
    pub slots: u32,
    pub reception: Reception,
    pub scaling_keys: Keys,
    /// Without what only the detector knows of the job's cluster.
    pub circumstances: Circumstances,
    pub secrets: Secrets,
    pub on_workers: Option<Box<OnWorkers>>,
}

pub struct OnWorkers {
    pub graph: Graph,
    pub parallelism: Parallelism,
    /// Present while it runs.
    pub layout: Option<Layout>,
}

impl Announced {
    pub fn new(job: v1::Job, secrets: Secrets) -> Self {
        let on_workers = job.worker_job.as_ref().and_then(|_| {
            let (graph, parallelism) = job.graph().ok()?;
            Some(Box::new(OnWorkers {
                graph,
                parallelism,
                layout: job.layout(),
            }))
        });
        let state = job.state().try_into().ok();
        let reception = Reception::of(state, job.incident_kind(), job.cannot_rescale.is_none());
        Self {
            state,
            mode: job.mode().try_into().unwrap_or(Mode::Advised),
            slots: job.slots,
            reception,
            circumstances: job.circumstances(),
            secrets,
            on_workers,
            run: job.flink_job_id.into(),
            scaling_keys: job.scaling_config,
        }
    }

    pub fn has_run(&self) -> bool {
        self.state.is_some_and(JobState::has_run)
    }
}

/// Drops the longest of what [`Announced`] has no use for.
pub(crate) fn shorten(job: &mut v1::Job) {
    (job.reason, job.restarts, job.cannot_recover) = (None, None, None);
    (job.operations, job.savepoints, job.restore_point) = Default::default();
    if job.worker_job.is_none() {
        job.vertices = Vec::new();
    }
}
