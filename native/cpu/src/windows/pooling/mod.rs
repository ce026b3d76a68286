//! The maximum or the scaled sum of each window, and the way back for their cotangents.
//!
//! A window's lines are merged first. Lanes then run along the channels where those are innermost, or else along the line.

mod lines;
mod pairs;
mod pixels;
mod planes;

use super::{Sizes, abreast};
use crate::math::number::Real;
use crate::simd::{Floats, Lanes, Simd};
use crate::{Output, View};
use corten_base::{PoolOp, Result};
use lines::Lines;

/// Fewer channels would leave most lanes idle.
const FEWEST_CHANNELS: usize = 8;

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
    with_real!(output.dtype, T => {
        if op.slides.split_last().is_some_and(|(&last, outer)| pairs::are_one_line(outer, last)) {
            let lines = Lines::new(op, &op.slides, 1);
            return output.write_as(|results| pairs::pool::<T>(&lines, &[input.dense()?.values()], results));
        }
        let of_planes: Kernel<T> = if op.slides.last().is_some_and(|&last| pairs::suit(last)) { pairs::pool } else { planes::pool };
        run::<T>(op, &[input], output, Sizes::of(&op.slides).places, [pixels::pool, of_planes])
    })
}

/// The inputs are the cotangent, and for a maximum the pooled array and its result.
pub(crate) fn unpool(op: &PoolOp, inputs: &[View], output: &mut Output) -> Result<()> {
    with_real!(output.dtype, T => run::<T>(op, inputs, output, Sizes::of(&op.slides).plane, [pixels::unpool, planes::unpool]))
}

type Kernel<T> = fn(&Lines, &[&[T]], &mut [T]) -> Result<()>;

/// Each plane has `len` results.
fn run<T: Real>(
    op: &PoolOp,
    inputs: &[View],
    output: &mut Output,
    len: usize,
    [of_pixels, of_planes]: [Kernel<T>; 2],
) -> Result<()> {
    let dense = inputs.iter().map(|input| input.dense::<T>()).collect::<Result<Vec<_>>>()?;
    let inputs: Vec<&[T]> = dense.iter().map(|input| input.values()).collect();
    output.write_as(|results: &mut [T]| {
        if let [slides @ .., channels] = &op.slides[..]
            && !slides.is_empty()
            && channels.is_pointwise()
            && channels.len >= FEWEST_CHANNELS
        {
            return of_pixels(&Lines::new(op, slides, channels.len), &inputs, results);
        }
        let Some(planes) = small_planes(op, results.len() / len) else {
            let lines = Lines::new(op, &op.slides, 1);
            // Only the planes' kernel writes its padding out.
            let is_mostly_padding = lines.last.reach() / 4 > lines.last.len;
            return if is_mostly_padding { of_pixels } else { of_planes }(&lines, &inputs, results);
        };
        abreast::run(
            planes,
            4 * (inputs[0].len() + results.len()),
            &inputs,
            results,
            &|channels, inputs, results| of_pixels(&Lines::new(op, &op.slides, channels), inputs, results),
        )
    })
}

/// The maximum or the scaled sum of runs of a length. Its last vector runs on, into what is written later.
#[inline(always)]
fn combine_runs<T: Real, S: Simd>(
    simd: S,
    (is_max, share): (bool, T),
    values: &[T],
    starts: impl Iterator<Item = usize> + Clone,
    len: usize,
    results: &mut [T],
) {
    let (lanes, mut done) = (Lanes::<T, S>::LEN, 0);
    while done + 2 * lanes <= len {
        let mut totals = Floats::<S, 2, T>::splat(simd, if is_max { T::LOWEST } else { T::ZERO });
        for start in starts.clone() {
            let own = Floats::<S, 2, T>::from_slice(simd, &values[start + done..start + done + 2 * lanes]);
            totals = if is_max {
                totals.larger(own)
            } else {
                totals + own * Floats::<S, 2, T>::splat(simd, share)
            };
        }
        totals.store_slice(&mut results[done..]);
        done += 2 * lanes;
    }
    for at in (0..(len - done).div_ceil(lanes)).map(|vector| done + vector * lanes) {
        let mut total = Lanes::<T, S>::splat(simd, if is_max { T::LOWEST } else { T::ZERO });
        for start in starts.clone() {
            let own = Lanes::within(simd, &values[start + at..]);
            total = if is_max { total.larger(own) } else { total + own * share };
        }
        total.store_within(&mut results[at..]);
    }
}
