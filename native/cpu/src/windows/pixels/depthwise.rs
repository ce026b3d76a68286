//! One filter for each channel, on vectors of channels.

use super::{Problem, Sizes, line_start, stops_of, vector_starts};
use crate::arrays::matrix::MatrixMut;
use crate::gemm::{Bounds, Epilogue};
use crate::math::number::Real;
use crate::memory::{Form, Scratch};
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{Result, Slide};
use std::ops::Range;

/// Neighbouring pixels that share each load of a weight.
const TOGETHER: usize = 4;

/// What makes one line of results.
struct Line<'a, T> {
    slide: Slide,
    channels: usize,
    /// Each line of the input that the windows cover, with its taps' weights.
    sources: &'a [(&'a [T], &'a [T])],
    bias: Option<&'a [T]>,
    bounds: Bounds<T>,
}

pub(super) fn convolve<T: Real>(
    problem: Problem,
    input: &[T],
    weight: View,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<()> {
    let by_tap = weight.derive(Form::Taps { dtype: T::DTYPE }, || {
        let (turned, mut values) =
            (weight.layout.with_axis_last(0), Scratch::<T>::new(weight.layout.size())?);
        crate::arrays::copy::cast(weight.with(&turned), &mut Output::of(&mut values, turned.shape()))?;
        Ok(values)
    })?;
    let ((&slide, outer), channels) =
        (problem.slides.split_last().expect("a window has an axis"), problem.groups);
    let (of_outer, len, mut rest) = (Sizes::of(outer), slide.places * channels, *epilogue);
    let (bias, bounds) = (rest.take_bias(), rest.take_bounds());
    let (lines, work) = (results.len() / len, len.saturating_mul(2 + problem.sizes.taps / 3));
    let per_task = threads::items_per_task(lines, work);
    threads::for_chunks(results, per_task * len, lines.saturating_mul(work), |start, chunk| {
        let mut sources = Vec::with_capacity(of_outer.taps);
        for (line, results) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
            let (stops, first) =
                (stops_of(outer, line % of_outer.places), line / of_outer.places * of_outer.plane);
            sources.clear();
            sources.extend(by_tap.chunks_exact(slide.size * channels).enumerate().filter_map(
                |(tap, weights)| {
                    let start = (first + line_start(outer, &stops, tap)?) * slide.len * channels;
                    Some((&input[start..][..slide.len * channels], weights))
                },
            ));
            let own = Line { slide, channels, sources: &sources, bias, bounds };
            dispatch!(problem.isa, simd => own.write(simd, results));
            rest.at(line * slide.places, 0).finish_in_place(MatrixMut::new(results, channels))?;
        }
        Ok(())
    })
}

impl<T: Real> Line<'_, T> {
    #[inline(always)]
    fn write<S: Simd>(&self, simd: S, results: &mut [T]) {
        let (slide, mut place) = (self.slide, 0);
        let inside = slide.places_inside(0).start..slide.places_inside(slide.size - 1).end;
        while place < slide.places {
            if inside.contains(&place) && inside.len() >= TOGETHER {
                place = place.min(inside.end - TOGETHER);
                self.write_pixels::<S, TOGETHER>(simd, place, 0..slide.size, results);
                place += TOGETHER;
            } else {
                let below = |limit: usize| {
                    (0..slide.size).filter(|&tap| slide.position(place, tap) < limit as isize).count()
                };
                self.write_pixels::<S, 1>(simd, place, below(0)..below(slide.len), results);
                place += 1;
            }
        }
    }

    /// The taps read no padding at any of these places.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn write_pixels<S: Simd, const N: usize>(
        &self,
        simd: S,
        place: usize,
        taps: Range<usize>,
        results: &mut [T],
    ) {
        let (&Line { slide, channels, .. }, lanes) = (self, Lanes::<T, S>::LEN);
        let (first, count) = (slide.position(place, taps.start), taps.len());
        assert!(channels >= lanes && taps.end <= slide.size);
        assert!(count == 0 || first >= 0 && slide.position(place + N - 1, taps.end - 1) < slide.len as isize);
        let (pixel_step, tap_step) = (slide.stride * channels, slide.dilation * channels);
        for channel in vector_starts(channels, lanes) {
            let mut sums = [Lanes::<T, S>::splat(simd, T::ZERO); N];
            for (line, weights) in self.sources {
                let values = line.as_ptr().wrapping_offset(first * channels as isize).wrapping_add(channel);
                let weights = weights.as_ptr().wrapping_add(taps.start * channels + channel);
                for tap in 0..count {
                    // SAFETY: a source has `slide.len` pixels and `slide.size` taps, and the assertions hold these inside.
                    unsafe {
                        let weight = Lanes::<T, S>::read(simd, weights.add(tap * channels));
                        for at in 0..N {
                            let value =
                                Lanes::<T, S>::read(simd, values.add(tap * tap_step + at * pixel_step));
                            sums[at] = value.mul_add(weight, sums[at]);
                        }
                    }
                }
            }
            for at in 0..N {
                if let Some(bias) = self.bias {
                    sums[at] = sums[at] + Lanes::from_slice(simd, &bias[channel..channel + lanes]);
                }
                let target = &mut results[(place + at) * channels + channel..][..lanes];
                self.bounds.limit(simd, sums[at]).store_slice(target);
            }
        }
    }
}
