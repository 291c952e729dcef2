#![no_main]

use jiff::tz::TimeZone;
use weir_simulator::export::{self, Options};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let options = Options {
        sum: true,
        counter: text.len() % 2 == 1,
        ..Options::default()
    };
    if let Ok((traffic, _)) = export::read(text, &options, &TimeZone::UTC) {
        let is_rate = |rate: &f64| rate.is_finite() && *rate >= 0.0;
        assert!(traffic.rates().iter().all(is_rate));
    }
});
