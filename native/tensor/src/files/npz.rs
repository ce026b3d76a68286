//! NumPy's archives: a zip file of `.npy` files.

use super::{Archive, Entry, Refusal, npy};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Deflate cannot do better, so a larger claim is damage, or entries that overlap.
const MAX_EXPANSION: u128 = 1032;

/// Bytes after an array, which NumPy ignores.
const MAX_TRAILER: u64 = 1 << 20;

pub(super) fn read(file: File) -> Result<Vec<Entry>, Refusal> {
    let file_size = file.metadata()?.len();
    let mut archive = ZipArchive::new(BufReader::new(file))
        .map_err(|error| format!("the .npz file is damaged or truncated: {error}"))?;
    let mut expanded = 0;
    for index in 0..archive.len() {
        expanded += u128::from(archive.by_index_raw(index)?.size());
    }
    if expanded > MAX_EXPANSION * u128::from(file_size) {
        return Err(format!(
            "it would expand to {expanded} bytes, past the limit of {MAX_EXPANSION} times its size"
        )
        .into());
    }
    corten_cpu::memory::check_room(expanded)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let (name, size) = (entry.name()?.to_string(), entry.size());
        // Archiving tools add folders, and on macOS resource forks.
        if entry.is_dir() || name.starts_with("__MACOSX/") {
            continue;
        }
        let mut read = || -> Result<Entry, Refusal> {
            let array = npy::read(name.strip_suffix(".npy").unwrap_or(&name).into(), &mut entry, size)?;
            // The checksum is compared at the end of the entry.
            if io::copy(&mut (&mut entry).take(MAX_TRAILER + 1), &mut io::sink())? > MAX_TRAILER {
                return Err(format!("more than {MAX_TRAILER} bytes follow the array").into());
            }
            Ok(array)
        };
        arrays.push(read().map_err(|reason| format!("cannot read '{name}': {reason}"))?);
    }
    Ok(arrays)
}

pub(super) fn write(archive: &Archive, file: &mut BufWriter<&File>) -> Result<(), Refusal> {
    let mut zip = ZipWriter::new(file);
    for entry @ Entry { name, tensor, .. } in &archive.arrays {
        let is_large = tensor.size() * tensor.dtype().size() >= 1 << 31;
        zip.start_file(
            format!("{name}.npy"),
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(is_large),
        )?;
        npy::write(entry, &mut zip)?;
    }
    zip.finish()?;
    Ok(())
}
