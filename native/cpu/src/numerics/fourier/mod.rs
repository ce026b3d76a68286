//! Fourier transforms of rows. Neighbouring reals are taken as one complex number, which halves their transform.

mod butterflies;
mod lanewise;
mod plan;
mod point;
mod rows;
mod split;

use crate::{Output, View};
use corten_base::{Complex32, DType, Result};
use num_complex::Complex64;
use plan::{Plan, Way};

/// What the input's rows are taken for.
#[derive(Clone, Copy, PartialEq)]
enum Values {
    Complex,
    /// An even number of them. The results may go on past the frequencies from 0 up.
    Reals,
    /// The frequencies from 0 up, whose reals are wanted.
    Spectrum,
}

#[derive(Clone, Copy)]
struct Job<'a> {
    values: Values,
    inverse: bool,
    scale: f32,
    turns: &'a [Complex32],
}

pub(crate) fn fft(inverse: bool, scale: f32, input: View, output: &mut Output) -> Result<()> {
    let has_pairs = input.dtype != DType::C64 && input.width().is_multiple_of(2) && input.width() >= 32;
    let (values, len) =
        if has_pairs { (Values::Reals, input.width() / 2) } else { (Values::Complex, input.width()) };
    run(values, inverse, scale, len, input, output)
}

pub(crate) fn real_fft(len: usize, inverse: bool, input: View, output: &mut Output) -> Result<()> {
    let (values, scale) =
        if inverse { (Values::Spectrum, (len as f64).recip() as f32) } else { (Values::Reals, 1.0) };
    run(values, inverse, scale, len / 2, input, output)
}

fn run(
    values: Values,
    inverse: bool,
    scale: f32,
    len: usize,
    input: View,
    output: &mut Output,
) -> Result<()> {
    // The inverse transform of reals is the conjugate of the forward one.
    let plan = Plan::of(input, len, inverse && values != Values::Reals, values != Values::Complex)?;
    let job = Job { values, inverse, scale, turns: &plan.turns };
    match &plan.way {
        Way::Lanewise(passes) => lanewise::transform(passes, job, input, output),
        Way::Rowwise(rowwise) => rowwise.transform(len, job, input, output),
    }
}

/// Completes the transform of reals from the first half of the forward one.
fn mirror(row: &mut [Complex32], inverse: bool) {
    let (near, far) = row.split_at_mut(row.len() / 2);
    let pairs = near[1..].iter_mut().zip(far[1..].iter_mut().rev());
    let sign = if inverse { -1.0 } else { 1.0 };
    dispatch!(_simd => for (near, far) in pairs {
        near.im *= sign;
        *far = near.conj();
    })
}

/// A number, turned by each multiple of an angle. Products of two short tables spare most of the sines.
fn rotations(count: usize, first: Complex64, angle: f64) -> Vec<Complex32> {
    let (side, turn) = (count.isqrt().max(1), |steps: usize| Complex64::cis(angle * steps as f64));
    let (fine, mut turns): (Vec<Complex64>, _) = ((0..side).map(turn).collect(), Vec::with_capacity(count));
    for start in (0..count).step_by(side) {
        let coarse = turn(start) * first;
        turns.extend(fine.iter().take(count - start).map(|fine| crate::math::scalar::narrow(coarse * fine)));
    }
    turns
}
