//! `weir what-if restart`: what a restart strategy does with a series of failures.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_core::config::{self, Facts, Keys, RestartLevel, format_duration, parse_duration};
use weir_core::restart::{Budget, Decision, Strategy};
use weir_core::time::{Time, millis};

use super::filter;
use super::subject::Subject;
use crate::config_args::ConfigArgs;
use crate::output::{self, Format};

const OUT_OF_ORDER: &str = "failure times must not decrease";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A flink-conf.yaml, a config.yaml or a job file; with --jsonl, the cases [default: standard input]
    file: Option<PathBuf>,
    /// When the job fails, counted from its start, such as 0s,90s,5min
    #[arg(long, value_name = "TIMES", value_delimiter = ',', value_parser = parse_duration,
          default_value = "0s,1min,2min,3min,4min,5min", conflicts_with = "jsonl")]
    failures: Vec<Duration>,
    /// Take the job to be checkpointed, whatever its keys say
    #[arg(long)]
    checkpointing: bool,
    /// Read one JSON case a line, and print one line for each
    #[arg(long)]
    jsonl: bool,
    #[command(flatten)]
    settings: ConfigArgs,
}

pub(crate) fn run(args: Args, format: Format) -> anyhow::Result<()> {
    let facts = Facts {
        checkpointing: args.checkpointing.then_some(true),
        ..Facts::default()
    };
    if args.jsonl {
        return run_cases(args, facts);
    }
    ensure!(args.failures.is_sorted(), OUT_OF_ORDER);
    let job = Subject::read(args.file.as_deref(), args.settings)?
        .resolve(facts)?
        .job;
    let failures: Vec<_> = args
        .failures
        .iter()
        .map(|&at| Time::default() + at)
        .collect();
    let steps = replay(&job.restart, &failures, || 0.0);
    if format == Format::Json {
        return output::json(&json!({
            "strategy": job.restart.to_keys(),
            "level": job.restart_level,
            "decisions": actions(&steps),
        }));
    }

    let chosen = match (job.restart_level, &job.restart) {
        (RestartLevel::Job, _) => "set for the job",
        (RestartLevel::Cluster, _) => "the cluster default",
        (RestartLevel::Default, Strategy::None) => "the default without checkpointing",
        (RestartLevel::Default, _) => "the default with checkpointing",
    };
    output::line(format!("Strategy: {}, {chosen}", job.restart))?;
    if matches!(job.restart, Strategy::ExponentialDelay { jitter_factor, .. } if jitter_factor > 0.0)
    {
        output::line("Waits are shown without jitter.")?;
    }
    output::line("")?;
    let rows = steps
        .iter()
        .zip(&args.failures)
        .map(|(step, &at)| step.row(at));
    output::table(["FAILURE AT", "ACTION", "WAIT", "WHY"], rows)
}

struct Step {
    decision: Decision,
    attempts_before: u32,
    attempts: u32,
}

impl Step {
    fn row(&self, at: Duration) -> [String; 4] {
        let attempt = self.attempts;
        let (action, wait, why) = match &self.decision {
            Decision::Fail(exhausted) => ("fail", String::new(), exhausted.to_string()),
            Decision::Restart { delay, new_attempt } => {
                let why = if !new_attempt {
                    format!("joins attempt {attempt}, which is still waiting")
                } else if attempt <= self.attempts_before {
                    format!("attempt {attempt}: the job ran long enough to reset the backoff")
                } else {
                    format!("attempt {attempt}")
                };
                ("restart", format_duration(*delay), why)
            }
        };
        [format_duration(at), action.to_owned(), wait, why]
    }
}

/// The decisions up to the first that fails the job.
fn replay(strategy: &Strategy, failures: &[Time], jitter: impl Fn() -> f64) -> Vec<Step> {
    let mut budget = Budget::default();
    let mut steps = Vec::new();
    for &at in failures {
        let attempts_before = budget.attempts();
        let decision = budget.on_failure(strategy, at, jitter());
        let failed = matches!(decision, Decision::Fail(_));
        steps.push(Step {
            decision,
            attempts_before,
            attempts: budget.attempts(),
        });
        if failed {
            break;
        }
    }
    steps
}

/// A decision as JSON.
#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Restart { delay_ms: i64, new_attempt: bool },
    Fail,
}

fn actions(steps: &[Step]) -> Vec<Action> {
    let action = |step: &Step| match step.decision {
        Decision::Restart { delay, new_attempt } => Action::Restart {
            delay_ms: millis(delay),
            new_attempt,
        },
        Decision::Fail(_) => Action::Fail,
    };
    steps.iter().map(action).collect()
}

#[derive(Serialize)]
struct Answer {
    decisions: Vec<Action>,
}

#[derive(Deserialize)]
struct Case {
    config: BTreeMap<String, Value>,
    cluster_config: Option<BTreeMap<String, Value>>,
    #[serde(default)]
    jitter_forced_to_zero: bool,
    #[serde(default)]
    failures_ms: Vec<Time>,
}

fn run_cases(args: Args, facts: Facts<'_>) -> anyhow::Result<()> {
    let sets = args.settings.set.iter().cloned().collect();
    let mut cluster = Keys::new();
    config::update_job_keys(
        &mut cluster,
        &Subject::read(None, args.settings)?.file_keys(),
        &[],
    );
    output::warn(config::update_job_keys(&mut cluster, &sets, &[]));
    filter::answer_cases(args.file.as_deref(), |number, line| {
        let decisions = actions(&run_case(number, line, &cluster, facts)?);
        Ok(Answer { decisions })
    })
}

fn run_case(
    number: usize,
    line: &str,
    cluster: &Keys,
    facts: Facts<'_>,
) -> anyhow::Result<Vec<Step>> {
    let case: Case = serde_json::from_str(line)?;
    let mut cluster = Cow::Borrowed(cluster);
    if let Some(own) = case.cluster_config {
        config::update_job_keys(cluster.to_mut(), &keys(own)?, &[]);
    }
    let choice = config::choose_restart(&keys(case.config)?, &cluster, facts)?;
    output::warn(
        choice
            .warnings
            .iter()
            .map(|warning| format!("line {number}: {warning}")),
    );

    ensure!(case.failures_ms.is_sorted(), OUT_OF_ORDER);
    let jitter = || {
        if case.jitter_forced_to_zero {
            0.0
        } else {
            rand::random_range(-1.0..=1.0)
        }
    };
    Ok(replay(&choice.strategy, &case.failures_ms, jitter))
}

/// Numbers and booleans count as their text.
fn keys(values: BTreeMap<String, Value>) -> anyhow::Result<Keys> {
    let text = |(key, value)| match value {
        Value::String(text) => Ok((key, text)),
        Value::Number(_) | Value::Bool(_) => Ok((key, value.to_string())),
        _ => bail!("the value of `{key}` must be a string"),
    };
    values.into_iter().map(text).collect()
}
