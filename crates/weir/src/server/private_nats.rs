//! The NATS server that `weir up` runs for itself: on loopback, with a password, and never for longer.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::{sleep, timeout};
use url::Url;

use crate::data_dir::{create_private, new_secret, write_private};

const PROGRAM: &str = "nats-server";
const HOW_TO_INSTALL: &str = "nats-server is not on PATH. Install it with one of
  go install github.com/nats-io/nats-server/v2@latest
  apt install nats-server
  brew install nats-server
or pass --nats with the address of a server that has JetStream";
/// The server takes the shell's place. Its sibling waits for the end of a pipe that only Weir
/// holds, which the kernel closes however Weir ends, and then stops the server.
const TETHER: &str =
    r#"exec 3<&0; (read -r _ <&3; kill "$$") >/dev/null 2>&1 & exec "$0" "$@" 3<&-"#;
/// It first has to read its streams back from disk.
const START_WITHIN: Duration = Duration::from_mins(2);
const STOP_WITHIN: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_millis(10);

pub(super) struct PrivateNats {
    server: Child,
    tether: Option<ChildStdin>,
    url: Url,
    log: PathBuf,
    _running: File,
}

impl PrivateNats {
    pub(super) async fn start(folder: &Path) -> anyhow::Result<Self> {
        let program = find_program().context(HOW_TO_INSTALL)?;
        create_private(folder)?;
        let running = File::create(folder.join("weir.lock"))?;
        if let Err(TryLockError::WouldBlock) = running.try_lock() {
            bail!(
                "another `weir up` is using {}; stop it, or pass another --data-dir",
                folder.parent().unwrap_or(folder).display()
            );
        }
        // A server inherits the lock with its log, so that of a Weir just killed is waited for.
        let log_path = folder.join("log");
        let log = File::options().create(true).append(true).open(&log_path)?;
        let released = async {
            while let Err(TryLockError::WouldBlock) = log.try_lock() {
                sleep(CHECK_EVERY).await;
            }
        };
        timeout(STOP_WITHIN, released)
            .await
            .with_context(|| format!("an earlier {PROGRAM} still uses {}", folder.display()))?;
        log.set_len(0)?;

        let password = new_secret();
        let ports = tempfile::tempdir_in(folder)?;
        let ports_name = ports.path().file_name().unwrap_or_default().display();
        let settings = format!(
            "listen: \"127.0.0.1:-1\"\nports_file_dir: \"{ports_name}\"\njetstream {{ store_dir: \".\" }}\nauthorization {{ user: weir, password: \"{password}\" }}"
        );
        write_private(&folder.join("server.conf"), &settings)?;
        let mut server = Command::new("/bin/sh")
            .args(["-c", TETHER])
            .arg(program)
            .args(["--config", "server.conf"])
            .current_dir(folder)
            // Its heap is mostly blocks of messages, which are cheap to collect and would
            // otherwise be let grow to twice their size.
            .env("GOGC", env::var_os("GOGC").unwrap_or_else(|| "20".into()))
            // Ctrl-C reaches Weir alone, which needs the server while it stops.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {PROGRAM}"))?;
        let tether = server.stdin.take();
        let mut url = tokio::select! {
            url = timeout(START_WITHIN, listening_at(ports.path())) => {
                url.with_context(|| format!("{PROGRAM} did not start; see {}", log_path.display()))?
            }
            _ = server.wait() => return Err(ended(&log_path)),
        };
        let _ = url
            .set_username("weir")
            .and(url.set_password(Some(&password)));
        Ok(Self {
            server,
            tether,
            url,
            log: log_path,
            _running: running,
        })
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    pub(super) async fn died(&mut self) -> anyhow::Error {
        let _ = self.server.wait().await;
        ended(&self.log)
    }

    pub(super) async fn stop(mut self) {
        drop(self.tether.take());
        let _ = timeout(STOP_WITHIN, self.server.wait()).await;
    }
}

pub(super) fn find_program() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    // Debian installs it in /usr/sbin, which is on the PATH of root alone.
    let beside = env::split_paths(&path)
        .filter(|folder| folder.ends_with("bin"))
        .map(|folder| folder.with_file_name("sbin"));
    let found = env::split_paths(&path)
        .chain(beside)
        .map(|folder| folder.join(PROGRAM))
        .find(|file| file.is_file())?;
    std::path::absolute(found).ok()
}

/// Waits for the file in which the server names the port that it chose.
async fn listening_at(ports: &Path) -> Url {
    let read = || {
        let file = fs::read_dir(ports).ok()?.next()?.ok()?;
        let listeners: serde_json::Value =
            serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
        listeners["nats"][0].as_str()?.parse().ok()
    };
    loop {
        if let Some(url) = read() {
            return url;
        }
        sleep(CHECK_EVERY).await;
    }
}

fn ended(log: &Path) -> anyhow::Error {
    let text = fs::read_to_string(log).unwrap_or_default();
    anyhow!(
        "{PROGRAM} has ended; the last line of {} is: {}",
        log.display(),
        text.lines().last().unwrap_or_default()
    )
}
