//! NumPy's archives: a zip file of `.npy` files.

use super::{Archive, Entry, Refusal, npy};
use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub(super) fn read(file: File) -> Result<Vec<Entry>, Refusal> {
    let mut archive = ZipArchive::new(BufReader::new(file))
        .map_err(|error| format!("the .npz file is damaged or truncated: {error}"))?;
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
            io::copy(&mut entry, &mut io::sink())?;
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
