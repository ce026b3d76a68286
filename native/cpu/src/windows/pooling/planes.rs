//! Pooling along the lines of planes. Padded lines are laid end to end, windows are taken at every position, and those that
//! the stride skips or that cross into the next line are dropped.

use super::combine_runs;
use super::lines::{Line, Lines};
use crate::gemm::add;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use corten_base::{Element, Result, Slide};
use std::ops::Range;

/// About so many positions are taken at a time.
const BAND: usize = 1024;

/// Lets a buffer's last vectors run on.
const SLACK: usize = 48;

/// Some whole lines, or some places of a long one.
struct Band<'a> {
    last: Slide,
    count: usize,
    starts: &'a [usize],
    outer_taps: usize,
    /// Of the first window, among all the results.
    result: usize,
    /// For each line: its windows, the elements under them with the padding, and the distance to the next in strides.
    places: usize,
    span: usize,
    pitch: usize,
    /// Which of those elements lie in the line, and where the first does.
    inside: Range<usize>,
    first: usize,
}

impl Band<'_> {
    #[inline(always)]
    fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        (0..self.count).map(|line| Line(&self.starts[line * self.outer_taps..][..self.outer_taps]))
    }

    /// From the first window to the last, with those between the lines.
    #[inline(always)]
    fn stops(&self) -> usize {
        (self.count - 1) * self.pitch + self.places
    }

    /// The same, were there no stride.
    #[inline(always)]
    fn windows(&self) -> usize {
        (self.stops() - 1) * self.last.stride + 1
    }

    #[inline(always)]
    fn taps(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let dilation = self.last.dilation;
        (0..self.last.size).map(move |tap| tap * dilation)
    }

    /// Makes the elements of one of the lines from those of the input that start at some positions.
    #[inline(always)]
    fn merge<T: Real, S: Simd>(
        &self,
        simd: S,
        how: (bool, T),
        (input, starts): (&[T], impl Iterator<Item = usize> + Clone),
        line: usize,
        all: &mut [T],
    ) {
        let (padding, Range { start, end }) = (if how.0 { T::LOWEST } else { T::ZERO }, self.inside.clone());
        let own = &mut all[line * self.pitch * self.last.stride..];
        fill(simd, padding, start, own);
        combine_runs(
            simd,
            how,
            input.get(self.first..).unwrap_or_default(),
            starts,
            end - start,
            &mut own[start..],
        );
        fill(simd, padding, self.span - end, &mut own[end..]);
    }

    /// Puts the windows' values at their stops, with zeros between the lines.
    #[inline(always)]
    fn read<T: Real, S: Simd>(&self, simd: S, values: &[T], all: &mut [T]) {
        let gap = if self.count > 1 { self.pitch - self.places } else { 0 };
        for line in 0..self.count {
            let own = &mut all[line * self.pitch..];
            copy(simd, &values[self.result + line * self.places..], self.places, own);
            fill(simd, T::ZERO, gap, &mut own[self.places..]);
        }
    }
}

/// The visitor gets so many buffers in a row, and their length. Each holds a band after a margin of a window's reach.
fn for_bands<T: Real>(
    lines: &Lines,
    own: Range<usize>,
    buffers: usize,
    visit: &mut dyn FnMut(&Band, &mut [T], usize),
) -> Result<()> {
    let last = lines.last;
    let (span_of, most) = (
        |places: usize| (places - 1) * last.stride + last.reach() + 1,
        (BAND.max(last.reach()) / last.stride).clamp(1, last.places),
    );
    let pitch = span_of(most).div_ceil(last.stride);
    let together = if most < last.places { 1 } else { (BAND / (pitch * last.stride)).min(own.len()).max(1) };
    let len =
        (together * span_of(most) + (together - 1) * last.stride).saturating_add(2 * last.reach() + SLACK);
    let (mut room, mut walk) = (Scratch::zeroed(len.saturating_mul(buffers))?, lines.walk_from(own.start));
    let outer_taps = lines.of_outer.taps;
    let mut starts = Scratch::new(together * outer_taps)?;
    for number in own.clone().step_by(together) {
        let count = together.min(own.end - number);
        walk.fill(&mut starts[..count * outer_taps]);
        for place in (0..last.places).step_by(most) {
            let (places, start) = (most.min(last.places - place), last.position(place, 0));
            let (span, first) = (span_of(places), start.clamp(0, last.len as isize) as usize);
            let [from, to] = [0, last.len as isize].map(|end| (end - start).clamp(0, span as isize) as usize);
            let result = number * last.places + place;
            visit(
                &Band {
                    last,
                    count,
                    starts: &starts,
                    outer_taps,
                    result,
                    places,
                    span,
                    pitch,
                    inside: from..to,
                    first,
                },
                &mut room,
                len,
            );
        }
    }
    Ok(())
}

pub(super) fn pool<T: Real>(lines: &Lines, inputs: &[&[T]], results: &mut [T]) -> Result<()> {
    let how = (lines.is_max, lines.share.cast());
    lines.pool(results, &|own, (start, chunk)| {
        for_bands(lines, own, 2, &mut |band, room, len| {
            let (merged, all) = room.split_at_mut(len);
            dispatch!(simd => {
                for (at, line) in band.lines().enumerate() {
                    band.merge(simd, how, (inputs[0], line.starts()), at, merged);
                }
                combine_runs(simd, (how.0, T::ONE), merged, band.taps(), band.windows(), all);
                thin(simd, band, all);
                for line in 0..band.count {
                    let results = &mut chunk[band.result - start + line * band.places..];
                    copy(simd, &all[line * band.pitch..], band.places, results);
                }
            })
        })
    })
}

pub(super) fn unpool<T: Real>(lines: &Lines, inputs: &[&[T]], results: &mut [T]) -> Result<()> {
    let (taps, margin) = (lines.of_outer.taps, lines.last.reach());
    lines.unpool(results, &|own, (start, chunk)| {
        for_bands(lines, own, if lines.is_max { 3 + taps } else { 2 }, &mut |band, room: &mut [T], len| {
            let (shares, rest) = room.split_at_mut(len);
            dispatch!(simd => band.read(simd, inputs[0], &mut shares[margin..]));
            // The terms of the lines under each tap, which for a sum are the same.
            let (terms, distance) = if let [_, pooled, maxima] = *inputs {
                let (spare, terms) = rest.split_at_mut(2 * len);
                dispatch!(simd => share_among_maxima(simd, band, [pooled, maxima], [shares, spare, terms]));
                (terms, len)
            } else {
                dispatch!(simd => {
                    widen(simd, band, &mut shares[margin..]);
                    combine_runs(simd, (false, lines.share.cast()), shares, band.taps(), band.windows() + margin, rest);
                });
                (rest, 0)
            };
            dispatch!(simd => for (at, line) in band.lines().enumerate() {
                let terms = &terms[at * band.pitch * band.last.stride + band.inside.start..];
                for tap in 0..taps {
                    let from = line.start(tap).and_then(|own| (own + band.first).checked_sub(start));
                    if let Some(totals) = from.and_then(|from| chunk.get_mut(from..from + band.inside.len())) {
                        add(simd, totals, &terms[tap * distance..]);
                    }
                }
            })
        })
    })
}

/// Fills each buffer of `terms` with the cotangents of the elements under one tap of the outer axes.
#[inline(always)]
fn share_among_maxima<T: Real, S: Simd>(
    simd: S,
    band: &Band,
    [pooled, results]: [&[T]; 2],
    [shares, spare, terms]: [&mut [T]; 3],
) {
    let (lanes, margin, len) = (Lanes::<T, S>::LEN, band.last.reach(), shares.len());
    let ((maxima, counts), one) = (spare.split_at_mut(len), Lanes::<T, S>::splat(simd, T::ONE));
    band.read(simd, results, &mut maxima[margin..]);
    widen(simd, band, &mut maxima[margin..]);
    fill(simd, T::ZERO, band.windows(), counts);
    for (tap, values) in terms.chunks_exact_mut(len).enumerate() {
        for (at, line) in band.lines().enumerate() {
            band.merge(simd, (true, T::ONE), (pooled, line.start(tap).into_iter()), at, values);
        }
        for at in vectors(band.windows(), lanes) {
            let (largest, mut count) = (load(simd, maxima, margin + at), load(simd, counts, at));
            for tap in band.taps() {
                count = count + one.where_largest(load(simd, values, at + tap), largest);
            }
            count.store_slice(&mut counts[at..at + lanes]);
        }
    }
    thin(simd, band, counts);
    for at in vectors(band.stops(), lanes) {
        // A window between two lines may have no maximum.
        let share = load(simd, shares, margin + at) / load(simd, counts, at).larger(one);
        share.store_slice(&mut shares[margin + at..][..lanes]);
    }
    widen(simd, band, &mut shares[margin..]);
    for values in terms.chunks_exact_mut(len) {
        for at in vectors(band.windows() + margin, lanes) {
            let (own, mut total) = (load(simd, values, at), Lanes::<T, S>::splat(simd, T::ZERO));
            for tap in band.taps() {
                total = total + load(simd, shares, at + tap).where_largest(own, load(simd, maxima, at + tap));
            }
            total.store_slice(&mut values[at..at + lanes]);
        }
    }
}

#[inline(always)]
fn vectors(len: usize, lanes: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..len.div_ceil(lanes)).map(move |vector| vector * lanes)
}

#[inline(always)]
fn load<T: Real, S: Simd>(simd: S, values: &[T], at: usize) -> Lanes<T, S> {
    Lanes::from_slice(simd, &values[at..at + Lanes::<T, S>::LEN])
}

/// In whole vectors.
#[inline(always)]
fn fill<T: Real, S: Simd>(simd: S, value: T, len: usize, target: &mut [T]) {
    let lanes = Lanes::<T, S>::LEN;
    for at in vectors(len, lanes) {
        Lanes::<T, S>::splat(simd, value).store_slice(&mut target[at..at + lanes]);
    }
}

/// In whole vectors, as far as the target goes.
#[inline(always)]
fn copy<T: Real, S: Simd>(simd: S, values: &[T], len: usize, target: &mut [T]) {
    for at in vectors(len, Lanes::<T, S>::LEN) {
        Lanes::<T, S>::within(simd, &values[at..]).store_within(&mut target[at..]);
    }
}

/// Moves the values of the windows at the stops together.
#[inline(always)]
fn thin<T: Real, S: Simd>(simd: S, band: &Band, all: &mut [T]) {
    let (lanes, mut stride) = (Lanes::<T, S>::LEN, band.last.stride);
    while stride.is_multiple_of(2) {
        stride /= 2;
        for at in vectors((band.stops() - 1) * stride + 1, lanes) {
            let [even, _] = simd.deinterleave(load(simd, all, 2 * at), load(simd, all, 2 * at + lanes));
            even.store_slice(&mut all[at..at + lanes]);
        }
    }
    if stride > 1 {
        (1..band.stops()).for_each(|stop| all[stop] = all[stop * stride]);
    }
}

/// Undoes [`thin`], with zeros between the values and for a window's reach after them.
#[inline(always)]
fn widen<T: Real, S: Simd>(simd: S, band: &Band, all: &mut [T]) {
    let (lanes, stride) = (Lanes::<T, S>::LEN, band.last.stride);
    let mut reached = stride >> stride.trailing_zeros();
    if reached > 1 {
        fill(simd, T::ZERO, (band.stops() - 1) * (reached - 1), &mut all[band.stops()..]);
        for stop in (1..band.stops()).rev() {
            all[stop * reached] = std::mem::replace(&mut all[stop], T::ZERO);
        }
    }
    while reached < stride {
        for at in vectors((band.stops() - 1) * reached + 1, lanes).rev() {
            let [low, high] = simd.interleave(load(simd, all, at), Lanes::splat(simd, T::ZERO));
            low.store_slice(&mut all[2 * at..][..lanes]);
            high.store_slice(&mut all[2 * at + lanes..][..lanes]);
        }
        reached *= 2;
    }
    fill(simd, T::ZERO, band.last.reach(), &mut all[band.windows()..]);
}
