//! The maximum or the scaled sum of each window, and the way back for their cotangents.

use super::pixels::pooling::Pixels;
use super::{Sizes, Unfolding, abreast};
use crate::math::number::{Number, Ordered, Real};
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{PoolOp, Result};
use std::ops::Range;

/// Elements of unfolded rows that a task aims to hold, inside the L1 cache.
const ROWS_LEN: usize = 4096;

/// Some places, and the rows to unfold them into.
struct Chunk<T> {
    how: Unfolding,
    places: Range<usize>,
    rows: Scratch<T>,
    taps: usize,
    pitch: usize,
}

/// Calls `visit` for each chunk of places, with whole planes of `results` and the number of the first.
fn for_chunks<T: Real>(
    op: &PoolOp,
    (results, plane_len): (&mut [T], usize),
    visit: impl Fn(&mut Chunk<T>, usize, &mut [T]) + Sync,
) -> Result<()> {
    let (sizes, planes) = (Sizes::of(&op.slides), results.len() / plane_len);
    let pitch = (ROWS_LEN / sizes.taps).clamp(1, sizes.places).next_multiple_of(16);
    let work = (sizes.places + 8).saturating_mul(sizes.taps).saturating_mul(4);
    let per_task = threads::items_per_task(planes, work) * plane_len;
    threads::for_chunks(results, per_task, planes.saturating_mul(work), |start, results| {
        for first in (0..sizes.places).step_by(pitch) {
            let (places, mut rows) =
                (first..sizes.places.min(first + pitch), Scratch::new(sizes.taps.saturating_mul(pitch))?);
            rows.fill(if op.is_max { T::LOWEST } else { T::ZERO });
            let how = Unfolding::new(&op.slides, places.clone(), pitch)?;
            visit(&mut Chunk { how, places, rows, taps: sizes.taps, pitch }, start / plane_len, results);
        }
        Ok(())
    })
}

/// The number of planes and how many go side by side, where lines are short or windows overlap.
fn small_planes(op: &PoolOp, planes: usize) -> Option<[usize; 2]> {
    const LARGEST: usize = 4096;
    let Sizes { plane, places, taps } = Sizes::of(&op.slides);
    let fits = planes >= 16 && [plane, places].iter().all(|len| (1..=LARGEST).contains(len));
    let gains = || {
        op.slides.last().is_some_and(|last| last.places <= 8) || taps.saturating_mul(2 * places) >= 3 * plane
    };
    (fits && gains()).then(|| [planes, 16 * (1024 / plane).clamp(1, 8)])
}

pub(crate) fn pool(op: &PoolOp, input: View, output: &mut Output) -> Result<()> {
    let (sizes, share) = (Sizes::of(&op.slides), op.divisor().recip());
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        let input = input.dense::<T>()?;
        let input = input.values();
        if let Some(pixels) = Pixels::of(op) {
            return pixels.pool(input, results);
        }
        if let Some(planes) = small_planes(op, results.len() / sizes.places) {
            return abreast::run(planes, 4 * input.len(), &[input], results, &|count, inputs, results| {
                Pixels::new(op, &op.slides, count).pool(inputs[0], results)
            });
        }
        for_chunks(op, (results, sizes.places), |chunk, first, results| {
            dispatch!(simd => for (plane, results) in (first..).zip(results.chunks_exact_mut(sizes.places)) {
                chunk.how.unfold(simd, &input[plane * sizes.plane..][..sizes.plane], &mut chunk.rows);
                chunk.combine(simd, op.is_max, share as T, &mut results[chunk.places.clone()]);
            })
        })
    }))
}

/// The inputs are the cotangent, and for a maximum the pooled array and its result.
pub(crate) fn unpool(op: &PoolOp, inputs: &[View], output: &mut Output) -> Result<()> {
    let (sizes, share) = (Sizes::of(&op.slides), op.divisor().recip());
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        let dense = inputs.iter().map(|input| input.dense::<T>()).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<&[T]> = dense.iter().map(|input| input.values()).collect();
        if let Some(pixels) = Pixels::of(op) {
            return pixels.unpool(&inputs, results);
        }
        if let Some(planes) = small_planes(op, results.len() / sizes.plane) {
            return abreast::run(planes, 8 * results.len(), &inputs, results, &|count, inputs, results| {
                Pixels::new(op, &op.slides, count).unpool(inputs, results)
            });
        }
        for_chunks(op, (results, sizes.plane), |chunk, first, results| {
            dispatch!(simd => for (plane, results) in (first..).zip(results.chunks_exact_mut(sizes.plane)) {
                let own = plane * sizes.places + chunk.places.start..plane * sizes.places + chunk.places.end;
                if op.is_max {
                    chunk.rows.fill(T::LOWEST);
                    chunk.how.unfold(simd, &inputs[1][plane * sizes.plane..][..sizes.plane], &mut chunk.rows);
                    chunk.share_among_maxima(simd, &inputs[0][own.clone()], &inputs[2][own]);
                } else {
                    for row in chunk.rows.chunks_exact_mut(chunk.pitch) {
                        row.iter_mut().zip(&inputs[0][own.clone()]).for_each(|(slot, &g)| *slot = g * share as T);
                    }
                }
                if chunk.places.start == 0 {
                    results.fill(T::ZERO);
                }
                chunk.how.fold(simd, &chunk.rows, results);
            })
        })
    }))
}

impl<T: Real> Chunk<T> {
    #[inline(always)]
    fn combine<S: Simd>(&self, simd: S, is_max: bool, share: T, results: &mut [T]) {
        let lanes = Lanes::<T, S>::LEN;
        for (index, results) in results.chunks_mut(lanes).enumerate() {
            let mut total = Lanes::<T, S>::splat(simd, if is_max { T::LOWEST } else { T::ZERO });
            for tap in 0..self.taps {
                let values = Lanes::from_slice(simd, &self.rows[tap * self.pitch + index * lanes..][..lanes]);
                total = if is_max { total.larger(values) } else { total + values * share };
            }
            total.store_within(results);
        }
    }

    /// Replaces each unfolded value by its share of the cotangent.
    #[inline(always)]
    fn share_among_maxima<S: Simd>(&mut self, simd: S, cotangents: &[T], maxima: &[T]) {
        let (lanes, one) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ONE));
        for at in (0..maxima.len()).step_by(lanes) {
            let (maxima, mut count) =
                (Lanes::<T, S>::within(simd, &maxima[at..]), Lanes::<T, S>::splat(simd, T::ZERO));
            for tap in 0..self.taps {
                let row = &self.rows[tap * self.pitch..];
                count = count + one.where_largest(Lanes::from_slice(simd, &row[at..at + lanes]), maxima);
            }
            let shares = Lanes::<T, S>::within(simd, &cotangents[at..]) / count;
            for tap in 0..self.taps {
                let values = &mut self.rows[tap * self.pitch + at..][..lanes];
                shares.where_largest(Lanes::from_slice(simd, values), maxima).store_slice(values);
            }
        }
    }
}
