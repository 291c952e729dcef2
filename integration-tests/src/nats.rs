//! A real NATS server on loopback.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::process::{Process, free_port};
use crate::tools;
use crate::wait::eventually;

pub struct Nats {
    server: Process,
    dir: TempDir,
    port: u16,
}

impl Nats {
    pub async fn start() -> Self {
        let (dir, port) = (
            tempfile::tempdir().expect("a temporary folder can be made"),
            free_port(),
        );
        Self {
            server: spawn(&dir, port).await,
            dir,
            port,
        }
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.server
    }

    pub fn folder(&self) -> &Path {
        self.dir.path()
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// Kills the server, and starts one with no streams at the same address.
    pub async fn wipe(&mut self) {
        self.server.kill();
        std::fs::remove_dir_all(self.dir.path().join("jetstream")).expect("it had a store");
        self.server = spawn(&self.dir, self.port).await;
    }
}

async fn spawn(dir: &TempDir, port: u16) -> Process {
    let mut command = Command::new(tools::nats_server());
    command
        .args([
            "--jetstream",
            "--addr",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--store_dir",
        ])
        .arg(dir.path());
    let server = Process::spawn(&mut command, &dir.path().join("nats.log"));
    eventually("NATS listens", async || {
        TcpStream::connect((Ipv4Addr::LOCALHOST, port))
    })
    .await;
    server
}
