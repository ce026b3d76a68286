//! Factorizations of one complex matrix, on the real kernels.
//!
//! With each row followed by itself times `i`, a matrix is a real one that multiplies as it does.

use super::{elimination, spectral};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::accumulate;
use crate::gemm::complex::{times_i, with_turned_rows};
use crate::math::rows::add_rows;
use crate::math::scalar::{narrow, widen};
use crate::memory::Scratch;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Complex32, Factor, Result};

/// Columns that update each other one by one, between products.
const PANEL: usize = 24;

/// Returns whether the matrix has such factors.
pub(super) fn factor(
    kind: Factor,
    values: &[Complex32],
    rows: usize,
    right: &[Complex32],
    results: &mut [&mut [Complex32]],
) -> Result<bool> {
    let matrix = Matrix::row_major(values, rows, values.len() / rows);
    match (kind, results) {
        (Factor::Solve, [solution]) => return solve(values, rows, right, solution),
        (Factor::Cholesky, [lower]) => return cholesky(values, rows, lower),
        (Factor::Determinant, [results]) => pivots(values, rows, results),
        (Factor::Qr, [q, r]) => spectral::complex::qr(matrix, [q, r]),
        (Factor::Eigh, [values, vectors]) => spectral::complex::eigh(matrix, values, vectors),
        (Factor::Svd { full }, [left, values, right]) => {
            spectral::complex::svd(matrix, full, [left, values, right])
        }
        _ => unreachable!("{} has other results", kind.name()),
    }
    .map(|()| true)
}

/// The real matrix takes a column as its real and its negated imaginary parts, in turn.
fn solve(matrix: &[Complex32], size: usize, right: &[Complex32], results: &mut [Complex32]) -> Result<bool> {
    let (count, len) = (right.len() / size, 2 * right.len());
    let (mut sides, mut solved) = (Scratch::<f32>::new(len)?, Scratch::<f32>::new(len)?);
    for (row, parts) in right.chunks_exact(count).zip(sides.chunks_exact_mut(2 * count)) {
        row.iter().enumerate().for_each(|(at, value)| (parts[at], parts[count + at]) = (value.re, -value.im));
    }
    let is_regular = elimination::solve(&with_turned_rows(matrix, size)?, 2 * size, &sides, &mut solved)?;
    for (row, parts) in results.chunks_exact_mut(count).zip(solved.chunks_exact(2 * count)) {
        row.iter_mut()
            .enumerate()
            .for_each(|(at, value)| *value = Complex32::new(parts[at], 0.0 - parts[count + at]));
    }
    Ok(is_regular)
}

/// The real matrix's factor would not do: rounding parts its pairs of rows after a small pivot.
fn cholesky(matrix: &[Complex32], size: usize, results: &mut [Complex32]) -> Result<bool> {
    // Each column with its turned one. Until the end, the results are the multiples of those that later columns get.
    let (mut columns, width) = (Scratch::<f32>::zeroed(4 * matrix.len())?, 2 * size);
    for (at, pair) in columns.chunks_exact_mut(2 * width).enumerate() {
        (at..size).for_each(|row| cast_slice_mut(pair)[row] = matrix[row * size + at]);
    }
    results.fill(Complex32::ZERO);
    for at in 0..size {
        let ((done, later), start) = (columns.split_at_mut(2 * at * width), at / PANEL * PANEL);
        let multiples = Matrix::<f32>::row_major(cast_slice(results), size, width);
        if at == start && at > 0 {
            let (own, rest) = (at..size.min(at + PANEL), 2 * at..width);
            accumulate(
                multiples.block(own.clone(), 0..2 * at),
                Matrix::row_major(done, 2 * at, width).block(0..2 * at, rest.clone()),
                MatrixMut::new(later, 2 * width).block(0..own.len(), rest),
            )?;
        }
        let (own, turned) = later[2 * at..].split_at_mut(width);
        let (own, panel) =
            (&mut own[..width - 2 * at], done.get(2 * start * width + 2 * at..).unwrap_or_default());
        dispatch!(simd => add_rows(simd, &multiples.row(at)[2 * start..2 * at], (panel, width), own));
        let Some(root) = Some(own[0].sqrt()).filter(|&root| root > 0.0) else { return Ok(false) };
        dispatch!(_simd => own.iter_mut().for_each(|value| *value /= root));
        own[..2].copy_from_slice(&[root, 0.0]);
        times_i(own, turned);
        (at..)
            .zip(own.chunks_exact(2))
            .for_each(|(row, parts)| results[row * size + at] = Complex32::new(-parts[0], parts[1]));
    }
    results.iter_mut().for_each(|result| result.re = 0.0 - result.re);
    Ok(true)
}

/// Numbers whose product is the determinant. The real matrix has only the square of its size.
fn pivots(matrix: &[Complex32], size: usize, results: &mut [Complex32]) -> Result<()> {
    let (mut values, width) = (Scratch::<Complex32>::new(matrix.len())?, 2 * size);
    values.copy_from_slice(matrix);
    // The panel's rows of the upper triangle, each with its turned row.
    let mut upper = Scratch::<f32>::zeroed(2 * PANEL.min(size) * width)?;
    for start in (0..size).step_by(PANEL) {
        let end = size.min(start + PANEL);
        for at in start..end {
            let candidates = (at..size).rev().map(|row| (row, values[row * size + at].l1_norm()));
            let (best, largest) = candidates.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
            if largest == 0.0 {
                results.fill(Complex32::ZERO);
                return Ok(());
            }
            elimination::swap_rows(&mut values, size, [at, best]);
            let (row, later) = values[at * size..].split_at_mut(size);
            let (pivot, inverse) = (row[at], widen(row[at]).inv());
            results[at] = if best == at { pivot } else { -pivot };
            let (above, pair) = upper.split_at_mut(2 * (at - start) * width);
            let (own, turned) = pair.split_at_mut(width);
            own.copy_from_slice(cast_slice(row));
            let (multipliers, above) =
                (cast_slice(&row[start..at]), above.get(2 * end..).unwrap_or_default());
            dispatch!(simd => add_rows(simd, multipliers, (above, width), &mut own[2 * end..]));
            times_i(own, turned);
            dispatch!(simd => for row in later.chunks_exact_mut(size) {
                // A quotient of equal numbers is exactly one, so equal rows cancel.
                row[at] = if row[at] == pivot { -Complex32::ONE } else { -narrow(widen(row[at]) * inverse) };
                add_rows(simd, &[row[at].re, row[at].im], (&pair[2 * at + 2..], width), cast_slice_mut(&mut row[at + 1..end]));
            });
        }
        if end < size {
            let (rest, depth) =
                (MatrixMut::<f32>::new(cast_slice_mut(&mut values[end * size..]), width), 2 * PANEL);
            // SAFETY: the blocks have different columns.
            let [multipliers, target] = [2 * start..2 * end, 2 * end..width]
                .map(|columns| unsafe { rest.share_block(0..size - end, columns) });
            accumulate(
                multipliers.as_matrix(),
                Matrix::row_major(&upper, depth, width).block(0..depth, 2 * end..width),
                target,
            )?;
        }
    }
    Ok(())
}
