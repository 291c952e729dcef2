//! Reading `--config` again, on request or on SIGHUP.

use std::time::Duration;

use anyhow::ensure;
use tokio::signal::unix::{SignalKind, signal};
use weir_chassis::Service;
use weir_chassis::bus::Bus;
use weir_core::config::WeirConfig;
use weir_proto::v1;
use weir_proto::v1::coordinator_request::Call;
use weir_restart_coordinator::Reread;

use super::UpArgs;

const ANSWER_WITHIN: Duration = Duration::from_secs(15);

pub(super) fn reread(args: &UpArgs) -> Option<Reread> {
    let (path, config, flink) = (
        args.config.config.clone()?,
        args.config.clone(),
        args.flink.clone(),
    );
    Some(Box::new(move || {
        // A pipe would read as empty the second time.
        ensure!(path.is_file(), "{} is not a file", path.display());
        Ok(WeirConfig::new(
            config.file()?.as_ref(),
            &config.set,
            &flink,
        )?)
    }))
}

/// Has the active coordinator reload at each SIGHUP, whichever service this process runs.
pub(super) fn on_hangup(bus: Bus) -> anyhow::Result<impl Future<Output = ()>> {
    let mut hangups = signal(SignalKind::hangup())?;
    let call = Some(Call::ReloadConfig(v1::ReloadConfigRequest::default()));
    let request = v1::CoordinatorRequest { call };
    Ok(async move {
        while hangups.recv().await.is_some() {
            match bus
                .call(Service::RestartCoordinator, &request, ANSWER_WITHIN)
                .await
            {
                Ok(v1::ReloadConfigResponse { warnings }) => crate::output::warn(warnings),
                Err(status) => {
                    tracing::error!(error = status.message(), "cannot reload the configuration")
                }
            }
        }
    })
}
