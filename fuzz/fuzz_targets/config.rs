#![no_main]

use weir_core::config::{ConfigFile, Facts, WeirConfig};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for name in ["config.yaml", "flink-conf.yaml"] {
        let read = ConfigFile::parse(name, text).and_then(|file| {
            file.keys();
            let config = WeirConfig::new(Some(&file), &[], &[])?;
            config.entries();
            config.cluster_default(Facts::default())
        });
        let _ = read.map(|it| it.entries()).map_err(|it| it.to_string());
    }
});
