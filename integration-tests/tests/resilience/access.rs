//! Tokens, roles, the record of who asked, and TLS.

use weir_integration_tests::certificates::Certificates;
use weir_integration_tests::process::Process;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;

use crate::{submit, with_silent_cluster};

/// Makes a token, and waits until the gateway knows it.
pub(crate) async fn token(weir: &Weir, name: &str, role: &str) -> String {
    let created = weir.run(&["token", "create", name, "--role", role]).await;
    let token = created.stdout.trim().to_owned();
    eventually("the gateway knows the token", async || {
        let asked = weir.try_run(&["jobs", "--token", &token]).await;
        asked.err().is_none_or(|it| it.stderr.contains("the role"))
    })
    .await;
    token
}

#[tokio::test]
async fn each_role_may_do_only_its_part_and_changes_say_who_asked() {
    let mut weir = with_silent_cluster().up().await;
    submit(&weir, "orders").await;
    let reader = token(&weir, "viewer", "read").await;
    let operator = token(&weir, "김", "operate").await;
    let worker = token(&weir, "host-1", "worker").await;

    weir.run(&["explain", "orders", "--token", &reader]).await;
    let denied = weir.refuse(&["advise", "orders", "--token", &reader]).await;
    assert!(denied.contains("needs the role `operate`"), "{denied}");
    let denied = weir.refuse(&["jobs", "--token", &worker]).await;
    assert!(denied.contains("needs the role `read`"), "{denied}");
    weir.run(&["advise", "orders", "--token", &operator]).await;

    let history = weir.json(&["history", "orders"]).await;
    let events = history["events"].as_array().expect("a list");
    assert_eq!(events[0]["asked_by"], "owner");
    let advised = events.iter().find(|it| it["reason"]["code"] == "advised");
    assert_eq!(advised.expect("it is recorded")["asked_by"], "김");
    assert!(weir.run(&["events"]).await.stdout.contains("(asked by 김)"));

    let stored = std::fs::read_to_string(weir.data_dir().join("tokens")).expect("the file");
    let log = weir.process("up").log();
    let is_logged = |words: [&str; 2]| {
        let mut lines = log.lines();
        lines.any(|line| line.contains("SetMode") && words.iter().all(|it| line.contains(it)))
    };
    assert!(is_logged(["allowed", "김"]) && is_logged(["denied", "viewer"]));
    for token in [reader, operator, worker] {
        assert!(!log.contains(&token) && !stored.contains(&token));
    }
}

#[tokio::test]
async fn a_revoked_token_loses_its_open_streams() {
    let weir = with_silent_cluster().up().await;
    submit(&weir, "orders").await;
    let reader = token(&weir, "viewer", "read").await;
    let mut follow = weir.command();
    follow.args(["events", "--follow", "--token", &reader]);
    let mut follower = Process::spawn(&mut follow, &weir.dir().join("follower.log"));
    eventually("it follows", async || follower.log().contains("orders")).await;

    weir.run(&["token", "revoke", "viewer"]).await;
    eventually("it ends", async || follower.exit_status()).await;
    assert!(follower.log().contains("revoked"), "{}", follower.log());
    let refusal = weir.refuse(&["jobs", "--token", &reader]).await;
    assert!(refusal.contains("the token is wrong"), "{refusal}");
}

#[tokio::test]
async fn every_port_asks_for_a_client_certificate() {
    let (ours, theirs) = (Certificates::issue(), Certificates::issue());
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| ours.path(name));
    let args = [
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--tls-client-ca",
        &ca,
    ];
    let builder = args.iter().fold(Weir::builder(), |it, arg| it.arg(*arg));
    let mut weir = builder.up().await;
    // A client that stalls in its handshake holds up no other.
    let _stalled = std::net::TcpStream::connect(weir.address()).expect("the port is open");

    let jobs = async |ca: &str, identity: Option<&Certificates>| {
        let files = identity.map(|it| [it.path("cert.pem"), it.path("key.pem")]);
        let mut args = vec!["jobs", "--tls-ca", ca];
        if let Some([cert, key]) = &files {
            args.extend(["--tls-cert", cert, "--tls-key", key]);
        }
        weir.try_run(&args).await
    };
    eventually("a client with a certificate is served", async || {
        jobs(&ca, Some(&ours)).await
    })
    .await;
    assert!(jobs(&ca, None).await.is_err());
    assert!(jobs(&ca, Some(&theirs)).await.is_err());
    assert!(jobs(&theirs.path("ca.pem"), Some(&ours)).await.is_err());
    weir.refuse(&["jobs", "--server", &weir.address()]).await;

    let log = weir.process("up").log();
    let (_, rest) = log.rsplit_once("https://").expect("it names its ports");
    let address = rest.split([',', '/', ' ']).next().expect("an address");
    let read = |file| std::fs::read(file).expect("the file is there");
    let health = async |identity: Option<Vec<u8>>| {
        let trusted = reqwest::Certificate::from_pem(&read(&ca))?;
        let mut client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([trusted]);
        if let Some(pem) = identity {
            client = client.identity(reqwest::Identity::from_pem(&pem)?);
        }
        let request = client.build()?.get(format!("https://{address}/healthz"));
        request.send().await?.text().await
    };
    let answer = health(Some([read(&cert), read(&key)].concat())).await;
    assert_eq!(answer.expect("it answers"), "ok\n");
    assert!(health(None).await.is_err());
}

#[tokio::test]
async fn the_api_does_not_listen_in_clear_beyond_loopback() {
    let folder = tempfile::tempdir().expect("a folder");
    let mut up = std::process::Command::new(weir_integration_tests::weir::binary());
    up.args(["up", "--grpc", "0.0.0.0:0", "--data-dir"]);
    let mut up = Process::spawn(up.arg(folder.path()), &folder.path().join("log"));
    let status = eventually("it ends", async || up.exit_status()).await;
    assert!(!status.success() && up.log().contains("in clear"));
}

#[tokio::test]
async fn a_worker_speaks_only_for_the_name_in_its_token_and_leaks_no_secret() {
    let mut weir = Weir::builder().up().await;
    let (pool, operator) = (
        token(&weir, "pool-*", "worker").await,
        token(&weir, "ann", "operate").await,
    );
    let worker = |name: &str, token: &str| {
        let mut worker = weir.command();
        worker.args(["worker", "--slots=1", "--name", name, "--token", token]);
        Process::spawn(&mut worker, &weir.dir().join(format!("{name}.log")))
    };
    for (name, token, refusal) in [
        ("other", &pool, "not for a worker"),
        ("ann", &operator, "`worker`"),
    ] {
        let mut refused = worker(name, token);
        eventually("it ends", async || refused.exit_status()).await;
        assert!(refused.log().contains(refusal), "{}", refused.log());
    }
    let _worker = worker("pool-1", &pool);

    let script = "echo cannot log in with $DB_PASSWORD, $2 or $URL >&2; exit 1";
    let job = serde_json::json!({ "name": "leaky", "vertices": [{
        "id": "a",
        "command": ["sh", "-c", script, "sh", "--api-key", "hunter2-b"],
        "env": { "DB_PASSWORD": "hunter2-a", "URL": "db://me:hunter2-c@localhost" },
    }]});
    let file = weir.dir().join("leaky.yaml");
    std::fs::write(&file, job.to_string()).expect("the folder is writable");
    let file = file.to_string_lossy();
    weir.run(&["submit", "--no-wait", &file, "--token", &operator])
        .await;
    weir.wait_for_state("leaky", "failed").await;
    let mut shown = weir.process("up").log();
    for args in [
        &["jobs"][..],
        &["events"],
        &["explain", "leaky"],
        &["history", "leaky"],
        &["config", "show", "leaky"],
    ] {
        shown += &weir.run(&[args, &["--output=json"]].concat()).await.stdout;
    }
    assert!(
        shown.contains("cannot log in with ******, ****** or"),
        "{shown}"
    );
    assert!(
        shown.contains(r#""asked_by":"ann""#) && !shown.contains("hunter2"),
        "{shown}"
    );
}
