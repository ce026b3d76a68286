//! Windows that a product reads where they lie, through a table of their runs.

use super::{Problem, Sizes, line_start, packed_groups, stops_of};
use crate::arrays::matrix::MatrixMut;
use crate::gemm::dot::suits_thirds;
use crate::gemm::{Epilogue, Runs, is_thin, multiply_by_panels, multiply_thin, multiply_whole};
use crate::math::number::Real;
use crate::memory::{Form, Scratch};
use crate::windows::places_by_tap;
use crate::{Output, View, threads};
use corten_base::{Result, Slide};
use smallvec::smallvec;
use std::ops::Range;

/// With fewer in a run, a tile would spend more on finding it than on using it.
const FEWEST_TO_FIND: usize = 4;

/// From so many channels on, longer runs repay copying only a part of each line.
const MANY_CHANNELS: usize = 16;

/// The pixels of a task, or a few times as many where each is little work.
const CHUNK: usize = 192;
const LITTLE_WORK: usize = 4096;

/// The most pixels of a product whose bits may depend on its size, and which threads can still share.
const LONG_CHUNK: usize = 4096;

/// Writes some pixels of the result.
type Product<'a, T> = &'a (dyn Fn(Range<usize>, &Runs<T>) -> Result<()> + Sync);

/// An input as runs: one for each tap of a window, or one for each of its lines.
pub(super) struct Source<'a, T> {
    values: &'a [T],
    outer: &'a [Slide],
    last: Slide,
    /// The elements of a pixel.
    spacing: usize,
    /// For runs that are lines of a window.
    edges: Option<Edges<T>>,
}

/// Copies of the windows that reach into the padding, for each line of the input.
struct Edges<T> {
    /// The other places.
    inside: Range<usize>,
    runs: Scratch<T>,
}

/// The places of a line whose windows read no padding, if the others are few enough to copy. Each line of a window is then
/// one run.
pub(super) fn places_by_lines(problem: Problem) -> Option<Range<usize>> {
    let (Problem { groups, channels, .. }, last) = (problem, problem.slides.last()?);
    let inside = last.places_inside(0).start..last.places_inside(last.size - 1).end;
    let inside = if inside.is_empty() { 0..0 } else { inside };
    // Each run that a line of a window replaces saves as much as copying two elements costs.
    let repaid =
        (2 * (problem.sizes.taps - problem.sizes.taps / last.size)).saturating_mul(last.places) / channels;
    let most_copied =
        if channels < MANY_CHANNELS { 2 * last.len } else { repaid.clamp(last.len / 8, last.len) };
    let by_lines =
        groups * last.dilation == 1 && (last.places - inside.len()).saturating_mul(last.size) <= most_copied;
    by_lines.then_some(inside)
}

/// Returns whether it wrote the results.
pub(super) fn convolve<T: Real>(
    problem: Problem,
    input: &[T],
    weight: View,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    let Problem { groups, channels, filters, isa, .. } = problem;
    let source = Source::by_taps(input, problem.slides, groups * channels);
    let (last, inside) = (source.last, places_by_lines(problem));
    let len = if inside.is_some() { last.size * channels } else { channels };
    let is_thin = groups == 1 && is_thin::<T>(isa, [problem.depth() / len, len], filters);
    if len < FEWEST_TO_FIND || problem.is_pointwise() && !is_thin {
        return Ok(false);
    }
    let edges = inside.map(|inside| Edges::new(input, last, channels, inside)).transpose()?;
    let source = Source { edges, ..source };
    let (zeros, results) = (Scratch::<T>::zeroed(groups * len)?, MatrixMut::new(results, groups * filters));
    let pixels = results.rows();
    let for_chunks = |len: usize, multiply: Product<T>| {
        threads::for_each(pixels.div_ceil(len), problem.work(), |chunk| {
            let own = chunk * len..pixels.min((chunk + 1) * len);
            multiply(own.clone(), &source.runs(&zeros, own)?)
        })
    };
    if is_thin {
        let columns = weight.derive(Form::PixelRows { dtype: T::DTYPE }, || {
            let (turned, mut values) =
                (weight.layout.with_axis_last(1), Scratch::<T>::lasting(weight.layout.size())?);
            crate::arrays::copy::cast(weight.with(&turned), &mut Output::of(&mut values, turned.shape()))?;
            Ok(values)
        })?;
        for_chunks(CHUNK, &|own, runs| {
            // SAFETY: each task has its own pixels.
            let mut target = unsafe { results.share_block(own.clone(), 0..filters) };
            multiply_thin(isa, runs, &columns, target.block(0..own.len(), 0..filters));
            epilogue.at(own.start, 0).finish_in_place(target)
        })?;
        return Ok(true);
    }
    let packed = packed_groups::<T>(problem, weight)?;
    if groups == 1 && suits_thirds::<T>([pixels, problem.depth(), filters]) {
        let chunk = pixels.div_ceil(pixels.div_ceil(LONG_CHUNK));
        let work = if pixels / chunk >= 4 * threads::count() { problem.work() } else { 0 };
        threads::for_each(pixels.div_ceil(chunk), work, |index| {
            let own = index * chunk..pixels.min((index + 1) * chunk);
            // SAFETY: each task has its own pixels.
            let target = unsafe { results.share_block(own.clone(), 0..filters) };
            multiply_whole(
                source.runs(&zeros, own.clone())?.part(0..len, packed.skips_padding),
                &packed.groups[0],
                &epilogue.at(own.start, 0),
                target,
            )
        })?;
        return Ok(true);
    }
    // With few chunks the threads share the groups of one, or else its product.
    let chunk = match pixels / (4 * CHUNK * threads::count()) {
        0 => pixels,
        room => CHUNK * (LITTLE_WORK / (problem.depth() * filters)).clamp(1, room.min(4)),
    };
    for_chunks(chunk, &|own, runs| {
        threads::for_each(groups, problem.work(), |group| {
            // SAFETY: each task has its own pixels of its own group.
            let target = unsafe { results.share_block(own.clone(), group * filters..(group + 1) * filters) };
            let left = runs.part(group * len..(group + 1) * len, packed.skips_padding);
            multiply_by_panels(left, &packed.groups[group], &epilogue.at(own.start, group * filters), target)
        })
    })?;
    Ok(true)
}

impl<T: Real> Edges<T> {
    fn new(input: &[T], slide: Slide, channels: usize, inside: Range<usize>) -> Result<Edges<T>> {
        let (from, len) = (slide.len * channels, slide.size * channels);
        let (lines, to) = (input.len() / from, (slide.places - inside.len()) * len);
        let mut runs = Scratch::zeroed(lines * to)?;
        threads::for_chunks(
            &mut runs,
            threads::items_per_task(lines, to + 64) * to.max(1),
            lines * (to + 64),
            |first, chunk| {
                for (line, runs) in
                    input[first / to * from..].chunks_exact(from).zip(chunk.chunks_exact_mut(to))
                {
                    for (place, run) in
                        (0..inside.start).chain(inside.end..slide.places).zip(runs.chunks_exact_mut(len))
                    {
                        let start = slide.position(place, 0) * channels as isize;
                        let [low, high] =
                            [start, start + len as isize].map(|at| at.clamp(0, from as isize) as usize);
                        if low < high {
                            run[low.wrapping_add_signed(-start)..][..high - low]
                                .copy_from_slice(&line[low..high]);
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(Edges { inside, runs })
    }
}

impl<'s, T: Real> Source<'s, T> {
    pub fn by_taps(values: &'s [T], slides: &'s [Slide], spacing: usize) -> Self {
        let (&last, outer) = slides.split_last().expect("a window has an axis");
        Source { values, outer, last, spacing, edges: None }
    }

    /// Those of some pixels of the result. They are as long as the zeros, which stand for padding.
    pub fn runs<'a>(&'a self, zeros: &'a [T], pixels: Range<usize>) -> Result<Runs<'a, T>> {
        let (&Source { values, outer, last, spacing, .. }, of_outer) = (self, Sizes::of(self.outer));
        let insides =
            self.edges.as_ref().map_or_else(|| places_by_tap(&last), |edges| smallvec![edges.inside.clone()]);
        let (taps, len) = (insides.len(), zeros.len());
        let mut runs = Runs::new(pixels.len(), of_outer.taps * taps, zeros)?;
        for line in pixels.start / last.places..pixels.end.div_ceil(last.places) {
            let (first, stops) = (line * last.places, stops_of(outer, line % of_outer.places));
            let mut set = |places: Range<usize>, run: usize, values: &'a [T], step: usize| {
                let (from, to) = (
                    places.start.max(pixels.start.saturating_sub(first)),
                    places.end.min(pixels.end - first),
                );
                if from < to {
                    runs.set(
                        first + from - pixels.start..first + to - pixels.start,
                        run,
                        &values[(from - places.start) * step..],
                        step,
                    );
                }
            };
            for outer_tap in 0..of_outer.taps {
                let Some(start) = line_start(outer, &stops, outer_tap) else { continue };
                let number = line / of_outer.places * of_outer.plane + start;
                for (tap, inside) in insides.iter().cloned().enumerate() {
                    if !inside.is_empty() {
                        let pixel = number * last.len + last.position(inside.start, tap) as usize;
                        set(
                            inside,
                            outer_tap * taps + tap,
                            &values[pixel * spacing..],
                            last.stride * spacing,
                        );
                    }
                }
                if let Some(Edges { inside, runs: copies }) = &self.edges {
                    let own = &copies[number * (last.places - inside.len()) * len..];
                    set(0..inside.start, outer_tap, own, len);
                    set(inside.end..last.places, outer_tap, &own[inside.start * len..], len);
                }
            }
        }
        Ok(runs)
    }
}
