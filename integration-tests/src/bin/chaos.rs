//! `make chaos`. `docs/benchmarks.md` has the method.
//!
//! usage: chaos FAULTS SEED [unfenced] | chaos takeover

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use weir_integration_tests::chaos::job::Job;
use weir_integration_tests::chaos::{self, Options};
use weir_integration_tests::deployment::Deployment;
use weir_integration_tests::process::Signal;

const TAKEOVERS: u64 = 10;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let (faults, seed, fenced) = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["takeover"] => return takeovers().await,
        [faults, seed] => (faults.parse()?, seed.parse()?, true),
        [faults, seed, "unfenced"] => (faults.parse()?, seed.parse()?, false),
        _ => bail!("usage: chaos FAULTS SEED [unfenced] | chaos takeover"),
    };
    let options = Options {
        seed,
        faults,
        fenced,
    };
    let report = chaos::run(&options).await;
    println!("{report:#?}");
    match (report.violations.len(), fenced) {
        (0, false) => bail!("the checker found nothing, although fencing was out"),
        (found, _) => ensure!(found == 0 || !fenced, "{found} violations"),
    }
    Ok(())
}

/// Times from the end of the active coordinator to the restart of a task that fails right then.
async fn takeovers() -> Result<()> {
    let mut weir = Deployment::start(3).await;
    let job = Job::submit(&weir, "job").await;
    for (how, signal) in [("kill -9", Signal::KILL), ("TERM", Signal::TERM)] {
        let mut times = Vec::new();
        for round in 0..TAKEOVERS {
            let (active, _) = weir.active_and_standby("restart-coordinator").await;
            // Spreads the faults over the time between two renewals of the lease.
            tokio::time::sleep(Duration::from_millis(500 * round / TAKEOVERS)).await;
            let (starts, struck) = (job.starts(), Instant::now());
            weir.node(&active).signal(signal);
            job.fail_a_task(0);
            while job.starts() < starts + 2 {
                ensure!(struck.elapsed().as_secs() < 60, "nobody took over");
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            times.push(struck.elapsed());
            weir.node(&active).wipe();
            weir.ready().await;
        }
        times.sort();
        let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
        println!("{how}: median {median:.2?}, worst {worst:.2?} of {TAKEOVERS}");
    }
    Ok(())
}
