#![no_main]

use weir_core::config::{format_duration, parse_duration};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(duration) = parse_duration(text) {
        let written = format_duration(duration);
        assert_eq!(parse_duration(&written).ok(), Some(duration), "{written}");
    }
});
