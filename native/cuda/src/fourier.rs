//! Fourier transforms along the last axis.

use crate::Array;
use crate::chain::run_one;
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{BinaryOp, DType, Primitive, Result};

/// As in fourier.cu.
const LONGEST: usize = 1024;
const POINTS: usize = 2064;

/// With several passes a block needs some butterflies side by side, to move whole sectors of memory.
const LONGEST_OF_SEVERAL: usize = 256;

/// A step costs as many products for each point as its radix, so larger primes take Bluestein's way.
const LARGEST_FACTOR: usize = 127;

/// Fours and primes, or None if one is too large.
fn factors_of(mut len: usize) -> Option<Vec<usize>> {
    let mut factors = Vec::new();
    for factor in [4].into_iter().chain(2..=LARGEST_FACTOR) {
        while len.is_multiple_of(factor) {
            factors.push(factor);
            len /= factor;
        }
    }
    (len == 1).then_some(factors)
}

/// Of float32 or complex64 rows, times a scale.
pub(crate) fn transform(inverse: bool, scale: f64, input: &Array, output: &Array) -> Result<()> {
    let (gpu, len, sign) = (output.gpu, output.width(), if inverse { 1.0 } else { -1.0 });
    let Some(mut factors) = factors_of(len) else { return by_chirps(sign, scale, input, output) };
    let longest = if len <= LONGEST { LONGEST } else { LONGEST_OF_SEVERAL };
    let (mut source, mut done) = (input.clone(), 1);
    loop {
        let (mut radix, mut steps) = (1, 0);
        while let Some(factor) = factors.pop_if(|factor| radix * *factor <= longest) {
            (radix, steps) = (radix * factor, steps << 8 | factor as u64);
        }
        let is_last = factors.is_empty();
        let target = if is_last { output.clone() } else { gpu.empty(DType::C64, &[output.size()])? };
        let mut launch = gpu.kernel(Family::Fourier, "fourier_pass");
        launch.sizes([output.size() / len, len, done, radix]).words([steps]);
        launch.reals(DType::F32, [sign, if is_last { scale } else { 1.0 }]).pointer(&target).array(&source);
        launch.run((output.size() / radix).div_ceil(POINTS / (radix | 1)), Team::Block)?;
        if is_last {
            return Ok(());
        }
        (source, done) = (target, done * radix);
    }
}

/// As a convolution with a chirp, whose own transforms have a power of two as their length.
fn by_chirps(sign: f64, scale: f64, input: &Array, output: &Array) -> Result<()> {
    let (gpu, len) = (output.gpu, output.width());
    let (rows, size) = (output.size() / len, (2 * len).next_power_of_two());
    let chirp = |size: usize, sign: f64| {
        let (values, mut launch) = (gpu.empty(DType::C64, &[size])?, gpu.kernel(Family::Fourier, "chirp"));
        launch.sizes([size, len]).reals(DType::F32, [sign]).pointer(&values).run(size, Team::Thread)?;
        Result::Ok(values)
    };
    let multiply = |a: &Array, b: &Array, product: &Array| {
        run_one(&Primitive::Binary(BinaryOp::Mul, DType::C64), &[a.clone(), b.clone()], product)
    };
    let (own, filter) = (chirp(len, sign)?, gpu.empty(DType::C64, &[size])?);
    transform(false, (size as f64).recip(), &chirp(size, -sign)?, &filter)?;
    let (padded, spectra) = (gpu.zeros(DType::C64, &[rows, size])?, gpu.empty(DType::C64, &[rows, size])?);
    let start = padded.narrowed(1, 0, len);
    multiply(&input.reshaped(&[rows, len])?, &own, &start)?;
    transform(false, 1.0, &padded, &spectra)?;
    multiply(&spectra, &filter, &spectra)?;
    transform(true, scale, &spectra, &padded)?;
    multiply(&start, &own, &output.reshaped(&[rows, len])?)
}
