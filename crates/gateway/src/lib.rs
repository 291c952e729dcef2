//! Serves the gRPC control API and the dashboard, and relays their calls over NATS. It stores nothing.

mod access;
mod backup;
mod control;
mod dashboard;
mod upload;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use weir_chassis::bus::Bus;
use weir_chassis::{Chassis, Service, clock};
use weir_proto::v1::backup_service_server::BackupServiceServer;
use weir_proto::v1::control_service_server::ControlServiceServer;
use weir_proto::v1::dashboard_service_server::DashboardServiceServer;
use weir_transport::Listener;

pub use crate::access::{Access, Asker};
use crate::backup::Backups;
use crate::control::Control;
pub use crate::dashboard::{Dashboard, LINK_VALID_FOR};

const SERVICE: Service = Service::Gateway;
const CHECK_BUS_EVERY: Duration = Duration::from_secs(1);
/// Finds clients that went away without a word, so that their streams end.
const KEEPALIVE: Duration = Duration::from_secs(30);
const CALLS_A_CONNECTION: u32 = 1024;

/// The dashboard's routes, and the task that serves gRPC until shutdown. Health and reflection are
/// open; every other call passes `access`.
pub fn start(
    chassis: Chassis,
    listener: Listener,
    access: &Access,
    dashboard: &Dashboard,
) -> anyhow::Result<(Router, impl Future<Output = anyhow::Result<()>> + use<>)> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(weir_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let control = Arc::new(Control {
        bus: chassis.bus.clone(),
        spool: chassis.folder(SERVICE),
    });
    let calls = dashboard::Calls::new(dashboard.clone(), control.clone());
    let (workers, pulse) = workers::serve(&chassis.bus);
    let routes = Routes::default()
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(workers)
        .add_service(BackupServiceServer::new(Backups {
            bus: chassis.bus.clone(),
            spool: chassis.folder(SERVICE),
        }))
        .add_service(DashboardServiceServer::new(calls))
        .add_service(ControlServiceServer::from_arc(control));
    let api = access.guard_grpc(routes);
    let pages = dashboard.routes(api.clone());
    let server = Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .max_concurrent_streams(CALLS_A_CONNECTION)
        .add_routes(api)
        .serve_with_incoming(listener.incoming());
    Ok((pages, async move {
        chassis.health.serving(SERVICE);
        tokio::select! {
            served = server => Ok(served?),
            () = report_health(&chassis.bus, reporter) => Ok(()),
            () = pulse => Ok(()),
            () = chassis.shutdown.cancelled() => Ok(()),
        }
    }))
}

/// Without NATS the gateway can answer nothing.
async fn report_health(bus: &Bus, reporter: HealthReporter) {
    let (mut ticks, mut reported) = (clock::every(CHECK_BUS_EVERY), None);
    loop {
        let status = if bus.is_connected() {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        if reported.replace(status) != Some(status) {
            for service in ["", ControlServiceServer::<Control>::NAME] {
                reporter.set_service_status(service, status).await;
            }
        }
        ticks.tick().await;
    }
}
