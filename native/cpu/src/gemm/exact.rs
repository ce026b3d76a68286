//! Products of booleans, integers and complex numbers, in their own arithmetic.

use crate::arrays::matrix::Matrix;
use crate::math::number::Number;
use crate::{View, threads};
use corten_base::Result;

/// Rows of the right operand that every row of a task uses before moving on, while they are in the cache.
const DEPTH: usize = 128;

pub(super) fn multiply<T: Number>(
    left: View,
    right: View,
    pairs: super::Pairs,
    results: &mut [T],
) -> Result<()> {
    let (left, right) = (left.typed::<T>(|_| true)?, right.typed::<T>(super::has_contiguous_rows)?);
    let (left, right) = (left.view(), right.view());
    let (rows, depth, columns) = (left.shape()[left.layout.rank() - 2], left.width(), right.width());
    let (per_task, work) = (
        threads::items_per_task(results.len() / columns, depth * columns),
        results.len().saturating_mul(depth),
    );
    threads::for_chunks(results, per_task * columns, work, |start, chunk| {
        chunk.fill(T::ZERO);
        for first in (0..depth).step_by(DEPTH) {
            for (row, sums) in (start / columns..).zip(chunk.chunks_exact_mut(columns)) {
                let pair = pairs(row / rows);
                let (left, right) =
                    (Matrix::<T>::in_batch(left, pair[0]), Matrix::<T>::in_batch(right, pair[1]));
                dispatch!(_simd => for step in first..depth.min(first + DEPTH) {
                    let weight = left.get(row % rows, step);
                    for (sum, &value) in sums.iter_mut().zip(right.row(step)) {
                        *sum = sum.plus(weight.times(value));
                    }
                });
            }
        }
        Ok(())
    })
}
