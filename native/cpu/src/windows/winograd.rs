//! Winograd's F(2×2, 3×3), which makes four results from 16 multiplications instead of 36.
//!
//! Its constants are 1 and ½, so it rounds about as little as the direct sum, and a result depends only on the
//! inputs of its own window. Larger tiles would save more, and have neither property.

use super::convolution::Problem;
use super::{PLANES_AHEAD, copy_run, share};
use crate::View;
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::{Epilogue, Right, add, multiply_block, panel_width};
use crate::math::number::Real;
use crate::memory::{Form, Scratch};
use crate::simd::isa::{prefetch, prefetch_near};
use crate::simd::{Lanes, Simd};
use crate::threads::{self, Shared};
use corten_base::{Element, Result, Slide};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The points of a transformed tile.
const POINTS: usize = 16;

/// With fewer channels, filters or tiles in an image, the transforms cost more than they save.
const FEWEST: usize = 16;

/// The fewest filters whose products are held at once.
const FILTERS: usize = 24;

/// Elements in the widest vector. Transforms read and write this far past the end of a row.
const SLACK: usize = 16;

/// Returns whether it wrote the results. If `reversed`, the weight is mirrored and its first two axes swap.
pub(super) fn convolve<T: Real>(
    problem: Problem,
    input: &[T],
    weight: (View, bool),
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    let Problem { sizes, images, channels, filters, isa, .. } = problem;
    let is_plain = |slide: &Slide| (slide.size, slide.stride, slide.dilation) == (3, 1, 1);
    let &[down, across] = problem.slides else { return Ok(false) };
    let (lines, per_line) = (down.places.div_ceil(2), across.places.div_ceil(2));
    let tiles = images * lines * per_line;
    if !(is_plain(&down) && is_plain(&across))
        || problem.groups > 1
        || channels.min(filters).min(lines * per_line) < FEWEST
    {
        return Ok(false);
    }
    let (kept, width) = (transformed_weight::<T>(problem, weight)?, panel_width::<T>(isa));
    let weight = Matrix::row_major(&kept.values, POINTS * filters, kept.pitch);
    let chunks = tiles.div_ceil(width);
    let blocks = (2 * threads::count() / chunks).min(filters / FILTERS).max(1);
    // With many channels the tiles' points outgrow the cache, and are read again for each group of filters.
    let group = FILTERS * (channels / 128).clamp(1, 4);
    let (results, is_finite) = (Shared::new(results), AtomicBool::new(true));
    threads::for_each(chunks * blocks, problem.work() / 2, |task| {
        let own = task / blocks * width..tiles.min((task / blocks + 1) * width);
        let strip = Strip {
            down,
            across,
            pieces: pieces(own.clone(), lines, per_line),
            len: own.len(),
            pitch: width + SLACK,
        };
        let stride = odd_pitch::<T>(POINTS * strip.pitch);
        let (mut points, mut products) =
            (Scratch::<T>::new(channels * stride)?, Scratch::<T>::new(group * stride)?);
        dispatch!(isa, simd => for (channel, points) in points.chunks_exact_mut(stride).enumerate() {
            for line in (0..stride).step_by(64 / size_of::<T>()) {
                prefetch_near(points.as_ptr().wrapping_add(stride + line));
            }
            strip.transform(simd, &input[channel * sizes.plane..], channels * sizes.plane, points);
        });
        let (points, own_filters) =
            (Matrix::row_major(&points, channels, stride), share(filters, blocks, task % blocks));
        // For each filter, the upper and then the lower rows of all tiles.
        let (pitch, mut rows) = (4 * width, Scratch::<T>::new(2 * group * 4 * width)?);
        let segments = strip.segments(2 * width, filters);
        for first in own_filters.clone().step_by(group) {
            let count = group.min(own_filters.end - first);
            for point in 0..POINTS {
                let (row, column) = (point * filters + first, point * strip.pitch);
                multiply_block(
                    isa,
                    weight.block(row..row + count, 0..channels),
                    Right::Panels(points.block(0..channels, column..column + width)),
                    &Epilogue::NONE,
                    MatrixMut::new(&mut products, stride)
                        .block(0..count, column..column + own.len().next_multiple_of(width / 2)),
                )?;
            }
            let (values, spare) = rows[..2 * count * pitch].split_at_mut(count * pitch);
            dispatch!(isa, simd => for (products, values) in products.chunks_exact(stride).zip(values.chunks_exact_mut(pitch)) {
                if !strip.restore(simd, products, values) {
                    is_finite.store(false, Relaxed);
                }
            });
            let [values, _] = epilogue.at(first, 0).finish_with([values, spare], pitch, pitch, &|residual, values| {
                dispatch!(isa, simd => for (filter, values) in (first..).zip(values.chunks_exact_mut(pitch)) {
                    for segment in &segments {
                        let terms = &residual.row(segment.row + filter)[segment.place..];
                        prefetch(terms.as_ptr().wrapping_add(PLANES_AHEAD * sizes.places));
                        add(simd, &mut values[segment.held.clone()], terms);
                    }
                })
            });
            dispatch!(isa, simd => for (filter, values) in (first..).zip(values.chunks_exact(pitch)) {
                for Segment { held, row, place } in &segments {
                    // SAFETY: each task has its own tiles of its own filters.
                    let target = unsafe { results.slice((row + filter) * sizes.places + place, held.len()) };
                    for at in (0..held.len()).step_by(64 / size_of::<T>()) {
                        prefetch(target.as_ptr().wrapping_add(PLANES_AHEAD * sizes.places + at));
                    }
                    copy_run(simd, &values[held.start..], target);
                }
            });
        }
        Ok(())
    })?;
    // Differences turn an infinity into NaN, so those results are left to the direct sum.
    Ok(is_finite.into_inner())
}

/// Neighbouring tiles of one line.
struct Piece {
    image: usize,
    line: usize,
    tiles: Range<usize>,
    /// Of the first one, in the strip.
    position: usize,
}

fn pieces(tiles: Range<usize>, lines: usize, per_line: usize) -> Vec<Piece> {
    let piece = |line: usize| {
        let (first, start) = (line * per_line, tiles.start.max(line * per_line));
        let own = start - first..per_line.min(tiles.end - first);
        Piece { image: line / lines, line: line % lines, tiles: own, position: start - tiles.start }
    };
    (tiles.start / per_line..tiles.end.div_ceil(per_line)).map(piece).collect()
}

/// Neighbouring results of a filter.
struct Segment {
    /// Among the restored rows.
    held: Range<usize>,
    /// Of the image's first filter, where each plane of results is a row.
    row: usize,
    place: usize,
}

/// A panel's worth of tiles. Each point of theirs has a row, and those lie `pitch` apart.
struct Strip {
    down: Slide,
    across: Slide,
    pieces: Vec<Piece>,
    len: usize,
    pitch: usize,
}

impl Strip {
    /// `planes` starts with the channel's plane in the first image, and images are `image_len` apart.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn transform<T: Real, S: Simd>(&self, simd: S, planes: &[T], image_len: usize, points: &mut [T]) {
        let (lanes, len, zero) = (Lanes::<T, S>::LEN, self.across.len, Lanes::<T, S>::splat(simd, T::ZERO));
        for piece in &self.pieces {
            let mut rows: [&[T]; 4] = [&[]; 4];
            for (tap, row) in rows.iter_mut().enumerate() {
                let at = self.down.position(2 * piece.line, tap) as usize;
                if at < self.down.len {
                    *row = &planes[piece.image * image_len + at * len..][..len];
                }
            }
            for tile in piece.tiles.clone().step_by(lanes) {
                let (start, mut square) = (self.across.position(2 * tile, 0), [[zero; 4]; 4]);
                for (line, &row) in square.iter_mut().zip(&rows) {
                    let upcoming =
                        row.as_ptr().wrapping_offset(start).wrapping_add(PLANES_AHEAD * self.down.len * len);
                    prefetch(upcoming);
                    prefetch(upcoming.wrapping_add(lanes));
                    let [a, b] = pairs_at(simd, row, start);
                    let [c, d] = pairs_at(simd, row, start + 2);
                    *line = [a - c, b + c, c - b, b - d];
                }
                let position = piece.position + tile - piece.tiles.start;
                for column in 0..4 {
                    let (a, b, c, d) =
                        (square[0][column], square[1][column], square[2][column], square[3][column]);
                    let lines = [a - c, b + c, c - b, b - d];
                    for line in 0..4 {
                        lines[line]
                            .store_slice(&mut points[(4 * line + column) * self.pitch + position..][..lanes]);
                    }
                }
            }
        }
    }

    /// Where the restored rows go, if the lower ones start at `lower`.
    fn segments(&self, lower: usize, filters: usize) -> Vec<Segment> {
        let (len, mut segments) = (self.across.places, Vec::with_capacity(2 * self.pieces.len()));
        for piece in &self.pieces {
            let count = len.min(2 * piece.tiles.end) - 2 * piece.tiles.start;
            for half in 0..2.min(self.down.places - 2 * piece.line) {
                let (start, place) = (
                    half * lower + 2 * piece.position,
                    (2 * piece.line + half) * len + 2 * piece.tiles.start,
                );
                segments.push(Segment { held: start..start + count, row: piece.image * filters, place });
            }
        }
        segments
    }

    /// Writes one filter's upper rows of all tiles, and then its lower rows. Returns whether all are finite.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn restore<T: Real, S: Simd>(&self, simd: S, products: &[T], rows: &mut [T]) -> bool {
        let (lanes, zero) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
        let (mut poison, (upper, lower)) = (zero, rows.split_at_mut(rows.len() / 2));
        for position in (0..self.len).step_by(lanes) {
            let mut halves = [[zero; 2]; 4];
            for column in 0..4 {
                let mut lines = [zero; 4];
                for line in 0..4 {
                    lines[line] = Lanes::from_slice(
                        simd,
                        &products[(4 * line + column) * self.pitch + position..][..lanes],
                    );
                }
                halves[column] = [lines[0] + lines[1] + lines[2], lines[1] - lines[2] - lines[3]];
            }
            for half in 0..2 {
                let [a, b, c, d] = [halves[0][half], halves[1][half], halves[2][half], halves[3][half]];
                let (left, right, row) =
                    (a + b + c, b - c - d, if half == 0 { &mut *upper } else { &mut *lower });
                poison = poison + (left + right).first(self.len - position) * zero;
                let values = simd.interleave(left, right);
                values[0].store_slice(&mut row[2 * position..][..lanes]);
                values[1].store_slice(&mut row[2 * position + lanes..][..lanes]);
            }
        }
        !poison.reduce_sum().is_nan()
    }
}

/// The even and the odd elements of a row from `start` on, with zeros outside it.
#[inline(always)]
fn pairs_at<T: Real, S: Simd>(simd: S, row: &[T], start: isize) -> [Lanes<T, S>; 2] {
    let second = start + Lanes::<T, S>::LEN as isize;
    simd.deinterleave(Lanes::overlapping(simd, row, start), Lanes::overlapping(simd, row, second))
}

/// For each point, a matrix of filters by channels.
struct Weight<T> {
    values: Scratch<T>,
    pitch: usize,
}

/// Kept beside the weight's storage for the next call.
fn transformed_weight<T: Real>(problem: Problem, (weight, reversed): (View, bool)) -> Result<Arc<Weight<T>>> {
    let Problem { channels, filters, .. } = problem;
    let pitch = odd_pitch::<T>(channels);
    weight.derive(Form::Winograd { dtype: T::DTYPE, reversed }, || {
        let (dense, mut values) = (weight.dense::<T>()?, Scratch::new(POINTS * filters * pitch)?);
        let (all, shared, step) =
            (dense.values(), Shared::new(&mut values), threads::items_per_task(filters, 100 * channels));
        threads::for_each(filters.div_ceil(step), 100 * filters * channels, |task| {
            let mut taps = Scratch::<T>::zeroed(9 * pitch)?;
            for filter in task * step..filters.min((task + 1) * step) {
                for channel in 0..channels {
                    let index =
                        if reversed { channel * filters + filter } else { filter * channels + channel };
                    for (tap, &value) in all[9 * index..][..9].iter().enumerate() {
                        taps[if reversed { 8 - tap } else { tap } * pitch + channel] = value;
                    }
                }
                // SAFETY: each filter has its own rows.
                let rows = std::array::from_fn(|point| unsafe {
                    shared.slice((point * filters + filter) * pitch, pitch)
                });
                dispatch!(simd => transform_taps(simd, &taps, rows));
            }
            Ok(())
        })?;
        Ok(Weight { values, pitch })
    })
}

#[inline(always)]
fn transform_taps<T: Real, S: Simd>(simd: S, taps: &[T], rows: [&mut [T]; POINTS]) {
    #[inline(always)]
    fn spread<T: Real, S: Simd>([a, b, c]: [Lanes<T, S>; 3]) -> [Lanes<T, S>; 4] {
        let half: T = 0.5f32.cast();
        [a, (a + c + b) * half, (a + c - b) * half, c]
    }
    let (lanes, pitch, zero) = (Lanes::<T, S>::LEN, taps.len() / 9, Lanes::<T, S>::splat(simd, T::ZERO));
    for at in (0..pitch).step_by(lanes) {
        let mut square = [zero; 9];
        for (tap, values) in square.iter_mut().enumerate() {
            *values = Lanes::from_slice(simd, &taps[tap * pitch + at..][..lanes]);
        }
        let [a, b, c, d, e, f, g, h, i] = square;
        let lines = [spread([a, b, c]), spread([d, e, f]), spread([g, h, i])];
        for column in 0..4 {
            for (line, values) in
                spread([lines[0][column], lines[1][column], lines[2][column]]).iter().enumerate()
            {
                values.store_slice(&mut rows[4 * line + column][at..at + lanes]);
            }
        }
    }
}
