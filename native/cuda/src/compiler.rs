//! Compiles kernels with NVRTC, and keeps the results on disk.

use cudarc::nvrtc::sys::{self, nvrtcResult};
use parking_lot::Mutex;
use std::ffi::CString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

static CACHE: Mutex<Option<PathBuf>> = Mutex::new(None);

/// The folder for compiled kernels. Without one, each process compiles its own.
pub fn set_kernel_cache(folder: Option<PathBuf>) {
    *CACHE.lock() = folder;
}

fn check(status: nvrtcResult) -> Result<(), String> {
    if status == nvrtcResult::NVRTC_SUCCESS {
        Ok(())
    } else {
        Err(format!("NVRTC reports error {}", status as u32))
    }
}

/// What the driver can load on a GPU of this compute capability.
pub(crate) fn image(source: &str, capability: i32) -> Result<Vec<u8>, String> {
    let (mut major, mut minor, mut count) = (0, 0, 0);
    // SAFETY: each call writes only its numbers, and the last as many as the one before it said.
    let known = unsafe {
        check(sys::nvrtcVersion(&mut major, &mut minor))?;
        check(sys::nvrtcGetNumSupportedArchs(&mut count))?;
        let mut known = vec![0; count as usize];
        check(sys::nvrtcGetSupportedArchs(known.as_mut_ptr()))?;
        known
    };
    // Only the first of a family is sure to serve the others.
    let nearest =
        known.into_iter().filter(|&each| each == capability || each < capability && each % 10 == 0).max();
    let nearest = nearest
        .ok_or_else(|| format!("NVRTC {major}.{minor} cannot serve sm_{capability}: use that of CUDA 12"))?;
    // Machine code loads on any driver of NVRTC's major release. A GPU that is newer than NVRTC needs PTX.
    let is_native = nearest / 10 == capability / 10;
    let target = format!("--gpu-architecture={}_{nearest}", if is_native { "sm" } else { "compute" });
    // Products and sums are fused only where written, as on the CPU.
    let options = [&target, "--std=c++17", "--device-as-default-execution-space", "--fmad=false"];
    let recipe = (source, options, major, minor);
    let path = CACHE.lock().as_ref().map(|folder| folder.join(format!("{:016x}.kernel", digest(recipe))));
    if let Some(kept) = path.as_ref().and_then(|path| std::fs::read(path).ok())
        && let Some((image, &sum)) = kept.split_last_chunk()
        && digest((recipe, image)).to_le_bytes() == sum
    {
        return Ok(image.to_vec());
    }
    let image = compile(source, &options, is_native)?;
    // A cache that cannot be written only costs time.
    let _ = path.map(|path| keep(&path, &image, digest((recipe, &*image))));
    Ok(image)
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
    prune(folder, crate::launch::MOST_KERNELS)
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

fn compile(source: &str, options: &[&str], is_native: bool) -> Result<Vec<u8>, String> {
    let text = |text: &str| CString::new(text).expect("sources and options have no NUL");
    let (source, options) = (text(source), options.iter().copied().map(text).collect::<Vec<_>>());
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let mut program = null_mut();
    // SAFETY: the strings outlive the program, and each output is as long as NVRTC says first.
    unsafe {
        check(sys::nvrtcCreateProgram(
            &mut program,
            source.as_ptr(),
            c"corten.cu".as_ptr(),
            0,
            null(),
            null(),
        ))?;
        let read = |size: unsafe fn(_, _) -> _, contents: unsafe fn(_, _) -> _| {
            let mut len = 0;
            check(size(program, &raw mut len))?;
            let mut bytes = vec![0u8; len];
            check(contents(program, bytes.as_mut_ptr().cast())).map(|()| bytes)
        };
        let image = match check(sys::nvrtcCompileProgram(program, options.len() as i32, options.as_ptr())) {
            Ok(()) if is_native => read(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN),
            Ok(()) => read(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX),
            Err(failure) => read(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog).and_then(|log| {
                Err(format!("{failure}: {}", String::from_utf8_lossy(&log).trim_end_matches('\0')))
            }),
        };
        sys::nvrtcDestroyProgram(&mut program);
        image
    }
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
