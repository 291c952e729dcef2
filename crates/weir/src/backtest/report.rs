//! A backtest as a table, as JSON and as a page.

use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};
use weir_core::time::Roughly;
use weir_simulator::chart::{Chart, short};
use weir_simulator::page::Page;
use weir_simulator::{Backtest, Rescale, Run, Score};

use super::Case;
use crate::output::{self, Format};

pub(super) fn write(
    case: &Case,
    backtest: &Backtest,
    html: Option<&Path>,
    format: Format,
) -> anyhow::Result<()> {
    let zone = &case.settings.time_zone;
    let chart = Chart { backtest, zone };
    let summary = summary(case, &chart);
    if let Some(path) = html {
        let notes = case.notes.iter().map(|note| format!("Note: {note}."));
        let page = Page {
            title: &case.name,
            summary: &summary.iter().cloned().chain(notes).collect::<Vec<_>>(),
            chart,
        };
        std::fs::write(path, page.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if format == Format::Json {
        return output::json(&as_json(case, backtest));
    }
    summary.iter().try_for_each(output::line)?;
    output::line("")?;
    let header = beside("POLICY", Score::COLUMNS.map(str::to_uppercase));
    let row = |run: &Run| beside(&run.name, backtest.score(run).cells());
    output::table(
        header.each_ref().map(String::as_str),
        backtest.runs.iter().map(row),
    )?;
    output::line("")?;
    match html {
        Some(path) => output::line(format!(
            "The chart, and the reason for each rescale: {}",
            path.display()
        )),
        None => output::line("Add --html FILE for a chart, and the reason for each rescale."),
    }
}

fn beside(first: &str, [a, b, c, d, e, f, g]: [String; 7]) -> [String; 8] {
    [first.to_owned(), a, b, c, d, e, f, g]
}

fn summary(case: &Case, chart: &Chart) -> [String; 3] {
    let (traffic, job) = (&case.traffic, &case.job);
    [
        format!(
            "Traffic: {} from {}, {} records/s on average and {} at the peak.",
            Roughly(traffic.length()),
            chart.time(traffic.start()),
            short(traffic.mean()),
            short(traffic.peak())
        ),
        format!(
            "Job: {} records/s at a parallelism of 1 ({}); a rescale stops it for {}.",
            short(job.subtask_rate()),
            case.basis,
            Roughly(job.downtime)
        ),
        format!(
            "Late: an unread record is older than {}. Fixed: {}.",
            Roughly(chart.backtest.objective),
            match case.size {
                Some(_) => "the job's own size",
                None => "the smallest size for this traffic, chosen with hindsight",
            }
        ),
    ]
}

fn as_json(case: &Case, backtest: &Backtest) -> Value {
    let step = |rescale: &Rescale| {
        json!({
            "time": rescale.at.to_string(),
            "parallelism": rescale.to,
            "slots": rescale.slots,
            "reason": rescale.reason,
        })
    };
    let policy = |run: &Run| {
        let mut policy = json!(backtest.score(run));
        policy["policy"] = json!(run.name);
        policy["steps"] = run.rescales.iter().map(step).collect();
        policy
    };
    let traffic = &case.traffic;
    json!({
        "traffic": {
            "start": traffic.start().to_string(),
            "end": (traffic.start() + traffic.length()).to_string(),
            "mean_rate": traffic.mean(),
            "peak_rate": traffic.peak(),
        },
        "job": {
            "subtask_rate": case.job.subtask_rate(),
            "restart_seconds": case.job.downtime.as_secs_f64(),
        },
        "objective_seconds": backtest.objective.as_secs_f64(),
        "policies": backtest.runs.iter().map(policy).collect::<Value>(),
        "warnings": case.notes,
    })
}
