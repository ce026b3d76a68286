//! Kernels on windows that slide over the trailing axes: convolution and pooling.
//!
//! Convolutions unfold a few places of a plane at a time, into one row for each position in the window, and work on
//! those rows while they are in the cache.

mod abreast;
pub(crate) mod convolution;
mod depthwise;
pub(crate) mod pixels;
pub(crate) mod pooling;
mod strips;
mod turned;
mod winograd;

use crate::arrays::runs::pick;
use crate::math::number::Real;
use crate::memory;
use crate::simd::isa::prefetch;
use crate::simd::{Lanes, Simd};
use crate::threads::share;
use corten_base::{Dims, Result, Slide};
use smallvec::SmallVec;
use std::ops::Range;

/// A task reads a short piece of each plane, which the CPU cannot foresee, so it fetches this far ahead.
const PLANES_AHEAD: usize = 3;

/// Elements in the widest vector. The kernels that take vectors of channels need one.
const FEWEST_CHANNELS: usize = 16;

/// The starts of vectors that cover a length. The last overlaps the one before.
#[inline(always)]
fn vector_starts(len: usize, lanes: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(lanes)).map(move |index| (index * lanes).min(len - lanes))
}

/// The numbers of elements in a plane, of places where the window stops, and of taps (positions) in the window.
#[derive(Clone, Copy)]
struct Sizes {
    plane: usize,
    places: usize,
    taps: usize,
}

impl Sizes {
    fn of(slides: &[Slide]) -> Sizes {
        let total = |size: fn(&Slide) -> usize| slides.iter().map(size).product();
        Sizes {
            plane: total(|each| each.len),
            places: total(|each| each.places),
            taps: total(|each| each.size),
        }
    }
}

/// Neighbours in the unfolded rows, and the first of the plane's elements that they stand for.
struct Run {
    unfolded: usize,
    source: usize,
    len: usize,
    /// With a stride of 2: whether the next row stands for the elements in between.
    is_pair: bool,
}

/// How some places of any plane are unfolded into rows that lie `pitch` apart.
struct Unfolding {
    runs: Vec<Run>,
    stride: usize,
    pitch: usize,
}

impl Unfolding {
    fn new(slides: &[Slide], places: Range<usize>, pitch: usize) -> Result<Unfolding> {
        let (last, outer) = slides.split_last().expect("a window has an axis");
        let (lines, taps) =
            (places.start / last.places..places.end.div_ceil(last.places), Sizes::of(outer).taps);
        memory::check_room((lines.len() * taps * last.size) as u128 * size_of::<Run>() as u128)?;
        let mut runs: Vec<Run> = Vec::with_capacity(lines.len() * taps * last.size);
        let insides = places_by_tap(last);
        for line in lines {
            let (first, stops) = (line * last.places, stops_of(outer, line));
            let own = places.start.saturating_sub(first)..last.places.min(places.end - first);

            for (outer_tap, start) in (0..taps).filter_map(|tap| Some((tap, line_start(outer, &stops, tap)?)))
            {
                for (tap, inside) in insides.iter().enumerate() {
                    let (from, to) = (inside.start.max(own.start), inside.end.min(own.end));
                    if from < to {
                        let run = Run {
                            is_pair: false,
                            unfolded: (outer_tap * last.size + tap) * pitch + first + from - places.start,
                            source: start * last.len + last.position(from, tap) as usize,
                            len: to - from,
                        };
                        let follows = |other: &Run| {
                            (other.unfolded + pitch, other.source + 1, other.len)
                                == (run.unfolded, run.source, run.len)
                        };
                        match runs.last_mut() {
                            Some(other) if last.stride == 2 && follows(other) => other.is_pair = true,
                            _ => runs.push(run),
                        }
                    }
                }
            }
        }
        Ok(Unfolding { runs, stride: last.stride, pitch })
    }

    /// Leaves the padding's places in `rows` as they are.
    #[inline(always)]
    fn unfold<T: Real, S: Simd>(&self, simd: S, plane: &[T], rows: &mut [T]) {
        let lanes = Lanes::<T, S>::LEN;
        match self.stride {
            1 => {
                for run in &self.runs {
                    prefetch(plane.as_ptr().wrapping_add(PLANES_AHEAD * plane.len() + run.source));
                    copy_run(simd, &plane[run.source..], &mut rows[run.unfolded..][..run.len]);
                }
            }
            2 => {
                for run in &self.runs {
                    if run.is_pair && run.len >= lanes {
                        let (first, second) = rows[run.unfolded..].split_at_mut(self.pitch);
                        unzip(simd, &plane[run.source..], [&mut first[..run.len], second]);
                        continue;
                    }
                    let mut at = 0;
                    while at < run.len {
                        let (source, start) = (&plane[run.source + 2 * at..], run.unfolded + at);
                        let second = Lanes::within(simd, &source[lanes.min(source.len())..]);
                        let [even, odd] = simd.deinterleave(Lanes::<T, S>::within(simd, source), second);
                        even.store_within(&mut rows[start..run.unfolded + run.len]);
                        if run.is_pair {
                            odd.store_within(&mut rows[start + self.pitch..][..run.len - at]);
                        }
                        at += lanes;
                    }
                }
            }
            stride => {
                for run in &self.runs {
                    let (source, row) = (&plane[run.source..], &mut rows[run.unfolded..][..run.len]);
                    match stride {
                        3 if run.len >= 64 => pick::<T, 3>(source, row),
                        4 if run.len >= 64 => pick::<T, 4>(source, row),
                        _ => row.iter_mut().enumerate().for_each(|(at, value)| *value = source[at * stride]),
                    }
                }
            }
        }
    }

    /// Adds each unfolded value to the element that it stands for.
    #[inline(always)]
    fn fold<T: Real, S: Simd>(&self, simd: S, rows: &[T], plane: &mut [T]) {
        #[inline(always)]
        fn add<T: Real, S: Simd>(simd: S, terms: Lanes<T, S>, totals: &mut [T]) {
            (Lanes::<T, S>::within(simd, totals) + terms).store_within(totals);
        }
        let lanes = Lanes::<T, S>::LEN;
        for run in &self.runs {
            let (terms, totals) = (&rows[run.unfolded..], &mut plane[run.source..]);
            if self.stride == 2 {
                for (index, totals) in
                    totals[..2 * run.len - usize::from(!run.is_pair)].chunks_mut(2 * lanes).enumerate()
                {
                    let odd = if run.is_pair { &terms[index * lanes + self.pitch..] } else { &[] };
                    let [low, high] = simd
                        .interleave(Lanes::within(simd, &terms[index * lanes..]), Lanes::within(simd, odd));
                    add(simd, low, totals);
                    if totals.len() > lanes {
                        add(simd, high, &mut totals[lanes..]);
                    }
                }
            } else if self.stride == 1 {
                for (index, totals) in totals[..run.len].chunks_mut(lanes).enumerate() {
                    add(simd, Lanes::within(simd, &terms[index * lanes..]), totals);
                }
            } else {
                for (at, &term) in terms[..run.len].iter().enumerate() {
                    totals[at * self.stride] += term;
                }
            }
        }
    }
}

/// Fills `target` from the start of `source`. Runs are too short to repay a call to `memcpy`.
#[inline(always)]
fn copy_run<T: Real, S: Simd>(simd: S, source: &[T], target: &mut [T]) {
    let lanes = Lanes::<T, S>::LEN;
    let Some(last) = target.len().checked_sub(lanes) else {
        return Lanes::<T, S>::within(simd, source).store_first(target);
    };
    // The last vector overlaps the one before.
    let mut at = 0;
    loop {
        Lanes::<T, S>::from_slice(simd, &source[at..at + lanes]).store_slice(&mut target[at..at + lanes]);
        if at == last {
            return;
        }
        at = last.min(at + lanes);
    }
}

/// Fills as much of both targets as the first has, at least a vector, from the even and the odd elements of `source`.
#[inline(always)]
fn unzip<T: Real, S: Simd>(simd: S, source: &[T], [evens, odds]: [&mut [T]; 2]) {
    let (len, lanes) = (evens.len(), Lanes::<T, S>::LEN);
    let (source, odds) = (&source[..2 * len], &mut odds[..len]);
    for at in vector_starts(len, lanes) {
        let (low, high) = source[2 * at..][..2 * lanes].split_at(lanes);
        let [even, odd] =
            simd.deinterleave(Lanes::<T, S>::from_slice(simd, low), Lanes::from_slice(simd, high));
        even.store_slice(&mut evens[at..][..lanes]);
        odd.store_slice(&mut odds[at..][..lanes]);
    }
}

/// The places at which each tap reads no padding. Each takes two divisions, which no line should repeat.
fn places_by_tap(slide: &Slide) -> SmallVec<[Range<usize>; 8]> {
    (0..slide.size).map(|tap| slide.places_inside(tap)).collect()
}

/// Where the window stands along each axis, at a row-major place.
#[inline(always)]
fn stops_of(slides: &[Slide], mut place: usize) -> Dims {
    let mut stops = Dims::from_elem(0, slides.len());
    for (stop, slide) in stops.iter_mut().zip(slides).rev() {
        (*stop, place) = (place % slide.places, place / slide.places);
    }
    stops
}

/// The number of the plane's line that a tap of the outer axes reads, unless that is padding.
fn line_start(outer: &[Slide], stops: &[usize], mut tap: usize) -> Option<usize> {
    let (mut line, mut pitch) = (0, 1);
    for (slide, &stop) in outer.iter().zip(stops).rev() {
        line += pitch
            * usize::try_from(slide.position(stop, tap % slide.size)).ok().filter(|&at| at < slide.len)?;
        (tap, pitch) = (tap / slide.size, pitch * slide.len);
    }
    Some(line)
}
