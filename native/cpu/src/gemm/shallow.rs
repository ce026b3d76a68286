//! Products of so little depth that their time goes into storing the result. That is written row by row, as it lies.

use super::small::Sizes;
use crate::arrays::matrix::Matrix;
use crate::math::number::Real;
use crate::simd::caches::caches;
use crate::simd::{BUNDLE, Floats, Simd};
use crate::threads;
use corten_base::Result;

const MOST_DEPTH: usize = 8;

/// The widest bundle.
const FEWEST_COLUMNS: usize = 64;

/// Every pair of rows reads the whole right operand, which must stay in the L2 cache.
pub(super) fn suits<T>(Sizes { rows, depth, columns }: Sizes) -> bool {
    rows > 1
        && depth <= MOST_DEPTH
        && columns >= FEWEST_COLUMNS
        && depth * columns * size_of::<T>() <= caches().second / 2
}

/// The right operand is dense. Each result is summed in the order of the tiles.
pub(super) fn multiply<T: Real>(left: Matrix<T>, right: &[T], results: &mut [T]) -> Result<()> {
    let columns = right.len() / left.columns();
    let (work, size) = (columns * left.columns().div_ceil(4), results.len());
    let per_task = threads::items_per_task(left.rows(), work).next_multiple_of(2);
    threads::for_chunks(results, per_task * columns, size / columns * work, |start, chunk| {
        dispatch!(simd => for (row, pair) in (start / columns..).step_by(2).zip(chunk.chunks_mut(2 * columns)) {
            multiply_pair(simd, left.block(row..row + pair.len() / columns, 0..left.columns()), right, pair);
        });
        Ok(())
    })
}

/// A single row is computed twice.
#[inline(always)]
fn multiply_pair<T: Real, S: Simd>(simd: S, left: Matrix<T>, right: &[T], results: &mut [T]) {
    let (len, depth, last) = (Floats::<S, BUNDLE, T>::LEN, left.columns(), left.rows() - 1);
    let (columns, mut factors) = (right.len() / depth, [[T::ZERO; 2]; MOST_DEPTH]);
    for (step, pair) in factors[..depth].iter_mut().enumerate() {
        *pair = [left.get(0, step), left.get(last, step)];
    }
    for column in (0..columns.div_ceil(len)).map(|bundle| (bundle * len).min(columns - len)) {
        let [mut upper, mut lower] = [Floats::<S, BUNDLE, T>::splat(simd, T::ZERO); 2];
        for (step, &[a, b]) in factors[..depth].iter().enumerate() {
            let line = Floats::<S, BUNDLE, T>::from_slice(simd, &right[step * columns + column..][..len]);
            upper = line.mul_add(Floats::<S, BUNDLE, T>::splat(simd, a), upper);
            lower = line.mul_add(Floats::<S, BUNDLE, T>::splat(simd, b), lower);
        }
        upper.store_slice(&mut results[column..][..len]);
        lower.store_slice(&mut results[last * columns + column..][..len]);
    }
}
