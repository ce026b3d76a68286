//! Winograd's method for 3×3 windows. It works on vectors of channels, where its transforms need no shuffles.
//!
//! Each function that returns whether it wrote its results leaves to the direct sum those that are not finite, since
//! differences turn an infinity into NaN.

mod forward;
mod gradient;
mod methods;
pub(super) mod planes;
mod tiles;
mod weight;

use super::FEWEST_CHANNELS;
use super::convolution::Problem;
use crate::gemm::Epilogue;
use crate::math::lanes::{RowFold, fold_each_row};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads;
use corten_base::{Element, Result};
use forward::in_tiles;
use methods::{Large, Method, Small};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tiles::Tiling;
pub(super) use weight::Weight;

/// With fewer in an image, reading the larger weight costs more than the products that it saves.
const FEWEST_TILES: usize = 25;

/// Channels times filters. Large tiles keep a weight at four times its size.
const MOST_FOR_LARGE: usize = 1 << 16;

/// Of its tile's sum of squares, a window usually has a quarter. Below this share, the rest's rounding would show.
const LEAST_SHARE: f32 = 1.0 / 4096.0;

/// Whether the method applies, with at least so many tiles to an image.
fn has_tiles<M: Method>(problem: Problem, fewest: usize) -> bool {
    problem.slides.len() == 2
        && problem.slides.iter().all(|slide| (slide.size, slide.stride, slide.dilation) == (3, 1, 1))
        && problem.groups == 1
        && problem.channels.min(problem.filters) >= FEWEST_CHANNELS
        && Tiling::new::<M>(problem.slides).per_image() >= fewest
}

/// Float64 is chosen for its digits.
fn has_large_tiles<T: Real>(problem: Problem) -> bool {
    T::IS_SINGLE
        && has_tiles::<Large>(problem, FEWEST_TILES)
        && problem.channels * problem.filters <= MOST_FOR_LARGE
}

/// Whether it is quicker than reading the windows of pixels in place.
pub(super) fn suits_pixels<T: Real>(problem: Problem) -> bool {
    // The transforms of a vector take as long as some dozens of its products.
    let saves = problem.channels * problem.filters >= 3 * problem.isa.lanes::<T>().pow(2);
    has_large_tiles::<T>(problem) || saves && has_tiles::<Small>(problem, FEWEST_TILES)
}

/// Of pixels. Returns whether it wrote the results.
pub(super) fn convolve<T: Real>(
    problem: Problem,
    input: &[T],
    weight: Weight,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    if const { T::IS_SINGLE } && has_large_tiles::<T>(problem) && is_even(problem, input)? {
        return in_tiles::<Large, T>(problem, input, weight, epilogue, results);
    }
    in_tiles::<Small, T>(problem, input, weight, epilogue, results)
}

/// From the input and the output. Returns whether it wrote the weight's gradient.
pub(super) fn weight_of_pixels<T: Real>(
    problem: Problem,
    terms: [&[T]; 2],
    results: &mut [T],
) -> Result<bool> {
    fn summed<M: Method, T: Real>(
        problem: Problem,
        [input, output]: [&[T]; 2],
        results: &mut [T],
    ) -> Result<bool> {
        let mut sums = gradient::Sums::<M, T>::new(problem)?;
        sums.add(problem, input, output)?;
        sums.finish(results)
    }
    if !is_even(problem, terms[0])? {
        return Ok(false);
    }
    if const { T::IS_SINGLE } && has_large_tiles::<T>(problem) {
        return summed::<Large, T>(problem, terms, results);
    }
    summed::<Small, T>(problem, terms, results)
}

/// Whether no window of these pixels shares a large tile with values that dwarf its own.
fn is_even<T: Real>(problem: Problem, input: &[T]) -> Result<bool> {
    const TILE_WORK: usize = 256;
    let (channels, tiling) = (problem.channels, Tiling::new::<Large>(problem.slides));
    let (count, mut energies) =
        (problem.images * tiling.per_image(), Scratch::<T>::new(input.len() / channels)?);
    threads::in_pieces(&mut energies, channels, |start, own| {
        fold_each_row(RowFold::Squares, (&input[start * channels..][..own.len() * channels], channels), own)
    });
    let (is_even, per_task) = (AtomicBool::new(true), threads::items_per_task(count, TILE_WORK));
    threads::for_each(count.div_ceil(per_task), count * TILE_WORK, |task| {
        let mut own = tiling.tiles(task * per_task..count.min((task + 1) * per_task));
        let passes = |tile| tiling.is_even::<Large, T>(tile, &energies, LEAST_SHARE.cast());
        // All the few windows of a cut tile may hold an outlier, which the weight's gradient would still spread.
        if !own.all(|tile| passes(tile) && tiling.uncut(tile).is_none_or(passes)) {
            is_even.store(false, Relaxed);
        }
        Ok(())
    })?;
    Ok(is_even.into_inner())
}
