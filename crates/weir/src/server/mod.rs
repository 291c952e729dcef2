//! `weir up` and `weir serve`: their arguments, and the wiring of the services.

pub(crate) mod doctor;
mod listen;
mod nats_args;
mod private_nats;
mod process;
mod reload;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use weir_chassis::Service;

use crate::args::Global;
use crate::config_args::ConfigArgs;

#[derive(clap::Args)]
pub(crate) struct UpArgs {
    /// A Flink cluster's REST address, as URL or NAME=URL; repeat it for more clusters
    #[arg(long, value_name = "URL")]
    flink: Vec<String>,
    /// Act on discovered jobs too, which are otherwise only advised
    #[arg(long)]
    manage: bool,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    nats: nats_args::NatsArgs,
    /// Where the gRPC API listens [default: 127.0.0.1:7460, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", env = "WEIR_GRPC")]
    grpc: Option<String>,
    /// Where the dashboard, /healthz and /readyz listen [default: 127.0.0.1:7461, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", env = "WEIR_HTTP")]
    http: Option<String>,
    /// Take only clients with a certificate that this authority signed, on every port
    #[arg(long, value_name = "FILE", env = "WEIR_TLS_CLIENT_CA")]
    tls_client_ca: Option<std::path::PathBuf>,
    #[command(flatten)]
    tokens: crate::tokens::FileArg,
}

#[derive(clap::Args)]
pub(crate) struct ServeArgs {
    #[arg(value_parser = service_names())]
    service: Service,
    #[command(flatten)]
    up: UpArgs,
}

fn service_names() -> impl TypedValueParser<Value = Service> {
    PossibleValuesParser::new(Service::ALL.map(Service::name)).try_map(|name| {
        Service::ALL
            .into_iter()
            .find(|service| service.name() == name)
            .ok_or("no such service")
    })
}

pub(crate) fn up(args: UpArgs, global: &Global) -> anyhow::Result<()> {
    process::run("weir", &Service::ALL, args, global)
}

pub(crate) fn serve(args: ServeArgs, global: &Global) -> anyhow::Result<()> {
    anyhow::ensure!(
        args.up.nats.is_given(),
        "`weir serve` needs --nats, the server that all services share; `weir up` runs its own"
    );
    process::run(
        &format!("weir-{}", args.service),
        &[args.service],
        args.up,
        global,
    )
}
