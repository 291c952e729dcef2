use std::collections::BTreeMap;
use std::process::Command;

use ::object_store::{ObjectStoreExt, parse_url_opts};
use weir_integration_tests::process::{Process, free_port};
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;
use weir_restart_coordinator::checkpoint_folder::newest;

#[tokio::test]
async fn the_newest_complete_checkpoint_is_found_in_s3() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(dir.path().join("data/bucket")).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut minio = Command::new(tools::get(&["minio"]));
    minio.current_dir(&dir).env("HOME", dir.path());
    minio.args(["server", "data", "--address", &address]);
    minio.envs([
        ("MINIO_ROOT_USER", "weir"),
        ("MINIO_ROOT_PASSWORD", "password"),
    ]);
    minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
    let _minio = Process::spawn(&mut minio, &dir.path().join("log"));
    let variables = |secret: &str| {
        let endpoint = format!("http://{address}");
        let pairs = [
            ("AWS_ENDPOINT_URL", &*endpoint),
            ("AWS_ACCESS_KEY_ID", "weir"),
            ("AWS_SECRET_ACCESS_KEY", secret),
            ("AWS_ALLOW_HTTP", "true"),
        ];
        BTreeMap::from(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())))
    };
    let options = variables("password")
        .into_iter()
        .map(|(name, value)| (name.to_lowercase(), value));
    let (store, _) = parse_url_opts(&"s3://bucket".parse().unwrap(), options).unwrap();
    for file in [
        "chk-9/_metadata",
        "chk-10/_metadata",
        "chk-11/state",
        "shared/state",
    ] {
        let path = format!("ck/run/{file}").into();
        eventually("MinIO takes a file", async || {
            store.put(&path, "x".into()).await
        })
        .await;
    }

    let found = newest("s3a://bucket/ck/run", variables("password"), false).await;
    assert_eq!(found.unwrap().unwrap(), "s3a://bucket/ck/run/chk-10");
    assert!(
        newest("s3a://bucket/ck/other", variables("password"), false)
            .await
            .is_err()
    );
    let refused = newest("s3a://bucket/ck/run", variables("wrong"), false).await;
    assert!(refused.unwrap_err().to_string().contains("403"));
}
