//! Gives each job its own moment in a period, so that a fleet's routine work is not done all at once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use crate::id::JobId;
use crate::time::{Time, millis};

/// Whether the job's moment has come since `last`. It comes once in each `period`.
pub(crate) fn is_due(job: &JobId, period: Duration, last: Time, now: Time) -> bool {
    let period = millis(period).max(1);
    let offset = BuildHasherDefault::<DefaultHasher>::new().hash_one(job) % period as u64;
    let round = |time: Time| {
        time.as_millis()
            .saturating_add(offset as i64)
            .div_euclid(period)
    };
    round(now) != round(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_is_due_once_a_period_and_few_at_a_time() {
        let jobs: Vec<JobId> = (0..1000).map(|n| format!("main/{n}").into()).collect();
        let due_in = |minute: i64| {
            let [last, now] = [minute, minute + 1].map(|it| Time::from_secs(it * 60));
            let is_due = |job: &&JobId| is_due(job, Duration::from_mins(10), last, now);
            jobs.iter().filter(is_due).count()
        };
        let counts: Vec<_> = (3..13).map(due_in).collect();
        assert_eq!(counts.iter().sum::<usize>(), jobs.len());
        assert!(counts.iter().all(|&count| count < 150), "{counts:?}");
    }
}
