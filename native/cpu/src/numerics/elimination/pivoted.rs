//! Elimination with the largest pivot of each column, and substitution in its triangles.

use super::{FEW, SMALL, Square, divide, halves};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::{Epilogue, Right, multiply_block};
use crate::math::number::Real;
use crate::math::rows::add_rows;
use crate::memory::Scratch;
use crate::numerics::tiny;
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd};
use crate::threads;
use corten_base::Result;
use num_traits::Float;
use std::ops::Range;

/// Right-hand sides that one thread solves for.
const SIDES: usize = 64;

impl<T: Real + Float> Square<T> {
    /// Leaves the upper triangle, and the multipliers below it. Returns the row that each one was swapped with in its
    /// turn, or none at a pivot of zero.
    fn eliminate(&mut self) -> Result<Option<Vec<usize>>> {
        let (mut swaps, mut panel) = (
            Vec::with_capacity(self.size),
            Scratch::zeroed((if self.size > SMALL { FEW } else { self.size } + 1) * self.pitch)?,
        );
        Ok(self.eliminate_columns(0..self.size, &mut panel, &mut swaps)?.then_some(swaps))
    }

    fn eliminate_columns(
        &mut self,
        own: Range<usize>,
        panel: &mut [T],
        swaps: &mut Vec<usize>,
    ) -> Result<bool> {
        let (size, pitch) = (self.size, self.pitch);
        if let Some([first, second]) = halves(&own, size) {
            if !self.eliminate_columns(first.clone(), panel, swaps)? {
                return Ok(false);
            }
            let whole = self.whole();
            // SAFETY: the blocks have different columns.
            let [lower, sides] = [first.clone(), second.clone()]
                .map(|columns| unsafe { whole.share_block(first.clone(), columns) });
            by_sides(sides, &|_, sides| substitute(lower.as_matrix(), Way::Down, sides))?;
            self.update(first, second.start..size, second.clone())?;
            return self.eliminate_columns(second, panel, swaps);
        }
        // As rows, a column's pivot and its multipliers are found with vectors.
        let (height, mut columns) = (size - own.start, MatrixMut::new(panel, pitch));
        columns
            .block(0..own.len(), 0..height)
            .copy_from(self.matrix().block(own.start..size, own.clone()).transposed());
        let (panel, spare) = panel.split_at_mut(own.len() * pitch);
        let Some(pivots) = dispatch!(simd => eliminate_panel(simd, panel, &mut spare[..pitch], height))
        else {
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
}

/// Of up to [`SMALL`] columns of a height, which are the panel's rows, each as long as `multipliers`. Returns where each
/// pivot was.
#[inline(always)]
fn eliminate_panel<T: Real + Float, S: Simd>(
    simd: S,
    panel: &mut [T],
    multipliers: &mut [T],
    height: usize,
) -> Option<[usize; SMALL]> {
    let (lanes, pitch, mut pivots) = (Lanes::<T, S>::LEN, multipliers.len(), [0; SMALL]);
    // Zeros around the multipliers let the updates take whole vectors, which the next step can read without waiting.
    let multipliers = &mut multipliers[..height.next_multiple_of(lanes)];
    multipliers[height..].fill(T::ZERO);
    for (at, place) in pivots[..panel.len() / pitch].iter_mut().enumerate() {
        let (candidates, mut largest) =
            (&panel[at * pitch..][at..height], Lanes::<T, S>::splat(simd, T::ZERO));
        for values in candidates.chunks(lanes) {
            let values = Lanes::<T, S>::within(simd, values);
            largest = largest.max(values.max(values * -T::ONE));
        }
        let largest = Some(largest.reduce_max()).filter(|&largest| largest != T::ZERO)?;
        *place = at + candidates.iter().position(|value| value.abs() == largest).unwrap_or(0);
        if *place != at {
            panel.chunks_exact_mut(pitch).for_each(|column| column.swap(at, *place));
        }
        let (column, later) = panel[at * pitch..].split_at_mut(pitch);
        let pivot = -column[at];
        for (first, own) in (0..).step_by(lanes).zip(multipliers.chunks_exact_mut(lanes)) {
            let values = Lanes::<T, S>::overlapping(simd, &column[at + 1..height], first - 1 - at as isize);
            (values / pivot).store_slice(own);
        }
        for other in later.chunks_exact_mut(pitch) {
            let (factor, first) = (other[at], at / lanes * lanes);
            for (target, own) in
                other[first..].chunks_exact_mut(lanes).zip(multipliers[first..].chunks_exact(lanes))
            {
                Lanes::<T, S>::from_slice(simd, own)
                    .mul_add(factor, Lanes::from_slice(simd, target))
                    .store_slice(target);
            }
        }
        column[at + 1..height].copy_from_slice(&multipliers[at + 1..height]);
    }
    Some(pivots)
}

pub(in crate::numerics) fn swap_rows<T>(values: &mut [T], pitch: usize, rows: [usize; 2]) {
    if let Ok([first, second]) = values.get_disjoint_mut(rows.map(|row| row * pitch..(row + 1) * pitch)) {
        first.swap_with_slice(second);
    }
}

/// Gets some columns, with the number of the first.
type Solver<'a, T> = &'a (dyn Fn(usize, MatrixMut<T>) -> Result<()> + Sync);

/// Shares out the columns of right-hand sides.
fn by_sides<T: Real>(sides: MatrixMut<T>, solve: Solver<T>) -> Result<()> {
    let (rows, count) = (sides.rows(), sides.columns());
    threads::for_each(count.div_ceil(SIDES), (rows * rows).saturating_mul(count) / 6, |task| {
        // SAFETY: each task has its own columns.
        solve(task * SIDES, unsafe {
            sides.share_block(0..rows, task * SIDES..count.min((task + 1) * SIDES))
        })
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
    let (size, count, isa) = (sides.rows(), sides.columns(), Present::current());
    if let Some([upper, lower]) = halves(&(0..size), size) {
        let [first, second] = if way == Way::Down { [upper, lower] } else { [lower, upper] };
        substitute(triangle.block(first.clone(), first.clone()), way, sides.block(first.clone(), 0..count))?;
        // SAFETY: the blocks have different rows.
        let [solved, target] =
            [&first, &second].map(|rows| unsafe { sides.share_block(rows.clone(), 0..count) });
        let right = if count.is_multiple_of(isa.lanes::<T>()) { Right::Panels } else { Right::Plain };
        multiply_block(
            isa,
            triangle.block(second.clone(), first),
            right(solved.as_matrix()),
            &Epilogue::ACCUMULATE,
            target,
        )?;
        return substitute(
            triangle.block(second.clone(), second.clone()),
            way,
            sides.block(second, 0..count),
        );
    }
    let width = count.next_multiple_of(isa.lanes::<T>());
    if (count, sides.row_stride()) != (width, width) {
        // A copy has whole vectors, whatever other threads have beside these sides.
        let mut copy = Scratch::<T>::zeroed(size * width)?;
        MatrixMut::new(&mut copy, width).block(0..size, 0..count).copy_from(sides.as_matrix());
        substitute(triangle, way, MatrixMut::new(&mut copy, width))?;
        sides.copy_from(Matrix::row_major(&copy, size, width).block(0..size, 0..count));
        return Ok(());
    }
    let rows = sides.values();
    dispatch!(isa, simd => for turn in 0..size {
        let (row, solved) = if way == Way::Down { (turn, 0..turn) } else { (size - 1 - turn, size - turn..size) };
        let (before, rest) = rows.split_at_mut(row * width);
        let (line, (target, after)) = (triangle.row(row), rest.split_at_mut(width));
        add_rows(simd, &line[solved], (if way == Way::Down { before } else { after }, width), target);
        if way == Way::Up {
            divide(simd, target, line[row]);
        }
    });
    Ok(())
}

/// Returns whether there is one solution.
pub(in crate::numerics) fn solve<T: Real + Float>(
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
    let factors = square.matrix();
    by_sides(MatrixMut::new(results, count), &|first, mut results| {
        // A copy lies in order, and so stays in the cache.
        let own = first..first + results.columns();
        let width = own.len().next_multiple_of(Present::current().lanes::<T>());
        let mut copy = Scratch::<T>::zeroed(size * width)?;
        for (target, row) in copy.chunks_exact_mut(width).zip(&order) {
            target[..own.len()].copy_from_slice(&right[row * count..][own.clone()]);
        }
        [Way::Down, Way::Up]
            .into_iter()
            .try_for_each(|way| substitute(factors, way, MatrixMut::new(&mut copy, width)))?;
        results.copy_from(Matrix::row_major(&copy, size, width).block(0..size, 0..own.len()));
        Ok(())
    })?;
    Ok(true)
}

/// Numbers whose product is the determinant.
pub(in crate::numerics) fn pivots<T: Real + Float>(
    matrix: &[T],
    size: usize,
    results: &mut [T],
) -> Result<()> {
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
