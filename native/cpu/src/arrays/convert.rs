//! Conversion of contiguous blocks between dtypes.

use crate::simd::isa::{prefetch, prefetch_ahead};
use crate::simd::{F32s, Floats, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Element, f16, with_element};

const INT32_END: f32 = (1u32 << 31) as f32;

pub(crate) fn convert(from: DType, source: &[u8], to: DType, target: &mut [u8]) {
    use DType::*;
    match (from, to) {
        _ if from == to => target.copy_from_slice(source),
        (F16, F32) => dispatch!(simd => widen_halves(simd, cast_slice(source), cast_slice_mut(target))),
        (F32, F16) => dispatch!(simd => narrow_to_halves(simd, cast_slice(source), cast_slice_mut(target))),
        (BF16, F32) => vectorized(source, target, |bits: u16| u32::from(bits) << 16),
        (F32, BF16) => vectorized(source, target, nearest_bfloat16),
        (Bool, F32) => vectorized(source, target, corten_base::Bool::cast::<f32>),
        (U8, F32) => vectorized(source, target, u8::cast::<f32>),
        (I32, F32) => vectorized(source, target, i32::cast::<f32>),
        (I64, F32) => vectorized(source, target, i64::cast::<f32>),
        (F64, F32) => vectorized(source, target, f64::cast::<f32>),
        (F32, F64) => vectorized(source, target, f32::cast::<f64>),
        (F32, C64) => vectorized(source, target, |bits: u32| u64::from(bits)),
        (Bool | U8, F64) => vectorized(source, target, u8::cast::<f64>),
        (I32, I64) => vectorized(source, target, i32::cast::<i64>),
        (Bool, I64) => vectorized(source, target, corten_base::Bool::cast::<i64>),
        (I64, I32) => vectorized(source, target, i64::cast::<i32>),
        (F64, Bool) => vectorized(source, target, f64::cast::<corten_base::Bool>),
        (I32, Bool) => vectorized(source, target, |x: u32| u8::from(x != 0)),
        (I64, Bool) => vectorized(source, target, |x: u64| u8::from(x != 0)),
        (F16 | BF16, Bool) => vectorized(source, target, |bits: u16| u8::from(bits << 1 != 0)),
        (I32, F64) => vectorized(source, target, i32::cast::<f64>),
        (I64, F64) => vectorized(source, target, i64::cast::<f64>),
        (F32, I32) => vectorized(source, target, truncated),
        (F32, I64) if are_small(cast_slice(source)) => {
            vectorized(source, target, |x| i64::from(truncated(x)))
        }
        (F32, U8) => vectorized(source, target, |x| truncated_within(x, [0.0, 255.0]) as u8),
        (F32, I8) => vectorized(source, target, |x| truncated_within(x, [-128.0, 127.0]) as i8),
        (I8, F32) => vectorized(source, target, i8::cast::<f32>),
        (F32, Bool) => vectorized(source, target, f32::cast::<corten_base::Bool>),
        // The rarer pairs are compiled for the baseline CPU only, which keeps the library small.
        _ => with_element!(from, A => with_element!(to, B => each(source, target, A::cast::<B>))),
    }
}

/// What `as` gives, which the compiler does not vectorize.
#[inline(always)]
fn truncated(value: f32) -> i32 {
    let is_inside = value.abs() < INT32_END;
    // SAFETY: this is a number within the range.
    let inside: i32 = unsafe { if is_inside { value } else { 0.0 }.to_int_unchecked() };
    let outside =
        (if value >= INT32_END { i32::MAX } else { 0 }) | (if value <= -INT32_END { i32::MIN } else { 0 });
    inside | outside
}

/// The same for a narrower range, in fewer steps.
#[inline(always)]
fn truncated_within(value: f32, [lowest, highest]: [f32; 2]) -> i32 {
    let number = if value.is_nan() { 0.0 } else { value };
    let raised = if number > lowest { number } else { lowest };
    // SAFETY: this is a number within the range.
    unsafe { if raised < highest { raised } else { highest }.to_int_unchecked() }
}

/// The bits that `bf16::from_f32` gives, in fewer steps. Ties go to even.
#[inline(always)]
pub(crate) fn nearest_bfloat16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    ((if value.is_nan() { bits | 0x40_0000 } else { rounded }) >> 16) as u16
}

fn are_small(values: &[f32]) -> bool {
    dispatch!(_simd => values.iter().fold(true, |all, value| all & (value.abs() < INT32_END)))
}

#[inline(always)]
fn widen_halves<S: Simd>(simd: S, source: &[f16], target: &mut [f32]) {
    let (len, mut bits) = (Floats::<S, 2>::LEN, F32s::splat(simd, 0.0));
    let (mut from, mut to) = (source.chunks_exact(len), target.chunks_exact_mut(len));
    for (from, to) in from.by_ref().zip(to.by_ref()) {
        prefetch_ahead(from);
        cast_slice_mut(bits.as_mut_slice()).copy_from_slice(from);
        Floats(simd.widen_halves(bits)).store_slice(to);
    }
    to.into_remainder().iter_mut().zip(from.remainder()).for_each(|(to, from)| *to = from.to_f32());
}

#[inline(always)]
fn narrow_to_halves<S: Simd>(simd: S, source: &[f32], target: &mut [f16]) {
    let len = Floats::<S, 2>::LEN;
    let (mut from, mut to) = (source.chunks_exact(len), target.chunks_exact_mut(len));
    for (from, to) in from.by_ref().zip(to.by_ref()) {
        to.copy_from_slice(cast_slice(simd.narrow_to_halves(Floats::from_slice(simd, from).0).as_slice()));
    }
    to.into_remainder().iter_mut().zip(from.remainder()).for_each(|(to, &from)| *to = f16::from_f32(from));
}

fn vectorized<A: Element, B: Element>(source: &[u8], target: &mut [u8], cast: impl Fn(A) -> B) {
    const GROUP: usize = 64;
    #[inline(always)]
    fn groups<A: Copy, B>(source: &[[A; GROUP]], target: &mut [[B; GROUP]], cast: impl Fn(A) -> B) {
        for (values, results) in source.iter().zip(target) {
            // The CPU's prefetcher loses its way while the caller works on each block.
            for line in 0..size_of::<A>() {
                prefetch(values.as_ptr().wrapping_byte_add(GROUP * line + 4096));
            }
            for (result, &value) in results.iter_mut().zip(values) {
                *result = cast(value);
            }
        }
    }
    let (results, last_results) = cast_slice_mut::<u8, B>(target).as_chunks_mut();
    let (values, last_values) = cast_slice::<u8, A>(source).split_at(results.len() * GROUP);
    dispatch!(_simd => groups(values.as_chunks().0, results, &cast));
    each(cast_slice(last_values), cast_slice_mut(last_results), cast);
}

/// Maps a block of bytes to another, element by element.
#[inline(always)]
pub(crate) fn each<A: Element, B: Element>(source: &[u8], target: &mut [u8], function: impl Fn(A) -> B) {
    for (result, &value) in cast_slice_mut(target).iter_mut().zip(cast_slice(source)) {
        *result = function(value);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn bfloat16s_are_the_librarys() {
        for (high, low) in
            (0..1 << 16).flat_map(|high| [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff].map(|low| (high, low)))
        {
            let value = f32::from_bits(high << 16 | low);
            assert_eq!(super::nearest_bfloat16(value), corten_base::bf16::from_f32(value).to_bits());
        }
    }
}
