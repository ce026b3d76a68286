//! The results of pixels, band by band of tiles.

use super::methods::{Inputs, Method};
use super::tiles::Tiling;
use super::weight::{FILTERS, Weight};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::{Epilogue, Right, multiply_block};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::caches::caches;
use crate::threads;
use crate::windows::convolution::Problem;
use crate::windows::{FEWEST_CHANNELS, share};
use corten_base::Result;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Of the tiles that are multiplied together. Fewer would wait for the weight, and more gain nothing.
const FEWEST_POINTS: usize = 864;
const MOST_TILES: usize = 96;

/// Returns whether it wrote the results.
pub(super) fn in_tiles<M: Method, T: Real>(
    problem: Problem,
    input: &[T],
    weight: Weight,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    let (Problem { images, channels, filters, isa, .. }, tiling) =
        (problem, Tiling::new::<M>(problem.slides));
    let (packed, lines, sets) =
        (weight.transformed::<M, T>(problem)?, images * tiling.lines, filters.div_ceil(FILTERS));
    let held = FILTERS.min(filters.next_multiple_of(FEWEST_CHANNELS));
    let fitting = caches().second / 2 / size_of::<T>() / M::POINTS / (channels + held) / 6 * 6;
    let together = fitting.clamp(FEWEST_POINTS / M::POINTS, MOST_TILES);
    let (in_pitch, out_pitch) = (odd_pitch::<T>(together * channels), odd_pitch::<T>(M::POINTS * held));
    let bands = lines.div_ceil((together / tiling.per_line).max(1));
    let bands =
        if bands < threads::count() { bands } else { bands.next_multiple_of(threads::count()).min(lines) };
    let blocks = threads::count().div_ceil(bands).min(sets);
    let bands = bands.max((threads::count() / blocks).min(lines));
    let (results, is_finite) = (MatrixMut::new(results, filters), AtomicBool::new(true));
    threads::for_each(bands * blocks, problem.work() / 2, |task| {
        let (band, own_sets) = (share(lines, bands, task / blocks), share(sets, blocks, task % blocks));
        let [start, end] =
            [band.start, band.end].map(|line| tiling.first_result(tiling.tile(line * tiling.per_line)));
        let own_filters = own_sets.start * FILTERS..filters.min(own_sets.end * FILTERS);
        let mut rest = epilogue.at(start, own_filters.start);
        let (bias, curve) = (rest.take_bias(), rest.take_curve());
        // SAFETY: each task has its own pixels of its own filters.
        let mut target = unsafe { results.share_block(start..end, own_filters) };
        let (count, zeros) = (band.len() * tiling.per_line, Scratch::<T>::zeroed(channels)?);
        let (mut points, mut products) =
            (Scratch::<T>::new(M::POINTS * in_pitch)?, Scratch::<T>::new(together * out_pitch)?);
        for part in 0..count.div_ceil(together) {
            let (some, first) = (share(count, count.div_ceil(together), part), band.start * tiling.per_line);
            let (len, tiles) = (some.len(), first + some.start..first + some.end);
            tiling.transform::<Inputs<M>, T>(
                isa,
                tiles.clone(),
                [input, &zeros],
                MatrixMut::new(&mut points, in_pitch),
            );
            for set in own_sets.clone() {
                let width = FILTERS.min(filters - set * FILTERS);
                for point in 0..M::POINTS {
                    let left = Matrix::row_major(&points[point * in_pitch..], len, channels);
                    let columns = point * held..point * held + width.next_multiple_of(isa.lanes::<T>());
                    multiply_block(
                        isa,
                        left,
                        Right::Packed(&packed, (set * M::POINTS + point) * FILTERS),
                        &Epilogue::NONE,
                        MatrixMut::new(&mut products, out_pitch).block(0..len, columns),
                    )?;
                }
                let column = (set - own_sets.start) * FILTERS;
                let mut target = target.block(0..end - start, column..column + width);
                let finish = (bias.map(|bias| &bias[column..]), curve);
                dispatch!(isa, simd => for (tile, products) in tiling.tiles(tiles.clone()).zip(products.chunks_exact(out_pitch)) {
                    if !tiling.restore::<M, T, _>(simd, (tile, &products[..M::POINTS * held]), finish, (&mut target, start)) {
                        is_finite.store(false, Relaxed);
                    }
                });
            }
        }
        rest.finish_in_place(target)
    })?;
    Ok(is_finite.into_inner())
}
