//! Functions of one number that neither the standard library nor libm has.

use corten_base::{Complex32, Element};
use num_complex::Complex64;
use num_traits::Float;
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, PI, SQRT_2};

/// The tanh form of GELU is `x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x³)`.
pub(crate) const GELU_LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
pub(crate) const GELU_CUBIC: f64 = 0.044715 * GELU_LINEAR;

/// Adding this to a float32 below 2²² leaves the nearest integer in the lowest bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// Of a value below 2²², in steps that every instruction set has vectors for. Ties go to the even one.
#[inline(always)]
pub(crate) fn nearest_whole(value: f32) -> f32 {
    (value + ROUNDER) - ROUNDER
}

/// [`nearest_whole`] of the sum with a small whole number, as an integer.
#[inline(always)]
pub(crate) fn nearest_integer(value: f32, whole: f32) -> i32 {
    (value + (whole + ROUNDER)).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

pub(crate) fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size.is_nan() || size >= 1.0 {
        return if size == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    // Winitzki's closed form is good to three digits, and each step of Halley's method triples them.
    const SHAPE: f64 = 0.147;
    let log = (-size * size).ln_1p();
    let middle = 2.0 / (PI * SHAPE) + log / 2.0;
    let mut x = ((middle * middle - log / SHAPE).sqrt() - middle).max(0.0).sqrt();
    for _ in 0..3 {
        let excess = if size > 0.5 { (1.0 - size) - libm::erfc(x) } else { libm::erf(x) - size };
        x -= excess / (FRAC_2_SQRT_PI * (-x * x).exp() + x * excess);
    }
    x.copysign(y)
}

pub(crate) fn log_add_exp(a: f64, b: f64) -> f64 {
    if a == b { a + LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

pub(crate) fn softplus(x: f64) -> f64 {
    log_add_exp(x, 0.0)
}

/// Far from the imaginary axis, the usual quotient has infinities above and below.
pub(crate) fn complex_tanh(z: Complex64) -> Complex64 {
    if z.re.abs() > 300.0 { Complex64::new(z.re.signum(), 0.0) } else { z.tanh() }
}

pub(crate) fn complex_tan(z: Complex64) -> Complex64 {
    if z.im.abs() > 300.0 { Complex64::new(0.0, z.im.signum()) } else { z.tan() }
}

/// The remainder with the divisor's sign.
pub(crate) fn floor_mod(a: f64, b: f64) -> f64 {
    match a % b {
        0.0 => 0f64.copysign(b),
        rest if (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    }
}

/// The quotient that goes with [`floor_mod`]. Flooring `a / b` would be one too high where that rounds up.
pub(crate) fn floor_divide(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a / b;
    }
    let rest = a % b;
    let borrow = rest != 0.0 && (rest < 0.0) != (b < 0.0);
    (((a - rest) / b).round() - f64::from(borrow)).copysign(a / b)
}

/// The exponents that [`short_power`] takes without a logarithm.
pub(crate) const SHORT_POWERS: [f64; 7] = [-2.0, -1.0, -0.5, 0.5, 1.0, 2.0, 3.0];

/// For one of [`SHORT_POWERS`], doubled.
#[inline(always)]
pub(crate) fn short_power<T: Float>(x: T, doubled: i32) -> T {
    let root = || if x == T::neg_infinity() { -x } else { x.sqrt() + T::zero() };
    match doubled {
        -4 => x.recip() * x.recip(),
        -2 => x.recip(),
        -1 => root().recip(),
        1 => root(),
        2 => x,
        4 => x * x,
        _ => x * x * x,
    }
}

pub(crate) fn power<T: Float + Element>(x: T, y: T) -> T {
    let exponent = y.cast::<f64>();
    if SHORT_POWERS.contains(&exponent) {
        short_power(x, (2.0 * exponent) as i32)
    } else {
        x.cast::<f64>().powf(exponent).cast()
    }
}

/// Wraps on overflow.
pub(crate) fn integer_pow(mut base: u64, mut exponent: u64) -> u64 {
    let mut result = 1u64;
    while exponent > 0 {
        if exponent & 1 == 1 {
            result = result.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        exponent >>= 1;
    }
    result
}

/// The squares cannot overflow in float64. An infinite part outweighs a NaN.
#[inline(always)]
pub(crate) fn magnitude(z: Complex32) -> f64 {
    if z.re.is_infinite() | z.im.is_infinite() { f64::INFINITY } else { widen(z).norm_sqr().sqrt() }
}

/// The larger part comes from a sum, so nothing cancels.
#[inline(always)]
pub(crate) fn complex_sqrt(z: Complex32) -> Complex64 {
    let Complex64 { re, im } = widen(z);
    let larger = ((magnitude(z) + re.abs()) * 0.5).sqrt();
    let smaller = if larger == 0.0 { 0.0 } else { im.abs() / (2.0 * larger) };
    let (real, imaginary) = if re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    if im.is_infinite() {
        Complex64::new(f64::INFINITY, im)
    } else {
        Complex64::new(real, imaginary.copysign(im))
    }
}

#[inline(always)]
pub(crate) fn widen(z: Complex32) -> Complex64 {
    Complex64::new(z.re.into(), z.im.into())
}

#[inline(always)]
pub(crate) fn narrow(z: Complex64) -> Complex32 {
    Complex32::new(z.re as f32, z.im as f32)
}
