//! Products so small that choosing tiles and panels for each would take longer than its arithmetic.

use super::Pairs;
use crate::math::number::Real;
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd};
use crate::threads;
use corten_base::Result;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

impl Sizes {
    pub fn are_small(self, is_right_dense: bool) -> bool {
        let area = self.depth.saturating_mul(self.columns);
        // A panel would be mostly padding, and serve few tiles. The depth is that of one pass.
        let is_narrow = (2..=32).contains(&self.rows) && (2..16).contains(&self.columns) && self.depth <= 256;
        // The tile would have to copy operands and results that end within a vector.
        let is_ragged = self.columns < 64 && !self.columns.is_multiple_of(Present::current().lanes::<f32>());
        let most = if is_ragged && is_right_dense { 1 << 17 } else { 1 << 14 };
        is_narrow || self.depth <= 64 && (area <= 32 || self.rows.saturating_mul(area) <= most)
    }
}

/// Of dense operands, of which the left may be the transposes. Each result is summed in the order of the tiles.
pub(super) fn multiply<T: Real>(
    sizes: Sizes,
    [left, right]: [&[T]; 2],
    is_turned: bool,
    pairs: Pairs,
    results: &mut [T],
) -> Result<()> {
    let Sizes { rows, depth, columns } = sizes;
    let pitches = if is_turned { [1, rows] } else { [depth, 1] };
    let (count, work) = (results.len() / columns, 8 + depth * columns.div_ceil(8));
    threads::for_chunks(
        results,
        threads::items_per_task(count, work) * columns,
        count * work,
        |start, chunk| {
            let (mut index, mut row, mut done) = (start / columns / rows, start / columns % rows, 0);
            dispatch!(simd => while done < chunk.len() {
                let [of_left, of_right] = pairs(index);
                let (lefts, right) = (&left[of_left * rows * depth + row * pitches[0]..], &right[of_right * depth * columns..]);
                let rows = if (rows - row) * columns <= chunk.len() - done { rows - row } else { (chunk.len() - done) / columns };
                multiply_one(simd, Sizes { rows, ..sizes }, (lefts, pitches), right, &mut chunk[done..]);
                (index, row, done) = (index + 1, 0, done + rows * columns);
            });
            Ok(())
        },
    )
}

/// The pitches are those of the left rows and columns. Results past the product's own may be overwritten.
#[inline(always)]
pub(super) fn multiply_one<T: Real, S: Simd>(
    simd: S,
    sizes: Sizes,
    (left, pitches): (&[T], [usize; 2]),
    right: &[T],
    results: &mut [T],
) {
    let mut row = 0;
    while row < sizes.rows {
        let (left, results) = ((&left[row * pitches[0]..], pitches), &mut results[row * sizes.columns..]);
        row += match sizes.rows - row {
            1 => multiply_rows::<T, S, 1>(simd, sizes, left, right, results),
            2 => multiply_rows::<T, S, 2>(simd, sizes, left, right, results),
            3 => multiply_rows::<T, S, 3>(simd, sizes, left, right, results),
            4..8 => multiply_rows::<T, S, 4>(simd, sizes, left, right, results),
            _ => multiply_rows::<T, S, 8>(simd, sizes, left, right, results),
        };
    }
}

/// A row's last vector runs on into the next rows, so it goes first. Returns `ROWS`.
#[inline(always)]
fn multiply_rows<T: Real, S: Simd, const ROWS: usize>(
    simd: S,
    Sizes { depth, columns, .. }: Sizes,
    (left, [pitch, stride]): (&[T], [usize; 2]),
    right: &[T],
    results: &mut [T],
) -> usize {
    let reach = (depth - 1) * stride + 1;
    let (lanes, mut rows) = (Lanes::<T, S>::LEN, [&left[..reach]; ROWS]);
    for (at, row) in rows.iter_mut().enumerate() {
        *row = &left[at * pitch..][..reach];
    }
    for column in (0..columns.div_ceil(lanes)).rev().map(|vector| vector * lanes) {
        let mut sums = [Lanes::<T, S>::splat(simd, T::ZERO); ROWS];
        macro_rules! add {
            ($step:expr, $line:expr) => {
                for (sum, row) in sums.iter_mut().zip(rows) {
                    // SAFETY: each row reaches to the last step.
                    *sum = $line.mul_add(unsafe { *row.get_unchecked($step * stride) }, *sum);
                }
            };
        }
        if (depth - 1) * columns + column + lanes <= right.len() {
            for step in 0..depth {
                // SAFETY: even the last step's vector lies inside.
                let line = unsafe { Lanes::<T, S>::read(simd, right.as_ptr().add(step * columns + column)) };
                add!(step, line);
            }
        } else {
            for step in 0..depth {
                let line = Lanes::<T, S>::within(simd, &right[step * columns + column..]);
                add!(step, line);
            }
        }
        for (at, sum) in sums.into_iter().enumerate() {
            sum.store_within(&mut results[at * columns + column..]);
        }
    }
    ROWS
}
