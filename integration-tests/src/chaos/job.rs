//! A worker job of `probe` tasks, with a folder and so a journal of its own.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::check::{self, Violation};
use crate::deployment::Deployment;
use crate::wait::eventually;
use crate::weir::binary;
use crate::workers::probe::{self, Entry, Step};

pub struct Job {
    name: String,
    folder: PathBuf,
    vertices: usize,
}

impl Job {
    /// One region of two tasks, which restarts at each failure.
    pub async fn submit(weir: &Deployment, name: &str) -> Self {
        let vertex = |id| json!({ "id": id, "command": [binary().with_file_name("probe")] });
        let file = json!({
            "vertices": check::VERTICES.map(vertex),
            "edges": [{ "from": "read", "to": "write", "pattern": "pointwise" }],
        });
        Self::submit_file(weir, name, file).await
    }

    /// One vertex, which the autoscaler sizes to its load within seconds.
    pub async fn submit_scaled(weir: &Deployment, name: &str) -> Self {
        let command = json!([binary().with_file_name("probe"), "load"]);
        let file = json!({
            "config": {
                "weir.autoscaler.policy": "utilization",
                "job.autoscaler.stabilization.interval": "500 ms",
                "job.autoscaler.metrics.window": "2 s",
                "job.autoscaler.scale-down.interval": "1 s",
            },
            "vertices": [{ "id": "read", "max-parallelism": 4, "command": command }],
        });
        Self::submit_file(weir, name, file).await
    }

    async fn submit_file(weir: &Deployment, name: &str, mut file: Value) -> Self {
        let folder = tempfile::tempdir_in(&weir.folder).expect("a folder").keep();
        file["name"] = json!(name);
        file["config"]["restart-strategy.type"] = json!("fixed-delay");
        file["config"]["restart-strategy.fixed-delay.attempts"] = json!(1_000_000);
        file["config"]["restart-strategy.fixed-delay.delay"] = json!("100 ms");
        file["config"]["task.cancellation.timeout"] = json!("10 min");
        let path = folder.join("job.yaml");
        fs::write(&path, file.to_string()).expect("the folder is writable");
        weir.json(&["submit", &path.to_string_lossy()]).await;
        let name = name.to_owned();
        let vertices = file["vertices"].as_array().map_or(0, Vec::len);
        let job = Self {
            name,
            folder,
            vertices,
        };
        job.runs().await;
        job
    }

    pub fn journal(&self) -> Vec<Entry> {
        probe::journal(&self.folder)
    }

    /// Waits until every task runs.
    pub async fn runs(&self) {
        let what = format!("{} runs", self.name);
        eventually(&what, async || {
            check::running(&self.journal(), self.vertices)
        })
        .await;
    }

    /// Does nothing unless every task runs, so that each failure is owed a restart of its own.
    pub fn fail_a_task(&self, index: usize) {
        let journal = self.journal();
        let Some(task) = check::running(&journal, self.vertices).map(|tasks| tasks[index].clone())
        else {
            return;
        };
        // Once for an attempt, although the task takes a moment to record that it fails.
        if fs::create_dir(self.folder.join(format!("failed-{}", task.attempt))).is_ok() {
            task.fail();
        }
    }

    /// Fails a task, and waits until it has recorded that.
    pub async fn fail(&self) {
        self.runs().await;
        let before = check::failures(&self.journal());
        self.fail_a_task(0);
        let has_failed = async || check::failures(&self.journal()) > before;
        eventually("the task fails", has_failed).await;
    }

    /// In tasks that it would keep busy.
    pub fn set_load(&self, load: f64) {
        fs::write(self.folder.join(probe::LOAD), load.to_string()).expect("the file is writable");
    }

    pub fn starts(&self) -> usize {
        let journal = self.journal();
        journal.iter().filter(|it| it.step == Step::Started).count()
    }

    pub(super) async fn check(&self, weir: &Deployment) -> Vec<Violation> {
        let explained = weir.try_json(&["explain", &self.name]).await.ok();
        let attempts = |mut found: Value| found["job"]["restarts"]["attempts"].take();
        let counted = explained.map(|found| attempts(found).as_u64().unwrap_or(0) as usize);
        let found = check::check(&self.journal(), self.vertices, counted).into_iter();
        let named = found.map(|(kind, detail)| Violation {
            kind,
            detail: format!("{}: {detail}", self.name),
        });
        named.collect()
    }
}
