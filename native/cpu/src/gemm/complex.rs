//! Complex products as real ones. A row of complex numbers is a real row of twice the length, and its multiple by
//! `a + bi` is `a` times that row plus `b` times the row times `i`.

use super::small::Sizes;
use super::{Epilogue, Pairs, Right, multiply_batch, sizes_of};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::memory::Scratch;
use crate::{View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Complex32, Result};

pub(crate) fn times_i(row: &[f32], target: &mut [f32]) {
    dispatch!(_simd => for (&[real, imaginary], result) in row.as_chunks().0.iter().zip(target.as_chunks_mut().0) {
        *result = [-imaginary, real];
    })
}

/// Each row of so many complex numbers, followed by itself times `i`.
pub(crate) fn with_turned_rows(values: &[Complex32], columns: usize) -> Result<Scratch<f32>> {
    let (mut pairs, len) = (Scratch::<f32>::new(4 * values.len())?, 2 * columns);
    let per_task = threads::items_per_task(values.len() / columns, 2 * len) * 2 * len;
    threads::for_chunks(&mut pairs, per_task, 4 * values.len(), |start, pairs| {
        for (row, pair) in
            cast_slice(&values[start / 4..]).chunks_exact(len).zip(pairs.chunks_exact_mut(2 * len))
        {
            pair[..len].copy_from_slice(row);
            times_i(row, &mut pair[len..]);
        }
        Ok(())
    })?;
    Ok(pairs)
}

/// Whether the right operand's copy repays itself.
pub(super) fn suits(Sizes { rows, depth, columns }: Sizes) -> bool {
    rows.min(depth).min(columns) >= 8
}

pub(super) fn multiply(left: View, right: View, pairs: Pairs, results: &mut [Complex32]) -> Result<()> {
    let Sizes { rows, depth, columns } = sizes_of(left, right);
    let (lefts, rights) = (left.dense::<Complex32>()?, with_turned_rows(right.dense()?.values(), columns)?);
    let operands = |index| {
        let [left, right] = pairs(index);
        let left = Matrix::row_major(cast_slice(&lefts.values()[left * rows * depth..]), rows, 2 * depth);
        (
            left.into(),
            Right::Plain(Matrix::row_major(&rights[4 * right * depth * columns..], 2 * depth, 2 * columns)),
        )
    };
    let count = results.len() / (rows * columns);
    multiply_batch(
        count,
        &operands,
        &Epilogue::NONE,
        MatrixMut::new(cast_slice_mut::<_, f32>(results), 2 * columns),
    )
}
