//! A convolution's weight from its input and its output, both as pixels.
//!
//! Each tap sums over the pixels that it meets. A pixel's channels lie as a tile of outer products wants them, so nothing
//! is unfolded or transposed.

use super::depthwise::{is_lanewise, members, pick};
use super::{FEWEST_FILTERS, Problem, Sizes, are_finite, copy_run, line_start, share, stops_of, winograd};
use crate::arrays::copy::cast;
use crate::arrays::matrix::MatrixMut;
use crate::folds::reduce::sum_rows;
use crate::gemm::panel_width;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::windows::{convolution, places_by_tap};
use crate::{Output, View, threads};
use corten_base::{ConvolutionOp, DType, Layout, Result, Slide};
use std::ops::Range;

/// The channels of a tile.
const ROWS: usize = 6;

/// The pixels that are summed in registers. Their panel of the output stays in the L1 cache.
const CHUNK: usize = 112;

/// The tasks that partial sums make up. The number is fixed, so that results do not depend on the threads.
const TASKS: usize = 16;

/// A longer sum of chunks would lose digits.
const MOST_CHUNKS: usize = 512;

/// Neighbouring places at which a tap reads no padding.
#[derive(Clone, Copy)]
struct Meeting {
    /// The first one's pixel of the input, and its place in the chunk.
    pixel: usize,
    place: usize,
    len: usize,
}

pub(super) fn suits(problem: Problem, dtype: DType) -> bool {
    let Problem { channels, filters, isa, .. } = problem;
    let fills_tiles = channels >= ROWS && filters >= FEWEST_FILTERS && 4 * filters >= 3 * isa.lanes::<f32>();
    problem.sizes.places > 0 && (fills_tiles || is_lanewise(problem, dtype))
}

pub(super) fn write(op: &ConvolutionOp, terms: [View; 2], output: &mut Output) -> Result<()> {
    let problem = Problem::of(op, terms[0].shape()[0], output.shape);
    let mut is_written = false;
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        let (input, cotangent) = (terms[0].dense::<T>()?, terms[1].dense::<T>()?);
        let values = [input.values(), cotangent.values()];
        is_written = winograd::suits_pixels::<T>(problem) && winograd::weight_of_pixels(problem, values, results)?
            || by_taps(problem, values, results)?;
        Ok(())
    }))?;
    if is_written {
        return Ok(());
    }
    let planes = terms.map(|term| super::as_planes(term.layout));
    convolution::convolve(op, &[terms[0].with(&planes[0]), terms[1].with(&planes[1])], output)
}

/// Returns whether it may stand. Padding is left out here, though with an output that is not finite it gives NaN.
fn by_taps<T: Real>(problem: Problem, [input, output]: [&[T]; 2], results: &mut [T]) -> Result<bool> {
    let Problem { sizes, groups, channels, filters, isa, .. } = problem;
    // Narrow groups make one set of columns, whose lanes each read their own channels.
    let is_lanewise = is_lanewise(problem, T::DTYPE);
    let (sets, columns) = if is_lanewise { (1, groups * filters) } else { (groups, filters) };
    let (lanes, pixels) = (isa.lanes::<T>(), output.len() / (groups * filters));
    let (vectors, chunks) = (columns.div_ceil(lanes), pixels.div_ceil(CHUNK));
    let panels = vectors.div_ceil(panel_width::<T>(isa) / lanes);
    let slabs = TASKS.div_ceil(sets * panels).min(chunks.div_ceil(4)).max(chunks.div_ceil(MOST_CHUNKS));
    let (depth, pitch) = (problem.depth(), vectors * lanes);
    let mut sums = Scratch::<T>::zeroed(slabs * sets * depth * pitch)?;
    let partial = MatrixMut::new(&mut sums, pitch);
    let stride = problem.slides.last().map_or(1, |last| last.stride);
    threads::for_each(slabs * sets * panels, problem.work(), |task| {
        let (own, set) = (share(vectors, panels, task % panels), task / panels % sets);
        let (first, width) = (own.start * lanes, own.len() * lanes);
        // SAFETY: each task has its own columns of its own set in its own slab.
        let mut target = unsafe {
            partial.share_block(task / panels * depth..(task / panels + 1) * depth, first..first + width)
        };
        let (mut panel, mut meetings) = (Scratch::<T>::zeroed(CHUNK * width)?, vec![Vec::new(); sizes.taps]);
        for chunk in share(chunks, slabs, task / panels / sets) {
            let places = share(pixels, chunks, chunk);
            find_meetings(problem, places.clone(), &mut meetings);
            let rows = output[places.start * sets * columns + set * columns + first..].chunks(sets * columns);
            dispatch!(isa, simd => for (source, row) in rows.zip(panel.chunks_exact_mut(width)).take(places.len()) {
                copy_run(simd, source, &mut row[..width.min(columns - first)]);
            });
            let start = if is_lanewise { first } else { set * channels };
            let terms = Terms {
                input: &input[start..],
                spacing: groups * channels,
                stride,
                panel: &panel,
                meetings: &meetings,
            };
            macro_rules! add {
                ($vectors:literal) => {
                    dispatch!(isa, simd => terms.add_to::<_, $vectors>(simd, (channels, is_lanewise), &mut target))
                };
            }
            match own.len() {
                1 => add!(1),
                2 => add!(2),
                3 => add!(3),
                _ => add!(4),
            }
        }
        Ok(())
    })?;
    if slabs > 1 {
        let mut totals = Scratch::<T>::new(sets * depth * pitch)?;
        sum_rows(&sums, &mut totals)?;
        sums = totals;
    }
    let turned = Layout::row_major(&[sets, depth, pitch]).narrow(2, 0, columns).select([0, 2, 1]);
    cast(View::of(&sums, &turned), &mut Output::of(results, turned.shape()))?;
    let may_miss = |slide: &Slide| {
        slide.dilation > slide.len || slide.before.max(slide.after()) > slide.reach() as isize
    };
    Ok(are_finite(results) && (!problem.slides.iter().any(may_miss) || are_finite(output)))
}

/// Lists for each tap where it meets some pixels of the output.
fn find_meetings(problem: Problem, pixels: Range<usize>, meetings: &mut [Vec<Meeting>]) {
    let (last, outer) = problem.slides.split_last().expect("a window has an axis");
    let (of_outer, insides) = (Sizes::of(outer), places_by_tap(last));
    meetings.iter_mut().for_each(Vec::clear);
    for line in pixels.start / last.places..pixels.end.div_ceil(last.places) {
        let (first, stops) = (line * last.places, stops_of(outer, line % of_outer.places));
        for (outer_tap, lists) in meetings.chunks_exact_mut(last.size).enumerate() {
            let Some(start) = line_start(outer, &stops, outer_tap) else { continue };
            let number = line / of_outer.places * of_outer.plane + start;
            for (tap, (inside, list)) in insides.iter().zip(lists).enumerate() {
                let (from, to) = (
                    inside.start.max(pixels.start.saturating_sub(first)),
                    inside.end.min(pixels.end - first),
                );
                if from < to {
                    let pixel = number * last.len + last.position(from, tap) as usize;
                    list.push(Meeting { pixel, place: first + from - pixels.start, len: to - from });
                }
            }
        }
    }
}

/// What a chunk of pixels adds to a panel's sums.
struct Terms<'a, T> {
    input: &'a [T],
    /// The elements of a pixel.
    spacing: usize,
    stride: usize,
    panel: &'a [T],
    meetings: &'a [Vec<Meeting>],
}

impl<T: Real> Terms<'_, T> {
    /// The target has a row for each channel and tap.
    #[inline(always)]
    fn add_to<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        (channels, is_lanewise): (usize, bool),
        target: &mut MatrixMut<T>,
    ) {
        if const { VECTORS > 2 && !S::HAS_32_REGISTERS } {
            unreachable!("a panel fits the registers");
        }
        let taps = self.meetings.len();
        if is_lanewise {
            for member in 0..channels {
                let members = (T::IS_SINGLE && channels > 1).then(|| members(channels, member));
                for (tap, meetings) in self.meetings.iter().enumerate() {
                    add_row(
                        simd,
                        self.lanewise::<S, VECTORS>(simd, members, meetings),
                        target.row(member * taps + tap),
                    );
                }
            }
            return;
        }
        for done in (0..channels).step_by(ROWS) {
            // The last tile overlaps the one before.
            let first = done.min(channels - ROWS);
            for (tap, meetings) in self.meetings.iter().enumerate() {
                let tile = self.outer::<S, VECTORS>(simd, first, meetings);
                for (row, sums) in tile.into_iter().enumerate() {
                    if first + row >= done {
                        add_row(simd, sums, target.row((first + row) * taps + tap));
                    }
                }
            }
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn outer<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        channel: usize,
        meetings: &[Meeting],
    ) -> [[Lanes<T, S>; VECTORS]; ROWS] {
        let (lanes, zero) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
        let (mut sums, step) = ([[zero; VECTORS]; ROWS], self.stride * self.spacing);
        for &Meeting { pixel, place, len } in meetings {
            let mut x = self.input[pixel * self.spacing + channel..][..(len - 1) * step + ROWS].as_ptr();
            for cotangents in
                self.panel[place * VECTORS * lanes..][..len * VECTORS * lanes].chunks_exact(VECTORS * lanes)
            {
                let mut vectors = [zero; VECTORS];
                for at in 0..VECTORS {
                    vectors[at] = Lanes::from_slice(simd, &cotangents[at * lanes..(at + 1) * lanes]);
                }
                for row in 0..ROWS {
                    // SAFETY: the slice above holds these channels of every pixel.
                    let value = Lanes::<T, S>::splat(simd, unsafe { *x.add(row) });
                    for at in 0..VECTORS {
                        sums[row][at] = value.mul_add(vectors[at], sums[row][at]);
                    }
                }
                x = x.wrapping_add(step);
            }
        }
        sums
    }

    /// A pixel's last vector runs on into the next one, in lanes that are dropped.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn lanewise<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        members: Option<[u32; 16]>,
        meetings: &[Meeting],
    ) -> [Lanes<T, S>; VECTORS] {
        let (lanes, step) = (Lanes::<T, S>::LEN, self.stride * self.spacing);
        let mut sums = [Lanes::<T, S>::splat(simd, T::ZERO); VECTORS];
        for &Meeting { pixel, place, len } in meetings {
            let mut start = pixel * self.spacing;
            for cotangents in
                self.panel[place * VECTORS * lanes..][..len * VECTORS * lanes].chunks_exact(VECTORS * lanes)
            {
                let whole = self.input.get(start..start + VECTORS * lanes);
                for at in 0..VECTORS {
                    let value = match whole {
                        Some(whole) => Lanes::<T, S>::from_slice(simd, &whole[at * lanes..(at + 1) * lanes]),
                        None => Lanes::within(simd, &self.input[start + at * lanes..]),
                    };
                    let value = if let Some(members) = &members { pick(simd, value, members) } else { value };
                    sums[at] = value.mul_add(
                        Lanes::from_slice(simd, &cotangents[at * lanes..(at + 1) * lanes]),
                        sums[at],
                    );
                }
                start += step;
            }
        }
        sums
    }
}

#[inline(always)]
fn add_row<T: Real, S: Simd, const VECTORS: usize>(simd: S, sums: [Lanes<T, S>; VECTORS], row: &mut [T]) {
    let lanes = Lanes::<T, S>::LEN;
    for (at, sum) in sums.into_iter().enumerate() {
        let own = &mut row[at * lanes..(at + 1) * lanes];
        (sum + Lanes::from_slice(simd, own)).store_slice(own);
    }
}
