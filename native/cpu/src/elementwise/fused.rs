//! Runs a chain of elementwise kernels block by block, so that its intermediates never leave the L1 cache.

use super::tiles::{self, Step, Steps};
use super::{Kernel, Plan, truths};
use crate::arrays::convert::convert;
use crate::arrays::reader::{BLOCK, Reader};
use crate::memory::{Buffer, Scratch};
use crate::simd::caches::caches;
use crate::simd::stream::{Fence, STREAMED_BYTES};
use crate::threads::{self, Shared};
use crate::{Output, View};
use corten_base::{Chain, DType, Layout, Link, Primitive, Result};
use smallvec::SmallVec;
use std::mem;
use std::ops::Range;

/// The bytes of all the blocks that are in use together.
const CACHE_BUDGET: usize = 24 << 10;

/// A [`Chain`], ready to run.
pub struct Fused {
    /// Which input each reader reads, and as what.
    reads: Vec<(usize, DType)>,
    instructions: Vec<Instruction>,
    stretches: Vec<Stretch>,
    /// Blocks are numbered: the outputs', then these.
    temporaries: usize,
    /// The size of the widest element.
    width: usize,
    block_len: usize,
    work: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Read(usize),
    Block(usize),
}

type Value = (Place, DType);

struct Instruction {
    action: Action,
    operands: SmallVec<[Value; 3]>,
    block: usize,
    dtype: DType,
}

/// Neighbouring instructions. If they have steps, those do the same work in registers.
struct Stretch {
    instructions: Range<usize>,
    steps: Option<Steps>,
}

enum Action {
    Run(Kernel, Primitive),
    Convert,
}

impl Fused {
    pub fn new(chain: &Chain) -> Fused {
        let (reads, instructions, stretches) = Default::default();
        let outputs = chain.outputs.len();
        let mut fused =
            Fused { reads, instructions, stretches, temporaries: 0, width: 1, block_len: 0, work: 0 };
        // At first every instruction has a block of its own, numbered by its position.
        let mut results: Vec<Value> = Vec::new();
        for (at, (link, in_floats)) in chain.links.iter().zip(truths::links_in_floats(chain)).enumerate() {
            let result_of = |value: usize| value.checked_sub(chain.inputs).map(|link| results[link]);
            let result = match (&link.primitive, result_of(link.operands[0])) {
                _ if chain.outputs.contains(&(chain.inputs + at)) => None,
                (&Primitive::Cast(dtype), Some(same)) if same.1 == dtype => Some(same),
                // A reader converts as it reads.
                (&Primitive::Cast(dtype), None) if !in_floats => {
                    Some((fused.read(link.operands[0], dtype), dtype))
                }
                _ => None,
            };
            let result = result.unwrap_or_else(|| fused.lower(link, in_floats, result_of));
            results.push(result);
        }
        let block = |value: &usize| match results[value - chain.inputs].0 {
            Place::Block(block) => block,
            Place::Read(_) => unreachable!("an output has an instruction"),
        };
        fused.share_blocks(&chain.outputs.iter().map(block).collect::<Vec<_>>());
        fused.find_stretches(outputs);
        let dtypes =
            fused.reads.iter().map(|read| read.1).chain(fused.instructions.iter().map(|each| each.dtype));
        fused.width = dtypes.map(DType::size).max().unwrap_or(1);
        let blocks = fused.reads.len() + outputs + fused.temporaries;
        fused.block_len = 1 << (CACHE_BUDGET / blocks / fused.width).clamp(BLOCK / 4, BLOCK).ilog2();
        if let [only] = &fused.stretches[..]
            && only.steps.is_some()
        {
            // No value waits in the cache for a later pass.
            fused.block_len = 2 * BLOCK;
        }
        fused
    }

    /// Converts operands and results exactly as the primitive does by itself, so that no bit differs.
    fn lower(&mut self, link: &Link, in_floats: bool, result_of: impl Fn(usize) -> Option<Value>) -> Value {
        let own = |plan: Plan| Some((plan, link.primitive.clone()));
        let plan = match link.primitive {
            _ if in_floats => truths::plan(&link.primitive),
            Primitive::Unary(op, dtype) => own(Plan::unary(op, dtype)),
            Primitive::Binary(op, dtype) => own(Plan::unchecked_binary(op, dtype)),
            Primitive::Select(dtype) => own(Plan::select(dtype)),
            _ => None,
        };
        let dtypes = plan.as_ref().map_or([link.dtype; 3], |(plan, _)| plan.operands);
        let operand = |(&value, dtype): (&usize, DType)| match result_of(value) {
            Some(result) => self.converted(result, dtype),
            None => (self.read(value, dtype), dtype),
        };
        let operands = link.operands.iter().zip(dtypes).map(operand).collect();
        let result = match plan {
            Some((plan, primitive)) => self.push(Action::Run(plan.kernel, primitive), operands, plan.result),
            None => self.push(Action::Convert, operands, link.dtype),
        };
        if in_floats { result } else { self.converted(result, link.dtype) }
    }

    fn read(&mut self, input: usize, dtype: DType) -> Place {
        let known = self.reads.iter().position(|&read| read == (input, dtype));
        Place::Read(known.unwrap_or_else(|| {
            self.reads.push((input, dtype));
            self.reads.len() - 1
        }))
    }

    fn converted(&mut self, value: Value, dtype: DType) -> Value {
        if value.1 == dtype { value } else { self.push(Action::Convert, smallvec::smallvec![value], dtype) }
    }

    fn push(&mut self, action: Action, operands: SmallVec<[Value; 3]>, dtype: DType) -> Value {
        self.work += if let Action::Run(kernel, _) = action { kernel.work } else { 1 };
        self.instructions.push(Instruction { action, operands, block: self.instructions.len(), dtype });
        (Place::Block(self.instructions.len() - 1), dtype)
    }

    /// Gives the instructions in `outputs` the outputs' blocks, and lets the others reuse dead ones.
    fn share_blocks(&mut self, outputs: &[usize]) {
        let uses = |instruction: &Instruction, of| {
            instruction.operands.iter().any(|(place, _)| *place == Place::Block(of))
        };
        let last_uses: Vec<Option<usize>> = (0..self.instructions.len())
            .map(|of| self.instructions.iter().rposition(|each| uses(each, of)))
            .collect();
        let (mut assigned, mut free) = (Vec::new(), Vec::new());
        for (position, instruction) in self.instructions.iter_mut().enumerate() {
            let reserved = outputs.iter().position(|&output| output == position);
            instruction.block = reserved.or_else(|| free.pop()).unwrap_or_else(|| {
                self.temporaries += 1;
                outputs.len() + self.temporaries - 1
            });
            assigned.push(instruction.block);
            for (place, _) in &mut instruction.operands {
                let Place::Block(source) = *place else { continue };
                let block = assigned[source];
                if last_uses[source] == Some(position) && block >= outputs.len() && !free.contains(&block) {
                    free.push(block);
                }
                *place = Place::Block(block);
            }
        }
    }

    fn find_stretches(&mut self, outputs: usize) {
        let mut start = 0;
        for group in self.instructions.chunk_by(|a, b| a.has_step() == b.has_step()) {
            let instructions = start..start + group.len();
            start = instructions.end;
            let steps = self.steps(instructions.clone(), outputs);
            self.stretches.push(Stretch { instructions, steps });
        }
    }

    fn steps(&self, stretch: Range<usize>, outputs: usize) -> Option<Steps> {
        let (mut steps, mut held) = (Steps::default(), None);
        for position in stretch.clone() {
            let instruction = &self.instructions[position];
            if held.is_none() {
                let first = steps.slot(instruction.operands[0].0);
                steps.all.push(Step::Load(first));
            }
            let step = instruction.step(held.unwrap_or(0), &mut steps)?;
            steps.all.push(step);
            let result = Place::Block(instruction.block);
            let next = self.instructions[position + 1..stretch.end].first();
            held = next.and_then(|next| next.operands.iter().position(|operand| operand.0 == result));
            let later =
                self.instructions[position + 1..].iter().take_while(|each| each.block != instruction.block);
            let uses = later.flat_map(|each| &each.operands).filter(|operand| operand.0 == result).count();
            let is_read_again = || {
                self.instructions[position + 1..].iter().any(|each| each.block == instruction.block)
                    || uses > 0
            };
            if instruction.block < outputs || uses > usize::from(held.is_some()) {
                let slot = steps.slot(result);
                let is_final = instruction.block < outputs && !is_read_again();
                steps.all.push(if is_final { Step::Emit(slot) } else { Step::Store(slot) });
            }
        }
        Some(steps)
    }

    /// Whether the first output may hold an input of its own type, and be written over it.
    pub fn can_overwrite(&self, input: usize, dtype: DType) -> bool {
        self.reads.iter().all(|read| read.0 != input || read.1 == dtype)
    }

    /// The outputs have one shape, which the inputs broadcast to. The first output holds the values of the
    /// `overwritten` input, whose own view is not read.
    pub fn run(&self, inputs: &[View], outputs: &mut [Output], overwritten: Option<usize>) -> Result<()> {
        let (size, shape) = (outputs[0].size(), outputs[0].shape);
        let by_rows =
            inputs.iter().map(|input| input.untransposed()).collect::<Result<SmallVec<[_; 8]>>>()?;
        let inputs = &by_rows.iter().map(|input| input.view()).collect::<SmallVec<[_; 8]>>();
        let layouts: Vec<Layout> = inputs.iter().map(|input| input.layout.broadcast(shape)).collect();
        let read: usize = inputs.iter().map(|input| input.layout.size() * input.dtype.size()).sum();
        let is_streamed = overwritten.is_none()
            && read + outputs.iter().map(|output| output.bytes.len()).sum::<usize>() >= 2 * STREAMED_BYTES;
        let shared: SmallVec<[_; 4]> =
            outputs.iter_mut().map(|output| (output.dtype.size(), Shared::new(output.bytes))).collect();
        // Each task spreads its scalars over blocks again, which must be worth it.
        let per_task =
            threads::items_per_task(size, self.work).max(8 * self.block_len).next_multiple_of(BLOCK);
        threads::for_each(size.div_ceil(per_task), size.saturating_mul(self.work), |task| {
            let (start, len) = (task * per_task, per_task.min(size - task * per_task));
            // SAFETY: each task has its own range of every output.
            let own = shared
                .iter()
                .map(|(width, bytes)| (*width, unsafe { bytes.slice(start * width, len * width) }));
            let fence = is_streamed.then(|| Fence);
            let overwritten = self.reads.iter().position(|read| Some(read.0) == overwritten);
            let mut worker = Worker::new(self, inputs, &layouts)?;
            if overwritten.is_some() {
                // The view of an overwritten input is only a stand-in.
                (worker.overwritten, worker.numbers) = (overwritten, 0);
            }
            worker.compute(start, len, &mut own.collect::<SmallVec<[_; 4]>>(), fence.as_ref())
        })
    }
}

/// One thread's readers and temporary blocks.
struct Worker<'a> {
    fused: &'a Fused,
    readers: Vec<Reader<'a>>,
    /// The readers that pass on memory that lies in order.
    in_order: SmallVec<[usize; 8]>,
    /// Whether the arrays are so small that fetching them early would only add to the work.
    are_cached: bool,
    /// A bit for each reader that repeats one number.
    numbers: u64,
    temporaries: Scratch<u8>,
    /// The reader whose values lie in the first output.
    overwritten: Option<usize>,
}

impl<'a> Worker<'a> {
    fn new(fused: &'a Fused, inputs: &[View<'a>], layouts: &'a [Layout]) -> Result<Worker<'a>> {
        let reader = |&(input, dtype): &(usize, DType)| {
            Reader::new(inputs[input].with(&layouts[input]), dtype).in_long_blocks()
        };
        let in_order = |&reader: &usize| {
            let (input, dtype) = fused.reads[reader];
            layouts[input].is_contiguous() && inputs[input].dtype == dtype
        };
        Ok(Worker {
            fused,
            overwritten: None,
            in_order: (0..fused.reads.len()).filter(in_order).collect(),
            are_cached: layouts[0].size() * fused.width * (fused.reads.len() + 1) <= 4 * caches().second,
            numbers: fused
                .reads
                .iter()
                .take(64)
                .rev()
                .fold(0, |bits, read| bits << 1 | u64::from(inputs[read.0].layout.size() == 1)),
            readers: fused.reads.iter().map(reader).collect(),
            temporaries: Scratch::new(fused.temporaries * fused.block_len * fused.width)?,
        })
    }

    /// Computes `count` elements from `first` on, into outputs that come with their element sizes.
    fn compute(
        &mut self,
        first: usize,
        count: usize,
        outputs: &mut [(usize, &mut [u8])],
        fence: Option<&Fence>,
    ) -> Result<()> {
        let Fused { instructions, stretches, block_len, width, .. } = self.fused;
        let (mut done, mut saved) = (0, Buffer::default());
        while done < count {
            let (start, most) = (first + done, (count - done).min(*block_len));
            let len = self.readers.iter_mut().fold(most, |len, reader| len.min(reader.natural_len(start)));
            let mut read: SmallVec<[&[u8]; 16]> = SmallVec::new();
            for reader in &mut self.readers {
                read.push(reader.read_bytes(start, len)?);
            }
            if let Some(reader) = self.overwritten {
                let (size, bytes) = &outputs[0];
                let copy = saved.reserve(len * size)?;
                copy.copy_from_slice(&bytes[done * size..][..len * size]);
                read[reader] = copy;
            }
            // Collecting these lists would move them, which takes as long as a short chain does.
            let mut blocks: SmallVec<[&mut [u8]; 16]> = SmallVec::new();
            for (size, bytes) in &mut *outputs {
                blocks.push(&mut bytes[done * *size..][..len * *size]);
            }
            let fence = fence.filter(|_| blocks.iter().all(|block| block.as_ptr().addr().is_multiple_of(64)));
            let mut streams: SmallVec<[_; 8]> = SmallVec::new();
            if !self.are_cached {
                self.in_order.iter().for_each(|&reader| streams.push(read[reader].as_ptr()));
                blocks.iter().filter(|_| fence.is_none()).for_each(|block| streams.push(block.as_ptr()));
            }
            let mut room = &mut self.temporaries[..];
            while let Some(block) = room.split_off_mut(..block_len * width) {
                blocks.push(block);
            }
            let mut streams = &streams[..];
            for stretch in stretches {
                // The first stretch that has steps fetches for all.
                let tiled = stretch.steps.as_ref().map_or(0, |steps| {
                    tiles::run(steps, len, mem::take(&mut streams), (&read, self.numbers), &mut blocks, fence)
                });
                if tiled < len {
                    for instruction in &instructions[stretch.instructions.clone()] {
                        instruction.run(tiled..len, (&read, self.numbers), &mut blocks);
                    }
                }
            }
            done += len;
        }
        Ok(())
    }
}

impl Instruction {
    fn step(&self, held: usize, steps: &mut Steps) -> Option<Step> {
        let Action::Run(_, primitive) = &self.action else { return None };
        (self.dtype == DType::F32 && self.operands.iter().all(|operand| operand.1 == DType::F32))
            .then_some(())?;
        Step::of(primitive, held, |operand| steps.slot(self.operands[operand].0))
    }

    fn has_step(&self) -> bool {
        self.step(0, &mut Steps::default()).is_some()
    }

    #[inline]
    fn run(&self, elements: Range<usize>, (read, numbers): (&[&[u8]], u64), blocks: &mut [&mut [u8]]) {
        let bytes = |dtype: DType| elements.start * dtype.size()..elements.end * dtype.size();
        let target = mem::take(&mut blocks[self.block]);
        let mut operands: [&[u8]; 3] = [&[]; 3];
        for (operand, &(place, dtype)) in operands.iter_mut().zip(&self.operands) {
            *operand = match place {
                Place::Read(reader) => &read[reader][bytes(dtype)],
                Place::Block(block) => &blocks[block][bytes(dtype)],
            };
        }
        let result = &mut target[bytes(self.dtype)];
        match self.action {
            Action::Run(kernel, _) => {
                if let [_, (Place::Read(reader), dtype)] = self.operands[..]
                    && kernel.takes_number
                    && numbers.unbounded_shr(reader as u32) & 1 == 1
                {
                    operands[1] = &operands[1][..dtype.size()];
                }
                (kernel.run)(&operands, result)
            }
            Action::Convert => convert(self.operands[0].1, operands[0], self.dtype, result),
        }
        blocks[self.block] = target;
    }
}

/// Reads the only output of a chain, computing it as it goes.
pub(crate) struct FusedReader<'a> {
    worker: Worker<'a>,
    size: usize,
    element_size: usize,
    window: Buffer,
    /// The elements that the window holds.
    held: Range<usize>,
}

impl<'a> FusedReader<'a> {
    /// The layouts are those of the inputs, broadcast to one shape.
    pub fn new(fused: &'a Fused, inputs: &[View<'a>], layouts: &'a [Layout], dtype: DType) -> Result<Self> {
        let (worker, size) = (Worker::new(fused, inputs, layouts)?, layouts[0].size());
        Ok(FusedReader { worker, size, element_size: dtype.size(), window: Buffer::default(), held: 0..0 })
    }

    pub fn read_bytes(&mut self, start: usize, len: usize) -> Result<&[u8]> {
        if start < self.held.start || start + len > self.held.end {
            // Short rows are computed many at a time.
            let count = len.max(BLOCK).min(self.size - start);
            let window = self.window.reserve(count * self.element_size)?;
            self.worker.compute(start, count, &mut [(self.element_size, window)], None)?;
            self.held = start..start + count;
        }
        Ok(&self.window[(start - self.held.start) * self.element_size..][..len * self.element_size])
    }
}
