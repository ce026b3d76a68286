//! NumPy's archives: a zip file of `.npy` files.

use super::{Archive, Entry, Refusal, npy};
use corten_cpu::memory::check_room;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Deflate cannot do better, so a larger claim is damage, or entries that overlap.
const MAX_EXPANSION: u128 = 1032;

/// Bytes after an array, which NumPy ignores.
const MAX_TRAILER: u64 = 1 << 20;

/// More than zip and Corten keep for an entry, apart from its elements.
const ENTRY_BYTES: u128 = 1024;

/// zip reserves memory for whatever a Zip64 end record claims, and aborts if it gets none. It seeks to a record
/// before it reads it, so the claim is checked there.
struct CheckedClaims {
    file: BufReader<File>,
    /// Kept, since zip answers a failure by looking for another record.
    refusal: Option<String>,
}

impl Read for CheckedClaims {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read(bytes)
    }
}

impl Seek for CheckedClaims {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = self.file.seek(target)?;
        if let Some(record @ [b'P', b'K', 6, 6, ..]) = self.file.fill_buf()?.first_chunk::<40>() {
            let field = |at: usize| u128::from(u64::from_le_bytes(std::array::from_fn(|i| record[at + i])));
            let (record_size, entries) = (field(4), field(32));
            if let Err(error) = check_room(record_size + entries * ENTRY_BYTES) {
                self.refusal = Some(format!("it claims {entries} entries: {error}"));
            }
        }
        self.refusal.clone().map_or(Ok(position), |refusal| Err(io::Error::other(refusal)))
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.file.stream_position()
    }
}

pub(super) fn read(file: File) -> Result<Vec<Entry>, Refusal> {
    let file_size = file.metadata()?.len();
    let mut archive = ZipArchive::new(CheckedClaims { file: BufReader::new(file), refusal: None })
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
    check_room(expanded)?;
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
