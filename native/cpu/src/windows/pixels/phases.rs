//! A strided convolution's input from its output, as a transposed convolution gives it. Each phase of the stride meets
//! its own taps, and so is a plain convolution whose pixels lie a stride apart.

use super::in_place::Source;
use super::{FEWEST_FILTERS, Panels, Problem, Sizes, copy_run, packed_groups, stops_of};
use crate::View;
use crate::arrays::matrix::MatrixMut;
use crate::gemm::{Epilogue, multiply_by_panels};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads::{self, Shared};
use crate::windows::{FEWEST_CHANNELS, turned};
use corten_base::{Dims, Result, Slide, Span};
use std::ops::Range;
use std::sync::Arc;

/// Each keeps its own form of the weight.
const MOST_PHASES: usize = 32;

/// The pixels of a task.
const CHUNK: usize = 192;

struct Phase<T> {
    /// Its first position along each axis.
    starts: Dims,
    /// The plain convolution, unless the phase meets no tap.
    product: Option<(Vec<Slide>, Arc<Panels<T>>)>,
}

pub(super) fn suits(Problem { slides, sizes, groups, channels, filters, .. }: Problem) -> bool {
    groups == 1
        && sizes.plane > 0
        && (2..=MOST_PHASES).contains(&count_phases(slides))
        && channels.min(filters) >= FEWEST_FILTERS
}

fn count_phases(slides: &[Slide]) -> usize {
    slides.iter().fold(1, |count, slide| count.saturating_mul(slide.stride))
}

/// Returns whether it wrote the results.
pub(super) fn input<T: Real>(whole: Problem, weight: View, pixels: &[T], results: &mut [T]) -> Result<bool> {
    let Some(phases) = phases::<T>(whole, weight)? else { return Ok(false) };
    spread(whole, &phases, pixels, results).map(|()| true)
}

/// For planes, where turning them costs less than folding each tap's products would. Returns whether it wrote the results.
pub(in crate::windows) fn input_planes<T: Real>(
    [whole, reversed]: [Problem; 2],
    weight: View,
    output: &[T],
    results: &mut [T],
) -> Result<bool> {
    /// Fewer would not repay packing the weight.
    const FEWEST_PLACES: usize = 1024;
    let Problem { sizes, images, channels, filters, .. } = whole;
    let suits = suits(whole)
        && channels >= 32
        && filters >= FEWEST_CHANNELS
        && sizes.taps >= 2 * count_phases(whole.slides)
        && images * sizes.places >= FEWEST_PLACES;
    let Some(phases) = suits.then(|| phases::<T>(whole, weight)).transpose()?.flatten() else {
        return Ok(false);
    };
    let kernel = |own: Problem, pixels: &[T], results: &mut [T]| {
        spread(Problem { images: own.images, ..whole }, &phases, pixels, results).map(|()| true)
    };
    turned::convolve(reversed, output, &kernel, &Epilogue::NONE, results)
}

/// None if a weight that is not finite would meet the zeros around the output.
fn phases<T: Real>(whole: Problem, weight: View) -> Result<Option<Vec<Phase<T>>>> {
    let strides: Vec<Slide> =
        whole.slides.iter().map(|slide| Slide { places: slide.stride, ..*slide }).collect();
    // A last axis of one tap may have been merged into the one before.
    let swapped = weight.layout.select([1, 0].into_iter().chain(2..2 + whole.slides.len()));
    let mut phases = Vec::new();
    for starts in (0..Sizes::of(&strides).places).map(|phase| stops_of(&strides, phase)) {
        let axes: Option<(Vec<Slide>, Vec<Span>)> =
            whole.slides.iter().zip(&starts).map(|(slide, &start)| along(slide, start)).collect();
        let Some((slides, taps)) = axes else {
            phases.push(Phase { starts, product: None });
            continue;
        };
        let own = swapped
            .slice(&[&[Span::range(0, whole.channels), Span::range(0, whole.filters)], &taps[..]].concat());
        let problem = Problem {
            slides: &slides,
            sizes: Sizes::of(&slides),
            channels: whole.filters,
            filters: whole.channels,
            ..whole
        };
        let panels = packed_groups(problem, weight.with(&own))?;
        if !panels.skips_padding {
            return Ok(None);
        }
        phases.push(Phase { starts, product: Some((slides, panels)) });
    }
    Ok(Some(phases))
}

/// The way of a phase's window over the output, and its taps from the last to the first.
pub(super) fn along(slide: &Slide, start: usize) -> Option<(Slide, Span)> {
    let stride = slide.stride as isize;
    let distance = |tap: usize| start as isize - slide.position(0, tap);
    let mut taps = (0..slide.size).rev().filter(|&tap| distance(tap) % stride == 0);
    let (size, last) = (taps.clone().count(), taps.next()?);
    let step = taps.next().map_or(1, |tap| last - tap);
    let (places, dilation) =
        (slide.len.div_ceil(slide.stride), (step * slide.dilation).div_ceil(slide.stride));
    let own =
        Slide { len: slide.places, places, size, stride: 1, dilation, before: -distance(last) / stride };
    Some((own, Span { start: last, len: size, step: -(step as isize) }))
}

fn spread<T: Real>(whole: Problem, phases: &[Phase<T>], pixels: &[T], results: &mut [T]) -> Result<()> {
    let Problem { channels, filters, images, .. } = whole;
    // All phases count as long as the first, and what lies past an axis is dropped.
    let grid: Vec<Slide> = whole
        .slides
        .iter()
        .map(|slide| Slide { places: slide.len.div_ceil(slide.stride), ..*slide })
        .collect();
    let (count, zeros, results) =
        (images * Sizes::of(&grid).places, Scratch::<T>::zeroed(filters)?, Shared::new(results));
    let chunks = count.div_ceil(CHUNK);
    threads::for_each(chunks * phases.len(), whole.work(), |task| {
        let (own, phase) = (threads::share(count, chunks, task / phases.len()), &phases[task % phases.len()]);
        let mut sums = Scratch::<T>::new(own.len() * channels)?;
        match &phase.product {
            Some((slides, panels)) => {
                let source = Source::by_taps(pixels, slides, filters);
                let runs = source.runs(&zeros, own.clone())?;
                let target = MatrixMut::new(&mut sums, channels);
                multiply_by_panels(
                    runs.part(0..filters, panels.skips_padding),
                    &panels.groups[0],
                    &Epilogue::NONE,
                    target,
                )?
            }
            None => sums.fill(T::ZERO),
        }
        place(whole, (&grid, &phase.starts), own, &sums, &results);
        Ok(())
    })
}

/// Copies some pixels of a phase to where they belong.
fn place<T: Real>(
    whole: Problem,
    (grid, starts): (&[Slide], &[usize]),
    own: Range<usize>,
    sums: &[T],
    results: &Shared<T>,
) {
    let ((last, outer), channels) = (grid.split_last().expect("a window has an axis"), whole.channels);
    let (of_outer, start) = (Sizes::of(outer), starts[outer.len()]);
    for line in own.start / last.places..own.end.div_ceil(last.places) {
        let (first, stops) = (line * last.places, stops_of(outer, line % of_outer.places));
        let number = outer.iter().zip(stops.iter().zip(starts)).try_fold(
            line / of_outer.places,
            |number, (slide, (stop, start))| {
                Some(stop * slide.stride + start)
                    .filter(|&at| at < slide.len)
                    .map(|at| number * slide.len + at)
            },
        );
        let Some(number) = number else { continue };
        let end = last.len.saturating_sub(start).div_ceil(last.stride).min(own.end - first);
        dispatch!(whole.isa, simd => for stop in own.start.saturating_sub(first)..end {
            // SAFETY: each pixel belongs to one task of one phase.
            let target = unsafe { results.slice((number * last.len + stop * last.stride + start) * channels, channels) };
            copy_run(simd, &sums[(first + stop - own.start) * channels..], target);
        });
    }
}
