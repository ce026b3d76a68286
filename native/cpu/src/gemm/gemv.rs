//! Products with a single row or column. They read the matrix once, so they follow its memory order.

use crate::matrix::{Matrix, MatrixMut};
use crate::memory::Scratch;
use crate::number::Real;
use crate::simd::{Lanes, Simd};
use crate::threads;
use corten_base::Result;

/// Lines of the matrix that are read side by side.
const STREAMS: usize = 4;

/// Terms summed before they join the total, which keeps long sums accurate.
const SEGMENT: usize = 4096;

/// Runs `count` products of one shape, in each of which the left has one row or the right one column.
pub(super) fn multiply_batch<'a, T: Real>(
    count: usize,
    operands: impl Fn(usize) -> (Matrix<'a, T>, Matrix<'a, T>) + Sync,
    results: &mut [T],
) -> Result<()> {
    let len = results.len() / count;
    let work = len * (operands(0).0.columns() + 16);
    threads::for_chunks(results, len * threads::items_per_task(count, work), count * work, |start, chunk| {
        (start / len..).zip(chunk.chunks_exact_mut(len)).try_for_each(|(index, results)| {
            match operands(index) {
                (left, right) if left.rows() == 1 => multiply(left, right, results),
                (left, right) => multiply(right.transposed(), left.transposed(), results),
            }
        })
    })
}

fn multiply<T: Real>(row: Matrix<T>, matrix: Matrix<T>, results: &mut [T]) -> Result<()> {
    let (depth, len) = (matrix.rows(), results.len());
    let mut vector = Scratch::new(depth)?;
    MatrixMut::new(&mut vector, depth).copy_from(row);
    let by_rows = matrix.has_contiguous_rows() && len > 1;
    // Wide tasks keep the pieces of each row long enough for the hardware to prefetch.
    let per_task = if by_rows {
        len.div_ceil(threads::count()).clamp(64, 4096)
    } else {
        threads::items_per_task(len, depth)
    };
    threads::for_chunks(results, per_task.next_multiple_of(16), depth * len, |start, chunk| {
        let block = matrix.block(0..depth, start..start + chunk.len());
        if by_rows {
            let mut partial = Scratch::new(chunk.len())?;
            dispatch!(simd => weigh_rows(simd, &vector, block, &mut partial, chunk));
            return Ok(());
        }
        let lines = block.transposed();
        if lines.has_contiguous_rows() {
            dispatch!(simd => dot_rows(simd, &vector, lines, chunk));
            return Ok(());
        }
        let mut copy = Scratch::new(depth)?;
        for (line, result) in chunk.chunks_exact_mut(1).enumerate() {
            MatrixMut::new(&mut copy, depth).copy_from(lines.block(line..line + 1, 0..depth));
            dispatch!(simd => dot_rows(simd, &vector, Matrix::row_major(&copy, 1, depth), result));
        }
        Ok(())
    })
}

/// The sum of the rows, each times its weight.
#[inline(always)]
fn weigh_rows<T: Real, S: Simd>(
    _: S,
    weights: &[T],
    matrix: Matrix<T>,
    partial: &mut [T],
    results: &mut [T],
) {
    results.fill(T::ZERO);
    for (segment, weights) in weights.chunks(SEGMENT / 16).enumerate() {
        partial.fill(T::ZERO);
        let (groups, rest) = weights.as_chunks::<STREAMS>();
        let mut row = segment * (SEGMENT / 16);
        for &[w, x, y, z] in groups {
            let pairs = (matrix.row(row).iter().zip(matrix.row(row + 1)))
                .zip(matrix.row(row + 2).iter().zip(matrix.row(row + 3)));
            for (sum, ((&a, &b), (&c, &d))) in partial.iter_mut().zip(pairs) {
                *sum += (w * a + x * b) + (y * c + z * d);
            }
            row += STREAMS;
        }
        for (&weight, row) in rest.iter().zip(row..) {
            for (sum, &value) in partial.iter_mut().zip(matrix.row(row)) {
                *sum += weight * value;
            }
        }
        super::epilogue::add(results, partial);
    }
}

/// The dot product of a vector with each row.
#[inline(always)]
fn dot_rows<T: Real, S: Simd>(simd: S, vector: &[T], matrix: Matrix<T>, results: &mut [T]) {
    let (lanes, last) = (Lanes::<T, S>::LEN, results.len() - 1);
    for (group, results) in results.chunks_mut(STREAMS).enumerate() {
        let mut totals = [T::ZERO; STREAMS];
        for start in (0..vector.len()).step_by(SEGMENT) {
            let vector = &vector[start..vector.len().min(start + SEGMENT)];
            // A short last group repeats its final row, so that every row takes the same instructions.
            let mut rows = [vector; STREAMS];
            for (stream, row) in rows.iter_mut().enumerate() {
                *row = &matrix.row(last.min(group * STREAMS + stream))[start..][..vector.len()];
            }
            let mut sums = [Lanes::<T, S>::splat(simd, T::ZERO); STREAMS];
            let whole = vector.len() / lanes * lanes;
            for at in (0..whole).step_by(lanes) {
                let x = Lanes::<T, S>::from_slice(simd, &vector[at..at + lanes]);
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum = x.mul_add(Lanes::<T, S>::from_slice(simd, &row[at..at + lanes]), *sum);
                }
            }
            if whole < vector.len() {
                let x = Lanes::padded(simd, &vector[whole..], T::ZERO);
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum = x.mul_add(Lanes::padded(simd, &row[whole..], T::ZERO), *sum);
                }
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += sum.reduce_sum();
            }
        }
        for (result, total) in results.iter_mut().zip(totals) {
            *result = total;
        }
    }
}
