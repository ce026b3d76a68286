//! Files of named arrays.

mod safetensors;

use crate::Tensor;
use corten_base::Error;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

/// The contents of a file.
#[derive(Default)]
pub struct Archive {
    /// In the order of the file.
    pub arrays: Vec<(String, Tensor)>,
    pub metadata: BTreeMap<String, String>,
}

/// Why a file was refused. [`load`] adds its path.
type Refusal = Box<dyn std::error::Error>;

/// Reads a safetensors file into memory of its own, so that changing the file afterwards is harmless.
pub fn load(path: &Path) -> Result<Archive, Error> {
    let read = || safetensors::read(&mut File::open(path)?);
    read().map_err(|reason| Error::File { path: path.into(), reason: reason.to_string() })
}
