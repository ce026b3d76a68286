//! The gradient of a running product.
//!
//! A factor's cotangent is the product of those before it, times a sum over those after it that Horner's rule gives.
//! Nothing is divided, so zeros are safe.

use crate::math::totals::{Inexact, Product, power_of_two};
use crate::memory::{Scratch, check_room};
use crate::{Output, View, threads};
use corten_base::Result;

pub(crate) fn product_gradient(factors: View, cotangents: View, output: &mut Output) -> Result<()> {
    let (len, size) = (factors.width(), output.size());
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        let (factors, cotangents) = (factors.dense::<T>()?, cotangents.dense::<T>()?);
        threads::for_chunks(results, threads::items_per_task(size / len, 16 * len) * len, 16 * size, |start, chunk| {
            let mut before = Scratch::new(len)?;
            for (start, results) in (start..).step_by(len).zip(chunk.chunks_exact_mut(len)) {
                let (factors, cotangents) = (&factors.values()[start..][..len], &cotangents.values()[start..][..len]);
                if !quickly(factors, cotangents, &mut before, results) {
                    carefully(factors, cotangents, results)?;
                }
            }
            Ok(())
        })
    }))
}

/// Returns whether the results hold. An underflow on one side shows only where the other side is large.
fn quickly<T: Inexact<Wide = f64>>(
    factors: &[T],
    cotangents: &[T],
    before: &mut [f64],
    results: &mut [T],
) -> bool {
    const LARGE: f64 = power_of_two(64);
    let (mut product, mut later, mut are_trusted) = (1.0, 0.0, true);
    for (slot, factor) in before.iter_mut().zip(factors) {
        (*slot, product) = (product, product * factor.widen());
    }
    for at in (0..results.len()).rev() {
        let sum = cotangents[at].widen() + later;
        (results[at], later) = (T::narrow(before[at] * sum), factors[at].widen() * sum);
        are_trusted &= (before[at].abs() < LARGE) & (sum.abs() < LARGE);
    }
    are_trusted
}

fn carefully<T: Inexact<Wide = f64>>(factors: &[T], cotangents: &[T], results: &mut [T]) -> Result<()> {
    check_room(factors.len() as u128 * size_of::<Product<f64>>() as u128)?;
    let (mut product, mut later) = (Product::new(), Product::new().with(0.0));
    let mut before = Vec::with_capacity(factors.len());
    for factor in factors {
        before.push(product);
        product = product.with(factor.widen());
    }
    for at in (0..results.len()).rev() {
        let sum = later.plus(cotangents[at].widen());
        (results[at], later) = (T::narrow(before[at].times(sum).value()), sum.with(factors[at].widen()));
    }
    Ok(())
}
