//! Any bytes load or are refused, leave nothing behind, and what loads can be saved and loaded again.
#![cfg_attr(feature = "fuzz", no_main)]

use corten::{files, runtime};
use std::sync::LazyLock;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    runtime::set_memory_limit(64 << 20);
    TempDir::new().unwrap()
});

fn contents(archive: &files::Archive) -> Vec<(Vec<usize>, Vec<u8>)> {
    let each = |entry: &files::Entry| {
        (entry.tensor.shape().into(), entry.tensor.with_bytes(<[u8]>::to_vec).unwrap())
    };
    archive.arrays.iter().map(each).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (path, copy) = (FOLDER.path().join("input"), FOLDER.path().join("copy.npz"));
    std::fs::write(&path, bytes).unwrap();
    if let Ok(archive) = files::load(&path)
        && runtime::live_bytes() < 1 << 20
        && files::save(&copy, &archive).is_ok()
    {
        assert_eq!(contents(&archive), contents(&files::load(&copy).unwrap()));
    }
    assert_eq!(runtime::live_bytes(), 0);
});

#[cfg(not(feature = "fuzz"))]
fn main() {
    eprintln!("This was built without libFuzzer: run `make fuzz`.");
}
