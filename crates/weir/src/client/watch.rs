//! `--watch`, for the commands that show how things stand.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use super::{Api, with_api};
use crate::args::Global;
use crate::output::{self, Format};

const EVERY: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

/// For a command with no arguments of its own.
#[derive(Clone, clap::Args)]
pub(crate) struct Plain {}

#[derive(clap::Args)]
pub(crate) struct Watched<Args: clap::Args> {
    #[command(flatten)]
    args: Args,
    /// Show it again every 2 s, until Ctrl-C
    #[arg(long, short)]
    watch: bool,
}

impl<Args: clap::Args + Clone> Watched<Args> {
    pub(crate) fn run(
        self,
        global: &Global,
        show: impl AsyncFn(&mut Api, Args) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let redraws = self.watch && global.output == Format::Table && io::stdout().is_terminal();
        let clear = || {
            if redraws {
                write!(io::stdout(), "{CLEAR_SCREEN}").and_then(|()| io::stdout().flush())
            } else {
                Ok(())
            }
        };
        with_api(global, async |api| {
            clear()?;
            show(api, self.args.clone()).await?;
            if !self.watch {
                return Ok(());
            }
            loop {
                tokio::time::sleep(EVERY).await;
                clear()?;
                // Weir may be restarting, which is just when someone is watching.
                if let Err(error) = show(api, self.args.clone()).await {
                    let status = error.downcast::<tonic::Status>()?;
                    output::warn([status.message()]);
                    // Another gateway may answer. If none does, the next round says so.
                    let _ = api.reconnect().await;
                }
            }
        })
    }
}
