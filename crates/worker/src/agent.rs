//! The loop that joins Weir, the watchdog and the tasks.

use std::future::{pending, poll_fn};
use std::mem;
use std::time::Duration;

use anyhow::bail;
use tokio::signal::unix::{SignalKind, signal};
use tonic::{Code, Status};
use weir_proto::v1::attach_response::Body;
use weir_proto::v1::{WorkerHeartbeat, WorkerId, WorkerStopCause};

use crate::Options;
use crate::incarnation::Incarnation;
use crate::link::Link;
use crate::os::{self, Moment};
use crate::tasks::Tasks;
use crate::watchdog::{self, FAREWELL, Notice, Order, Stop, Wire};

/// How long after the lease a silent watchdog is taken for frozen. Weir waits 500 ms.
const WATCHDOG_PATIENCE: Duration = Duration::from_millis(350);

/// The same, when no task depends on the lease.
const WATCHDOG_LEISURE: Duration = Duration::from_secs(10);

enum Phase {
    Attached {
        incarnation: Incarnation,
        link: Link,
        /// The end of the lease as far as the watchdog has confirmed it.
        guarded_until: Option<Moment>,
    },
    /// Between two incarnations, while the tasks of the old one are killed.
    Lapsing { watchdog_due: Option<Moment> },
}

struct Agent {
    options: Options,
    worker: WorkerId,
    watchdog: Wire<Order, Notice>,
    phase: Phase,
    tasks: Tasks,
    ever_leased: bool,
    /// What was last logged about a broken stream.
    trouble: Option<Code>,
    leaving: bool,
    /// When to leave even though Weir has not acknowledged the evictions.
    leave_by: Option<Moment>,
}

pub(crate) async fn run(name: String, options: Options) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut agent = Agent {
        watchdog: watchdog::spawn(&options.gateway, &name)?,
        worker: WorkerId {
            name,
            incarnation: 0,
        },
        options,
        phase: Phase::Lapsing { watchdog_due: None },
        tasks: Tasks::default(),
        ever_leased: false,
        trouble: None,
        leaving: false,
        leave_by: None,
    };
    agent.begin();
    while !agent.may_leave() {
        let due = agent.due();
        tokio::select! {
            notice = agent.watchdog.receive() => match notice {
                Some(notice) => agent.on_notice(notice),
                None => agent.replace_watchdog().await?,
            },
            Some(response) = agent.phase.receive() => match response {
                Ok(body) => agent.on_response(body),
                Err(status) => {
                    if let Err(refused) = agent.on_broken_stream(&status) {
                        os::kill_descendants().await;
                        return Err(refused);
                    }
                }
            },
            () = poll_fn(|context| agent.tasks.poll_reports(context)) => {}
            _ = terminate.recv() => agent.leave(),
            _ = interrupt.recv() => agent.leave(),
            () = os::reach(due) => {}
        }
        for order in agent.tasks.orders.drain(..) {
            agent.watchdog.send(order);
        }
        agent.on_time().await?;
    }
    agent.watchdog.send(Order::Leave);
    let gone = async { while agent.watchdog.receive().await.is_some() {} };
    let _ = tokio::time::timeout(FAREWELL, gone).await;
    os::kill_descendants().await;
    Ok(())
}

impl Phase {
    async fn receive(&mut self) -> Option<Result<Body, Status>> {
        match self {
            Self::Attached { link, .. } => link.receive().await,
            Self::Lapsing { .. } => pending().await,
        }
    }
}

impl Agent {
    fn begin(&mut self) {
        self.worker.incarnation = rand::random_range(1..=u64::MAX);
        self.watchdog.send(Order::Begin {
            incarnation: self.worker.incarnation,
        });
        self.tasks.forget_absent_jobs();
        let mut incarnation = Incarnation::new();
        let first = heartbeat(
            &mut incarnation,
            &mut self.tasks,
            self.options.slots,
            self.leaving,
        );
        self.phase = Phase::Attached {
            incarnation,
            link: Link::open(self.options.gateway.clone(), self.worker.clone(), first),
            guarded_until: None,
        };
    }

    fn due(&self) -> Option<Moment> {
        let (heartbeat, deadline) = match &self.phase {
            Phase::Attached {
                incarnation,
                guarded_until,
                ..
            } => (
                Some(incarnation.heartbeat_due(self.tasks.has_news)),
                *guarded_until,
            ),
            Phase::Lapsing { watchdog_due } => (None, *watchdog_due),
        };
        let due = [heartbeat, deadline, self.leave_by];
        due.into_iter().flatten().min()
    }

    async fn on_time(&mut self) -> anyhow::Result<()> {
        let now = Moment::now();
        let passed = |deadline: Option<Moment>| deadline.is_some_and(|deadline| deadline <= now);
        match &mut self.phase {
            Phase::Attached { guarded_until, .. } if passed(*guarded_until) => {
                self.revoke("the lease ran out");
            }
            Phase::Attached {
                incarnation, link, ..
            } if incarnation.heartbeat_due(self.tasks.has_news) <= now => {
                self.tasks.forget_idle_jobs(now);
                let slots = self.options.slots;
                link.send(heartbeat(incarnation, &mut self.tasks, slots, self.leaving));
            }
            Phase::Lapsing { watchdog_due } if passed(*watchdog_due) => {
                self.replace_watchdog().await?;
            }
            _ => {}
        }
        Ok(())
    }

    fn on_response(&mut self, body: Body) {
        let Phase::Attached {
            incarnation,
            guarded_until,
            ..
        } = &mut self.phase
        else {
            return;
        };
        let now = Moment::now();
        match body {
            Body::Lease(lease) => {
                let Some(until) = incarnation.renew(&lease, now) else {
                    return;
                };
                self.watchdog.send(Order::Renew { until });
                if self.trouble.take().is_some() || guarded_until.is_none() {
                    let (name, slots) = (&self.worker.name, self.options.slots);
                    tracing::info!(name, slots, "attached to Weir");
                }
                guarded_until.get_or_insert(until);
                self.ever_leased = true;
            }
            Body::Dismissal(_) => self.revoke("Weir has written this worker off"),
            Body::Commands(commands) => {
                let may_start = incarnation.has_lease(now) && !self.leaving;
                let slots = if may_start { self.options.slots } else { 0 };
                self.tasks.obey(commands, slots, now);
            }
        }
    }

    /// A refusal is fatal only at the start. Later, tasks are running and it may pass.
    fn on_broken_stream(&mut self, status: &Status) -> anyhow::Result<()> {
        let (code, cause) = (status.code(), status.message());
        let url = self.options.gateway.0.to_string();
        let refused = matches!(
            code,
            Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument
        );
        if refused && !self.ever_leased {
            bail!("Weir at {url} refused this worker: {cause}");
        }
        if self.trouble.replace(code) != Some(code) {
            tracing::warn!(url, cause, "cannot reach Weir, and will keep trying");
        }
        Ok(())
    }

    fn on_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Renewed { until } => {
                if let Phase::Attached { guarded_until, .. } = &mut self.phase {
                    *guarded_until = Some(until);
                }
            }
            Notice::Lapsing => {
                let lapsing = Phase::Lapsing { watchdog_due: None };
                if let Phase::Attached { .. } = mem::replace(&mut self.phase, lapsing) {
                    tracing::warn!("the lease ran out, so its tasks are stopped");
                }
            }
            Notice::Lapsed => self.begin(),
            Notice::Ended { key, end } => self.tasks.end(key, end),
        }
    }

    fn revoke(&mut self, why: &str) {
        self.watchdog.send(Order::Revoke);
        let patience = if self.tasks.any_leased() {
            WATCHDOG_PATIENCE
        } else {
            WATCHDOG_LEISURE
        };
        tracing::warn!("{why}, so its tasks are stopped");
        self.phase = Phase::Lapsing {
            watchdog_due: Some(Moment::now() + patience),
        };
    }

    /// Without a watchdog nothing guards the lease, so the incarnation ends with it.
    async fn replace_watchdog(&mut self) -> anyhow::Result<()> {
        os::kill_descendants().await;
        tracing::error!("the watchdog died or froze, so all tasks were stopped");
        let (why, cause) = match self.phase {
            Phase::Attached { .. } => (
                Stop::Broken("the worker's watchdog died".to_owned()),
                WorkerStopCause::Died,
            ),
            Phase::Lapsing { .. } => (Stop::LeaseExpired, WorkerStopCause::LeaseExpired),
        };
        self.tasks.end_all(&why);
        let gateway = self.options.gateway.clone();
        tokio::spawn(gateway.confirm_stop(self.worker.clone(), cause));
        // Keeps a watchdog that cannot live from being restarted in a tight loop.
        tokio::time::sleep(Duration::from_millis(200)).await;
        self.watchdog = watchdog::spawn(&self.options.gateway, &self.worker.name)?;
        self.begin();
        Ok(())
    }

    /// A second signal cuts the grace short.
    fn leave(&mut self) {
        let again = mem::replace(&mut self.leaving, true);
        let grace = if again {
            Duration::ZERO
        } else {
            self.options.grace
        };
        tracing::info!(?grace, "leaving");
        self.tasks.evict(grace);
        self.tasks.has_news = true;
    }

    fn may_leave(&mut self) -> bool {
        if !self.leaving || self.tasks.any_running() {
            return false;
        }
        let now = Moment::now();
        !self.tasks.any_unacknowledged() || *self.leave_by.get_or_insert(now + FAREWELL) <= now
    }
}

fn heartbeat(
    incarnation: &mut Incarnation,
    tasks: &mut Tasks,
    slots: u32,
    leaving: bool,
) -> WorkerHeartbeat {
    let (sequence, early) = incarnation.heartbeat(Moment::now());
    tasks.has_news = false;
    WorkerHeartbeat {
        sequence,
        slots,
        tasks: tasks.reports(),
        leaving,
        early,
    }
}
