//! Cholesky's factor.

use super::{FEW, SMALL, Square, divide, halves};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::math::number::Real;
use crate::math::rows::add_rows;
use crate::numerics::tiny;
use crate::simd::isa::Present;
use corten_base::Result;
use num_traits::Float;
use std::ops::Range;

impl<T: Real + Float> Square<T> {
    /// Makes some rows those of the factor's transpose, and the columns below them those of the negated factor. Returns
    /// whether the matrix is positive definite so far.
    fn factor_rows(&mut self, own: Range<usize>) -> Result<bool> {
        /// Rows of the triangle that one product updates.
        const STRIP: usize = 96;
        let (size, pitch) = (self.size, self.pitch);
        if let Some([first, second]) = halves(&own, size) {
            if !self.factor_rows(first.clone())? {
                return Ok(false);
            }
            for start in second.clone().step_by(STRIP) {
                self.update(first.clone(), start..second.end.min(start + STRIP), start..size)?;
            }
            return self.factor_rows(second);
        }
        let (done, rest) = self.values.split_at_mut(own.end * pitch);
        let isa = Present::current();
        let lanes = isa.lanes::<T>();
        let (rows, [mut roots, mut factors]) = (&mut done[own.start * pitch..], [[T::ZERO; SMALL]; 2]);
        let is_definite = dispatch!(isa, simd => 'rows: {
            for (at, root) in roots[..own.len()].iter_mut().enumerate() {
                let (above, target) = rows.split_at_mut(at * pitch);
                (0..at).for_each(|row| factors[row] = -above[row * pitch + own.start + at]);
                // Whole vectors, which the next row can read without waiting. What that leaves below the diagonal is not used.
                let (first, diagonal) = ((own.start + at) / lanes * lanes, at % lanes);
                let target = &mut target[first..size.next_multiple_of(lanes)];
                add_rows(simd, &factors[..at], (above.get(first..).unwrap_or_default(), pitch), target);
                if target[diagonal] <= T::ZERO || Float::is_nan(target[diagonal]) {
                    break 'rows false;
                }
                *root = target[diagonal].sqrt();
                divide(simd, target, *root);
            }
            true
        });
        for (at, &root) in roots[..own.len()].iter().enumerate() {
            (0..at).for_each(|row| rows[at * pitch + own.start + row] = -rows[row * pitch + own.start + at]);
            rows[at * pitch + own.start + at] = root;
        }
        let finished = Matrix::row_major(done, own.end, pitch).block(own.clone(), own.end..size);
        if is_definite && own.end < size {
            MatrixMut::new(rest, pitch)
                .block(0..size - own.end, own.clone())
                .copy_from(finished.transposed());
            dispatch!(_simd => for row in rest.chunks_exact_mut(pitch) {
                row[own.start..][..FEW].iter_mut().for_each(|value| *value = -*value);
            });
        }
        Ok(is_definite)
    }
}

/// From the lower triangle. Returns whether the matrix is positive definite.
pub(in crate::numerics) fn cholesky<T: Real + Float>(
    matrix: &[T],
    size: usize,
    results: &mut [T],
) -> Result<bool> {
    if size <= tiny::LARGEST {
        return Ok(tiny::cholesky(matrix, size, results));
    }
    let mut square = Square::of(Matrix::row_major(matrix, size, size).transposed())?;
    if !square.factor_rows(0..size)? {
        return Ok(false);
    }
    dispatch!(_simd => for (row, (target, values)) in results.chunks_exact_mut(size).zip(square.values.chunks_exact(square.pitch)).enumerate() {
        target[..row].iter_mut().zip(values).for_each(|(result, &value)| *result = -value);
        target[row] = values[row];
        target[row + 1..].fill(T::ZERO);
    });
    Ok(true)
}
