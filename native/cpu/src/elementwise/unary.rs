//! The CPU body of each unary operation.

use super::Kernel;
use super::loops::widened;
use crate::math::number::{Number, Ordered};
use crate::math::{double, lanes, scalar, vector};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Bool, Complex32 as c64, DType, UnaryOp};

/// Returns a kernel on a function of [`vector`] or [`double`] if `$dtype` is real.
macro_rules! vector {
    ($dtype:expr, $function:ident) => {{
        #[inline(always)]
        fn run<S: crate::simd::Simd>(simd: S, input: &[u8], output: &mut [u8]) {
            lanes::map::<S>(simd, cast_slice(input), cast_slice_mut(output), #[inline(always)] |x| vector::$function(x));
        }
        if $dtype == DType::F32 {
            return Kernel::new(|inputs, output| dispatch!(simd => run(simd, inputs[0], output)), 4);
        }
        kernel!($dtype, long [f64] |x| double::$function(x));
    }};
}

/// Returns a kernel on the method of this name that real and complex numbers share.
macro_rules! method {
    ($dtype:expr, $name:ident) => {
        kernel!($dtype, slow [f32, f64] |x| x.$name(), slow [c64] |z| widened(z, |z| z.$name()))
    };
}

/// Returns a kernel on a function of one f64.
macro_rules! through_f64 {
    ($dtype:expr, $function:expr) => {
        kernel!($dtype, slow[f32] | x | $function(x.into()) as f32, slow[f64] | x | $function(x))
    };
}

/// `dtype` is a compute type that the operation's dtype rule allows.
pub(crate) fn kernel(op: UnaryOp, dtype: DType) -> Kernel {
    use UnaryOp::*;
    match op {
        Exp => vector!(dtype, exp),
        Log => vector!(dtype, log),
        Tanh => vector!(dtype, tanh),
        Erf => vector!(dtype, erf),
        Sigmoid => vector!(dtype, sigmoid),
        Silu => vector!(dtype, silu),
        Gelu => vector!(dtype, gelu),
        GeluTanh => vector!(dtype, gelu_tanh),
        _ => {}
    }
    match op {
        Neg => kernel!(dtype, simple [f32, f64, c64] |x| -x, simple [u8, i32, i64, u64] |x| x.wrapping_neg()),
        Abs => kernel!(dtype,
            simple [f32, f64] |x| x.abs(),
            simple [i32, i64] |x| x.wrapping_abs(),
            slow [c64] |z| z.norm(),
        ),
        Sign => kernel!(dtype,
            simple [f32, f64] |x| if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x.abs() },
            simple [i32, i64] |x| x.signum(),
            simple [u8, u64] |x| x.min(1),
            slow [c64] |z| if z == c64::ZERO { z } else { widened(z, |z| z / z.norm()) },
        ),
        Square => kernel!(dtype, simple [u8, i32, i64, u64, f32, f64, c64] |x| x.times(x)),
        Conj => kernel!(dtype, simple[c64] | z | z.conj()),
        Floor => kernel!(dtype, simple [f32, f64] |x| x.floor()),
        Ceil => kernel!(dtype, simple [f32, f64] |x| x.ceil()),
        Trunc => kernel!(dtype, simple [f32, f64] |x| x.trunc()),
        Round => kernel!(dtype,
            simple [f32, f64] |x| x.round_ties_even(),
            slow [c64] |z| c64::new(z.re.round_ties_even(), z.im.round_ties_even()),
        ),
        Reciprocal => kernel!(dtype, simple [f32, f64] |x| x.recip(), slow [c64] |z| widened(z, |z| z.inv())),
        Sqrt => kernel!(dtype, simple [f32, f64] |x| x.sqrt(), slow [c64] |z| widened(z, |z| z.sqrt())),
        Rsqrt => kernel!(dtype,
            simple [f32, f64] |x| x.sqrt().recip(),
            slow [c64] |z| widened(z, |z| z.sqrt().inv()),
        ),
        Cbrt => kernel!(dtype, slow [f32, f64] |x| x.cbrt()),
        Exp => kernel!(dtype, slow[c64] | z | widened(z, |z| z.exp())),
        Expm1 => kernel!(dtype, slow [f32, f64] |x| x.exp_m1(), slow [c64] |z| widened(z, |z| z.exp() - 1.0)),
        Log => kernel!(dtype, slow[c64] | z | widened(z, |z| z.ln())),
        Log2 => method!(dtype, log2),
        Log10 => method!(dtype, log10),
        Log1p => kernel!(dtype, slow [f32, f64] |x| x.ln_1p(), slow [c64] |z| widened(z, |z| (z + 1.0).ln())),
        Sin => method!(dtype, sin),
        Cos => method!(dtype, cos),
        Tan => kernel!(dtype, slow [f32, f64] |x| x.tan(), slow [c64] |z| widened(z, scalar::complex_tan)),
        Asin => method!(dtype, asin),
        Acos => method!(dtype, acos),
        Atan => method!(dtype, atan),
        Sinh => method!(dtype, sinh),
        Cosh => method!(dtype, cosh),
        Tanh => kernel!(dtype, slow[c64] | z | widened(z, scalar::complex_tanh)),
        Asinh => {
            through_f64!(dtype, libm::asinh);
            kernel!(dtype, slow[c64] | z | widened(z, |z| z.asinh()));
        }
        Acosh => {
            through_f64!(dtype, libm::acosh);
            kernel!(dtype, slow[c64] | z | widened(z, |z| z.acosh()));
        }
        Atanh => {
            through_f64!(dtype, libm::atanh);
            kernel!(dtype, slow[c64] | z | widened(z, |z| z.atanh()));
        }
        Erf | Sigmoid | Silu | Gelu | GeluTanh => {}
        Erfinv => through_f64!(dtype, scalar::erfinv),
        Gammaln => through_f64!(dtype, libm::lgamma),
        Relu => kernel!(dtype, simple [i32, i64, f32, f64] |x| x.larger(Number::ZERO)),
        Softplus => through_f64!(dtype, |x| scalar::log_add_exp(x, 0.0)),
        HardSwish => kernel!(dtype, simple [f32, f64] |x| x * ((x + 3.0).larger(0.0).smaller(6.0) / 6.0)),
        IsNan => kernel!(dtype, simple [f32, f64, c64] |x| Bool::from(x.is_nan())),
        IsInfinite => kernel!(dtype,
            simple [f32, f64] |x| Bool::from(x.is_infinite()),
            simple [c64] |z| Bool::from(z.re.is_infinite() | z.im.is_infinite()),
        ),
        LogicalNot => kernel!(dtype, simple[Bool] | x | Bool(x.0 ^ 1)),
    }
    // What is left has nothing to do: the floor of an integer, the conjugate of a real number, and so on.
    match op {
        IsNan | IsInfinite => Kernel::new(|_, output| output.fill(0), 1),
        Abs | Square | Conj | Floor | Ceil | Trunc | Round | Relu => {
            Kernel::new(|inputs, output| output.copy_from_slice(inputs[0]), 1)
        }
        _ => unreachable!("{} has no kernel for {dtype}", op.name()),
    }
}
