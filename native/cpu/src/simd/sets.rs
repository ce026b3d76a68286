//! Instruction sets, and what they do beyond arithmetic, as plain code that each may replace.

use super::isa::has_32_registers;
use super::registers::{Vector, Words};
use super::{F32s, Lane, Lanes};
use crate::simd::tables::Table;
use corten_base::f16;

/// Proof that an instruction set is present.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    type Singles: Vector<Self, Element = f32>;
    type Doubles: Vector<Self, Element = f64>;
    type Words: Words<Self>;

    const BYTES: usize = size_of::<Self::Singles>();

    const HAS_32_REGISTERS: bool = has_32_registers(Self::BYTES);

    /// Whether the hardware multiplies and adds in one step. Emulating that would be very slow.
    const FUSED: bool = true;

    /// Whether `min` and `max` give their second operand where one is NaN.
    const SECOND_WINS: bool = false;

    /// Compiles a body for these instructions.
    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    /// Fills each lane from the lanes of `a` followed by those of `b`. `source` must be known when compiling.
    #[inline(always)]
    fn shuffle<T: Lane>(
        self,
        a: Lanes<T, Self>,
        b: Lanes<T, Self>,
        source: impl Fn(usize) -> usize,
    ) -> Lanes<T, Self> {
        let lanes = Lanes::<T, Self>::LEN;
        Lanes::from_fn(self, |lane| [a, b][source(lane) / lanes].as_slice()[source(lane) % lanes])
    }

    /// Fills each lane from the one whose number is in the same lane of `sources`, as an integer.
    #[inline(always)]
    fn permute(self, values: F32s<Self>, sources: F32s<Self>) -> F32s<Self> {
        Lanes::from_fn(self, |lane| {
            values.as_slice()[sources.as_slice()[lane].to_bits() as usize % F32s::<Self>::LEN]
        })
    }

    /// The values of lanes whose bits are int32s.
    #[inline(always)]
    fn integers_to_floats(self, bits: F32s<Self>) -> F32s<Self> {
        Lanes::from_fn(self, |lane| bits.as_slice()[lane].to_bits() as i32 as f32)
    }

    /// The values of a vector's worth of float16s.
    #[inline(always)]
    fn widen_halves(self, bits: F32s<Self>) -> [F32s<Self>; 2] {
        let halves: &[f16] = bytemuck::cast_slice(bits.as_slice());
        [0, F32s::<Self>::LEN].map(|first| Lanes::from_fn(self, |lane| halves[first + lane].to_f32()))
    }

    /// The nearest float16s.
    #[inline(always)]
    fn narrow_to_halves(self, values: [F32s<Self>; 2]) -> F32s<Self> {
        let mut bits = values[0];
        let halves = bytemuck::cast_slice_mut(bits.as_mut_slice()).iter_mut();
        halves
            .zip(values.iter().flat_map(Lanes::as_slice))
            .for_each(|(half, &value)| *half = f16::from_f32(value));
        bits
    }

    /// Times two to a power that is rounded down, if there is an instruction for that.
    #[inline(always)]
    fn scaled<T: Lane>(self, _values: Lanes<T, Self>, _power: Lanes<T, Self>) -> Option<Lanes<T, Self>> {
        None
    }

    /// The power of two at or below each size, denormals too, if there is an instruction for that.
    #[inline(always)]
    fn exponent<T: Lane>(self, _values: Lanes<T, Self>) -> Option<Lanes<T, Self>> {
        None
    }

    /// Mends the logarithms of the arguments that are not positive and finite, if there is an instruction for that.
    #[inline(always)]
    fn mend_logarithms<T: Lane>(
        self,
        _results: Lanes<T, Self>,
        _arguments: Lanes<T, Self>,
    ) -> Option<Lanes<T, Self>> {
        None
    }

    /// The entries that the lowest five bits of each float32 pick, if there is an instruction for that.
    #[inline(always)]
    fn look_up<T: Lane>(self, _table: &Table, _bits: Lanes<T, Self>) -> Option<Lanes<T, Self>> {
        None
    }

    /// Stores past the caches where that is possible.
    ///
    /// # Safety
    /// A whole vector must be writable and aligned at `address`. A [`crate::simd::stream::Fence`] must be dropped before
    /// it is used again.
    #[inline(always)]
    unsafe fn stream<T: Lane>(self, values: Lanes<T, Self>, address: *mut T) {
        // SAFETY: the caller's promise.
        values.store_slice(unsafe { std::slice::from_raw_parts_mut(address, Lanes::<T, Self>::LEN) });
    }

    /// Alternates the lanes of two vectors.
    #[inline(always)]
    fn interleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        let source = |at: usize| at / 2 + at % 2 * Lanes::<T, Self>::LEN;
        [self.shuffle(a, b, source), self.shuffle(a, b, |lane| source(lane + Lanes::<T, Self>::LEN))]
    }

    /// The even lanes of two vectors, and the odd ones.
    #[inline(always)]
    fn deinterleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        [self.shuffle(a, b, |lane| 2 * lane), self.shuffle(a, b, |lane| 2 * lane + 1)]
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl Simd for super::Portable {
    type Singles = <Self as pulp::Simd>::f32s;
    type Doubles = <Self as pulp::Simd>::f64s;
    type Words = <Self as pulp::Simd>::u32s;

    const FUSED: bool = false;
}
