//! The coordinator's record of one job.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::adoption::Adoption;
use super::calls::Calling;
use super::care::Care;
use super::fleet::Moment;
use super::history::{Entry, History};
use super::operation::Operations;
use super::other_hands::Requests;
use super::restore::{Restore, StartFrom};
use super::savepoint::{Savepoint, Trigger};
use super::trial::Trial;
use super::upgrade::NextVersion;
use crate::config::Keys;
use crate::graph::{Graph, Parallelism};
use crate::id::{FlinkJobId, JobId};
use crate::observation::{Checkpoints, RunState};
use crate::reason::Reason;
use crate::restart::{Budget, Strategy};
use crate::secrets::Secrets;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Managed,
    Advised,
}

/// All that it takes to start a job on Flink.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlinkSpec {
    pub jar_sha256: String,
    pub entry_class: Option<String>,
    pub args: Vec<String>,
    pub parallelism: Option<u32>,
    pub configuration: Keys,
}

impl FlinkSpec {
    pub fn secrets(&self) -> Secrets {
        Secrets::of(&self.configuration, &self.args)
    }
}

/// What Weir is doing about a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// The run's id is chosen, and Flink may or may not have it yet. `asked`: by a person.
    Submitting {
        asked: bool,
    },
    /// Flink has the run, and Weir wants nothing of it.
    Watching,
    /// `from` equals `to` where a new run is being given the size of the last.
    Rescaling {
        from: Parallelism,
        to: Parallelism,
        deadline: Time,
    },
    /// Taking back a size that Flink did not reach, so that it does not strike later.
    Withdrawing,
    /// With `then`, the job starts again once the run has ended.
    Cancelling {
        then: Option<StartFrom>,
    },
    /// No run is under way, and the next one starts at `until`.
    Waiting {
        until: Time,
        asked: bool,
    },
    /// Flink is taking a savepoint, and may end the run with it.
    Saving {
        trigger: Trigger,
    },
    Suspended,
    Finished,
    Cancelled,
    Failed,
    Lost,
}

impl Phase {
    /// Whether Flink has, or may have, a run whose end Weir has yet to deal with.
    pub(super) fn has_run(&self) -> bool {
        !self.has_ended() && !matches!(self, Self::Waiting { .. })
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(
            self,
            Self::Suspended | Self::Finished | Self::Cancelled | Self::Failed | Self::Lost
        )
    }
}

/// One life of a job in Flink, under one Flink job id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) id: FlinkJobId,
    /// The checkpoint or savepoint that Weir started it from.
    pub(super) from: Option<String>,
    /// The strategy that Flink applies to it on the job's one budget.
    pub(super) under: Option<Strategy>,
    /// By Flink's clock. Absent until the cluster has listed the run.
    pub(super) started: Option<Time>,
    pub(super) state: Option<RunState>,
    pub(super) has_run: bool,
    pub(super) running_since: Option<Time>,
    pub(super) adaptive: Option<bool>,
    /// The last report that said anything.
    pub(super) checkpoints: Option<Checkpoints>,
    #[serde(default)]
    pub(super) requests: Requests,
    /// Whether `checkpoints` was read after the tasks last stopped. Not stored, because they may
    /// run again while Weir is away.
    #[serde(skip)]
    pub(super) checkpoints_settled: bool,
    /// Whether this instance of Weir has seen the run. Until then it only has old news.
    #[serde(skip)]
    pub(super) seen: bool,
}

impl Run {
    pub(super) fn new(id: FlinkJobId) -> Self {
        Self {
            id,
            from: None,
            under: None,
            started: None,
            state: None,
            has_run: false,
            running_since: None,
            adaptive: None,
            checkpoints: None,
            requests: Requests::default(),
            checkpoints_settled: false,
            seen: false,
        }
    }

    /// The path of its newest checkpoint, as last read.
    pub(super) fn latest_path(&self) -> Option<&str> {
        self.checkpoints.as_ref()?.latest.as_ref()?.path.as_deref()
    }

    pub(super) fn checkpoint_interval(&self) -> Option<Duration> {
        self.checkpoints.as_ref()?.interval
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub(super) id: JobId,
    pub(super) name: String,
    /// What Flink calls it. A program can choose that for itself.
    pub(super) flink_name: String,
    /// Present if it was submitted through Weir, or adopted.
    pub(super) spec: Option<FlinkSpec>,
    /// As a person set it.
    pub(super) mode: Option<Mode>,
    pub(super) config: Keys,
    pub(super) phase: Phase,
    /// When and why the job's state last changed.
    pub(super) since: Time,
    pub(super) reason: Reason,
    /// The current run, or the last one.
    pub(super) run: Run,
    pub(super) graph: Graph,
    pub(super) parallelism: Parallelism,
    pub(super) checkpointed: Option<bool>,
    /// Whether another live job, not started by Weir, has the same name in Flink.
    pub(super) shares_name: bool,
    /// The size that Weir last gave it, which each new run gets too.
    pub(super) size: Option<Parallelism>,
    /// Where the next run would start. It is worked out when a run ends.
    pub(super) restore: Restore,
    pub(super) budget: Budget,
    pub(super) history: History,
    #[serde(default)]
    pub(super) adoption: Option<Adoption>,
    /// Whether it is advised because someone else resized it.
    #[serde(default)]
    pub(super) yielded: bool,
    #[serde(default)]
    pub(super) next_version: Option<NextVersion>,
    #[serde(default)]
    pub(super) trial: Option<Trial>,
    #[serde(default)]
    pub(super) operations: Operations,
    /// Where earlier runs kept their checkpoints, which the cluster or the program may have chosen.
    #[serde(default)]
    pub(super) last_checkpoint_root: Option<String>,
    /// Oldest first.
    #[serde(default)]
    pub(super) savepoints: Vec<Savepoint>,
    #[serde(default)]
    pub(super) care: Care,
    /// The trace of the decision that is being carried out.
    pub(super) trace: Option<String>,
    #[serde(skip)]
    pub(super) calling: Calling,
    /// Whether there is something to commit.
    #[serde(skip)]
    pub(super) dirty: bool,
    #[serde(skip)]
    pub(super) last_commit: Time,
}

impl Job {
    pub(super) fn new(id: JobId, name: &str, run: FlinkJobId) -> Self {
        Self {
            id,
            name: name.to_owned(),
            flink_name: name.to_owned(),
            spec: None,
            mode: None,
            config: Keys::new(),
            phase: Phase::Watching,
            since: Time::default(),
            reason: Reason::default(),
            run: Run::new(run),
            graph: Graph::default(),
            parallelism: Parallelism::new(),
            checkpointed: None,
            shares_name: false,
            size: None,
            restore: Restore::Empty,
            budget: Budget::default(),
            history: History::default(),
            adoption: None,
            yielded: false,
            next_version: None,
            trial: None,
            operations: Operations::default(),
            last_checkpoint_root: None,
            savepoints: Vec::new(),
            care: Care::default(),
            trace: None,
            calling: Calling::default(),
            dirty: true,
            last_commit: Time::default(),
        }
    }

    pub fn id(&self) -> &JobId {
        &self.id
    }

    pub fn secrets(&self) -> Secrets {
        let secrets = self.spec.as_ref().map(FlinkSpec::secrets);
        secrets.unwrap_or_default()
    }

    /// The jars that the job may need: its own, and during an upgrade that of the other version.
    pub fn jars(&self) -> impl Iterator<Item = &str> {
        let next = self.next_version.as_ref().map(|next| &next.spec);
        let previous = self.trial.iter().flat_map(|trial| &trial.previous);
        let specs = self.spec.iter().chain(next);
        let specs = specs.chain(previous.map(|previous| &previous.spec));
        specs.map(|spec| spec.jar_sha256.as_str())
    }

    /// Oldest first.
    pub fn history(&self) -> Vec<Entry> {
        self.history.entries()
    }

    /// Moves on to `phase`, for the reason given.
    pub(super) fn enter(&mut self, phase: Phase, change: &(impl Serialize + Display), at: &Moment) {
        (self.phase, self.care.errand, self.care.held) = (phase, None, None);
        self.calling.start_over();
        self.explain(change, at);
        self.drop_stranded_operation();
    }

    /// Records a change of state, with or without a change of phase.
    pub(super) fn explain(&mut self, change: &(impl Serialize + Display), at: &Moment) {
        self.trace = at.trace.clone().or(self.trace.take());
        self.since = at.now;
        self.reason = self.note(change, at);
        if self.phase.has_ended()
            || (self.phase == Phase::Watching && self.run.state == Some(RunState::Running))
        {
            self.trace = None;
        }
    }

    /// Records something that leaves the job's state as it is.
    pub(super) fn note(&mut self, change: &(impl Serialize + Display), at: &Moment) -> Reason {
        let reason = Reason::of(change);
        let trace = at.trace.clone().or_else(|| self.trace.clone());
        self.history
            .push(at.now, self.state(), reason.clone(), trace);
        self.dirty = true;
        reason
    }

    /// The slots that it has, or had.
    pub(super) fn slots(&self) -> u32 {
        self.graph.slots(&self.parallelism)
    }
}
