//! A real Kafka broker on loopback, and the job of `examples/kafka-job`.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Process, free_port};
use crate::tools;
use crate::wait::eventually;

/// Record `n` of a topic is `n KEY TEXT`, where the key is `n % KEYS`.
pub const KEYS: u64 = 1000;

/// The example job's source. Its other vertex begins with [`COUNT`].
pub const SOURCE: &str = "Source: topic";
pub const COUNT: &str = "count";

/// Dropping it ends the broker and removes its files.
pub struct Kafka {
    _broker: Process,
    dir: TempDir,
    port: u16,
    http_port: u16,
}

impl Kafka {
    pub async fn start() -> Self {
        let dir = tempfile::tempdir().expect("a temporary folder can be made");
        let (port, controller_port, http_port) = (free_port(), free_port(), free_port());
        let properties = format!(
            "process.roles=broker,controller
            node.id=1
            log.dirs={}/logs
            controller.quorum.voters=1@127.0.0.1:{controller_port}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
            advertised.listeners=PLAINTEXT://127.0.0.1:{port}
            auto.create.topics.enable=false
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            log.cleaner.dedupe.buffer.size=2097152
            # A starved broker is not given up.
            broker.session.timeout.ms=180000
            initial.broker.registration.timeout.ms=180000",
            dir.path().display()
        );
        let file = dir.path().join("broker.properties");
        fs::write(&file, properties).expect("the folder is writable");
        let mut command = Command::new(tools::java());
        command
            .args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
            .args(["-XX:-UsePerfData", "-cp"])
            .arg(tools::kafka().join("*"))
            .arg(tools::root().join("integration-tests/kafka/Broker.java"))
            .arg(file)
            .arg(http_port.to_string());
        let mut broker = Process::spawn(&mut command, &dir.path().join("kafka.log"));
        eventually("Kafka is up", async || {
            assert_eq!(broker.exit_status(), None, "Kafka has ended");
            TcpStream::connect((Ipv4Addr::LOCALHOST, http_port))
        })
        .await;
        Self {
            _broker: broker,
            dir,
            port,
            http_port,
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub async fn create_topic(&self, topic: &str, partitions: u32) {
        self.call(&format!("create/{topic}/{partitions}")).await;
    }

    /// Adds `at_once` records now, and `rate` a second from now on. Returns how many the topic has.
    pub async fn feed(&self, topic: &str, rate: u32, at_once: u64) -> u64 {
        let sent = self.call(&format!("feed/{topic}/{rate}/{at_once}")).await;
        sent.parse().expect("it is a count")
    }

    /// What a `read_committed` consumer finds in the topic.
    pub async fn committed(&self, topic: &str) -> Vec<String> {
        let lines = self.call(&format!("committed/{topic}")).await;
        lines.lines().map(str::to_owned).collect()
    }

    /// Writes a job file for the example job, which needs Flink 1.20, and returns its path. `args`
    /// are those of `Relay.java`, and `flink` any other fields of the file's `flink` section.
    pub fn job_file(&self, name: &str, args: &[&str], config: Value, mut flink: Value) -> String {
        flink["jar"] = json!(tools::kafka_example_jar());
        flink["args"] = json!([&["--name", name, "--brokers", &self.address()], args].concat());
        let path = self.dir.path().join(format!("{name}.yaml"));
        let file = json!({ "name": name, "config": config, "flink": flink });
        fs::write(&path, file.to_string()).expect("the folder is writable");
        path.display().to_string()
    }

    async fn call(&self, path: &str) -> String {
        let url = format!("http://127.0.0.1:{}/{path}", self.http_port);
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let client = client.build().expect("a plain client builds");
        let response = client.get(url).send().await.expect("the broker answers");
        let status = response.status();
        let text = response.text().await.expect("the broker answers in full");
        assert!(status.is_success(), "Kafka refused {path}: {text}");
        text
    }
}
