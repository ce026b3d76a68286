//! Limits values to a range in one pass.

use super::{Kernel, Plan};
use crate::arrays::convert::each;
use crate::math::number::Ordered;
use crate::{Output, View};
use bytemuck::cast_slice;
use corten_base::Result;

/// Gives the bits of a maximum and then a minimum. The inputs are the values and two single numbers that are not NaN.
pub fn clip(inputs: [View; 3], output: &mut Output) -> Result<()> {
    let dtype = output.dtype.compute();
    let kernel = Kernel { run: with_ordered!(dtype, T => between::<T>), work: 1, takes_number: true };
    Plan { kernel, operands: [dtype; 3], result: dtype }.run(&inputs, output)
}

fn between<T: Ordered>(inputs: &[&[u8]], output: &mut [u8]) {
    let [low, high]: [T; 2] = [1, 2].map(|at| cast_slice(inputs[at])[0]);
    dispatch!(_simd => each(inputs[0], output, move |x: T| {
        let raised = if x <= low { low } else { x };
        if raised >= high { high } else { raised }
    }))
}
