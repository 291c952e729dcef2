//! Judges a job by what its tasks recorded. All its tasks restart together.

use std::collections::BTreeMap;

use crate::workers::probe::{Entry, Step};

/// A job has the first of these, or both.
pub(super) const VERTICES: [&str; 2] = ["read", "write"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    LostRestart,
    DoubledAction,
    TwoAtOnce,
    /// In the `WEIR_ATTEMPT` that a task was given.
    WrongAttempt,
    /// In the budget that Weir says is used.
    WrongCount,
}

#[derive(Debug)]
pub struct Violation {
    pub kind: Kind,
    pub detail: String,
}

impl Violation {
    /// Whether it may only be that Weir has not yet caught up.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self.kind, Kind::LostRestart | Kind::WrongCount)
    }
}

pub fn failures(journal: &[Entry]) -> usize {
    journal.iter().filter(|it| it.step == Step::Failing).count()
}

pub fn rescales(journal: &[Entry]) -> usize {
    let starts = starts(journal).remove("read[0]").unwrap_or_default();
    let differ = |pair: &&[&Entry]| pair[0].parallelism != pair[1].parallelism;
    starts.windows(2).filter(differ).count()
}

fn starts(journal: &[Entry]) -> BTreeMap<&str, Vec<&Entry>> {
    let mut starts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in journal.iter().filter(|it| it.step == Step::Started) {
        starts.entry(entry.task.as_str()).or_default().push(entry);
    }
    starts
}

/// The latest start of each task, if all of them run.
pub fn running(journal: &[Entry], vertices: usize) -> Option<Vec<Entry>> {
    let starts = starts(journal);
    let size = starts.get("read[0]")?.last()?.parallelism;
    let subtasks = |vertex| (0..size).map(move |index| format!("{vertex}[{index}]"));
    let tasks: Vec<_> = VERTICES.iter().take(vertices).flat_map(subtasks).collect();
    let live = |task: &String| {
        let start = *starts.get(task.as_str())?.last()?;
        let mut own = journal.iter().filter(|it| it.task == *task);
        let last = own.next_back()?;
        (last.step == Step::Started && start.parallelism == size).then(|| start.clone())
    };
    tasks.iter().map(live).collect()
}

/// `counted` is the number of restarts that Weir has charged to the job, if it answers.
pub(super) fn check(
    journal: &[Entry],
    vertices: usize,
    counted: Option<usize>,
) -> Vec<(Kind, String)> {
    let mut found = Vec::new();
    for entry in journal.iter().filter(|it| it.step == Step::Overlapped) {
        let detail = format!("{} attempt {}", entry.task, entry.attempt);
        found.push((Kind::TwoAtOnce, detail));
    }
    let failed = journal.iter().filter(|it| it.step == Step::Failing);
    let failed: Vec<_> = failed.map(|it| it.attempt).collect();
    // A task records an overlap for each of its key groups.
    found.dedup();
    for (task, starts) in starts(journal) {
        for (before, after) in starts.iter().zip(&starts[1..]) {
            let detail = format!("{task} attempt {} after {}", after.attempt, before.attempt);
            // Only the first subtask is part of every size.
            let is_lasting = task.ends_with("[0]");
            let has_cause =
                failed.contains(&before.attempt) || before.parallelism != after.parallelism;
            if after.attempt == before.attempt || (is_lasting && !has_cause) {
                found.push((Kind::DoubledAction, detail));
            } else if after.attempt < before.attempt
                || (is_lasting && after.attempt > before.attempt + 1)
            {
                found.push((Kind::WrongAttempt, detail));
            }
        }
    }
    if running(journal, vertices).is_none() {
        found.push((Kind::LostRestart, "not all of its tasks run".to_owned()));
    }
    if counted != Some(failed.len()) {
        let detail = format!("{} failures, and Weir counts {counted:?}", failed.len());
        found.push((Kind::WrongCount, detail));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(steps: &[(Step, u64)], counted: usize) -> Vec<Kind> {
        let entry = |&(step, attempt): &(Step, u64)| Entry {
            step,
            at: Default::default(),
            task: "read[0]".to_owned(),
            attempt,
            pid: 0,
            worker: String::new(),
            parallelism: 1,
            key_groups: (0, 0),
            restore: Default::default(),
            completed: 0,
        };
        let journal: Vec<_> = steps.iter().map(entry).collect();
        let found = check(&journal, 1, Some(counted)).into_iter();
        found.map(|(kind, _)| kind).collect()
    }

    #[test]
    fn each_broken_promise_is_found() {
        use Step::{Failing, Overlapped, Started, Stopping};
        let failed = |rest: &[_]| [&[(Started, 1), (Failing, 1)], rest].concat();
        assert_eq!(kinds(&failed(&[(Started, 2)]), 1), []);
        assert_eq!(kinds(&failed(&[]), 1), [Kind::LostRestart]);
        assert_eq!(kinds(&failed(&[(Started, 2)]), 2), [Kind::WrongCount]);
        assert_eq!(kinds(&failed(&[(Started, 3)]), 1), [Kind::WrongAttempt]);
        assert_eq!(kinds(&failed(&[(Started, 1)]), 1), [Kind::DoubledAction]);
        let twice = failed(&[(Started, 2), (Stopping, 2), (Started, 3)]);
        assert_eq!(kinds(&twice, 1), [Kind::DoubledAction]);
        let side_by_side = failed(&[(Overlapped, 2), (Started, 2)]);
        assert_eq!(kinds(&side_by_side, 1), [Kind::TwoAtOnce]);
    }
}
