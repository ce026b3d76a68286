//! Gaussian elimination of real matrices: solutions, pivots and Cholesky's factor.
//!
//! Each step halves its rows or columns, and joins the halves by one product, so that most of the work is deep products.
//! Multipliers are kept negated, since a product can only add.

mod cholesky;
mod pivoted;

use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::{Epilogue, Right, accumulate, multiply_block};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd};
pub(super) use cholesky::cholesky;
use corten_base::Result;
use num_traits::Float;
pub(super) use pivoted::{pivots, solve, swap_rows};
use std::ops::Range;

/// So many rows or columns are eliminated with plain vectors.
const FEW: usize = 16;

/// A matrix of up to this size is not halved at all.
const SMALL: usize = 32;

/// With fewer multiplications, an update's operands take longer to move between the cores than it takes.
const FEWEST_SHARED: usize = 1 << 20;

/// None for a range that is not worth halving, in a matrix of a size.
fn halves(own: &Range<usize>, size: usize) -> Option<[Range<usize>; 2]> {
    let middle = own.start + (own.len() / 2).next_multiple_of(FEW);
    (own.len() > FEW && size > SMALL).then_some([own.start..middle, middle..own.end])
}

/// A square matrix on its way to its factors.
struct Square<T> {
    values: Scratch<T>,
    size: usize,
    pitch: usize,
}

impl<T: Real + Float> Square<T> {
    fn of(matrix: Matrix<T>) -> Result<Square<T>> {
        let (size, pitch) = (matrix.rows(), odd_pitch::<T>(matrix.rows()));
        let mut this = Square { values: Scratch::new(size * pitch)?, size, pitch };
        this.values.chunks_exact_mut(pitch).for_each(|row| row[size..].fill(T::ZERO));
        this.whole().block(0..size, 0..size).copy_from(matrix);
        Ok(this)
    }

    fn whole(&mut self) -> MatrixMut<'_, T> {
        MatrixMut::new(&mut self.values, self.pitch)
    }

    fn matrix(&self) -> Matrix<'_, T> {
        Matrix::row_major(&self.values, self.size, self.pitch).block(0..self.size, 0..self.size)
    }

    /// To some later rows and columns, adds the rows in `done` times their multipliers.
    fn update(&mut self, done: Range<usize>, rows: Range<usize>, columns: Range<usize>) -> Result<()> {
        assert!(done.end <= rows.start.min(columns.start));
        // With the zeros after a row, its last columns are whole vectors too, which the product reads in place.
        let (columns, whole) =
            (columns.start..columns.end.next_multiple_of(Present::current().lanes::<T>()), self.whole());
        // SAFETY: by the assertion, the three blocks lie apart.
        let [left, right, target] = unsafe {
            [(rows.clone(), done.clone()), (done, columns.clone()), (rows, columns)]
                .map(|(rows, columns)| whole.share_block(rows, columns))
        };
        let (left, right) = (left.as_matrix(), Right::Panels(right.as_matrix()));
        if target.rows() * target.columns() * left.columns() < FEWEST_SHARED {
            return multiply_block(Present::current(), left, right, &Epilogue::ACCUMULATE, target);
        }
        accumulate(left, right, target)
    }
}

#[inline(always)]
fn divide<T: Real, S: Simd>(simd: S, values: &mut [T], divisor: T) {
    for values in values.chunks_mut(Lanes::<T, S>::LEN) {
        (Lanes::<T, S>::within(simd, values) / divisor).store_within(values);
    }
}
