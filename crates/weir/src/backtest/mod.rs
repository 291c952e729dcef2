//! `weir backtest`: what each policy would have done with a job's traffic.

mod args;
mod report;

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use weir_core::config::{self, Facts, Keys};
use weir_core::graph::Parallelism;
use weir_core::scaling::Settings;
use weir_proto::{v1, wire};
use weir_simulator::chart::short;
use weir_simulator::{Backtest, Job, Traffic, export};

pub(crate) use self::args::Args;
use crate::args::Global;
use crate::client::with_api;
use crate::{output, progress, text_file};

/// What is run.
struct Case {
    name: String,
    traffic: Traffic,
    job: Job,
    settings: Settings,
    /// The size that the job is known to have.
    size: Option<Parallelism>,
    /// Where the job's speed comes from.
    basis: &'static str,
    notes: Vec<String>,
}

pub(crate) fn run(args: &Args, global: &Global) -> anyhow::Result<()> {
    let mut case = if args.is_about_a_file() {
        from_file(args)?
    } else {
        from_job(args, global)?
    };
    if let Some(downtime) = args.restart_time {
        case.job.downtime = downtime;
    }
    if let Some(parallelism) = args.parallelism {
        case.size = Some(case.job.uniform(parallelism.get()));
    }
    let (peak, job) = (case.traffic.peak(), &case.job);
    let utmost = job.capacity(&job.size_for(peak, &case.settings));
    if utmost < peak * (1.0 - 1e-6) {
        case.notes.push(format!(
            "no size takes the peak of {}/s: partitions, key groups, a hot key or \
             job.autoscaler.vertex.max-parallelism hold the job to {}/s",
            short(peak),
            short(utmost)
        ));
    }
    output::warn(&case.notes);
    let backtest = {
        let _spinner = progress::spinner("Running the backtest");
        Backtest::new(job, &case.traffic, &case.settings, case.size.as_ref())
    };
    report::write(&case, &backtest, args.html.as_deref(), global.output)
}

fn from_file(args: &Args) -> anyhow::Result<Case> {
    let config = args.config.load(&[])?.cluster_default(Facts::default())?;
    let text = text_file::read_records(Path::new(&args.traffic))?;
    let (traffic, notes) = export::read(&text, &args.csv.options(), &config.scaling.time_zone)
        .with_context(|| format!("cannot use {}", args.traffic))?;
    Ok(Case {
        name: args.traffic.clone(),
        job: Job::sketch(args.sketch.sketch(), traffic.peak())?,
        traffic,
        settings: config.scaling,
        size: None,
        basis: match args.sketch.subtask_rate {
            Some(_) => "as given",
            None => "assumed; see --subtask-rate",
        },
        notes,
    })
}

fn from_job(args: &Args, global: &Global) -> anyhow::Result<Case> {
    let is_no_file = || {
        format!(
            "there is no file called {}, so it is taken for a job",
            args.traffic
        )
    };
    ensure!(
        !args.describes_a_file(),
        "{}, whose traffic and shape are measured; leave out the options for a CSV file",
        is_no_file()
    );
    let mut found = v1::GetSeriesResponse::default();
    let fetched = with_api(global, async |api| {
        let request = v1::GetSeriesRequest {
            job: args.traffic.clone(),
            span: None,
        };
        found = api.control.get_series(request).await?.into_inner();
        Ok(())
    });
    fetched.with_context(is_no_file)?;
    let job = wire::required(found.job, "job")?;
    let points = found.series.unwrap_or_default().points;
    let unready = |error| anyhow!("cannot backtest {} yet: {error}", job.id);

    let arrivals = |point: &v1::Point| Some((wire::time(point.time), f64::from(point.arrivals?)));
    let series = [points.iter().filter_map(arrivals).collect()];
    let traffic = Traffic::sum(&series).map_err(unready)?;
    let (graph, size) = weir_proto::graph(job.vertices.clone())?;
    let profile = found.profile.unwrap_or_default().try_into()?;
    let mut tasks = points.iter().filter_map(|point| point.tasks);
    let first = tasks.next();
    Ok(Case {
        job: Job::new(graph, &profile).map_err(unready)?,
        traffic,
        settings: settings_of(&job, args)?,
        size: tasks.all(|tasks| Some(tasks) == first).then_some(size),
        basis: "measured",
        notes: export::gaps(&series).into_iter().collect(),
        name: job.id,
    })
}

/// The job's own settings, under those of the command line.
fn settings_of(job: &v1::Job, args: &Args) -> anyhow::Result<Settings> {
    let mut keys = job.scaling_config.clone();
    let given = args.config.load(&[])?.cluster_default(Facts::default())?;
    let given: Keys = given.scaling_keys();
    config::update_job_keys(&mut keys, &given, &[]);
    Ok(config::scaling_settings(&keys)?)
}
