//! Progress on standard error. Nothing is drawn unless that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const SPIN_EVERY: Duration = Duration::from_millis(120);

fn styled(bar: ProgressBar, what: &str, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = bar
        .with_style(style)
        .with_message(crate::output::plain(what))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(SPIN_EVERY);
    bar
}

/// Shows until it is dropped.
pub(crate) fn spinner(what: &str) -> ProgressBar {
    styled(
        ProgressBar::new_spinner(),
        what,
        "{spinner} {wide_msg} {elapsed}",
    )
}

pub(crate) fn bytes(what: &str, total: u64) -> ProgressBar {
    styled(
        ProgressBar::new(total),
        what,
        "{msg} {wide_bar} {bytes} of {total_bytes}",
    )
}
