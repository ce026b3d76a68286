//! Each of a convolution's three terms from the other two, as products with unfolded windows.

mod shifted;
mod small;

use super::depthwise::{Depthwise, are_finite};
use super::winograd::{Weight, planes as winograd};
use super::{Sizes, Unfolding, abreast, pixels, share};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::folds::reduce::sum_rows;
use crate::gemm::{Epilogue, Features, Right, dot_rows, multiply_block, panel_width};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::threads::{self, Shared};
use crate::{Output, View};
use corten_base::{ConvolutionOp, Layout, Result, Slide, Span, Term};
use shifted::Shifted;
use std::ops::Range;

/// Bytes of unfolded rows that a task aims to hold, well inside the L2 cache.
const ROWS_BYTES: usize = 128 << 10;

/// Places for each product where they are its depth or its source.
const CHUNK: usize = 256;

/// Partial sums of a weight. The number is fixed, so that results do not depend on the threads.
const MOST_SLABS: usize = 16;

/// Fewer would leave most lanes of a tile idle.
const FEWEST_FILTERS: usize = 4;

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
    // Where the window leaves the last axis alone, as one of 7×1 does, that axis only makes the lines longer.
    let slides = match op.slides[..] {
        [ref outer @ .., last] if last.is_pointwise() && !outer.is_empty() => {
            &abreast::slides(outer, last.len)
        }
        _ => &op.slides,
    };
    let problem = Problem { slides, ..Problem::of(op, input[0], weight) };
    let is_small = problem.has_small_planes();
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| match op.wanted {
        Term::Output => {
            let features = Features::Rows { places: problem.sizes.places };
            let kernel = if is_small { Problem::output_abreast } else { Problem::output };
            Epilogue::prepare((&op.epilogue, &inputs[2..]), features, |epilogue| {
                kernel(problem, inputs[0].dense()?.values(), inputs[1], epilogue, results)
            })
        }
        Term::Input => {
            let kernel = if is_small { Problem::input_abreast } else { Problem::input };
            kernel(problem, inputs[0], inputs[1].dense()?.values(), results)
        }
        Term::Weight => {
            let kernel = if is_small { Problem::weight_abreast } else { Problem::weight };
            kernel(problem, inputs[0].dense()?.values(), inputs[1].dense()?.values(), results)
        }
    }))
}

impl<'a> Problem<'a> {
    pub fn of(op: &'a ConvolutionOp, batch: usize, weight: &[usize]) -> Problem<'a> {
        let (slides, groups) = (&op.slides, op.groups);
        let (images, channels, filters) = (batch * groups, weight[1], weight[0] / groups);
        Problem {
            slides,
            sizes: Sizes::of(slides),
            images,
            groups,
            channels,
            filters,
            isa: Present::current(),
        }
    }

    pub fn depth(self) -> usize {
        self.channels * self.sizes.taps
    }

    pub fn work(self) -> usize {
        (self.images * self.sizes.places).saturating_mul(self.depth()).saturating_mul(self.filters + 8) / 6
    }

    pub fn is_depthwise(self) -> bool {
        self.channels * self.filters == 1
    }

    /// Whether the input is its own unfolding.
    pub fn is_pointwise(self) -> bool {
        self.slides.iter().all(Slide::is_pointwise)
    }

    fn chunk(self, index: usize, len: usize) -> Range<usize> {
        index * len..self.sizes.places.min((index + 1) * len)
    }

    /// How many channels are unfolded at once, where each can be treated by itself.
    fn channels_at_once<T>(self, pitch: usize) -> usize {
        (ROWS_BYTES / size_of::<T>() / pitch / self.sizes.taps).clamp(1, self.channels)
    }

    /// Unfolds channels of an image, one below the other, from a column on.
    fn unfold<T: Real>(self, how: &Unfolding, planes: &[T], rows: &mut [T], column: usize) {
        let pairs =
            planes.chunks_exact(self.sizes.plane).zip(rows.chunks_exact_mut(self.sizes.taps * how.pitch));
        dispatch!(self.isa, simd => for (plane, rows) in pairs {
            how.unfold(simd, plane, &mut rows[column..]);
        });
    }

    /// `epilogue(weight × unfolded input)`.
    fn output<T: Real>(
        self,
        input: &[T],
        weight: View,
        epilogue: &Epilogue<T>,
        results: &mut [T],
    ) -> Result<()> {
        if let Some(depthwise) = Depthwise::of(self) {
            return depthwise.output(input, weight.dense()?.values(), epilogue, results);
        }
        if winograd::convolve(self, input, Weight { view: weight, is_reversed: false }, epilogue, results)? {
            return Ok(());
        }
        if let Some(shifted) = Shifted::of::<T>(self) {
            return shifted.output(input, weight.dense()?.values(), epilogue, results);
        }
        if pixels::suits_planes(self) && pixels::convolve_planes(self, input, weight, epilogue, results)? {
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
            let how = (!self.is_pointwise())
                .then(|| Unfolding::new(self.slides, places.clone(), pitch))
                .transpose()?;
            let mut rows = Scratch::<T>::zeroed(if how.is_some() { depth.saturating_mul(pitch) } else { 0 })?;
            for image in share(images, slabs, task / blocks / chunks) {
                let planes = &input[image * channels * sizes.plane..][..channels * sizes.plane];
                let right = match &how {
                    Some(how) => {
                        self.unfold(how, planes, &mut rows, 0);
                        Right::Panels(Matrix::row_major(&rows, depth, pitch))
                    }
                    None => Right::Plain(
                        Matrix::row_major(planes, depth, sizes.plane).block(0..depth, places.clone()),
                    ),
                };
                let after = |blocks: usize| blocks * filters + own.start..blocks * filters + own.end;
                // SAFETY: each task has its own places of its own filters of its own images.
                let mut target = unsafe { results.share_block(after(image), places.clone()) };
                multiply_block(
                    self.isa,
                    weight.block(after(image % groups), 0..depth),
                    right,
                    &Epilogue::NONE,
                    target.block(0..own.len(), 0..places.len()),
                )?;
                // Rows are longer here than in a tile.
                epilogue.at(after(image).start, places.start).finish_in_place(target)?;
            }
            Ok(())
        })
    }

    fn input<T: Real>(self, weight: View, output: &[T], results: &mut [T]) -> Result<()> {
        let Problem { sizes, images, channels, filters, .. } = self;
        if let Some(depthwise) = Depthwise::of(self)
            && let weight = weight.dense::<T>()?
            && are_finite(weight.values())
        {
            return depthwise.input(weight.values(), output, results);
        }
        let slides: Vec<Slide> = self.slides.iter().map(|slide| slide.reversed()).collect();
        let reversed = Problem {
            slides: &slides,
            sizes: Sizes::of(&slides),
            channels: filters,
            filters: channels,
            ..self
        };
        if winograd::convolve(
            reversed,
            output,
            Weight { view: weight, is_reversed: true },
            &Epilogue::NONE,
            results,
        )? {
            return Ok(());
        }
        if pixels::input_planes([self, reversed], weight, output, results)? {
            return Ok(());
        }
        let shifted = Shifted::of::<T>(reversed);
        let has_pixels = pixels::suits_planes(reversed)
            && images * sizes.plane > 2 * CHUNK
            && slides.iter().all(|slide| slide.stride == 1);
        // These also multiply the zeros around the output.
        if (shifted.is_some() || has_pixels)
            && let weight = weight.dense::<T>()?
            && are_finite(weight.values())
        {
            let (groups, backwards) =
                (self.groups, Span { start: sizes.taps - 1, len: sizes.taps, step: -1 });
            let spans =
                [Span::range(0, groups), Span::range(0, channels), Span::range(0, filters), backwards];
            let mirrored = Layout::row_major(&[groups, filters, channels, sizes.taps])
                .select([0, 2, 1, 3])
                .slice(&spans);
            let weight = View::of(weight.values(), &mirrored);
            if let Some(shifted) = shifted {
                return shifted.output(output, weight.dense()?.values(), &Epilogue::NONE, results);
            }
            if pixels::convolve_planes(
                reversed,
                output,
                weight.with(&mirrored.select(1..4)),
                &Epilogue::NONE,
                results,
            )? {
                return Ok(());
            }
        }
        self.with_turned(weight, images > 1 || sizes.places > 2 * CHUNK, |weight| {
            self.fold_products(weight, output, results)
        })
    }

    /// A weight that few products read is transposed by each, in the cache.
    fn with_turned<T: Real>(
        self,
        weight: View,
        is_read_often: bool,
        work: impl FnOnce(Matrix<T>) -> Result<()>,
    ) -> Result<()> {
        let (Problem { groups, filters, .. }, weight, depth) = (self, weight.dense::<T>()?, self.depth());
        if groups == 1 && !is_read_often {
            return work(Matrix::row_major(weight.values(), filters, depth).transposed());
        }
        let turned = Layout::row_major(&[groups, filters, depth]).select([0, 2, 1]);
        work(Matrix::row_major(
            View::of(weight.values(), &turned).dense::<T>()?.values(),
            groups * depth,
            filters,
        ))
    }

    /// `weightᵀ × output`, folded. The weight comes transposed.
    fn fold_products<T: Real>(self, weight: Matrix<T>, output: &[T], results: &mut [T]) -> Result<()> {
        let Problem { sizes, images, groups, channels, filters, .. } = self;
        let (output, pitch) =
            (Matrix::row_major(output, images * filters, sizes.places), CHUNK.min(sizes.places));
        let blocks = channels.div_ceil(self.channels_at_once::<T>(pitch));
        let slabs = (8 * threads::count()).div_ceil(blocks).min(images);
        if self.is_pointwise() {
            let (results, chunks) = (MatrixMut::new(results, sizes.plane), sizes.places.div_ceil(pitch));
            return threads::for_each(images * chunks * blocks, self.work(), |task| {
                let (image, own) = (task / blocks / chunks, share(channels, blocks, task % blocks));
                let (places, after) = (self.chunk(task / blocks % chunks, pitch), |count: usize| {
                    count * channels + own.start..count * channels + own.end
                });
                let right =
                    Right::Plain(output.block(image * filters..(image + 1) * filters, places.clone()));
                // SAFETY: each task has its own places of its own channels of its own image.
                let target = unsafe { results.share_block(after(image), places) };
                multiply_block(
                    self.isa,
                    weight.block(after(image % groups), 0..filters),
                    right,
                    &Epilogue::NONE,
                    target,
                )
            });
        }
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

    fn weight<T: Real>(self, input: &[T], output: &[T], results: &mut [T]) -> Result<()> {
        let Problem { groups, channels, filters, .. } = self;
        if let Some(depthwise) = Depthwise::of(self)
            && depthwise.weight(input, output, results)?
        {
            return Ok(());
        }
        if winograd::weight(self, [input, output], results)? {
            return Ok(());
        }
        if let Some(shifted) = Shifted::of::<T>(self)
            && shifted.weight(input, output, results)?
        {
            return Ok(());
        }
        // The cotangent is the side that is transposed, so it should be the smaller.
        if self.is_pointwise() && filters > channels && channels >= 4 * FEWEST_FILTERS {
            let sums =
                Problem { channels: filters, filters: channels, ..self }.turned_weight(output, input)?;
            results.copy_from_slice(&sums);
            return Ok(());
        }
        let turned = Layout::row_major(&[groups, self.depth(), filters]).select([0, 2, 1]);
        let sums = self.turned_weight(input, output)?;
        crate::arrays::copy::cast(View::of(&sums, &turned), &mut Output::of(results, turned.shape()))
    }

    /// `unfolded input × outputᵀ` for each group, summed over the batch.
    fn turned_weight<T: Real>(self, input: &[T], output: &[T]) -> Result<Scratch<T>> {
        let Problem { sizes, images, groups, channels, filters, .. } = self;
        let (batch, depth, len) = (images / groups, self.depth(), CHUNK.min(sizes.places));
        let size = groups * depth * filters;
        // Small planes lie side by side, so that each product is deep enough.
        let together = if filters >= FEWEST_FILTERS { (CHUNK / len).min(batch) } else { 1 };
        let (output, pitch) =
            (Matrix::row_major(output, images * filters, sizes.places), odd_pitch::<T>(together * len));
        let (blocks, sets) =
            (channels.div_ceil(self.channels_at_once::<T>(pitch / 2)), batch.div_ceil(together));
        let (items, is_in_place) = (sizes.places.div_ceil(len) * sets, self.is_pointwise() && together == 1);
        let slabs = MOST_SLABS.div_ceil(groups * blocks).min(items);
        let mut sums = Scratch::<T>::zeroed(slabs * size)?;
        let partial = MatrixMut::new(&mut sums, filters);
        threads::for_each(slabs * groups * blocks, self.work(), |task| {
            let (own, group) = (share(channels, blocks, task % blocks), task / blocks % groups);
            let (first, count) = (task / blocks * depth + own.start * sizes.taps, own.len() * sizes.taps);
            // SAFETY: each task has its own channels of its own group in its own slab.
            let mut target = unsafe { partial.share_block(first..first + count, 0..filters) };
            let (mut rows, mut dots) = (
                Scratch::<T>::new(if is_in_place { 0 } else { count.saturating_mul(pitch) })?,
                Scratch::<T>::new(count)?,
            );
            let width = odd_pitch::<T>(filters);
            let mut turned = Scratch::<T>::zeroed(if together > 1 { together * len * width } else { 0 })?;
            let items = share(items, slabs, task / blocks / groups);
            for chunk in items.start / sets..items.end.div_ceil(sets) {
                let places = self.chunk(chunk, len);
                let how = Unfolding::new(self.slides, places.clone(), pitch)?;
                rows.fill(T::ZERO);
                for item in items.start.max(chunk * sets)..items.end.min((chunk + 1) * sets) {
                    let examples = item % sets * together..batch.min((item % sets + 1) * together);
                    let operands = |example: usize| {
                        let image = example * groups + group;
                        let planes =
                            &input[(image * channels + own.start) * sizes.plane..][..own.len() * sizes.plane];
                        (planes, output.block(image * filters..(image + 1) * filters, places.clone()))
                    };
                    for (column, (planes, lines)) in
                        (0..).step_by(len).zip(examples.clone().map(operands)).filter(|_| !is_in_place)
                    {
                        self.unfold(&how, planes, &mut rows, column);
                        if together > 1 {
                            MatrixMut::new(&mut turned, width)
                                .block(column..column + len, 0..filters)
                                .copy_from(lines.transposed());
                        }
                    }
                    let ((planes, lines), span) = (operands(examples.start), examples.len() * places.len());
                    let left = match is_in_place {
                        true => Matrix::row_major(planes, count, sizes.plane).block(0..count, places.clone()),
                        false => Matrix::row_major(&rows, count, pitch).block(0..count, 0..span),
                    };
                    if filters >= FEWEST_FILTERS {
                        let right = if together > 1 {
                            Right::Panels(Matrix::row_major(&turned, span, width))
                        } else {
                            Right::Plain(lines.transposed())
                        };
                        multiply_block(
                            self.isa,
                            left,
                            right,
                            &Epilogue::ACCUMULATE,
                            target.block(0..count, 0..filters),
                        )?;
                        continue;
                    }
                    for filter in 0..filters {
                        dispatch!(self.isa, simd => dot_rows(simd, lines.row(filter), left, &mut dots));
                        (0..count).for_each(|row| target.row(row)[filter] += dots[row]);
                    }
                }
            }
            Ok(())
        })?;
        if slabs == 1 {
            return Ok(sums);
        }
        let mut totals = Scratch::<T>::new(size)?;
        sum_rows(&sums, &mut totals)?;
        Ok(totals)
    }
}
