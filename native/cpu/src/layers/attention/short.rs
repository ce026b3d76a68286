//! Queries against a few keys, as in short texts. Such a head is too small to repay panels and tiles.
//!
//! A key is a lane, so only the keys are transposed. Queries, values and results stay where they lie.

use super::{Head, Part};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::math::number::Real;
use crate::simd::{Floats, Lanes, Simd};
use corten_base::Element;

pub(super) const MOST_KEYS: usize = 64;

/// Enough independent sums to fill the pipelines.
const QUERIES: usize = 8;

/// The keys, to a whole number of any vectors.
fn pitch(keys: usize) -> usize {
    keys.next_multiple_of(16)
}

pub(super) fn room_for(keys: usize, depth: usize) -> usize {
    (depth + QUERIES) * pitch(keys.min(MOST_KEYS))
}

impl<T: Real> Head<'_, T> {
    pub(super) fn has_few_keys(&self, part: &Part) -> bool {
        part.keys.len() <= MOST_KEYS
            && self.values.wide().has_contiguous_rows()
            && self.mask.is_none_or(|mask| mask.has_contiguous_rows())
    }

    pub(super) fn attend_to_few(&self, part: &Part, mut target: MatrixMut<T>, room: &mut [T]) {
        let (depth, count, pitch) = (self.queries.columns(), part.keys.len(), pitch(part.keys.len()));
        let (keys, scores) = room[..room_for(count, depth)].split_at_mut(depth * pitch);
        let turned = self.keys.wide().block(part.keys.clone(), 0..depth).transposed();
        MatrixMut::new(keys, pitch).block(0..depth, 0..count).copy_from(turned);
        let values = self.values.wide().block(part.keys.clone(), 0..target.columns());
        dispatch!(simd => for first in part.queries.clone().step_by(QUERIES) {
            let maxima = self.score(simd, part, first, keys, scores);
            let shares = exponentiate(simd, maxima, count, scores);
            let row = first - part.queries.start;
            mix(simd, (scores, shares), values, target.block(row..target.rows().min(row + QUERIES), 0..values.columns()));
        })
    }

    /// Writes a row of scores for each query from `first` on, and returns their maxima. The part's last query stands in
    /// for those past it.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn score<S: Simd>(
        &self,
        simd: S,
        part: &Part,
        first: usize,
        keys: &[T],
        scores: &mut [T],
    ) -> [T; QUERIES] {
        let (pitch, lanes, scale) = (scores.len() / QUERIES, Lanes::<T, S>::LEN, self.op.scale.cast::<T>());
        let (lowest, numbers) =
            (Lanes::splat(simd, T::LOWEST), Lanes::<T, S>::from_fn(simd, |lane| (lane as i32).cast()));
        let (mut rows, mut maxima) = ([keys; QUERIES], [lowest; QUERIES]);
        for at in 0..QUERIES {
            rows[at] = self.queries.row((first + at).min(part.queries.end - 1));
        }
        for column in (0..part.keys.len()).step_by(lanes) {
            let sums = weigh_lines(
                simd,
                rows,
                self.queries.columns(),
                #[inline(always)]
                |step| Lanes::from_slice(simd, &keys[step * pitch + column..][..lanes]),
            );
            for at in 0..QUERIES {
                let query = (first + at).min(part.queries.end - 1);
                let mut own = sums[at] * scale;
                if let Some(mask) = self.mask {
                    own = own + Lanes::within(simd, &mask.row(query)[part.keys.start + column..]);
                }
                let last = Lanes::splat(simd, (self.visible(part, query) as i32 - 1 - column as i32).cast());
                own = own.replace_where_above(numbers, last, lowest);
                own.store_slice(&mut scores[at * pitch + column..][..lanes]);
                maxima[at] = maxima[at].max(own);
            }
        }
        let mut largest = [T::ZERO; QUERIES];
        for at in 0..QUERIES {
            largest[at] = maxima[at].reduce_max();
        }
        largest
    }
}

/// Turns scores into weights, and returns the factors that normalize them. A query that sees no key gets zeros.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn exponentiate<T: Real, S: Simd>(
    simd: S,
    maxima: [T; QUERIES],
    count: usize,
    scores: &mut [T],
) -> [T; QUERIES] {
    let (pitch, lanes, mut shares) = (scores.len() / QUERIES, Lanes::<T, S>::LEN, maxima);
    for (at, row) in scores.chunks_exact_mut(pitch).enumerate() {
        let (origin, mut totals) =
            (if maxima[at] == T::LOWEST { T::ZERO } else { maxima[at] }, Lanes::<T, S>::splat(simd, T::ZERO));
        for own in row[..count.next_multiple_of(lanes)].chunks_exact_mut(lanes) {
            let [powers] = Floats([Lanes::<T, S>::from_slice(simd, own) - origin]).weight_of_score().0;
            powers.store_slice(own);
            totals = totals + powers;
        }
        let total = totals.reduce_sum();
        shares[at] = if total == T::ZERO { T::ZERO } else { T::ONE / total };
    }
    shares
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn mix<T: Real, S: Simd>(
    simd: S,
    (weights, shares): (&[T], [T; QUERIES]),
    values: Matrix<T>,
    mut target: MatrixMut<T>,
) {
    let mut rows = [weights; QUERIES];
    for at in 0..QUERIES {
        rows[at] = &weights[at * (weights.len() / QUERIES)..];
    }
    for column in (0..values.columns()).step_by(Lanes::<T, S>::LEN) {
        let sums = weigh_lines(
            simd,
            rows,
            values.rows(),
            #[inline(always)]
            |key| Lanes::within(simd, &values.row(key)[column..]),
        );
        for at in 0..QUERIES {
            if at < target.rows() {
                (sums[at] * shares[at]).store_within(&mut target.row(at)[column..]);
            }
        }
    }
}

/// For each row, the sum of some lines, each times its element of the row.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn weigh_lines<T: Real, S: Simd>(
    simd: S,
    mut rows: [&[T]; QUERIES],
    count: usize,
    line: impl Fn(usize) -> Lanes<T, S>,
) -> [Lanes<T, S>; QUERIES] {
    let mut sums = [Lanes::<T, S>::splat(simd, T::ZERO); QUERIES];
    for row in &mut rows {
        *row = &row[..count];
    }
    for step in 0..count {
        let line = line(step);
        for at in 0..QUERIES {
            sums[at] = line.mul_add(rows[at][step], sums[at]);
        }
    }
    sums
}
