#![no_main]

use std::sync::LazyLock;

use weir_core::config::{Facts, WeirConfig};
use weir_core::job_file::JobFile;

static DEFAULTS: LazyLock<WeirConfig> =
    LazyLock::new(|| WeirConfig::new(None, &[], &[]).expect("the defaults are valid"));

libfuzzer_sys::fuzz_target!(|text: &str| {
    JobFile::is_job_file("job.yaml", text);
    let read = JobFile::parse("job.yaml", text)
        .and_then(|job| DEFAULTS.for_job(&"c".into(), &job.name, &job.config, Facts::default()));
    let _ = read.map(|it| it.entries()).map_err(|it| it.to_string());
});
