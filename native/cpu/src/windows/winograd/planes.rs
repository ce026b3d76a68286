//! Images that lie as planes. Turning them into pixels costs less than shuffling in every transform.

use super::gradient::Sums;
use super::methods::{Large, Method, Small};
use super::{Weight, has_large_tiles, has_tiles, is_even};
use crate::gemm::Epilogue;
use crate::math::number::Real;
use crate::windows::convolution::Problem;
use crate::windows::turned::{self, as_pixels, groups};
use corten_base::Result;

/// With fewer in an image, unfolding its windows is quicker.
const FEWEST_TILES: usize = 16;

/// Returns whether it wrote the results.
pub(in crate::windows) fn convolve<T: Real>(
    problem: Problem,
    input: &[T],
    weight: Weight,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    let kernel = |own: Problem, pixels: &[T], results: &mut [T]| {
        super::convolve(own, pixels, weight, &Epilogue::NONE, results)
    };
    Ok(has_tiles::<Small>(problem, FEWEST_TILES)
        && turned::convolve(problem, input, &kernel, epilogue, results)?)
}

/// Returns whether it wrote the weight's gradient.
pub(in crate::windows) fn weight<T: Real>(
    problem: Problem,
    terms: [&[T]; 2],
    results: &mut [T],
) -> Result<bool> {
    if const { T::IS_SINGLE } && has_large_tiles::<T>(problem) {
        return summed::<Large, T>(problem, terms, results);
    }
    Ok(has_tiles::<Small>(problem, FEWEST_TILES) && summed::<Small, T>(problem, terms, results)?)
}

fn summed<M: Method, T: Real>(
    problem: Problem,
    [input, output]: [&[T]; 2],
    results: &mut [T],
) -> Result<bool> {
    let (Problem { sizes, channels, filters, .. }, mut sums) = (problem, Sums::<M, T>::new(problem)?);
    for (images, own) in groups(problem) {
        let pixels = as_pixels(input, &images, [channels, sizes.plane])?;
        // Even in small tiles, an outlier would reach taps that never read it.
        if !is_even(own, &pixels)? {
            return Ok(false);
        }
        sums.add(own, &pixels, &as_pixels(output, &images, [filters, sizes.places])?)?;
    }
    sums.finish(results)
}
