//! The commands that ask a server, each timed from the start of its process to its end.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use weir_integration_tests::process::free_port;
use weir_integration_tests::times::Times;
use weir_integration_tests::weir::Weir;

use crate::interfaces::{jar_of, job};
use crate::report::Column;

/// Each with its rounds. `JOB` is another job in each round, and `N` the round's number.
const READS: [(&str, usize); 16] = [
    ("jobs", 300),
    ("jobs --output json", 100),
    ("explain JOB", 300),
    ("history JOB", 300),
    ("events", 20),
    ("events JOB", 20),
    ("incidents", 20),
    ("workers", 20),
    ("clusters", 20),
    ("config show JOB", 20),
    ("dashboard", 20),
    ("manage JOB --dry-run", 20),
    ("what-if failover pairs-0", 20),
    ("backtest JOB", 3),
    ("backup BACKUP", 3),
    ("restore BACKUP", 1),
];
/// The commands of a group act on the same jobs, one after another.
const CHANGES: [&[&str]; 6] = [
    &[
        "advise JOB",
        "manage JOB --yes",
        "pause JOB",
        "unpause JOB",
        "config set JOB weir.autoscaler.lag-objective=5min",
        "rescale JOB 13",
    ],
    &[
        "adopt JOB FILE",
        "savepoint JOB",
        "suspend JOB",
        "resume JOB",
    ],
    &["restart JOB"],
    &["cancel JOB"],
    &["submit NEW_FILE --no-wait"],
    &[
        "clusters add extra-N URL",
        "clusters remove extra-N",
        "config reload",
        "token create reader-N --role read",
        "token list",
        "token revoke reader-N",
    ],
];
const CHANGE_ROUNDS: usize = 5;
const PAUSE: Duration = Duration::from_millis(30);

pub(crate) async fn time(weir: &Weir) -> Result<Column> {
    fs::write(weir.dir().join("job.jar"), jar_of(CHANGE_ROUNDS))?;
    let mut column = Column::new();
    // A restore has the services start again, so it comes last.
    for (group, commands) in CHANGES.into_iter().enumerate() {
        for command in commands {
            column.push(time_one(weir, command, group, CHANGE_ROUNDS).await);
        }
    }
    let changes = column.len();
    for (command, rounds) in READS {
        column.push(time_one(weir, command, 0, rounds).await);
    }
    column.rotate_left(changes);
    Ok(column)
}

async fn time_one(weir: &Weir, command: &str, group: usize, rounds: usize) -> (String, Times) {
    let path = |name: &str| weir.dir().join(name).display().to_string();
    let job_file = |name: &str| {
        let text = format!("name: {name}\nflink: {{cluster: cluster-00, jar: job.jar}}");
        fs::write(path("job.yaml"), text).expect("the folder is writable");
        path("job.yaml")
    };
    let run = async |round: usize| {
        let word = |word| match word {
            "JOB" => job(group, round),
            "FILE" => job_file(&job(group, round)),
            "NEW_FILE" => job_file(&format!("new-{round}")),
            "URL" => format!("http://127.0.0.1:{}", free_port()),
            "BACKUP" => path("backup"),
            word => word.replace('N', &round.to_string()),
        };
        let words: Vec<_> = command.split(' ').map(word).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        weir.try_run(&words).await.expect(command);
    };
    let shown = command
        .split(' ')
        .take_while(|word| !word.contains(['N', '=', '1']));
    let name = format!("`{}`", shown.collect::<Vec<_>>().join(" "));
    (name, Times::of(rounds, PAUSE, run).await)
}
