//! Convolutions of channels-last arrays, whose results lie that way too.
//!
//! A pixel is a row of the product, which reads the input where it lies, through a table of each window's pixels. Only
//! very short runs of channels are copied. The weight is packed once.

mod depthwise;
mod in_place;
mod input_gradient;
mod levels;
mod phases;
mod weight_gradient;

use super::convolution::Problem;
use super::depthwise::are_finite;
use super::winograd::{self, Weight};
use super::{FEWEST_CHANNELS, Sizes, copy_run, line_start, share, stops_of, turned, vector_starts};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::{Epilogue, Features, Packed, multiply_by_panels, multiply_whole};
use crate::math::number::Real;
use crate::memory::{Derived, Form, Scratch};
use crate::simd::Simd;
use crate::{Output, View, threads};
use corten_base::{ConvolutionOp, DType, Layout, Result, Slide, Term};
pub(super) use phases::input_planes;
use std::ops::Range;
use std::sync::Arc;

/// Smaller groups would leave most lanes of a tile idle.
const FEWEST_FILTERS: usize = 8;

/// Bytes of unfolded pixels that a task aims to hold.
const ROWS_BYTES: usize = 256 << 10;

/// A lone channel is read in place by filters of so many taps in a line, as a spectrogram's are.
const LONG_FILTER: usize = 32;

/// Whether a convolution of so many channels is best done pixel by pixel, given the shape of its weight.
pub fn prefers_pixels(channels: usize, weight: &[usize]) -> bool {
    let &[filters, own, .., taps] = weight else { return false };
    if channels <= 1 {
        return channels == 1 && taps >= LONG_FILTER && filters >= 4 * FEWEST_FILTERS;
    }
    let is_narrow = own == 1 || taps > 1 && depthwise::NARROW_GROUPS.contains(&own);
    let is_depthwise = is_narrow && filters == channels && channels >= FEWEST_CHANNELS;
    own == channels || filters.saturating_mul(own) / channels >= FEWEST_FILTERS || is_depthwise
}

/// Whether the input or the weight that is wanted is best found pixel by pixel, given the shape of the weight.
pub fn goes_back_by_pixels(op: &ConvolutionOp, weight: &[usize], dtype: DType) -> bool {
    let suits = if op.wanted == Term::Input { input_gradient::suits } else { weight_gradient::suits };
    !weight.contains(&0) && suits(Problem::of(op, 1, weight), dtype)
}

/// The input, the output and any residual have their channels as the last axis. The weight has its usual axes.
pub fn convolve_pixels(op: &ConvolutionOp, inputs: &[View], output: &mut Output) -> Result<()> {
    match op.wanted {
        Term::Input => return input_gradient::write(op, [inputs[0], inputs[1]], output),
        Term::Weight => return weight_gradient::write(op, [inputs[0], inputs[1]], output),
        Term::Output => {}
    }
    let (problem, weight) = (Problem::of(op, inputs[0].shape()[0], inputs[1].shape()), inputs[1]);
    if let Some(grid) = op.grid.filter(|_| output.dtype == DType::F32)
        && Epilogue::prepare((&op.epilogue, &inputs[2..]), Features::Columns, |epilogue| {
            levels::convolve(problem, grid, [inputs[0], weight], epilogue, output)
        })?
    {
        return Ok(());
    }
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        let input = inputs[0].dense::<T>()?;
        Epilogue::prepare((&op.epilogue, &inputs[2..]), Features::Columns, |epilogue| {
            forward(problem, input.values(), weight, epilogue, results)
        })
    }))
}

fn forward<T: Real>(
    problem: Problem,
    input: &[T],
    weight: View,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<()> {
    let (is_depthwise, as_is) =
        (problem.groups > 1 && problem.is_depthwise(), Weight { view: weight, is_reversed: false });
    let is_written = is_depthwise
        && depthwise::convolve::<T, false>(problem, input, weight, epilogue, results)?
        || const { size_of::<T>() == 4 }
            && depthwise::suits_groups(problem, T::DTYPE)
            && depthwise::convolve::<T, true>(problem, input, weight, epilogue, results)?
        || winograd::suits_pixels::<T>(problem)
            && winograd::convolve(problem, input, as_is, epilogue, results)?
        || in_place::convolve(problem, input, weight, epilogue, results)?;
    if is_written { Ok(()) } else { multiply(problem, input, weight, epilogue, results) }
}

/// With the channels, which come last, as the second axis.
fn as_planes(pixels: &Layout) -> Layout {
    let last = pixels.rank() - 1;
    pixels.select([0, last].into_iter().chain(1..last))
}

/// Whether windows are so deep that turning planes costs less than unfolding them.
pub(super) fn suits_planes(problem: Problem) -> bool {
    let Problem { sizes, groups, channels, filters, .. } = problem;
    let is_deep = channels >= FEWEST_CHANNELS && filters >= 32 && problem.depth() >= 256;
    // With a few channels a line of the window is one run. Unfolding with a stride costs about twice as much.
    let has_long_lines = |last: &Slide| {
        let turned = filters + channels * (sizes.plane / sizes.places);
        last.size * channels >= FEWEST_CHANNELS
            && filters >= 2 * FEWEST_FILTERS
            && problem.depth() / if last.stride > 1 { 2 } else { 4 } >= turned
            && in_place::places_by_lines(problem).is_some()
    };
    groups == 1
        && sizes.taps > 1
        && sizes.places >= 48
        && (is_deep || problem.slides.last().is_some_and(has_long_lines))
}

/// Returns whether it wrote the results.
pub(super) fn convolve_planes<T: Real>(
    problem: Problem,
    input: &[T],
    weight: View,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    // Each group of images wants the same panels.
    let forms = Derived::default();
    let weight = View { derived: weight.derived.or(Some(&forms)), ..weight };
    let kernel = |own: Problem, pixels: &[T], results: &mut [T]| {
        in_place::convolve(own, pixels, weight, &Epilogue::NONE, results)
    };
    turned::convolve(problem, input, &kernel, epilogue, results)
}

struct Panels<T> {
    /// For each group, a matrix of taps and channels by filters.
    groups: Vec<Packed<T>>,
    /// Whether zeros may be left out. With an infinite weight they give NaN.
    skips_padding: bool,
}

fn packed_groups<T: Real>(problem: Problem, weight: View) -> Result<Arc<Panels<T>>> {
    let Problem { groups, filters, isa, .. } = problem;
    weight.derive(Form::PixelPanels { dtype: T::DTYPE, isa, groups }, || {
        let by_pixel = weight.layout.with_axis_last(1);
        let rows = weight.with(&by_pixel).dense::<T>()?;
        let pack = |own| Packed::new(isa, Matrix::row_major(own, filters, problem.depth()).transposed());
        Ok(Panels {
            groups: rows.values().chunks(filters * problem.depth()).map(pack).collect::<Result<_>>()?,
            skips_padding: are_finite(rows.values()),
        })
    })
}

fn multiply<T: Real>(
    problem: Problem,
    input: &[T],
    weight: View,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<()> {
    let (Problem { groups, channels, filters, .. }, depth) = (problem, problem.depth());
    let (packed, pixels) = (packed_groups::<T>(problem, weight)?, results.len() / (groups * filters));
    let chunks = pixels.div_ceil((ROWS_BYTES / size_of::<T>() / depth).clamp(48, 192));
    // With few chunks the threads share each step of one instead.
    let is_whole = groups == 1 && (problem.is_pointwise() || chunks < 4 * threads::count());
    let (chunks, results) = (if is_whole { 1 } else { chunks }, MatrixMut::new(results, groups * filters));
    threads::for_each(chunks * groups, problem.work(), |task| {
        let (own, group) = (share(pixels, chunks, task / groups), task % groups);
        // SAFETY: each task has its own pixels of its own group.
        let target = unsafe { results.share_block(own.clone(), group * filters..(group + 1) * filters) };
        let epilogue = epilogue.at(own.start, group * filters);
        if problem.is_pointwise() {
            let left = Matrix::row_major(input, pixels, groups * channels);
            let left = left.block(own, group * channels..(group + 1) * channels);
            let product = if groups == 1 { multiply_whole } else { multiply_by_panels };
            return product(left.into(), &packed.groups[group], &epilogue, target);
        }
        let pitch = odd_pitch::<T>(depth);
        let mut rows = Scratch::<T>::new(own.len().saturating_mul(pitch))?;
        let per_task = threads::items_per_task(own.len(), if is_whole { depth } else { 1 });
        threads::for_chunks(&mut rows, per_task * pitch, own.len() * depth, |start, rows| {
            let some = own.start + start / pitch..own.start + (start + rows.len()) / pitch;
            dispatch!(problem.isa, simd => unfold(simd, problem, &input[group * channels..], some, rows, pitch));
            Ok(())
        })?;
        let left = Matrix::row_major(&rows, own.len(), pitch).block(0..own.len(), 0..depth);
        multiply_by_panels(left.into(), &packed.groups[group], &epilogue, target)
    })
}

/// Writes a row for each of some pixels of the result, with the channels under each tap of its window.
#[inline(always)]
fn unfold<T: Real, S: Simd>(
    simd: S,
    problem: Problem,
    input: &[T],
    pixels: Range<usize>,
    rows: &mut [T],
    pitch: usize,
) {
    let (last, outer) = problem.slides.split_last().expect("a window has an axis");
    let (of_outer, channels, spacing) =
        (Sizes::of(outer), problem.channels, problem.groups * problem.channels);
    let len = last.size * channels;
    for line in pixels.start / last.places..pixels.end.div_ceil(last.places) {
        let (first, stops) = (line * last.places, stops_of(outer, line % of_outer.places));
        for outer_tap in 0..of_outer.taps {
            let start =
                line_start(outer, &stops, outer_tap).map(|own| line / of_outer.places * of_outer.plane + own);
            let source = start.map(|start| &input[start * last.len * spacing..]);
            for place in pixels.start.saturating_sub(first)..last.places.min(pixels.end - first) {
                let target = &mut rows[(first + place - pixels.start) * pitch + outer_tap * len..][..len];
                let Some(source) = source else {
                    target.fill(T::ZERO);
                    continue;
                };
                for tap in 0..last.size {
                    let (at, target) =
                        (last.position(place, tap) as usize, &mut target[tap * channels..][..channels]);
                    if at < last.len {
                        copy_run(simd, &source[at * spacing..], target)
                    } else {
                        target.fill(T::ZERO)
                    }
                }
            }
        }
    }
}
