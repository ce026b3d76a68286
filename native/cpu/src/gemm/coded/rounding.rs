//! The input of a product, as integers in the groups of the weight.

#![allow(clippy::needless_range_loop)]

use super::format::GROUP;
use crate::math::scalar::nearest_integer;
use crate::simd::{F32s, Simd};

/// A group of an input row: signed bytes, and what one of them stands for.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Rounded {
    pub runs: [i32; GROUP / 4],
    pub step: f32,
    /// Of the values that the bytes stand for: all, and each half.
    pub totals: [f32; 3],
}

/// How finely the input is rounded. Bytes would lose as much again as weights of 8 bits do, so for those each group
/// becomes two parts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    Bytes,
    /// Bytes, and then bytes of what those leave over.
    TwoPlanes,
    /// Words of 16 bits: those at even places, and then those at odd ones.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Words,
    /// The same words as two signed bytes: the 256s, and then the units.
    Digits,
}

/// A group's levels from `-most` to `most`. A value that is not finite makes the step NaN.
struct Levels {
    each: [i32; GROUP],
    step: f32,
    totals: [f32; 3],
}

impl Levels {
    #[inline(always)]
    fn of<S: Simd>(simd: S, values: &[f32; GROUP], most: f32) -> Levels {
        let (lanes, zero) = (F32s::<S>::LEN, F32s::splat(simd, 0.0));
        let (mut largest, mut poison) = (zero + (most + 1.0) * f32::MIN_POSITIVE, zero);
        for at in 0..GROUP / lanes {
            let own = F32s::from_slice(simd, &values[at * lanes..][..lanes]);
            (largest, poison) = (largest.max(own.max(zero - own)), own.mul_add(zero, poison));
        }
        let largest = largest.reduce_max();
        let (density, step) = (most / largest, largest / most + poison.reduce_sum());
        let (mut each, mut halves) = ([0; GROUP], [zero; 2]);
        for at in 0..GROUP {
            each[at] = nearest_integer(values[at] * density, 0.0);
        }
        // The sums are whole numbers, and so exact in any order.
        for at in 0..GROUP / lanes {
            let own = F32s::from_slice(simd, bytemuck::cast_slice(&each[at * lanes..][..lanes]));
            halves[2 * at * lanes / GROUP] = halves[2 * at * lanes / GROUP] + simd.integers_to_floats(own);
        }
        let [first, second] = [halves[0].reduce_sum(), halves[1].reduce_sum()];
        Levels { each, step, totals: [(first + second) * step, first * step, second * step] }
    }

    #[inline(always)]
    fn as_bytes(&self, byte: impl Fn(i32) -> i32) -> Rounded {
        let mut bytes = [0i8; GROUP];
        for at in 0..GROUP {
            bytes[at] = byte(self.each[at]) as i8;
        }
        Rounded { runs: bytemuck::cast(bytes), step: self.step, totals: self.totals }
    }
}

impl Rounding {
    pub fn parts(self) -> usize {
        if self == Rounding::Bytes { 1 } else { 2 }
    }

    /// Whether the products of both parts make one sum.
    pub const fn has_words(self) -> bool {
        matches!(self, Rounding::Words | Rounding::Digits)
    }

    pub fn round(self, values: &[f32], row: &mut [Rounded]) {
        dispatch!(simd => for (values, parts) in values.as_chunks().0.iter().zip(row.chunks_exact_mut(self.parts())) {
            let own = Levels::of(simd, values, if self.has_words() { 127.0 * 256.0 } else { 127.0 });
            parts[0] = own.as_bytes(|level| level);
            match self {
                Rounding::Bytes => {}
                Rounding::Digits => (parts[1], parts[0]) = (parts[0], own.as_bytes(|level| level.wrapping_add(128) >> 8)),
                Rounding::Words => {
                    parts[1] = parts[0];
                    for (run, four) in own.each.as_chunks::<4>().0.iter().enumerate() {
                        parts[0].runs[run] = four[0] & 0xffff | four[2] << 16;
                        parts[1].runs[run] = four[1] & 0xffff | four[3] << 16;
                    }
                }
                Rounding::TwoPlanes => {
                    let rest = std::array::from_fn(|at| values[at] - own.each[at] as f32 * own.step);
                    parts[1] = Levels::of(simd, &rest, 127.0).as_bytes(|level| level);
                }
            }
        })
    }
}
