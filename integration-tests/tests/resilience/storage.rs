//! Disks that are damaged, full or newer, messages that cannot be read, and backups.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use weir_integration_tests::process::Process;
use weir_integration_tests::tools;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::Weir;

use crate::standbys::{has_restarted, with_job};
use crate::{job_file, submit, with_silent_cluster};

const COORDINATOR: &str = "restart-coordinator";

pub(crate) async fn names(weir: &Weir) -> Vec<String> {
    let listed = weir.json(&["jobs"]).await;
    let jobs = listed["jobs"].as_array().into_iter().flatten();
    jobs.filter_map(|job| Some(job["name"].as_str()?.to_owned()))
        .collect()
}

#[tokio::test]
async fn a_damaged_store_is_kept_aside_and_rebuilt_from_nats() {
    let mut weir = with_silent_cluster().serve().await;
    submit(&weir, "orders").await;
    let folder = weir.data_dir().join(COORDINATOR);
    for (round, file) in ["store/db", "store/conf"].into_iter().enumerate() {
        weir.process(COORDINATOR).kill();
        let damage = match file {
            "store/db" => vec![0x55; 1 << 20],
            _ => b"not sled's settings".to_vec(),
        };
        fs::write(folder.join(file), damage).expect("the file is writable");
        weir.start().await;
        assert_eq!(names(&weir).await, ["orders"]);
        let entries = fs::read_dir(&folder).expect("the folder is there");
        let is_aside = |entry: &fs::DirEntry| entry.path().to_string_lossy().contains("damaged");
        assert_eq!(entries.flatten().filter(is_aside).count(), round + 1);
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_on_disk_and_in_nats() {
    use prost::Message;
    let mut weir = with_silent_cluster().serve().await;
    weir.process(COORDINATOR).kill();
    let (url, log) = (weir.nats().url(), weir.dir().join("refusal.log"));
    let is_refused = async |saying: &str| {
        let mut serve = weir.command();
        serve.args(["serve", COORDINATOR, "--http=127.0.0.1:0", "--nats", &url]);
        let mut serve = Process::spawn(&mut serve, &log);
        let status = eventually("it ends", async || serve.exit_status()).await;
        assert!(!status.success() && serve.log().contains(saying));
    };
    let format = weir.data_dir().join(COORDINATOR).join("store/format");
    fs::write(&format, "99\n").expect("the file is writable");
    is_refused("store has format 99").await;

    fs::write(&format, "1\n").expect("the file is writable");
    let nats = async_nats::jetstream::new(async_nats::connect(&url).await.expect("NATS is up"));
    let records = nats.get_stream("weir_records").await.expect("the stream");
    let filter = format!("weir.records.{COORDINATOR}.>");
    let mut after = 0;
    let (subject, claim) = loop {
        let next = records
            .get_first_raw_message_by_subject(&filter, after + 1)
            .await;
        let next = next.expect("the owner's claim is among the records");
        let record = weir_proto::v1::Record::decode(next.payload).expect("a record");
        if record.job == "/owner" {
            break (next.subject, record);
        }
        after = next.sequence;
    };
    let newer = weir_proto::v1::Record {
        format: 99,
        ..claim
    };
    let sent = nats.publish(subject, newer.encode_to_vec().into());
    sent.await.expect("sent").await.expect("stored");
    is_refused("state in NATS has format 99").await;
}

#[tokio::test]
async fn a_full_disk_stops_decisions_says_so_and_is_got_over() {
    let mut weir = with_silent_cluster().serve().await;
    submit(&weir, "before").await;
    let pid = Pid::from_raw(weir.process(COORDINATOR).id() as i32);
    let limit_files_to = |current| {
        let maximum = rustix::process::getrlimit(Resource::Fsize).maximum;
        prlimit(pid, Resource::Fsize, Rlimit { current, maximum }).expect("it is our child");
    };
    limit_files_to(Some(100 << 10));
    // Records are compressed, so this must not repeat itself.
    let noise = (0..7500_u64).map(|it| format!("{:016x}", it.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let large = job_file(&weir, "large", &[&noise.collect::<String>()]);
    let mut submitting = weir.command();
    submitting.args(["submit", "--no-wait", &large]);
    let _submitting = Process::spawn(&mut submitting, &weir.dir().join("submit.log"));
    eventually("`jobs` tells of the disk", async || {
        let refused = weir.try_run(&["jobs"]).await;
        refused.is_err_and(|it| it.stderr.contains("no decisions are made until the disk"))
    })
    .await;

    limit_files_to(rustix::process::getrlimit(Resource::Fsize).current);
    assert_eq!(names(&weir).await, ["before"]);
    weir.run(&["submit", "--no-wait", &large]).await;
    assert_eq!(names(&weir).await, ["before", "large"]);
}

#[tokio::test]
async fn what_cannot_be_decoded_is_set_aside_and_counted_and_blocks_nothing() {
    let (mut weir, job) = with_job(1).await;
    let nats = async_nats::connect(format!("127.0.0.1:{}", weir.nats_ports[0])).await;
    let nats = async_nats::jetstream::new(nats.expect("NATS is up"));
    let record = format!("weir.records.{COORDINATOR}.a.b");
    for subject in ["weir.events.a.b.verdict", "weir.jobs.a.b", &record] {
        let sent = nats.publish(subject.to_owned(), [0xff; 9][..].into());
        sent.await.expect("sent").await.expect("stored");
    }
    let rejected = nats.get_stream("weir_rejected").await.expect("the stream");
    for subject in ["weir.events.a.b.verdict", &record] {
        let subject = format!("weir.rejected.{subject}");
        let is_kept = async || rejected.get_last_raw_message_by_subject(&subject).await;
        assert_eq!(eventually("it is kept", is_kept).await.payload.len(), 9);
    }
    let mut metrics = String::new();
    for instance in 0..2 {
        metrics += &(weir
            .node(&format!("{COORDINATOR}-{instance}"))
            .page("/metrics"))
        .await;
    }
    let is_count = |it: &str| it.starts_with("weir_undecodable_messages") && !it.ends_with(" 0");
    assert!(metrics.lines().any(is_count), "{metrics}");
    job[0].fail().await;
    has_restarted(&mut weir, &job, 1).await;
}

#[tokio::test]
async fn a_backup_brings_jobs_and_jars_to_an_empty_weir_and_takes_nothing_back() {
    let old = with_silent_cluster().up().await;
    submit(&old, "orders").await;
    submit(&old, "twice").await;
    let url = format!("http://127.0.0.1:{}", crate::free_port());
    old.run(&["clusters", "add", "added", &url]).await;
    let file = old.dir().join("backup").display().to_string();
    old.run(&["backup", &file]).await;
    let mode = fs::metadata(&file).expect("the file").permissions().mode();
    assert_eq!(mode & 0o077, 0);
    let reader = crate::access::token(&old, "viewer", "read").await;
    let denied = old.refuse(&["backup", &file, "--token", &reader]).await;
    assert!(denied.contains("`operate`"), "{denied}");
    old.run(&["advise", "orders"]).await;
    assert!(old.run(&["restore", &file]).await.stdout.contains(": 0;"));
    assert!(old.history("orders").await.contains(&"advised".to_owned()));

    let new = with_silent_cluster().up().await;
    submit(&new, "twice").await;
    let whole = fs::read(&file).expect("the file");
    let damaged = new.dir().join("damaged").display().to_string();
    let mut flipped = whole.clone();
    flipped[100] ^= 1;
    for bytes in [&whole[..whole.len() - 1], &flipped, b"name: job", b""] {
        fs::write(&damaged, bytes).expect("the folder is writable");
        let refusal = new.refuse(&["restore", &damaged]).await;
        assert!(refusal.contains("nothing was restored"), "{refusal}");
    }
    assert_eq!(names(&new).await, ["twice"]);

    let outcome = new.json(&["restore", &file]).await;
    assert_eq!(outcome["restored"][0], "idle/orders");
    assert_eq!(outcome["conflicting"], serde_json::json!(["idle/twice"]));
    assert!(new.run(&["clusters"]).await.stdout.contains("added"));
    assert_eq!(names(&new).await, ["orders", "twice"]);
    let jars = new.data_dir().join(COORDINATOR).join("jars");
    eventually("the coordinator has the jar", async || {
        let mut jars = fs::read_dir(&jars).into_iter().flatten().flatten();
        jars.any(|jar| fs::read(jar.path()).is_ok_and(|bytes| bytes == b"PK orders"))
    })
    .await;
    let outcome = new.json(&["restore", &file, "--replace"]).await;
    assert_eq!(outcome["restored"][0], "idle/twice");
}

/// `scripts/make-fixture` made them. None is made again: a new format adds a fixture.
#[tokio::test]
async fn the_data_folder_and_the_backup_of_each_format_are_opened() {
    for (format, is_restored) in [(1, false), (1, true), (2, false), (2, true)] {
        let fixture = format!("integration-tests/fixtures/format-{format}.tar.gz");
        let fixture = tools::root().join(fixture);
        let mut weir = with_silent_cluster().up().await;
        weir.kill();
        fs::rename(weir.data_dir(), weir.dir().join("unused")).expect("it has a folder");
        let mut tar = std::process::Command::new("tar");
        tar.arg("-xzf").arg(&fixture).current_dir(weir.dir());
        assert!(tar.status().expect("tar runs").success());
        if is_restored {
            fs::remove_dir_all(weir.data_dir()).expect("the fixture has the folder");
        }
        weir.start().await;
        if is_restored {
            let backup = weir.dir().join("backup");
            weir.run(&["restore", &backup.to_string_lossy()]).await;
        }
        assert_eq!(names(&weir).await, ["orders", "clicks"]);
        let clicks = weir.json(&["explain", "clicks"]).await;
        assert_eq!(clicks["job"]["restarts"]["attempts"], 1);
        assert!(
            weir.history("clicks")
                .await
                .contains(&"rescaled".to_owned())
        );
        let log = weir.process("up").log();
        assert!(!log.contains("aside") && !log.contains("damaged"), "{log}");
    }
}
