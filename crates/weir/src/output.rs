//! What reaches the terminal. Text from jobs and files goes through [`plain`] on its way.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
}

/// Escapes control characters, so that a name or an exception cannot steer the terminal.
pub(crate) fn plain(text: impl Display) -> String {
    let text = text.to_string();
    if !text.contains(char::is_control) {
        return text;
    }
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub(crate) fn line(text: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", plain(text))?)
}

/// Prints a value as JSON on one line.
pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?)
}

/// Prints a table whose long cells wrap to the terminal's width.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic);
    if header.iter().any(|title| !title.is_empty()) {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(plain)));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    Ok(writeln!(io::stdout(), "{}", table.trim_fmt())?)
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = impl Display>) {
    for warning in warnings {
        eprintln!("warning: {}", plain(warning));
    }
}

pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    // A reader such as `head` has what it wanted.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let lines: Vec<_> = format!("{error:#}").lines().map(plain).collect();
    eprintln!("error: {}", lines.join("\n"));
    ExitCode::FAILURE
}
