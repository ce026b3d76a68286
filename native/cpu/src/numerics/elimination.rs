//! Gaussian elimination of real matrices: solutions, pivots and Cholesky's factor.
//!
//! Each step halves its rows or columns, and joins the halves by one product, so that most of the work is deep products.
//! Multipliers are kept negated, since a product can only add.

use super::rows::add_rows;
use super::tiny;
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::accumulate;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::threads;
use corten_base::Result;
use num_traits::Float;
use std::ops::Range;

/// So many rows or columns are eliminated with plain vectors.
const FEW: usize = 16;

/// Right-hand sides that one thread solves for.
const SIDES: usize = 64;

/// None for a range that is not worth halving.
fn halves(own: &Range<usize>) -> Option<[Range<usize>; 2]> {
    let middle = own.start + (own.len() / 2).next_multiple_of(FEW);
    (own.len() > FEW).then_some([own.start..middle, middle..own.end])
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
        let whole = self.whole();
        // SAFETY: by the assertion, the three blocks lie apart.
        let [left, right, target] = unsafe {
            [(rows.clone(), done.clone()), (done, columns.clone()), (rows, columns)]
                .map(|(rows, columns)| whole.share_block(rows, columns))
        };
        accumulate(left.as_matrix(), right.as_matrix(), target)
    }

    /// Leaves the upper triangle, and the multipliers below it. Returns the row that each one was swapped with in its
    /// turn, or none at a pivot of zero.
    fn eliminate(&mut self) -> Result<Option<Vec<usize>>> {
        let (mut swaps, mut panel) = (Vec::with_capacity(self.size), Scratch::zeroed(FEW * self.pitch)?);
        Ok(self.eliminate_columns(0..self.size, &mut panel, &mut swaps)?.then_some(swaps))
    }

    fn eliminate_columns(
        &mut self,
        own: Range<usize>,
        panel: &mut [T],
        swaps: &mut Vec<usize>,
    ) -> Result<bool> {
        let (size, pitch) = (self.size, self.pitch);
        if let Some([first, second]) = halves(&own) {
            if !self.eliminate_columns(first.clone(), panel, swaps)? {
                return Ok(false);
            }
            let whole = self.whole();
            // SAFETY: the blocks have different columns.
            let [lower, sides] = [first.clone(), second.clone()]
                .map(|columns| unsafe { whole.share_block(first.clone(), columns) });
            by_sides(sides, &|sides| substitute(lower.as_matrix(), Way::Down, sides))?;
            self.update(first, second.start..size, second.clone())?;
            return self.eliminate_columns(second, panel, swaps);
        }
        // As rows, a column's pivot and its multipliers are found with vectors.
        let (height, mut columns) = (size - own.start, MatrixMut::new(panel, pitch));
        columns
            .block(0..own.len(), 0..height)
            .copy_from(self.matrix().block(own.start..size, own.clone()).transposed());
        let panel = &mut panel[..own.len() * pitch];
        let Some(pivots) = dispatch!(simd => eliminate_panel(simd, panel, pitch, height)) else {
            return Ok(false);
        };
        for (row, pivot) in own.clone().zip(pivots) {
            swaps.push(own.start + pivot);
            swap_rows(&mut self.values, pitch, [row, own.start + pivot]);
        }
        let columns = Matrix::row_major(panel, own.len(), pitch).block(0..own.len(), 0..height);
        self.whole().block(own.start..size, own).copy_from(columns.transposed());
        Ok(true)
    }

    /// Makes some rows those of the factor's transpose, and the columns below them those of the negated factor. Returns
    /// whether the matrix is positive definite so far.
    fn factor_rows(&mut self, own: Range<usize>) -> Result<bool> {
        /// Rows of the triangle that one product updates.
        const STRIP: usize = 96;
        let (size, pitch) = (self.size, self.pitch);
        if let Some([first, second]) = halves(&own) {
            if !self.factor_rows(first.clone())? {
                return Ok(false);
            }
            for start in second.clone().step_by(STRIP) {
                self.update(first.clone(), start..second.end.min(start + STRIP), start..size)?;
            }
            return self.factor_rows(second);
        }
        let (done, rest) = self.values.split_at_mut(own.end * pitch);
        let mut factors = [T::ZERO; FEW];
        let is_definite = dispatch!(simd => 'rows: {
            for row in own.clone() {
                let (above, target) = done[own.start * pitch..].split_at_mut((row - own.start) * pitch);
                let factors = &mut factors[..row - own.start];
                factors.iter_mut().enumerate().for_each(|(at, factor)| *factor = -above[at * pitch + row]);
                target[own.start..row].copy_from_slice(factors);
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

/// Of up to [`FEW`] columns of a height, which are the panel's rows. Returns where each pivot was.
#[inline(always)]
fn eliminate_panel<T: Real + Float, S: Simd>(
    simd: S,
    panel: &mut [T],
    pitch: usize,
    height: usize,
) -> Option<[usize; FEW]> {
    let (lanes, mut pivots) = (Lanes::<T, S>::LEN, [0; FEW]);
    for (at, place) in pivots[..panel.len() / pitch].iter_mut().enumerate() {
        let (candidates, mut largest) =
            (&panel[at * pitch..][at..height], Lanes::<T, S>::splat(simd, T::ZERO));
        for values in candidates.chunks(lanes) {
            let values = Lanes::<T, S>::within(simd, values);
            largest = largest.max(values.max(values * -T::ONE));
        }
        let largest = Some(largest.reduce_max()).filter(|&largest| largest != T::ZERO)?;
        *place = at + candidates.iter().position(|value| value.abs() == largest).unwrap_or(0);
        panel.chunks_exact_mut(pitch).for_each(|column| column.swap(at, *place));
        let (column, later) = panel[at * pitch..].split_at_mut(pitch);
        let (pivot, multipliers) = (-column[at], &mut column[at + 1..height]);
        multipliers.iter_mut().for_each(|value| *value = *value / pivot);
        for other in later.chunks_exact_mut(pitch) {
            add_rows(simd, &[other[at]], (multipliers, 0), &mut other[at + 1..height]);
        }
    }
    Some(pivots)
}

fn swap_rows<T>(values: &mut [T], pitch: usize, rows: [usize; 2]) {
    if let Ok([first, second]) = values.get_disjoint_mut(rows.map(|row| row * pitch..(row + 1) * pitch)) {
        first.swap_with_slice(second);
    }
}

/// Shares out the columns of right-hand sides.
fn by_sides<T: Real>(sides: MatrixMut<T>, solve: &(dyn Fn(MatrixMut<T>) -> Result<()> + Sync)) -> Result<()> {
    let (rows, count) = (sides.rows(), sides.columns());
    threads::for_each(count.div_ceil(SIDES), (rows * rows).saturating_mul(count) / 6, |task| {
        // SAFETY: each task has its own columns.
        solve(unsafe { sides.share_block(0..rows, task * SIDES..count.min((task + 1) * SIDES)) })
    })
}

/// Down the lower triangle, whose diagonal counts as ones, or up the upper one.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Down,
    Up,
}

/// Solves with a triangle that is negated off its diagonal.
fn substitute<T: Real>(triangle: Matrix<T>, way: Way, mut sides: MatrixMut<T>) -> Result<()> {
    let (size, count) = (sides.rows(), sides.columns());
    if let Some([upper, lower]) = halves(&(0..size)) {
        let [first, second] = if way == Way::Down { [upper, lower] } else { [lower, upper] };
        substitute(triangle.block(first.clone(), first.clone()), way, sides.block(first.clone(), 0..count))?;
        // SAFETY: the blocks have different rows.
        let [solved, target] =
            [&first, &second].map(|rows| unsafe { sides.share_block(rows.clone(), 0..count) });
        accumulate(triangle.block(second.clone(), first), solved.as_matrix(), target)?;
        return substitute(
            triangle.block(second.clone(), second.clone()),
            way,
            sides.block(second, 0..count),
        );
    }
    // A copy of the solved rows, since other threads may have what lies between those.
    let mut rows = [[T::ZERO; SIDES]; FEW];
    dispatch!(simd => for turn in 0..size {
        let (row, solved) = if way == Way::Down { (turn, 0..turn) } else { (size - 1 - turn, size - turn..size) };
        let (line, target) = (triangle.row(row), sides.row(row));
        add_rows(simd, &line[solved.clone()], (rows[solved].as_flattened(), SIDES), target);
        if way == Way::Up {
            target.iter_mut().for_each(|value| *value = *value / line[row]);
        }
        rows[row][..count].copy_from_slice(target);
    });
    Ok(())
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
    let mut square = Square::of(Matrix::row_major(matrix, size, size))?;
    let Some(swaps) = square.eliminate()? else { return Ok(false) };
    let (count, mut order) = (right.len() / size, Vec::from_iter(0..size));
    swaps.into_iter().enumerate().for_each(|(row, other)| order.swap(row, other));
    dispatch!(_simd => for (row, values) in square.values.chunks_exact_mut(square.pitch).enumerate() {
        values[row + 1..size].iter_mut().for_each(|value| *value = -*value);
    });
    let (factors, results) = (square.matrix(), MatrixMut::new(results, count));
    threads::for_each(count.div_ceil(SIDES), (size * size).saturating_mul(count) / 3, |task| {
        // A copy lies in order, and so stays in the cache.
        let own = task * SIDES..count.min((task + 1) * SIDES);
        let mut copy = Scratch::<T>::new(size * own.len())?;
        for (target, row) in copy.chunks_exact_mut(own.len()).zip(&order) {
            target.copy_from_slice(&right[row * count..][own.clone()]);
        }
        [Way::Down, Way::Up]
            .into_iter()
            .try_for_each(|way| substitute(factors, way, MatrixMut::new(&mut copy, own.len())))?;
        // SAFETY: each task has its own columns.
        unsafe { results.share_block(0..size, own.clone()) }.copy_from(Matrix::row_major(
            &copy,
            size,
            own.len(),
        ));
        Ok(())
    })?;
    Ok(true)
}

/// Numbers whose product is the determinant.
pub(super) fn pivots<T: Real + Float>(matrix: &[T], size: usize, results: &mut [T]) -> Result<()> {
    if size <= tiny::LARGEST {
        tiny::pivots(matrix, size, results);
        return Ok(());
    }
    let mut square = Square::of(Matrix::row_major(matrix, size, size))?;
    let Some(swaps) = square.eliminate()? else {
        results.fill(T::ZERO);
        return Ok(());
    };
    for (row, (result, other)) in results.iter_mut().zip(swaps).enumerate() {
        let pivot = square.matrix().get(row, row);
        *result = if other == row { pivot } else { -pivot };
    }
    Ok(())
}

/// From the lower triangle. Returns whether the matrix is positive definite.
pub(super) fn cholesky<T: Real + Float>(matrix: &[T], size: usize, results: &mut [T]) -> Result<bool> {
    if size <= tiny::LARGEST {
        return Ok(tiny::cholesky(matrix, size, results));
    }
    let mut square = Square::of(Matrix::row_major(matrix, size, size).transposed())?;
    if !square.factor_rows(0..size)? {
        return Ok(false);
    }
    dispatch!(_simd => for (row, target) in results.chunks_exact_mut(size).enumerate() {
        let values = square.matrix().row(row);
        target[..row].iter_mut().zip(values).for_each(|(result, &value)| *result = -value);
        target[row] = values[row];
        target[row + 1..].fill(T::ZERO);
    });
    Ok(true)
}
