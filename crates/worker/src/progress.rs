//! What a running task has said about itself.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use weir_proto::v1::{TaskCheckpoint, TaskMetrics, TaskOutput, TaskPartition};
use weir_task::Report;

const MAX_TOKEN_BYTES: usize = 1024;
const MAX_LOST_INPUTS: usize = 256;

#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) metrics: Option<TaskMetrics>,
    pub(crate) checkpoint: Option<TaskCheckpoint>,
    pub(crate) output: Option<TaskOutput>,
    pub(crate) lost_inputs: Vec<TaskPartition>,
    /// It answers checkpoints itself. Only the job file can say so: were the worker to guess, it
    /// might answer for a task that is slow to start, and lose what that task then receives.
    pub(crate) stateful: bool,
    measures_idle: bool,
}

impl Progress {
    pub(crate) fn new(stateful: bool) -> Self {
        Self {
            stateful,
            ..Self::default()
        }
    }

    pub(crate) fn last_checkpoint(&self) -> u64 {
        self.checkpoint.as_ref().map_or(0, |it| it.checkpoint)
    }

    /// Takes in a line that the task wrote after running for `uptime`.
    pub(crate) fn read(&mut self, line: &[u8], uptime: Duration) -> anyhow::Result<()> {
        let report: Report = serde_json::from_slice(line)?;
        self.measure(&report, uptime)?;
        match (report.checkpoint, report.token) {
            (Some(checkpoint), Some(token)) => {
                ensure!(
                    self.stateful,
                    "the vertex needs `stateful: true` in its job file"
                );
                let token = bounded("token", token)?.into_bytes();
                if checkpoint > self.last_checkpoint() {
                    self.checkpoint = Some(TaskCheckpoint { checkpoint, token });
                }
            }
            (None, None) => {}
            _ => bail!("`checkpoint` and `token` must be on one line"),
        }
        if let Some(output) = report.output {
            self.output = Some(TaskOutput {
                location: bounded("location", output.location)?,
                on_worker: output.on_worker,
            });
        }
        if let Some(lost) = report.lost_input {
            let lost = TaskPartition {
                vertex: bounded("vertex", lost.vertex)?,
                subtask: lost.subtask,
            };
            // Any beyond the limit are found by the next attempt.
            if self.lost_inputs.len() < MAX_LOST_INPUTS && !self.lost_inputs.contains(&lost) {
                self.lost_inputs.push(lost);
            }
        }
        Ok(())
    }

    fn measure(&mut self, report: &Report, uptime: Duration) -> anyhow::Result<()> {
        let times = [report.busy_ms, report.idle_ms, report.backpressured_ms];
        let counts = [report.records_in, report.records_out, report.backlog];
        ensure!(
            times.iter().flatten().all(|time| *time >= 0.0),
            "a time is negative"
        );
        if times == [None; 3] && counts == [None; 3] {
            return Ok(());
        }
        let metrics = self.metrics.get_or_insert_default();
        metrics.records_in = report.records_in.unwrap_or(metrics.records_in);
        metrics.records_out = report.records_out.unwrap_or(metrics.records_out);
        metrics.backlog = report.backlog.or(metrics.backlog);
        metrics.busy_ms = report.busy_ms.unwrap_or(metrics.busy_ms);
        metrics.backpressured_ms = report.backpressured_ms.unwrap_or(metrics.backpressured_ms);
        metrics.idle_ms = report.idle_ms.unwrap_or(metrics.idle_ms);
        self.measures_idle |= report.idle_ms.is_some();
        // A task that gives its busy time alone would otherwise look busy all the time.
        if report.busy_ms.is_some() && !self.measures_idle {
            let accounted = metrics.busy_ms + metrics.backpressured_ms;
            metrics.idle_ms = (uptime.as_secs_f64() * 1000.0 - accounted).max(metrics.idle_ms);
        }
        Ok(())
    }
}

fn bounded(what: &str, text: String) -> anyhow::Result<String> {
    let length = text.len();
    (length <= MAX_TOKEN_BYTES)
        .then_some(text)
        .with_context(|| format!("the {what} has {length} bytes, over {MAX_TOKEN_BYTES}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(lines: &[&str]) -> anyhow::Result<Progress> {
        let mut progress = Progress::new(true);
        for line in lines {
            progress.read(line.as_bytes(), Duration::from_secs(10))?;
        }
        Ok(progress)
    }

    #[test]
    fn time_that_is_not_accounted_for_is_idle() {
        let idle = |line| after(&[line]).unwrap().metrics.unwrap().idle_ms;
        assert_eq!(idle(r#"{"busy_ms":2000,"backpressured_ms":500}"#), 7500.0);
        assert_eq!(idle(r#"{"busy_ms":2000,"idle_ms":100}"#), 100.0);
        assert_eq!(idle(r#"{"records_in":5}"#), 0.0, "no times are made up");
    }

    #[test]
    fn an_older_checkpoint_does_not_replace_a_newer() {
        let lines = [
            r#"{"checkpoint":2,"token":"b"}"#,
            r#"{"checkpoint":1,"token":"a"}"#,
        ];
        let progress = after(&lines).unwrap();
        assert_eq!(progress.checkpoint.unwrap().token, b"b");
        assert_eq!(progress.metrics, None);
    }

    #[test]
    fn a_bad_line_names_its_fault() {
        let long = format!(r#"{{"checkpoint":1,"token":"{}"}}"#, "x".repeat(1025));
        for (line, fault) in [
            (long.as_str(), "the token has 1025 bytes"),
            (r#"{"checkpoint":1}"#, "on one line"),
            (r#"{"record_in":1}"#, "unknown field `record_in`"),
            (r#"{"busy_ms":-1}"#, "negative"),
        ] {
            let error = after(&[line]).err().unwrap().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }
}
