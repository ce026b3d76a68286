//! Any bytes are refused as a GGUF file, or list arrays that can be read and multiplied, in bounded memory.
#![cfg_attr(feature = "fuzz", no_main)]

use corten::files::{Index, Listed, Rows};
use corten::ops::{Coded, Epilogue};
use corten::{Tensor, runtime};
use std::path::Path;
use std::sync::LazyLock;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    runtime::set_memory_limit(64 << 20);
    TempDir::new().unwrap()
});

fn multiply(array: &Listed, path: &Path) -> corten::Result<Tensor> {
    let len = array.shape.last().copied().unwrap_or(1);
    let count = array.shape.iter().product::<usize>().checked_div(len).unwrap_or(0).min(20);
    let panels =
        Rows { kind: &array.kind, offset: array.offset, len, first: 0, count, paired: 0 }.read(path)?;
    Coded { panels: &panels, rows: count, depth: len }
        .linear(&Tensor::from_fn(&[1, len], |at| at as f32)?, Epilogue::default())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = FOLDER.path().join("input.gguf");
    std::fs::write(&path, bytes).unwrap();
    if let Ok(index) = Index::of(&path) {
        index.arrays.iter().for_each(|array| drop(multiply(array, &path)));
        drop(corten_text::files_of_gguf(&index.settings));
        index.into_json();
    }
    assert_eq!(runtime::live_bytes(), 0);
});

#[cfg(not(feature = "fuzz"))]
fn main() {
    eprintln!("This was built without libFuzzer: run `make fuzz`.");
}
