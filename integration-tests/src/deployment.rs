//! Weir as it is deployed for availability: each service twice, each instance with a disk of its
//! own, around one NATS server or three, and with links that can be cut.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::process::{Process, Signal, free_port};
use crate::tools;
use crate::wait::eventually;
use crate::weir::{SERVICES, binary};
use crate::workers::proxy::Proxy;

const TOKEN: &str = "the-token-of-a-test";
const WORKER_SLOTS: &str = "8";
/// No worker's lease runs out, however long Weir is away. So each restart needs a cause in its job.
const SETTINGS: [&str; 2] = ["weir.workers.lease=10 min", "weir.poll-interval=500 ms"];

/// The links run apart from the test, which blocks whenever it starts a process.
static NETWORK: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads start"));

/// One process, which can be started again.
pub struct Node {
    command: Command,
    process: Option<Process>,
    log: PathBuf,
    pub disk: PathBuf,
    /// Its `WEIR_FAULTS`.
    pub faults: PathBuf,
    http_port: u16,
    links: Vec<usize>,
}

impl Node {
    fn new(folder: &Path, name: &str, program: PathBuf) -> Self {
        let faults = folder.join(format!("{name}.faults"));
        fs::create_dir(&faults).expect("the folder is writable");
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command.env("TMPDIR", folder).env("WEIR_TOKEN", TOKEN);
        command.env("WEIR_FAULTS", &faults).env("WORKER", name);
        Self {
            command,
            process: None,
            log: folder.join(format!("{name}.log")),
            disk: folder.join(name),
            faults,
            http_port: free_port(),
            links: Vec::new(),
        }
    }

    pub fn is_running(&mut self) -> bool {
        (self.process.as_mut()).is_some_and(|process| process.exit_status().is_none())
    }

    /// Does nothing if it runs.
    pub fn start(&mut self) {
        if !self.is_running() {
            self.process = Some(Process::spawn(&mut self.command, &self.log));
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        if let Some(process) = &mut self.process {
            process.signal(signal);
        }
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it, and empties its disk.
    pub fn wipe(&mut self) {
        self.kill();
        let _ = fs::remove_dir_all(&self.disk);
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The text of one of its HTTP pages; empty if it does not answer.
    pub async fn page(&self, path: &str) -> String {
        let read = async {
            use tokio::io::{AsyncReadExt, AsyncWriteExt};
            let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", self.http_port)).await?;
            let request = format!("GET {path} HTTP/1.0\r\n\r\n");
            socket.write_all(request.as_bytes()).await?;
            let mut text = String::new();
            socket.read_to_string(&mut text).await.map(|_| text)
        };
        let read = tokio::time::timeout(std::time::Duration::from_secs(2), read).await;
        read.ok().and_then(Result::ok).unwrap_or_default()
    }
}

/// Nodes are called `nats-0`, `gateway-1`, `restart-coordinator-0`, `worker-1` and so on.
pub struct Deployment {
    pub nodes: BTreeMap<String, Node>,
    /// Each with the number of its ends that are cut off.
    links: Vec<(Proxy, u32)>,
    gateways: Vec<String>,
    pub nats_ports: Vec<u16>,
    pub folder: TempDir,
}

impl Deployment {
    /// `nats_nodes` is 1 for the installed server, or 3 for a cluster of the current one.
    pub async fn start(nats_nodes: usize) -> Self {
        let mut deployment = Self {
            nodes: BTreeMap::new(),
            links: Vec::new(),
            gateways: Vec::new(),
            nats_ports: (0..nats_nodes).map(|_| free_port()).collect(),
            folder: TempDir::with_prefix("weir-").expect("a temporary folder can be made"),
        };
        deployment.add_nats().await;
        for service in SERVICES {
            for instance in 0..2 {
                deployment.add_service(service, instance).await;
            }
        }
        for name in ["worker-0", "worker-1"] {
            let mut node = Node::new(deployment.folder.path(), name, binary());
            let command = node.command.args(["worker", "--name", name]);
            command.args(["--slots", WORKER_SLOTS, "--server", &deployment.servers()]);
            deployment.nodes.insert(name.to_owned(), node);
        }
        deployment.ready().await;
        deployment
    }

    async fn link(&mut self, port: u16) -> (usize, String) {
        let proxy = NETWORK.spawn(Proxy::to(format!("127.0.0.1:{port}")));
        let proxy = proxy.await.expect("the proxy starts");
        let address = proxy.address.clone();
        self.links.push((proxy, 0));
        (self.links.len() - 1, address)
    }

    async fn add_nats(&mut self) {
        let ports = self.nats_ports.clone();
        let route_ports: Vec<_> = ports.iter().map(|_| free_port()).collect();
        let program = match ports.len() {
            1 => tools::nats_server(),
            _ => tools::current_nats_server(),
        };
        let mut ends = Vec::new();
        for (index, port) in ports.iter().enumerate() {
            let name = format!("nats-{index}");
            let mut node = Node::new(self.folder.path(), &name, program.clone());
            let command = node.command.args(["-js", "-a", "127.0.0.1", "-n", &name]);
            command.arg(format!("-p={port}")).arg("-sd").arg(&node.disk);
            let mut routes = Vec::new();
            for other in (0..ports.len()).filter(|other| *other != index) {
                let (link, address) = self.link(route_ports[other]).await;
                ends.extend([(index, link), (other, link)]);
                routes.push(format!("nats://{address}"));
            }
            if !routes.is_empty() {
                command.arg(format!("--cluster=nats://127.0.0.1:{}", route_ports[index]));
                command.args(["--cluster_name=test", "--routes", &routes.join(",")]);
                // Nothing listens there, so no route bypasses the links.
                command.arg(format!("--cluster_advertise=127.0.0.1:{}", free_port()));
            }
            self.nodes.insert(name, node);
        }
        for (index, link) in ends {
            self.node(&format!("nats-{index}")).links.push(link);
        }
    }

    async fn add_service(&mut self, service: &str, instance: usize) {
        let name = format!("{service}-{instance}");
        let mut node = Node::new(self.folder.path(), &name, binary());
        let mut urls = Vec::new();
        for port in self.nats_ports.clone() {
            let (link, address) = self.link(port).await;
            node.links.push(link);
            urls.push(address);
        }
        let command = node.command.args(["serve", service, "--nats"]);
        command
            .arg(urls.join(","))
            .arg("--data-dir")
            .arg(&node.disk);
        command.arg(format!("--http=127.0.0.1:{}", node.http_port));
        command.args(SETTINGS.map(|setting| format!("--set={setting}")));
        if service == "gateway" {
            let address = format!("127.0.0.1:{}", free_port());
            command.args(["--grpc", &address]);
            self.gateways.push(address);
        }
        self.nodes.insert(name, node);
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).expect("there is such a node")
    }

    fn servers(&self) -> String {
        self.gateways.join(",")
    }

    /// Cuts a service off from NATS, or a NATS node from its peers; or undoes that.
    pub fn cut(&mut self, name: &str, is_cut: bool) {
        for &link in &self.nodes[name].links {
            let (proxy, ends) = &mut self.links[link];
            *ends = if is_cut { *ends + 1 } else { *ends - 1 };
            if *ends > 0 { proxy.cut() } else { proxy.mend() }
        }
    }

    /// Starts what is not running, as a supervisor would, until every service is ready.
    pub async fn ready(&mut self) {
        eventually("every service is ready", async || {
            self.nodes.values_mut().for_each(Node::start);
            for (name, node) in &self.nodes {
                let is_service = SERVICES.iter().any(|service| name.starts_with(service));
                if is_service && !node.page("/readyz").await.contains("200 OK") {
                    return Err(name.clone());
                }
            }
            Ok(())
        })
        .await;
    }

    /// The names of the service's active instance and of its standby.
    pub async fn active_and_standby(&self, service: &str) -> (String, String) {
        eventually(&format!("one {service} stands by"), async || {
            for (active, standby) in [(0, 1), (1, 0)] {
                let [active, standby] = [active, standby].map(|it| format!("{service}-{it}"));
                if self.nodes[&active]
                    .page("/readyz")
                    .await
                    .contains("serving")
                    && (self.nodes[&standby].page("/readyz").await).contains("waiting")
                {
                    return Some((active, standby));
                }
            }
            None
        })
        .await
    }

    /// The binary, with the addresses of both gateways.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.env_clear().env("WEIR_TOKEN", TOKEN);
        command.env("WEIR_SERVER", self.servers()).args(args);
        command
    }

    /// What a command prints as JSON, or else its standard error.
    pub async fn try_json(&self, args: &[&str]) -> Result<Value, String> {
        let mut command = tokio::process::Command::from(self.command(args));
        let output = command.arg("--output=json").kill_on_drop(true).output();
        let Output { stdout, stderr, .. } = output.await.expect("weir starts");
        serde_json::from_slice(&stdout).map_err(|_| String::from_utf8_lossy(&stderr).into_owned())
    }

    /// Repeats a command until it succeeds.
    pub async fn json(&self, args: &[&str]) -> Value {
        let what = format!("{args:?} succeeds");
        eventually(&what, async || self.try_json(args).await).await
    }
}
