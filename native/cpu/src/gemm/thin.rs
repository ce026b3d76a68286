//! Products with so few columns that a tile's lanes would be mostly idle. Here the lanes run along the depth.

use super::has_contiguous_rows;
use super::left::Runs;
use super::tile::ROWS;
use crate::arrays::matrix::MatrixMut;
use crate::arrays::reader::{BLOCK, Reader};
use crate::math::number::Real;
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd};
use crate::{View, threads};
use corten_base::Result;

/// About as many steps as adding up a vector's lanes takes.
const FOLDING: usize = 12;

/// Whether this is clearly quicker than a tile, for rows of so many runs of a length.
pub(crate) fn is_thin<T: Real>(isa: Present, [runs, len]: [usize; 2], columns: usize) -> bool {
    let steps = runs * len.div_ceil(isa.lanes::<T>());
    columns.saturating_mul(2 * steps + FOLDING) <= runs * len
}

/// For a product of matrices. Deeper sums would be too long for one chain in each lane.
pub(super) fn suits<T: Real>(left: View, columns: usize) -> bool {
    const MOST_DEPTH: usize = 8192;
    let (rows, depth) = (left.shape()[0], left.width());
    rows >= ROWS
        && columns > 1
        && depth <= MOST_DEPTH
        && has_contiguous_rows(left.layout)
        && is_thin::<T>(Present::current(), [1, depth], columns)
}

/// A few rows at a time, so that converting them stays in the cache.
pub(super) fn multiply<T: Real>(left: View, right: View, results: &mut [T]) -> Result<()> {
    let (isa, [rows, depth], columns) = (Present::current(), [left.shape()[0], left.width()], right.width());
    let (turned, work) = (right.layout.select([1, 0]), depth * columns.div_ceil(4));
    let (right, together) =
        (right.with(&turned).dense::<T>()?, (4 * BLOCK / depth).max(1).next_multiple_of(ROWS));
    let per_task = threads::items_per_task(rows, work).next_multiple_of(ROWS);
    threads::for_chunks(results, per_task * columns, rows * work, |start, chunk| {
        let mut reader = Reader::new(left, T::DTYPE);
        for (first, own) in (start / columns..).step_by(together).zip(chunk.chunks_mut(together * columns)) {
            let count = own.len() / columns;
            let values = reader.read::<T>(first * depth, count * depth)?;
            let mut runs = Runs::new(count, 1, &values[..depth])?;
            runs.set(0..count, 0, values, depth);
            multiply_thin(isa, &runs, right.values(), MatrixMut::new(own, columns));
        }
        Ok(())
    })
}

/// `right` has each column's values end to end.
pub(crate) fn multiply_thin<T: Real>(isa: Present, left: &Runs<T>, right: &[T], mut target: MatrixMut<T>) {
    let (rows, columns) = (target.rows(), target.columns());
    let depth = right.len() / columns;
    dispatch!(isa, simd => for first in (0..rows).step_by(ROWS) {
        for column in (0..columns).step_by(2) {
            let (right, own) = (&right[column * depth..], first..rows.min(first + ROWS));
            if column + 1 < columns {
                write::<T, _, 2>(simd, (left, first), right, target.block(own, column..column + 2));
            } else {
                write::<T, _, 1>(simd, (left, first), right, target.block(own, column..columns));
            }
        }
    })
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn write<T: Real, S: Simd, const COLUMNS: usize>(
    simd: S,
    (left, first): (&Runs<T>, usize),
    right: &[T],
    mut target: MatrixMut<T>,
) {
    let (lanes, zero, [runs, len]) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO), left.sizes());
    let (mut sums, mut factors) = ([[zero; COLUMNS]; ROWS], [zero; COLUMNS]);
    for run in 0..runs {
        let (rows, mut columns) = (left.of_tile(first, run), [right; COLUMNS]);
        for column in 0..COLUMNS {
            columns[column] = &right[(column * runs + run) * len..][..len];
        }
        macro_rules! step {
            (|$values:ident| $load:expr) => {
                for column in 0..COLUMNS {
                    let $values = columns[column];
                    factors[column] = $load;
                }
                for row in 0..ROWS {
                    let $values = rows[row];
                    let loaded: Lanes<T, S> = $load;
                    for column in 0..COLUMNS {
                        sums[row][column] = loaded.mul_add(factors[column], sums[row][column]);
                    }
                }
            };
        }
        for vector in 0..len / lanes {
            // SAFETY: each run and each part of a column has `len` values.
            step!(|values| unsafe { Lanes::read(simd, values.as_ptr().add(vector * lanes)) });
        }
        if len % lanes > 0 {
            step!(|values| Lanes::padded(simd, &values[len / lanes * lanes..], T::ZERO));
        }
    }
    for row in 0..ROWS {
        if row < target.rows() {
            for column in 0..COLUMNS {
                target.row(row)[column] = sums[row][column].reduce_sum();
            }
        }
    }
}
