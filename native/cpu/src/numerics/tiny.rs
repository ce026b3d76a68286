//! Gaussian elimination of matrices so small that their rows are not worth a vector.

use crate::math::number::Real;
use num_traits::Float;

pub(super) const LARGEST: usize = 6;

/// Runs a function whose last generic argument is the size, so that its loops are unrolled.
macro_rules! with_size {
    ($size:expr, $function:ident $arguments:tt) => {
        match $size {
            1 => $function::<T, 1> $arguments,
            2 => $function::<T, 2> $arguments,
            3 => $function::<T, 3> $arguments,
            4 => $function::<T, 4> $arguments,
            5 => $function::<T, 5> $arguments,
            _ => $function::<T, LARGEST> $arguments,
        }
    };
}

/// Both triangles in one matrix.
struct Factors<T, const N: usize> {
    rows: [[T; N]; N],
    /// Where each row came from.
    order: [usize; N],
    is_odd: bool,
}

/// None at a pivot of zero.
#[inline(always)]
fn factors<T: Real + Float, const N: usize>(matrix: &[T]) -> Option<Factors<T, N>> {
    let mut rows: [[T; N]; N] = std::array::from_fn(|row| matrix.as_chunks().0[row]);
    let (mut order, mut is_odd) = (std::array::from_fn(|row| row), false);
    for column in 0..N {
        let mut best = column;
        for row in column + 1..N {
            best = std::hint::select_unpredictable(
                rows[row][column].abs() > rows[best][column].abs(),
                row,
                best,
            );
        }
        rows.swap(column, best);
        order.swap(column, best);
        is_odd ^= best != column;
        let source = Some(rows[column]).filter(|source| source[column] != T::ZERO)?;
        for target in &mut rows[column + 1..] {
            let factor = target[column] / source[column];
            target[column] = factor;
            (column + 1..N).for_each(|at| target[at] = target[at] - factor * source[at]);
        }
    }
    Some(Factors { rows, order, is_odd })
}

/// Returns whether there is one solution.
pub(super) fn solve<T: Real + Float>(matrix: &[T], size: usize, right: &[T], results: &mut [T]) -> bool {
    fn sized<T: Real + Float, const N: usize>(matrix: &[T], right: &[T], results: &mut [T]) -> bool {
        let Some(Factors { rows, order, .. }) = factors::<T, N>(matrix) else { return false };
        let count = right.len() / N;
        for side in 0..count {
            let mut x = order.map(|row| right[row * count + side]);
            for row in 1..N {
                x[row] = (0..row).fold(x[row], |rest, at| rest - rows[row][at] * x[at]);
            }
            for row in (0..N).rev() {
                x[row] = (row + 1..N).fold(x[row], |rest, at| rest - rows[row][at] * x[at]) / rows[row][row];
                results[row * count + side] = x[row];
            }
        }
        true
    }
    with_size!(size, sized(matrix, right, results))
}

/// Numbers whose product is the determinant.
pub(super) fn pivots<T: Real + Float>(matrix: &[T], size: usize, results: &mut [T]) {
    fn sized<T: Real + Float, const N: usize>(matrix: &[T], results: &mut [T]) {
        let Some(Factors { rows, is_odd, .. }) = factors::<T, N>(matrix) else {
            return results.fill(T::ZERO);
        };
        (0..N).for_each(|row| results[row] = if is_odd && row == 0 { -rows[0][0] } else { rows[row][row] });
    }
    with_size!(size, sized(matrix, results))
}

/// Returns whether the matrix, of which only the lower triangle is read, is positive definite.
pub(super) fn cholesky<T: Real + Float>(matrix: &[T], size: usize, results: &mut [T]) -> bool {
    fn sized<T: Real + Float, const N: usize>(matrix: &[T], results: &mut [T]) -> bool {
        let mut lower = [[T::ZERO; N]; N];
        for row in 0..N {
            for column in 0..=row {
                let rest = (0..column)
                    .fold(matrix[row * N + column], |rest, at| rest - lower[row][at] * lower[column][at]);
                lower[row][column] = if column < row { rest / lower[column][column] } else { rest.sqrt() };
            }
        }
        results.copy_from_slice(lower.as_flattened());
        (0..N).all(|row| lower[row][row] > T::ZERO)
    }
    with_size!(size, sized(matrix, results))
}
