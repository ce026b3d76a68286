//! Gaussian elimination of real matrices: solutions, pivots and Cholesky's factor.
//!
//! A few rows at a time are eliminated with vectors, and the rest of the matrix follows as one product. So a small matrix
//! costs no more than its arithmetic, and a large one runs on every thread.

use super::tiny;
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::accumulate;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};
use corten_base::Result;
use num_traits::Float;
use std::ops::Range;

/// A matrix with any right-hand sides after it. Rows go on to whole vectors.
struct Rows<T> {
    values: Scratch<T>,
    size: usize,
    /// Up to the end of the right-hand sides.
    width: usize,
    pitch: usize,
    /// Rows that are eliminated at once.
    block: usize,
}

impl<T: Real + Float> Rows<T> {
    fn new(size: usize, sides: usize) -> Result<Rows<T>> {
        let (width, block) = (size + sides, if size > 512 { 64 } else { 32 });
        let pitch =
            if size > block { odd_pitch::<T>(width) } else { width.next_multiple_of(64 / size_of::<T>()) };
        Ok(Rows { values: Scratch::zeroed(size * pitch)?, size, width, pitch, block })
    }

    fn blocks(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + use<T> {
        let (size, block) = (self.size, self.block);
        (0..size).step_by(block).map(move |start| start..size.min(start + block))
    }

    fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Matrix<'_, T> {
        Matrix::row_major(&self.values, self.size, self.pitch).block(rows, columns)
    }

    /// Leaves the upper triangle, and the right-hand sides that go with it. Returns whether the number of swaps was odd,
    /// or none at a pivot of zero.
    fn eliminate(&mut self) -> Result<Option<bool>> {
        let (size, width, pitch, mut is_odd) = (self.size, self.width, self.pitch, false);
        for own in self.blocks() {
            // The last block takes the right-hand sides along. For each row, the factors of the block's rows that it gets.
            let (end, mut factors) = (
                if own.end == size { width } else { own.end },
                Scratch::<T>::new((size - own.start) * own.len())?,
            );
            if dispatch!(simd => self.eliminate_columns(simd, own.clone(), end, &mut factors, &mut is_odd))
                .is_none()
            {
                return Ok(None);
            }
            if own.end < size {
                let (done, rest) = self.values.split_at_mut(own.end * pitch);
                dispatch!(simd => for row in 1..own.len() {
                    let (above, target) = done[own.start * pitch..].split_at_mut(row * pitch);
                    add_rows(simd, &factors[row * own.len()..][..row], (&above[end..], pitch), &mut target[end..width]);
                });
                accumulate(
                    Matrix::row_major(&factors[own.len() * own.len()..], size - own.end, own.len()),
                    Matrix::row_major(done, own.end, pitch).block(own.clone(), end..width),
                    MatrixMut::new(rest, pitch).block(0..size - own.end, end..width),
                )?;
            }
        }
        Ok(Some(is_odd))
    }

    /// Apart from swapping rows, this changes only the columns before `end`. What lies below the diagonal is never read.
    #[inline(always)]
    fn eliminate_columns<S: Simd>(
        &mut self,
        simd: S,
        own: Range<usize>,
        end: usize,
        factors: &mut [T],
        is_odd: &mut bool,
    ) -> Option<()> {
        let (size, pitch, lanes, values) = (self.size, self.pitch, Lanes::<T, S>::LEN, &mut *self.values);
        for column in own.clone() {
            let (mut best, mut largest) = (column, T::ZERO);
            for row in column..size {
                let magnitude = values[row * pitch + column].abs();
                (best, largest) =
                    std::hint::select_unpredictable(magnitude > largest, (row, magnitude), (best, largest));
            }
            let pivot = Some(values[best * pitch + column]).filter(|&pivot| pivot != T::ZERO)?;
            if best != column {
                swap_rows(values, pitch, [column, best], own.start..pitch);
                swap_rows(factors, own.len(), [column - own.start, best - own.start], 0..column - own.start);
                *is_odd = !*is_odd;
            }
            let (upper, lower) = values.split_at_mut((column + 1) * pitch);
            let span = (column + 1) / lanes * lanes..end.next_multiple_of(lanes);
            let source = &upper[column * pitch..][span.clone()];
            for (row, target) in (column + 1 - own.start..).zip(lower.chunks_exact_mut(pitch)) {
                let factor = -target[column] / pivot;
                factors[row * own.len() + column - own.start] = factor;
                for (target, source) in
                    target[span.clone()].chunks_exact_mut(lanes).zip(source.chunks_exact(lanes))
                {
                    Lanes::<T, S>::from_slice(simd, source)
                        .mul_add(factor, Lanes::from_slice(simd, target))
                        .store_slice(target);
                }
            }
        }
        Some(())
    }

    /// From the upper triangle.
    fn substitute(&mut self, results: &mut [T]) -> Result<()> {
        let (size, width, count) = (self.size, self.width, self.width - self.size);
        MatrixMut::new(results, count).copy_from(self.part(0..size, size..width));
        let mut factors = [T::ZERO; 64];
        for own in self.blocks().rev() {
            let (above, solved) = results[..own.end * count].split_at_mut(own.start * count);
            dispatch!(simd => for row in own.clone().rev() {
                let (line, (target, below)) = (&self.values[row * self.pitch..], solved[(row - own.start) * count..].split_at_mut(count));
                let factors = &mut factors[..own.end - row - 1];
                factors.iter_mut().zip(&line[row + 1..]).for_each(|(factor, &value)| *factor = -value);
                add_rows(simd, factors, (below, count), target);
                target.iter_mut().for_each(|value| *value = *value / line[row]);
            });
            if own.start > 0 {
                let mut negated = Scratch::<T>::new(solved.len())?;
                negated.iter_mut().zip(&*solved).for_each(|(slot, &value)| *slot = -value);
                let right = Matrix::row_major(&negated, own.len(), count);
                accumulate(self.part(0..own.start, own.clone()), right, MatrixMut::new(above, count))?;
            }
        }
        Ok(())
    }

    fn fill(&mut self, first: usize, matrix: &[T]) {
        let len = matrix.len() / self.size;
        for (row, values) in self.values.chunks_exact_mut(self.pitch).zip(matrix.chunks_exact(len)) {
            row[first..first + len].copy_from_slice(values);
        }
    }
}

#[inline(always)]
fn swap_rows<T>(values: &mut [T], pitch: usize, [upper, lower]: [usize; 2], columns: Range<usize>) {
    let (first, second) = values.split_at_mut(lower * pitch);
    first[upper * pitch..][columns.clone()].swap_with_slice(&mut second[columns]);
}

/// Adds rows that lie a pitch apart, each times its factor.
#[inline(always)]
fn add_rows<T: Real, S: Simd>(simd: S, factors: &[T], (rows, pitch): (&[T], usize), target: &mut [T]) {
    let (len, mut column) = (Floats::<S, BUNDLE, T>::LEN, 0);
    while column + len <= target.len() {
        let mut sums = Floats::<S, BUNDLE, T>::from_slice(simd, &target[column..][..len]);
        for (row, &factor) in factors.iter().enumerate() {
            sums = Floats::from_slice(simd, &rows[row * pitch + column..][..len])
                .mul_add(Floats::<S, BUNDLE, T>::splat(simd, factor), sums);
        }
        sums.store_slice(&mut target[column..]);
        column += len;
    }
    while column < target.len() {
        let mut sums = Lanes::<T, S>::within(simd, &target[column..]);
        for (row, &factor) in factors.iter().enumerate() {
            sums = Lanes::within(simd, &rows[row * pitch + column..]).mul_add(factor, sums);
        }
        sums.store_within(&mut target[column..]);
        column += Lanes::<T, S>::LEN;
    }
}

/// Returns whether there is one solution.
pub(super) fn solve<T: Real + Float>(
    matrix: &[T],
    size: usize,
    right: &[T],
    results: &mut [T],
) -> Result<bool> {
    if size <= tiny::LARGEST && right.len() <= 2 * size * size {
        return Ok(tiny::solve(matrix, size, right, results));
    }
    let mut rows = Rows::new(size, right.len() / size)?;
    rows.fill(0, matrix);
    rows.fill(size, right);
    let is_regular = rows.eliminate()?.is_some();
    if is_regular {
        rows.substitute(results)?;
    }
    Ok(is_regular)
}

/// Numbers whose product is the determinant.
pub(super) fn pivots<T: Real + Float>(matrix: &[T], size: usize, results: &mut [T]) -> Result<()> {
    if size <= tiny::LARGEST {
        tiny::pivots(matrix, size, results);
        return Ok(());
    }
    let mut rows = Rows::new(size, 0)?;
    rows.fill(0, matrix);
    let Some(is_odd) = rows.eliminate()? else {
        results.fill(T::ZERO);
        return Ok(());
    };
    results
        .iter_mut()
        .zip(rows.values.iter().step_by(rows.pitch + 1))
        .for_each(|(result, &pivot)| *result = pivot);
    results[0] = if is_odd { -results[0] } else { results[0] };
    Ok(())
}

/// From the lower triangle. Returns whether the matrix is positive definite.
pub(super) fn cholesky<T: Real + Float>(matrix: &[T], size: usize, results: &mut [T]) -> Result<bool> {
    /// Rows of the triangle that one product updates.
    const STRIP: usize = 192;
    if size <= tiny::LARGEST {
        return Ok(tiny::cholesky(matrix, size, results));
    }
    // The factor is built as its transpose. What lies below the diagonal is never read.
    let (mut rows, mut factors) = (Rows::<T>::new(size, 0)?, [T::ZERO; 64]);
    let pitch = rows.pitch;
    MatrixMut::new(&mut rows.values, pitch)
        .block(0..size, 0..size)
        .copy_from(Matrix::row_major(matrix, size, size).transposed());
    for own in rows.blocks() {
        let (done, rest) = rows.values.split_at_mut(own.end * pitch);
        let is_definite = dispatch!(simd => 'rows: {
            for row in own.clone() {
                let (above, target) = done[own.start * pitch..].split_at_mut((row - own.start) * pitch);
                let factors = &mut factors[..row - own.start];
                factors.iter_mut().enumerate().for_each(|(at, factor)| *factor = -above[at * pitch + row]);
                add_rows(simd, factors, (above.get(row..).unwrap_or_default(), pitch), &mut target[row..size]);
                if target[row] <= T::ZERO || Float::is_nan(target[row]) {
                    break 'rows false;
                }
                let root = target[row].sqrt();
                target[row..size].iter_mut().for_each(|value| *value = *value / root);
                target[row] = root;
            }
            true
        });
        if !is_definite {
            return Ok(false);
        }
        for first in (own.end..size).step_by(STRIP) {
            let (count, finished) = (
                STRIP.min(size - first),
                Matrix::row_major(done, own.end, pitch).block(own.clone(), first..size),
            );
            let mut left = Scratch::<T>::new(count * own.len())?;
            MatrixMut::new(&mut left, own.len())
                .copy_from(finished.block(0..own.len(), 0..count).transposed());
            left.iter_mut().for_each(|value| *value = -*value);
            let (mut all, strip) = (MatrixMut::new(rest, pitch), first - own.end..first - own.end + count);
            accumulate(Matrix::row_major(&left, count, own.len()), finished, all.block(strip, first..size))?;
        }
    }
    MatrixMut::new(results, size).copy_from(rows.part(0..size, 0..size).transposed());
    results.chunks_exact_mut(size).enumerate().for_each(|(row, values)| values[row + 1..].fill(T::ZERO));
    Ok(true)
}
