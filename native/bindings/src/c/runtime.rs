//! Settings and statistics of the whole process.

use super::errors::{Status, guard};
use crate::registry;
use corten::runtime;
use std::ffi::c_char;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn corten_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Limits the threads of each operation, the caller's included. The default is the number of cores.
#[unsafe(no_mangle)]
pub extern "C" fn corten_set_threads(count: i32) -> Status {
    guard(|| runtime::set_threads(count.into()))
}

/// Makes an allocation on the CPU fail if live bytes would pass the limit.
#[unsafe(no_mangle)]
pub extern "C" fn corten_set_memory_limit(bytes: usize) {
    runtime::set_memory_limit(bytes);
}

/// The number of arrays that have not been freed.
#[unsafe(no_mangle)]
pub extern "C" fn corten_live_arrays() -> usize {
    registry::live_count()
}

/// The bytes that arrays hold on the CPU.
#[unsafe(no_mangle)]
pub extern "C" fn corten_live_bytes() -> usize {
    runtime::live_bytes()
}

/// The number of GPUs that can be used.
#[unsafe(no_mangle)]
pub extern "C" fn corten_gpu_count() -> i32 {
    std::panic::catch_unwind(|| runtime::gpu_count().unwrap_or(0) as i32).unwrap_or(0)
}
