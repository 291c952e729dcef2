//! Disk and memory over a month of virtual time, with every commit going to sled and NATS.

use std::collections::VecDeque;

use anyhow::Result;
use weir_chassis::ledger::Commit;
use weir_chassis::{clock, events};
use weir_core::id::JobId;
use weir_integration_tests::nats::Nats;

use crate::company::{Company, News, POLLS_A_DAY};
use crate::report::{heading, mb, row};
use crate::shelves::{Shelves, tagged};
use crate::usage::{Usage, disk};

const JOBS: usize = 40;
const DAYS: usize = 30;
const DAYS_OF_EVENTS: usize = 7;

pub(crate) async fn run() -> Result<()> {
    let (nats, folder) = (Nats::start().await, tempfile::tempdir()?);
    let mut shelves = Shelves::open(&nats, folder.path()).await?;
    let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    let mut events = jetstream.get_stream("weir_events").await?;
    let (mut company, mut days_ends) = (Company::new(JOBS, clock::now())?, VecDeque::new());
    heading(
        "Day",
        &["Jobs known", "Weir's disk", "NATS's disk", "Memory of both"],
    );
    for day in 1..=DAYS {
        for poll in 0..POLLS_A_DAY {
            if let Some(member) = company.members.values_mut().nth(poll) {
                member.job.restart();
            }
            let news = company.poll(|id, recorder| {
                let series = &shelves.series;
                Ok(series.update(id, recorder.places(), |chunks| recorder.take(chunks))?)
            })?;
            commit(&mut shelves, &mut company, news).await?;
        }
        company.replace_newest();
        // NATS would drop them by their age, but its clock is the real one.
        days_ends.push_back(events.info().await?.state.last_sequence);
        if days_ends.len() > DAYS_OF_EVENTS {
            events
                .purge()
                .sequence(days_ends.pop_front().unwrap_or(0) + 1)
                .await?;
        }
        if day == 1 || day % 5 == 0 {
            let sizes = [
                disk(folder.path())?,
                disk(nats.folder())?,
                Usage::of(std::process::id())?.memory,
            ];
            let known = company.members.len().to_string();
            row(&day.to_string(), &[&[known], &sizes.map(mb)[..]].concat());
        }
    }
    Ok(())
}

async fn commit(shelves: &mut Shelves, company: &mut Company, news: News) -> Result<()> {
    let mut records = Vec::new();
    for (id, entries) in &news.changed {
        let Some(job) = company.fleet.job(id) else {
            records.push(Commit::forget(id));
            shelves.planner.commit(vec![Commit::forget(id)]).await?;
            shelves.detector.commit(vec![Commit::forget(id)]).await?;
            shelves.series.keep_only(company.members.keys())?;
            continue;
        };
        let outbox =
            (entries.iter()).map(|entry| shelves.bus.outgoing(&events::of_entry(id, entry), None));
        records.push(Commit::new(id, &tagged("flink", job), outbox.collect())?);
    }
    for (key, page, _) in company.fleet.desk_mut().take_changes() {
        match page {
            Some(page) => records.push(Commit::new(&key, &tagged("desk", page), Vec::new())?),
            None => records.push(Commit::forget(&key)),
        }
    }
    shelves.coordinator.commit(records).await?;
    let plan = |id: &JobId| Commit::new(id, &company.members[id].plan, Vec::new());
    let watch = |id: &JobId| Commit::new(id, &company.members[id].watch, Vec::new());
    shelves
        .planner
        .commit(news.planned.iter().map(plan).collect::<Result<_>>()?)
        .await?;
    shelves
        .detector
        .commit(news.watched.iter().map(watch).collect::<Result<_>>()?)
        .await
}
