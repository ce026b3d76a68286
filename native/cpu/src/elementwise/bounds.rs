//! Limits values to a range, or to finite ones, in one pass.

use super::{Kernel, Plan};
use crate::arrays::convert::each;
use crate::math::number::{Ordered, Real};
use crate::{Output, View};
use bytemuck::cast_slice;
use corten_base::Result;
use num_traits::Float;

/// Gives the bits of a maximum and then a minimum. The inputs are the values and two single numbers that are not NaN.
pub fn clip(inputs: [View; 3], output: &mut Output) -> Result<()> {
    let dtype = output.dtype.compute();
    let kernel = Kernel { run: with_ordered!(dtype, T => between::<T>), work: 1, takes_number: true };
    Plan::new(kernel, dtype, dtype).run(&inputs, output)
}

fn between<T: Ordered>(inputs: &[&[u8]], output: &mut [u8]) {
    let [low, high]: [T; 2] = [1, 2].map(|at| cast_slice(inputs[at])[0]);
    dispatch!(_simd => each(inputs[0], output, move |x: T| {
        let raised = if x <= low { low } else { x };
        if raised >= high { high } else { raised }
    }))
}

/// The inputs are floats and two single numbers: the one for NaN, and the one for infinity, which takes its sign.
pub fn make_finite(inputs: [View; 3], output: &mut Output) -> Result<()> {
    let dtype = output.dtype.compute();
    let kernel = Kernel { run: with_real!(dtype, T => finite::<T>), work: 1, takes_number: true };
    Plan::new(kernel, dtype, dtype).run(&inputs, output)
}

fn finite<T: Real + Float>(inputs: &[&[u8]], output: &mut [u8]) {
    let [nan, large]: [T; 2] = [1, 2].map(|at| cast_slice(inputs[at])[0]);
    dispatch!(_simd => each(inputs[0], output, move |x: T| {
        let below = if x == T::infinity() { large } else { x };
        let between = if x == T::neg_infinity() { -large } else { below };
        if Float::is_nan(x) { nan } else { between }
    }))
}
