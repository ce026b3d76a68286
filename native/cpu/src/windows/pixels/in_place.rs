//! Windows that a product reads where they lie, through a table of their runs.

use super::{Problem, Sizes, line_start, packed_groups, stops_of};
use crate::arrays::matrix::MatrixMut;
use crate::gemm::{Epilogue, Runs, is_thin, multiply_by_panels, multiply_thin};
use crate::math::number::Real;
use crate::memory::{Form, Scratch};
use crate::{Output, View, threads};
use corten_base::{Result, Slide};
use std::ops::Range;

/// With fewer in a run, a tile would spend more on finding it than on using it.
const FEWEST_TO_FIND: usize = 4;

/// From so many channels on, longer runs do not repay padding a copy of the input.
const MANY_CHANNELS: usize = 16;

/// The pixels of a task, or a few times as many where each is little work.
const CHUNK: usize = 192;
const LITTLE_WORK: usize = 4096;

/// Writes some pixels of the result.
type Product<'a, T> = &'a (dyn Fn(Range<usize>, &Runs<T>) -> Result<()> + Sync);

/// An input as runs: one for each tap of a window, or one for each of its lines.
struct Source<'a, T> {
    values: &'a [T],
    outer: &'a [Slide],
    last: Slide,
    /// The elements of a pixel.
    spacing: usize,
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
    let (&last, outer) = problem.slides.split_last().expect("a window has an axis");
    let (reach, is_padded) =
        ((last.places - 1) * last.stride + last.size, last.before != 0 || last.after() > 0);
    let by_lines =
        groups * last.dilation == 1 && (!is_padded || channels < MANY_CHANNELS && reach <= 2 * last.len);
    let len = if by_lines { last.size * channels } else { channels };
    let is_thin = groups == 1 && is_thin::<T>(isa, [problem.depth() / len, len], filters);
    if len < FEWEST_TO_FIND || problem.is_pointwise() && !is_thin {
        return Ok(false);
    }
    let copy = (by_lines && is_padded).then(|| padded(input, last, channels, reach)).transpose()?;
    let last = match by_lines {
        true => Slide { len: if is_padded { reach } else { last.len }, size: 1, before: 0, ..last },
        false => last,
    };
    let source = Source { values: copy.as_deref().unwrap_or(input), outer, last, spacing: groups * channels };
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
                (weight.layout.with_axis_last(1), Scratch::<T>::new(weight.layout.size())?);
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
    // With few chunks the threads share the groups of one, or else its product.
    let chunk = match pixels / (4 * CHUNK * threads::count()) {
        0 => pixels,
        room => CHUNK * (LITTLE_WORK / (problem.depth() * filters)).clamp(1, room.min(4)),
    };
    for_chunks(chunk, &|own, runs| {
        threads::for_each(groups, problem.work(), |group| {
            // SAFETY: each task has its own pixels of its own group.
            let target = unsafe { results.share_block(own.clone(), group * filters..(group + 1) * filters) };
            let left = runs.part(group * len..(group + 1) * len);
            multiply_by_panels(left, &packed[group], &epilogue.at(own.start, group * filters), target)
        })
    })?;
    Ok(true)
}

/// Each line of pixels with its padding, as far as the windows reach.
fn padded<T: Real>(input: &[T], slide: Slide, channels: usize, reach: usize) -> Result<Scratch<T>> {
    let (from, to, lines) = (slide.len * channels, reach * channels, input.len() / slide.len / channels);
    let skipped = (slide.before.min(0).unsigned_abs()).min(slide.len) * channels;
    let start = (slide.before.max(0) as usize).min(reach) * channels;
    let (len, mut copy) = ((from - skipped).min(to - start), Scratch::new(lines * to)?);
    threads::for_chunks(&mut copy, threads::items_per_task(lines, to) * to, lines * to, |first, chunk| {
        for (line, target) in input[first / to * from..].chunks_exact(from).zip(chunk.chunks_exact_mut(to)) {
            target[..start].fill(T::ZERO);
            target[start..][..len].copy_from_slice(&line[skipped..][..len]);
            target[start + len..].fill(T::ZERO);
        }
        Ok(())
    })?;
    Ok(copy)
}

impl<'a, T: Real> Source<'a, T> {
    /// Those of some pixels of the result. They are as long as the zeros, which stand for padding.
    fn runs(&self, zeros: &'a [T], pixels: Range<usize>) -> Result<Runs<'a, T>> {
        let (&Source { values, outer, last, spacing }, of_outer) = (self, Sizes::of(self.outer));
        let mut runs = Runs::new(pixels.len(), of_outer.taps * last.size, zeros)?;
        for line in pixels.start / last.places..pixels.end.div_ceil(last.places) {
            let (first, stops) = (line * last.places, stops_of(outer, line % of_outer.places));
            for outer_tap in 0..of_outer.taps {
                let Some(start) = line_start(outer, &stops, outer_tap) else { continue };
                let source =
                    &values[(line / of_outer.places * of_outer.plane + start) * last.len * spacing..];
                for tap in 0..last.size {
                    let inside = last.places_inside(tap);
                    let (from, to) = (
                        inside.start.max(pixels.start.saturating_sub(first)),
                        inside.end.min(pixels.end - first),
                    );
                    if from < to {
                        let (rows, values) = (
                            first + from - pixels.start..first + to - pixels.start,
                            &source[last.position(from, tap) as usize * spacing..],
                        );
                        runs.set(rows, outer_tap * last.size + tap, values, last.stride * spacing);
                    }
                }
            }
        }
        Ok(runs)
    }
}
