//! Batch normalization of `(batch, channels, places)`. A channel's passes follow each other while it is cached.

use crate::math::lanes;
use crate::matrix::{Matrix, MatrixMut};
use crate::number::Real;
use crate::simd::{Lanes, Simd};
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

fn gain<T: Real>(variance: T, epsilon: f64) -> f64 {
    (variance.cast::<f64>() + epsilon).sqrt().recip()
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
        [mean, (squares / count).cast()]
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

/// See [`corten_base::Primitive::BatchNorm`].
pub(crate) fn normalize(epsilon: f64, inputs: &[View], output: &mut Output) -> Result<()> {
    let &[_, channels, len] = output.shape else { unreachable!("inference gives three axes") };
    with_real!(output.dtype, T => {
        let dense = all_dense::<T>(inputs)?;
        let [x, scales, shifts, means, variances] = [0, 1, 2, 3, 4].map(|input| dense[input].values());
        let per_task = threads::items_per_task(x.len() / len, len) * len;
        threads::for_chunks(output.values::<T>(), per_task, x.len(), |start, chunk| {
            dispatch!(_simd => for (row, results) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
                let at = row % channels;
                let (mean, shift, factor) = (means[at], shifts[at], gain(variances[at], epsilon).cast::<T>() * scales[at]);
                for (result, &value) in results.iter_mut().zip(&x[row * len..]) {
                    *result = (value - mean) * factor + shift;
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
        let [x, g, scales, means, variances] = [0, 1, 2, 3, 4].map(|input| dense[input].values());
        let (results, pairs) = output.values::<T>().split_at_mut(x.len());
        let results = MatrixMut::new(results, shape[1] * shape[2]);
        threads::for_chunks(pairs, 2, 4 * x.len(), |start, pair| {
            let at = start / 2;
            // SAFETY: each task has its own channel.
            let target = unsafe { results.share_block(0..shape[0], at * shape[2]..(at + 1) * shape[2]) };
            let (arrays, gain) = ([channel(x, shape, at), channel(g, shape, at)], gain(variances[at], epsilon));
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
    for row in 0..x.rows() {
        sum += lanes::sum(simd, g.row(row));
        for (x, g) in x.row(row).chunks(lanes::SUM_BLOCK).zip(g.row(row).chunks(lanes::SUM_BLOCK)) {
            let mut products = Lanes::<T, S>::splat(simd, T::ZERO);
            for (x, g) in x.chunks(lanes).zip(g.chunks(lanes)) {
                products = products + (Lanes::<T, S>::within(simd, x) - mean) * Lanes::within(simd, g);
            }
            product += products.reduce_sum().cast::<f64>();
        }
    }
    let (centre, slope, factor): (T, T, T) =
        ((sum / count).cast(), (product / count * gain * gain).cast(), gain.cast::<T>() * scale);
    for row in 0..x.rows() {
        for ((result, &x), &g) in target.row(row).iter_mut().zip(x.row(row)).zip(g.row(row)) {
            *result = (g - centre - (x - mean) * slope) * factor;
        }
    }
    [(product * gain).cast(), sum.cast()]
}
