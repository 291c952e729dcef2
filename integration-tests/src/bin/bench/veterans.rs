//! A Weir that has managed its jobs for a month. Their histories and series are full, which is
//! when they cost the most.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, json};
use tempfile::TempDir;
use weir_chassis::clock;
use weir_chassis::ledger::Commit;
use weir_core::coordination::Job;
use weir_core::id::JobId;
use weir_integration_tests::mock::JobManager;
use weir_integration_tests::nats::Nats;
use weir_integration_tests::weir::{Weir, WeirBuilder};

use crate::company::{AllSeries, Company, POLLS_A_DAY};
use crate::shelves::{Shelves, tagged};

const DAYS: usize = 30;
/// Only this many jobs live through the month. The rest are copies of them.
const ORIGINALS: usize = 10;

pub(crate) struct Veterans {
    company: Company,
    series: AllSeries,
    folder: TempDir,
}

impl Veterans {
    pub(crate) fn raise() -> Result<Self> {
        let start = clock::now() - Duration::from_hours(24 * DAYS as u64);
        let (mut company, mut series) = (Company::new(ORIGINALS, start)?, AllSeries::new());
        for _ in 0..DAYS * POLLS_A_DAY {
            company.poll(|id, recorder| {
                recorder.take(series.entry(id.clone()).or_default());
                Ok(())
            })?;
        }
        Ok(Self {
            company,
            series,
            folder: tempfile::tempdir()?,
        })
    }

    /// Starts the clusters, and a `weir up` that finds their jobs on its disk. Jobs are numbered
    /// across the clusters.
    pub(crate) async fn deploy(
        &self,
        builder: WeirBuilder,
        clusters: u32,
        jobs_each: u32,
    ) -> Result<(Weir, Vec<JobManager>)> {
        let config = self.folder.path().join("config.json");
        let mut weir = builder
            .arg("--manage")
            .arg(format!("--config={}", config.display()))
            .down();
        let (nats, mut urls, mut managers) = (Nats::start().await, Map::new(), Vec::new());
        let mut shelves = Shelves::open(&nats, &weir.data_dir()).await?;
        let mut originals = self.company.members.iter().cycle();
        for cluster in 0..clusters {
            let name = cluster_name(cluster);
            let (mut jobs, mut records, mut plans, mut watches) =
                (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for (number, (original_id, original)) in
                (cluster * jobs_each..(cluster + 1) * jobs_each).zip(&mut originals)
            {
                let job = original.job.numbered(number);
                let id = JobId::new(&name.as_str().into(), &job.name);
                let record = self.company.fleet.job(original_id).context("it is known")?;
                let record = serde_json::to_string(record)?
                    .replace(original_id.as_str(), id.as_str())
                    .replace(&original.job.name, &job.name)
                    .replace(original.job.run.as_str(), job.run.as_str());
                let record: Job = serde_json::from_str(&record)?;
                records.push(Commit::new(&id, &tagged("flink", record), Vec::new())?);
                plans.push(Commit::new(&id, &original.plan, Vec::new())?);
                watches.push(Commit::new(&id, &original.watch, Vec::new())?);
                let series = &self.series[original_id];
                shelves
                    .series
                    .update(&id, Vec::new(), |chunks| chunks.clone_from(series))?;
                jobs.push(job);
            }
            shelves.coordinator.commit(records).await?;
            shelves.planner.commit(plans).await?;
            shelves.detector.commit(watches).await?;
            let manager = JobManager::start(jobs).await;
            urls.insert(format!("weir.clusters.{name}.url"), json!(manager.url()));
            managers.push(manager);
        }
        drop((shelves, nats));
        fs::write(&config, serde_json::to_string(&urls)?)?;
        // The first start fills the private NATS from the disk, which is not the usual start.
        weir.start().await;
        weir.stop().await;
        weir.start().await;
        Ok((weir, managers))
    }
}

pub(crate) fn cluster_name(number: u32) -> String {
    format!("cluster-{number:02}")
}
