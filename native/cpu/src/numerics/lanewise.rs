//! Elimination of many small real matrices side by side. Each is a lane, and pivots by choosing between rows.

use super::balance::{are_moderate, has_huge};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::view::Typed;
use crate::math::number::Real;
use crate::math::totals::{Inexact, Product};
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::simd::{Floats, Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{Factor, Kind, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Of a matrix with its right-hand sides. More would leave the L1 cache.
const MOST_ELEMENTS: usize = 640;

const FEWEST_MATRICES: usize = 4;

/// Returns false if the matrices must be taken one by one: so if any is singular, or has extreme values.
pub(super) fn factor(kind: Factor, inputs: &[View], output: &mut Output) -> Result<bool> {
    let (batch, size) = (inputs[0].shape()[0], inputs[0].shape()[1]);
    let sides = inputs.get(1).map_or(0, View::width);
    let serves = matches!(kind, Factor::Solve | Factor::Determinant | Factor::Cholesky)
        && output.dtype.kind() == Kind::Float
        && batch >= FEWEST_MATRICES
        && size * (size + sides) <= MOST_ELEMENTS
        && !output.bytes.is_empty();
    if !serves {
        return Ok(false);
    }
    let (isa, len, work) = (Present::current(), output.size() / batch, size * (size + sides) * (size + 4));
    let are_done = AtomicBool::new(true);
    with_real!(output.dtype, T => {
        let (matrices, rights) = (inputs[0].dense::<T>()?, inputs.get(1).map(|right| right.dense::<T>()).transpose()?);
        let (matrices, rights) = (matrices.values(), rights.as_ref().map_or(&[][..], Typed::values));
        let lanes = isa.lanes::<T>();
        let per_task = threads::items_per_task(batch, work).next_multiple_of(lanes);
        threads::for_chunks(output.values::<T>(), per_task * len, batch.saturating_mul(work), |start, chunk| {
            let mut group = Group { isa, size, sides, values: Scratch::new(size * (size + sides) * lanes)? };
            let are_own_done = (start / len..).step_by(lanes).zip(chunk.chunks_mut(lanes * len)).all(|(first, results)| {
                let count = results.len() / len;
                let own = |len: usize| first * len..(first + count) * len;
                let (matrices, rights) = (&matrices[own(size * size)], &rights[own(size * sides)]);
                are_moderate(matrices) && !has_huge(rights) && group.factor(kind, matrices, rights, results)
            });
            are_done.fetch_and(are_own_done, Relaxed);
            Ok(())
        })?
    });
    Ok(are_done.into_inner())
}

/// Room for a vector's worth of matrices, each element a vector.
struct Group<T> {
    isa: Present,
    size: usize,
    /// How many right-hand sides there are.
    sides: usize,
    values: Scratch<T>,
}

impl<T: Real + Inexact> Group<T> {
    /// Returns false if a matrix is singular or not definite.
    fn factor(&mut self, kind: Factor, matrices: &[T], rights: &[T], results: &mut [T]) -> bool {
        let (size, sides, lanes) = (self.size, self.sides, self.isa.lanes::<T>());
        let count = matrices.len() / (size * size);
        if count < lanes {
            self.values.fill(T::ONE);
        }
        let (left, right) = self.values.split_at_mut(size * size * lanes);
        for (target, source) in [(&mut *left, matrices), (&mut *right, rights)] {
            let (mut target, len) = (MatrixMut::new(target, lanes), source.len() / count);
            target.block(0..len, 0..count).copy_from(Matrix::row_major(source, count, len).transposed());
        }
        dispatch!(self.isa, simd => match kind {
            Factor::Cholesky => cholesky(simd, left, size),
            _ => solve(simd, left, right, size, sides),
        });
        let pivots = |lane: usize| left[lane..].iter().step_by((size + 1) * lanes).copied();
        if !(0..count).flat_map(pivots).all(|pivot| pivot != T::ZERO && !pivot.is_nan()) {
            return false;
        }
        if kind == Factor::Determinant {
            for (lane, result) in results.iter_mut().enumerate() {
                *result = pivots(lane).fold(Product::new(), Product::with).value();
            }
            return true;
        }
        let (source, len) = (if kind == Factor::Solve { right } else { left }, results.len() / count);
        let source = Matrix::row_major(source, len, lanes).block(0..len, 0..count);
        MatrixMut::new(results, len).copy_from(source.transposed());
        true
    }
}

#[inline(always)]
fn element<T: Real, S: Simd>(simd: S, values: &[T], at: usize) -> Lanes<T, S> {
    Lanes::from_slice(simd, &values[at * Lanes::<T, S>::LEN..][..Lanes::<T, S>::LEN])
}

#[inline(always)]
fn set<T: Real, S: Simd>(values: &mut [T], at: usize, value: Lanes<T, S>) {
    value.store_slice(&mut values[at * Lanes::<T, S>::LEN..][..Lanes::<T, S>::LEN]);
}

/// Two rows of a matrix of some width, from a column on, as pairs of elements.
#[inline(always)]
fn row_pairs<T: Real, S: Simd>(
    values: &mut [T],
    width: usize,
    [upper, lower]: [usize; 2],
    column: usize,
) -> impl Iterator<Item = (&mut [T], &mut [T])> {
    let lanes = Lanes::<T, S>::LEN;
    let (above, below) = values.split_at_mut(lower * width * lanes);
    let own = column * lanes..width * lanes;
    above[upper * width * lanes..][own.clone()]
        .chunks_exact_mut(lanes)
        .zip(below[own].chunks_exact_mut(lanes))
}

/// Leaves the pivots on the diagonal, and the solutions in place of the right-hand sides. A row that moves down is
/// negated, which keeps the determinant.
#[inline(always)]
fn solve<T: Real, S: Simd>(simd: S, left: &mut [T], right: &mut [T], size: usize, sides: usize) {
    let zero = Lanes::<T, S>::splat(simd, T::ZERO);
    for column in 0..size {
        for row in column + 1..size {
            let own = Floats([element(simd, left, row * size + column)]).abs().0[0];
            let best = Floats([element(simd, left, column * size + column)]).abs().0[0];
            for (values, width, first) in [(&mut *left, size, column), (&mut *right, sides, 0)] {
                for (upper, lower) in row_pairs::<T, S>(values, width, [column, row], first) {
                    let (a, b) = (Lanes::from_slice(simd, upper), Lanes::from_slice(simd, lower));
                    a.replace_where_above(own, best, b).store_slice(upper);
                    b.replace_where_above(own, best, zero - a).store_slice(lower);
                }
            }
        }
        for row in column + 1..size {
            let factor =
                zero - element(simd, left, row * size + column) / element(simd, left, column * size + column);
            for (values, width, first) in [(&mut *left, size, column + 1), (&mut *right, sides, 0)] {
                for (upper, lower) in row_pairs::<T, S>(values, width, [column, row], first) {
                    // Rounding the product lets proportional rows cancel, so that they show as singular.
                    (Lanes::from_slice(simd, upper) * factor + Lanes::from_slice(simd, lower))
                        .store_slice(lower);
                }
            }
        }
    }
    for column in (0..size).rev().filter(|_| sides > 0) {
        let pivot = element(simd, left, column * size + column);
        for at in column * sides..(column + 1) * sides {
            set(right, at, element(simd, right, at) / pivot);
        }
        for row in 0..column {
            let factor = zero - element(simd, left, row * size + column);
            for (upper, lower) in row_pairs::<T, S>(right, sides, [row, column], 0) {
                Lanes::from_slice(simd, lower)
                    .mul_add(factor, Lanes::from_slice(simd, upper))
                    .store_slice(upper);
            }
        }
    }
}

/// From the lower triangle. A matrix that is not definite gets a zero or NaN on its diagonal.
#[inline(always)]
fn cholesky<T: Real, S: Simd>(simd: S, values: &mut [T], size: usize) {
    for column in 0..size {
        for row in column..size {
            let mut rest = element::<T, S>(simd, values, row * size + column);
            for at in 0..column {
                rest =
                    rest - element(simd, values, row * size + at) * element(simd, values, column * size + at);
            }
            set(values, column * size + row, if row == column { rest } else { Lanes::splat(simd, T::ZERO) });
            let diagonal = element(simd, values, column * size + column);
            set(
                values,
                row * size + column,
                if row == column { Floats([rest]).sqrt().0[0] } else { rest / diagonal },
            );
        }
    }
}
