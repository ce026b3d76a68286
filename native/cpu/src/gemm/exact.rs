//! Products of booleans, integers and complex numbers, in their own arithmetic.

use super::small::Sizes;
use crate::arrays::copy::cast;
use crate::arrays::matrix::Matrix;
use crate::folds::reduce::fold_run;
use crate::math::number::Number;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use corten_base::{Layout, Result};

/// Rows of the right operand that every row of a task uses before moving on, while they are in the cache.
const DEPTH: usize = 128;

/// With shorter sides, converting the operands costs more than the float tiles gain.
const LEAST_SIDE: usize = 16;

/// Multiplies integers as float64, where every partial sum is exact. Returns whether they are that small.
pub(super) fn in_floats(left: View, right: View, pairs: super::Pairs, output: &mut Output) -> Result<bool> {
    let Sizes { rows, depth, columns } = super::sizes_of(left, right);
    // A copy of overlapping windows, or of a stack of which few matrices are picked, would dwarf the job.
    let is_worth_copying = |x: View, used: usize| {
        x.layout.size() <= used.saturating_mul(depth)
            && x.layout.size() <= x.bytes.len() / x.dtype.size() + output.size()
    };
    if rows.min(depth).min(columns) < LEAST_SIDE
        || !is_worth_copying(left, output.size() / columns)
        || !is_worth_copying(right, output.size() / rows)
    {
        return Ok(false);
    }
    let (left, right) = (left.dense::<f64>()?, right.dense::<f64>()?);
    let largest = |all: &[f64]| dispatch!(_simd => fold_run(all, 0.0, |a: f64, b: f64| if a.abs() > b.abs() { a.abs() } else { b.abs() }));
    if largest(left.values()) * largest(right.values()) * depth as f64 >= (1u64 << 52) as f64 {
        return Ok(false);
    }
    let (mut sums, layout) = (Scratch::<f64>::new(output.size())?, Layout::row_major(output.shape));
    super::paired(left.view(), right.view(), pairs, &mut Output::of(&mut sums, layout.shape()))?;
    // Through int64, so that a sum past its own dtype wraps.
    cast(View::of(&sums, &layout).dense::<i64>()?.view(), output).map(|()| true)
}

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
