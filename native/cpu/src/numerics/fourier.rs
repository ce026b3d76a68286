//! Fourier transforms of rows.

use crate::arrays::rows::map_rows;
use crate::memory::{Scratch, check_room};
use crate::{Output, View};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Complex32, Result};
use corten_numerics::Fourier;
use num_complex::Complex64;
use std::f64::consts::PI;

fn plan(len: usize, inverse: bool) -> Result<Fourier> {
    // A plan for a prime length holds several padded copies of a row.
    check_room(len as u128 * 16 * size_of::<Complex32>() as u128)?;
    Ok(Fourier::new(len, inverse))
}

pub(crate) fn fft(inverse: bool, input: View, output: &mut Output) -> Result<()> {
    let plan = &plan(input.width(), inverse)?;
    map_rows(input, output.values(), (input.width(), 20), || {
        let mut scratch = Scratch::new(plan.scratch_len())?;
        Ok(move |row: &[Complex32], results: &mut [Complex32]| {
            results.copy_from_slice(row);
            plan.transform(results, &mut scratch);
        })
    })
}

/// Takes neighbouring reals as one complex number, which halves the transform.
pub(crate) fn real_fft(len: usize, inverse: bool, input: View, output: &mut Output) -> Result<()> {
    let half = len / 2;
    let (plan, turns) = (&plan(half, inverse)?, &*turns(half, inverse)?);
    if inverse {
        let scale = (len as f64).recip() as f32;
        return map_rows(input, output.values(), (len, 20), || {
            let mut scratch = Scratch::new(plan.scratch_len())?;
            Ok(move |row: &[Complex32], results: &mut [f32]| {
                let (pairs, first, last) = (cast_slice_mut(results), row[0].re * scale, row[half].re * scale);
                untangle(&row[1..half], &turns[1..], scale, &mut pairs[1..]);
                pairs[0] = Complex32::new(first + last, first - last);
                plan.transform(pairs, &mut scratch);
            })
        });
    }
    map_rows(input, output.values(), (half + 1, 10), || {
        let (mut scratch, mut pairs) = (Scratch::new(plan.scratch_len())?, Scratch::<Complex32>::new(half)?);
        Ok(move |row: &[f32], results: &mut [Complex32]| {
            pairs.copy_from_slice(cast_slice(row));
            plan.transform(&mut pairs, &mut scratch);
            untangle(&pairs[1..], &turns[1..], 0.5, &mut results[1..half]);
            (results[0], results[half]) =
                ((pairs[0].re + pairs[0].im).into(), (pairs[0].re - pairs[0].im).into());
        })
    })
}

/// Goes between the spectrum of the pairs and that of the reals, either way, by mixing each value with its mirror image.
fn untangle(values: &[Complex32], turns: &[Complex32], scale: f32, results: &mut [Complex32]) {
    let pairs = values.iter().zip(values.iter().rev()).zip(turns);
    dispatch!(_simd => for (result, ((own, mirrored), turn)) in results.iter_mut().zip(pairs) {
        let (own, mirrored) = (own * scale, mirrored.conj() * scale);
        *result = own + mirrored + turn * (own - mirrored);
    })
}

/// `-i exp(-πik / half)`, or its conjugate. Products of two short tables spare most of the sines.
fn turns(half: usize, inverse: bool) -> Result<Scratch<Complex32>> {
    let (side, sign, mut turns) = (half.isqrt(), if inverse { 1.0 } else { -1.0 }, Scratch::new(half)?);
    let turn = |steps: usize| Complex64::cis(sign * PI * steps as f64 / half as f64);
    let fine: Vec<Complex64> = (0..side).map(turn).collect();
    for (index, turns) in turns.chunks_mut(side).enumerate() {
        let coarse = turn(index * side) * Complex64::new(0.0, sign);
        turns
            .iter_mut()
            .zip(&fine)
            .for_each(|(slot, fine)| *slot = crate::math::scalar::narrow(coarse * fine));
    }
    Ok(turns)
}
