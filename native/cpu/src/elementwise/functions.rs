//! The kernels of the functions that have vector forms.

use super::Kernel;
use crate::arrays::convert::each;
use crate::math::number::Real;
use crate::math::{lanes, scalar};
use crate::simd::Simd;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{BinaryOp, DType, Element, UnaryOp};
use num_traits::Float;

/// The loop of a function of vectors. A partial one comes with the function of numbers that completes it.
macro_rules! vector_loop {
    ($T:ty, |$($x:ident),+| $vector:expr) => {
        |inputs: &[&[u8]], output: &mut [u8]| {
            let (inputs, output) = (typed::<$T, _>(inputs), cast_slice_mut::<u8, $T>(output));
            dispatch!(simd => {
                lanes::map(simd, inputs, output, #[inline(always)] |[$($x),+]| $vector);
            })
        }
    };
    ($T:ty, |$($x:ident),+| $vector:expr, $scalar:expr) => {
        |inputs: &[&[u8]], output: &mut [u8]| {
            #[inline(always)]
            fn run<S: Simd>(simd: S, inputs: &[&[u8]], output: &mut [$T]) -> bool {
                if const { S::FUSED } {
                    lanes::map(simd, typed(inputs), output, #[inline(always)] |[$($x),+]| $vector)
                } else {
                    output.fill(<$T>::NAN);
                    false
                }
            }
            let output = cast_slice_mut(output);
            if !dispatch!(simd => run(simd, inputs, output)) {
                complete::<$T, _>(typed(inputs), output, |[$($x),+]| $scalar);
            }
        }
    };
}

/// The kernel for a real dtype. The function of numbers takes and gives float64.
macro_rules! vector {
    ($dtype:expr, $work:literal, $($x:ident)+ => $vector:expr $(, $scalar:expr)?) => {
        vector!(@ $dtype, $work, [$($x),+], $vector $(, $scalar)?)
    };
    (@ $dtype:expr, $work:literal, [$($x:ident),+], $vector:expr) => {
        match $dtype {
            DType::F32 => real_kernel(vector_loop!(f32, |$($x),+| $vector), $work),
            _ => real_kernel(vector_loop!(f64, |$($x),+| $vector), 3 * $work),
        }
    };
    (@ $dtype:expr, $work:literal, [$($x:ident),+], $vector:expr, $scalar:expr) => {
        match $dtype {
            DType::F32 => real_kernel(vector_loop!(f32, |$($x),+| $vector, $scalar($(f64::from($x)),+) as f32), $work),
            _ => real_kernel(vector_loop!(f64, |$($x),+| $vector, $scalar($($x),+)), 3 * $work),
        }
    };
}

fn real_kernel(run: super::Loop, work: usize) -> Kernel {
    Kernel { run, work, takes_number: true }
}

#[inline(always)]
fn typed<'a, T: Real, const K: usize>(inputs: &[&'a [u8]]) -> [&'a [T]; K] {
    std::array::from_fn(|at| cast_slice(inputs[at]))
}

/// Computes each NaN among the results again.
#[inline(never)]
fn complete<T: Real, const K: usize>(inputs: [&[T]; K], output: &mut [T], function: fn([T; K]) -> T) {
    for (at, result) in output.iter_mut().enumerate().filter(|(_, result)| result.is_nan()) {
        *result = function(inputs.map(|input| input[at.min(input.len() - 1)]));
    }
}

/// For float32 and float64.
pub(super) fn unary(op: UnaryOp, dtype: DType) -> Option<Kernel> {
    use UnaryOp::*;
    Some(match op {
        Exp => vector!(dtype, 4, x => x.exp()),
        Log => vector!(dtype, 4, x => x.log()),
        Tanh => vector!(dtype, 4, x => x.tanh()),
        Erf => vector!(dtype, 4, x => x.erf()),
        Sigmoid => vector!(dtype, 4, x => x.sigmoid()),
        Silu => vector!(dtype, 4, x => x.silu()),
        Gelu => vector!(dtype, 4, x => x.gelu()),
        GeluTanh => vector!(dtype, 4, x => x.gelu_tanh()),
        Expm1 => vector!(dtype, 4, x => x.expm1(), f64::exp_m1),
        Sinh => vector!(dtype, 6, x => x.sinh(), f64::sinh),
        Cosh => vector!(dtype, 6, x => x.cosh(), f64::cosh),
        Softplus => vector!(dtype, 8, x => x.softplus(), scalar::softplus),
        Log2 => vector!(dtype, 6, x => x.log2(), f64::log2),
        Log10 => vector!(dtype, 6, x => x.log10(), f64::log10),
        Log1p => vector!(dtype, 6, x => x.log1p(), f64::ln_1p),
        Asinh => vector!(dtype, 8, x => x.asinh(), libm::asinh),
        Acosh => vector!(dtype, 8, x => x.acosh(), |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        Atanh => vector!(dtype, 8, x => x.atanh(), libm::atanh),
        Sin => vector!(dtype, 6, x => x.sin(), f64::sin),
        Cos => vector!(dtype, 6, x => x.cos(), f64::cos),
        Tan => vector!(dtype, 6, x => x.tan(), f64::tan),
        Asin => vector!(dtype, 6, x => x.asin(), f64::asin),
        Acos => vector!(dtype, 6, x => x.acos(), f64::acos),
        Atan => vector!(dtype, 6, x => x.atan(), f64::atan),
        Cbrt => vector!(dtype, 8, x => x.cbrt(), f64::cbrt),
        Erfinv => vector!(dtype, 8, x => x.erfinv(), scalar::erfinv),
        Gammaln => vector!(dtype, 12, x => x.gammaln(), libm::lgamma),
        _ => return None,
    })
}

/// For float32 and float64.
pub(super) fn binary(op: BinaryOp, dtype: DType) -> Option<Kernel> {
    use BinaryOp::*;
    Some(match op {
        Pow if dtype == DType::F32 => real_kernel(
            |inputs, output| {
                power::<f32>(inputs, output, vector_loop!(f32, |x, y| x.pow(y), scalar::power(x, y)))
            },
            8,
        ),
        Pow => real_kernel(
            |inputs, output| {
                power::<f64>(inputs, output, vector_loop!(f64, |x, y| x.pow(y), scalar::power(x, y)))
            },
            16,
        ),
        Atan2 => vector!(dtype, 6, a b => a.atan2(b), f64::atan2),
        Hypot => vector!(dtype, 3, a b => a.hypot(b), f64::hypot),
        Elu => {
            vector!(dtype, 4, a b => a.elu(b), |x: f64, alpha| if x <= 0.0 { x.exp_m1() * alpha } else { x })
        }
        Xlogy => vector!(dtype, 5, a b => a.xlogy(b)),
        LogAddExp => vector!(dtype, 8, a b => a.log_add_exp(b), scalar::log_add_exp),
        FloorDivide => vector!(dtype, 3, a b => a.floor_divide(b), scalar::floor_divide),
        Mod => vector!(dtype, 3, a b => a.floor_mod(b), scalar::floor_mod),
        _ => return None,
    })
}

/// One short exponent for all has a loop of its own.
fn power<T: Real + Float>(inputs: &[&[u8]], output: &mut [u8], in_general: super::Loop) {
    let exponents: &[T] = cast_slice(inputs[1]);
    let Some(&first) = exponents.first().filter(|first| scalar::SHORT_POWERS.contains(&first.cast())) else {
        return in_general(inputs, output);
    };
    if dispatch!(_simd => exponents.iter().fold(false, |any, &each| any | (each != first))) {
        return in_general(inputs, output);
    }
    macro_rules! loops {
        ($($doubled:literal)*) => {
            match (2.0 * Element::cast::<f64>(first)) as i32 {
                $($doubled => dispatch!(_simd => each(inputs[0], output, #[inline(always)] |x: T| scalar::short_power(x, $doubled))),)*
                _ => in_general(inputs, output),
            }
        };
    }
    loops!(-4 -2 -1 1 2 4 6)
}
