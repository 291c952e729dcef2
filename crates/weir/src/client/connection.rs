//! Finds the gateway, and turns its refusals into plain errors.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::future::select_ok;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use weir_proto::v1::control_service_client::ControlServiceClient;
use weir_transport::{Address, Gateways};

use crate::args::Global;
use crate::data_dir::DataDir;
use crate::output::Format;

/// How long one of several gateways may take to say that it serves.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub(crate) struct Api {
    pub(crate) control: ControlServiceClient<InterceptedService<Channel, Bearer>>,
    /// For the other services.
    pub(crate) channel: InterceptedService<Channel, Bearer>,
    pub(crate) format: Format,
    gateways: Gateways,
}

impl Api {
    /// Moves to whichever gateway answers now.
    pub(crate) async fn reconnect(&mut self) -> anyhow::Result<()> {
        *self = connect(self.gateways.clone(), self.format).await?;
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request
            .metadata_mut()
            .insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// Connects, and runs one command.
pub(crate) fn with_api(
    global: &Global,
    command: impl AsyncFnOnce(&mut Api) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime
        .block_on(async { command(&mut connect(gateways(global)?, global.output).await?).await });
    outcome.map_err(|error| match error.downcast_ref::<Status>() {
        Some(status) if std::error::Error::source(status).is_some() => {
            anyhow!("lost the connection to Weir: {}", error.root_cause())
        }
        Some(status) => anyhow!("{}", status.message()),
        None => error,
    })
}

/// The gateways to ask, and the token for them.
pub(crate) fn gateways(global: &Global) -> anyhow::Result<Gateways> {
    let (servers, token) = credentials(global)?;
    Gateways::new(&servers, &token, global.tls.client()?, global.tls.plaintext)
}

fn credentials(global: &Global) -> anyhow::Result<(String, String)> {
    if let (Some(server), Some(token)) = (&global.server, &global.token) {
        return Ok((server.clone(), token.clone()));
    }
    let folder = DataDir::locate(global)?;
    let shown = folder.path().display();
    let local = folder.address()?;
    let server = global.server.clone().or_else(|| local.clone());
    let server = server.with_context(|| {
        format!(
            "no Weir is up in {shown}; start one with `weir up`, or pass --data-dir or --server"
        )
    })?;
    // The default folder's token is for the Weir in that folder, and goes to no other.
    let is_its_token =
        global.data_dir.is_some() || local.as_deref() == Some(server.trim_start_matches("http://"));
    let token = match &global.token {
        Some(token) => Some(token.clone()),
        None if is_its_token => folder.token()?,
        None => None,
    };
    Ok((
        server.clone(),
        token.with_context(|| {
            format!("no token for {server} in {shown}; set WEIR_TOKEN, or pass --token")
        })?,
    ))
}

async fn connect(gateways: Gateways, format: Format) -> anyhow::Result<Api> {
    let channel = match gateways.addresses() {
        [only] => gateways.connect(only).await,
        several => {
            let tries = several.iter().map(|it| Box::pin(serving(&gateways, it)));
            select_ok(tries).await.map(|(first, _)| first)
        }
    };
    let channel = channel
        .map_err(|error| anyhow!("no Weir answers at {gateways}: {}", error.root_cause()))?;
    let channel = InterceptedService::new(channel, Bearer(gateways.bearer()?));
    Ok(Api {
        control: ControlServiceClient::new(channel.clone()),
        channel,
        format,
        gateways,
    })
}

/// A gateway that is frozen, or cut off from NATS, still takes connections.
async fn serving(gateways: &Gateways, address: &Address) -> anyhow::Result<Channel> {
    let channel = gateways.connect(address).await?;
    let mut health = HealthClient::new(channel.clone());
    let check = tokio::time::timeout(ANSWER_WITHIN, health.check(HealthCheckRequest::default()));
    let status = check.await??.into_inner().status();
    ensure!(
        status == ServingStatus::Serving,
        "{address} has lost its connection to NATS"
    );
    Ok(channel)
}
