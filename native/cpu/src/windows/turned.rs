//! Images that lie as planes become pixels and back, a few at a time, for the kernels that work on vectors of channels.

use super::FEWEST_CHANNELS;
use super::convolution::Problem;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::planes;
use crate::gemm::Epilogue;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::Result;
use std::ops::Range;

/// The elements of the images that are turned together.
const TOGETHER: usize = 1 << 18;

/// Each group of images, as a problem of its own.
pub(super) fn groups(problem: Problem<'_>) -> impl Iterator<Item = (Range<usize>, Problem<'_>)> {
    let each = (problem.channels * problem.sizes.plane).max(problem.filters * problem.sizes.places);
    let count = problem.images.div_ceil(TOGETHER.div_ceil(each));
    (0..count).map(move |group| {
        let own = threads::share(problem.images, count, group);
        (own.clone(), Problem { images: own.len(), ..problem })
    })
}

/// Gets each block of some results, with its first row and column.
type Finish<'a, T> = &'a (dyn Fn([usize; 2], MatrixMut<T>) -> Result<()> + Sync);

/// Transposes matrices of a size.
fn turn<T: Real>(
    source: &[T],
    [rows, columns]: [usize; 2],
    results: &mut [T],
    finish: Finish<T>,
) -> Result<()> {
    // Sixteen planes at a time are read or written in order, and their pixels stay in the L2 cache meanwhile.
    const BLOCK: usize = 1 << 14;
    let (height, width) = if rows < columns {
        ((BLOCK / rows).max(16) / 16 * 16, rows)
    } else {
        (columns, (BLOCK / columns).max(16) / 16 * 16)
    };
    let (down, across, target) =
        (columns.div_ceil(height), rows.div_ceil(width), MatrixMut::new(results, rows));
    threads::for_each(source.len() / (rows * columns) * down * across, 2 * source.len(), |task| {
        let (image, top, left) = (task / across / down, task / across % down * height, task % across * width);
        let (own_rows, own_columns) = (top..columns.min(top + height), left..rows.min(left + width));
        let first = image * columns + top;
        // SAFETY: each task has its own block.
        let mut block = unsafe { target.share_block(first..first + own_rows.len(), own_columns.clone()) };
        let whole = Matrix::row_major(&source[image * rows * columns..], rows, columns);
        block.copy_from(whole.transposed().block(own_rows, own_columns));
        finish([first, left], block)
    })
}

pub(super) fn as_pixels<T: Real>(all: &[T], images: &Range<usize>, size: [usize; 2]) -> Result<Scratch<T>> {
    let own = &all[images.start * size[0] * size[1]..images.end * size[0] * size[1]];
    let mut pixels = Scratch::new(own.len())?;
    // Squares of vectors need more planes than a picture has colours.
    if size[0] < FEWEST_CHANNELS {
        threads::for_chunks(&mut pixels, size[0] * size[1], 2 * own.len(), |start, image| {
            planes::turn(cast_slice(&own[start..][..image.len()]), size, cast_slice_mut(image));
            Ok(())
        })?;
        return Ok(pixels);
    }
    turn(own, size, &mut pixels, &|_, _| Ok(())).map(|()| pixels)
}

/// From pixels to pixels. Returns whether it wrote them.
type Kernel<'a, T> = &'a dyn Fn(Problem, &[T], &mut [T]) -> Result<bool>;

/// For one group of filters. Returns whether the kernel wrote all the results.
pub(super) fn convolve<T: Real>(
    problem: Problem,
    input: &[T],
    kernel: Kernel<T>,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    let Problem { sizes, channels, filters, .. } = problem;
    for (images, own) in groups(problem) {
        let results =
            &mut results[images.start * filters * sizes.places..images.end * filters * sizes.places];
        let mut pixels = Scratch::new(results.len())?;
        if !kernel(own, &as_pixels(input, &images, [channels, sizes.plane])?, &mut pixels)? {
            return Ok(false);
        }
        let finish = |[row, column]: [usize; 2], block: MatrixMut<T>| {
            epilogue.at(images.start * filters + row, column).finish_in_place(block)
        };
        turn(&pixels, [sizes.places, filters], results, &finish)?;
    }
    Ok(true)
}
