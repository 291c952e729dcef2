//! Takes Chart.js from the crate that carries it, so that none of that crate's code is linked.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    // `include_dir!` does not notice a new file by itself.
    println!("cargo::rerun-if-changed=web");
    let chart_js = Path::new(&env::var("OUT_DIR")?).join("chart.js");
    Ok(fs::write(chart_js, rustlavel_chart::plugin::CHART_JS)?)
}
