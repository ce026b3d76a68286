//! Fourier transforms of rows.

mod butterflies;
mod lanewise;

use crate::arrays::rows::map_rows;
use crate::memory::{Scratch, check_room};
use crate::{Output, View};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Complex32, Result};
use corten_numerics::Fourier;
use lanewise::Lanewise;
use num_complex::Complex64;
use std::f64::consts::PI;

fn plan(len: usize, inverse: bool) -> Result<Fourier> {
    // A plan for a prime length holds several padded copies of a row.
    check_room(len as u128 * 16 * size_of::<Complex32>() as u128)?;
    Ok(Fourier::new(len, inverse))
}

pub(crate) fn fft(inverse: bool, scale: f32, input: View, output: &mut Output) -> Result<()> {
    if let Some(plan) = Lanewise::plan(input, input.width(), inverse)? {
        return plan.complex(scale, input, output);
    }
    let plan = &plan(input.width(), inverse)?;
    map_rows(input, output.values(), (input.width(), 20), || {
        let mut scratch = Scratch::new(plan.scratch_len())?;
        Ok(move |row: &[Complex32], results: &mut [Complex32]| {
            results.copy_from_slice(row);
            plan.transform(results, &mut scratch);
            if scale != 1.0 {
                dispatch!(_simd => results.iter_mut().for_each(|result| *result *= scale));
            }
        })
    })
}

/// Takes neighbouring reals as one complex number, which halves the transform.
pub(crate) fn real_fft(len: usize, inverse: bool, input: View, output: &mut Output) -> Result<()> {
    let (half, scale, sign) = (len / 2, (len as f64).recip() as f32, if inverse { 1.0 } else { -1.0 });
    let turns = &*rotations(half, Complex64::new(0.0, sign), sign * PI / half as f64)?;
    match Lanewise::plan(input, half, inverse)? {
        Some(plan) if inverse => return plan.real_inverse(turns, scale, input, output),
        Some(plan) => return plan.real(turns, input, output),
        None => {}
    }
    let plan = &plan(half, inverse)?;
    if inverse {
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

/// A number, turned by each multiple of an angle. Products of two short tables spare most of the sines.
fn rotations(count: usize, first: Complex64, angle: f64) -> Result<Scratch<Complex32>> {
    let (side, mut turns) = (count.isqrt(), Scratch::new(count)?);
    let turn = |steps: usize| Complex64::cis(angle * steps as f64);
    let fine: Vec<Complex64> = (0..side).map(turn).collect();
    for (index, turns) in turns.chunks_mut(side).enumerate() {
        let coarse = turn(index * side) * first;
        turns
            .iter_mut()
            .zip(&fine)
            .for_each(|(slot, fine)| *slot = crate::math::scalar::narrow(coarse * fine));
    }
    Ok(turns)
}
