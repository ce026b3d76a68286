//! Launching a kernel, with its arguments packed as 64-bit words.

use crate::chain::Formula;
use crate::nvidia::cuda::packed_arguments;
use crate::signature::{Argument, Family, Parameter, Signature};
use crate::{Array, Gpu};
use corten_base::{DType, Result};
use smallvec::SmallVec;

/// The most bytes of arguments that every GPU takes.
pub(crate) const ARGUMENT_BYTES: usize = 4096;

/// More blocks than this for each multiprocessor gain nothing, since kernels loop over their items.
const BLOCKS_PER_MULTIPROCESSOR: usize = 64;

/// Indices take 32 bits while every size is below this, which leaves room for kernels to round up and to add.
const HUGE: usize = 1 << 29;

/// The threads that work on one item, as in teams.cuh.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Team {
    Thread = 1,
    Warp = 32,
    Block = 256,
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
            shared_bytes: 0,
            is_huge: false,
        };
        Launch { gpu: self, signature, words: SmallVec::new() }
    }
}

/// Arrays of up to this many axes share a kernel.
fn room_for(count: usize) -> usize {
    count.max(1).next_multiple_of(4)
}

/// The most that an array of this rank adds to the arguments.
pub(crate) fn array_bytes(rank: usize) -> usize {
    8 * (3 + 3 * room_for(rank))
}

impl Launch {
    fn parameter(&mut self, parameter: Parameter) -> &mut Launch {
        self.signature.parameters.push(parameter);
        self
    }

    pub fn of_name(&mut self, name: &'static str) -> &mut Launch {
        self.parameter(Parameter::Name(name))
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

    pub fn sharing(&mut self, bytes: usize) -> &mut Launch {
        self.signature.shared_bytes = bytes as u32;
        self
    }

    fn push(&mut self, argument: Argument, words: impl IntoIterator<Item = u64>) -> &mut Launch {
        self.signature.arguments.push(argument);
        self.words.extend(words);
        self
    }

    /// Tells of a size that the kernel's indices reach, if its arguments do not.
    pub fn reaching(&mut self, size: usize) -> &mut Launch {
        self.signature.is_huge |= size >= HUGE;
        self
    }

    pub fn sizes<const N: usize>(&mut self, sizes: [usize; N]) -> &mut Launch {
        sizes
            .into_iter()
            .fold(self, |launch, size| launch.reaching(size).push(Argument::Index, [size as u64]))
    }

    /// Bits that are no index.
    pub fn words<const N: usize>(&mut self, words: [u64; N]) -> &mut Launch {
        words.into_iter().fold(self, |launch, word| launch.push(Argument::Word, [word]))
    }

    /// In the type that a dtype is computed in.
    pub fn reals<const N: usize>(&mut self, dtype: DType, reals: [f64; N]) -> &mut Launch {
        reals.into_iter().fold(self, |launch, real| match dtype {
            DType::F64 => launch.push(Argument::Real(dtype), [real.to_bits()]),
            _ => launch.push(Argument::Real(DType::F32), [(real as f32).to_bits().into()]),
        })
    }

    /// Of sizes or strides.
    pub fn list(&mut self, items: &[isize]) -> &mut Launch {
        let capacity = room_for(items.len());
        let padded = items.iter().map(|&item| item as u64).chain(std::iter::repeat(0)).take(capacity);
        self.reaching(items.iter().map(|item| item.unsigned_abs()).max().unwrap_or(0));
        self.push(Argument::List(capacity as u16), [items.len() as u64].into_iter().chain(padded))
    }

    /// Of a stored row-major array.
    pub fn pointer(&mut self, array: &Array) -> &mut Launch {
        assert!(array.buffer.is_some() && array.layout.is_contiguous());
        self.reaching(array.size()).push(Argument::Pointer(array.dtype), [array.address()])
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
        let inverses = shape.clone().map(|len| if len > 1 { u64::MAX / len + 1 } else { 0 });
        let words = header.into_iter().chain(shape).chain(strides).chain(inverses);
        self.reaching(array.reach()).push(Argument::Array(array.dtype, axes as u8), words)
    }

    pub fn arrays<'a>(&mut self, arrays: impl IntoIterator<Item = &'a Array>) -> &mut Launch {
        arrays.into_iter().fold(self, Launch::array)
    }

    /// The operands of a chain. If any has strides all pass theirs, so that a chain has only two kernels.
    pub fn operands<'a>(&mut self, arrays: impl Iterator<Item = &'a Array> + Clone) -> &mut Launch {
        if !arrays.clone().all(Array::is_dense) {
            return self.arrays(arrays);
        }
        arrays.fold(self, |launch, array| {
            let words = [array.address(), u64::from_ne_bytes(array.value)];
            launch.reaching(array.size()).push(Argument::Dense(array.dtype), words)
        })
    }

    /// Returns once the kernel is queued.
    pub fn run(&mut self, items: usize, team: Team) -> Result<()> {
        if items == 0 {
            return Ok(());
        }
        let (gpu, threads) = (self.gpu, items.saturating_mul(team as usize));
        let block = threads.min(Team::Block as usize).next_multiple_of(Team::Warp as usize);
        let grid = threads.div_ceil(block).min(gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
        self.reaching(threads);
        let (function, bytes) = (gpu.function(&self.signature)?, size_of_val(&*self.words));
        let (arguments, [grid, block]) = (packed_arguments(&self.words, &bytes), [grid as u32, block as u32]);
        // SAFETY: the entry point was written for these words, which the driver copies before it returns.
        gpu.call(|stream| unsafe {
            (gpu.cuda.cuLaunchKernel)(
                *function,
                grid,
                1,
                1,
                block,
                1,
                1,
                self.signature.shared_bytes,
                stream,
                std::ptr::null_mut(),
                &arguments,
            )
        })
    }
}
