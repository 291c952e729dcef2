//! Where a job's next run starts. It never starts empty, or from an older state, by accident.

use serde::{Deserialize, Serialize};

use super::job::Job;
use crate::observation::Checkpoints;

pub(super) const FOLDER_KEYS: [&str; 2] = ["execution.checkpointing.dir", "state.checkpoints.dir"];

/// What a person asks a job to start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartFrom {
    #[default]
    Newest,
    Path(String),
    Empty,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Restore {
    /// The job has never had state to keep, or a person has given it up.
    Empty,
    Path(String),
    /// It had state, and that was deleted.
    Gone,
    /// Flink does not say. The newest checkpoint, if any, is in `folder`.
    Unknown {
        folder: Option<String>,
        last_seen: Option<String>,
    },
}

impl Restore {
    pub(super) fn path(&self) -> Option<String> {
        match self {
            Self::Path(path) => Some(path.clone()),
            Self::Unknown { last_seen, .. } => last_seen.clone(),
            Self::Empty | Self::Gone => None,
        }
    }

    pub(super) fn overridden_by(&self, start_from: &StartFrom) -> Self {
        match start_from {
            StartFrom::Newest => self.clone(),
            StartFrom::Path(path) => Self::Path(path.clone()),
            StartFrom::Empty => Self::Empty,
        }
    }
}

pub(super) fn folder_of(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit_once('/')
        .map_or(path, |(folder, _)| folder)
}

/// Whether two paths name one checkpoint or savepoint. Flink reports a path in its own spelling.
pub(super) fn same_snapshot(a: &str, b: &str) -> bool {
    fn tail(path: &str) -> impl Iterator<Item = &str> {
        let names = path.rsplit(['/', ':']);
        names
            .filter(|name| !["", "_metadata"].contains(name))
            .take(2)
    }
    tail(a).eq(tail(b))
}

impl Job {
    /// Where to go on after the current run, from Flink's `report` after its end, if there is one.
    ///
    /// A run that ends while it waits for slots reports no checkpoints, whatever it had. So an
    /// empty report counts only if the run `was_executing` to the last, or has never run.
    pub(super) fn restore_after(
        &self,
        report: Option<&Checkpoints>,
        was_executing: bool,
        has_run: bool,
    ) -> Restore {
        if let Some(report) = report {
            if let Some(latest) = &report.latest {
                return latest.path.clone().map_or(Restore::Gone, Restore::Path);
            }
            if report.any {
                return Restore::Gone;
            }
            let none_seen = self.own_checkpoint().is_none();
            if none_seen && (was_executing || !has_run || self.checkpointed == Some(false)) {
                return self.run_start();
            }
        }
        match self.own_checkpoint() {
            Some(path) if report.is_some() && self.run.checkpoints_settled => {
                Restore::Path(path.to_owned())
            }
            _ if self
                .run
                .checkpoints
                .as_ref()
                .and_then(|known| known.latest.as_ref())
                .is_some_and(|latest| latest.path.is_none()) =>
            {
                Restore::Gone
            }
            _ if self.checkpointed == Some(false) => self.run_start(),
            _ => Restore::Unknown {
                folder: self.checkpoint_folder(),
                last_seen: self
                    .run
                    .latest_path()
                    .map(str::to_owned)
                    .or_else(|| self.run.from.clone()),
            },
        }
    }

    /// A job that ran to its end has no state left, unless it was stopped with a savepoint.
    pub(super) fn restore_after_finish(&self, report: Option<&Checkpoints>) -> Restore {
        let path = report.and_then(|report| report.latest.as_ref()?.path.clone());
        path.filter(|path| !self.started_from(path))
            .map_or(Restore::Empty, Restore::Path)
    }

    /// What the current run started from.
    pub(super) fn run_start(&self) -> Restore {
        self.run.from.clone().map_or(Restore::Empty, Restore::Path)
    }

    /// The newest checkpoint seen that the current run took itself.
    pub(super) fn own_checkpoint(&self) -> Option<&str> {
        self.run
            .latest_path()
            .filter(|path| !self.started_from(path))
    }

    pub(super) fn started_from(&self, path: &str) -> bool {
        (self.run.from.as_ref()).is_some_and(|from| same_snapshot(from, path))
    }

    /// The folder that holds the checkpoint folder of each run.
    pub(super) fn checkpoint_root(&self) -> Option<String> {
        Some(folder_of(&self.checkpoint_folder()?).to_owned())
    }

    /// Flink keeps a run's checkpoints in a folder named after the run.
    fn checkpoint_folder(&self) -> Option<String> {
        let seen = self
            .run
            .latest_path()
            .map(folder_of)
            .filter(|folder| folder.ends_with(self.run.id.as_str()));
        seen.map(str::to_owned).or_else(|| {
            let configuration = self.effective_spec()?.configuration;
            let in_file = FOLDER_KEYS.iter().find_map(|&key| configuration.get(key));
            let root = in_file.or(self.last_checkpoint_root.as_ref())?;
            Some(format!(
                "{}/{}",
                root.trim().trim_end_matches('/'),
                self.run.id
            ))
        })
    }
}
