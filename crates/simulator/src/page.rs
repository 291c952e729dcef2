//! A backtest as one HTML file, which needs no script and asks for nothing.

use std::fmt::{self, Display, Formatter};

use crate::backtest::Score;
use crate::chart::{Chart, escape};

const STYLE: &str = "body{font:15px/1.5 sans-serif;color:#222;background:#fff;max-width:1000px;margin:2em auto;padding:0 1em}
h1{font-size:1.4em;overflow-wrap:anywhere}p{margin:.2em 0}div{overflow-x:auto;margin:1.2em 0}svg{min-width:700px}
table{border-collapse:collapse}th,td{padding:.3em .9em;border-bottom:1px solid #e4e4e4;text-align:right;white-space:nowrap;vertical-align:top}
th:first-child,td:first-child{text-align:left;padding-left:0}details :is(th,td):last-child{text-align:left;white-space:normal}
summary{cursor:pointer;margin:.4em 0}details table{font-size:13px}";

pub struct Page<'a> {
    pub title: &'a str,
    /// What was run, and what was assumed.
    pub summary: &'a [String],
    pub chart: Chart<'a>,
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (title, chart, backtest) = (escape(self.title), &self.chart, self.chart.backtest);
        writeln!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>Backtest of {title}</title>
<style>{STYLE}</style>
<h1>Backtest of {title}</h1>"#
        )?;
        for line in self.summary {
            writeln!(f, "<p>{}</p>", escape(line))?;
        }
        writeln!(
            f,
            "<div><table><tr><th>policy<th>{}",
            Score::COLUMNS.join("<th>")
        )?;
        for (index, run) in backtest.runs.iter().enumerate() {
            let (colour, cells) = (
                chart.colour(index),
                backtest.score(run).cells().join("<td>"),
            );
            writeln!(
                f,
                r#"<tr><th><span style="color:{colour}">■</span> {}<td>{cells}"#,
                escape(&run.name)
            )?;
        }
        writeln!(f, "</table></div>\n<div>{chart}</div>")?;
        for run in backtest.runs.iter().filter(|run| !run.rescales.is_empty()) {
            writeln!(
                f,
                "<details><summary>Each rescale under <b>{}</b>, and why</summary>",
                escape(&run.name)
            )?;
            writeln!(f, "<table><tr><th>time<th>slots<th>why")?;
            for rescale in &run.rescales {
                let (time, why) = (chart.time(rescale.at), escape(&rescale.reason.text));
                writeln!(f, "<tr><td>{time}<td>{}<td>{why}", rescale.slots)?;
            }
            writeln!(f, "</table></details>")?;
        }
        writeln!(f, "</html>")
    }
}
