//! Many queries against a block of keys at a time, with a running softmax.
//!
//! Everything is transposed, so that a query is a lane. Softmax then needs no sums across lanes, and a panel of scores
//! is the right operand of the second product as it lies.

use super::{Head, Part, Stored};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::{Epilogue, Right, add, multiply_block, panel_width};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};
use corten_base::{Element, Result};

/// Whole tiles and whole bundles. A narrow panel of so many scores takes half of the L1 cache.
const KEYS: usize = 252;

impl<T: Real> Head<'_, T> {
    pub(super) fn attend(&self, part: &Part, mut target: MatrixMut<T>) -> Result<()> {
        let (isa, depth, width) = (Present::current(), self.queries.columns(), target.columns());
        let lanes = isa.lanes::<T>();
        let pitch = panel_width::<T>(isa).min(part.queries.len().next_multiple_of(lanes));
        let panels =
            part.queries.clone().step_by(pitch).map(|start| start..part.queries.end.min(start + pitch));
        let seen = self.visible(part, part.queries.end - 1);
        let (most, across) = (KEYS.min(seen).next_multiple_of(BUNDLE), odd_pitch::<T>(KEYS.min(seen)));
        let sizes = [
            panels.len() * depth * pitch,
            // Each panel has its sums, then a row of totals and a row of maxima.
            panels.len() * (width + 2) * pitch,
            most * pitch,
            if self.mask.is_some() { most * pitch } else { 0 },
        ];
        let zeroed: usize = sizes.iter().sum();
        let mut room = Scratch::<T>::new(zeroed + width * across + most * depth.max(width))?;
        room[..zeroed].fill(T::ZERO);
        let mut rest = &mut room[..];
        let [queries, states, scores, biases] =
            sizes.map(|len| rest.split_off_mut(..len).expect("it is counted"));
        let (values, keys) = rest.split_at_mut(width * across);
        for (own, panel) in panels.clone().zip(queries.chunks_exact_mut(depth * pitch)) {
            let source = self.queries.block(own.clone(), 0..depth).transposed();
            MatrixMut::new(panel, pitch).block(0..depth, 0..own.len()).copy_from(source);
        }
        let scale: T = self.op.scale.cast();
        dispatch!(isa, _simd => for query in queries.iter_mut() {
            *query *= scale;
        });

        for start in (0..seen).step_by(KEYS) {
            let (first, len) = (part.keys.start + start, KEYS.min(seen - start));
            let turned = self.values.rows(first..first + len, keys).transposed();
            MatrixMut::new(values, across).block(0..width, 0..len).copy_from(turned);
            match self.keys {
                Stored::Wide(all) => MatrixMut::new(&mut keys[..len * depth], depth)
                    .copy_from(all.block(first..first + len, 0..depth)),
                narrow => _ = narrow.rows(first..first + len, keys),
            }
            let each = queries.chunks_exact(depth * pitch).zip(states.chunks_exact_mut((width + 2) * pitch));
            for (own, (queries, state)) in panels.clone().zip(each) {
                let count = len.min(self.visible(part, own.end - 1).saturating_sub(start));
                if count == 0 {
                    continue;
                }
                let (columns, scores) = (
                    own.len().next_multiple_of(lanes),
                    &mut scores[..count.next_multiple_of(BUNDLE) * pitch],
                );
                multiply_block(
                    isa,
                    Matrix::row_major(keys, count, depth),
                    Right::Panels(Matrix::row_major(queries, depth, pitch)),
                    &Epilogue::NONE,
                    MatrixMut::new(scores, pitch).block(0..count, 0..columns),
                )?;
                if let Some(mask) = self.mask {
                    let mask = mask.block(own.clone(), first..first + count);
                    dispatch!(isa, simd => add_mask(simd, mask, &mut scores[..count * pitch], biases));
                }
                let fewest = self.visible(part, own.start).saturating_sub(start);
                for key in fewest.min(count)..count {
                    let blind =
                        own.clone().take_while(|&query| self.visible(part, query) <= start + key).count();
                    scores[key * pitch..][..blind].fill(T::LOWEST);
                }
                scores[count * pitch..].fill(T::LOWEST);
                dispatch!(isa, simd => for column in (0..columns).step_by(lanes) {
                    weigh(simd, (column, pitch), start == 0, scores, state);
                });
                multiply_block(
                    isa,
                    Matrix::row_major(values, width, across).block(0..width, 0..count),
                    Right::Panels(Matrix::row_major(scores, count, pitch)),
                    &Epilogue::ACCUMULATE,
                    MatrixMut::new(state, pitch).block(0..width, 0..columns),
                )?;
            }
        }

        for (own, state) in panels.clone().zip(states.chunks_exact_mut((width + 2) * pitch)) {
            let (sums, shares) = state.split_at_mut(width * pitch);
            dispatch!(isa, _simd => {
                // A query that sees no key gets zeros.
                for share in &mut shares[..pitch] {
                    *share = if *share == T::ZERO { T::ZERO } else { T::ONE / *share };
                }
                for row in sums.chunks_exact_mut(pitch) {
                    for (sum, &share) in row.iter_mut().zip(&*shares) {
                        *sum *= share;
                    }
                }
            });
            let rows = own.start - part.queries.start..own.end - part.queries.start;
            let turned = Matrix::row_major(sums, width, pitch).block(0..width, 0..own.len()).transposed();
            target.block(rows, 0..width).copy_from(turned);
        }
        Ok(())
    }
}

/// The mask has a row for each query, and the scores have one for each key.
#[inline(always)]
fn add_mask<T: Real, S: Simd>(simd: S, mask: Matrix<T>, scores: &mut [T], room: &mut [T]) {
    let (pitch, lanes) = (scores.len() / mask.columns(), Lanes::<T, S>::LEN);
    if mask.row_stride() != 0 && mask.rows() > 1 {
        MatrixMut::new(room, pitch).block(0..mask.columns(), 0..mask.rows()).copy_from(mask.transposed());
        return add(simd, scores, room);
    }
    for (key, row) in scores.chunks_exact_mut(pitch).enumerate() {
        let bias = mask.get(0, key);
        if bias != T::ZERO {
            for scores in row.chunks_exact_mut(lanes) {
                (Lanes::<T, S>::from_slice(simd, scores) + bias).store_slice(scores);
            }
        }
    }
}

/// Turns a vector of columns into weights relative to the largest score so far, and rescales the state to that.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn weigh<T: Real, S: Simd>(
    simd: S,
    (column, pitch): (usize, usize),
    is_first: bool,
    scores: &mut [T],
    state: &mut [T],
) {
    let (own, zero, lowest) = (
        column..column + Lanes::<T, S>::LEN,
        Lanes::<T, S>::splat(simd, T::ZERO),
        Lanes::<T, S>::splat(simd, T::LOWEST),
    );
    let (sums, maxima) = state.split_at_mut(state.len() - pitch);
    let earlier = if is_first { lowest } else { Lanes::from_slice(simd, &maxima[own.clone()]) };
    let mut largest = [earlier; BUNDLE];
    for rows in scores.chunks_exact(BUNDLE * pitch) {
        for at in 0..BUNDLE {
            largest[at] = largest[at].max(Lanes::from_slice(simd, &rows[at * pitch..][own.clone()]));
        }
    }
    let largest = largest[0].max(largest[1]).max(largest[2].max(largest[3]));
    largest.store_slice(&mut maxima[own.clone()]);
    let (origin, mut total) = (zero.replace_where_above(largest, lowest, largest), zero);
    for rows in scores.chunks_exact_mut(BUNDLE * pitch) {
        let mut powers = [zero; BUNDLE];
        for at in 0..BUNDLE {
            powers[at] = Lanes::from_slice(simd, &rows[at * pitch..][own.clone()]) - origin;
        }
        powers = Floats(powers).weight_of_score().0;
        for at in 0..BUNDLE {
            powers[at].store_slice(&mut rows[at * pitch..][own.clone()]);
        }
        total = total + ((powers[0] + powers[1]) + (powers[2] + powers[3]));
    }
    if !is_first {
        let [factor] = Floats([earlier - origin]).weight_of_score().0;
        for row in sums.chunks_exact_mut(pitch) {
            (Lanes::from_slice(simd, &row[own.clone()]) * factor).store_slice(&mut row[own.clone()]);
        }
    }
    let last = sums.len() - pitch;
    let totals = &mut sums[last..][own];
    (Lanes::from_slice(simd, totals) + total).store_slice(totals);
}
