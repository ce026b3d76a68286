//! Interprets float32 elementwise operations on a tile of values that stays in vector registers.
//!
//! A tile is large enough to hide the choice of the next step, and small enough that loads from memory overlap
//! the arithmetic. Every step gives the same bits as its kernel.

use super::fused::Place;
use crate::simd::isa::prefetch;
use crate::simd::stream::Fence;
use crate::simd::{Floats, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{BinaryOp, DType, Primitive, UnaryOp};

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

/// Declares the steps from their bodies, in which `$x` is a bundle of the tile and `$y` one of the operand.
macro_rules! steps {
    (|$x:ident, $y:ident|
     unary { $($unary:ident => $unary_body:expr,)+ }
     binary { $($binary:ident / $swapped:ident => $binary_body:expr,)+ }) => {
        #[derive(Clone, Copy)]
        pub(super) enum Step {
            Load(Place),
            Store(usize),
            /// Stores an output that nothing here reads again.
            Emit(usize),
            $($unary,)+
            $($binary(Place), $swapped(Place),)+
        }

        impl Step {
            /// The step for a primitive whose operand at position `held` is the tile.
            pub fn of(primitive: &Primitive, operands: &[Place], held: usize) -> Option<Step> {
                match (primitive, held) {
                    $((Primitive::Unary(UnaryOp::$unary, DType::F32), _) => Some(Step::$unary),)+
                    $(
                        (Primitive::Binary(BinaryOp::$binary, DType::F32), 0) => Some(Step::$binary(operands[1])),
                        (Primitive::Binary(BinaryOp::$binary, DType::F32), _) => Some(Step::$swapped(operands[0])),
                    )+
                    _ => None,
                }
            }

            #[inline(always)]
            fn apply<S: Simd>(self, simd: S, tile: &mut [Pair<S>; BUNDLES], memory: &mut Memory) {
                let lanes = Pair::<S>::LEN;
                match self {
                    Step::Load(place) => {
                        let values = memory.get(place, BUNDLES * lanes);
                        unrolled!(i => tile[i] = bundle_at(simd, values, i))
                    }
                    Step::Emit(block) if memory.is_streamed => {
                        let values = memory.get_mut(block, BUNDLES * lanes);
                        assert!(values.as_ptr().addr().is_multiple_of(size_of::<S::f32s>()));
                        unrolled!(i => for (half, &vector) in tile[i].0.iter().enumerate() {
                            // SAFETY: an aligned vector of the block, and `run` was shown a fence.
                            unsafe { simd.stream(vector, values.as_mut_ptr().add(i * lanes + half * lanes / 2)) }
                        })
                    }
                    Step::Store(block) | Step::Emit(block) => {
                        let values = memory.get_mut(block, BUNDLES * lanes);
                        unrolled!(i => tile[i].store_slice(&mut values[i * lanes..][..lanes]))
                    }
                    $(Step::$unary => unrolled!(i => {
                        let $x = tile[i];
                        tile[i] = $unary_body
                    }),)+
                    $(
                        Step::$binary(place) => {
                            let values = memory.get(place, BUNDLES * lanes);
                            unrolled!(i => {
                                let ($x, $y) = (tile[i], bundle_at(simd, values, i));
                                tile[i] = $binary_body
                            })
                        }
                        Step::$swapped(place) => {
                            let values = memory.get(place, BUNDLES * lanes);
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
        Rsqrt => Floats::splat(x.simd(), 1.0) / x.sqrt(),
        Reciprocal => Floats::splat(x.simd(), 1.0) / x,
        Relu => x.larger(Floats::splat(x.simd(), 0.0)),
        Round => x.abs().replace(x.abs().is_below(WHOLE), x.abs() + WHOLE - WHOLE).copysign(x),
        Exp => x.exp(),
        Log => x.log(),
        Tanh => x.tanh(),
        Sigmoid => x.sigmoid(),
    }
    binary {
        Add / AddTo => x + y,
        Sub / SubFrom => x - y,
        Mul / MulInto => x * y,
        Div / DivInto => x / y,
        Maximum / MaximumOf => x.larger(y),
        Minimum / MinimumOf => x.smaller(y),
        ReplaceNan / ReplaceNanOf => y.replace(x.equals(x), x),
    }
}

/// The blocks of a chain, and the position of the tile in each.
struct Memory<'a, 'b> {
    read: &'a [&'a [u8]],
    /// A bit for each of those that is one number throughout. Only their first tiles then take room in the cache.
    numbers: u64,
    blocks: &'a mut [&'b mut [u8]],
    start: usize,
    is_streamed: bool,
}

impl Memory<'_, '_> {
    #[inline(always)]
    fn get(&self, place: Place, len: usize) -> &[f32] {
        let (bytes, start) = match place {
            Place::Read(reader) if self.numbers.unbounded_shr(reader as u32) & 1 == 1 => {
                (self.read[reader], 0)
            }
            Place::Read(reader) => (self.read[reader], self.start),
            Place::Block(block) => (&*self.blocks[block], self.start),
        };
        cast_slice(&bytes[start * size_of::<f32>()..][..len * size_of::<f32>()])
    }

    #[inline(always)]
    fn get_mut(&mut self, block: usize, len: usize) -> &mut [f32] {
        cast_slice_mut(&mut self.blocks[block][self.start * size_of::<f32>()..][..len * size_of::<f32>()])
    }
}

#[inline(always)]
fn bundle_at<S: Simd>(simd: S, values: &[f32], index: usize) -> Pair<S> {
    Floats::from_slice(simd, &values[index * Pair::<S>::LEN..][..Pair::<S>::LEN])
}

/// Runs the steps on as many whole tiles as `len` elements fill, and returns the number of elements done.
/// `streams` are the starts of the blocks that more elements follow in memory. Under a fence, outputs are streamed,
/// and must start on a cache line.
pub(super) fn run(
    steps: &[Step],
    len: usize,
    streams: &[*const u8],
    (read, numbers): (&[&[u8]], u64),
    blocks: &mut [&mut [u8]],
    fence: Option<&Fence>,
) -> usize {
    dispatch!(simd => run_with(simd, steps, len, streams, Memory { read, numbers, blocks, start: 0, is_streamed: fence.is_some() }))
}

#[inline(always)]
fn run_with<S: Simd>(
    simd: S,
    steps: &[Step],
    len: usize,
    streams: &[*const u8],
    mut memory: Memory,
) -> usize {
    let mut tile = [Floats::splat(simd, 0.0); BUNDLES];
    while memory.start + BUNDLES * Pair::<S>::LEN <= len {
        for stream in streams {
            let upcoming = stream.wrapping_add(memory.start * size_of::<f32>() + PREFETCH_DISTANCE);
            for line in 0..BUNDLES * Pair::<S>::LEN * size_of::<f32>() / CACHE_LINE {
                prefetch(upcoming.wrapping_add(line * CACHE_LINE));
            }
        }
        for step in steps {
            step.apply(simd, &mut tile, &mut memory);
        }
        memory.start += BUNDLES * Pair::<S>::LEN;
    }
    memory.start
}
