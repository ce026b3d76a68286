//! float32 functions on whole vectors. The polynomials are minimax fits, lowest power first.
//!
//! The error limits below hold on every instruction set, and `tests/vector_math.rs` checks them.

use crate::simd::tables;
use crate::simd::{Floats, Simd};
use std::f32::consts::LOG2_E;

/// Adding this leaves the nearest integer in the low bits of the mantissa.
const ROUNDER: f32 = 12_582_912.0;

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN2_HIGH: f32 = 355.0 / 512.0;
const LN2_LOW: f32 = -2.121_944_4e-4;

#[inline(always)]
fn polynomial<S: Simd, const N: usize, const TERMS: usize>(
    x: Floats<S, N>,
    coefficients: [f32; TERMS],
) -> Floats<S, N> {
    let mut sum = Floats::splat(x.simd(), coefficients[TERMS - 1]);
    for power in (0..TERMS - 1).rev() {
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}

#[inline(always)]
fn constant<S: Simd, const N: usize>(like: Floats<S, N>, value: f32) -> Floats<S, N> {
    Floats::splat(like.simd(), value)
}

/// Keeps NaN on every CPU.
#[inline(always)]
fn at_most<S: Simd, const N: usize>(x: Floats<S, N>, limit: f32) -> Floats<S, N> {
    if S::SECOND_WINS { constant(x, limit).min(x) } else { x.replace(x.is_above(limit), limit) }
}

#[inline(always)]
fn at_least<S: Simd, const N: usize>(x: Floats<S, N>, limit: f32) -> Floats<S, N> {
    if S::SECOND_WINS { constant(x, limit).max(x) } else { x.replace(x.is_below(limit), limit) }
}

/// Within 1.5 ULP, down to the denormals.
#[inline(always)]
pub(crate) fn exp<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    exp_of_bounded(at_most(x, 89.0))
}

/// [`exp`] of at most 89.
#[inline(always)]
pub(crate) fn exp_of_bounded<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    let x = at_least(x, -104.0);
    if let Some(result) = exp_by_table(x) {
        return result;
    }
    exp_by_polynomial(x)
}

/// Slower than the table, and a little more exact.
#[inline(always)]
fn exp_by_polynomial<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let exponent = rounded - ROUNDER;
    let r = exponent.mul_add(-LN2_LOW, exponent.mul_add(-LN2_HIGH, x));
    let curve = polynomial(r, [4.999_999_4e-1, 1.666_652_1e-1, 4.166_827_7e-2, 8.368_687e-3, 1.381_982_5e-3]);
    let near_one = (r * r).mul_add(curve, r) + 1.0;
    if let Some(result) = near_one.scaled(exponent) {
        return result;
    }
    // Two factors, because one power of two cannot reach both the denormals and infinity.
    let bits = rounded.to_bits();
    let half = (bits >> 1) << 23;
    let one = 1f32.to_bits();
    near_one * (half + one).to_float() * ((bits << 23) - half + one).to_float()
}

#[inline(always)]
fn exp_by_table<S: Simd, const N: usize>(x: Floats<S, N>) -> Option<Floats<S, N>> {
    let rounded = x.mul_add(LOG2_E, ROUNDER / 32.0);
    let (exponent, power) = (rounded - ROUNDER / 32.0, rounded.look_up(&tables::POWERS)?);
    let r = exponent.mul_add(-LN2_LOW, exponent.mul_add(-LN2_HIGH, x));
    (power * r).mul_add(polynomial(r, [1.0, 0.5, 1.0 / 6.0]), power).scaled(exponent)
}

/// 2 to a power between -125 and 125.
#[inline(always)]
fn exp2_in_range<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    const CURVE: [f32; 7] = [
        1.0,
        std::f32::consts::LN_2,
        2.402_264_8e-1,
        5.550_36e-2,
        9.618_506e-3,
        1.339_080_6e-3,
        1.532_646_1e-4,
    ];
    let rounded = x + ROUNDER;
    let near_one = polynomial(x - (rounded - ROUNDER), CURVE);
    (near_one.to_bits() + (rounded.to_bits() << 23)).to_float()
}

/// Within 1.5 ULP.
#[inline(always)]
pub(crate) fn log<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    const CURVE: [f32; 8] = [
        3.333_333e-1,
        -2.500_082e-1,
        2.000_124_2e-1,
        -1.662_340_9e-1,
        1.420_158e-1,
        -1.315_961e-1,
        1.276_221_7e-1,
        -7.636_439e-2,
    ];
    let is_tiny = x.is_below(f32::MIN_POSITIVE);
    let normal = x.replace(is_tiny, x * 8_388_608.0);
    // Splits into a power of two and a mantissa between 1/sqrt(2) and sqrt(2).
    let lowest = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = normal.to_bits() + (1f32.to_bits() - lowest);
    let exponent = ((shifted >> 23) + ROUNDER.to_bits()).to_float() - (ROUNDER + 127.0);
    let exponent = exponent.replace(is_tiny, exponent - 23.0);
    let f = ((shifted & 0x007f_ffff) + lowest).to_float() - 1.0;
    let small_terms = (f * f).mul_add(f.mul_add(polynomial(f, CURVE), -0.5), exponent * LN2_LOW);
    let result = exponent.mul_add(LN2_HIGH, f + small_terms);
    let at_or_below_zero = constant(x, f32::NAN).replace(x.equals(0.0), f32::NEG_INFINITY);
    at_or_below_zero.replace(x.is_above(0.0), result.replace(x.equals(f32::INFINITY), x))
}

/// Within 2 ULP.
#[inline(always)]
pub(crate) fn tanh<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    const CURVE: [f32; 5] = [-3.333_328_4e-1, 1.333_148_5e-1, -5.374_299_7e-2, 2.064_906_2e-2, -5.715_443e-3];
    let (size, square) = (x.abs(), x * x);
    let small = (square * polynomial(square, CURVE)).mul_add(size, size);
    let growth = exp2_in_range(size.min(10.0) * (2.0 * LOG2_E));
    let large = constant(x, 1.0) - constant(x, 2.0) / (growth + 1.0);
    small.replace(size.is_at_least(0.625), large).copysign(x)
}

/// Within 2 ULP.
#[inline(always)]
pub(crate) fn erf<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    const NEAR_ZERO: [f32; 7] = [
        1.283_791_7e-1,
        -3.761_263e-1,
        1.128_361_8e-1,
        -2.685_512_6e-2,
        5.190_734e-3,
        -8.030_761_4e-4,
        7.920_368e-5,
    ];
    // log2(erfc(1 + t))
    const TAIL: [f32; 7] = [
        -2.668_416_7,
        -3.807_221_4,
        -1.216_400_7,
        -5.970_857_3e-2,
        1.397_672_9e-2,
        -2.413_039e-3,
        2.095_981_8e-4,
    ];
    let size = x.abs();
    let small = polynomial(x * x, NEAR_ZERO).mul_add(size, size);
    let large = constant(x, 1.0) - exp2_in_range(polynomial(size.min(4.0) - 1.0, TAIL));
    small.replace(size.is_at_least(1.0), large).copysign(x)
}

/// Within 3 ULP.
#[inline(always)]
pub(crate) fn sigmoid<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    let decay = exp_by_polynomial(at_least(-x.abs(), -104.0));
    decay.replace(x.is_at_least(0.0), 1.0) / (decay + 1.0)
}

#[inline(always)]
pub(crate) fn silu<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    x * sigmoid(x)
}

/// The exact (erf) form, with an error below 1.5e-7 times |x|.
#[inline(always)]
pub(crate) fn gelu<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    if let Some(result) = gelu_by_table(x) {
        return result;
    }
    // log2 of the normal distribution's tail beyond |x|, which vanishes in float32 past the limit.
    const TAIL: [f32; 10] = [
        -9.999_999_4e-1,
        -1.151_108_3,
        -4.591_813e-1,
        -5.258_152e-2,
        7.186_729_5e-3,
        -2.237_975_3e-4,
        -1.586_881_3e-4,
        3.781_977_3e-5,
        -3.813_932_6e-6,
        1.515_031_3e-7,
    ];
    const LIMIT: f32 = 6.0;
    let size = constant(x, 0.0).replace(x.abs().is_below(LIMIT), x.abs());
    (-size).mul_add(exp2_in_range(polynomial(size, TAIL)), at_least(x, 0.0))
}

#[inline(always)]
fn gelu_by_table<S: Simd, const N: usize>(x: Floats<S, N>) -> Option<Floats<S, N>> {
    let (size, rounder) = (x.abs().min(7.0), ROUNDER * tables::TAIL_STEP);
    let rounded = size + rounder;
    let (offset, mut tail) = (size - (rounded - rounder), rounded.look_up(&tables::TAIL[4])?);
    for power in (0..4).rev() {
        tail = tail.mul_add(offset, rounded.look_up(&tables::TAIL[power])?);
    }
    Some((-size).mul_add(tail, at_least(x, 0.0)))
}

#[inline(always)]
pub(crate) fn gelu_tanh<S: Simd, const N: usize>(x: Floats<S, N>) -> Floats<S, N> {
    use super::scalar::{GELU_CUBIC, GELU_LINEAR};
    x * sigmoid(x * (x * x).mul_add(GELU_CUBIC as f32, GELU_LINEAR as f32))
}
