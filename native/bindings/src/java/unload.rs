//! Frees the engine's memory and threads once its class loader is gone.
//!
//! The code stays mapped, since threads that outlive the loader still hold destructors from it. So the next loader to
//! take this file gets the same statics, and must find them as new.

use crate::registry;
use corten::runtime::{self, Gpu, Isa};
use corten::{Result, profile, random};
use jni::JavaVM;
use jni::objects::GlobalRef;
use parking_lot::Mutex;
use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::{mem, panic};

/// `Runnable`s that refer to none of the loader's classes.
pub(super) static LAST_TASKS: Mutex<Vec<GlobalRef>> = Mutex::new(Vec::new());

/// Linux's linker is told so in `corten-library`, and macOS never unmaps a library that has thread-local variables.
pub(super) fn stay_mapped() {
    #[cfg(windows)]
    {
        const PIN: u32 = 1;
        const FROM_ADDRESS: u32 = 4;
        unsafe extern "system" {
            fn GetModuleHandleExW(flags: u32, address: *const c_void, module: &mut usize) -> i32;
        }
        // SAFETY: the address is only looked up.
        unsafe { GetModuleHandleExW(PIN | FROM_ADDRESS, (&raw const LAST_TASKS).cast(), &mut 0) };
    }
}

#[unsafe(no_mangle)]
extern "system" fn JNI_OnUnload(vm: JavaVM, _: *mut c_void) {
    let _ = panic::catch_unwind(reset);
    let Ok(mut env) = vm.get_env() else { return };
    for task in mem::take(&mut *LAST_TASKS.lock()) {
        if env.call_method(&task, "run", "()V", &[]).is_err() {
            let _ = env.exception_clear();
        }
    }
}

fn reset() -> Result<()> {
    registry::close_all();
    // This also ends the helpers.
    runtime::set_threads(corten_cpu::threads::cores() as i64)?;
    Isa::force(Isa::supported()[0].name())?;
    runtime::allow_tf32(false);
    random::set_seed(RandomState::new().hash_one(0));
    profile::start();
    profile::stop();
    runtime::set_memory_limit(usize::MAX);
    runtime::release_cache();
    runtime::reset_peak();
    corten_cpu::memory::release_freed_heap();
    Gpu::opened().try_for_each(|gpu| {
        gpu.set_limit(usize::MAX);
        gpu.reset_peak();
        gpu.release_cache()
    })
}
