//! Compiles kernels with NVRTC, and keeps the results on disk.

use crate::nvidia::nvrtc::Nvrtc;
use parking_lot::Mutex;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

const MOST_KEPT: usize = 4096;

static CACHE: Mutex<Option<PathBuf>> = Mutex::new(None);

/// The folder for compiled kernels. Without one, each process compiles its own.
pub fn set_kernel_cache(folder: Option<PathBuf>) {
    *CACHE.lock() = folder;
}

pub(crate) struct Compiler {
    nvrtc: Nvrtc,
    architecture: i32,
    /// Machine code loads on any driver of NVRTC's major release. A GPU that is newer than NVRTC needs PTX.
    is_native: bool,
}

impl Compiler {
    pub fn new(nvrtc: Nvrtc, capability: i32) -> Result<Compiler, String> {
        // Only the first of a family is sure to serve the others.
        let serves = |&each: &i32| each == capability || each < capability && each % 10 == 0;
        let nearest = nvrtc.architectures()?.into_iter().filter(serves).max();
        let architecture = nearest.ok_or_else(|| format!("NVRTC cannot compile for sm_{capability}"))?;
        Ok(Compiler { nvrtc, architecture, is_native: architecture / 10 == capability / 10 })
    }

    /// What the driver can load.
    pub fn image(&self, source: &str) -> Result<Vec<u8>, String> {
        let kind = if self.is_native { "sm" } else { "compute" };
        // Hopper's own instructions need a target that no later GPU runs.
        let own = if self.is_native && self.architecture == 90 { "a" } else { "" };
        let target = format!("--gpu-architecture={kind}_{}{own}", self.architecture);
        // Products and sums are fused only where written, as on the CPU.
        let options = [&target, "--std=c++17", "--device-as-default-execution-space", "--fmad=false"];
        let recipe = (source, options, self.nvrtc.version());
        let path = CACHE.lock().as_ref().map(|folder| folder.join(format!("{:016x}.kernel", digest(recipe))));
        if let Some(kept) = path.as_ref().and_then(|path| std::fs::read(path).ok())
            && let Some((image, &sum)) = kept.split_last_chunk()
            && digest((recipe, image)).to_le_bytes() == sum
        {
            return Ok(image.to_vec());
        }
        let image = self.nvrtc.compile(source, &options, self.is_native)?;
        // A cache that cannot be written only costs time.
        let _ = path.map(|path| keep(&path, &image, digest((recipe, &*image))));
        Ok(image)
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The file appears whole or not at all. Its checksum keeps a damaged one from the driver.
fn keep(path: &Path, image: &[u8], checksum: u64) -> std::io::Result<()> {
    let folder = path.parent().expect("the file is in the cache's folder");
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[image, &checksum.to_le_bytes()].concat())?;
    file.persist(path)?;
    prune(folder, MOST_KEPT)
}

/// Deletes all but the newest kernels. The folder may hold other files.
fn prune(folder: &Path, most: usize) -> std::io::Result<()> {
    let paths = std::fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let mut kernels: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|end| end == "kernel")).collect();
    let excess = kernels.len().saturating_sub(most);
    if excess > 0 {
        kernels.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
    }
    kernels[..excess].iter().try_for_each(std::fs::remove_file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, UNIX_EPOCH};

    #[test]
    fn pruning_deletes_only_the_oldest_kernels() {
        let (folder, names) =
            (tempfile::tempdir().unwrap(), ["notes.txt", "c.kernel", "a.kernel", "b.kernel"]);
        for (seconds, name) in (1000..).zip(names) {
            let file = std::fs::File::create(folder.path().join(name)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        prune(folder.path(), 2).unwrap();
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, true, true]);
    }
}
