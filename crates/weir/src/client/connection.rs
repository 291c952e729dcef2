//! Finds the gateway, and turns its refusals into plain errors.

use std::time::Duration;

use anyhow::{Context, anyhow};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use weir_proto::v1::control_service_client::ControlServiceClient;

use crate::args::Global;
use crate::data_dir::DataDir;
use crate::output::Format;

const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// Notices a gateway that has frozen, without limiting how long a healthy call may take.
const KEEPALIVE: Duration = Duration::from_secs(10);

pub(crate) struct Api {
    pub(crate) control: ControlServiceClient<InterceptedService<Channel, Bearer>>,
    pub(crate) format: Format,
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
    let outcome = runtime.block_on(async { command(&mut connect(global).await?).await });
    outcome.map_err(|error| match error.downcast_ref::<Status>() {
        Some(status) if std::error::Error::source(status).is_some() => {
            anyhow!("lost the connection to Weir: {}", error.root_cause())
        }
        Some(status) => anyhow!("{}", status.message()),
        None => error,
    })
}

/// The gateway's address and the token for it.
pub(crate) fn credentials(global: &Global) -> anyhow::Result<(String, String)> {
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

pub(crate) fn url(server: &str) -> String {
    if server.contains("://") {
        server.to_owned()
    } else {
        format!("http://{server}")
    }
}

async fn connect(global: &Global) -> anyhow::Result<Api> {
    let (server, token) = credentials(global)?;
    let bearer = format!("Bearer {}", token.trim())
        .parse()
        .map_err(|_| anyhow!("the token holds characters that no token has"))?;
    let endpoint = Endpoint::from_shared(url(&server))
        .map_err(|_| anyhow!("`{server}` is not an address such as HOST:PORT"))?;
    let channel = endpoint
        .connect_timeout(CONNECT_WITHIN)
        .http2_keep_alive_interval(KEEPALIVE)
        .connect()
        .await;
    let channel = channel.map_err(|error| {
        anyhow!(
            "no Weir answers at {server}: {}",
            anyhow!(error).root_cause()
        )
    })?;
    Ok(Api {
        control: ControlServiceClient::with_interceptor(channel, Bearer(bearer)),
        format: global.output,
    })
}
