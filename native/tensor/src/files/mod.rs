//! Files of named arrays: `.npy`, `.npz` and safetensors, and the weights of GGUF.

mod blocks;
mod gguf;
mod index;
mod npy;
mod npz;
mod safetensors;

use crate::Tensor;
use corten_base::{Error, ensure, invalid};
pub use index::{Index, Listed, Rows};
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

/// One array of a file.
pub struct Entry {
    pub name: String,
    pub tensor: Tensor,
    /// Whether these are NumPy's strings: 32-bit code points along an added last axis, padded with zeros.
    pub is_text: bool,
}

/// The contents of a file.
#[derive(Default)]
pub struct Archive {
    /// In the order of the file. The one array of a `.npy` file has an empty name.
    pub arrays: Vec<Entry>,
    /// Only safetensors files have any.
    pub metadata: BTreeMap<String, String>,
}

/// Why a file was refused. [`load`] and [`save`] add its path.
type Refusal = Box<dyn std::error::Error>;

fn at(path: &Path) -> impl Fn(Refusal) -> Error {
    |reason| Error::File { path: path.into(), reason: reason.to_string() }
}

/// Reads a file of any of the formats, whatever its name, into memory of its own.
pub fn load(path: &Path) -> Result<Archive, Error> {
    let read = || {
        let (mut file, mut start) = (File::open(path)?, Vec::new());
        Read::take(&file, 9).read_to_end(&mut start)?;
        file.rewind()?;
        let size = file.metadata()?.len();
        let arrays = match start[..] {
            _ if start.starts_with(npy::MAGIC) => vec![npy::read(String::new(), &mut file, size)?],
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => npz::read(file)?,
            [0x80, 2..=5, .., last] if last != b'{' => {
                return Err("this is a Python pickle, which Corten does not run".into());
            }
            _ => return safetensors::read(&mut file),
        };
        Ok(Archive { arrays, ..Archive::default() })
    };
    read().map_err(at(path))
}

type Writer = fn(&Archive, &mut BufWriter<&File>) -> Result<(), Refusal>;

/// Writes the format that the extension names. The file is replaced only once the new one is complete.
pub fn save(path: &Path, archive: &Archive) -> Result<(), Error> {
    const OP: &str = "save";
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let write: Writer = match &*extension {
        "safetensors" => safetensors::write,
        "npz" => npz::write,
        "npy" => |archive, file| npy::write(&archive.arrays[0], file),
        _ => return Err(invalid!(OP, "{} must end in .npy, .npz or .safetensors", path.display())),
    };
    let count = archive.arrays.len();
    ensure!(extension != "npy" || count == 1, OP, "a .npy file holds one array, not {count}");
    ensure!(
        extension == "safetensors" || archive.metadata.is_empty(),
        OP,
        "a .{extension} file cannot hold metadata"
    );
    let mut names = HashSet::new();
    for Entry { name, .. } in &archive.arrays {
        ensure!(names.insert(name), OP, "two arrays are named '{name}'");
    }
    replace(path, |file| write(archive, file)).map_err(at(path))
}

fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let path = behind_links(std::path::absolute(path)?)?;
    let folder = path.parent().unwrap_or(&path);
    let old = fs::metadata(&path).ok();
    if let Some(old) = &old {
        if !old.is_file() {
            return Err("it is a folder or a device, not a file".into());
        }
        // Renaming would pass over a file's protection.
        if File::options()
            .write(true)
            .open(&path)
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        {
            return Err("it is read-only".into());
        }
    }
    // Made as any other file would be, where tempfile's default is for its owner only.
    let create = |name: &Path| File::options().write(true).create_new(true).open(name);
    let temporary = tempfile::Builder::new().prefix(".corten-").make_in(folder, create)?;
    if let Some(old) = old {
        // Only some users may give a file away.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(temporary.as_file(), None, Some(old.gid()));
            let _ = fchown(temporary.as_file(), Some(old.uid()), None);
        }
        temporary.as_file().set_permissions(old.permissions())?;
    }
    let mut writer = BufWriter::new(temporary.as_file());
    write(&mut writer)?;
    writer.flush()?;
    drop(writer);
    temporary.as_file().sync_all()?;
    temporary.persist(&path)?;
    // Windows cannot open a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// A link stays a link, also one to a file that is yet to be.
fn behind_links(mut path: PathBuf) -> Result<PathBuf, Refusal> {
    const MAX_LINKS: usize = 40;
    for _ in 0..=MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err("its links form a loop".into())
}

fn check_size(size: u64, needed: u128) -> Result<(), Refusal> {
    if u128::from(size) < needed {
        Err(format!("the file is truncated: it has {size} bytes and needs {needed}").into())
    } else {
        Ok(())
    }
}
