//! What in a cluster's set-up would keep Weir from doing its work, and how to fix it.

use std::fmt;

use serde::Serialize;

use crate::observation::{ClusterView, JobObservation, Reading, Retention};

/// In-place rescaling came with this release.
const OLDEST_FLINK: (u32, u32) = (1, 18);
const RETAIN: &str = "set `execution.checkpointing.externalized-checkpoint-retention: RETAIN_ON_CANCELLATION` for the job";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    /// Worth knowing, with nothing to fix.
    Note,
    /// Weir works, but can do less.
    Warning,
    /// Weir cannot work.
    Problem,
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub grade: Grade,
    /// For programs to match on.
    pub check: &'static str,
    pub text: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(check: &'static str, text: impl Into<String>) -> Self {
        Self {
            grade: Grade::Ok,
            check,
            text: text.into(),
            fix: None,
        }
    }

    pub fn new(
        grade: Grade,
        check: &'static str,
        text: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            grade,
            check,
            text: text.into(),
            fix: Some(fix.into()),
        }
    }
}

/// `adaptive`: whether the cluster's configuration chooses that scheduler, if it could be read.
pub fn cluster(view: &ClusterView, adaptive: Option<bool>) -> Vec<Finding> {
    let version = &view.flink_version;
    let mut numbers = version
        .split(['.', '-'])
        .map_while(|number| number.parse::<u32>().ok());
    let mut findings = vec![if numbers
        .next()
        .zip(numbers.next())
        .is_some_and(|release| release < OLDEST_FLINK)
    {
        Finding::new(
            Grade::Problem,
            "version",
            format!("Flink {version} is too old"),
            "upgrade to Flink 1.18 or later",
        )
    } else {
        Finding::ok(
            "version",
            format!(
                "Flink {version} answers, with {} of {} slots free",
                view.slots_free, view.slots_total
            ),
        )
    }];
    findings.extend(adaptive.map(|adaptive| {
        let cost =
            "it restarts the whole job on any failure, so it costs Flink's own region failover";
        if adaptive {
            Finding {
                grade: Grade::Note,
                ..Finding::ok(
                    "scheduler",
                    format!("the adaptive scheduler lets Weir rescale in place; {cost}"),
                )
            }
        } else {
            let fix = format!(
                "set `jobmanager.scheduler: adaptive` on the cluster and restart it; {cost}"
            );
            Finding::new(
                Grade::Warning,
                "scheduler",
                "without the adaptive scheduler, jobs get only advice on their size",
                fix,
            )
        }
    }));
    findings
}

/// What is wrong with a live job. Empty if nothing is.
pub fn job(seen: &JobObservation, stateless: bool) -> Vec<Finding> {
    let warning = |check, text: &str, fix: &str| Finding::new(Grade::Warning, check, text, fix);
    let checkpoints = seen.checkpoints.as_ref().filter(|_| !stateless).and_then(|checkpoints| {
        let in_memory = checkpoints.latest.as_ref().is_some_and(|latest| latest.path.is_none());
        Some(match checkpoints.retention {
            _ if checkpoints.interval.is_none() => warning(
                "checkpointing",
                "it does not checkpoint, so Weir will not rescale it",
                "set `execution.checkpointing.interval` for the job, or `weir.stateless: true` if it has no state",
            ),
            _ if in_memory => warning("retention", "its checkpoints are in the JobManager's memory, and end with the job", "set `execution.checkpointing.dir`"),
            Retention::Never => warning("retention", "Flink deletes its checkpoint when it fails, so it cannot be recovered", RETAIN),
            Retention::AfterFailure => warning("retention", "Flink deletes its checkpoint when it is cancelled", RETAIN),
            Retention::Always => return None,
        })
    });
    let sources = seen
        .graph
        .vertices()
        .iter()
        .filter(|vertex| vertex.is_source());
    let backlogs = sources.filter_map(|source| {
        let Reading::Counters(counters) = seen.sample.as_ref()?.vertices.get(&source.id)? else {
            return None;
        };
        let text = format!(
            "`{}` reports no backlog, so Weir sizes the job by busy time and backpressure alone",
            source.name
        );
        let fix =
            "use a source that reports `pendingRecords`; Kafka's does, from its first record on";
        counters
            .pending_records
            .is_none()
            .then(|| warning("backlog", &text, fix))
    });
    checkpoints.into_iter().chain(backlogs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_release_before_in_place_rescaling_is_too_old() {
        let grade = |version: &str| {
            let view = ClusterView {
                roster: None,
                flink_version: version.to_owned(),
                taskmanagers: 1,
                slots_total: 1,
                slots_free: 1,
                refuses_jars: false,
                jobs: Vec::new(),
            };
            cluster(&view, None)[0].grade
        };
        assert_eq!(["1.17.2", "1.9-SNAPSHOT"].map(grade), [Grade::Problem; 2]);
        assert_eq!(
            ["1.18.0", "2.0-preview1", "<unknown>"].map(grade),
            [Grade::Ok; 3]
        );
    }
}
