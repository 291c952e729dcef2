use std::pin::pin;

use futures::StreamExt;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use weir_integration_tests::certificates::Certificates;
use weir_integration_tests::example::ExampleJob;
use weir_integration_tests::flink::{FLINK_1_20, Flink};
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;
use weir_transport::{Connection, Identity, Listener, ServerTls};

use crate::incident;
use crate::receivers::Webhook;

const TOKEN: &str = "flink-t0ken";

/// Passes one request under `/flink` on, as an ingress would.
async fn relay(client: Connection, flink: String) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    if !head.contains(&format!("authorization: Bearer {TOKEN}\r\n")) || !head.contains(" /flink/") {
        let refusal = "HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
        client.write_all(refusal.as_bytes()).await?;
        return client.shutdown().await;
    }
    let head = head
        .replacen(" /flink/", " /", 1)
        .replacen("\r\n", "\r\nconnection: close\r\n", 1);
    let mut server = TcpStream::connect(flink).await?;
    server.write_all(head.as_bytes()).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}

#[tokio::test]
async fn flink_is_reached_through_tls_a_token_and_a_path_prefix() {
    let (certificates, webhook) = (Certificates::issue(), Webhook::start().await);
    let [ca, cert, key, both, token] =
        ["ca.pem", "cert.pem", "key.pem", "both.pem", "token"].map(|it| certificates.path(it));
    std::fs::write(
        &both,
        [&cert, &key].map(|it| std::fs::read(it).unwrap()).concat(),
    )
    .unwrap();
    std::fs::write(&token, "expired").unwrap();
    let tls = ServerTls {
        identity: Identity {
            cert: cert.into(),
            key: key.into(),
        },
        client_ca: Some(ca.clone().into()),
    };
    let flink = Flink::builder().version(FLINK_1_20).start().await;
    let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/flink", tcp.local_addr().unwrap());
    let (ingress, behind) = (
        Listener::http(tcp, Some(&tls)).unwrap(),
        flink.url().authority().to_owned(),
    );
    tokio::spawn(async move {
        let mut incoming = pin!(ingress.incoming());
        while let Some(Ok(client)) = incoming.next().await {
            tokio::spawn(relay(client, behind.clone()));
        }
    });
    let settings = [
        ("url", &url),
        ("ca-file", &ca),
        ("identity-file", &both),
        ("token-file", &token),
    ];
    let builder = Weir::builder()
        .set("weir.poll-interval", "1 s")
        .set("weir.alerts.webhook-url", &webhook.url);
    let builder = settings.iter().fold(builder, |it, (field, value)| {
        it.set(&format!("weir.clusters.c.{field}"), value)
    });
    let mut weir = builder.up().await;

    incident(&weir, None, "CLUSTER_UNREACHABLE", false).await;
    eventually("the alert is raised", async || {
        !webhook.texts("ClusterUnreachable").is_empty()
    })
    .await;
    std::fs::write(&token, format!("\u{feff}{TOKEN}\r\n")).unwrap();
    incident(&weir, None, "CLUSTER_UNREACHABLE", true).await;

    let job = ExampleJob::new("orders").with("rate", 20);
    weir.run(&["submit", &weir.job_file(&job, json!({}), json!({}))])
        .await;
    weir.wait_for("orders", "has a checkpoint", |it| {
        it["restore_point"].is_string()
    })
    .await;
    job.crash();
    let restarted = incident(&weir, Some("orders"), "RESTARTED", true).await;
    assert_eq!(restarted["flink_restarts"], 1);
    assert!(
        restarted["cause"]
            .to_string()
            .contains("crashed on purpose")
    );
    assert!(!weir.process("up").log().contains(TOKEN));
}
