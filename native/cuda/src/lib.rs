//! Access to the NVIDIA driver, loaded at run time so that one library serves machines with and without it.

use cudarc::driver::{CudaContext, sys};
use once_cell::sync::Lazy;

static DEVICE_COUNT: Lazy<Result<usize, String>> = Lazy::new(|| {
    // SAFETY: this only tries to load the driver's library. Any other cudarc call panics without it.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver is installed".into());
    }
    match CudaContext::device_count() {
        Ok(count) => Ok(count as usize),
        Err(error) => Err(format!("the NVIDIA driver failed to start: {error}")),
    }
});

/// The number of GPUs that the driver reports, or why it cannot be asked.
pub fn device_count() -> Result<usize, String> {
    DEVICE_COUNT.clone()
}
