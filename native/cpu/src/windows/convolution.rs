//! Each of a convolution's three terms from the other two, as products with unfolded windows.

use super::{Sizes, Unfolding, share, winograd};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::folds::reduce;
use crate::gemm::{Epilogue, Features, Right, dot_rows, multiply_block, panel_width};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::Simd;
use crate::simd::isa::Present;
use crate::threads::{self, Shared};
use crate::{Output, View};
use corten_base::{ConvolutionOp, Layout, ReduceOp, Result, Slide, Term};
use std::ops::Range;

/// Bytes of unfolded rows that a task aims to hold, well inside the L2 cache.
const ROWS_BYTES: usize = 128 << 10;

/// Places for each product where they are its depth or its source.
const CHUNK: usize = 256;

/// Partial sums of a weight. The number is fixed, so that results do not depend on the threads.
const MOST_SLABS: usize = 16;

/// `channels` and `filters` count those of one group, and `images` every group of the batch.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub slides: &'a [Slide],
    pub sizes: Sizes,
    pub images: usize,
    pub groups: usize,
    pub channels: usize,
    pub filters: usize,
    pub isa: Present,
}

pub(crate) fn convolve(op: &ConvolutionOp, inputs: &[View], output: &mut Output) -> Result<()> {
    if inputs.iter().any(|input| input.layout.size() == 0) {
        output.bytes.fill(0);
        return Ok(());
    }
    let [input, weight, _] = op.wanted.among(output.shape, [inputs[0].shape(), inputs[1].shape()]);
    let problem = Problem {
        slides: &op.slides,
        sizes: Sizes::of(&op.slides),
        images: input[0] * op.groups,
        groups: op.groups,
        channels: weight[1],
        filters: weight[0] / op.groups,
        isa: Present::current(),
    };
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| match op.wanted {
        Term::Output => {
            let features = Features::Rows { places: problem.sizes.places };
            Epilogue::prepare((&op.epilogue, &inputs[2..]), features, |epilogue| {
                problem.output(inputs[0].dense()?.values(), inputs[1], epilogue, results)
            })
        }
        Term::Input => problem.input(inputs[0], inputs[1].dense()?.values(), results),
        Term::Weight => problem.weight(inputs[0].dense()?.values(), inputs[1].dense()?.values(), results),
    }))
}

impl Problem<'_> {
    fn depth(self) -> usize {
        self.channels * self.sizes.taps
    }

    pub fn work(self) -> usize {
        (self.images * self.sizes.places).saturating_mul(self.depth()).saturating_mul(self.filters + 8) / 6
    }

    fn chunk(self, index: usize, len: usize) -> Range<usize> {
        index * len..self.sizes.places.min((index + 1) * len)
    }

    /// How many channels are unfolded at once, where each can be treated by itself.
    fn channels_at_once<T>(self, pitch: usize) -> usize {
        (ROWS_BYTES / size_of::<T>() / pitch / self.sizes.taps).clamp(1, self.channels)
    }

    /// Unfolds channels of an image, one below the other.
    fn unfold<T: Real>(self, how: &Unfolding, planes: &[T], rows: &mut [T]) {
        #[inline(always)]
        fn each<T: Real, S: Simd>(simd: S, how: &Unfolding, planes: &[T], rows: &mut [T], plane: usize) {
            let block = rows.len() / (planes.len() / plane);
            for (plane, rows) in planes.chunks_exact(plane).zip(rows.chunks_exact_mut(block)) {
                how.unfold(simd, plane, rows);
            }
        }
        dispatch!(self.isa, simd => each(simd, how, planes, rows, self.sizes.plane));
    }

    /// `epilogue(weight × unfolded input)`.
    fn output<T: Real>(
        self,
        input: &[T],
        weight: View,
        epilogue: &Epilogue<T>,
        results: &mut [T],
    ) -> Result<()> {
        if winograd::convolve(self, input, (weight, false), epilogue, results)? {
            return Ok(());
        }
        let Problem { sizes, images, groups, channels, filters, .. } = self;
        let (weight, depth, width) = (weight.dense::<T>()?, self.depth(), panel_width::<T>(self.isa));
        let weight = Matrix::row_major(weight.values(), groups * filters, depth);
        let wanted = 8 * threads::count();
        let len = (ROWS_BYTES / size_of::<T>() / depth).min(sizes.places * images / wanted) / width * width;
        let len = len.clamp(width, sizes.places.next_multiple_of(width));
        let (chunks, pitch) = (sizes.places.div_ceil(len), odd_pitch::<T>(len));
        let slabs = wanted.div_ceil(chunks).min(images);
        // Each block of filters unfolds again, so there are only as many as keep the threads busy.
        let blocks = (2 * threads::count() / (chunks * slabs)).min(filters / 24).max(1);
        let results = MatrixMut::new(results, sizes.places);
        threads::for_each(slabs * chunks * blocks, self.work(), |task| {
            let (places, own) =
                (self.chunk(task / blocks % chunks, len), share(filters, blocks, task % blocks));
            let mut rows = Scratch::<T>::zeroed(depth.saturating_mul(pitch))?;
            let how = Unfolding::new(self.slides, places.clone(), pitch)?;
            for image in share(images, slabs, task / blocks / chunks) {
                self.unfold(
                    &how,
                    &input[image * channels * sizes.plane..][..channels * sizes.plane],
                    &mut rows,
                );
                let after = |blocks: usize| blocks * filters + own.start..blocks * filters + own.end;
                // SAFETY: each task has its own places of its own filters of its own images.
                let mut target = unsafe { results.share_block(after(image), places.clone()) };
                let (left, right) =
                    (weight.block(after(image % groups), 0..depth), Matrix::row_major(&rows, depth, pitch));
                multiply_block(
                    self.isa,
                    left,
                    Right::Panels(right),
                    &Epilogue::NONE,
                    target.block(0..own.len(), 0..places.len()),
                )?;
                // Rows are longer here than in a tile.
                epilogue.at(after(image).start, places.start).finish_in_place(target)?;
            }
            Ok(())
        })
    }

    /// `weightᵀ × output`, folded.
    fn input<T: Real>(self, weight: View, output: &[T], results: &mut [T]) -> Result<()> {
        let Problem { sizes, images, groups, channels, filters, .. } = self;
        let slides: Vec<Slide> = self.slides.iter().map(|slide| slide.reversed()).collect();
        let reversed = Problem {
            slides: &slides,
            sizes: Sizes::of(&slides),
            channels: filters,
            filters: channels,
            ..self
        };
        if winograd::convolve(reversed, output, (weight, true), &Epilogue::NONE, results)? {
            return Ok(());
        }
        let (weight, depth) = (weight.dense::<T>()?, self.depth());
        let turned = Layout::row_major(&[groups, filters, depth]).select([0, 2, 1]);
        let turned = View::of(weight.values(), &turned).dense::<T>()?;
        let weight = Matrix::row_major(turned.values(), groups * depth, filters);
        let (output, pitch) =
            (Matrix::row_major(output, images * filters, sizes.places), CHUNK.min(sizes.places));
        let blocks = channels.div_ceil(self.channels_at_once::<T>(pitch));
        let slabs = (8 * threads::count()).div_ceil(blocks).min(images);
        let results = Shared::new(results);
        threads::for_each(slabs * blocks, self.work(), |task| {
            let own = share(channels, blocks, task % blocks);
            let mut rows = Scratch::<T>::new((own.len() * sizes.taps).saturating_mul(pitch))?;
            for chunk in 0..sizes.places.div_ceil(pitch) {
                let places = self.chunk(chunk, pitch);
                let how = Unfolding::new(self.slides, places.clone(), pitch)?;
                for image in share(images, slabs, task / blocks) {
                    let (first, count) =
                        ((image % groups * channels + own.start) * sizes.taps, own.len() * sizes.taps);
                    multiply_block(
                        self.isa,
                        weight.block(first..first + count, 0..filters),
                        Right::Plain(output.block(image * filters..(image + 1) * filters, places.clone())),
                        &Epilogue::NONE,
                        MatrixMut::new(&mut rows, pitch).block(0..count, 0..places.len()),
                    )?;
                    // SAFETY: each task has its own channels of its own images.
                    let planes = unsafe {
                        results.slice((image * channels + own.start) * sizes.plane, own.len() * sizes.plane)
                    };
                    if chunk == 0 {
                        planes.fill(T::ZERO);
                    }
                    let pairs =
                        rows.chunks_exact(sizes.taps * pitch).zip(planes.chunks_exact_mut(sizes.plane));
                    dispatch!(self.isa, simd => for (rows, plane) in pairs {
                        how.fold(simd, rows, plane);
                    });
                }
            }
            Ok(())
        })
    }

    /// The transpose of `unfolded input × outputᵀ`, summed over the batch.
    fn weight<T: Real>(self, input: &[T], output: &[T], results: &mut [T]) -> Result<()> {
        let Problem { sizes, images, groups, channels, filters, .. } = self;
        let (batch, depth, len) = (images / groups, self.depth(), CHUNK.min(sizes.places));
        let (output, pitch) =
            (Matrix::row_major(output, images * filters, sizes.places), odd_pitch::<T>(len));
        let blocks = channels.div_ceil(self.channels_at_once::<T>(pitch / 2));
        let items = sizes.places.div_ceil(len) * batch;
        let slabs = MOST_SLABS.div_ceil(groups * blocks).min(items);
        let mut sums = Scratch::<T>::zeroed(slabs * results.len())?;
        let partial = MatrixMut::new(&mut sums, filters);
        threads::for_each(slabs * groups * blocks, self.work(), |task| {
            let (own, group) = (share(channels, blocks, task % blocks), task / blocks % groups);
            let (first, count) = (task / blocks * depth + own.start * sizes.taps, own.len() * sizes.taps);
            // SAFETY: each task has its own channels of its own group in its own slab.
            let mut target = unsafe { partial.share_block(first..first + count, 0..filters) };
            let (mut rows, mut dots) =
                (Scratch::<T>::new(count.saturating_mul(pitch))?, Scratch::<T>::new(count)?);
            let items = share(items, slabs, task / blocks / groups);
            for chunk in items.start / batch..items.end.div_ceil(batch) {
                let places = self.chunk(chunk, len);
                let how = Unfolding::new(self.slides, places.clone(), pitch)?;
                rows.fill(T::ZERO);
                for item in items.start.max(chunk * batch)..items.end.min((chunk + 1) * batch) {
                    let image = item % batch * groups + group;
                    let planes =
                        &input[(image * channels + own.start) * sizes.plane..][..own.len() * sizes.plane];
                    self.unfold(&how, planes, &mut rows);
                    let left = Matrix::row_major(&rows, count, pitch).block(0..count, 0..places.len());
                    let lines = output.block(image * filters..(image + 1) * filters, places.clone());
                    if filters >= 4 {
                        let (right, target) =
                            (Right::Plain(lines.transposed()), target.block(0..count, 0..filters));
                        multiply_block(self.isa, left, right, &Epilogue::ACCUMULATE, target)?;
                        continue;
                    }
                    // So few filters, as a depthwise convolution has, would leave most lanes of a tile idle.
                    for filter in 0..filters {
                        dispatch!(self.isa, simd => dot_rows(simd, lines.row(filter), left, &mut dots));
                        (0..count).for_each(|row| target.row(row)[filter] += dots[row]);
                    }
                }
            }
            Ok(())
        })?;
        let mut totals = Scratch::<T>::new(results.len())?;
        let (all, len) = (Layout::row_major(&[slabs, results.len()]), [results.len()]);
        reduce::reduce(
            ReduceOp::Sum.into(),
            &[0],
            View::of(&sums, &all),
            &mut Output::of(&mut totals, &len),
        )?;
        let turned = Layout::row_major(&[groups, depth, filters]).select([0, 2, 1]);
        crate::arrays::copy::cast(View::of(&totals, &turned), &mut Output::of(results, turned.shape()))
    }
}
