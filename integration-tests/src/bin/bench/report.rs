//! Results as Markdown tables.

use std::time::Duration;

use weir_integration_tests::times::Times;

pub(crate) fn heading(title: &str, columns: &[&str]) {
    println!("\n| {title} | {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
}

pub(crate) fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

pub(crate) fn ms(time: Duration) -> String {
    let ms = time.as_secs_f64() * 1000.0;
    let decimals = usize::from(ms < 10.0) + usize::from(ms < 1.0);
    format!("{ms:.decimals$}")
}

pub(crate) fn mb(bytes: u64) -> String {
    format!("{:.0} MB", bytes as f64 / 1e6)
}

/// Named timings of one input.
pub(crate) type Column = Vec<(String, Times)>;

/// In milliseconds: the median, and the 99th percentile or the worst of fewer than a hundred.
pub(crate) fn side_by_side(title: &str, names: &[&str], columns: &[Column]) {
    heading(title, names);
    for (place, (name, _)) in columns[0].iter().enumerate() {
        let cell = |column: &Column| {
            let times = &column[place].1;
            format!(
                "{} / {}",
                ms(times.percentile(50)),
                ms(times.percentile(99))
            )
        };
        row(name, &columns.iter().map(cell).collect::<Vec<_>>());
    }
}
