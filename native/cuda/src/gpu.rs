//! Finding GPUs, opening each on first use, and calling the driver on one.

use crate::blas::Blas;
use crate::compiler::Compiler;
use crate::memory::Memory;
use crate::modules::Modules;
use crate::nvidia::cublas::CublasLt;
use crate::nvidia::cuda::{self, Cuda, DeviceAttribute::*};
use crate::nvidia::nvrtc::Nvrtc;
use crate::nvidia::{self, Functions, Handle, SUCCESS, Status};
use corten_base::{Device, Error, Result};
use once_cell::sync::{Lazy, OnceCell};
use parking_lot::Mutex;

const OLDEST_RELEASE: i32 = 12;
const OLDEST_CAPABILITY: i32 = 70;

/// What the libraries of CUDA 13 need.
const OLDEST_CAPABILITY_SINCE_13: i32 = 75;

struct Driver {
    cuda: Cuda,
    gpus: Vec<OnceCell<Gpu>>,
}

static DRIVER: Lazy<Result<Driver, String>> = Lazy::new(|| {
    // SAFETY: this takes no pointers.
    let start = |cuda: &Cuda| match unsafe { (cuda.cuInit)(0) } {
        SUCCESS if cuda.release() < OLDEST_RELEASE => Err("it is older than CUDA 12, so update it".into()),
        SUCCESS => Ok(()),
        cuda::STUB_LIBRARY => Err("it is a stub for the linker".into()),
        cuda::NO_DEVICE => Err("it finds no GPU".into()),
        status => Err(format!("it failed to start with {}", cuda.describe(status))),
    };
    let cuda = nvidia::find(start).map_err(|refused| match refused.is_empty() {
        true => "no NVIDIA driver is installed".to_string(),
        false => format!("no NVIDIA driver works ({})", refused.join("; ")),
    })?;
    let mut count = 0;
    // SAFETY: this only writes the number.
    unsafe { (cuda.cuDeviceGetCount)(&mut count) };
    Ok(Driver { cuda, gpus: (0..count).map(|_| OnceCell::new()).collect() })
});

/// The number of GPUs that the driver reports, or why it cannot be asked.
pub fn device_count() -> Result<usize, String> {
    DRIVER.as_ref().map(|driver| driver.gpus.len()).map_err(String::clone)
}

/// An open GPU, which lasts as long as the process.
pub struct Gpu {
    pub(crate) cuda: &'static Cuda,
    pub(crate) cublas: CublasLt,
    pub(crate) compiler: Compiler,
    ordinal: usize,
    pub(crate) context: Handle,
    pub(crate) stream: Handle,
    /// 80 for sm_80.
    pub(crate) capability: i32,
    pub(crate) multiprocessors: usize,
    pub(crate) memory: Memory,
    pub(crate) modules: Modules,
    pub(crate) blas: Mutex<Blas>,
    /// The error that ended this GPU's work.
    fatal: OnceCell<Status>,
}

/// A library that suits both the driver and the GPU. One of a later release than the driver loads, but does not run.
fn toolkit_library<F: Functions>(
    [name, package]: [&str; 2],
    release_of: impl Fn(&F) -> i32,
    (driver, capability): (i32, i32),
) -> Result<F, String> {
    let check = |library: &F| match release_of(library) {
        release if !(OLDEST_RELEASE..=driver).contains(&release) => {
            Err(format!("it is of CUDA {release}, which does not work with a driver for CUDA {driver}"))
        }
        release @ 13.. if capability < OLDEST_CAPABILITY_SINCE_13 => {
            Err(format!("it is of CUDA {release}, which does not serve sm_{capability}"))
        }
        _ => Ok(()),
    };
    nvidia::find(check).map_err(|refused| {
        let fault = match refused.is_empty() {
            true => format!("{name} is not on the library path"),
            false => format!("no {name} works ({})", refused.join("; ")),
        };
        format!("{fault}: install the CUDA toolkit, or pip's {package}")
    })
}

impl Gpu {
    /// Fails with the reason why this GPU cannot be used.
    pub fn get(ordinal: usize) -> Result<&'static Gpu> {
        let open = || {
            let Driver { cuda, gpus } = DRIVER.as_ref()?;
            let missing = || format!("the NVIDIA driver reports {} GPUs", gpus.len());
            gpus.get(ordinal).ok_or_else(missing)?.get_or_try_init(|| Gpu::open(cuda, ordinal))
        };
        open().map_err(|reason| Error::Device { device: Device::Gpu(ordinal), reason })
    }

    /// Those that have been used. This does not load the driver.
    pub fn opened() -> impl Iterator<Item = &'static Gpu> {
        Lazy::get(&DRIVER).into_iter().flatten().flat_map(|driver| &driver.gpus).filter_map(OnceCell::get)
    }

    fn open(cuda: &'static Cuda, ordinal: usize) -> Result<Gpu, String> {
        let reported = |status| format!("the NVIDIA driver reports {}", cuda.describe(status));
        let check = |status| if status == SUCCESS { Ok(()) } else { Err(reported(status)) };
        let (mut device, mut context, mut stream) = Default::default();
        // SAFETY: this only writes the number.
        check(unsafe { (cuda.cuDeviceGet)(&mut device, ordinal as i32) })?;
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: as above.
            check(unsafe { (cuda.cuDeviceGetAttribute)(&mut value, which, device) }).map(|()| value)
        };
        let capability = 10 * attribute(MajorCapability)? + attribute(MinorCapability)?;
        if capability < OLDEST_CAPABILITY {
            return Err(format!(
                "it is sm_{capability}, and sm_{OLDEST_CAPABILITY} is the oldest that works"
            ));
        }
        if attribute(HasMemoryPools)? == 0 {
            return Err("its driver has no stream-ordered memory pools".into());
        }
        let served = (cuda.release(), capability);
        let nvrtc =
            toolkit_library(["NVRTC", "nvidia-cuda-nvrtc-cu12"], |own: &Nvrtc| own.version()[0], served)?;
        // SAFETY: this takes no pointers.
        let release_of = |own: &CublasLt| (unsafe { (own.cublasLtGetVersion)() } / 10_000) as i32;
        let cublas = toolkit_library(["cuBLASLt", "nvidia-cublas-cu12"], release_of, served)?;
        // SAFETY: the handles are written before they are used, and never destroyed.
        unsafe {
            check((cuda.cuDevicePrimaryCtxRetain)(&mut context, device))?;
            check((cuda.cuCtxSetCurrent)(context))?;
            check((cuda.cuStreamCreate)(&mut stream, cuda::NON_BLOCKING_STREAM))?;
        }
        Ok(Gpu {
            cuda,
            cublas,
            compiler: Compiler::new(nvrtc, capability)?,
            ordinal,
            context,
            stream,
            capability,
            multiprocessors: attribute(Multiprocessors)? as usize,
            memory: Memory::new(cuda, device).map_err(reported)?,
            modules: Modules::default(),
            blas: Mutex::default(),
            fatal: OnceCell::new(),
        })
    }

    pub fn device(&self) -> Device {
        Device::Gpu(self.ordinal)
    }

    /// Such as 80 for compute capability 8.0.
    pub fn capability(&self) -> i32 {
        self.capability
    }

    pub(crate) fn unavailable(&self, reason: String) -> Error {
        Error::Device { device: self.device(), reason }
    }

    /// Calls the driver on this GPU, with its stream. Other libraries may have changed the thread's GPU meanwhile.
    pub(crate) fn attempt(&self, call: impl FnOnce(Handle) -> Status) -> Result<()> {
        // SAFETY: the context is never destroyed.
        let entered = unsafe { (self.cuda.cuCtxSetCurrent)(self.context) };
        match if entered == SUCCESS { call(self.stream) } else { entered } {
            SUCCESS => Ok(()),
            status => Err(self.failure(status)),
        }
    }

    /// As [`Gpu::attempt`], but once more if memory was short: the driver cannot take that from the pool itself.
    pub(crate) fn call(&self, mut call: impl FnMut(Handle) -> Status) -> Result<()> {
        match self.attempt(&mut call) {
            Err(Error::OutOfMemory { .. }) => self.release_cache().and_then(|()| self.attempt(call)),
            outcome => outcome,
        }
    }

    #[cold]
    fn failure(&self, status: Status) -> Error {
        let fatal =
            if cuda::is_sticky(status) { Some(self.fatal.get_or_init(|| status)) } else { self.fatal.get() };
        match fatal {
            Some(&first) => self.unavailable(format!(
                "its work failed with {}, from which the driver cannot recover: the process must restart",
                self.cuda.describe(first)
            )),
            None if status == cuda::OUT_OF_MEMORY => self.out_of_memory(0, "the memory is full"),
            None => self.unavailable(format!("the NVIDIA driver reports {}", self.cuda.describe(status))),
        }
    }

    /// Returns once all work so far is done.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        self.attempt(|stream| unsafe { (self.cuda.cuStreamSynchronize)(stream) })
    }

    /// Makes this GPU's later work wait for the other's work so far. The host does not wait.
    pub(crate) fn follow(&self, other: &Gpu) -> Result<()> {
        let (cuda, mut event) = (self.cuda, Handle::default());
        // SAFETY: the event is used only after it is made, and the driver keeps it until the wait is over.
        unsafe {
            other.call(|_| (cuda.cuEventCreate)(&mut event, cuda::UNTIMED_EVENT))?;
            let outcome = other
                .call(|stream| (cuda.cuEventRecord)(event, stream))
                .and_then(|()| self.call(|stream| (cuda.cuStreamWaitEvent)(stream, event, 0)));
            (cuda.cuEventDestroy_v2)(event);
            outcome
        }
    }
}
