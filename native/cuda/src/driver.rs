//! Finding GPUs, and opening each on first use.

use crate::blas::Blas;
use crate::launch::Functions;
use crate::memory::Memory;
use corten_base::{Device, Error, Result};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use once_cell::sync::{Lazy, OnceCell};
use parking_lot::Mutex;
use std::ptr::null_mut;

/// As the driver numbers CUDA 12.0.
const OLDEST_DRIVER: i32 = 12_000;
const OLDEST_CAPABILITY: i32 = 70;

static GPUS: Lazy<Result<Vec<OnceCell<Gpu>>, String>> = Lazy::new(|| {
    // SAFETY: this only tries to load the driver's library. Any other cudarc call panics without it.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver is installed".into());
    }
    let (mut version, mut count) = (0, 0);
    // SAFETY: each call only writes the number that it is given.
    let statuses =
        unsafe { [sys::cuInit(0), sys::cuDriverGetVersion(&mut version), sys::cuDeviceGetCount(&mut count)] };
    match statuses.into_iter().find(|&status| status != CUresult::CUDA_SUCCESS) {
        Some(CUresult::CUDA_ERROR_NO_DEVICE) => Err("the NVIDIA driver finds no GPU".into()),
        Some(status) => Err(format!("the NVIDIA driver failed to start: {}", describe(status))),
        None if version < OLDEST_DRIVER => Err("the NVIDIA driver is older than CUDA 12: update it".into()),
        None => Ok((0..count).map(|_| OnceCell::new()).collect()),
    }
});

/// The number of GPUs that the driver reports, or why it cannot be asked.
pub fn device_count() -> Result<usize, String> {
    GPUS.as_ref().map(Vec::len).map_err(String::clone)
}

/// A library of a later major release than the driver loads, but its code does not run.
fn check_libraries() -> Result<(), String> {
    use cudarc::{cublaslt::sys as blas, nvrtc::sys as nvrtc};
    let mut driver = 0;
    // SAFETY: each library is called only if it loads, and writes only the numbers that it is given.
    let releases = unsafe {
        sys::cuDriverGetVersion(&mut driver);
        let of_nvrtc = nvrtc::is_culib_present().then(|| {
            let (mut major, mut minor) = (0, 0);
            nvrtc::nvrtcVersion(&mut major, &mut minor);
            major
        });
        [of_nvrtc, blas::is_culib_present().then(|| (blas::cublasLtGetVersion() / 10_000) as i32)]
    };
    for ((name, package), release) in
        [("NVRTC", "nvidia-cuda-nvrtc-cu12"), ("cuBLASLt", "nvidia-cublas-cu12")].iter().zip(releases)
    {
        let fault = match release {
            Some(release) if (OLDEST_DRIVER / 1000..=driver / 1000).contains(&release) => continue,
            Some(release) => {
                format!("is of CUDA {release}, which does not work with a driver for CUDA {}", driver / 1000)
            }
            None => "is not on the library path".into(),
        };
        return Err(format!("{name} {fault}: install the CUDA toolkit, or pip's {package}"));
    }
    Ok(())
}

/// The driver's name for a status. A newer driver may give one that cudarc's enum lacks.
fn describe(status: CUresult) -> String {
    let mut name = std::ptr::null();
    // SAFETY: on success the driver points `name` at a static C string.
    unsafe {
        match sys::cuGetErrorName(status, &mut name) {
            CUresult::CUDA_SUCCESS => std::ffi::CStr::from_ptr(name).to_string_lossy().into_owned(),
            _ => format!("error {}", status as u32),
        }
    }
}

/// A handle of NVIDIA's libraries, which any thread may use.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(pub T);

// SAFETY: the driver and cuBLASLt are thread-safe.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}

/// An open GPU, which lasts as long as the process.
pub struct Gpu {
    pub(crate) ordinal: usize,
    context: Handle<sys::CUcontext>,
    pub(crate) stream: Handle<sys::CUstream>,
    /// 80 for sm_80.
    pub(crate) capability: i32,
    pub(crate) multiprocessors: usize,
    pub(crate) memory: Memory,
    pub(crate) functions: Functions,
    pub(crate) blas: Mutex<Option<Blas>>,
}

pub(crate) fn check(ordinal: usize, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(unavailable(ordinal, format!("the NVIDIA driver reports {}", describe(status)))),
    }
}

pub(crate) fn unavailable(ordinal: usize, reason: impl Into<String>) -> Error {
    Error::Device { device: Device::Gpu(ordinal), reason: reason.into() }
}

impl Gpu {
    /// Fails with the reason why this GPU cannot be used.
    pub fn get(ordinal: usize) -> Result<&'static Gpu> {
        let all = GPUS.as_ref().map_err(|reason| unavailable(ordinal, reason))?;
        let missing = || unavailable(ordinal, format!("the NVIDIA driver reports {} GPUs", all.len()));
        all.get(ordinal).ok_or_else(missing)?.get_or_try_init(|| Gpu::open(ordinal))
    }

    /// Those that have been used. This does not load the driver.
    pub fn opened() -> impl Iterator<Item = &'static Gpu> {
        Lazy::get(&GPUS).into_iter().flatten().flatten().filter_map(OnceCell::get)
    }

    fn open(ordinal: usize) -> Result<Gpu> {
        check_libraries().map_err(|reason| unavailable(ordinal, reason))?;
        let (mut device, mut context, mut stream) = (0, null_mut(), null_mut());
        // SAFETY: this only writes the number that it is given.
        check(ordinal, unsafe { sys::cuDeviceGet(&mut device, ordinal as i32) })?;
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: as above.
            check(ordinal, unsafe { sys::cuDeviceGetAttribute(&mut value, which, device) }).map(|()| value)
        };
        let capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if capability < OLDEST_CAPABILITY {
            return Err(unavailable(
                ordinal,
                format!("it is sm_{capability}, and sm_{OLDEST_CAPABILITY} is the oldest that works"),
            ));
        }
        if attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Err(unavailable(ordinal, "its driver has no stream-ordered memory pools"));
        }
        // SAFETY: the handles are written before they are used, and never destroyed.
        unsafe {
            check(ordinal, sys::cuDevicePrimaryCtxRetain(&mut context, device))?;
            check(ordinal, sys::cuCtxSetCurrent(context))?;
            check(
                ordinal,
                sys::cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32),
            )?;
        }
        Ok(Gpu {
            ordinal,
            context: Handle(context),
            stream: Handle(stream),
            capability,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            memory: Memory::new(ordinal, device)?,
            functions: Functions::default(),
            blas: Mutex::new(None),
        })
    }

    pub fn device(&self) -> Device {
        Device::Gpu(self.ordinal)
    }

    pub(crate) fn context(&self) -> sys::CUcontext {
        self.context.0
    }

    /// Makes this the thread's GPU. Other libraries may have changed that since the last call.
    pub(crate) fn enter(&self) -> Result<()> {
        // SAFETY: the context is never destroyed.
        check(self.ordinal, unsafe { sys::cuCtxSetCurrent(self.context.0) })
    }

    /// Calls the driver on this GPU, with its stream.
    pub(crate) fn call(&self, call: impl FnOnce(sys::CUstream) -> CUresult) -> Result<()> {
        self.enter()?;
        check(self.ordinal, call(self.stream.0))
    }

    /// Returns once all work so far is done.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        self.call(|stream| unsafe { sys::cuStreamSynchronize(stream) })
    }

    /// Makes this GPU's later work wait for the other's work so far. The host does not wait.
    pub(crate) fn follow(&self, other: &Gpu) -> Result<()> {
        let mut event = null_mut();
        // SAFETY: the event is used only after it is made, and the driver keeps it until the wait is over.
        unsafe {
            other.call(|_| {
                sys::cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)
            })?;
            let outcome = other
                .call(|stream| sys::cuEventRecord(event, stream))
                .and_then(|()| self.call(|stream| sys::cuStreamWaitEvent(stream, event, 0)));
            sys::cuEventDestroy_v2(event);
            outcome
        }
    }
}
