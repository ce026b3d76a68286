//! Launching a kernel. Its arguments are packed as 64-bit words, and its entry point is written from their types, so
//! the compiler checks every call against the kernel's own signature.

use crate::chain::Formula;
use crate::driver::{Handle, unavailable};
use crate::{Array, Gpu, compiler};
use corten_base::{DType, Result};
use cudarc::driver::sys;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;

/// The most bytes of arguments that every GPU takes.
pub(crate) const ARGUMENT_BYTES: usize = 4096;

/// More blocks than this for each multiprocessor gain nothing, since kernels loop over their items.
const BLOCKS_PER_MULTIPROCESSOR: usize = 64;

macro_rules! sources {
    ($($family:ident: $file:literal,)*) => {
        /// A file of kernels.
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) enum Family {
            $($family,)*
        }

        const SOURCES: &[&str] = &[$(include_str!(concat!("../kernels/", $file)),)*];
    };
}

sources! {
    Attention: "attention.cu",
    Chains: "chains.cu",
    Events: "events.cu",
    Index: "index.cu",
    Layers: "layers.cu",
    Optimizer: "optimizer.cu",
    Order: "order.cu",
    Products: "products.cu",
    Random: "random.cu",
    Scan: "scan.cu",
    Windows: "windows.cu",
}

const PRELUDE: &str = concat!(
    include_str!("../kernels/types.cuh"),
    include_str!("../kernels/arrays.cuh"),
    include_str!("../kernels/teams.cuh"),
    include_str!("../kernels/operations.cuh"),
);

/// The threads that work on one item, as in teams.cuh.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Team {
    Thread = 1,
    Warp = 32,
    Block = 256,
}

/// An argument of a template.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Parameter {
    Name(&'static str),
    Fold(&'static str),
    Number(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Argument {
    Long,
    Double,
    Pointer(DType),
    /// With room for this many axes.
    Array(DType, u8),
    List(u16),
}

/// Everything that a kernel's source depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Signature {
    family: Family,
    name: &'static str,
    parameters: SmallVec<[Parameter; 3]>,
    arguments: SmallVec<[Argument; 16]>,
    formula: Option<Formula>,
}

/// The kernels that stay loaded, and those that stay on disk. Each new fused chain is another.
pub(crate) const MOST_KERNELS: usize = 4096;

struct Loaded {
    module: Handle<sys::CUmodule>,
    function: Handle<sys::CUfunction>,
}

#[derive(Default)]
pub(crate) struct Functions(RwLock<HashMap<Signature, Loaded>>);

impl Signature {
    fn source(&self) -> String {
        let parameter = |parameter: &Parameter| match parameter {
            Parameter::Name(name) => name.to_string(),
            Parameter::Fold(name) => format!("fold::{name}"),
            Parameter::Number(number) => number.to_string(),
        };
        let declare = |(at, argument): (usize, &Argument)| match argument {
            Argument::Long => format!("Long a{at}"),
            Argument::Double => format!("double a{at}"),
            Argument::Pointer(dtype) => format!("{dtype}* a{at}"),
            Argument::Array(dtype, axes) => format!("const __grid_constant__ Array<{dtype}, {axes}> a{at}"),
            Argument::List(capacity) => format!("const __grid_constant__ List<{capacity}> a{at}"),
        };
        let parameters = self.parameters.iter().map(parameter).collect::<Vec<_>>().join(", ");
        let parameters = if parameters.is_empty() { parameters } else { format!("<{parameters}>") };
        let declared = self.arguments.iter().enumerate().map(declare).collect::<Vec<_>>().join(", ");
        let passed = (0..self.arguments.len()).map(|at| format!("a{at}")).collect::<Vec<_>>().join(", ");
        let (name, family) = (self.name, SOURCES[self.family as usize]);
        let chain = self.formula.as_ref().map(Formula::source).unwrap_or_default();
        format!(
            "{PRELUDE}{chain}{family}\nextern \"C\" __global__ void __launch_bounds__(BLOCK) corten_{name}({declared}) {{\n    \
             {name}{parameters}({passed});\n}}\n"
        )
    }
}

/// A call under construction: template arguments first, then the function's, each in the kernel's order.
pub(crate) struct Launch {
    gpu: &'static Gpu,
    signature: Signature,
    words: SmallVec<[u64; 64]>,
}

impl Gpu {
    pub(crate) fn kernel(&'static self, family: Family, name: &'static str) -> Launch {
        let signature = Signature {
            family,
            name,
            parameters: SmallVec::new(),
            arguments: SmallVec::new(),
            formula: None,
        };
        Launch { gpu: self, signature, words: SmallVec::new() }
    }

    /// The kernel stays loaded while the guard lives.
    fn function(&self, signature: &Signature) -> Result<MappedRwLockReadGuard<'_, Loaded>> {
        if let Ok(loaded) = RwLockReadGuard::try_map(self.functions.0.read(), |all| all.get(signature)) {
            return Ok(loaded);
        }
        let image = compiler::image(&signature.source(), self.capability).map_err(|reason| {
            unavailable(self.ordinal, format!("cannot compile {}: {reason}", signature.name))
        })?;
        let name = CString::new(format!("corten_{}", signature.name)).expect("names have no NUL");
        let mut all = self.functions.0.write();
        if all.len() >= MOST_KERNELS {
            self.wait()?;
            for (_, old) in all.drain() {
                // SAFETY: no kernel is running, and the lock keeps any from being launched.
                self.call(|_| unsafe { sys::cuModuleUnload(old.module.0) })?;
            }
        }
        if !all.contains_key(signature) {
            let (mut module, mut function) = (null_mut(), null_mut());
            // SAFETY: the image is what NVRTC made.
            unsafe {
                self.call(|_| sys::cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
                self.call(|_| sys::cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
            }
            all.insert(signature.clone(), Loaded { module: Handle(module), function: Handle(function) });
        }
        Ok(RwLockReadGuard::map(RwLockWriteGuard::downgrade(all), |all| &all[signature]))
    }
}

/// Arrays of up to this many axes share a kernel.
fn room_for(count: usize) -> usize {
    count.max(1).next_multiple_of(4)
}

/// The most that an array of this rank adds to the arguments.
pub(crate) fn array_bytes(rank: usize) -> usize {
    8 * (3 + 2 * room_for(rank))
}

impl Launch {
    fn parameter(&mut self, parameter: Parameter) -> &mut Launch {
        self.signature.parameters.push(parameter);
        self
    }

    pub fn of_name(&mut self, name: &'static str) -> &mut Launch {
        self.parameter(Parameter::Name(name))
    }

    pub fn of_type(&mut self, dtype: DType) -> &mut Launch {
        self.of_name(dtype.name())
    }

    pub fn of_fold(&mut self, name: &'static str) -> &mut Launch {
        self.parameter(Parameter::Fold(name))
    }

    pub fn of_number(&mut self, number: usize) -> &mut Launch {
        self.parameter(Parameter::Number(number))
    }

    pub fn around(&mut self, formula: Formula) -> &mut Launch {
        self.signature.formula = Some(formula);
        self
    }

    fn push(&mut self, argument: Argument, words: impl IntoIterator<Item = u64>) -> &mut Launch {
        self.signature.arguments.push(argument);
        self.words.extend(words);
        self
    }

    pub fn sizes<const N: usize>(&mut self, sizes: [usize; N]) -> &mut Launch {
        sizes.into_iter().fold(self, |launch, size| launch.push(Argument::Long, [size as u64]))
    }

    pub fn reals<const N: usize>(&mut self, reals: [f64; N]) -> &mut Launch {
        reals.into_iter().fold(self, |launch, real| launch.push(Argument::Double, [real.to_bits()]))
    }

    pub fn list(&mut self, items: &[u64]) -> &mut Launch {
        let capacity = room_for(items.len());
        let padded = items.iter().copied().chain(std::iter::repeat(0)).take(capacity);
        self.push(Argument::List(capacity as u16), [items.len() as u64].into_iter().chain(padded))
    }

    /// Of a stored row-major array.
    pub fn pointer(&mut self, array: &Array) -> &mut Launch {
        assert!(array.buffer.is_some() && array.layout.is_contiguous());
        self.push(Argument::Pointer(array.dtype), [array.address()])
    }

    pub fn pointer_or_null(&mut self, array: Option<&Array>, dtype: DType) -> &mut Launch {
        match array {
            Some(array) => self.pointer(array),
            None => self.push(Argument::Pointer(dtype), [0]),
        }
    }

    pub fn array(&mut self, array: &Array) -> &mut Launch {
        let layout = array.layout.coalesced();
        let axes = room_for(layout.rank());
        let header = [array.address(), u64::from_ne_bytes(array.value), layout.rank() as u64];
        let shape = layout.shape().iter().rev().map(|&len| len as u64).chain(std::iter::repeat(0)).take(axes);
        let strides =
            layout.strides().iter().rev().map(|&stride| stride as u64).chain(std::iter::repeat(0)).take(axes);
        self.push(Argument::Array(array.dtype, axes as u8), header.into_iter().chain(shape).chain(strides))
    }

    pub fn arrays<'a>(&mut self, arrays: impl IntoIterator<Item = &'a Array>) -> &mut Launch {
        arrays.into_iter().fold(self, Launch::array)
    }

    /// Returns once the kernel is queued.
    pub fn run(&mut self, items: usize, team: Team) -> Result<()> {
        if items == 0 {
            return Ok(());
        }
        let (gpu, threads) = (self.gpu, items.saturating_mul(team as usize));
        let block = threads.min(Team::Block as usize).next_multiple_of(Team::Warp as usize);
        let grid = threads.div_ceil(block).min(gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
        let (loaded, mut bytes) = (gpu.function(&self.signature)?, size_of_val(&*self.words));
        let mut packed: [*mut c_void; 5] = [
            sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize as _,
            self.words.as_mut_ptr().cast(),
            sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize as _,
            (&raw mut bytes).cast(),
            sys::CU_LAUNCH_PARAM_END_AS_INT as usize as _,
        ];
        // SAFETY: the entry point was written for these words, which the driver copies before it returns.
        gpu.call(|stream| unsafe {
            sys::cuLaunchKernel(
                loaded.function.0,
                grid as u32,
                1,
                1,
                block as u32,
                1,
                1,
                0,
                stream,
                null_mut(),
                packed.as_mut_ptr(),
            )
        })
    }
}
