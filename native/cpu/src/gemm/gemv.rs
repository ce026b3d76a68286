//! Products with a single row or column. They read the matrix once, so they follow its memory order.

use super::Pairs;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::folds::reduce::sum_rows;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};
use crate::threads;
use corten_base::Result;

/// Lines of the matrix that are read side by side. They lie far apart, since neighbours confuse the prefetcher.
const STREAMS: usize = 4;

/// Terms summed before they join the total, which keeps long sums accurate.
pub(super) const SEGMENT: usize = 4096;
const BAND: usize = SEGMENT / 16;

/// A longer dot product repays sharing it among threads.
pub(super) const LONGEST_PAIR: usize = 8 * SEGMENT;

/// Runs `count` products of one shape, in each of which the left has one row or the right one column.
pub(super) fn multiply_batch<'a, T: Real>(
    count: usize,
    operands: &(dyn Fn(usize) -> (Matrix<'a, T>, Matrix<'a, T>) + Sync),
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

/// Of two slices of one length.
#[inline(always)]
pub(crate) fn dot_product<T: Real, S: Simd>(simd: S, a: &[T], b: &[T]) -> T {
    let (mut sum, lanes) = (Lanes::<T, S>::splat(simd, T::ZERO), Lanes::<T, S>::LEN);
    for (a, b) in a.chunks(lanes).zip(b.chunks(lanes)) {
        sum = Lanes::within(simd, a).mul_add(Lanes::<T, S>::within(simd, b), sum);
    }
    sum.reduce_sum()
}

/// [`dot_product`] in several chains, of which each step need not wait for the last.
#[inline(always)]
pub(super) fn long_dot_product<T: Real, S: Simd>(simd: S, a: &[T], b: &[T]) -> T {
    let (mut total, len) = (T::ZERO, Floats::<S, BUNDLE, T>::LEN);
    for (a, b) in a.chunks(BUNDLE * SEGMENT).zip(b.chunks(BUNDLE * SEGMENT)) {
        let (mut sums, whole) = (Floats::<S, BUNDLE, T>::splat(simd, T::ZERO), a.len() / len * len);
        for (a, b) in a.chunks_exact(len).zip(b.chunks_exact(len)) {
            sums = Floats::<S, BUNDLE, T>::from_slice(simd, a)
                .mul_add(Floats::<S, BUNDLE, T>::from_slice(simd, b), sums);
        }
        let [w, x, y, z] = sums.0;
        total += ((w + x) + (y + z)).reduce_sum() + dot_product(simd, &a[whole..], &b[whole..]);
    }
    total
}

/// Products of one row and one column, summed as [`dot_rows`] does.
pub(super) fn dot_pairs<T: Real>(
    [left, right]: [&[T]; 2],
    depth: usize,
    pairs: Pairs,
    results: &mut [T],
) -> Result<()> {
    let (count, work) = (results.len(), depth + 32);
    threads::for_chunks(results, threads::items_per_task(count, work), count * work, |start, chunk| {
        dispatch!(simd => for (index, result) in (start..).zip(chunk) {
            let [of_left, of_right] = pairs(index);
            let (left, right) = (&left[of_left * depth..][..depth], &right[of_right * depth..][..depth]);
            *result = if depth <= SEGMENT { T::ZERO + dot_product(simd, left, right) } else { dot_segments(simd, left, right) };
        });
        Ok(())
    })
}

/// Adds the [`dot_product`]s of the segments in turn. Those of several are summed side by side, so that no step waits.
#[inline(always)]
fn dot_segments<T: Real, S: Simd>(simd: S, left: &[T], right: &[T]) -> T {
    let (mut total, lanes) = (T::ZERO, Lanes::<T, S>::LEN);
    for (left, right) in left.chunks(STREAMS * SEGMENT).zip(right.chunks(STREAMS * SEGMENT)) {
        let (mut sums, whole) = ([Lanes::<T, S>::splat(simd, T::ZERO); STREAMS], left.len() / lanes * lanes);
        for step in 0..SEGMENT.min(whole) / lanes {
            for (stream, sum) in sums.iter_mut().enumerate() {
                let own = stream * SEGMENT + step * lanes..stream * SEGMENT + (step + 1) * lanes;
                if let (Some(a), Some(b)) = (left.get(own.clone()), right.get(own)) {
                    *sum =
                        Lanes::<T, S>::from_slice(simd, a).mul_add(Lanes::<T, S>::from_slice(simd, b), *sum);
                }
            }
        }
        for (stream, mut sum) in sums.into_iter().enumerate().take(left.len().div_ceil(SEGMENT)) {
            if stream == whole / SEGMENT && whole < left.len() {
                sum = Lanes::within(simd, &left[whole..])
                    .mul_add(Lanes::<T, S>::within(simd, &right[whole..]), sum);
            }
            total += sum.reduce_sum();
        }
    }
    total
}

/// Many products of a vector with the rows of a small matrix, both dense. Each pair names the vector first.
pub(super) fn dot_rows_of_pairs<T: Real>(
    [vectors, matrices]: [&[T]; 2],
    [rows, depth]: [usize; 2],
    pairs: Pairs,
    results: &mut [T],
) -> Result<()> {
    let (count, work) = (results.len() / rows, rows * (depth + 32));
    threads::for_chunks(results, threads::items_per_task(count, work) * rows, count * work, |start, chunk| {
        for (index, results) in (start / rows..).zip(chunk.chunks_exact_mut(rows)) {
            let [vector, matrix] = pairs(index);
            dot_rows_apart(
                &vectors[vector * depth..][..depth],
                Matrix::row_major(&matrices[matrix * rows * depth..], rows, depth),
                results,
            );
        }
        Ok(())
    })
}

#[inline(never)]
fn dot_rows_apart<T: Real>(vector: &[T], matrix: Matrix<T>, results: &mut [T]) {
    dispatch!(simd => dot_rows(simd, vector, matrix, results))
}

fn multiply<T: Real>(row: Matrix<T>, matrix: Matrix<T>, results: &mut [T]) -> Result<()> {
    let (depth, len) = (matrix.rows(), results.len());
    let mut copy = Scratch::new(if row.has_contiguous_rows() { 0 } else { depth })?;
    let vector = if row.has_contiguous_rows() {
        row.row(0)
    } else {
        MatrixMut::new(&mut copy, depth).copy_from(row);
        &copy
    };
    // As in the gradient of a dot product. A sum starts from zero, which shows in the sign of one.
    if let (&[factor], true) = (vector, matrix.has_contiguous_rows()) {
        threads::in_pieces(results, 1, |start, piece| {
            dispatch!(_simd => {
                let own = factor;
                piece.iter_mut().zip(&matrix.row(0)[start..]).for_each(|(result, &value)| *result = T::ZERO + own * value)
            })
        });
        return Ok(());
    }
    if matrix.has_contiguous_rows() && len > 1 {
        return weigh_bands(vector, matrix, results);
    }
    threads::for_chunks(
        results,
        threads::items_per_task(len, depth).next_multiple_of(16),
        depth * len,
        |start, chunk| {
            let block = matrix.block(0..depth, start..start + chunk.len());
            let lines = block.transposed();
            if lines.has_contiguous_rows() {
                dot_rows_apart(vector, lines, chunk);
                return Ok(());
            }
            let mut copy = Scratch::new(depth)?;
            for (line, result) in chunk.chunks_exact_mut(1).enumerate() {
                MatrixMut::new(&mut copy, depth).copy_from(lines.block(line..line + 1, 0..depth));
                dot_rows_apart(vector, Matrix::row_major(&copy, 1, depth), result);
            }
            Ok(())
        },
    )
}

/// The sum of the rows, each times its weight. A task takes a band of whole rows where it can, since memory is
/// quickest to read in long runs.
fn weigh_bands<T: Real>(weights: &[T], matrix: Matrix<T>, results: &mut [T]) -> Result<()> {
    let (len, bands) = (results.len(), weights.len().div_ceil(BAND));
    let width = len.div_ceil(threads::count().div_ceil(bands)).clamp(64, 4096).next_multiple_of(16);
    let (blocks, mut partial) = (len.div_ceil(width), Scratch::new(if bands > 1 { bands * len } else { 0 })?);
    let sums = MatrixMut::new(if bands > 1 { &mut partial } else { &mut *results }, len);
    threads::for_each(bands * blocks, weights.len() * len, |task| {
        let (band, first) = (task / blocks, task % blocks * width);
        let (rows, columns) =
            (band * BAND..weights.len().min((band + 1) * BAND), first..len.min(first + width));
        // SAFETY: each task has its own columns of its own band.
        let mut target = unsafe { sums.share_block(band..band + 1, columns.clone()) };
        dispatch!(simd => weigh_rows(simd, &weights[rows.clone()], matrix.block(rows, columns), target.row(0)));
        Ok(())
    })?;
    if bands == 1 { Ok(()) } else { sum_rows(&partial, results) }
}

#[inline(always)]
fn weigh_rows<T: Real, S: Simd>(simd: S, weights: &[T], matrix: Matrix<T>, sums: &mut [T]) {
    sums.fill(T::ZERO);
    let (share, lanes) = (weights.len() / STREAMS, Lanes::<T, S>::LEN);
    let whole = sums.len() / lanes * lanes;
    // A masked store would hold up the next load of its sums.
    let mut last = Lanes::<T, S>::splat(simd, T::ZERO);
    for row in 0..share {
        let [w, x, y, z] =
            [weights[row], weights[row + share], weights[row + 2 * share], weights[row + 3 * share]];
        let [a, b, c, d] = [
            matrix.row(row),
            matrix.row(row + share),
            matrix.row(row + 2 * share),
            matrix.row(row + 3 * share),
        ];
        macro_rules! weighed {
            ($load:ident, $own:expr) => {{
                let [a, b, c, d]: [Lanes<T, S>; STREAMS] = [
                    Lanes::$load(simd, &a[$own]),
                    Lanes::$load(simd, &b[$own]),
                    Lanes::$load(simd, &c[$own]),
                    Lanes::$load(simd, &d[$own]),
                ];
                b.mul_add(x, a * w) + d.mul_add(z, c * y)
            }};
        }
        for (at, sums) in (0..).step_by(lanes).zip(sums.chunks_exact_mut(lanes)) {
            (Lanes::<T, S>::from_slice(simd, sums) + weighed!(from_slice, at..at + lanes)).store_slice(sums);
        }
        if whole < sums.len() {
            last = last + weighed!(within, whole..);
        }
    }
    last.store_within(&mut sums[whole..]);
    for (row, &weight) in weights.iter().enumerate().skip(STREAMS * share) {
        for (sum, &value) in sums.iter_mut().zip(matrix.row(row)) {
            *sum += weight * value;
        }
    }
}

/// The dot product of a vector with each row.
#[inline(always)]
pub(crate) fn dot_rows<T: Real, S: Simd>(simd: S, vector: &[T], matrix: Matrix<T>, results: &mut [T]) {
    let (lanes, last) = (Lanes::<T, S>::LEN, results.len().saturating_sub(1));
    let share = results.len().div_ceil(STREAMS);
    for group in 0..share {
        let mut totals = [T::ZERO; STREAMS];
        for start in (0..vector.len()).step_by(SEGMENT) {
            let vector = &vector[start..vector.len().min(start + SEGMENT)];
            // Streams that run out repeat the final row, so that every row takes the same instructions.
            let mut rows = [vector; STREAMS];
            for (stream, row) in rows.iter_mut().enumerate() {
                *row = &matrix.row(last.min(group + stream * share))[start..][..vector.len()];
            }
            let mut sums = [Lanes::<T, S>::splat(simd, T::ZERO); STREAMS];
            let whole = vector.len() / lanes * lanes;
            for at in (0..whole).step_by(lanes) {
                let x = Lanes::<T, S>::from_slice(simd, &vector[at..at + lanes]);
                for (sum, row) in sums.iter_mut().zip(&rows) {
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
        for (stream, &total) in totals.iter().enumerate() {
            results[last.min(group + stream * share)] = total;
        }
    }
}
