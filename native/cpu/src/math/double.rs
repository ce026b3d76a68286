//! float64 functions without branches or calls, which the compiler vectorizes. The polynomials are Chebyshev
//! fits, lowest power first. `tests/vector_math.rs` checks the limits, which are distances from libm.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// Adding this leaves the nearest integer in the low bits of the mantissa.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN2_HIGH: f64 = 2_977_044_471.0 / (1u64 << 32) as f64;
const LN2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// Horner's rule on pairs of terms, which halves the chain of dependent steps. It is written out, since a loop
/// that stayed one would keep its caller from being vectorized.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let (square, mut sum) = (x * x, 0.0);
    macro_rules! pairs {
        ($($power:literal)*) => {$(
            sum = match coefficients.get($power..) {
                Some(&[last]) => last,
                Some(&[a, b]) => a + b * x,
                Some(&[a, b, ..]) => a + b * x + sum * square,
                _ => sum,
            };
        )*};
    }
    const { assert!(N <= 22) };
    pairs!(20 18 16 14 12 10 8 6 4 2 0);
    sum
}

/// e to the power `x + small`, where `small` holds digits that `x` has no room for.
#[inline(always)]
fn exp_of_sum(x: f64, small: f64) -> f64 {
    const CURVE: [f64; 11] = [
        0.5,
        0.1666666666666667,
        0.04166666666666667,
        0.008333333333326119,
        0.0013888888888883653,
        0.00019841269874876956,
        2.4801587325811654e-05,
        2.7557255328775363e-06,
        2.755727335284493e-07,
        2.5105246725855422e-08,
        2.091479665457699e-09,
    ];
    let x = x.clamp(-746.0, 710.0);
    let rounded = x * LOG2_E + ROUNDER;
    let exponent = rounded - ROUNDER;
    let r = (x - exponent * LN2_HIGH) - (exponent * LN2_LOW - small);
    let near_one = r * r * polynomial(r, CURVE) + r + 1.0;
    // Two factors, because one power of two cannot reach both the denormals and infinity.
    let (bits, one) = (rounded.to_bits(), 1f64.to_bits());
    let half = (bits >> 1) << 52;
    near_one
        * f64::from_bits(half.wrapping_add(one))
        * f64::from_bits((bits << 52).wrapping_sub(half).wrapping_add(one))
}

/// Within 1 ULP, down to the denormals.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    exp_of_sum(x, 0.0)
}

/// Within 1 ULP.
#[inline(always)]
pub(crate) fn log(x: f64) -> f64 {
    // (2 atanh(s) / s - 2) / s², in s².
    const CURVE: [f64; 7] = [
        0.666666666666667,
        0.3999999999989945,
        0.28571428626001427,
        0.22222211130560726,
        0.18182889433757515,
        0.15331711346672997,
        0.14616576421644387,
    ];
    let (normal, shift) = if x < f64::MIN_POSITIVE { (x * (1u64 << 52) as f64, 52.0) } else { (x, 0.0) };
    // Splits into a power of two and a mantissa between 1/sqrt(2) and sqrt(2).
    let lowest = FRAC_1_SQRT_2.to_bits();
    let shifted = normal.to_bits().wrapping_add(1f64.to_bits() - lowest);
    let exponent = f64::from_bits((shifted >> 52) + ROUNDER.to_bits()) - (ROUNDER + 1023.0) - shift;
    let f = f64::from_bits((shifted & ((1 << 52) - 1)) + lowest) - 1.0;
    let s = f / (2.0 + f);
    let small_terms = s * (s * s * polynomial(s * s, CURVE) - f) + exponent * LN2_LOW;
    let result = exponent * LN2_HIGH + (f + small_terms);
    let at_or_below_zero = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    let above_zero = if x == f64::INFINITY { x } else { result };
    if x > 0.0 { above_zero } else { at_or_below_zero }
}

/// Within 2 ULP.
#[inline(always)]
pub(crate) fn tanh(x: f64) -> f64 {
    const CURVE: [f64; 12] = [
        -0.3333333333333333,
        0.13333333333333042,
        -0.05396825396789699,
        0.021869488519008305,
        -0.008863235103240878,
        0.0035921217511549622,
        -0.0014557754120478055,
        0.0005896606577757043,
        -0.0002375906496055562,
        9.257116129556769e-05,
        -3.12011014257974e-05,
        6.485163482793113e-06,
    ];
    let (size, square) = (x.abs(), x * x);
    let small = square * polynomial(square, CURVE) * size + size;
    let large = 1.0 - 2.0 / (exp(2.0 * size) + 1.0);
    (if size < 0.625 { small } else { large }).copysign(x)
}

/// The normal distribution's tail beyond `s`, which is not negative.
#[inline(always)]
fn tail(s: f64) -> f64 {
    // The tail times (s + 5) exp(s² / 2), in (s - 5) / (s + 5).
    const CURVE: [f64; 22] = [
        0.769193049750063,
        -0.6653825028900567,
        0.49530561596997413,
        -0.3135331566712971,
        0.1650203661705007,
        -0.06911863870647982,
        0.020795066797569855,
        -0.002993376769094473,
        -0.0007978693748911934,
        0.000544899062695852,
        -5.937586616736071e-05,
        -4.9762853165030135e-05,
        1.668170360977268e-05,
        3.981182741532577e-06,
        -2.7703209441469523e-06,
        -3.374965203524632e-07,
        4.3443907263764586e-07,
        4.375841598285575e-08,
        -6.667529339227571e-08,
        -1.0618274174239376e-08,
        7.630410417873182e-09,
        2.224938767716443e-09,
    ];
    let s = s.clamp(0.0, 39.0);
    // The square of the leading half of the digits is exact.
    let (high, inverse) = (f64::from_bits(s.to_bits() & u64::MAX << 27), (s + 5.0).recip());
    let curve = polynomial((s - 5.0) * inverse, CURVE) * inverse;
    curve * exp_of_sum(-0.5 * high * high, -0.5 * (s - high) * (s + high))
}

/// Within 2 ULP.
#[inline(always)]
pub(crate) fn erf(x: f64) -> f64 {
    const NEAR_ZERO: [f64; 12] = [
        0.12837916709551256,
        -0.37612638903183543,
        0.11283791670945006,
        -0.02686617064323777,
        0.0052239776071164225,
        -0.0008548325975389692,
        0.00012055294904839707,
        -1.492473690741966e-05,
        1.6447424703317362e-06,
        -1.6208483801871705e-07,
        1.3720064546777686e-08,
        -7.795898827002142e-10,
    ];
    let size = x.abs();
    let (small, large) =
        (polynomial(x * x, NEAR_ZERO) * size + size, 1.0 - 2.0 * tail(size * std::f64::consts::SQRT_2));
    (if size < 1.0 { small } else { large }).copysign(x)
}

/// Within 4 ULP.
#[inline(always)]
pub(crate) fn sigmoid(x: f64) -> f64 {
    let decay = exp(-x.abs());
    (if x >= 0.0 { 1.0 } else { decay }) / (1.0 + decay)
}

#[inline(always)]
pub(crate) fn silu(x: f64) -> f64 {
    x * sigmoid(x)
}

/// The exact (erf) form, with an error below 5e-16 times |x|.
#[inline(always)]
pub(crate) fn gelu(x: f64) -> f64 {
    let beyond = tail(x.abs());
    if x < 0.0 { x.max(f64::MIN) * beyond } else { x * (1.0 - beyond) }
}

#[inline(always)]
pub(crate) fn gelu_tanh(x: f64) -> f64 {
    use super::scalar::{GELU_CUBIC, GELU_LINEAR};
    x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x))
}
