//! `weir what-if failover`: a job's regions, and what a task's failure would restart.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use weir_core::config::Facts;
use weir_core::graph::Graph;
use weir_core::job_file::Runtime;
use weir_core::regions::{Case, FailoverStrategy, Region, Regions, Task, Topology};
use weir_proto::v1;

use super::filter;
use super::subject::Subject;
use crate::args::Global;
use crate::client::{get_job, with_api};
use crate::config_args::ConfigArgs;
use crate::output::{self, Format};

/// A table shows this many regions, and this many runs of tasks in a cell. JSON shows all.
const REGIONS_SHOWN: usize = 20;
const RUNS_SHOWN: usize = 12;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A worker job's file, or the name of any live job; with --jsonl, the cases [default: standard input]
    #[arg(value_name = "FILE|JOB", required_unless_present = "jsonl")]
    target: Option<String>,
    /// A task that fails, as VERTEX:SUBTASK [default: the first of each vertex, in turn]
    #[arg(long, value_name = "TASK", conflicts_with = "jsonl")]
    task: Vec<String>,
    /// A task whose blocking output is lost
    #[arg(long, value_name = "TASK", conflicts_with = "jsonl")]
    lost: Vec<String>,
    /// Read one JSON case a line, and print one line for each
    #[arg(long)]
    jsonl: bool,
    #[command(flatten)]
    settings: ConfigArgs,
}

/// A job, as far as its failover goes.
struct Shape {
    graph: Graph,
    regions: Regions,
    strategy: FailoverStrategy,
    /// Present for a Flink job: whether it is under the adaptive scheduler, if that is known.
    flink: Option<Option<bool>>,
}

/// What one task's failure restarts.
struct Blast {
    failed: Task,
    regions: usize,
    tasks: Vec<Task>,
}

/// What `--output json` prints.
#[derive(Serialize)]
struct Listing {
    failures: Vec<Failure>,
    flink_scheduler: Option<&'static str>,
    regions: Vec<Vec<String>>,
    strategy: FailoverStrategy,
}

#[derive(Serialize)]
struct Failure {
    failed: String,
    restart: Vec<String>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let Args {
        target,
        task,
        lost,
        jsonl,
        settings,
    } = args;
    if jsonl {
        return run_cases(target.as_deref().map(Path::new), settings);
    }
    let target = target.unwrap_or_default();
    if settings.is_for_a_file(&target) {
        return Shape::of_file(Path::new(&target), settings)?.show(&task, &lost, global.output);
    }
    with_api(global, async |api| {
        Shape::of_job(&get_job(api, target).await?)?.show(&task, &lost, api.format)
    })
}

fn run_cases(file: Option<&Path>, settings: ConfigArgs) -> anyhow::Result<()> {
    let config = Subject::read(None, settings)?.resolve(Facts::default())?;
    let strategy = config.job.worker_settings()?.failover;
    filter::answer_cases(file, |_, line| {
        Ok(serde_json::from_str::<Case>(line)?.answer(strategy)?)
    })
}

impl Shape {
    fn of_file(path: &Path, settings: ConfigArgs) -> anyhow::Result<Self> {
        let subject = Subject::read(Some(path), settings)?;
        let spec = match subject.runtime() {
            Some(Runtime::Workers(spec)) => spec,
            Some(Runtime::Flink(_)) => {
                bail!("only Flink knows the graph of a Flink job; give the job's name once it runs")
            }
            None => bail!(
                "{} is not a job file: it has no `name` and `vertices`",
                path.display()
            ),
        };
        let settings = subject.resolve(Facts::default())?.job.worker_settings()?;
        let graph = spec.graph(settings.batch)?;
        let regions = Regions::new(Topology::of(&graph, &spec.parallelism())?);
        Ok(Self {
            graph,
            regions,
            strategy: settings.failover,
            flink: None,
        })
    }

    fn of_job(job: &v1::Job) -> anyhow::Result<Self> {
        ensure!(
            !job.vertices.is_empty(),
            "Flink has not shown the graph of {} yet",
            job.id
        );
        let (regions, strategy) = job.regions()?;
        let flink = job.worker_job.is_none().then_some(job.adaptive_scheduler);
        Ok(Self {
            graph: job.graph()?.0,
            regions,
            strategy,
            flink,
        })
    }

    /// Reads `VERTEX:SUBTASK`, with the vertex's id or name.
    fn task(&self, written: &str) -> anyhow::Result<Task> {
        let topology = self.regions.topology();
        topology.named(written).or_else(|unknown| {
            let (name, subtask) = written.rsplit_once(':').unwrap_or((written, "0"));
            let mut named = self
                .graph
                .vertices()
                .iter()
                .filter(|vertex| vertex.name == name);
            let vertex = named.next();
            ensure!(
                named.next().is_none(),
                "several vertices are called `{name}`; use an id from `--output json`"
            );
            let task =
                vertex.and_then(|vertex| topology.task(vertex.id.as_str(), subtask.parse().ok()?));
            task.context(unknown)
        })
    }

    fn show(&self, failed: &[String], lost: &[String], format: Format) -> anyhow::Result<()> {
        let topology = self.regions.topology();
        let lost = lost
            .iter()
            .map(|task| self.task(task))
            .collect::<anyhow::Result<BTreeSet<_>>>()?;
        let mut failed = failed
            .iter()
            .map(|task| self.task(task))
            .collect::<anyhow::Result<Vec<_>>>()?;
        if failed.is_empty() {
            failed.extend((0..topology.ids().len()).map(|vertex| topology.tasks_of(vertex).start));
        }
        let blasts = failed.into_iter().map(|failed| {
            let regions = self
                .regions
                .to_restart(self.strategy, [failed], |_, task| lost.contains(&task));
            let mut tasks: Vec<_> = self.regions.tasks_in(&regions).collect();
            tasks.sort_unstable();
            Blast {
                failed,
                regions: regions.len(),
                tasks,
            }
        });
        match format {
            Format::Json => self.as_json(blasts),
            Format::Table => self.as_tables(blasts),
        }
    }

    fn as_json(&self, blasts: impl Iterator<Item = Blast>) -> anyhow::Result<()> {
        let topology = self.regions.topology();
        let names =
            |tasks: &[Task]| -> Vec<_> { tasks.iter().map(|&task| topology.name(task)).collect() };
        let region = |region| names(self.regions.tasks(region));
        let failure = |blast: Blast| Failure {
            failed: topology.name(blast.failed),
            restart: names(&blast.tasks),
        };
        let scheduler = self.flink.map(|adaptive| match adaptive {
            Some(true) => "adaptive",
            Some(false) => "default",
            None => "unknown",
        });
        output::json(&Listing {
            failures: blasts.map(failure).collect(),
            flink_scheduler: scheduler,
            regions: self.regions.all().map(region).collect(),
            strategy: self.strategy,
        })
    }

    fn as_tables(&self, blasts: impl Iterator<Item = Blast>) -> anyhow::Result<()> {
        let (tasks, regions) = (
            self.regions.topology().tasks().len(),
            self.regions.all().len(),
        );
        output::line(format!("Tasks: {tasks}. Regions: {regions}."))?;
        output::line(self.who_restarts(tasks))?;
        output::line("")?;
        let region = |region: Region| [region.to_string(), self.runs(self.regions.tasks(region))];
        output::table(
            ["REGION", "TASKS"],
            self.regions.all().take(REGIONS_SHOWN).map(region),
        )?;
        if regions > REGIONS_SHOWN {
            output::line(format!("and {} more", regions - REGIONS_SHOWN))?;
        }
        output::line("")?;
        let restarts = if self.flink.is_some() {
            "DEFAULT SCHEDULER RESTARTS"
        } else {
            "RESTARTS"
        };
        let row = |blast: Blast| {
            let share = format!("{} of {tasks}", blast.tasks.len());
            [
                self.runs(&[blast.failed]),
                share,
                blast.regions.to_string(),
                self.runs(&blast.tasks),
            ]
        };
        output::table(
            ["IF THIS FAILS", restarts, "REGIONS", "TASKS"],
            blasts.map(row),
        )
    }

    fn who_restarts(&self, tasks: usize) -> String {
        let by_default = "the default scheduler restarts only the regions that it touched, unless its failover strategy is `full`, and cannot rescale in place";
        let adaptive = format!("the adaptive scheduler restarts all {tasks} tasks");
        match (self.flink, self.strategy) {
            (None, FailoverStrategy::Region) => {
                "Weir restarts the regions that a failure touched.".to_owned()
            }
            (None, FailoverStrategy::Full) => {
                "The failover strategy is `full`, so Weir restarts every task.".to_owned()
            }
            (Some(under), _) => {
                let which = match under {
                    Some(true) => "This job is under Flink's adaptive scheduler",
                    Some(false) => "This job is not under Flink's adaptive scheduler",
                    None => "Weir does not know this job's scheduler",
                };
                format!("{which}. After a failure {adaptive}; {by_default}.")
            }
        }
    }

    /// Sorted tasks in short, such as `read:0-3, write:1`.
    fn runs(&self, tasks: &[Task]) -> String {
        let topology = self.regions.topology();
        let mut runs =
            tasks.chunk_by(|&task, &next| next == task + 1 && topology.locate(next).1 > 0);
        let shown = runs.by_ref().take(RUNS_SHOWN).map(|run| {
            let (vertex, first) = topology.locate(run[0]);
            let name = &self.graph.vertices()[vertex].name;
            match run.len() {
                1 => format!("{name}:{first}"),
                count => format!("{name}:{first}-{}", first as usize + count - 1),
            }
        });
        let mut shown: Vec<_> = shown.collect();
        shown.extend(runs.next().map(|_| "...".to_owned()));
        shown.join(", ")
    }
}
