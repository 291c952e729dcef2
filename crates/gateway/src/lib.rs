//! Serves the gRPC control API and relays it over NATS. It keeps no state of its own.

mod access;
mod backup;
mod control;
mod upload;
mod workers;

use std::time::Duration;

use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use weir_chassis::bus::Bus;
use weir_chassis::{Chassis, Service, clock};
use weir_proto::v1::backup_service_server::BackupServiceServer;
use weir_proto::v1::control_service_server::ControlServiceServer;
use weir_transport::Listener;

pub use crate::access::{Access, Asker};
use crate::backup::Backups;
use crate::control::Control;

const SERVICE: Service = Service::Gateway;
const CHECK_BUS_EVERY: Duration = Duration::from_secs(1);
/// Finds clients that went away without a word, so that their streams end.
const KEEPALIVE: Duration = Duration::from_secs(30);
const CALLS_A_CONNECTION: u32 = 1024;

/// Serves until shutdown. Health and reflection are open; every other call passes `access`.
pub async fn run(chassis: Chassis, listener: Listener, access: Access) -> anyhow::Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(weir_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let control = Control {
        bus: chassis.bus.clone(),
        spool: chassis.folder(SERVICE),
    };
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
        .add_service(ControlServiceServer::new(control));
    let api = access.guard_grpc(routes);
    let server = Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .max_concurrent_streams(CALLS_A_CONNECTION)
        .add_routes(api)
        .serve_with_incoming(listener.incoming());
    chassis.health.serving(SERVICE);
    tokio::select! {
        served = server => Ok(served?),
        () = report_health(&chassis.bus, reporter) => Ok(()),
        () = pulse => Ok(()),
        () = chassis.shutdown.cancelled() => Ok(()),
    }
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
