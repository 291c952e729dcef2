//! `weir token`, and the file of tokens that a gateway follows.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use weir_chassis::clock;
use weir_core::access::{self, Grant, Role};
use weir_gateway::Access;

use crate::args::Global;
use crate::data_dir::{self, DataDir};
use crate::output::{self, Format};
use crate::text_file;

const REREAD_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct FileArg {
    /// The file that lists the tokens' names, roles and digests [default: `tokens` in the data folder]
    #[arg(long, env = "WEIR_TOKENS_FILE", value_name = "FILE")]
    tokens_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a token, and print it this once
    Create {
        /// Who holds it. For a worker, the worker's name, or a pattern such as 'pool-*'
        name: String,
        #[arg(long, value_parser = PossibleValuesParser::new(Role::ALL.map(Role::name)).try_map(|name| name.parse::<Role>()))]
        role: Role,
        #[command(flatten)]
        file: FileArg,
    },
    /// List the tokens' names and roles
    List(FileArg),
    /// Withdraw a token, and end its open streams
    Revoke {
        name: String,
        #[command(flatten)]
        file: FileArg,
    },
}

impl FileArg {
    fn path(&self, global: &Global) -> anyhow::Result<PathBuf> {
        match &self.tokens_file {
            Some(path) => Ok(std::path::absolute(path)?),
            None => Ok(DataDir::locate(global)?.path().join("tokens")),
        }
    }

    /// The gate for the owner's token and the file's, and the task that keeps it up with the file.
    pub(crate) fn follow(
        &self,
        owner: &str,
        global: &Global,
    ) -> anyhow::Result<(Access, impl Future<Output = ()> + use<>)> {
        let (grant, path) = (Grant::owner(owner), self.path(global)?);
        ensure!(
            self.tokens_file.is_none() || path.exists(),
            "there is no file {}; `weir token create` makes it",
            path.display()
        );
        let load = move || {
            let listed = read(&path)?.into_iter().filter_map(|line| line.grant);
            anyhow::Ok([grant.clone()].into_iter().chain(listed).collect())
        };
        let access = Access::new(owner, load()?)?;
        let following = access.clone();
        Ok((access, async move {
            let (mut ticks, mut was_readable) = (clock::every(REREAD_EVERY), true);
            loop {
                ticks.tick().await;
                let loaded = load().map(|grants| following.replace(grants));
                if let (Err(error), true) = (&loaded, was_readable) {
                    tracing::error!(
                        error = format!("{error:#}"),
                        "keeping the tokens as they were"
                    );
                }
                was_readable = loaded.is_ok();
            }
        }))
    }
}

struct Line {
    text: String,
    grant: Option<Grant>,
}

impl Line {
    fn names(&self, name: &str) -> bool {
        self.grant.as_ref().is_some_and(|it| it.name() == name)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<Line>> {
    if !path.try_exists()? {
        return Ok(Vec::new());
    }
    let parse = |(number, text): (usize, &str)| {
        let place = || format!("{} line {number}", path.display());
        Ok(Line {
            grant: Grant::parse(text).with_context(place)?,
            text: text.to_owned(),
        })
    };
    let text = text_file::read(path)?;
    (1..).zip(text.trim_end().lines()).map(parse).collect()
}

/// Changes the file under a lock, so that of two commands at once neither is lost.
fn edit(
    path: &Path,
    change: impl FnOnce(&mut Vec<Line>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let folder = path.parent().unwrap_or(path);
    data_dir::create_private(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    let mut lines = read(path)?;
    change(&mut lines)?;
    let texts: Vec<_> = lines.into_iter().map(|line| line.text).collect();
    data_dir::write_private(path, &texts.join("\n"))
}

pub(crate) fn run(command: Command, global: &Global) -> anyhow::Result<()> {
    let print = |value: serde_json::Value, text: &str| match global.output {
        Format::Json => output::json(&value),
        Format::Table => output::line(text),
    };
    match command {
        Command::Create { name, role, file } => {
            let token = data_dir::new_secret();
            let grant = Grant::new(&name, role, access::digest(&token))?;
            edit(&file.path(global)?, |lines| {
                let taken = lines.iter().any(|line| line.names(&name));
                ensure!(!taken, "there is a token called `{name}` already");
                lines.push(Line {
                    text: grant.to_string(),
                    grant: Some(grant),
                });
                Ok(())
            })?;
            let created = json!({ "name": name, "role": role.name(), "token": token });
            print(created, &token)
        }
        Command::Revoke { name, file } => {
            edit(&file.path(global)?, |lines| {
                let removed = lines.extract_if(.., |line| line.names(&name)).count();
                ensure!(removed > 0, "there is no token called `{name}`");
                Ok(())
            })?;
            print(json!({ "revoked": name }), &format!("revoked `{name}`"))
        }
        Command::List(file) => {
            let lines = read(&file.path(global)?)?;
            let grants = lines.iter().filter_map(|line| line.grant.as_ref());
            let rows = grants.map(|it| [it.name(), it.role_name()].map(str::to_owned));
            if global.output == Format::Table {
                return output::table(["NAME", "ROLE"], rows);
            }
            let tokens = rows.map(|[name, role]| json!({ "name": name, "role": role }));
            output::json(&json!({ "tokens": tokens.collect::<Vec<_>>() }))
        }
    }
}
