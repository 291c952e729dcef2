//! A real Alertmanager, and a small HTTP server that stands in for a webhook.

use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use weir_integration_tests::process::{Process, free_port};
use weir_integration_tests::tools;

pub(crate) const WEBHOOK_SECRET: &str = "T000-s3cr3t";

pub(crate) fn client() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.build().expect("a plain client builds")
}

pub(crate) struct Alertmanager {
    pub(crate) url: String,
    _process: Process,
    _dir: TempDir,
}

impl Alertmanager {
    pub(crate) fn start() -> Self {
        let dir = tempfile::tempdir().expect("a folder can be made");
        let config = "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n";
        std::fs::write(dir.path().join("config.yml"), config).expect("the folder is writable");
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(tools::get(&["alertmanager"]));
        command.current_dir(dir.path()).args([
            "--config.file=config.yml",
            "--storage.path=data",
            "--cluster.listen-address=",
            &format!("--web.listen-address={address}"),
        ]);
        Self {
            url: format!("http://{address}"),
            _process: Process::spawn(&mut command, &dir.path().join("log")),
            _dir: dir,
        }
    }

    /// The labels of the firing alert of that name. `Err` if Alertmanager does not answer.
    pub(crate) async fn firing(&self, name: &str) -> reqwest::Result<Option<Value>> {
        let answer = client()
            .get(format!("{}/api/v2/alerts", self.url))
            .send()
            .await?;
        let alerts: Vec<Value> = answer.json().await?;
        let mut labels = alerts.into_iter().map(|mut alert| alert["labels"].take());
        Ok(labels.find(|labels| labels["alertname"] == name))
    }
}

/// It refuses its first request.
pub(crate) struct Webhook {
    pub(crate) url: String,
    texts: Arc<Mutex<Vec<String>>>,
}

impl Webhook {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .expect("a port is free");
        let address = listener.local_addr().expect("it is bound");
        let texts = Arc::<Mutex<Vec<String>>>::default();
        let taken = texts.clone();
        tokio::spawn(async move {
            let mut status = "503 Service Unavailable";
            while let Ok((stream, _)) = listener.accept().await {
                let text = answer(stream, status).await;
                if std::mem::replace(&mut status, "200 OK") == "200 OK" {
                    taken.lock().expect("no holder panics").extend(text);
                }
            }
        });
        let url = format!("http://{address}/services/{WEBHOOK_SECRET}");
        Self { url, texts }
    }

    /// The messages that hold `word`, oldest first.
    pub(crate) fn texts(&self, word: &str) -> Vec<String> {
        let texts = self.texts.lock().expect("no holder panics");
        texts
            .iter()
            .filter(|text| text.contains(word))
            .cloned()
            .collect()
    }
}

async fn answer(stream: TcpStream, status: &str) -> Option<String> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.ok()? > 0 {}
    let length = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().ok()?];
    stream.read_exact(&mut body).await.ok()?;
    let response = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    stream.write_all(response.as_bytes()).await.ok()?;
    Some(
        serde_json::from_slice::<Value>(&body).ok()?["text"]
            .as_str()?
            .to_owned(),
    )
}
