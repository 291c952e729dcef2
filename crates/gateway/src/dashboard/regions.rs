//! A job's regions and a task's blast radius, vertex by vertex.

use tonic::Status;
use weir_core::id::VertexId;
use weir_core::regions::FailoverStrategy;
use weir_proto::v1;

pub(super) fn of(
    job: &v1::Job,
    failed: Option<v1::TaskName>,
) -> Result<v1::GetRegionsResponse, Status> {
    let (regions, mut strategy) = job
        .regions()
        .map_err(|error| Status::invalid_argument(error.0))?;
    // Flink's adaptive scheduler restarts the whole job, whatever its regions.
    if job.adaptive_scheduler == Some(true) {
        strategy = FailoverStrategy::Full;
    }
    let topology = regions.topology();
    let vertex = |(at, id): (usize, &VertexId)| v1::VertexRegions {
        id: id.to_string(),
        regions: topology.tasks_of(at).map(|task| regions.of(task)).collect(),
        restarted: Vec::new(),
    };
    let mut vertices: Vec<_> = topology.ids().iter().enumerate().map(vertex).collect();
    if let Some(v1::TaskName { vertex, subtask }) = failed {
        let failed = topology.task(&vertex, subtask).ok_or_else(|| {
            Status::invalid_argument(format!("the job has no task `{vertex}:{subtask}`"))
        })?;
        let touched = regions.to_restart(strategy, [failed], |_, _| false);
        for task in regions.tasks_in(&touched) {
            let (vertex, subtask) = topology.locate(task);
            vertices[vertex].restarted.push(subtask);
        }
    }
    Ok(v1::GetRegionsResponse {
        regions: regions.all().end,
        vertices,
    })
}
