//! Generates the messages and services without `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let mut files = fs::read_dir(format!("{ROOT}/weir/v1"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "proto"));
    files.sort();
    let descriptors = protox::compile(files, [ROOT])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(
        out.join("descriptors.bin"),
        prost::Message::encode_to_vec(&descriptors),
    )?;
    let mut config = tonic_prost_build::Config::new();
    config.btree_map(["."]).enable_type_names();
    // A record is passed on as it came, without a copy.
    config.bytes([".weir.v1.Record.state"]);
    config.extern_path(".google.protobuf.Struct", "crate::EncodedStruct");
    tonic_prost_build::configure().compile_fds_with_config(descriptors, config)?;
    Ok(())
}
