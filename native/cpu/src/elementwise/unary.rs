//! The CPU body of each unary operation.

use super::Kernel;
use super::loops::widened;
use crate::math::number::{Number, Ordered};
use crate::math::scalar;
use corten_base::{Bool, Complex32 as c64, DType, Kind, UnaryOp};

/// Returns a kernel on a function of complex numbers in double precision.
macro_rules! complex {
    ($dtype:expr, $function:expr) => {
        kernel!($dtype, slow[c64] | z | widened(z, $function))
    };
}

/// `dtype` is a compute type that the operation's dtype rule allows.
pub(crate) fn kernel(op: UnaryOp, dtype: DType) -> Kernel {
    use UnaryOp::*;
    if dtype.kind() == Kind::Float
        && let Some(kernel) = super::functions::unary(op, dtype)
    {
        return kernel;
    }
    match op {
        Neg => kernel!(dtype, simple [f32, f64, c64] |x| -x, simple [u8, i32, i64, u64] |x| x.wrapping_neg()),
        Abs => kernel!(dtype,
            simple [f32, f64] |x| x.abs(),
            simple [i32, i64] |x| x.wrapping_abs(),
            simple [c64] |z| scalar::magnitude(z) as f32,
        ),
        Sign => kernel!(dtype,
            simple [f32, f64] |x| if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x.abs() },
            simple [i32, i64] |x| x.clamp(-1, 1),
            simple [u8, u64] |x| x.min(1),
            simple [c64] |z| if z == c64::ZERO { z } else { scalar::narrow(scalar::widen(z) / scalar::magnitude(z)) },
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
        Reciprocal => {
            kernel!(dtype, dividing [f32, f64] |x| x.recip(), slow [c64] |z| widened(z, |z| z.inv()))
        }
        Sqrt => {
            kernel!(dtype, dividing [f32, f64] |x| x.sqrt(), dividing [c64] |z| scalar::narrow(scalar::complex_sqrt(z)))
        }
        Rsqrt => kernel!(dtype,
            dividing [f32, f64] |x| x.sqrt().recip(),
            slow [c64] |z| scalar::narrow(scalar::complex_sqrt(z).inv()),
        ),
        Exp => complex!(dtype, |z| z.exp()),
        Expm1 => complex!(dtype, |z| z.exp() - 1.0),
        Log => complex!(dtype, |z| z.ln()),
        Log2 => complex!(dtype, |z| z.log2()),
        Log10 => complex!(dtype, |z| z.log10()),
        Log1p => complex!(dtype, |z| (z + 1.0).ln()),
        Sin => complex!(dtype, |z| z.sin()),
        Cos => complex!(dtype, |z| z.cos()),
        Tan => complex!(dtype, scalar::complex_tan),
        Asin => complex!(dtype, |z| z.asin()),
        Acos => complex!(dtype, |z| z.acos()),
        Atan => complex!(dtype, |z| z.atan()),
        Sinh => complex!(dtype, |z| z.sinh()),
        Cosh => complex!(dtype, |z| z.cosh()),
        Tanh => complex!(dtype, scalar::complex_tanh),
        Asinh => complex!(dtype, |z| z.asinh()),
        Acosh => complex!(dtype, |z| z.acosh()),
        Atanh => complex!(dtype, |z| z.atanh()),
        Cbrt | Erf | Erfinv | Gammaln | Sigmoid | Silu | Gelu | GeluTanh | Softplus => {}
        Relu => kernel!(dtype, simple [i32, i64, f32, f64] |x| x.larger(Number::ZERO)),
        HardSwish => {
            kernel!(dtype, simple [f32, f64] |x| x * ((x + 3.0).larger(0.0).smaller(6.0) * (1.0 / 6.0)))
        }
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
