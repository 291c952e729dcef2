//! What `weir doctor` asks of NATS. It changes nothing there.

use futures::TryStreamExt;
use weir_core::checkup::{Finding, Grade};

use crate::bus::{Bus, Nats};

const CHECK: &str = "nats";

pub async fn nats(nats: &Nats, namespace: &str) -> Finding {
    let problem = |text, fix| Finding::new(Grade::Problem, CHECK, text, fix);
    let bus = match Bus::connect(nats, namespace).await {
        Ok(bus) => bus,
        Err(error) => {
            return problem(
                format!("{error:#}"),
                "check that the server runs, and the address and credentials in --nats",
            );
        }
    };
    let version = bus.client.server_info().version;
    match bus.jetstream.stream_names().try_next().await {
        Err(_) => problem(
            format!("NATS {version} answers, but not for JetStream"),
            "start it with `--jetstream`, and allow that for the account",
        ),
        Ok(_) if bus.replicas > 1 => Finding::ok(
            CHECK,
            format!(
                "NATS {version} answers, and keeps {} replicas",
                bus.replicas
            ),
        ),
        Ok(_) => Finding::ok(
            CHECK,
            format!("NATS {version} answers, with JetStream on a single node"),
        ),
    }
}
