//! Layer norm and RMS norm.

use crate::math::lanes;
use crate::number::Real;
use crate::rows::map_rows;
use crate::simd::Simd;
use crate::view::Typed;
use crate::{Output, View};
use corten_base::{Element, Result};

pub(crate) struct Normalization<V> {
    pub centered: bool,
    pub epsilon: f64,
    pub scale: Option<V>,
    pub shift: Option<V>,
}

pub(crate) fn normalize(how: Normalization<View>, input: View, output: &mut Output) -> Result<()> {
    with_real!(output.dtype, T => {
        let scale = how.scale.map(View::dense::<T>).transpose()?;
        let shift = how.shift.map(View::dense::<T>).transpose()?;
        let (scale, shift) = (scale.as_ref().map(Typed::values), shift.as_ref().map(Typed::values));
        let how = Normalization { centered: how.centered, epsilon: how.epsilon, scale, shift };
        output.write_as(|results| map_rows(input, results, (input.width(), 2), || {
            Ok(|row: &[T], results: &mut [T]| dispatch!(simd => normalize_row(simd, &how, row, results)))
        }))
    })
}

/// The variance is taken around the mean in a second pass, which stays accurate when the mean is large.
#[inline(always)]
fn normalize_row<T: Real, S: Simd>(simd: S, how: &Normalization<&[T]>, row: &[T], results: &mut [T]) {
    let share = (row.len() as f64).recip();
    let mean: T = if how.centered { (lanes::sum(simd, row) * share).cast() } else { T::ZERO };
    let variance = lanes::sum_of(
        simd,
        row,
        mean,
        #[inline(always)]
        |x| (x - mean) * (x - mean),
    ) * share;
    let spread: T = (variance + how.epsilon).sqrt().recip().cast();
    let pairs = results.iter_mut().zip(row);
    match (how.scale, how.shift) {
        (Some(scale), Some(shift)) => {
            for (((result, &x), &scale), &shift) in pairs.zip(scale).zip(shift) {
                *result = (x - mean) * spread * scale + shift;
            }
        }
        (Some(scale), None) => {
            for ((result, &x), &scale) in pairs.zip(scale) {
                *result = (x - mean) * spread * scale;
            }
        }
        (None, Some(shift)) => {
            for ((result, &x), &shift) in pairs.zip(shift) {
                *result = (x - mean) * spread + shift;
            }
        }
        (None, None) => {
            for (result, &x) in pairs {
                *result = (x - mean) * spread;
            }
        }
    }
}
