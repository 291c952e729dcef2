//! A real Jaeger and a real Prometheus on loopback.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use weir_integration_tests::process::{Process, free_port};
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;

/// Null if there is no answer.
async fn ask(port: u16, path: &str, query: &[(&str, &str)]) -> Value {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .expect("a plain client builds");
    match client
        .get(format!("http://127.0.0.1:{port}/{path}"))
        .query(query)
        .send()
        .await
    {
        Ok(response) => response.json().await.unwrap_or_default(),
        Err(_) => Value::Null,
    }
}

fn loopback(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

/// Starts a program on a configuration file. JSON is YAML.
fn spawn(program: &str, config_flag: &str, config: &Value, args: &[String]) -> (Process, TempDir) {
    let dir = tempfile::tempdir().expect("a temporary folder can be made");
    fs::write(dir.path().join("config.yaml"), config.to_string()).expect("the folder is writable");
    let mut command = Command::new(tools::get(&[program]));
    command
        .args([config_flag, "config.yaml"])
        .args(args)
        .current_dir(dir.path());
    (Process::spawn(&mut command, &dir.path().join("log")), dir)
}

pub(super) struct Jaeger {
    _server: (Process, TempDir),
    pub(super) grpc: String,
    pub(super) http: String,
    query: u16,
}

#[derive(Debug)]
pub(super) struct Span {
    pub(super) service: String,
    pub(super) name: String,
    pub(super) reason: Option<String>,
}

impl Jaeger {
    pub(super) async fn start() -> Self {
        let [grpc, http, query, query_grpc] = [(); 4].map(|()| free_port());
        let at = |port| json!({ "endpoint": loopback(port) });
        let config = json!({
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": { "traces": { "receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"] } },
                "telemetry": { "metrics": { "level": "none" } },
            },
            "extensions": {
                "jaeger_storage": { "backends": { "memory": { "memory": { "max_traces": 10_000 } } } },
                "jaeger_query": { "storage": { "traces": "memory" }, "http": at(query), "grpc": at(query_grpc) },
            },
            "receivers": { "otlp": { "protocols": { "grpc": at(grpc), "http": at(http) } } },
            "exporters": { "jaeger_storage_exporter": { "trace_storage": "memory" } },
        });
        let server = spawn("jaeger", "--config", &config, &[]);
        eventually("Jaeger is ready", async || {
            server.0.log().contains("Everything is ready")
        })
        .await;
        let url = |port| format!("http://{}", loopback(port));
        Self {
            _server: server,
            grpc: url(grpc),
            http: url(http),
            query,
        }
    }

    pub(super) async fn trace(&self, id: &str) -> Vec<Span> {
        spans(&ask(self.query, &format!("api/traces/{id}"), &[]).await["data"][0])
    }

    /// Each trace that the service has a part in.
    pub(super) async fn traces_of(&self, service: &str) -> Vec<Vec<Span>> {
        let found = ask(
            self.query,
            "api/traces",
            &[("service", service), ("limit", "1000")],
        )
        .await;
        found["data"]
            .as_array()
            .into_iter()
            .flatten()
            .map(spans)
            .collect()
    }
}

fn spans(trace: &Value) -> Vec<Span> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let span = |span: &Value| {
        let mut tags = span["tags"].as_array()?.iter();
        Some(Span {
            service: text(&trace["processes"][span["processID"].as_str()?]["serviceName"])?,
            name: text(&span["operationName"])?,
            reason: tags
                .find(|tag| tag["key"] == "weir.reason")
                .and_then(|tag| text(&tag["value"])),
        })
    };
    trace["spans"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(span)
        .collect()
}

pub(super) struct Prometheus {
    _server: (Process, TempDir),
    port: u16,
}

impl Prometheus {
    pub(super) fn start(targets: &[String], rules: &Path) -> Self {
        let port = free_port();
        let config = json!({
            "global": { "scrape_interval": "2s", "evaluation_interval": "2s" },
            "rule_files": [rules],
            "scrape_configs": [{ "job_name": "weir", "static_configs": [{ "targets": targets }] }],
        });
        let args = [
            format!("--web.listen-address={}", loopback(port)),
            "--storage.tsdb.path=data".to_owned(),
        ];
        Self {
            _server: spawn("prometheus", "--config.file", &config, &args),
            port,
        }
    }

    /// The series that a query gives. `Err` if it is not valid, or Prometheus is not up yet.
    pub(super) async fn query(&self, query: &str) -> Result<Vec<Value>, Value> {
        let answer = ask(self.port, "api/v1/query", &[("query", query)]).await;
        answer["data"]["result"].as_array().cloned().ok_or(answer)
    }
}
