//! Tables of short polynomials, for the instruction sets that can look values up in registers.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2};

pub(crate) type Table = [f32; 32];

/// 2 to the power of each 32nd.
pub(crate) const POWERS: Table = {
    let (mut powers, mut index) = ([0.0; 32], 0);
    while index < 32 {
        powers[index] = exp(index as f64 / 32.0 * LN_2) as f32;
        index += 1;
    }
    powers
};

pub(crate) const TAIL_STEP: f32 = 0.25;

/// The normal distribution's tail as a quartic around each multiple of [`TAIL_STEP`], with a table for each power.
/// From 6.25 on it is zero.
pub(crate) const TAIL: [Table; 5] = {
    let (mut tables, mut index) = ([[0.0; 32]; 5], 0);
    while index < 25 {
        let [a, b, c, d, e, f, g] = tail_series(index as f64 * TAIL_STEP as f64);
        // Chebyshev's best stand-ins for the fifth and sixth powers, within half a step.
        let square = (TAIL_STEP * TAIL_STEP / 4.0) as f64;
        tables[0][index] = (a + g * square * square * square / 32.0) as f32;
        tables[1][index] = (b - f * square * square * 5.0 / 16.0) as f32;
        tables[2][index] = (c - g * square * square * 9.0 / 16.0) as f32;
        tables[3][index] = (d + f * square * 1.25) as f32;
        tables[4][index] = (e + g * square * 1.5) as f32;
        index += 1;
    }
    tables
};

/// The tail's Taylor coefficients at `x`.
const fn tail_series(x: f64) -> [f64; 7] {
    let density = FRAC_1_SQRT_2 * FRAC_2_SQRT_PI / 2.0 / exp(x * x / 2.0);
    let (mut area, mut term, mut odd) = (0.0, x, 1.0);
    while odd < 300.0 {
        odd += 2.0;
        (area, term) = (area + term, term * x * x / odd);
    }
    let (mut series, mut power) = ([0.5 - density * area, -density, 0.0, 0.0, 0.0, 0.0, 0.0], 2);
    while power < series.len() {
        let n = power as f64;
        series[power] = -(x * series[power - 1] + (n - 2.0) / (n - 1.0) * series[power - 2]) / n;
        power += 1;
    }
    series
}

/// From 0 to 20.
const fn exp(x: f64) -> f64 {
    let (mut sum, mut power) = (1.0, 100.0);
    while power > 0.0 {
        (sum, power) = (1.0 + sum * x / power, power - 1.0);
    }
    sum
}
