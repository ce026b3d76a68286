//! Winograd's F(2×2, 3×3) on vectors of channels, where its transforms need no shuffles.

use super::{FEWEST_CHANNELS, Problem, share, vector_starts};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::{Epilogue, Packed, Right, multiply_block};
use crate::math::number::Real;
use crate::memory::{Form, Scratch};
use crate::simd::{Lanes, Simd};
use crate::{View, threads};
use corten_base::{Element, Result, Slide};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The points of a transformed tile.
const POINTS: usize = 16;

/// With fewer in an image, reading the larger weight costs more than the products that it saves.
const FEWEST_TILES: usize = 25;

/// The tiles and the filters whose products are held at once. The filters are whole panels on every CPU.
const TILES: usize = 54;
const FILTERS: usize = 64;

/// The tiles of a batch, numbered row by row.
#[derive(Clone, Copy)]
struct Tiling {
    down: Slide,
    across: Slide,
    lines: usize,
    per_line: usize,
}

/// Returns whether it wrote the results.
pub(super) fn convolve<T: Real>(
    problem: Problem,
    input: &[T],
    weight: View,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    let Problem { images, channels, filters, isa, .. } = problem;
    let &[down, across] = problem.slides else { return Ok(false) };
    let tiling = Tiling { down, across, lines: down.places.div_ceil(2), per_line: across.places.div_ceil(2) };
    let is_plain = problem.slides.iter().all(|slide| (slide.size, slide.stride, slide.dilation) == (3, 1, 1));
    let is_large = channels.min(filters) >= FEWEST_CHANNELS && tiling.lines * tiling.per_line >= FEWEST_TILES;
    // The transforms of a vector take as long as some dozens of its products.
    let saves = channels * filters >= 3 * isa.lanes::<T>().pow(2);
    if !is_plain || !is_large || !saves || problem.groups > 1 {
        return Ok(false);
    }
    let (packed, lines, sets) =
        (transformed_weight::<T>(problem, weight)?, images * tiling.lines, filters.div_ceil(FILTERS));
    let bands = lines.div_ceil((TILES / tiling.per_line).max(1));
    let bands =
        if bands < threads::count() { bands } else { bands.next_multiple_of(threads::count()).min(lines) };
    let blocks = threads::count().div_ceil(bands).min(sets);
    let (results, is_finite) = (MatrixMut::new(results, filters), AtomicBool::new(true));
    let held = FILTERS.min(filters.next_multiple_of(FEWEST_CHANNELS));
    let (in_pitch, out_pitch) = (odd_pitch::<T>(POINTS * channels), odd_pitch::<T>(POINTS * held));
    threads::for_each(bands * blocks, problem.work() / 2, |task| {
        let (band, own_sets) = (share(lines, bands, task / blocks), share(sets, blocks, task % blocks));
        let pixels = tiling.first_pixel(band.start)..tiling.first_pixel(band.end);
        let own_filters = own_sets.start * FILTERS..filters.min(own_sets.end * FILTERS);
        // SAFETY: each task has its own pixels of its own filters.
        let mut target = unsafe { results.share_block(pixels.clone(), own_filters.clone()) };
        let (count, zeros) = (band.len() * tiling.per_line, Scratch::<T>::zeroed(channels)?);
        let (mut points, mut products) =
            (Scratch::<T>::new(TILES * in_pitch)?, Scratch::<T>::new(TILES * out_pitch)?);
        for part in 0..count.div_ceil(TILES) {
            let some = share(count, count.div_ceil(TILES), part);
            let (first, len) = (band.start * tiling.per_line + some.start, some.len());
            dispatch!(isa, simd => for at in 0..len {
                transform(simd, &tiling.square(first + at, input, &zeros), &mut points[at * in_pitch..]);
            });
            for set in own_sets.clone() {
                let width = FILTERS.min(filters - set * FILTERS);
                for point in 0..POINTS {
                    let left = Matrix::row_major(&points, len, in_pitch)
                        .block(0..len, point * channels..(point + 1) * channels);
                    let columns = point * held..point * held + width.next_multiple_of(FEWEST_CHANNELS);
                    let right = Right::Packed(&packed, (set * POINTS + point) * FILTERS);
                    multiply_block(
                        isa,
                        left,
                        right,
                        &Epilogue::NONE,
                        MatrixMut::new(&mut products, out_pitch).block(0..len, columns),
                    )?;
                }
                let column = (set - own_sets.start) * FILTERS;
                let mut target = target.block(0..pixels.len(), column..column + width);
                dispatch!(isa, simd => for at in 0..len {
                    let corners = tiling.corners(first + at, pixels.start);
                    if !restore(simd, &products[at * out_pitch..][..POINTS * held], corners, &mut target) {
                        is_finite.store(false, Relaxed);
                    }
                });
            }
        }
        epilogue.at(pixels.start, own_filters.start).finish_in_place(target)
    })?;
    // Differences turn an infinity into NaN, so those results are left to the direct sum.
    Ok(is_finite.into_inner())
}

impl Tiling {
    fn first_pixel(self, line: usize) -> usize {
        (line / self.lines * self.down.places + line % self.lines * 2) * self.across.places
    }

    /// The pixels that a tile reads.
    #[inline(always)]
    fn square<'a, T>(self, tile: usize, input: &'a [T], zeros: &'a [T]) -> [&'a [T]; POINTS] {
        let (line, mut square) = (tile / self.per_line, [zeros; POINTS]);
        let (top, left) =
            (self.down.position(line % self.lines * 2, 0), self.across.position(tile % self.per_line * 2, 0));
        let image = line / self.lines * self.down.len;
        for (point, pixel) in square.iter_mut().enumerate() {
            let (y, x) = ((top + point as isize / 4) as usize, (left + point as isize % 4) as usize);
            if y < self.down.len && x < self.across.len {
                *pixel = &input[((image + y) * self.across.len + x) * zeros.len()..][..zeros.len()];
            }
        }
        square
    }

    /// The pixels that a tile writes, counted from one. At an edge it has fewer.
    #[inline(always)]
    fn corners(self, tile: usize, origin: usize) -> [Option<usize>; 4] {
        let (line, x) = (tile / self.per_line, tile % self.per_line * 2);
        let (first, len) = (self.first_pixel(line) + x - origin, self.across.places);
        let (has_right, has_lower) = (x + 1 < len, line % self.lines * 2 + 1 < self.down.places);
        [
            Some(first),
            has_right.then_some(first + 1),
            has_lower.then_some(first + len),
            (has_right && has_lower).then_some(first + len + 1),
        ]
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn transform<T: Real, S: Simd>(simd: S, square: &[&[T]; POINTS], points: &mut [T]) {
    #[inline(always)]
    fn mix<T: Real, S: Simd>([a, b, c, d]: [Lanes<T, S>; 4]) -> [Lanes<T, S>; 4] {
        [a - c, b + c, c - b, b - d]
    }
    let (channels, lanes) = (square[0].len(), Lanes::<T, S>::LEN);
    for channel in vector_starts(channels, lanes) {
        let mut lines = [[Lanes::<T, S>::splat(simd, T::ZERO); 4]; 4];
        for y in 0..4 {
            for x in 0..4 {
                lines[y][x] = Lanes::from_slice(simd, &square[4 * y + x][channel..channel + lanes]);
            }
            lines[y] = mix(lines[y]);
        }
        for x in 0..4 {
            let column = mix([lines[0][x], lines[1][x], lines[2][x], lines[3][x]]);
            for y in 0..4 {
                column[y].store_slice(&mut points[(4 * y + x) * channels + channel..][..lanes]);
            }
        }
    }
}

/// Returns whether the results are finite.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn restore<T: Real, S: Simd>(
    simd: S,
    products: &[T],
    corners: [Option<usize>; 4],
    target: &mut MatrixMut<T>,
) -> bool {
    #[inline(always)]
    fn mix<T: Real, S: Simd>([a, b, c, d]: [Lanes<T, S>; 4]) -> [Lanes<T, S>; 2] {
        [a + b + c, b - c - d]
    }
    let (lanes, zero) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
    let (mut poison, held) = (zero, products.len() / POINTS);
    for filter in (0..target.columns()).step_by(lanes) {
        let (mut line, mut halves) = ([zero; 4], [[zero; 2]; 4]);
        for y in 0..4 {
            for x in 0..4 {
                line[x] = Lanes::from_slice(simd, &products[(4 * y + x) * held + filter..][..lanes]);
            }
            halves[y] = mix(line);
        }
        for x in 0..2 {
            let column = mix([halves[0][x], halves[1][x], halves[2][x], halves[3][x]]);
            for y in 0..2 {
                if let Some(pixel) = corners[2 * y + x] {
                    poison = column[y].mul_add(zero, poison);
                    column[y].store_within(&mut target.row(pixel)[filter..]);
                }
            }
        }
    }
    !poison.reduce_sum().is_nan()
}

/// A matrix with a row for each channel. Its columns go by set of filters, then point, then filter, as they are read.
fn transformed_weight<T: Real>(problem: Problem, weight: View) -> Result<Arc<Packed<T>>> {
    fn spread<T: Real>([a, b, c]: [T; 3]) -> [T; 4] {
        let half: T = 0.5f32.cast();
        [a, (a + c + b) * half, (a + c - b) * half, c]
    }
    let Problem { channels, filters, isa, .. } = problem;
    weight.derive(Form::PixelWinograd { dtype: T::DTYPE, isa }, || {
        let (dense, columns) = (weight.dense::<T>()?, filters.next_multiple_of(FILTERS) * POINTS);
        let mut matrix = Scratch::<T>::zeroed(channels * columns)?;
        threads::for_chunks(&mut matrix, columns, 4 * channels * columns, |start, row| {
            for filter in 0..filters {
                let (taps, _) =
                    dense.values()[9 * (filter * channels + start / columns)..][..9].as_chunks::<3>();
                let (lines, first) = (
                    [0, 1, 2].map(|y| spread(taps[y])),
                    filter / FILTERS * FILTERS * POINTS + filter % FILTERS,
                );
                for x in 0..4 {
                    for (y, value) in spread(lines.map(|line| line[x])).into_iter().enumerate() {
                        row[first + (4 * y + x) * FILTERS] = value;
                    }
                }
            }
            Ok(())
        })?;
        Packed::new(isa, Matrix::row_major(&matrix, channels, columns))
    })
}
