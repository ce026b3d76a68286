use crate::math::lanes;
use crate::number::Real;
use crate::rows::map_rows;
use crate::simd::Simd;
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
    let total = exponentiate(simd, row, max, results);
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

/// Writes `exp(x - max)` and returns the sum, which is NaN if any value is.
#[inline(always)]
pub(crate) fn exponentiate<T: Real, S: Simd>(simd: S, row: &[T], max: T, results: &mut [T]) -> f64 {
    lanes::map(
        simd,
        row,
        results,
        #[inline(always)]
        |x| T::exp_lanes::<S>(x - max),
    );
    lanes::sum(simd, results)
}
