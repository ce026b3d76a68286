//! Pooling with the channels innermost, which go through together.

use super::combine_runs;
use super::lines::{Line, Lines};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use corten_base::{Element, Result, Slide};
use std::ops::Range;

/// The taps of a window that do not read padding.
fn taps_inside(slide: &Slide, place: usize) -> Range<usize> {
    let first_from =
        |position: isize| ((position - slide.position(place, 0)).max(0) as usize).div_ceil(slide.dilation);
    first_from(0)..first_from(slide.len as isize).min(slide.size)
}

/// Where a window's pixels start within a line.
#[inline(always)]
fn pixels(&Lines { last, channels, .. }: &Lines, place: usize) -> impl Iterator<Item = usize> + use<> {
    (0..last.size)
        .map(move |tap| last.position(place, tap) as usize)
        .filter(move |&at| at < last.len)
        .map(move |at| at * channels)
}

pub(super) fn pool<T: Real>(lines: &Lines, inputs: &[&[T]], results: &mut [T]) -> Result<()> {
    let (&Lines { is_max, last, channels, .. }, share): (_, T) = (lines, lines.share.cast());
    let inside = last.places_inside(0).start..last.places_inside(last.size - 1).end;
    lines.pool(results, &|own, (_, chunk)| {
        let merged = &mut Scratch::<T>::new(last.len * channels)?[..];
        let (mut walk, mut starts) = (lines.walk_from(own.start), vec![0; lines.of_outer.taps]);
        dispatch!(simd => for results in chunk.chunks_exact_mut(last.places * channels) {
            walk.fill(&mut starts);
            combine_runs(simd, (is_max, share), inputs[0], Line(&starts).starts(), merged.len(), merged);
            let mut place = 0;
            while place < last.places {
                // Without a stride, the windows that meet no padding make one run.
                let count = if last.stride == 1 && place == inside.start { inside.len().max(1) } else { 1 };
                let taps = if inside.contains(&place) { 0..last.size } else { taps_inside(&last, place) };
                let starts = taps.map(|tap| last.position(place, tap) as usize * channels);
                combine_runs(simd, (is_max, T::ONE), merged, starts, count * channels, &mut results[place * channels..]);
                place += count;
            }
        });
        Ok(())
    })
}

pub(super) fn unpool<T: Real>(lines: &Lines, inputs: &[&[T]], results: &mut [T]) -> Result<()> {
    let &Lines { last, channels, .. } = lines;
    lines.unpool(results, &|own, (start, chunk)| {
        let (mut walk, mut starts, mut window) = (lines.walk_from(own.start), vec![0; lines.of_outer.taps], Vec::new());
        dispatch!(simd => for number in own {
            walk.fill(&mut starts);
            for place in 0..last.places {
                window.clear();
                for start in Line(&starts).starts() {
                    window.extend(pixels(lines, place).map(|tap| start + tap));
                }
                spread(lines, simd, inputs, (number * last.places + place) * channels, &window, (start, chunk));
            }
        });
        Ok(())
    })
}

/// Shares a pixel's cotangent among those of its window that lie in a chunk of the results.
#[inline(always)]
fn spread<T: Real, S: Simd>(
    lines: &Lines,
    simd: S,
    inputs: &[&[T]],
    pixel: usize,
    window: &[usize],
    (start, chunk): (usize, &mut [T]),
) {
    let (lanes, share): (_, T) = (Lanes::<T, S>::LEN, lines.share.cast());
    for channel in (0..lines.channels).step_by(lanes) {
        let (len, at) = (lanes.min(lines.channels - channel), pixel + channel);
        let (cotangents, mut maxima) = (Lanes::<T, S>::within(simd, &inputs[0][at..]), None);
        let mut shares = cotangents * share;
        if let [_, pooled, results] = *inputs {
            let (largest, one) =
                (Lanes::<T, S>::within(simd, &results[at..]), Lanes::<T, S>::splat(simd, T::ONE));
            // Padding ties with a maximum of minus infinity, as it does in the other layouts.
            let padding = Lanes::<T, S>::splat(
                simd,
                ((lines.of_outer.taps * lines.last.size - window.len()) as i32).cast(),
            );
            let mut count = padding.where_largest(Lanes::splat(simd, T::LOWEST), largest);
            for &tap in window {
                count = count + one.where_largest(Lanes::within(simd, &pooled[tap + channel..]), largest);
            }
            (shares, maxima) = (cotangents / count, Some((pooled, largest)));
        }
        for &tap in window {
            let Some(target) =
                chunk.get_mut((tap + channel).wrapping_sub(start)..).and_then(|rest| rest.get_mut(..len))
            else {
                continue;
            };
            let own = match maxima {
                Some((pooled, largest)) => {
                    shares.where_largest(Lanes::within(simd, &pooled[tap + channel..]), largest)
                }
                None => shares,
            };
            (Lanes::<T, S>::within(simd, target) + own).store_within(target);
        }
    }
}
