//! Convolutions of a quantized network, whose floats stand for bytes, as products of those bytes.

use super::{Problem, Sizes};
use crate::gemm::Epilogue;
use crate::gemm::dot::{self, Dot, Levels, Rows, Weight, cannot_saturate};
use crate::math::scalar::{nearest_integer, nearest_whole};
use crate::memory::{Form, Scratch};
use crate::windows::winograd;
use crate::{Output, View, threads};
use corten_base::{Dims, Grid, Layout, Result, Slide};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Windows are copied in pieces of so many bytes, which may reach past the end of a run.
const PIECE: usize = 32;

/// With fewer multiplications for each result, finishing them costs more than the integers save.
const LEAST_DEPTH: usize = 24;

/// Returns whether it wrote the results. It does not where floats are quicker, or the operands are not on their grids.
pub(super) fn convolve(
    problem: Problem,
    grid: Grid,
    [input, weight]: [View; 2],
    epilogue: &Epilogue<f32>,
    output: &mut Output,
) -> Result<bool> {
    let lens: Dims =
        problem.slides.iter().map(|own| (own.places - 1) * own.stride + own.reach() + 1).collect();
    let is_mostly_padding =
        lens.iter().fold(1usize, |all, &len| all.saturating_mul(len)) / 16 > problem.sizes.plane;
    if problem.groups > 1 || problem.depth() < LEAST_DEPTH || is_mostly_padding {
        return Ok(false);
    }
    let found = weight.derive(Form::FilterSteps, || Filters::of(weight))?;
    let Some(filters) = &*found else { return Ok(false) };
    // Without an instruction for bytes, they gain less than Winograd's method does.
    let is_quick = |_: &Dot| filters.cannot_saturate && !winograd::suits_pixels::<f32>(problem);
    let best = Dot::for_bytes();
    let Some(dot) = Some(best).filter(|own| own.has_bytes()).or(best.for_small_bytes().filter(is_quick))
    else {
        return Ok(false);
    };
    let Some(windows) = Windows::new(problem, lens, (grid, dot), input.dense()?.values())? else {
        return Ok(false);
    };
    let packed = weight.derive(Form::PixelWords { isa: problem.isa }, || {
        let layout = Layout::row_major(&[problem.filters, problem.depth()]);
        Weight::new(dot, View::of(&codes(weight, &filters.steps)?, &layout))
    })?;
    dot::multiply(&windows, (&packed, Some(&filters.steps)), epilogue, output).map(|()| true)
}

/// The nearest whole number, and whether only the roundings of a product and a quotient lie between the two.
#[inline(always)]
fn nearest(value: f32) -> (i32, bool) {
    let whole = nearest_whole(value);
    (nearest_integer(value, 0.0), (value - whole).abs() <= whole.abs() * (4.0 * f32::EPSILON))
}

/// A weight whose filters are each signed bytes times a step.
struct Filters {
    steps: Vec<f32>,
    cannot_saturate: bool,
}

impl Filters {
    fn of(weight: View) -> Result<Option<Filters>> {
        let (values, depth) = (weight.dense::<f32>()?, weight.layout.size() / weight.shape()[0]);
        let step_of = |filter: &[f32]| {
            let largest = filter.iter().fold(0.0f32, |most, value| value.abs().max(most));
            let fits = |step: &f32| {
                filter
                    .iter()
                    .map(|value| nearest(value / step))
                    .all(|(code, is_whole)| is_whole && i8::try_from(code).is_ok())
            };
            // The largest is some code, and the coarsest grid has the smallest.
            (1..=128u8).map(|code| if largest == 0.0 { 1.0 } else { largest / f32::from(code) }).find(fits)
        };
        let Some(steps) = values.values().chunks(depth).map(step_of).collect::<Option<Vec<f32>>>() else {
            return Ok(None);
        };
        Ok(Some(Filters {
            cannot_saturate: codes(weight, &steps)?.chunks(depth).all(cannot_saturate),
            steps,
        }))
    }
}

/// A row for each filter, by tap and then by channel.
fn codes(weight: View, steps: &[f32]) -> Result<Scratch<i8>> {
    let (by_pixel, depth) = (weight.layout.with_axis_last(1), weight.layout.size() / steps.len());
    let (values, mut codes) = (weight.with(&by_pixel).dense::<f32>()?, Scratch::new(weight.layout.size())?);
    for ((codes, filter), step) in codes.chunks_mut(depth).zip(values.values().chunks(depth)).zip(steps) {
        codes.iter_mut().zip(filter).for_each(|(code, value)| *code = nearest(value / step).0 as i8);
    }
    Ok(codes)
}

/// The input as padded images of bytes.
struct Windows<'a> {
    problem: Problem<'a>,
    bytes: Scratch<u8>,
    /// Between neighbours along the batch and each axis.
    strides: Dims,
    /// Where each piece of a window starts, from the window's corner and in its row.
    pieces: Vec<[usize; 2]>,
    levels: Levels,
}

impl<'a> Windows<'a> {
    /// None if a value is not on the grid.
    fn new(
        problem: Problem<'a>,
        lens: Dims,
        (grid, dot): (Grid, Dot),
        input: &[f32],
    ) -> Result<Option<Windows<'a>>> {
        let (Problem { slides, channels, images, .. }, mut strides) =
            (problem, Dims::from_slice(&[problem.channels]));
        lens.iter().rev().for_each(|len| strides.insert(0, strides[0] * len));
        let (last, outer) = slides.split_last().expect("a window has an axis");
        let (size, pitch) = (images * strides[0], strides[outer.len()]);
        let zero = (i16::from(grid.zero) + dot.shift()) as u8;
        let (mut bytes, is_off_grid) = (Scratch::<u8>::new(size + PIECE)?, AtomicBool::new(false));
        let per_task = threads::items_per_task(size / pitch, pitch) * pitch;
        threads::for_chunks(&mut bytes[..size], per_task, size, |start, chunk| {
            for (line, target) in (start / pitch..).zip(chunk.chunks_exact_mut(pitch)) {
                let source = source_line(outer, &lens, line)
                    .map(|own| &input[own * last.len * channels..][..last.len * channels]);
                let (source, shift) = (source.unwrap_or_default(), last.before * channels as isize);
                let source = source.get((-shift).max(0) as usize..).unwrap_or_default();
                let (front, rest) = target.split_at_mut((shift.max(0) as usize).min(pitch));
                let (middle, back) = rest.split_at_mut(source.len().min(rest.len()));
                [front, back].into_iter().for_each(|padding| padding.fill(zero));
                if !dispatch!(problem.isa, _simd => to_bytes(source, grid, zero, middle)) {
                    is_off_grid.store(true, Relaxed);
                }
            }
            Ok(())
        })?;
        let levels = Levels { step: grid.step, zero: f32::from(i16::from(grid.zero) + dot.shift()) };
        let pieces = pieces(slides, &strides[1..], channels);
        Ok((!is_off_grid.into_inner()).then_some(Windows { problem, bytes, strides, pieces, levels }))
    }

    fn corner(&self, pixel: usize) -> usize {
        let axes = self.problem.slides.iter().zip(&self.strides[1..]).rev();
        let (image, within) = axes.fold((pixel, 0), |(rest, sum), (own, stride)| {
            (rest / own.places, sum + rest % own.places * own.stride * stride)
        });
        image * self.strides[0] + within
    }
}

/// The line of the input that a line of the padded images holds, if any.
fn source_line(outer: &[Slide], lens: &[usize], mut line: usize) -> Option<usize> {
    let (mut source, mut below) = (0, 1);
    for (own, len) in outer.iter().zip(lens).rev() {
        let position = (line % len).checked_add_signed(-own.before).filter(|&at| at < own.len)?;
        (source, below, line) = (source + position * below, below * own.len, line / len);
    }
    Some(source + line * below)
}

/// Returns whether all the values are on the grid. `zero` is the byte of zero.
#[inline(always)]
fn to_bytes(values: &[f32], grid: Grid, zero: u8, bytes: &mut [u8]) -> bool {
    let (density, mut faults) = (grid.step.recip(), 0);
    for (byte, value) in bytes.iter_mut().zip(values) {
        let (level, is_whole) = nearest(value * density);
        faults |= if is_whole { level.wrapping_add(grid.zero.into()) } else { -1 };
        *byte = (level as u8).wrapping_add(zero);
    }
    faults >> 8 == 0
}

fn pieces(slides: &[Slide], strides: &[usize], channels: usize) -> Vec<[usize; 2]> {
    let last = slides[slides.len() - 1];
    let together = if last.dilation == 1 { last.size } else { 1 };
    let run = |tap: usize| {
        let axes = slides.iter().zip(strides).rev();
        let (_, start) = axes.fold((tap, 0), |(rest, sum), (own, stride)| {
            (rest / own.size, sum + rest % own.size * own.dilation * stride)
        });
        (0..together * channels).step_by(PIECE).map(move |at| [start + at, tap * channels + at])
    };
    (0..Sizes::of(slides).taps).step_by(together).flat_map(run).collect()
}

impl Rows for Windows<'_> {
    fn count(&self) -> usize {
        self.problem.images * self.problem.sizes.places
    }

    fn write(
        &self,
        _: Dot,
        first: usize,
        (target, pitch): (&mut [u8], usize),
        levels: &mut [Levels],
    ) -> Result<()> {
        levels.fill(self.levels);
        let last = self.problem.slides[self.problem.slides.len() - 1];
        let (mut corner, mut left_in_line) = (0, 0);
        dispatch!(self.problem.isa, _simd => for row in 0..levels.len() {
            if left_in_line == 0 {
                (corner, left_in_line) = (self.corner(first + row), last.places - (first + row) % last.places);
            }
            let (source, target) = (&self.bytes[corner..], &mut target[row * pitch..]);
            let fitting = self.pieces.len() - self.pieces.iter().rev().take_while(|[_, to]| to + PIECE > target.len()).count();
            for &[from, to] in &self.pieces[..fitting] {
                target[to..to + PIECE].copy_from_slice(&source[from..from + PIECE]);
            }
            for &[from, to] in &self.pieces[fitting..] {
                target[to..].iter_mut().zip(&source[from..]).for_each(|(slot, &byte)| *slot = byte);
            }
            (corner, left_in_line) = (corner + last.stride * self.problem.channels, left_in_line - 1);
        });
        Ok(())
    }
}
