//! A convolution's input from its output, both as pixels.

use super::phases::{self, along};
use super::{
    FEWEST_FILTERS, Problem, Sizes, Weight, are_finite, as_planes, depthwise, forward, prefers_pixels,
    stops_of, vector_starts, winograd,
};
use crate::gemm::Epilogue;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::windows::convolution;
use crate::{Output, View, threads};
use corten_base::{ConvolutionOp, DType, Element, Layout, Result, Slide, Span};

/// Each position tries all its taps. Where windows cover most of an axis, few of those would meet a place.
const MOST_TRIES_PER_MEETING: usize = 4;

/// Each line tries the taps of the outer axes, whatever their strides.
const MOST_OUTER_TAPS: usize = 256;

pub(super) fn suits(problem: Problem, dtype: DType) -> bool {
    let Problem { slides, sizes, groups, channels, filters, .. } = problem;
    let (stops, last) = (
        slides.iter().map(|slide| slide.len.div_ceil(slide.stride)).product::<usize>(),
        slides.last().map_or(1, |last| last.size),
    );
    let has_kernel = phases::suits(problem)
        || depthwise::is_lanewise(problem, dtype) && sizes.taps / last <= MOST_OUTER_TAPS
        || has_no_stride(problem)
            && channels >= FEWEST_FILTERS
            && prefers_pixels(groups * filters, &[groups * channels, filters, last]);
    has_kernel && stops > 0 && stops / MOST_TRIES_PER_MEETING <= sizes.places
}

fn has_no_stride(problem: Problem) -> bool {
    problem.slides.iter().all(|slide| slide.stride == 1)
}

pub(super) fn write(op: &ConvolutionOp, [weight, pixels]: [View; 2], output: &mut Output) -> Result<()> {
    let problem = Problem::of(op, pixels.shape()[0], weight.shape());
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        let cotangent = pixels.dense::<T>()?;
        let kernel = match problem {
            _ if has_no_stride(problem) => mirrored,
            _ if depthwise::is_lanewise(problem, T::DTYPE) => by_channels,
            _ => phases::input,
        };
        if kernel(problem, weight, cotangent.values(), results)? {
            return Ok(());
        }
        by_planes(op, [weight, pixels], problem, results)
    }))
}

/// A convolution with the mirrored window. It also multiplies the zeros around the output, so the weight must be finite.
fn mirrored<T: Real>(problem: Problem, weight: View, pixels: &[T], results: &mut [T]) -> Result<bool> {
    let Problem { sizes, groups, channels, filters, .. } = problem;
    let slides: Vec<Slide> = problem.slides.iter().map(|slide| slide.reversed()).collect();
    let reversed = Problem {
        slides: &slides,
        sizes: Sizes::of(&slides),
        channels: filters,
        filters: channels,
        ..problem
    };
    if winograd::suits_pixels::<T>(reversed)
        && winograd::convolve(
            reversed,
            pixels,
            Weight { view: weight, is_reversed: true },
            &Epilogue::NONE,
            results,
        )?
    {
        return Ok(true);
    }
    let values = weight.dense::<T>()?;
    if !are_finite(values.values()) {
        return Ok(false);
    }
    let backwards = Span { start: sizes.taps - 1, len: sizes.taps, step: -1 };
    let layout = Layout::row_major(&[groups, filters, channels, sizes.taps]).select([0, 2, 1, 3]).slice(&[
        Span::range(0, groups),
        Span::range(0, channels),
        Span::range(0, filters),
        backwards,
    ]);
    let (turned, shape) = (View::of(values.values(), &layout), [groups * channels, filters, sizes.taps]);
    match layout.reshape(&shape) {
        Some(layout) => forward(reversed, pixels, turned.with(&layout), &Epilogue::NONE, results),
        None => {
            let (copy, layout) = (turned.dense::<T>()?, Layout::row_major(&shape));
            forward(reversed, pixels, View::of(copy.values(), &layout), &Epilogue::NONE, results)
        }
    }
    .map(|()| true)
}

/// For depthwise filters and narrow groups with a stride. Each pixel gathers from the few windows that read it.
fn by_channels<T: Real>(problem: Problem, weight: View, pixels: &[T], results: &mut [T]) -> Result<bool> {
    let (Problem { sizes, groups, filters: width, .. }, values) = (problem, weight.dense::<T>()?);
    let layout = Layout::row_major(&[groups, width, width, sizes.taps]).select([3, 1, 0, 2]);
    let by_tap = View::of(values.values(), &layout).dense::<T>()?;
    let members: Vec<_> = (0..width).map(|member| depthwise::members(width, member)).collect();
    let ((last, outer), by_tap, channels) =
        (problem.slides.split_last().expect("a window has an axis"), by_tap.values(), groups * width);
    let phases: Vec<_> = (0..last.stride.min(last.len)).map(|start| along(last, start)).collect();
    let positions: Vec<Slide> = outer.iter().map(|slide| Slide { places: slide.len, ..*slide }).collect();
    let (of_outer, len) = (Sizes::of(outer), last.len * channels);
    let (lines, work) = (results.len() / len, len.saturating_mul(2 + problem.depth() / last.stride / 2));
    let per_task = threads::items_per_task(lines, work);
    threads::for_chunks(results, per_task * len, lines.saturating_mul(work), |start, chunk| {
        let (mut readers, mut terms) = (Vec::new(), Vec::new());
        for (line, results) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
            let (first, at) =
                (line / of_outer.plane * of_outer.places, stops_of(&positions, line % of_outer.plane));
            readers.clear();
            readers.extend((0..of_outer.taps).filter_map(|tap| {
                Some([(first + place_reading(outer, &at, tap)?) * last.places, tap * last.size])
            }));
            dispatch!(problem.isa, simd => for (stop, some) in results.chunks_mut(last.stride * channels).enumerate() {
                for (phase, pixel) in phases.iter().zip(some.chunks_exact_mut(channels)) {
                    terms.clear();
                    for &[first_place, first_tap] in &readers {
                        let Some((slide, taps)) = phase else { break };
                        for step in 0..slide.size {
                            let (place, tap) = (slide.position(stop, step) as usize, taps.start.wrapping_add_signed(step as isize * taps.step));
                            if place < slide.len {
                                terms.push([&pixels[(first_place + place) * channels..], &by_tap[(first_tap + tap) * width * channels..]]);
                            }
                        }
                    }
                    sum_products(simd, &terms, &members, pixel);
                }
            });
        }
        Ok(())
    })?;
    Ok(true)
}

/// The row-major place at which a tap reads a position.
fn place_reading(slides: &[Slide], position: &[usize], mut tap: usize) -> Option<usize> {
    let (mut place, mut pitch) = (0, 1);
    for (slide, &at) in slides.iter().zip(position).rev() {
        let distance = usize::try_from(at as isize - slide.position(0, tap % slide.size)).ok()?;
        let own = Some(distance / slide.stride)
            .filter(|&own| own * slide.stride == distance && own < slide.places)?;
        (place, pitch, tap) = (place + own * pitch, pitch * slide.places, tap / slide.size);
    }
    Some(place)
}

/// Each term is a pixel of the output, and a tap's weights for each member of a group.
#[inline(always)]
fn sum_products<T: Real, S: Simd>(simd: S, terms: &[[&[T]; 2]], members: &[[u32; 16]], target: &mut [T]) {
    let (lanes, channels) = (Lanes::<T, S>::LEN, target.len());
    for at in vector_starts(channels, lanes) {
        let mut sum = Lanes::<T, S>::splat(simd, T::ZERO);
        for [pixel, weights] in terms {
            let values = Lanes::<T, S>::from_slice(simd, &pixel[at..at + lanes]);
            if !T::IS_SINGLE || members.len() == 1 {
                sum = values.mul_add(Lanes::from_slice(simd, &weights[at..at + lanes]), sum);
                continue;
            }
            for (member, picks) in members.iter().enumerate() {
                let own = Lanes::from_slice(simd, &weights[member * channels + at..][..lanes]);
                sum = depthwise::pick(simd, values, picks).mul_add(own, sum);
            }
        }
        sum.store_slice(&mut target[at..at + lanes]);
    }
}

fn by_planes<T: Real>(
    op: &ConvolutionOp,
    [weight, pixels]: [View; 2],
    problem: Problem,
    results: &mut [T],
) -> Result<()> {
    let leading = [pixels.shape()[0], problem.groups * problem.channels];
    let shape: Vec<usize> = leading.into_iter().chain(op.slides.iter().map(|slide| slide.len)).collect();
    let (mut planes, cotangent) = (Scratch::<T>::new(results.len())?, as_planes(pixels.layout));
    convolution::convolve(op, &[weight, pixels.with(&cotangent)], &mut Output::of(&mut planes, &shape))?;
    let turned = Layout::row_major(&shape).with_axis_last(1);
    crate::arrays::copy::cast(View::of(&planes, &turned), &mut Output::of(results, turned.shape()))
}
