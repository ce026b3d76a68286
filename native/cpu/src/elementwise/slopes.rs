//! The gradients of common activations, each in one pass. They give the bits of the formulas that transforms follow.

use crate::arrays::convert::convert;
use crate::arrays::reader::{BLOCK, Reader};
use crate::math::lanes;
use crate::math::number::Real;
use crate::memory::Buffer;
use crate::{Output, View, threads};
use bytemuck::cast_slice_mut;
use corten_base::{Result, UnaryOp};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

/// Its numbers are exact in the type that it computes in.
#[derive(Clone, Copy)]
pub enum Activation {
    /// These three find their slope from their result, and the others from their input.
    Relu,
    Sigmoid,
    Tanh,
    Silu,
    Gelu,
    HardSwish,
    LeakyRelu(f64),
    Elu(f64),
    /// Neither bound is NaN.
    Clip([f64; 2]),
}

impl Activation {
    pub fn of(op: UnaryOp) -> Option<Activation> {
        Some(match op {
            UnaryOp::Relu => Activation::Relu,
            UnaryOp::Sigmoid => Activation::Sigmoid,
            UnaryOp::Tanh => Activation::Tanh,
            UnaryOp::Silu => Activation::Silu,
            UnaryOp::Gelu => Activation::Gelu,
            UnaryOp::HardSwish => Activation::HardSwish,
            _ => return None,
        })
    }

    /// The inputs are the values that give the slope, and the result's cotangent. Both have the output's float type.
    pub fn pull(self, [values, cotangent]: [View; 2], output: &mut Output) -> Result<()> {
        let (size, dtype, shift) = (output.size(), output.dtype, output.dtype.size().ilog2());
        let inputs = [values.untransposed()?, cotangent.untransposed()?];
        let each = match self {
            Activation::Silu | Activation::Gelu | Activation::Elu(_) => 8,
            _ => 2,
        };
        let chunk_len = threads::items_per_task(size, each).next_multiple_of(BLOCK) << shift;
        threads::for_chunks(output.bytes, chunk_len, size.saturating_mul(each), |start, chunk| {
            let [mut values, mut cotangent] =
                inputs.each_ref().map(|x| Reader::new(x.view(), dtype.compute()));
            let mut staged = Buffer::default();
            for (start, target) in (start >> shift..).step_by(BLOCK).zip(chunk.chunks_mut(BLOCK << shift)) {
                let len = target.len() >> shift;
                with_real!(dtype, T => {
                    let blocks = [values.read::<T>(start, len)?, cotangent.read(start, len)?];
                    if dtype == dtype.compute() {
                        self.pull_block(blocks, cast_slice_mut(target));
                    } else {
                        let wide = staged.reserve(len * size_of::<T>())?;
                        self.pull_block(blocks, cast_slice_mut(wide));
                        convert(dtype.compute(), wide, dtype, target);
                    }
                });
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn pull_block<T: Real>(self, blocks: [&[T]; 2], results: &mut [T]) {
        macro_rules! each {
            (|$x:ident, $g:ident| $body:expr) => {
                dispatch!(simd => lanes::map(simd, blocks, results, #[inline(always)] move |[$x, $g]| $body))
            };
        }
        match self {
            Activation::Relu => each!(|y, g| g.replace(y.equals(0.0), 0.0)),
            Activation::Sigmoid => each!(|y, g| g * (y * (y.constant(1.0) - y))),
            Activation::Tanh => each!(|y, g| g * (y.constant(1.0) - y * y)),
            Activation::Silu => each!(|x, g| {
                let gate = x.sigmoid();
                g * (((x.constant(1.0) - gate) * x + 1.0) * gate)
            }),
            Activation::Gelu => each!(|x, g| {
                let density = (x * x * -0.5).exp() * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
                g * (((x * FRAC_1_SQRT_2).erf() + 1.0 + x * density) * 0.5)
            }),
            Activation::HardSwish => each!(|x, g| {
                let rising = x.constant(1.0).replace(x.is_below(3.0), x / 3.0 + 0.5);
                g * x.constant(0.0).replace(x.is_above(-3.0), rising)
            }),
            Activation::LeakyRelu(slope) => each!(|x, g| g * x.constant(slope).replace(x.is_above(0.0), 1.0)),
            Activation::Elu(alpha) => {
                each!(|x, g| g * x.constant(1.0).replace(x.constant(0.0).is_at_least(x), x.exp() * alpha))
            }
            // A value shares its slope with a bound that it equals.
            Activation::Clip([low, high]) => each!(|x, g| {
                let (raised, zero) = (x.replace(x.is_below(low), low), x.constant(0.0));
                let past_high =
                    g * zero.replace(raised.is_below(high), 1.0).replace(raised.equals(high), 0.5);
                past_high * zero.replace(x.is_above(low), 1.0).replace(x.equals(low), 0.5)
            }),
        };
    }
}
