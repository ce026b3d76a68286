//! Any bytes load as an ONNX model or are refused, and leave nothing behind.
#![cfg_attr(feature = "fuzz", no_main)]

use corten::runtime;
use corten_onnx::{Model, Precision};
use std::sync::LazyLock;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    runtime::set_memory_limit(64 << 20);
    TempDir::new().unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = FOLDER.path().join("model.onnx");
    std::fs::write(&path, bytes).unwrap();
    let precision = [Precision::Stored, Precision::Int8, Precision::Q4][bytes.len() % 3];
    drop(Model::load(&path, true, precision, Vec::new()));
    assert_eq!(runtime::live_bytes(), 0);
});

#[cfg(not(feature = "fuzz"))]
fn main() {
    eprintln!("This was built without libFuzzer: run `make fuzz`.");
}
