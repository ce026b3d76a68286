//! The few instructions that kernels are built from, for each kind of register.
//!
//! They are inlined thousands of times before anything simplifies them, so every layer of calls around one shows in the
//! time that the crate takes to compile. That is why x86's are not taken through pulp.

#[cfg(not(target_arch = "x86_64"))]
mod others;
#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::Pod;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use pulp::Scalar128b as Portable;
use std::ops::Range;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::Sse2 as Portable;

/// Floats. A value of `S` proves that the CPU has the instructions.
pub(crate) trait Vector<S>: Pod {
    type Element;
    type Mask: Copy;

    fn splat(simd: S, value: Self::Element) -> Self;
    fn plus(simd: S, a: Self, b: Self) -> Self;
    fn minus(simd: S, a: Self, b: Self) -> Self;
    fn times(simd: S, a: Self, b: Self) -> Self;
    fn over(simd: S, a: Self, b: Self) -> Self;
    fn max(simd: S, a: Self, b: Self) -> Self;
    fn min(simd: S, a: Self, b: Self) -> Self;
    fn root(simd: S, a: Self) -> Self;
    fn fuse(simd: S, a: Self, b: Self, c: Self) -> Self;

    fn equals(simd: S, a: Self, b: Self) -> Self::Mask;
    fn is_above(simd: S, a: Self, b: Self) -> Self::Mask;
    fn is_at_least(simd: S, a: Self, b: Self) -> Self::Mask;
    /// The range may go past the last lane.
    fn mask(simd: S, lanes: Range<usize>) -> Self::Mask;
    fn choose(simd: S, mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// The sum of the lanes, or the largest. The upper half meets the lower one until one lane is left.
    fn reduce<const IS_MAX: bool>(simd: S, a: Self) -> Self::Element;

    /// # Safety
    /// The chosen lanes must be readable.
    unsafe fn load(simd: S, start: *const Self::Element, lanes: Range<usize>, padding: Self) -> Self;
    fn store_first(simd: S, tail: &mut [Self::Element], values: Self);
}

/// Words of 32 bits. Arithmetic wraps, and so do the amounts of shifts.
pub(crate) trait Words<S>: Pod {
    fn splat(simd: S, value: u32) -> Self;
    fn plus(simd: S, a: Self, b: Self) -> Self;
    fn minus(simd: S, a: Self, b: Self) -> Self;
    fn and(simd: S, a: Self, b: Self) -> Self;
    fn or(simd: S, a: Self, b: Self) -> Self;
    fn xor(simd: S, a: Self, b: Self) -> Self;
    fn shift_left(simd: S, a: Self, amount: u32) -> Self;
    fn shift_right(simd: S, a: Self, amount: u32) -> Self;
    fn shift_each_right(simd: S, a: Self, amounts: Self) -> Self;
}
