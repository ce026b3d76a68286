//! Weighted sums of the lines of a 16-bit matrix, which are widened in registers.

use super::lines::Lines;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::simd::isa::prefetch;
use crate::simd::{F32s, Floats, Simd};
use bytemuck::cast_slice_mut;
use corten_base::DType;

/// Lines that are summed in registers before they join the totals.
const GROUP: usize = 8;

/// Adds to each row of `sums` the lines from a column on, weighted by a row of the input.
pub(super) fn weigh(input: Matrix<f32>, lines: &Lines, column: usize, mut sums: MatrixMut<f32>) {
    let (pitch, is_f16) = (2 * lines.len, lines.dtype == DType::F16);
    for first in (0..input.columns()).step_by(GROUP) {
        let bytes = &lines.bytes[first * pitch + 2 * column..];
        for row in 0..input.rows() {
            let (weights, sums) = (&input.row(row)[first..input.columns().min(first + GROUP)], sums.row(row));
            match is_f16 {
                true => dispatch!(simd => add_group::<_, true>(simd, weights, (bytes, pitch), sums)),
                false => dispatch!(simd => add_group::<_, false>(simd, weights, (bytes, pitch), sums)),
            }
        }
    }
}

#[inline(always)]
fn add_group<S: Simd, const IS_F16: bool>(
    simd: S,
    weights: &[f32],
    (bytes, pitch): (&[u8], usize),
    sums: &mut [f32],
) {
    let (lanes, mut done) = (F32s::<S>::LEN, 0);
    if let Ok(weights) = <[f32; GROUP]>::try_from(weights) {
        done = sums.len() / (2 * lanes);
        assert!((GROUP - 1) * pitch + 4 * lanes * done <= bytes.len());
        for (index, sums) in sums.chunks_exact_mut(2 * lanes).enumerate() {
            let mut totals = [F32s::splat(simd, 0.0); 2];
            for (line, weight) in weights.into_iter().enumerate() {
                let start = line * pitch + 4 * lanes * index;
                prefetch(bytes.as_ptr().wrapping_add(start + GROUP * pitch));
                // SAFETY: the assertion covers the last vector of the last line.
                let own = unsafe { bytes.get_unchecked(start..start + 4 * lanes) };
                totals = with_line::<S, IS_F16>(simd, totals, own, weight);
            }
            add_totals::<S, IS_F16>(simd, totals, sums);
        }
    }
    for (index, sums) in sums.chunks_mut(2 * lanes).enumerate().skip(done) {
        let mut totals = [F32s::splat(simd, 0.0); 2];
        for (line, &weight) in weights.iter().enumerate() {
            // What lies past the sums' end reaches only lanes that are not stored.
            let own = &bytes[line * pitch + 4 * lanes * index..];
            totals = match own.get(..4 * lanes) {
                Some(whole) => with_line::<S, IS_F16>(simd, totals, whole, weight),
                None => with_line::<S, IS_F16>(simd, totals, &padded(own)[..4 * lanes], weight),
            };
        }
        add_totals::<S, IS_F16>(simd, totals, sums);
    }
}

/// The totals of bfloat16 are those of the even columns and of the odd ones.
#[inline(always)]
fn with_line<S: Simd, const IS_F16: bool>(
    simd: S,
    totals: [F32s<S>; 2],
    bytes: &[u8],
    weight: f32,
) -> [F32s<S>; 2] {
    let mut words = F32s::splat(simd, 0.0);
    cast_slice_mut(words.as_mut_slice()).copy_from_slice(bytes);
    let bits = Floats([words]).to_bits();
    let [low, high] = match IS_F16 {
        true => simd.widen_halves(words),
        false => [(bits << 16).to_float().0[0], (bits & 0xffff_0000).to_float().0[0]],
    };
    [low.mul_add(weight, totals[0]), high.mul_add(weight, totals[1])]
}

#[inline(always)]
fn add_totals<S: Simd, const IS_F16: bool>(simd: S, totals: [F32s<S>; 2], sums: &mut [f32]) {
    let ordered = if IS_F16 { totals } else { simd.interleave(totals[0], totals[1]) };
    for (sums, total) in sums.chunks_mut(F32s::<S>::LEN).zip(ordered) {
        (F32s::within(simd, sums) + total).store_within(sums);
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 64] {
    let mut whole = [0; 64];
    whole[..bytes.len()].copy_from_slice(bytes);
    whole
}
