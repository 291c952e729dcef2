//! The planner's assessments.

use std::collections::BTreeMap;

use weir_core::scaling::{Assessment, VertexAssessment};
use weir_core::time::Time;

use crate::{v1, wire};

impl v1::Assessment {
    pub fn new(assessment: &Assessment, at: Time, wanted: &v1::AssessmentsRequest) -> Self {
        Self {
            time: Some(wire::timestamp(at)),
            reason: Some(match wanted.brief {
                true => v1::Reason::without_facts(&assessment.reason),
                false => (&assessment.reason).into(),
            }),
            proposal: assessment
                .proposal
                .as_ref()
                .map(wire::sizes)
                .unwrap_or_default(),
            slots_wanted: assessment.shortfall.map_or(0, |shortfall| shortfall.slots),
            taskmanagers_wanted: assessment
                .shortfall
                .map_or(0, |shortfall| shortfall.taskmanagers),
            proposed_slots: None,
            lag: assessment.lag.map(wire::span),
            policy: assessment.policy.to_string(),
            lag_objective: assessment.objective.map(wire::span),
            vertices: assessment
                .vertices
                .iter()
                .filter(|_| wanted.with_vertices)
                .map(Into::into)
                .collect(),
        }
    }
}

impl v1::Job {
    /// The planner keeps no graph, so the slots of its proposal are counted here.
    pub fn set_assessment(&mut self, assessment: Option<v1::Assessment>) {
        self.assessment = assessment.map(|assessment| v1::Assessment {
            proposed_slots: self.slots_at(&assessment.proposal),
            ..assessment
        });
    }

    fn slots_at(&self, proposal: &BTreeMap<String, u32>) -> Option<u32> {
        if proposal.is_empty() {
            return None;
        }
        let (graph, mut sizes) = self.graph().ok()?;
        sizes.extend(
            proposal
                .iter()
                .map(|(id, &size)| (id.as_str().into(), size)),
        );
        Some(graph.slots(&sizes))
    }
}

impl From<&VertexAssessment> for v1::VertexAssessment {
    fn from(vertex: &VertexAssessment) -> Self {
        Self {
            id: vertex.id.to_string(),
            name: vertex.name.clone(),
            parallelism: vertex.parallelism,
            wanted: vertex.wanted,
            finding: Some((&vertex.finding).into()),
            busy: vertex.busy,
            backpressured: vertex.backpressured,
            idle: vertex.idle,
            demand: vertex.demand,
            capacity: vertex.capacity,
            pending_records: vertex.pending_records,
            partitions: vertex.partitions,
        }
    }
}
