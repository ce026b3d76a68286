//! Batch normalization of `(batch, channels, places)`. A channel's passes follow each other while it is cached.

use crate::math::lanes;
use crate::matrix::{Matrix, MatrixMut};
use crate::number::Real;
use crate::simd::{Lanes, Simd};
use crate::totals::{is_doubtful_variance, mean_and_deviation};
use crate::view::Typed;
use crate::{Output, View, threads};
use corten_base::{Element, Result};

/// One channel of every example.
fn channel<'a, T: Real>(values: &'a [T], shape: &[usize], index: usize) -> Matrix<'a, T> {
    Matrix::new(values, index * shape[2], [shape[0], shape[2]], [(shape[1] * shape[2]) as isize, 1])
}

fn all_dense<'a, T: Real>(inputs: &[View<'a>]) -> Result<Vec<Typed<'a, T>>> {
    inputs.iter().map(|input| input.dense()).collect()
}

/// The spread is a standard deviation if it is the batch's own, whose variance might not fit.
fn gain<T: Real>(spread: T, own_moments: bool, epsilon: f64) -> f64 {
    match (spread.cast::<f64>(), own_moments) {
        (variance, false) => (variance + epsilon).sqrt().recip(),
        (deviation @ 1e-150..1e150, true) => (deviation * deviation + epsilon).sqrt().recip(),
        (deviation, true) => deviation.hypot(epsilon.sqrt()).recip(),
    }
}

/// See [`corten_base::Primitive::Moments`].
pub(crate) fn moments(input: View, output: &mut Output) -> Result<()> {
    #[inline(always)]
    fn of_channel<T: Real, S: Simd>(simd: S, x: Matrix<T>) -> [T; 2] {
        let (count, mut sum, mut squares) = ((x.rows() * x.columns()) as f64, 0.0, 0.0);
        for row in 0..x.rows() {
            sum += lanes::sum(simd, x.row(row));
        }
        let mean: T = (sum / count).cast();
        for row in 0..x.rows() {
            squares += lanes::sum_of(
                simd,
                x.row(row),
                mean,
                #[inline(always)]
                |x| (x - mean) * (x - mean),
            );
        }
        if is_doubtful_variance(squares / count, mean) {
            let values = (0..x.rows()).flat_map(|row| x.row(row)).copied();
            return mean_and_deviation(values, x.rows() * x.columns(), true).map(|moment| moment.cast());
        }
        [mean, (squares / count).sqrt().cast()]
    }
    with_real!(output.dtype, T => {
        let x = input.dense::<T>()?;
        let x = x.values();
        threads::for_chunks(output.values::<[T; 2]>(), 1, 2 * x.len(), |index, results| {
            results[0] = dispatch!(simd => of_channel(simd, channel(x, input.shape(), index)));
            Ok(())
        })
    })
}

/// See [`corten_base::Primitive::BatchNorm`]. It subtracts halves, which cannot overflow.
pub(crate) fn normalize(epsilon: f64, own_moments: bool, inputs: &[View], output: &mut Output) -> Result<()> {
    let &[_, channels, len] = output.shape else { unreachable!("inference gives three axes") };
    with_real!(output.dtype, T => {
        let dense = all_dense::<T>(inputs)?;
        let [x, scales, shifts, means, spreads] = [0, 1, 2, 3, 4].map(|input| dense[input].values());
        let per_task = threads::items_per_task(x.len() / len, len) * len;
        threads::for_chunks(output.values::<T>(), per_task, x.len(), |start, chunk| {
            dispatch!(_simd => for (row, results) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
                let at = row % channels;
                let (half_mean, shift) = (means[at] * 0.5, shifts[at]);
                let factor = (2.0 * gain(spreads[at], own_moments, epsilon)).cast::<T>() * scales[at];
                for (result, &value) in results.iter_mut().zip(&x[row * len..]) {
                    *result = (value * 0.5 - half_mean) * factor + shift;
                }
            });
            Ok(())
        })
    })
}

/// See [`corten_base::Primitive::BatchNormGradients`].
pub(crate) fn gradients(epsilon: f64, inputs: &[View], output: &mut Output) -> Result<()> {
    let shape = inputs[0].shape();
    with_real!(output.dtype, T => {
        let dense = all_dense::<T>(inputs)?;
        let [x, g, scales, means, deviations] = [0, 1, 2, 3, 4].map(|input| dense[input].values());
        let (results, pairs) = output.values::<T>().split_at_mut(x.len());
        let results = MatrixMut::new(results, shape[1] * shape[2]);
        threads::for_chunks(pairs, 2, 4 * x.len(), |start, pair| {
            let at = start / 2;
            // SAFETY: each task has its own channel.
            let target = unsafe { results.share_block(0..shape[0], at * shape[2]..(at + 1) * shape[2]) };
            let (arrays, gain) = ([channel(x, shape, at), channel(g, shape, at)], gain(deviations[at], true, epsilon));
            pair.copy_from_slice(&dispatch!(simd => pull_channel(simd, arrays, (scales[at], means[at], gain), target)));
            Ok(())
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
    let (count, lanes, mut sum, mut product) =
        ((x.rows() * x.columns()) as f64, Lanes::<T, S>::LEN, 0.0, 0.0);
    let [half, half_mean, double_gain]: [T; 3] =
        [0.5, mean.cast::<f64>() / 2.0, 2.0 * gain].map(|each| each.cast());
    for row in 0..x.rows() {
        sum += lanes::sum(simd, g.row(row));
        for (x, g) in x.row(row).chunks(lanes::SUM_BLOCK).zip(g.row(row).chunks(lanes::SUM_BLOCK)) {
            let mut products = Lanes::<T, S>::splat(simd, T::ZERO);
            for (x, g) in x.chunks(lanes).zip(g.chunks(lanes)) {
                let normal = (Lanes::<T, S>::padded(simd, x, mean) * half - half_mean) * double_gain;
                products = products + normal * Lanes::within(simd, g);
            }
            product += products.reduce_sum().cast::<f64>();
        }
    }
    let (centre, slope, factor): (T, T, T) =
        ((sum / count).cast(), (product / count).cast(), gain.cast::<T>() * scale);
    for row in 0..x.rows() {
        for ((result, &x), &g) in target.row(row).iter_mut().zip(x.row(row)).zip(g.row(row)) {
            *result = (g - centre - (x * half - half_mean) * double_gain * slope) * factor;
        }
    }
    [product.cast(), sum.cast()]
}
