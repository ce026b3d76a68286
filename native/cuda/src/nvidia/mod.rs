//! NVIDIA's three libraries: the functions that Corten calls, and finding a copy that works.
//!
//! Only what CUDA 12 and 13 both have is declared. Statuses are plain numbers, since newer drivers add more.

pub mod cublas;
pub mod cuda;
pub mod nvrtc;

use libloading::Library;
use std::collections::HashSet;
use std::path::PathBuf;

const SEARCH_PATH: &str = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };

/// A pointer to one of the libraries' objects, which any thread may use.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub(crate) struct Handle(usize);

pub(crate) type Status = i32;

pub(crate) const SUCCESS: Status = 0;

pub(crate) trait Functions: Sized {
    /// As each system names the file, the newest release first.
    const FILES: &[&str];

    fn of(library: Library) -> Result<Self, libloading::Error>;
}

/// Declares a struct of a library's functions, which keeps it loaded.
macro_rules! functions {
    ($name:ident in $files:expr; $(fn $function:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct $name {
            $(pub $function: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: libloading::Library,
        }

        impl super::Functions for $name {
            const FILES: &[&str] = &$files;

            fn of(library: libloading::Library) -> Result<Self, libloading::Error> {
                Ok($name {
                    // SAFETY: each type is the one in NVIDIA's header.
                    $($function: *unsafe { library.get(concat!(stringify!($function), "\0")) }?,)*
                    _library: library,
                })
            }
        }
    };
}
use functions;

/// The first copy that passes the check: from each folder of the search path in turn, and then from wherever the
/// system looks. Otherwise, each copy that was refused, with the reason.
pub(crate) fn find<F: Functions>(check: impl Fn(&F) -> Result<(), String>) -> Result<F, Vec<String>> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os(SEARCH_PATH).unwrap_or_default()).collect();
    let mut seen = HashSet::new();
    let listed = folders
        .iter()
        .filter(|folder| folder.is_absolute())
        .flat_map(|folder| F::FILES.iter().map(|file| folder.join(file)))
        .filter(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)));
    let mut refused = Vec::new();
    for path in listed.chain(F::FILES.iter().map(PathBuf::from)) {
        // SAFETY: whoever sets the search path chooses what runs in this process anyway.
        let loaded = match unsafe { Library::new(&path) } {
            Err(_) if path.is_relative() => continue,
            library => library.and_then(F::of),
        };
        let cause =
            |error: libloading::Error| std::error::Error::source(&error).unwrap_or(&error).to_string();
        match loaded.map_err(cause).and_then(|functions| check(&functions).map(|()| functions)) {
            Ok(functions) => return Ok(functions),
            Err(reason) => refused.push(format!("{}: {reason}", path.display())),
        }
    }
    Err(refused)
}
