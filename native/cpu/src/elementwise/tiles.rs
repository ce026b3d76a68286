//! Interprets float32 elementwise operations on a tile of values that stays in vector registers.
//!
//! A tile is large enough to hide the choice of the next step, and small enough that loads from memory overlap
//! the arithmetic. Every step gives the same bits as its kernel. Truths are the floats 0 and 1 here.

use super::fused::Place;
use crate::simd::isa::prefetch;
use crate::simd::stream::Fence;
use crate::simd::{Floats, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{BinaryOp, DType, Primitive, UnaryOp};
use smallvec::SmallVec;

/// Wider bundles would push part of the tile out of the registers.
type Pair<S> = Floats<S, 2>;

const BUNDLES: usize = 4;
/// From here on floats have no fraction, so adding this rounds.
const WHOLE: f32 = 8_388_608.0;
const CACHE_LINE: usize = 64;
/// In bytes. The CPU's own prefetcher falls behind when so much work lies between loads.
const PREFETCH_DISTANCE: usize = 4096;

/// A statement for each bundle of a tile. The compiler would leave a long body as a loop, and the tile in memory.
macro_rules! unrolled {
    ($index:ident => $body:expr) => {
        unrolled!($index => $body; 0 1 2 3)
    };
    ($index:ident => $body:expr; $($value:literal)+) => {{
        $({
            let $index: usize = $value;
            $body;
        })+
    }};
}

/// A position in [`Steps::places`].
pub(super) type Slot = u16;

/// Declares the steps from their bodies, in which `$x` is a bundle of the tile and `$y` one of the operand.
macro_rules! steps {
    (|$x:ident, $y:ident|
     unary { $($unary:ident => $unary_body:expr,)+ }
     binary { $($binary:ident / $swapped:ident => $binary_body:expr,)+ }) => {
        #[derive(Clone, Copy)]
        pub(super) enum Step {
            Load(Slot),
            Store(Slot),
            /// Stores an output that nothing here reads again.
            Emit(Slot),
            /// The tile is the condition, the first choice or the second. The slots are the other two.
            Choose([Slot; 2]),
            KeepIf([Slot; 2]),
            KeepUnless([Slot; 2]),
            $($unary,)+
            $($binary(Slot), $swapped(Slot),)+
        }

        impl Step {
            /// The step for a primitive whose operand at position `held` is the tile. `slot` finds the others.
            pub fn of(primitive: &Primitive, held: usize, mut slot: impl FnMut(usize) -> Slot) -> Option<Step> {
                match (primitive, held) {
                    (Primitive::Select(DType::F32), 0) => Some(Step::Choose([1, 2].map(slot))),
                    (Primitive::Select(DType::F32), 1) => Some(Step::KeepIf([0, 2].map(slot))),
                    (Primitive::Select(DType::F32), _) => Some(Step::KeepUnless([0, 1].map(slot))),
                    $((Primitive::Unary(UnaryOp::$unary, DType::F32), _) => Some(Step::$unary),)+
                    $(
                        (Primitive::Binary(BinaryOp::$binary, DType::F32), 0) => Some(Step::$binary(slot(1))),
                        (Primitive::Binary(BinaryOp::$binary, DType::F32), _) => Some(Step::$swapped(slot(0))),
                    )+
                    _ => None,
                }
            }

            #[inline(always)]
            fn apply<S: Simd>(self, simd: S, tile: &mut [Pair<S>; BUNDLES], memory: &mut Memory) {
                let (lanes, len) = (Pair::<S>::LEN, BUNDLES * Pair::<S>::LEN);
                match self {
                    Step::Load(slot) => {
                        let values = memory.get(slot, len);
                        unrolled!(i => tile[i] = bundle_at(simd, values, i))
                    }
                    Step::Emit(slot) if memory.is_streamed => {
                        let values = memory.get_mut(slot, len);
                        assert!(values.as_ptr().addr().is_multiple_of(S::BYTES));
                        unrolled!(i => for (half, &vector) in tile[i].0.iter().enumerate() {
                            // SAFETY: an aligned vector of the block, and `run` was shown a fence.
                            unsafe { simd.stream(vector, values.as_mut_ptr().add(i * lanes + half * lanes / 2)) }
                        })
                    }
                    Step::Store(slot) | Step::Emit(slot) => {
                        let values = memory.get_mut(slot, len);
                        unrolled!(i => tile[i].store_slice(&mut values[i * lanes..][..lanes]))
                    }
                    Step::Choose([first, second]) => {
                        let (a, b) = (memory.get(first, len), memory.get(second, len));
                        unrolled!(i => tile[i] = chosen(tile[i], bundle_at(simd, a, i), bundle_at(simd, b, i)))
                    }
                    Step::KeepIf([first, second]) => {
                        let (holds, b) = (memory.get(first, len), memory.get(second, len));
                        unrolled!(i => tile[i] = chosen(bundle_at(simd, holds, i), tile[i], bundle_at(simd, b, i)))
                    }
                    Step::KeepUnless([first, second]) => {
                        let (holds, a) = (memory.get(first, len), memory.get(second, len));
                        unrolled!(i => tile[i] = chosen(bundle_at(simd, holds, i), bundle_at(simd, a, i), tile[i]))
                    }
                    $(Step::$unary => unrolled!(i => {
                        let $x = tile[i];
                        tile[i] = $unary_body
                    }),)+
                    $(
                        Step::$binary(slot) => {
                            let values = memory.get(slot, len);
                            unrolled!(i => {
                                let ($x, $y) = (tile[i], bundle_at(simd, values, i));
                                tile[i] = $binary_body
                            })
                        }
                        Step::$swapped(slot) => {
                            let values = memory.get(slot, len);
                            unrolled!(i => {
                                let ($y, $x) = (tile[i], bundle_at(simd, values, i));
                                tile[i] = $binary_body
                            })
                        }
                    )+
                }
            }
        }
    };
}

steps! {
    |x, y|
    unary {
        Neg => -x,
        Abs => x.abs(),
        Square => x * x,
        Sqrt => x.sqrt(),
        Rsqrt => x.constant(1.0) / x.sqrt(),
        Reciprocal => x.constant(1.0) / x,
        Relu => x.larger(x.constant(0.0)),
        Round => x.abs().replace(x.abs().is_below(WHOLE), x.abs() + WHOLE - WHOLE).copysign(x),
        Exp => x.exp(),
        Log => x.log(),
        Tanh => x.tanh(),
        Erf => x.erf(),
        Sigmoid => x.sigmoid(),
        LogicalNot => x.constant(0.0).replace(x.equals(0.0), 1.0),
    }
    binary {
        Add / AddTo => x + y,
        Sub / SubFrom => x - y,
        Mul / MulInto => x * y,
        Div / DivInto => x / y,
        Maximum / MaximumOf => x.larger(y),
        Minimum / MinimumOf => x.smaller(y),
        LeakyRelu / LeakyReluOf => (x * y).replace(x.is_above(0.0), x),
        ReplaceNan / ReplaceNanOf => y.replace(x.equals(x), x),
        ReplaceInfinity / ReplaceInfinityOf => x.replace(x.equals(f32::INFINITY), y).replace(x.equals(f32::NEG_INFINITY), -y),
        Eq / EqOf => x.constant(0.0).replace(x.equals(y), 1.0),
        Neq / NeqOf => x.constant(1.0).replace(x.equals(y), 0.0),
        Lt / LtOf => x.constant(0.0).replace(x.is_below(y), 1.0),
        Gt / GtOf => x.constant(0.0).replace(x.is_above(y), 1.0),
        Lte / LteOf => x.constant(0.0).replace(y.is_at_least(x), 1.0),
        Gte / GteOf => x.constant(0.0).replace(x.is_at_least(y), 1.0),
    }
}

#[inline(always)]
fn chosen<S: Simd>(holds: Pair<S>, first: Pair<S>, second: Pair<S>) -> Pair<S> {
    first.replace(holds.equals(0.0), second)
}

/// Steps in order, and the blocks of float32 that they use.
#[derive(Default)]
pub(super) struct Steps {
    pub all: Vec<Step>,
    places: Vec<Place>,
}

impl Steps {
    pub fn slot(&mut self, place: Place) -> Slot {
        let known = self.places.iter().position(|&each| each == place);
        known.unwrap_or_else(|| {
            self.places.push(place);
            self.places.len() - 1
        }) as Slot
    }
}

/// Where a slot's values start.
#[derive(Clone, Copy)]
struct Block {
    values: *const f32,
    /// Masks the position. It is zero for one number throughout, whose first tile alone then takes room in the cache.
    moves: usize,
    is_writable: bool,
}

/// The blocks of some steps, each of which holds the tile at `start`.
struct Memory<'a> {
    blocks: &'a [Block],
    start: usize,
    is_streamed: bool,
}

impl Memory<'_> {
    #[inline(always)]
    fn get(&self, slot: Slot, len: usize) -> &[f32] {
        let block = self.blocks[usize::from(slot)];
        // SAFETY: `run` checks the blocks' lengths, and keeps tiles within them.
        unsafe { std::slice::from_raw_parts(block.values.add(self.start & block.moves), len) }
    }

    #[inline(always)]
    fn get_mut(&mut self, slot: Slot, len: usize) -> &mut [f32] {
        let block = self.blocks[usize::from(slot)];
        assert!(block.is_writable);
        // SAFETY: as above, and a writable block is borrowed by `run` alone.
        unsafe { std::slice::from_raw_parts_mut(block.values.add(self.start).cast_mut(), len) }
    }
}

#[inline(always)]
fn bundle_at<S: Simd>(simd: S, values: &[f32], index: usize) -> Pair<S> {
    Floats::from_slice(simd, &values[index * Pair::<S>::LEN..][..Pair::<S>::LEN])
}

/// Runs the steps on as many whole tiles as `len` elements fill, and returns the number of elements done.
/// `streams` are the starts of the blocks that more elements follow in memory. `numbers` has a bit for each block that
/// is read and is one number throughout. Under a fence, outputs are streamed, and must start on a cache line.
pub(super) fn run(
    steps: &Steps,
    len: usize,
    streams: &[*const u8],
    (read, numbers): (&[&[u8]], u64),
    blocks: &mut [&mut [u8]],
    fence: Option<&Fence>,
) -> usize {
    let mut block = |place: Place| match place {
        Place::Read(reader) => Block {
            values: cast_slice::<u8, f32>(read[reader])[..len].as_ptr(),
            moves: if numbers.unbounded_shr(reader as u32) & 1 == 1 { 0 } else { usize::MAX },
            is_writable: false,
        },
        Place::Block(block) => Block {
            values: cast_slice_mut::<u8, f32>(blocks[block])[..len].as_mut_ptr(),
            moves: usize::MAX,
            is_writable: true,
        },
    };
    let mut listed = SmallVec::<[Block; 16]>::new();
    steps.places.iter().for_each(|&place| listed.push(block(place)));
    let blocks = &listed[..];
    dispatch!(simd => run_with(simd, &steps.all, len, streams, Memory { blocks, start: 0, is_streamed: fence.is_some() }))
}

#[inline(always)]
fn run_with<S: Simd>(
    simd: S,
    steps: &[Step],
    len: usize,
    streams: &[*const u8],
    mut memory: Memory,
) -> usize {
    // The streams are fetched between the steps. All at once, they would wait for the CPU's few buffers.
    let (mut tile, per_stream) =
        ([Floats::splat(simd, 0.0); BUNDLES], steps.len().div_ceil(streams.len().max(1)));
    while memory.start + BUNDLES * Pair::<S>::LEN <= len {
        for turn in 0..streams.len().max(1) {
            if let Some(stream) = streams.get(turn) {
                let upcoming = stream.wrapping_add(memory.start * size_of::<f32>() + PREFETCH_DISTANCE);
                for line in 0..BUNDLES * Pair::<S>::LEN * size_of::<f32>() / CACHE_LINE {
                    prefetch(upcoming.wrapping_add(line * CACHE_LINE));
                }
            }
            for step in &steps[steps.len().min(turn * per_stream)..steps.len().min((turn + 1) * per_stream)] {
                step.apply(simd, &mut tile, &mut memory);
            }
        }
        memory.start += BUNDLES * Pair::<S>::LEN;
    }
    memory.start
}
