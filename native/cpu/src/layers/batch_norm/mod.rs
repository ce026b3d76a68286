//! Batch normalization of `(batch, channels, places)`. A channel's passes follow each other while it is cached.

mod columns;

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::view::Typed;
use crate::elementwise::{Standardizing, gain};
use crate::math::lanes;
use crate::math::number::Real;
use crate::math::totals::{is_doubtful_variance, mean_and_deviation};
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{Element, Result};

/// One channel of every example.
fn channel<'a, T: Real>(values: &'a [T], shape: &[usize], index: usize) -> Matrix<'a, T> {
    Matrix::new(values, index * shape[2], [shape[0], shape[2]], [(shape[1] * shape[2]) as isize, 1])
}

fn all_dense<'a, T: Real>(inputs: &[View<'a>]) -> Result<Vec<Typed<'a, T>>> {
    inputs.iter().map(|input| input.dense()).collect()
}

/// Computes two numbers for each channel, which go to the two outputs.
fn write_pairs<T: Real>(
    outputs: &mut [Output],
    work: usize,
    pair: impl Fn(usize) -> [T; 2] + Sync,
) -> Result<()> {
    let mut pairs = Scratch::<[T; 2]>::new(outputs[0].size())?;
    let per_task = threads::items_per_task(pairs.len(), work / pairs.len());
    threads::for_chunks(&mut pairs, per_task, work, |first, own| {
        (first..).zip(own).for_each(|(channel, slot)| *slot = pair(channel));
        Ok(())
    })?;
    for (which, output) in outputs.iter_mut().enumerate() {
        output.values().iter_mut().zip(pairs.iter()).for_each(|(value, pair)| *value = pair[which]);
    }
    Ok(())
}

/// See [`corten_base::Primitive::Moments`].
pub(crate) fn moments(input: View, outputs: &mut [Output]) -> Result<()> {
    #[inline(always)]
    fn of_channel<T: Real, S: Simd>(simd: S, x: Matrix<T>) -> [T; 2] {
        let count = (x.rows() * x.columns()) as f64;
        let [sum, _] = totals(
            simd,
            [(x, T::ZERO); 2],
            #[inline(always)]
            |x, _| [x; 2],
        );
        let mean: T = (sum / count).cast();
        let [squares, _] = totals(
            simd,
            [(x, mean); 2],
            #[inline(always)]
            |x, _| [(x - mean) * (x - mean); 2],
        );
        if is_doubtful_variance(squares / count, mean) {
            let values = (0..x.rows()).flat_map(|row| x.row(row)).copied();
            return mean_and_deviation(values, x.rows() * x.columns(), true).map(|moment| moment.cast());
        }
        [mean, (squares / count).sqrt().cast()]
    }
    with_real!(input.dtype, T => {
        let x = input.dense::<T>()?;
        let x = x.values();
        if let [means, deviations] = &mut *outputs && columns::suit(input.shape()) {
            return columns::moments(x, input.shape()[2], [means.values(), deviations.values()]);
        }
        write_pairs(outputs, 2 * x.len(), |index| dispatch!(simd => of_channel(simd, channel(x, input.shape(), index))))
    })
}

/// See [`corten_base::Primitive::BatchNorm`].
pub(crate) fn normalize(epsilon: f64, own_moments: bool, inputs: &[View], output: &mut Output) -> Result<()> {
    /// With fewer places, whole examples make one row, of at least the second length.
    const SHORTEST_ROW: usize = 16;
    const JOINED_ROW: usize = 128;
    let &[batch, channels, places] = output.shape else { unreachable!("inference gives three axes") };
    let is_short = places < SHORTEST_ROW;
    let together = if is_short { JOINED_ROW.div_ceil(channels * places).min(batch) } else { 1 };
    let (len, copies) = if is_short { (together * channels * places, places) } else { (places, 1) };
    with_real!(output.dtype, T => {
        let (x, numbers) = (inputs[0].dense::<T>()?, Standardizing::<T>::new(&inputs[1..], own_moments, epsilon, copies)?);
        let joined = (together > 1).then(|| numbers.terms().map(|terms| terms.repeat(together)));
        let (x, [half_means, factors, shifts]) = (x.values(), joined.as_ref().map_or(numbers.terms(), |all| all.each_ref().map(Vec::as_slice)));
        let per_task = threads::items_per_task(x.len() / len, len) * len;
        threads::for_chunks(output.values::<T>(), per_task, x.len(), |start, chunk| {
            dispatch!(_simd => for (row, results) in (start / len..).zip(chunk.chunks_mut(len)) {
                let pairs = results.iter_mut().zip(&x[row * len..]);
                if is_short {
                    for ((result, &value), ((half_mean, factor), shift)) in pairs.zip(half_means.iter().zip(factors).zip(shifts)) {
                        *result = (value * 0.5 - half_mean) * factor + shift;
                    }
                } else {
                    let at = row % channels;
                    let (half_mean, factor, shift) = (half_means[at], factors[at], shifts[at]);
                    for (result, &value) in pairs {
                        *result = (value * 0.5 - half_mean) * factor + shift;
                    }
                }
            });
            Ok(())
        })
    })
}

/// See [`corten_base::Primitive::BatchNormGradients`].
pub(crate) fn gradients(epsilon: f64, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let (shape, (whole, of_channels)) = (inputs[0].shape(), outputs.split_at_mut(1));
    with_real!(whole[0].dtype, T => {
        let dense = all_dense::<T>(inputs)?;
        let [x, g, scales, means, deviations] = [0, 1, 2, 3, 4].map(|input| dense[input].values());
        if let [of_scales, of_shifts] = &mut *of_channels && columns::suit(shape) {
            let results = [whole[0].values(), of_scales.values(), of_shifts.values()];
            return columns::gradients(([x, g], shape[2]), [scales, means, deviations], epsilon, results);
        }
        let results = MatrixMut::new(whole[0].values::<T>(), shape[1] * shape[2]);
        write_pairs(of_channels, 4 * x.len(), |at| {
            // SAFETY: each task has its own channel.
            let target = unsafe { results.share_block(0..shape[0], at * shape[2]..(at + 1) * shape[2]) };
            let (arrays, gain) = ([channel(x, shape, at), channel(g, shape, at)], gain(deviations[at], true, epsilon));
            dispatch!(simd => pull_channel(simd, arrays, (scales[at], means[at], gain), target))
        })
    })
}

/// Writes the input's gradient, and returns those of the scale and the shift.
#[inline(always)]
fn pull_channel<T: Real, S: Simd>(
    simd: S,
    [x, g]: [Matrix<T>; 2],
    (scale, mean, gain): (T, T, f64),
    mut target: MatrixMut<T>,
) -> [T; 2] {
    let (count, lanes) = ((x.rows() * x.columns()) as f64, Lanes::<T, S>::LEN);
    let [half, half_mean, double_gain]: [T; 3] =
        [0.5, mean.cast::<f64>() / 2.0, 2.0 * gain].map(|each| each.cast());
    let [sum, product] = totals(
        simd,
        [(x, mean), (g, T::ZERO)],
        #[inline(always)]
        |x, g| [g, (x * half - half_mean) * double_gain * g],
    );
    let (centre, slope, factor): (T, T, T) =
        ((sum / count).cast(), (product / count).cast(), gain.cast::<T>() * scale);
    for row in 0..x.rows() {
        for ((results, x), g) in
            target.row(row).chunks_mut(lanes).zip(x.row(row).chunks(lanes)).zip(g.row(row).chunks(lanes))
        {
            let (x, g) = (Lanes::<T, S>::within(simd, x), Lanes::<T, S>::within(simd, g));
            ((g - centre - (x * half - half_mean) * double_gain * slope) * factor).store_within(results);
        }
    }
    [product.cast(), sum.cast()]
}

/// Sums two terms of the vectors of two matrices, each with a padding whose terms are zero. Short rows share a sum across
/// the lanes.
#[inline(always)]
fn totals<T: Real, S: Simd>(
    simd: S,
    [(x, x_padding), (g, g_padding)]: [(Matrix<T>, T); 2],
    terms: impl Fn(Lanes<T, S>, Lanes<T, S>) -> [Lanes<T, S>; 2],
) -> [f64; 2] {
    let (lanes, mut totals) = (Lanes::<T, S>::LEN, [0.0; 2]);
    let together = lanes::SUM_BLOCK.div_ceil(x.columns() + 2 * lanes);
    for first in (0..x.rows()).step_by(together) {
        for start in (0..x.columns()).step_by(lanes::SUM_BLOCK) {
            let own = start..x.columns().min(start + lanes::SUM_BLOCK);
            let mut sums = [[Lanes::<T, S>::splat(simd, T::ZERO); 2]; 2];
            macro_rules! absorb {
                ($chain:literal, $x:expr, $g:expr) => {{
                    let ([a, b], [first, second]) = (terms($x, $g), sums[$chain]);
                    sums[$chain] = [first + a, second + b];
                }};
            }
            for row in first..x.rows().min(first + together) {
                let mut xs = x.row(row)[own.clone()].chunks_exact(2 * lanes);
                let mut gs = g.row(row)[own.clone()].chunks_exact(2 * lanes);
                for (x, g) in xs.by_ref().zip(gs.by_ref()) {
                    absorb!(0, Lanes::from_slice(simd, &x[..lanes]), Lanes::from_slice(simd, &g[..lanes]));
                    absorb!(1, Lanes::from_slice(simd, &x[lanes..]), Lanes::from_slice(simd, &g[lanes..]));
                }
                for (x, g) in xs.remainder().chunks(lanes).zip(gs.remainder().chunks(lanes)) {
                    absorb!(0, Lanes::padded(simd, x, x_padding), Lanes::padded(simd, g, g_padding));
                }
            }
            for (term, total) in totals.iter_mut().enumerate() {
                *total += (sums[0][term] + sums[1][term]).reduce_sum().cast::<f64>();
            }
        }
    }
    totals
}
