//! `kill -9` for Weir on either side of each call to Flink that an upgrade makes.

use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use weir_integration_tests::example::{ENRICH, ExampleJob};
use weir_integration_tests::flink::Flink;
use weir_integration_tests::wait::eventually;
use weir_integration_tests::weir::{Weir, parallelism, run_of};

use crate::{last_operation, live_runs};

/// Where the line to Flink goes dead: at the first request that has this text.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Line {
    Open,
    CutBefore(&'static str),
    /// Flink gets the request, and Weir does not get the answer.
    CutAfter(&'static str),
    Dead,
}

/// Passes requests on to Flink. Returns its address, and the switch.
async fn relay_to(flink: &Flink) -> (String, Arc<watch::Sender<Line>>) {
    let listener = TcpListener::bind("127.0.0.1:0")
        .await
        .expect("a port is free");
    let address = listener.local_addr().expect("it is bound").to_string();
    let (line, target) = (Arc::new(watch::Sender::new(Line::Open)), flink.url());
    let switch = line.clone();
    tokio::spawn(async move {
        while let Ok((weir, _)) = listener.accept().await {
            tokio::spawn(relay(weir, target.authority().to_owned(), line.clone()));
        }
    });
    (address, switch)
}

async fn relay(
    mut weir: TcpStream,
    flink: String,
    line: Arc<watch::Sender<Line>>,
) -> std::io::Result<()> {
    let mut flink = TcpStream::connect(flink).await?;
    flink.set_nodelay(true).and(weir.set_nodelay(true))?;
    let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut cut_at_answer = false;
    loop {
        let (bytes, to) = tokio::select! {
            read = weir.read(&mut request) => {
                let bytes = &request[..read?];
                let has = |text| String::from_utf8_lossy(bytes).contains(text);
                let state = *line.borrow();
                match state {
                    Line::CutBefore(text) if has(text) => drop(line.send_replace(Line::Dead)),
                    Line::CutAfter(text) if has(text) => cut_at_answer = true,
                    _ => {}
                }
                (bytes, &mut flink)
            }
            read = flink.read(&mut answer) => {
                if cut_at_answer {
                    line.send_replace(Line::Dead);
                }
                (&answer[..read?], &mut weir)
            }
        };
        if bytes.is_empty() || *line.borrow() == Line::Dead {
            return Ok(());
        }
        to.write_all(bytes).await?;
    }
}

#[tokio::test]
async fn killing_weir_at_each_step_of_an_upgrade_leaves_one_version_with_its_state() {
    use Line::{CutAfter, CutBefore};
    let flink = Flink::start().await;
    let (address, line) = relay_to(&flink).await;
    let weir = Weir::builder()
        .arg("--flink")
        .arg(format!("main={address}"))
        .quick();
    let mut weir = weir.set("job.autoscaler.enabled", "false").up().await;
    let job = ExampleJob::new("orders");
    let file = |weir: &Weir, version: usize, sound: bool| {
        let (interval, timeout) = if sound {
            ("1 s", "10 min")
        } else {
            ("1 h", "3 s")
        };
        let configuration = json!({
            "pipeline.global-job-parameters": format!("version:{version}"),
            "execution.checkpointing.interval": interval,
            "execution.checkpointing.min-pause": interval,
        });
        let config = json!({ "weir.upgrade.timeout": timeout });
        weir.job_file(&job, config, json!({ "configuration": configuration }))
    };
    weir.run(&["submit", "--wait", &file(&weir, 0, true)]).await;
    flink
        .wait_for_checkpoint(&run_of(&weir.wait_for_state("orders", "running").await))
        .await;
    weir.run(&["rescale", "orders", "enrich=2"]).await;
    weir.wait_for_state("orders", "running").await;

    let (stop, run, resize, cancel) = ("/stop HTTP", "/run HTTP", "PUT /jobs/", "PATCH /jobs/");
    let steps = [
        (
            true,
            vec![
                CutBefore(stop),
                CutAfter(stop),
                CutBefore("/jars/upload"),
                CutAfter(run),
                CutBefore(resize),
                CutAfter(resize),
            ],
        ),
        (true, vec![CutBefore(run)]),
        (
            false,
            vec![
                CutBefore(cancel),
                CutAfter(cancel),
                CutBefore(run),
                CutAfter(run),
            ],
        ),
    ];
    let mut running = 0;
    for (version, (sound, cuts)) in (1..).zip(steps) {
        let starts = job.starts().len();
        line.send_replace(cuts[0]);
        weir.run(&["submit", "--no-wait", &file(&weir, version, sound)])
            .await;
        for (index, cut) in cuts.iter().enumerate() {
            eventually(&format!("Weir has come to {cut:?}"), async || {
                *line.borrow() == Line::Dead
            })
            .await;
            weir.kill();
            assert!(live_runs(&flink).await.len() <= 1, "at {cut:?}");
            line.send_replace(cuts.get(index + 1).copied().unwrap_or(Line::Open));
            weir.start().await;
        }

        let outcome = if sound {
            "OUTCOME_SUCCEEDED"
        } else {
            "OUTCOME_FAILED"
        };
        let settled = weir.wait_for("orders", "has settled", |job| {
            last_operation(job)["outcome"] == outcome && job["state"] == "JOB_STATE_RUNNING"
        });
        let settled = settled.await;
        running = if sound { version } else { running };
        let run = run_of(&settled);
        assert_eq!(live_runs(&flink).await, [run.as_str()]);
        let config = flink.get(&format!("jobs/{run}/config")).await;
        assert_eq!(
            config["execution-config"]["user-config"]["version"],
            running.to_string()
        );
        assert_eq!(
            (parallelism(&settled, ENRICH), &settled["mode"]),
            (2, &json!("MODE_MANAGED"))
        );
        assert_eq!(
            settled["savepoints"].as_array().map(Vec::len),
            Some(version)
        );

        // The job fails by itself if its keyed state does not match its offsets.
        flink.wait_for_checkpoint(&run).await;
        let offsets = job.starts();
        assert!(
            offsets.is_sorted() && offsets.len() > starts && offsets[starts] > 0,
            "{offsets:?}"
        );
        let exceptions = flink.get(&format!("jobs/{run}/exceptions")).await;
        assert_eq!(exceptions["exceptionHistory"]["entries"], json!([]));
    }
}
