//! Planes of a few places, whose examples go side by side as one image.

use super::{CHUNK, Problem};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::{Epilogue, Right, dot_product, multiply_block};
use crate::math::number::Real;
use crate::math::rows::add_rows;
use crate::memory::Scratch;
use crate::simd::Simd;
use crate::windows::{Run, Sizes, Unfolding, abreast};
use crate::{View, threads};
use corten_base::{Element, Result, Term};

/// From one term of a problem to another.
type Kernel<'a, T> = &'a (dyn Fn(Problem, &[T], &mut [T]) -> Result<()> + Sync);

impl Problem<'_> {
    /// Larger planes fill their vectors well enough, the sooner where lines are long or nothing is unfolded.
    pub(super) fn has_small_planes(self) -> bool {
        let (Sizes { plane, places, taps }, last) = (self.sizes, self.slides[self.slides.len() - 1]);
        let (most, fewest_examples) = match (self.is_depthwise(), taps, last.places) {
            (true, ..) => (16, if last.stride == 1 { 4 } else { 8 }),
            (_, 1, _) => (15, 4),
            (.., ..=4) => (512, 8),
            (.., ..16) => (63, 4),
            _ => (40, 4),
        };
        self.images >= fewest_examples * self.groups
            && places <= most
            && (plane <= 1024 || last.places == 1 && plane <= places.saturating_mul(taps))
    }

    fn as_one_image<R>(self, examples: usize, work: impl FnOnce(Problem) -> R) -> R {
        let slides = &abreast::slides(self.slides, examples);
        work(Problem { slides, sizes: Sizes::of(slides), images: self.groups, ..self })
    }

    fn abreast<T: Real>(self, source: &[T], results: &mut [T], kernel: Kernel<T>) -> Result<()> {
        let sizes = [self.images / self.groups, CHUNK.div_ceil(self.sizes.places).next_multiple_of(16)];
        abreast::run(sizes, self.work(), &[source], results, &|count, inputs, results| {
            self.as_one_image(count, |own| kernel(own, inputs[0], results))
        })
    }

    pub(super) fn output_abreast<T: Real>(
        self,
        input: &[T],
        weight: View,
        epilogue: &Epilogue<T>,
        results: &mut [T],
    ) -> Result<()> {
        let weight = weight.dense::<T>()?;
        self.abreast(input, results, &|own, input, results| match own.is_depthwise() {
            true => own.by_taps(Term::Output, [input, weight.values()], results),
            false => own.output(input, weight.view(), &Epilogue::NONE, results),
        })?;
        let (places, work) = (self.sizes.places, if epilogue.is_empty() { 0 } else { results.len() });
        let per_task = threads::items_per_task(results.len() / places, places + 16) * places;
        threads::for_chunks(results, per_task, work, |start, own| {
            epilogue.at(start / places, 0).finish_in_place(MatrixMut::new(own, places))
        })
    }

    pub(super) fn input_abreast<T: Real>(self, weight: View, output: &[T], results: &mut [T]) -> Result<()> {
        if self.is_depthwise() {
            let weight = weight.dense::<T>()?;
            return self.abreast(output, results, &|own, output, results| {
                own.by_taps(Term::Input, [weight.values(), output], results)
            });
        }
        self.with_turned(weight, self.images * self.sizes.places > 2 * CHUNK, |weight| {
            self.abreast(output, results, &|own, output, results| own.fold_products(weight, output, results))
        })
    }

    pub(super) fn weight_abreast<T: Real>(self, input: &[T], output: &[T], results: &mut [T]) -> Result<()> {
        let (batch, together) =
            (self.images / self.groups, CHUNK.div_ceil(self.sizes.taps).next_multiple_of(16));
        let (input, output) = (abreast::side_by_side(input, batch)?, abreast::side_by_side(output, batch)?);
        self.as_one_image(batch, |own| match own.channels >= 4 * together {
            _ if own.is_depthwise() => own.by_taps(Term::Weight, [&input, &output], results),
            true => own.weight_by_channels(together, [&input, &output], results),
            false => own.weight(&input, &output, results),
        })
    }

    /// A depthwise term from the other two. Each run of the unfolding meets one tap, so nothing is copied or padded.
    fn by_taps<T: Real>(self, wanted: Term, [first, second]: [&[T]; 2], results: &mut [T]) -> Result<()> {
        let Problem { sizes: Sizes { plane, places, taps }, groups, .. } = self;
        let runs = Unfolding::new(self.slides, 0..places, places)?.runs;
        let runs = Vec::from_iter(runs.iter().map(|run| (run.unfolded / places, run.unfolded % places, run)));
        let (len, work) =
            (results.len() / groups, runs.iter().map(|(.., run)| run.len + 32).sum::<usize>() + plane);
        threads::for_chunks(
            results,
            threads::items_per_task(groups, work) * len,
            groups * work,
            |start, chunk| {
                chunk.fill(T::ZERO);
                dispatch!(self.isa, simd => for (group, results) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
                    for &(tap, place, &Run { source, len, .. }) in &runs {
                        let (x, w, y) = (group * plane + source, group * taps + tap, group * places + place);
                        match wanted {
                            Term::Output => add_rows(simd, &[second[w]], (&first[x..], 0), &mut results[place..][..len]),
                            Term::Input => add_rows(simd, &[first[w]], (&second[y..], 0), &mut results[source..][..len]),
                            Term::Weight => results[tap] += long_dot(simd, &first[x..][..len], &second[y..][..len]),
                        }
                    }
                });
                Ok(())
            },
        )
    }

    /// For a weight that is larger than the image: each task writes the gradient of so many channels where it belongs.
    fn weight_by_channels<T: Real>(
        self,
        together: usize,
        [input, output]: [&[T]; 2],
        results: &mut [T],
    ) -> Result<()> {
        let Problem { sizes, groups, channels, filters, .. } = self;
        let (output, results) = (
            Matrix::row_major(output, groups * filters, sizes.places),
            MatrixMut::new(results, self.depth()),
        );
        let (blocks, pitch) = (channels.div_ceil(together), odd_pitch::<T>(CHUNK.min(sizes.places)));
        let unfolding = |chunk| Unfolding::new(self.slides, self.chunk(chunk, CHUNK), pitch);
        let unfoldings = (0..sizes.places.div_ceil(CHUNK)).map(unfolding).collect::<Result<Vec<_>>>()?;
        threads::for_each(groups * blocks, self.work(), |task| {
            let (group, first) = (task / blocks, task % blocks * together);
            let (own_filters, count) =
                (group * filters..(group + 1) * filters, together.min(channels - first));
            let (planes, depth) = (
                &input[(group * channels + first) * sizes.plane..][..count * sizes.plane],
                count * sizes.taps,
            );
            // SAFETY: each task has its own channels of its own group.
            let mut target = unsafe {
                results.share_block(own_filters.clone(), first * sizes.taps..first * sizes.taps + depth)
            };
            unfoldings.iter().enumerate().try_for_each(|(chunk, how)| {
                let (places, mut rows) =
                    (self.chunk(chunk, CHUNK), Scratch::<T>::zeroed(depth.saturating_mul(pitch))?);
                self.unfold(how, planes, &mut rows, 0);
                multiply_block(
                    self.isa,
                    output.block(own_filters.clone(), places.clone()),
                    Right::Plain(
                        Matrix::row_major(&rows, depth, pitch).block(0..depth, 0..places.len()).transposed(),
                    ),
                    &if chunk == 0 { Epilogue::NONE } else { Epilogue::ACCUMULATE },
                    target.block(0..filters, 0..depth),
                )
            })
        })
    }
}

/// A run is as long as the batch, so its parts are added in float64.
#[inline(always)]
fn long_dot<T: Real, S: Simd>(simd: S, first: &[T], second: &[T]) -> T {
    const SEGMENT: usize = 1024;
    let mut total = 0.0;
    for (first, second) in first.chunks(SEGMENT).zip(second.chunks(SEGMENT)) {
        total += dot_product(simd, first, second).cast::<f64>();
    }
    total.cast()
}
