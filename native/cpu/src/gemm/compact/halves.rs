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
            dispatch!(simd => add_group(simd, weights, (bytes, pitch), is_f16, sums));
        }
    }
}

#[inline(always)]
fn add_group<S: Simd>(
    simd: S,
    weights: &[f32],
    (bytes, pitch): (&[u8], usize),
    is_f16: bool,
    sums: &mut [f32],
) {
    let (lanes, zero) = (F32s::<S>::LEN, F32s::splat(simd, 0.0));
    for (index, sums) in sums.chunks_mut(2 * lanes).enumerate() {
        let mut totals = [zero; 2];
        for (line, &weight) in weights.iter().enumerate() {
            let (own, mut words) = (&bytes[line * pitch + 4 * lanes * index..], zero);
            prefetch(own.as_ptr().wrapping_add(GROUP * pitch));
            // What lies past the sums' end reaches only lanes that are not stored.
            if let Some(whole) = own.get(..4 * lanes) {
                cast_slice_mut(words.as_mut_slice()).copy_from_slice(whole);
            } else {
                words = F32s::from_slice(simd, &padded(own)[..lanes]);
            }
            let bits = Floats([words]).to_bits();
            let [low, high] = match is_f16 {
                true => simd.widen_halves(words),
                false => [(bits << 16).to_float().0[0], (bits & 0xffff_0000).to_float().0[0]],
            };
            totals = [low.mul_add(weight, totals[0]), high.mul_add(weight, totals[1])];
        }
        let ordered = if is_f16 { totals } else { simd.interleave(totals[0], totals[1]) };
        for (sums, total) in sums.chunks_mut(lanes).zip(ordered) {
            (F32s::within(simd, sums) + total).store_within(sums);
        }
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [f32; 16] {
    let mut words = [0.0; 16];
    cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}
