//! Windows without a stride, for so few filters that unfolding would take longer than the products.
//!
//! A band of each plane is copied once, with its padding. A tap then reads one run of it for all the band's results,
//! however short its lines are. The few results between the lines are dropped.

use super::{MOST_SLABS, Problem};
use crate::arrays::matrix::{MatrixMut, odd_pitch};
use crate::folds::reduce::sum_rows;
use crate::gemm::Epilogue;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::threads::{self, share};
use crate::windows::depthwise::are_finite;
use crate::windows::{Sizes, Unfolding};
use corten_base::{Dims, Result, Slide};
use std::ops::Range;

/// With more, the tiles of a product gain more than unfolding costs.
const MOST_FILTERS: usize = 32;

/// A result is one chain of so many terms at most.
const MOST_DEPTH: usize = 2048;

/// Of a band's input and results, well inside the L2 cache.
const BAND_BYTES: usize = 192 << 10;

/// Places of a weight's gradient that repay its sums across the lanes, and leave its cotangents in the L1 cache.
const DOT_LEN: usize = 1024;

/// Runs are whole pairs of the widest vectors.
const UNIT: usize = 32;

/// The sums in registers are for so many filters, and for as many vectors or taps as fit.
const FILTERS: usize = 4;

pub(super) struct Shifted<'a> {
    problem: Problem<'a>,
    /// The padded lengths of all axes but the first, and their product.
    spans: Dims,
    slice: usize,
}

/// The places of a band that stays in the cache.
fn fitting(problem: Problem) -> usize {
    BAND_BYTES / 4 / (problem.channels + problem.filters)
}

/// An axis that is only copied, from its `before` on.
fn plain(len: usize, places: usize, before: isize) -> Slide {
    Slide { len, places, before, ..Slide::UNIT }
}

impl<'a> Shifted<'a> {
    /// None for other convolutions, and where padding would be a large part of the work. Float64 is left out for the
    /// library's size.
    pub fn of<T: Real>(problem: Problem<'a>) -> Option<Shifted<'a>> {
        let (first, inner) = problem.slides.split_first()?;
        let applies = T::IS_SINGLE
            && problem.filters <= MOST_FILTERS
            && problem.sizes.taps > 1
            && problem.depth() <= MOST_DEPTH
            && problem.sizes.places >= UNIT
            && problem.slides.iter().all(|slide| slide.stride == 1 && slide.reach() <= 2 * slide.places);
        applies.then_some(())?;
        // The padding behind a line also serves before the next.
        let span = |slide: &Slide| {
            slide.places + slide.reach()
                - slide.before.min(slide.after()).clamp(0, slide.reach() as isize) as usize
        };
        let spans: Dims = inner.iter().map(span).collect();
        let slice = spans.iter().try_fold(1, |size: usize, &span| size.checked_mul(span))?;
        // Only the first axis is cut, so long slices would make a few huge bands.
        let least_band = slice.saturating_mul(first.reach().max(1));
        (least_band <= 8 * fitting(problem) && 2 * slice <= 3 * (problem.sizes.places / first.places))
            .then_some(Shifted { problem, spans, slice })
    }

    /// Where a position along each axis lies in a padded band.
    fn offset(&self, positions: impl Iterator<Item = usize>) -> usize {
        positions
            .zip([0].iter().chain(&self.spans))
            .fold(0, |offset, (position, span)| offset * span + position)
    }

    /// From the first result of a band of so many slices to its last, in whole units.
    fn run(&self, count: usize) -> usize {
        let lasts = self.problem.slides[1..].iter().map(|slide| slide.places - 1);
        (self.offset([count - 1].into_iter().chain(lasts)) + 1).next_multiple_of(UNIT)
    }

    /// What one channel of such a band takes.
    fn held(&self, count: usize) -> usize {
        let slides = self.problem.slides;
        (self.offset(slides.iter().map(Slide::reach)) + self.run(count))
            .max((count + slides[0].reach()) * self.slice)
            .next_multiple_of(UNIT)
    }

    /// Where each tap of each channel starts to read.
    fn starts(&self, pitch: usize) -> Vec<usize> {
        let (slides, mut taps) = (self.problem.slides, vec![0]);
        for (slide, span) in slides.iter().zip([0].iter().chain(&self.spans)) {
            taps = taps
                .iter()
                .flat_map(|start| (0..slide.size).map(move |tap| start * span + tap * slide.dilation))
                .collect();
        }
        (0..self.problem.channels)
            .flat_map(|channel| taps.iter().map(move |tap| channel * pitch + tap))
            .collect()
    }

    /// How many bands there are, if each should have about so many places.
    fn bands(&self, places: usize) -> usize {
        let (slides, fitting) = (self.problem.slides, fitting(self.problem));
        slides[0].places.div_ceil((places.min(fitting) / self.slice).max(slides[0].reach()).max(1))
    }

    fn copying(
        &self,
        first: Slide,
        inner: impl Fn(&Slide, usize) -> Slide,
        pitch: usize,
    ) -> Result<Unfolding> {
        let inner = self.problem.slides[1..].iter().zip(&self.spans).map(|(slide, &span)| inner(slide, span));
        let slides = Vec::from_iter([first].into_iter().chain(inner));
        Unfolding::new(&slides, 0..Sizes::of(&slides).places, pitch)
    }

    fn padding(&self, band: &Range<usize>, pitch: usize) -> Result<Unfolding> {
        let slide = &self.problem.slides[0];
        let first = plain(slide.len, band.len() + slide.reach(), slide.before - band.start as isize);
        self.copying(first, |slide, span| plain(slide.len, span, slide.before), pitch)
    }

    /// Copies planes of a size to their rows, from a column on.
    fn copy<T: Real>(&self, how: &Unfolding, (planes, plane): (&[T], usize), rows: &mut [T], column: usize) {
        let sizes = Sizes { plane, taps: 1, ..self.problem.sizes };
        Problem { sizes, ..self.problem }.unfold(how, planes, rows, column)
    }

    pub fn output<T: Real>(
        &self,
        input: &[T],
        weight: &[T],
        epilogue: &Epilogue<T>,
        results: &mut [T],
    ) -> Result<()> {
        let (Problem { slides, sizes, images, groups, channels, filters, isa }, wanted) =
            (self.problem, 4 * threads::count());
        let bands = self.bands((sizes.places * images / wanted).max(DOT_LEN / 4));
        let (most, slabs) = (slides[0].places.div_ceil(bands), (2 * wanted).div_ceil(bands).min(images));
        let (pitch, width) =
            (odd_pitch::<T>(self.held(most)), odd_pitch::<T>(self.run(most).max(most * self.slice)));
        let (starts, results) = (self.starts(pitch), MatrixMut::new(results, sizes.places));
        threads::for_each(slabs * bands, self.problem.work(), |task| {
            let (band, line) =
                (share(slides[0].places, bands, task % bands), sizes.places / slides[0].places);
            let dropping = self.copying(
                plain(band.len(), band.len(), 0),
                |slide, span| plain(span, slide.places, 0),
                0,
            )?;
            let (padding, run) = (self.padding(&band, pitch)?, self.run(band.len()));
            let (mut held, mut sums) =
                (Scratch::<T>::zeroed(channels * pitch)?, Scratch::<T>::new(filters * width)?);
            for image in share(images, slabs, task / bands) {
                self.copy(
                    &padding,
                    (&input[image * channels * sizes.plane..][..channels * sizes.plane], sizes.plane),
                    &mut held,
                    0,
                );
                let own = &weight[image % groups * filters * starts.len()..][..filters * starts.len()];
                // SAFETY: each task has its own band of its own images.
                let mut target = unsafe {
                    results.share_block(
                        image * filters..(image + 1) * filters,
                        band.start * line..band.end * line,
                    )
                };
                if const { T::IS_SINGLE } {
                    dispatch!(isa, simd => weigh(simd, (&held, &starts), own, MatrixMut::new(&mut sums, width).block(0..filters, 0..run)));
                    dispatch!(isa, simd => for (filter, sums) in sums.chunks_exact(width).enumerate() {
                        dropping.unfold(simd, sums, target.row(filter));
                    });
                }
                epilogue.at(image * filters, band.start * line).finish_in_place(target)?;
            }
            Ok(())
        })
    }

    /// Returns whether the results are finite. Otherwise a zero between the lines may have met an infinity.
    pub fn weight<T: Real>(&self, input: &[T], output: &[T], results: &mut [T]) -> Result<bool> {
        let Problem { slides, sizes, images, groups, channels, filters, isa } = self.problem;
        let (bands, batch) = (self.bands(DOT_LEN), images / groups);
        let most = slides[0].places.div_ceil(bands);
        // Small images follow each other in a row.
        let (apart, together) = (self.held(most), (DOT_LEN / self.run(most)).clamp(1, batch));
        let (pitch, sets) = (odd_pitch::<T>(together * apart), batch.div_ceil(together));
        let (starts, slabs) = (self.starts(pitch), MOST_SLABS.div_ceil(groups).min(bands * sets));
        let mut partial = Scratch::<T>::zeroed(slabs * results.len())?;
        threads::for_chunks(&mut partial, filters * starts.len(), self.problem.work(), |start, sums| {
            let (task, mut rows) = (start / sums.len(), Scratch::<T>::new((channels + filters) * pitch)?);
            let (items, (held, spread)) =
                (share(bands * sets, slabs, task / groups), rows.split_at_mut(channels * pitch));
            for number in items.start / sets..items.end.div_ceil(sets) {
                let band = share(slides[0].places, bands, number);
                let first = plain(slides[0].places, band.len(), -(band.start as isize));
                let (padding, spreading) = (
                    self.padding(&band, pitch)?,
                    self.copying(first, |slide, span| plain(slide.places, span, 0), pitch)?,
                );
                held.fill(T::ZERO);
                spread.fill(T::ZERO);
                for item in items.start.max(number * sets)..items.end.min((number + 1) * sets) {
                    let examples = item % sets * together..batch.min((item % sets + 1) * together);
                    for (column, example) in (0..).step_by(apart).zip(examples.clone()) {
                        let image = example * groups + task % groups;
                        self.copy(
                            &padding,
                            (&input[image * channels * sizes.plane..][..channels * sizes.plane], sizes.plane),
                            held,
                            column,
                        );
                        self.copy(
                            &spreading,
                            (
                                &output[image * filters * sizes.places..][..filters * sizes.places],
                                sizes.places,
                            ),
                            spread,
                            column,
                        );
                    }
                    let pieces = Pieces { count: examples.len(), apart, len: self.run(band.len()) };
                    if const { T::IS_SINGLE } {
                        dispatch!(isa, simd => correlate(simd, (held, &starts), (spread, pitch), pieces, sums));
                    }
                }
            }
            Ok(())
        })?;
        sum_rows(&partial, results).map(|()| are_finite(results))
    }
}

/// For each filter, the sum of the runs at some starts, each times its weight. Runs are whole units.
#[inline(always)]
fn weigh<T: Real, S: Simd>(
    simd: S,
    (values, starts): (&[T], &[usize]),
    weights: &[T],
    mut sums: MatrixMut<T>,
) {
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn tile<T: Real, S: Simd, const VECTORS: usize>(
        simd: S,
        (values, starts): (&[T], &[usize]),
        weights: &[T],
        (sums, column): (&mut MatrixMut<T>, usize),
    ) -> usize {
        let (lanes, zero, filters) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO), sums.rows());
        for first in (0..filters).step_by(FILTERS) {
            let (mut totals, mut rows) = ([[zero; VECTORS]; FILTERS], [weights; FILTERS]);
            for row in 0..FILTERS {
                rows[row] = &weights[(first + row).min(filters - 1) * starts.len()..][..starts.len()];
            }
            for step in 0..starts.len() {
                let mut own = [zero; VECTORS];
                for vector in 0..VECTORS {
                    // SAFETY: `weigh` asserts that the values hold a run from every start, and the tile lies within a run.
                    own[vector] = unsafe {
                        Lanes::read(simd, values.as_ptr().add(starts[step] + column + vector * lanes))
                    };
                }
                for row in 0..FILTERS {
                    let factor = Lanes::<T, S>::splat(simd, rows[row][step]);
                    for vector in 0..VECTORS {
                        totals[row][vector] = own[vector].mul_add(factor, totals[row][vector]);
                    }
                }
            }
            for row in 0..FILTERS {
                let target = &mut sums.row((first + row).min(filters - 1))[column..][..VECTORS * lanes];
                for vector in 0..VECTORS {
                    totals[row][vector].store_slice(&mut target[vector * lanes..][..lanes]);
                }
            }
        }
        VECTORS * lanes
    }
    let (len, lanes, mut column) = (sums.columns(), Lanes::<T, S>::LEN, 0);
    assert!(len.is_multiple_of(UNIT) && starts.iter().all(|start| start + len <= values.len()));
    while column < len {
        let (values, target) = ((values, starts), (&mut sums, column));
        column += match (len - column) / lanes {
            6.. if const { S::HAS_32_REGISTERS } => tile::<T, S, 6>(simd, values, weights, target),
            // Three would need all of sixteen registers, and the compiler would keep a sum in memory.
            _ => tile::<T, S, 2>(simd, values, weights, target),
        };
    }
}

/// The same stretch of some images, in whole units.
#[derive(Clone, Copy)]
struct Pieces {
    count: usize,
    apart: usize,
    len: usize,
}

/// To the sum of each filter and start, adds the dot product of the filter's row with the values from that start on.
#[inline(always)]
fn correlate<T: Real, S: Simd>(
    simd: S,
    values: (&[T], &[usize]),
    rows: (&[T], usize),
    pieces: Pieces,
    sums: &mut [T],
) {
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn in_tiles<T: Real, S: Simd, const TAPS: usize>(
        simd: S,
        (values, starts): (&[T], &[usize]),
        (rows, pitch): (&[T], usize),
        Pieces { count, apart, len }: Pieces,
        sums: &mut [T],
    ) {
        let (lanes, zero, filters) =
            (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO), rows.len() / pitch);
        let reach = (count - 1) * apart + len;
        assert!(len.is_multiple_of(UNIT));
        for (first, step) in (0..filters)
            .step_by(FILTERS)
            .flat_map(|first| (0..starts.len()).step_by(TAPS).map(move |step| (first, step)))
        {
            let (mut totals, mut lines, mut runs) =
                ([[zero; TAPS]; FILTERS], [rows.as_ptr(); FILTERS], [values.as_ptr(); TAPS]);
            for row in 0..FILTERS {
                lines[row] = rows[(first + row).min(filters - 1) * pitch..][..reach].as_ptr();
            }
            for tap in 0..TAPS {
                runs[tap] = values[starts[(step + tap).min(starts.len() - 1)]..][..reach].as_ptr();
            }
            for piece in 0..count {
                for at in (0..len / lanes).map(|vector| piece * apart + vector * lanes) {
                    let mut cotangents = [zero; FILTERS];
                    // SAFETY: each line and each run was sliced to the reach of the pieces.
                    unsafe {
                        for row in 0..FILTERS {
                            cotangents[row] = Lanes::read(simd, lines[row].add(at));
                        }
                        for tap in 0..TAPS {
                            let own = Lanes::<T, S>::read(simd, runs[tap].add(at));
                            for row in 0..FILTERS {
                                totals[row][tap] = own.mul_add(cotangents[row], totals[row][tap]);
                            }
                        }
                    }
                }
            }
            let mut dots = [[T::ZERO; TAPS]; FILTERS];
            for row in 0..FILTERS {
                for tap in 0..TAPS {
                    dots[row][tap] = totals[row][tap].reduce_sum();
                }
            }
            for (sums, dots) in sums.chunks_exact_mut(starts.len()).skip(first).zip(&dots) {
                sums[step..].iter_mut().zip(dots).for_each(|(sum, &dot)| *sum += dot);
            }
        }
    }
    if const { S::HAS_32_REGISTERS } {
        in_tiles::<T, S, 6>(simd, values, rows, pieces, sums)
    } else {
        in_tiles::<T, S, 2>(simd, values, rows, pieces, sums)
    }
}
