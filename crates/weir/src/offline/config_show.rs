//! `weir config show FILE`: each effective value, and where it came from.

use std::path::Path;

use serde_json::{Value, json};
use weir_core::config::{Entry, Facts};

use super::subject::Subject;
use crate::config_args::ConfigArgs;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A flink-conf.yaml, a config.yaml or a job file; otherwise, the name of a job
    #[arg(value_name = "FILE|JOB")]
    pub(crate) target: String,
    #[command(flatten)]
    settings: ConfigArgs,
}

impl Args {
    /// A job that shares its name with a file can be given as `cluster/name`.
    pub(crate) fn is_about_a_file(&self) -> bool {
        self.settings.is_for_a_file(&self.target)
    }
}

pub(crate) fn run(args: Args, format: Format) -> anyhow::Result<()> {
    let subject = Subject::read(Some(Path::new(&args.target)), args.settings)?;
    let resolved = subject.resolve(Facts::default());
    if format == Format::Table {
        let row = |entry: Entry| [entry.key, entry.value, entry.origin.to_string()];
        return output::table(
            ["KEY", "VALUE", "FROM"],
            resolved?.entries.into_iter().map(row),
        );
    }
    // How the file was read is worth having even when one of its values is refused.
    let keys = subject.file_keys();
    output::json(&match &resolved {
        Ok(resolved) => {
            json!({"keys": keys, "settings": resolved.entries.iter().map(entry_json).collect::<Value>()})
        }
        Err(error) => json!({"keys": keys, "error": error.to_string()}),
    })?;
    resolved?;
    Ok(())
}

fn entry_json(entry: &Entry) -> Value {
    json!({"key": entry.key, "value": entry.value, "source": entry.origin.to_string()})
}
