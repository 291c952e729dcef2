//! Runs some of the services in this process, until a signal or the failure of one.

use std::env;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::sync::Arc;

use anyhow::anyhow;
use axum::Router;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use weir_chassis::bus::{Bus, Nats};
use weir_chassis::health::Health;
use weir_chassis::telemetry::Telemetry;
use weir_chassis::{Chassis, Service};
use weir_core::access::Role;
use weir_core::config::WeirConfig;
use weir_core::time::Roughly;
use weir_gateway::{Dashboard, LINK_VALID_FOR};

use super::listen::Ports;
use super::private_nats::PrivateNats;
use super::{UpArgs, reload};
use crate::args::Global;
use crate::data_dir::{self, DataDir};
use crate::output::{self, Format};

pub(super) fn run(
    name: &str,
    services: &[Service],
    mut args: UpArgs,
    global: &Global,
) -> anyhow::Result<()> {
    if args.manage {
        args.config
            .set
            .push(("weir.manage".to_owned(), "true".to_owned()));
    }
    let config = Arc::new(args.config.load(&args.flink)?);
    let data_dir = DataDir::locate(global)?;
    data_dir::create_private(data_dir.path())?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let telemetry = Telemetry::start(name)?;
        let process = Process {
            services,
            args,
            global,
            config,
            data_dir,
            shutdown: shutdown_on_signal()?,
        };
        let outcome = process.run().await;
        telemetry.stop().await;
        outcome
    });
    // A thread may be stuck on a disk that has failed.
    runtime.shutdown_background();
    if outcome? == Ending::StartAnew {
        let mut anew = std::process::Command::new(env::current_exe()?);
        return Err(anew.args(env::args_os().skip(1)).exec().into());
    }
    Ok(())
}

#[derive(PartialEq)]
enum Ending {
    Stopped,
    StartAnew,
}

fn shutdown_on_signal() -> anyhow::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    // A limit on the size of files then fails a write, as a full disk does, and kills nothing.
    drop(signal(SignalKind::from_raw(
        rustix::process::Signal::XFSZ.as_raw(),
    ))?);
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => trigger.cancel(),
            _ = terminate.recv() => trigger.cancel(),
        }
    });
    Ok(shutdown)
}

struct Process<'a> {
    services: &'a [Service],
    args: UpArgs,
    global: &'a Global,
    config: Arc<WeirConfig>,
    data_dir: DataDir,
    shutdown: CancellationToken,
}

impl Process<'_> {
    async fn run(&self) -> anyhow::Result<Ending> {
        let Some(nats) = self.args.nats.read(self.global.tls.plaintext)? else {
            let mut nats = PrivateNats::start(&self.data_dir.path().join("nats")).await?;
            let private = Nats::from(nats.url().clone());
            let outcome = tokio::select! {
                outcome = self.run_on(&private) => outcome,
                error = nats.died() => Err(error),
            };
            nats.stop().await;
            return outcome;
        };
        self.run_on(&nats).await
    }

    async fn run_on(&self, nats: &Nats) -> anyhow::Result<Ending> {
        let ports = Ports::new(&self.global.tls, self.args.tls_client_ca.clone())?;
        let bus = Bus::connect(nats, &self.config.namespace).await?;
        // With no file to read, a hangup ends Weir as it ends any program.
        if self.args.config.config.is_some() {
            tokio::spawn(reload::on_hangup(bus.clone())?);
        }
        let health = Health::new(self.services);
        let data_dir = self.data_dir.path().to_owned();
        let chassis = Chassis::new(bus, data_dir, health.clone(), self.shutdown.clone()).await?;
        let mut tasks = JoinSet::new();
        let http = ports.http(self.args.http.as_deref()).await?;
        let (mut grpc, mut dashboard, mut pages) = (None, None, Router::new());
        for &service in self.services {
            data_dir::create_private(&chassis.folder(service))?;
            let (chassis, config) = (chassis.clone(), self.config.clone());
            match service {
                Service::MetricsCollector => {
                    tasks.spawn(weir_metrics_collector::run(chassis, config))
                }
                Service::FailureDetector => {
                    tasks.spawn(weir_failure_detector::run(chassis, config.leases))
                }
                Service::RestartCoordinator => tasks.spawn(weir_restart_coordinator::run(
                    chassis,
                    config,
                    reload::reread(&self.args),
                )),
                Service::AutoscalerPlanner => tasks.spawn(weir_autoscaler_planner::run(chassis)),
                Service::Gateway => {
                    let port = ports.grpc(self.args.grpc.as_deref()).await?;
                    grpc = Some(port.address);
                    let token = self.data_dir.settle_token(self.global.token.as_deref())?;
                    let (access, following) = self.args.tokens.follow(&token, self.global)?;
                    tokio::spawn(following);
                    let is_safe = ports.may_carry_tokens(self.args.http.as_deref()).await?;
                    let address = is_safe.then_some(&*http.address);
                    let board = dashboard.insert(Dashboard::new(access.clone(), &config, address));
                    let serving;
                    (pages, serving) = weir_gateway::start(chassis, port.listener, &access, board)?;
                    tasks.spawn(serving)
                }
            };
        }
        tasks.spawn(
            health
                .clone()
                .serve(http.listener, pages, self.shutdown.clone()),
        );

        // The address appears last, so a script that waits for it finds every service ready.
        let mut outcome = tokio::select! {
            () = health.all_serving() => self.announce(grpc.as_deref(), &http.address, dashboard.as_ref()),
            Some(ended) = tasks.join_next() => ended?,
        };
        let announced = grpc.is_some() && outcome.is_ok() && !self.shutdown.is_cancelled();
        loop {
            if outcome.is_err() {
                self.shutdown.cancel();
            }
            let Some(ended) = tasks.join_next().await else {
                break;
            };
            outcome = outcome.and(ended.unwrap_or_else(|panic| Err(anyhow!(panic))));
        }
        if announced {
            self.data_dir.remove_address();
        }
        if chassis.must_start_anew() {
            tracing::warn!("the disk works again; starting anew");
            return Ok(Ending::StartAnew);
        }
        outcome.map(|()| Ending::Stopped)
    }

    fn announce(
        &self,
        grpc: Option<&str>,
        http: &str,
        dashboard: Option<&Dashboard>,
    ) -> anyhow::Result<()> {
        if let Some(address) = grpc {
            self.data_dir.leave_address(address)?;
        }
        // Output that is not a terminal may be a log, whose readers must not get to run programs.
        let (role, rights) = if io::stdout().is_terminal() {
            (Role::Operate, "")
        } else {
            (Role::Read, ", read-only")
        };
        let link = dashboard.and_then(|dashboard| dashboard.owners_link(role));
        if dashboard.is_some() && link.is_none() {
            output::warn([Dashboard::OFF]);
        }
        if self.global.output == Format::Json {
            return output::json(
                &serde_json::json!({ "grpc": grpc, "http": http, "dashboard": link, "data_dir": self.data_dir.path() }),
            );
        }
        let what = if let [only] = self.services {
            format!("Weir's {only}")
        } else {
            "Weir".to_owned()
        };
        let api = grpc
            .map(|address| format!("API on {address}, "))
            .unwrap_or_default();
        output::line(format!(
            "{what} is up: {api}health on {http}, data in {}",
            self.data_dir.path().display()
        ))?;
        link.map_or(Ok(()), |link| {
            output::line(format!(
                "Dashboard: {link} (signs in once within {}{rights}; `weir dashboard` makes more)",
                Roughly(LINK_VALID_FOR)
            ))
        })
    }
}
