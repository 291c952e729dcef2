//! The example job of `examples/flink-job`, and the files that steer it.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

/// One job's arguments and control folder, across all its runs.
///
/// Its vertices are [`SOURCE`], [`ENRICH`] and [`SINK`]. It fails by itself if its keyed state and
/// its offsets disagree.
pub struct ExampleJob {
    name: String,
    args: Vec<String>,
    control: TempDir,
}

pub const SOURCE: &str = "Source: orders";
pub const ENRICH: &str = "enrich";
pub const SINK: &str = "Sink: archive";

impl ExampleJob {
    /// By default 100 records a second arrive in 8 partitions, and each costs 1 ms.
    pub fn new(name: &str) -> Self {
        let control = tempfile::tempdir().expect("a control folder can be made");
        let folder = control.path().display().to_string();
        let job = Self {
            name: name.to_owned(),
            args: Vec::new(),
            control,
        };
        job.with("name", name).with("control", folder)
    }

    /// Adds an argument of `Options.java`, such as `rate`, `cost`, `source-cost` or `partitions`.
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.args.extend([format!("--{key}"), value.to_string()]);
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn args(&self) -> &[String] {
        &self.args
    }

    /// Changes the records a second, from now on.
    pub fn set_rate(&self, rate: u32) {
        self.write("rate", &rate.to_string());
    }

    /// Makes the job fail once, as soon as it runs.
    pub fn crash(&self) {
        self.write("crash", "");
    }

    /// Makes one subtask of [`ENRICH`] hang until it is restarted.
    pub fn hang(&self) {
        self.write("hang", "");
    }

    /// Makes the job fail at every start, until [`Self::stop_crashing`].
    pub fn keep_crashing(&self) {
        self.write("keep-crashing", "");
    }

    pub fn stop_crashing(&self) {
        fs::remove_file(self.file("keep-crashing")).expect("the job was crashing");
    }

    /// The offset in partition 0 at each start, restart or rescale so far. It is 0 for a start
    /// without state, and for one from a checkpoint taken before the first record.
    pub fn starts(&self) -> Vec<u64> {
        self.field_of_starts(2)
    }

    /// The Unix time of each of those, in milliseconds.
    pub fn start_times(&self) -> Vec<u64> {
        self.field_of_starts(0)
    }

    fn field_of_starts(&self, field: usize) -> Vec<u64> {
        let lines = fs::read_to_string(self.file("starts")).unwrap_or_default();
        let value = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            ref fields @ [_time, "0", _offset] => fields[field].parse().ok(),
            _ => None,
        };
        lines.lines().filter_map(value).collect()
    }

    /// A file of `Control.java`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.control.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.file(name), text).expect("the control folder is writable");
    }
}
