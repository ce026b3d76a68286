//! The kernels that are loaded on a GPU.

use crate::Gpu;
use crate::nvidia::Handle;
use crate::nvidia::cuda::MOST_SHARED_BYTES;
use crate::signature::Signature;
use corten_base::Result;
use foldhash::HashMap;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::ffi::CString;

/// Each new fused chain is another kernel, so at this many all are unloaded.
const MOST_LOADED: usize = 1024;

/// Compilers recurse deeply, and the caller's stack may be Java's single MiB.
const COMPILER_STACK_BYTES: usize = 64 << 20;

struct Loaded {
    module: Handle,
    function: Handle,
}

#[derive(Default)]
pub(crate) struct Modules(RwLock<HashMap<Signature, Loaded>>);

impl Gpu {
    /// The kernel stays loaded while the guard lives.
    pub(crate) fn function(&self, signature: &Signature) -> Result<MappedRwLockReadGuard<'_, Handle>> {
        let found =
            RwLockReadGuard::try_map(self.modules.0.read(), |all| Some(&all.get(signature)?.function));
        found.map_err(drop).or_else(|()| self.add_function(signature))
    }

    #[cold]
    fn add_function(&self, signature: &Signature) -> Result<MappedRwLockReadGuard<'_, Handle>> {
        let loaded = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("corten-compiler".into());
            let started =
                thread.stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, || self.load(signature));
            let thread =
                started.map_err(|error| self.unavailable(format!("cannot start the compiler: {error}")))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        let mut all = self.modules.0.write();
        if all.contains_key(signature) {
            self.unload(loaded.module)?;
        } else {
            if all.len() >= MOST_LOADED {
                self.wait()?;
                all.drain().try_for_each(|(_, old)| self.unload(old.module))?;
            }
            all.insert(signature.clone(), loaded);
        }
        Ok(RwLockReadGuard::map(RwLockWriteGuard::downgrade(all), |all| &all[signature].function))
    }

    /// The driver compiles too, if it is given PTX.
    fn load(&self, signature: &Signature) -> Result<Loaded> {
        let image = self.compiler.image(&signature.source());
        let image = image
            .map_err(|reason| self.unavailable(format!("cannot compile {}: {reason}", signature.name)))?;
        let name = CString::new(signature.entry_point()).expect("names have no NUL");
        let (mut module, mut function) = Default::default();
        // SAFETY: the image is what NVRTC made.
        self.call(|_| unsafe { (self.cuda.cuModuleLoadData)(&mut module, image.as_ptr()) })?;
        // SAFETY: the module was just loaded, and the function is used only once it is found.
        let found = unsafe {
            self.call(|_| (self.cuda.cuModuleGetFunction)(&mut function, module, name.as_ptr())).and_then(
                |()| {
                    self.call(|_| {
                        (self.cuda.cuFuncSetAttribute)(
                            function,
                            MOST_SHARED_BYTES,
                            signature.shared_bytes as i32,
                        )
                    })
                },
            )
        };
        match found {
            Ok(()) => Ok(Loaded { module, function }),
            Err(error) => self.unload(module).and(Err(error)),
        }
    }

    fn unload(&self, module: Handle) -> Result<()> {
        // SAFETY: callers pass a module whose kernel is not running, and which no other thread can find.
        self.attempt(|_| unsafe { (self.cuda.cuModuleUnload)(module) })
    }
}
