//! The process that holds the lease. Every task starts below it, so it can end them all and tell
//! Weir so, whatever has become of the agent.
//!
//! It logs nothing, because a write to a blocked standard error would stop it.

mod keepers;
mod wire;

use std::env;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::signal::unix::{SignalKind, signal};
use weir_proto::v1::{WorkerId, WorkerStopCause};

use self::keepers::Keepers;
pub(crate) use self::wire::{End, Notice, Order, Stop, Wire};
use crate::link::Gateway;
use crate::os::{self, Moment};

/// How long a shutdown waits for Weir to hear of it.
pub(crate) const FAREWELL: Duration = Duration::from_secs(3);

/// How long the watchdog outlives a dead agent in order to tell Weir. Later, the lease has told it.
const LAST_WORD: Duration = Duration::from_secs(10);

/// Starts a watchdog, in an environment that is fit for tasks to inherit.
pub(crate) fn spawn(gateway: &Gateway, name: &str) -> anyhow::Result<Wire<Order, Notice>> {
    let mut command = os::helper("watchdog");
    for (variable, value) in env::vars_os() {
        let is_ours = variable.as_encoded_bytes().starts_with(b"WEIR_");
        if is_ours || value == gateway.0.token() {
            command.env_remove(variable);
        }
    }
    let (_, socket) = os::spawn_connected(command).context("cannot start the watchdog")?;
    let wire = Wire::new(tokio::net::UnixStream::from_std(socket)?);
    wire.send(Order::Serve {
        gateway: gateway.clone(),
        name: name.to_owned(),
    });
    Ok(wire)
}

#[derive(Clone, Copy, PartialEq)]
enum Lease {
    Awaited,
    Until(Moment),
    Lapsing,
    Lapsed,
}

struct Watchdog {
    agent: Wire<Notice, Order>,
    gateway: Gateway,
    worker: WorkerId,
    lease: Lease,
    keepers: Keepers,
}

pub(crate) async fn run() -> anyhow::Result<()> {
    let mut agent = Wire::new(os::parent_socket()?);
    // A service manager may send TERM to every process at once. The agent leads the shutdown.
    let _ignored = signal(SignalKind::terminate())?;
    let mut child_exited = signal(SignalKind::child())?;
    let Some(Order::Serve { gateway, name }) = agent.receive().await else {
        bail!("only `weir worker` can start a watchdog");
    };
    let mut watchdog = Watchdog {
        agent,
        gateway,
        worker: WorkerId {
            name,
            incarnation: 0,
        },
        lease: Lease::Lapsed,
        keepers: Keepers::default(),
    };
    let (cause, patience) = loop {
        let due = watchdog.due();
        let order = tokio::select! {
            order = watchdog.agent.receive() => match order {
                None => break (WorkerStopCause::Died, LAST_WORD),
                Some(Order::Leave) => break (WorkerStopCause::Left, FAREWELL),
                order => order,
            },
            _ = child_exited.recv() => None,
            () = os::reach(due) => None,
        };
        // Before the order, so that nothing renews a lease that has run out or starts under one.
        if matches!(watchdog.lease, Lease::Until(end) if end <= Moment::now()) {
            watchdog.lapse();
        }
        if let Some(order) = order {
            watchdog.obey(order);
        }
        watchdog.tend();
    };
    watchdog.keepers.kill_all().await;
    let confirmed = watchdog.gateway.confirm_stop(watchdog.worker, cause);
    let _ = tokio::time::timeout(patience, confirmed).await;
    Ok(())
}

impl Watchdog {
    fn due(&self) -> Option<Moment> {
        let expiry = match self.lease {
            Lease::Until(end) => Some(end),
            _ => None,
        };
        expiry.into_iter().chain(self.keepers.due()).min()
    }

    fn in_force(&self) -> bool {
        matches!(self.lease, Lease::Awaited | Lease::Until(_))
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Begin { incarnation } => {
                self.worker.incarnation = incarnation;
                self.lease = Lease::Awaited;
            }
            Order::Renew { until } if self.in_force() => {
                self.lease = Lease::Until(until);
                self.agent.send(Notice::Renewed { until });
            }
            Order::Revoke if self.in_force() => self.lapse(),
            Order::Start {
                key,
                folder,
                outlives_lease,
            } => {
                let started = match self.lease {
                    Lease::Until(end) if Moment::now() < end => self
                        .keepers
                        .start(key.clone(), folder, outlives_lease)
                        .map_err(|error| Stop::Broken(format!("cannot start a process: {error}"))),
                    _ => Err(Stop::LeaseExpired),
                };
                if let Err(why) = started {
                    let end = End::Stopped(why);
                    self.agent.send(Notice::Ended { key, end });
                }
            }
            Order::Stop { key, why, grace } => self.keepers.stop(&key, why, grace),
            Order::Renew { .. } | Order::Revoke | Order::Serve { .. } | Order::Leave => {}
        }
    }

    fn lapse(&mut self) {
        self.lease = Lease::Lapsing;
        self.keepers.kill_leased();
        self.agent.send(Notice::Lapsing);
    }

    fn tend(&mut self) {
        for (key, end) in self.keepers.tend() {
            self.agent.send(Notice::Ended { key, end });
        }
        if self.lease == Lease::Lapsing && !self.keepers.any_leased() {
            self.lease = Lease::Lapsed;
            self.agent.send(Notice::Lapsed);
            // However long Weir is away: once back, it need not wait out a lease.
            let (gateway, worker) = (self.gateway.clone(), self.worker.clone());
            tokio::spawn(gateway.confirm_stop(worker, WorkerStopCause::LeaseExpired));
        }
    }
}
