//! The watchdog's children: one keeper for each running task.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal};

use super::wire::{End, Stop};
use crate::keeper::Exit;
use crate::os::{self, Moment};
use crate::tasks::Key;

struct Keeper {
    key: Key,
    folder: PathBuf,
    socket: UnixStream,
    outlives_lease: bool,
    stop: Option<Stop>,
    kill_at: Option<Moment>,
}

#[derive(Default)]
pub(super) struct Keepers {
    alive: HashMap<Pid, Keeper>,
    /// Tasks whose keeper was killed. Their processes are now the watchdog's to kill.
    orphaned: Vec<(Key, Stop)>,
    /// A process whose parent exits during a sweep can escape it, so it takes two clean ones.
    last_sweep_was_clean: bool,
}

impl Keepers {
    pub(super) fn start(
        &mut self,
        key: Key,
        folder: PathBuf,
        outlives_lease: bool,
    ) -> io::Result<()> {
        let mut command = os::helper("keeper");
        command.arg(&folder);
        let (pid, socket) = os::spawn_connected(command)?;
        let keeper = Keeper {
            key,
            folder,
            socket,
            outlives_lease,
            stop: None,
            kill_at: None,
        };
        self.alive.insert(pid, keeper);
        Ok(())
    }

    /// TERM now, and KILL after the grace. The first reason and the earliest deadline stand.
    pub(super) fn stop(&mut self, key: &Key, why: Stop, grace: Duration) {
        if let Some((&pid, keeper)) = self.alive.iter_mut().find(|(_, it)| it.key == *key) {
            os::signal(pid, Signal::TERM);
            keeper.stop.get_or_insert(why);
            let deadline = Moment::now() + grace;
            keeper.kill_at = Some(keeper.kill_at.map_or(deadline, |at| at.min(deadline)));
        }
    }

    pub(super) fn kill_leased(&mut self) {
        for (&pid, keeper) in &mut self.alive {
            if !keeper.outlives_lease {
                keeper.stop.get_or_insert(Stop::LeaseExpired);
                os::signal(pid, Signal::KILL);
            }
        }
    }

    /// Whether a process that depends on the lease may be running.
    pub(super) fn any_leased(&self) -> bool {
        !self.orphaned.is_empty() || self.alive.values().any(|it| !it.outlives_lease)
    }

    /// When [`Self::tend`] is due, if no child exits before.
    pub(super) fn due(&self) -> Option<Moment> {
        let sweep = (!self.orphaned.is_empty()).then(|| Moment::now() + os::SWEEP_INTERVAL);
        let kills = self.alive.values().filter_map(|keeper| keeper.kill_at);
        kills.chain(sweep).min()
    }

    /// Kills what is overdue, and returns the tasks of which nothing runs any more.
    pub(super) fn tend(&mut self) -> Vec<(Key, End)> {
        let now = Moment::now();
        for (&pid, keeper) in &mut self.alive {
            if keeper.kill_at.take_if(|at| *at <= now).is_some() {
                os::signal(pid, Signal::KILL);
            }
        }
        let mut ended = Vec::new();
        os::reap(|pid, status| {
            self.last_sweep_was_clean = false;
            let Some(keeper) = self.alive.remove(&pid) else {
                return;
            };
            let exit = serde_json::from_reader::<_, Exit>(io::BufReader::new(&keeper.socket));
            match (exit, keeper.stop) {
                (Ok(_), Some(why)) => ended.push((keeper.key, End::Stopped(why))),
                (Ok(exit), None) => ended.push((keeper.key, End::Exited(exit))),
                (Err(_), why) => {
                    let died = || Stop::Broken(format!("its keeper process died ({status})"));
                    self.orphaned.push((keeper.key, why.unwrap_or_else(died)));
                }
            }
        });
        if !self.orphaned.is_empty() {
            let clean = os::sweep(|pid| self.alive.contains_key(&pid));
            if std::mem::replace(&mut self.last_sweep_was_clean, clean) && clean {
                let orphaned = self.orphaned.drain(..);
                ended.extend(orphaned.map(|(key, why)| (key, End::Stopped(why))));
            }
        }
        ended
    }

    /// Kills every task, and tidies up for an agent that cannot.
    pub(super) async fn kill_all(self) {
        os::kill_descendants().await;
        for keeper in self.alive.into_values() {
            let _ = fs::remove_dir_all(keeper.folder);
        }
    }
}
