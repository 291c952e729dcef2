//! A backtest as an SVG image: traffic, slots and lag over one axis of time.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use jiff::tz::TimeZone;
use weir_core::time::{Roughly, Time};

use crate::backtest::{Backtest, Moment};

const LEFT: f64 = 64.0;
const WIDTH: f64 = 900.0;
const TOP: f64 = 56.0;
const HEIGHT: f64 = 150.0;
const PANEL: f64 = HEIGHT + 60.0;
/// The columns that show their numbers under the pointer.
const HINTS: usize = 225;
/// Lag beyond this many objectives is cut off, so that the objective stays readable.
const OBJECTIVES_SHOWN: f64 = 4.0;
/// Traffic that starts before this was given as time elapsed.
const FIRST_DATE: Time = Time::from_secs(100_000_000);

/// Counted from the last run, and told apart by people of any colour vision.
const COLOURS: [&str; 3] = ["#0072b2", "#e69f00", "#777777"];

pub struct Chart<'a> {
    pub backtest: &'a Backtest,
    pub zone: &'a TimeZone,
}

/// Text that stays text in HTML and SVG.
pub(crate) fn escape(text: impl Display) -> String {
    let text = text.to_string().replace('&', "&amp;").replace('<', "&lt;");
    text.replace('>', "&gt;").replace('"', "&quot;")
}

/// Three digits at most: `950`, `1.25 K`, `40 M`.
pub fn short(number: f64) -> String {
    let prefixes = [(1e9, " G"), (1e6, " M"), (1e3, " K")];
    let found = prefixes.into_iter().find(|&(unit, _)| number >= unit);
    let (unit, prefix) = found.unwrap_or((1.0, ""));
    let rounded = format!("{:.2e}", number / unit).parse().unwrap_or(number);
    format!("{rounded}{prefix}")
}

/// A step of 1, 2 or 5 times a power of ten, of which at most five reach `top`.
fn round_step(top: f64) -> f64 {
    let power = 10_f64.powf((top / 5.0).log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
    (steps.find(|step| step * 5.0 >= top)).unwrap_or(10.0 * power)
}

fn highest(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

struct Line {
    colour: &'static str,
    values: Vec<f64>,
}

impl Chart<'_> {
    pub(crate) fn colour(&self, run: usize) -> &'static str {
        COLOURS[(self.backtest.runs.len() - 1 - run) % COLOURS.len()]
    }

    pub fn time(&self, at: Time) -> String {
        self.date(at, "%a %-d %b %Y %H:%M").unwrap_or_else(|| {
            let seconds = at.as_millis() / 1000;
            format!(
                "{}:{:02}:{:02}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60
            )
        })
    }

    fn date(&self, at: Time, format: &str) -> Option<String> {
        let timestamp = jiff::Timestamp::from_millisecond(at.as_millis()).ok()?;
        let date = self.zone.to_datetime(timestamp).strftime(format);
        (self.backtest.start >= FIRST_DATE).then(|| date.to_string())
    }

    /// The times of the vertical grid, on round times of the zone, with their labels.
    fn marks(&self) -> Vec<(f64, String)> {
        let (start, length) = (self.backtest.start, self.backtest.length().as_secs() as i64);
        let minutes = [1, 2, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10_080];
        let fitting = minutes.into_iter().find(|minutes| length <= minutes * 600);
        let step = 60 * fitting.unwrap_or(20_160);
        let first = jiff::Timestamp::from_millisecond(start.as_millis()).ok();
        let offset = (first.filter(|_| start >= FIRST_DATE))
            .map_or(0, |first| self.zone.to_offset(first).seconds());
        let past_round =
            (start.as_millis() / 1000 + i64::from(offset)).rem_euclid(step.min(86_400));
        let format = if step >= 86_400 {
            "%a %-d %b"
        } else {
            "%a %H:%M"
        };
        let mark = |second: i64| {
            let elapsed = Duration::from_secs(second.unsigned_abs());
            let since_zero = || match (start + elapsed).since(Time::default()) {
                Duration::ZERO => "0".to_owned(),
                since => Roughly(since).to_string(),
            };
            let label = self
                .date(start + elapsed, format)
                .unwrap_or_else(since_zero);
            (LEFT + WIDTH * second as f64 / length as f64, label)
        };
        let seconds = (-past_round..=length).step_by(step as usize);
        seconds.filter(|&second| second >= 0).map(mark).collect()
    }

    fn lines(&self, value: impl Fn(&Moment) -> f64) -> Vec<Line> {
        let runs = self.backtest.runs.iter().enumerate();
        runs.map(|(index, run)| Line {
            colour: self.colour(index),
            values: run.moments.iter().map(&value).collect(),
        })
        .collect()
    }

    /// Draws a panel that reaches up to `top` at least, and returns where a value lies in it.
    fn panel(
        &self,
        f: &mut Formatter,
        (index, title): (u32, &str),
        top: f64,
        lines: &[Line],
    ) -> Result<impl Fn(f64) -> f64 + use<>, fmt::Error> {
        let step = round_step(top);
        let (steps, upper) = ((top / step).ceil(), TOP + PANEL * f64::from(index));
        let bottom = upper + HEIGHT;
        let y = move |value: f64| bottom - HEIGHT * (value / (steps * step)).min(1.0);
        writeln!(
            f,
            r#"<text x="{LEFT}" y="{}" font-weight="600">{title}</text>"#,
            upper - 10.0
        )?;
        for value in (0..=steps as u32).map(|count| f64::from(count) * step) {
            let (y, label) = (y(value), short(value));
            writeln!(
                f,
                r##"<path d="M{LEFT} {y:.1}h{WIDTH}" stroke="#e4e4e4"/>"##
            )?;
            writeln!(
                f,
                r#"<text x="{}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#,
                LEFT - 8.0
            )?;
        }
        for (x, label) in self.marks() {
            writeln!(
                f,
                r##"<path d="M{x:.1} {upper}v{HEIGHT}" stroke="#e4e4e4"/>"##
            )?;
            writeln!(
                f,
                r#"<text x="{x:.1}" y="{bottom}" dy="17" text-anchor="middle">{label}</text>"#
            )?;
        }
        for Line { colour, values } in lines {
            // A column shows its highest value, so that no spike is lost.
            let each = values.len().div_ceil(WIDTH as usize).max(1);
            write!(
                f,
                r#"<path fill="none" stroke="{colour}" stroke-width="1.5" d=""#
            )?;
            for (column, part) in values.chunks(each).enumerate() {
                let end = LEFT + WIDTH * (column * each + part.len()) as f64 / values.len() as f64;
                let y = y(highest(part));
                match column {
                    0 => write!(f, "M{LEFT} {y:.1}H{end:.1}")?,
                    _ => write!(f, "V{y:.1}H{end:.1}")?,
                }
            }
            writeln!(f, r#""/>"#)?;
        }
        Ok(y)
    }

    fn hints(&self, f: &mut Formatter) -> fmt::Result {
        let Backtest { rates, runs, .. } = self.backtest;
        let each = rates.len().div_ceil(HINTS).max(1);
        let (width, height) = (WIDTH / rates.len() as f64, 2.0 * PANEL + HEIGHT);
        for (column, part) in rates.chunks(each).enumerate() {
            let first = column * each;
            let (x, width) = (LEFT + width * first as f64, width * part.len() as f64);
            let time = self.time(self.backtest.start + self.backtest.step * first as u32);
            write!(
                f,
                r#"<rect class="hint" x="{x:.1}" y="{TOP}" width="{width:.1}" height="{height}">"#
            )?;
            write!(
                f,
                "<title>{time}&#10;up to {} records/s",
                short(highest(part))
            )?;
            for run in runs {
                let moments = || run.moments.iter().skip(first).take(each);
                let slots = moments().map(|moment| moment.slots).max().unwrap_or(0);
                let lag = moments().map(|moment| moment.lag_s).fold(0.0, f64::max);
                write!(
                    f,
                    "&#10;{}: {slots} slots, lag {lag:.0} s",
                    escape(&run.name)
                )?;
            }
            writeln!(f, "</title></rect>")?;
        }
        Ok(())
    }
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (width, height) = (LEFT + WIDTH + 36.0, TOP + 2.0 * PANEL + HEIGHT + 30.0);
        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" aria-label="Traffic, slots and lag over time" font-family="sans-serif" font-size="12" fill="#222">
<style>.hint{{opacity:0}}.hint:hover{{opacity:.1}}</style>
<rect width="{width}" height="{height}" fill="#fff"/>"##
        )?;
        for (index, run) in self.backtest.runs.iter().enumerate() {
            let x = LEFT + 130.0 * index as f64;
            writeln!(
                f,
                r#"<path d="M{x} 14h22" stroke="{}" stroke-width="3"/>"#,
                self.colour(index)
            )?;
            writeln!(
                f,
                r#"<text x="{}" y="18">{}</text>"#,
                x + 28.0,
                escape(&run.name)
            )?;
        }
        let top =
            |lines: &[Line]| (lines.iter().map(|line| highest(&line.values))).fold(0.0, f64::max);
        let traffic = [Line {
            colour: "#222",
            values: self.backtest.rates.clone(),
        }];
        let _ = self.panel(f, (0, "Records a second"), top(&traffic), &traffic)?;
        let slots = self.lines(|moment| moment.slots.into());
        let _ = self.panel(f, (1, "Slots"), top(&slots).max(5.0), &slots)?;

        let lag = self.lines(|moment| moment.lag_s);
        let objective = self.backtest.objective.as_secs_f64().max(1.0);
        let shown = top(&lag).clamp(1.2 * objective, OBJECTIVES_SHOWN * objective);
        let title = if shown < top(&lag) {
            "Lag in seconds (cut off at the top)"
        } else {
            "Lag in seconds"
        };
        let y = self.panel(f, (2, title), shown, &lag)?(objective);
        writeln!(
            f,
            r##"<path d="M{LEFT} {y:.1}h{WIDTH}" stroke="#c0392b" stroke-dasharray="5 4"/>
<text x="{}" y="{y:.1}" dy="-5" text-anchor="end" fill="#c0392b">objective</text>"##,
            LEFT + WIDTH
        )?;
        self.hints(f)?;
        writeln!(f, "</svg>")
    }
}
