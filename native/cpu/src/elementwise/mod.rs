//! Runs elementwise kernels over any layouts and dtypes, one cache-sized block at a time.

/// Returns the kernel of the first rule that lists `$dtype`. A rule is `loop [types] |operands| body`, where
/// the loop is one of the functions in [`loops`].
macro_rules! kernel {
    ($dtype:expr, $($loop:ident $types:tt |$($operand:ident),+| $body:expr),+ $(,)?) => {{
        $(kernel!(@rule $dtype, $loop, $types, ($($operand),+), $body);)+
    }};
    (@rule $dtype:expr, $loop:ident, [$($type:ty),+], $operands:tt, $body:expr) => {$(
        if $dtype == <$type as corten_base::Element>::DTYPE {
            return From::from(super::Kernel {
                run: |inputs, output| super::loops::$loop(inputs, output, kernel!(@closure $type, $operands, $body)),
                work: super::loops::cost::$loop.work,
                takes_number: const { super::loops::cost::$loop.takes_float && super::loops::is_real::<$type>() },
            });
        }
    )+};
    (@closure $type:ty, ($($operand:ident),+), $body:expr) => {
        #[inline(always)] |$($operand: $type),+| $body
    };
}

mod arithmetic;
mod binary;
mod bounds;
mod channels;
mod direct;
mod functions;
mod fused;
mod halves;
mod loops;
mod narrow;
pub(crate) mod optimizer;
mod slopes;
mod small;
mod tiles;
mod truths;
mod unary;

use crate::arrays::convert::convert;
use crate::arrays::copy::cast;
use crate::arrays::reader::{BLOCK, Reader};
use crate::memory::Buffer;
use crate::simd::stream::{self, STREAMED_BYTES};
use crate::{Output, View, threads};
use arithmetic::Arithmetic;
pub(crate) use binary::kernel as binary_kernel;
pub use bounds::{clip, make_finite};
pub(crate) use channels::{Standardizing, gain};
use corten_base::{BinaryOp, DType, Layout, Result, UnaryOp};
use direct::Direct;
pub use fused::Fused;
pub(crate) use fused::FusedReader;
pub use slopes::Activation;
use smallvec::SmallVec;
pub(crate) use unary::kernel as unary_kernel;

/// Runs over contiguous operands of one length, in their compute types.
type Loop = fn(&[&[u8]], &mut [u8]);

#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub run: Loop,
    /// The cost of one element, in the units of [`threads::GRAIN`].
    pub work: usize,
    /// Whether each operand after the first may be a single value, which stands for all.
    pub takes_number: bool,
}

impl Kernel {
    fn new(run: Loop, work: usize) -> Kernel {
        Kernel { run, work, takes_number: false }
    }
}

/// The loop of an operation that cannot fail, for a few contiguous values of a compute type.
#[inline(always)]
pub fn small_binary(op: BinaryOp, dtype: DType, len: usize) -> Option<Loop> {
    let is_safe = dtype.compute() == dtype && !binary::can_fail(op, dtype);
    let kernel = if is_safe { binary::kernel(op, dtype) } else { return None };
    (len.saturating_mul(kernel.work) < 2 * threads::GRAIN).then_some(kernel.run)
}

/// A kernel and the dtypes that it reads and writes.
pub(crate) struct Plan {
    kernel: Kernel,
    operands: [DType; 3],
    result: DType,
    arithmetic: Option<Arithmetic>,
}

impl Plan {
    /// For operands of one dtype.
    #[inline(always)]
    fn new(kernel: Kernel, operands: DType, result: DType) -> Plan {
        Plan { kernel, operands: [operands; 3], result, arithmetic: None }
    }

    #[inline]
    pub fn unary(op: UnaryOp, dtype: DType) -> Plan {
        if matches!(dtype, DType::F16 | DType::BF16)
            && let Some(kernel) = halves::unary(op, dtype)
        {
            return Plan::new(kernel, dtype, dtype);
        }
        let dtype = dtype.compute();
        Plan::new(unary::kernel(op, dtype), dtype, op.result_dtype(dtype))
    }

    #[inline(always)]
    pub fn binary(op: BinaryOp, dtype: DType, left: DType, right: View) -> Result<Plan> {
        if let Some(plan) = Plan::on_halves(op, dtype, left, right).or_else(|| Plan::on_narrow(op, dtype)) {
            return Ok(plan);
        }
        binary::check_right_operand(op, dtype.compute(), right)?;
        Ok(Plan::unchecked_binary(op, dtype))
    }

    #[inline(always)]
    fn unchecked_binary(op: BinaryOp, dtype: DType) -> Plan {
        let dtype = dtype.compute();
        Plan {
            arithmetic: Arithmetic::of(op, dtype),
            ..Plan::new(binary::kernel(op, dtype), dtype, op.result_dtype(dtype))
        }
    }

    pub fn select(dtype: DType) -> Plan {
        let kernel = Kernel::new(with_bits!(dtype, T => loops::select::<u8, T>), 1);
        Plan { operands: [DType::Bool, dtype, dtype], ..Plan::new(kernel, dtype, dtype) }
    }

    #[inline(always)]
    pub fn run(&self, inputs: &[View], output: &mut Output) -> Result<()> {
        let size = output.size();
        let mut blocks: [&[u8]; 3] = [&[]; 3];
        let mut direct = output.dtype == self.result;
        for ((block, input), &dtype) in blocks.iter_mut().zip(inputs).zip(&self.operands) {
            *block = input.contiguous_bytes().unwrap_or_default();
            direct &= input.dtype == dtype && block.len() == size * dtype.size();
        }
        if direct && self.work(size) < 2 * threads::GRAIN {
            (self.kernel.run)(&blocks, output.bytes);
            return Ok(());
        }
        self.run_large(inputs, output)
    }

    /// Of so many elements that need no converting. Narrow ones go more to a vector.
    #[inline(always)]
    fn work(&self, len: usize) -> usize {
        len.saturating_mul(self.kernel.work * self.operands[0].size().max(self.result.size()).min(4)) / 4
    }

    #[inline(never)]
    fn run_large(&self, inputs: &[View], output: &mut Output) -> Result<()> {
        // An operand that is repeated many times is converted once.
        let is_repeated = |x: &View| output.size() > small::MOST && x.layout.size() <= output.size() / 16;
        if let Some(at) =
            (0..inputs.len()).find(|&at| inputs[at].dtype != self.operands[at] && is_repeated(&inputs[at]))
        {
            let (mut room, dtype, layout) =
                (Buffer::default(), self.operands[at], Layout::row_major(inputs[at].shape()));
            let (bytes, mut inputs) =
                (room.resize(layout.size(), dtype.size())?, SmallVec::<[View; 3]>::from_slice(inputs));
            cast(inputs[at], &mut Output { bytes, dtype, shape: layout.shape() })?;
            inputs[at] = View { bytes, dtype, layout: &layout, derived: None };
            return self.run_large(&inputs, output);
        }
        let has_dtypes = output.dtype == self.result
            && inputs.iter().zip(self.operands).all(|(x, dtype)| x.dtype == dtype);
        if has_dtypes
            && output.bytes.len() < STREAMED_BYTES
            && let Some(direct) = Direct::new(self, inputs, output)
        {
            return direct.run(self, output);
        }
        if (1..=small::MOST).contains(&output.size()) {
            return small::run(self, inputs, output);
        }
        self.run_blocks(false, inputs, output)
    }

    /// The output's present values are the first operand, and `others` are the rest.
    pub fn run_in_place(&self, others: &[View], output: &mut Output) -> Result<()> {
        self.run_blocks(true, others, output)
    }

    fn run_blocks(&self, in_place: bool, inputs: &[View], output: &mut Output) -> Result<()> {
        let (size, dtype, first) = (output.size(), output.dtype, usize::from(in_place));
        let is_streamed = !in_place && dtype == self.result && output.bytes.len() >= STREAMED_BYTES;
        let inputs = inputs.iter().map(|input| input.untransposed()).collect::<Result<SmallVec<[_; 3]>>>()?;
        let layouts: SmallVec<[Layout; 3]> =
            inputs.iter().map(|input| input.view().layout.broadcast(output.shape)).collect();
        let converted = inputs.iter().zip(&self.operands[first..]).filter(|(x, to)| x.view().dtype != **to);
        let each = self.kernel.work + converted.count() + usize::from(dtype != self.result);
        let (shift, work) = (dtype.size().ilog2(), size.saturating_mul(each));
        let chunk_len = threads::items_per_task(size, each).next_multiple_of(BLOCK) << shift;
        threads::for_chunks(output.bytes, chunk_len, work, |start, mut chunk| {
            let views = inputs.iter().zip(&layouts).map(|(input, layout)| input.view().with(layout));
            let mut readers: SmallVec<[Reader; 3]> =
                views.zip(&self.operands[first..]).map(|(view, &to)| Reader::new(view, to)).collect();
            let (mut start, mut old, mut staged) = (start >> shift, Buffer::default(), Buffer::default());
            let fence = is_streamed.then(|| stream::Fence);
            while !chunk.is_empty() {
                let most = BLOCK.min(chunk.len() >> shift);
                let len = readers.iter_mut().fold(most, |len, reader| len.min(reader.natural_len(start)));
                let target;
                (target, chunk) = chunk.split_at_mut(len << shift);
                let mut blocks: [&[u8]; 3] = [&[]; 3];
                if let Some(arithmetic) = self.arithmetic.filter(|_| in_place && dtype == self.result) {
                    let count = if inputs[0].view().layout.size() == 1 { 1 } else { len };
                    arithmetic.in_place(target, readers[0].read_bytes(start, count)?);
                    start += len;
                    continue;
                }
                if in_place {
                    let copy = old.reserve(len * self.operands[0].size())?;
                    convert(dtype, target, self.operands[0], copy);
                    blocks[0] = copy;
                }
                for (block, reader) in blocks[first..].iter_mut().zip(&mut readers) {
                    *block = reader.read_bytes(start, len)?;
                }
                if dtype == self.result && !is_streamed {
                    (self.kernel.run)(&blocks, target);
                } else {
                    let results = staged.reserve(len * self.result.size())?;
                    (self.kernel.run)(&blocks, results);
                    if let Some(fence) = &fence {
                        stream::copy(
                            fence,
                            results,
                            target,
                            [blocks[0], if blocks[1].is_empty() { blocks[0] } else { blocks[1] }]
                                .map(|block| block.as_ptr_range().end),
                        );
                    } else {
                        convert(self.result, results, dtype, target);
                    }
                }
                start += len;
            }
            Ok(())
        })
    }
}
