//! Weighted sums of the positions along an axis.

use crate::arrays::reader::{BLOCK, Reader};
use crate::math::number::Real;
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{Element, Result};

/// With so many elements after the axis, each result's line is a sum of whole lines.
const LONG_LINE: usize = 64;

/// The sources of each result, and their weights.
#[derive(Clone, Copy)]
struct Taps<'a, T> {
    positions: &'a [i64],
    weights: &'a [T],
    count: usize,
}

impl<'a, T: Real> Taps<'a, T> {
    #[inline(always)]
    fn each(self) -> impl Iterator<Item = impl Iterator<Item = (usize, T)> + Clone + 'a> {
        let pairs = self.positions.chunks_exact(self.count).zip(self.weights.chunks_exact(self.count));
        pairs.map(|(positions, weights)| {
            positions.iter().zip(weights).map(|(&at, &weight)| (at as usize, weight))
        })
    }
}

/// See [`corten_base::Primitive::Resample`].
pub(crate) fn resample(axis: usize, inputs: &[View], output: &mut Output) -> Result<()> {
    let (from, to, size) = (inputs[0].shape()[axis], output.shape[axis], output.size());
    let (inner, input): (usize, _) = (output.shape[axis + 1..].iter().product(), inputs[0].untransposed()?);
    with_real!(output.dtype, T => {
        let (positions, weights) = (inputs[1].dense::<i64>()?, inputs[2].dense::<T>()?);
        let taps = Taps { positions: positions.values(), weights: weights.values(), count: inputs[1].width() };
        let (unit, work) = if inner >= LONG_LINE { (inner, taps.count) } else { (to * inner, 4 * taps.count) };
        let per_task = threads::items_per_task(size / unit, unit * work) * unit;
        threads::for_chunks(output.values::<T>(), per_task, size.saturating_mul(work), |start, chunk| {
            let mut reader = Reader::new(input.view(), T::DTYPE);
            for (index, results) in (start / unit..).zip(chunk.chunks_exact_mut(unit)) {
                if inner < LONG_LINE {
                    let row = reader.read(index * from * inner, from * inner)?;
                    dispatch!(simd => mix_pixels(simd, taps, row, inner, results));
                    continue;
                }
                let own = index % to * taps.count..(index % to + 1) * taps.count;
                for (column, sums) in (0..).step_by(2 * BLOCK).zip(results.chunks_mut(2 * BLOCK)) {
                    sums.fill(0.0);
                    for (&position, &weight) in taps.positions[own.clone()].iter().zip(&taps.weights[own.clone()]) {
                        let line: &[T] = reader.read((index / to * from + position as usize) * inner + column, sums.len())?;
                        dispatch!(_simd => for (sum, value) in sums.iter_mut().zip(line) {
                            *sum += weight * value;
                        });
                    }
                }
            }
            Ok(())
        })
    })
}

/// A pixel's last vector runs on into the next pixels, which are written later.
#[inline(always)]
fn mix_pixels<T: Real, S: Simd>(simd: S, taps: Taps<T>, row: &[T], inner: usize, results: &mut [T]) {
    if inner == 1 {
        for (result, own) in results.iter_mut().zip(taps.each()) {
            *result = own.fold(T::ZERO, |sum, (position, weight)| sum + weight * row[position]);
        }
        return;
    }
    for (at, own) in taps.each().enumerate() {
        let mut channel = 0;
        while channel < inner {
            let mut sum = Lanes::<T, S>::splat(simd, T::ZERO);
            for (position, weight) in own.clone() {
                sum = Lanes::within(simd, &row[position * inner + channel..]).mul_add(weight, sum);
            }
            sum.store_within(&mut results[at * inner + channel..]);
            channel += Lanes::<T, S>::LEN;
        }
    }
}
