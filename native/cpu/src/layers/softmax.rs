use crate::arrays::rows::map_rows;
use crate::math::lanes;
use crate::math::number::Real;
use crate::simd::isa::prefetch;
use crate::simd::{BUNDLE, Lanes, Simd};
use crate::{Output, View};
use corten_base::{Element, Result};

pub(crate) fn softmax(log: bool, input: View, output: &mut Output) -> Result<()> {
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        map_rows(input, results, (input.width(), 5), || {
            Ok(|row: &[T], results: &mut [T]| dispatch!(simd => softmax_row(simd, log, row, results)))
        })
    }))
}

#[inline(always)]
fn softmax_row<T: Real, S: Simd>(simd: S, log: bool, row: &[T], results: &mut [T]) {
    let max = lanes::max(simd, row);
    let total = exponentiate::<T, S, true>(simd, row, max, results);
    if log {
        let log_total: T = total.ln().cast();
        for (result, &value) in results.iter_mut().zip(row) {
            *result = value - max - log_total;
        }
    } else {
        let scale: T = total.recip().cast();
        for result in results {
            *result *= scale;
        }
    }
}

/// Writes `exp(x - max)` and returns the sum, which is NaN if any value is. `PREFETCH` uses the time to fetch
/// what follows both slices.
#[inline(always)]
pub(crate) fn exponentiate<T: Real, S: Simd, const PREFETCH: bool>(
    simd: S,
    row: &[T],
    max: T,
    results: &mut [T],
) -> f64 {
    let (len, step, mut total) = (row.len(), BUNDLE * Lanes::<T, S>::LEN, 0.0);
    for (values, results) in row.chunks(lanes::SUM_BLOCK).zip(results.chunks_mut(lanes::SUM_BLOCK)) {
        let mut sums = Lanes::<T, S>::splat(simd, T::ZERO);
        let (mut from, mut to) = (values.chunks_exact(step), results.chunks_exact_mut(step));
        for (values, results) in from.by_ref().zip(to.by_ref()) {
            for line in (0..step).step_by(64 / size_of::<T>()).filter(|_| PREFETCH) {
                prefetch(values.as_ptr().wrapping_add(len + line));
                prefetch(results.as_ptr().wrapping_add(len + line));
            }
            let [a, b, c, d] = exponentiate_bundle(simd, values, max, results);
            sums = sums + ((a + b) + (c + d));
        }
        let rest = from.remainder();
        if !rest.is_empty() {
            for (index, powers) in
                exponentiate_bundle(simd, rest, max, to.into_remainder()).iter().enumerate()
            {
                sums = sums + powers.first(rest.len().saturating_sub(index * Lanes::<T, S>::LEN));
            }
        }
        total += sums.reduce_sum().cast::<f64>();
    }
    total
}

#[inline(always)]
fn exponentiate_bundle<T: Real, S: Simd>(
    simd: S,
    values: &[T],
    max: T,
    results: &mut [T],
) -> [Lanes<T, S>; BUNDLE] {
    let [a, b, c, d] = lanes::load_bundle(simd, values, max);
    let powers = T::exp_bundle([a - max, b - max, c - max, d - max]);
    lanes::store_bundle(powers, results);
    powers
}
