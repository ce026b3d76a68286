//! Weighted sums of the positions along an axis.

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::reader::Reader;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{DType, Element, Result};

/// With so many elements after the axis, each result's line is a sum of whole lines.
const LONG_LINE: usize = 64;

/// Elements of transposed rows and their results, which should fit the L2 cache.
const MOST_TRANSPOSED: usize = 1 << 18;

/// The axis before and after, and the elements that follow each of its positions.
#[derive(Clone, Copy)]
struct Sizes {
    from: usize,
    to: usize,
    inner: usize,
}

/// The sources of each result, and their weights.
#[derive(Clone, Copy)]
struct Taps<'a, T> {
    positions: &'a [i64],
    weights: &'a [T],
    count: usize,
}

impl<'a, T: Real> Taps<'a, T> {
    fn from(self, result: usize) -> Self {
        Taps {
            positions: &self.positions[result * self.count..],
            weights: &self.weights[result * self.count..],
            ..self
        }
    }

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
    let (input, inner) = (inputs[0], output.shape[axis + 1..].iter().product());
    let sizes = Sizes { from: input.shape()[axis], to: output.shape[axis], inner };
    with_real!(output.dtype, T => {
        let (positions, weights) = (inputs[1].dense::<i64>()?, inputs[2].dense::<T>()?);
        let taps = Taps { positions: positions.values(), weights: weights.values(), count: inputs[1].width() };
        match input.dtype {
            _ if inner < LONG_LINE => by_rows(taps, sizes, input, output.values()),
            DType::U8 if T::DTYPE == DType::F32 => by_lines(taps, sizes, input.dense::<u8>()?.values(), output.values()),
            _ => by_lines(taps, sizes, input.dense::<T>()?.values(), output.values()),
        }
    })
}

fn by_lines<T: Real, E: Element>(taps: Taps<T>, sizes: Sizes, input: &[E], results: &mut [T]) -> Result<()> {
    let Sizes { from, to, inner } = sizes;
    let (size, per_task) =
        (results.len(), threads::items_per_task(results.len() / inner, inner * taps.count) * inner);
    threads::for_chunks(results, per_task, size.saturating_mul(taps.count), |start, mut chunk| {
        let (mut image, mut first) = (start / inner / to, start / inner % to);
        while !chunk.is_empty() {
            let results = chunk.split_off_mut(..chunk.len().min((to - first) * inner)).expect("it fits");
            mix_lines(taps.from(first), &input[image * from * inner..], inner, results);
            (image, first) = (image + 1, 0);
        }
        Ok(())
    })
}

/// Where there are enough rows, a few are transposed, and so make long lines.
fn by_rows<T: Real>(
    taps: Taps<T>,
    Sizes { from, to, inner }: Sizes,
    input: View,
    results: &mut [T],
) -> Result<()> {
    let (from, to, input) = (from * inner, to * inner, input.untransposed()?);
    let (rows, group) = (results.len() / to, LONG_LINE.div_ceil(inner).next_multiple_of(16));
    let group = if 4 * rows >= group && (from + to) * group <= MOST_TRANSPOSED { group } else { 1 };
    let work = from + to * taps.count;
    threads::for_chunks(
        results,
        threads::items_per_task(rows, work).next_multiple_of(group) * to,
        rows.saturating_mul(work),
        |start, chunk| {
            let mut reader = Reader::new(input.view(), T::DTYPE);
            let mut room = Scratch::<T>::new(if group > 1 { (from + to) * group } else { 0 })?;
            for (first, results) in (start / to..).step_by(group).zip(chunk.chunks_mut(group * to)) {
                let count = results.len() / to;
                let rows = reader.read(first * from, count * from)?;
                if group == 1 {
                    dispatch!(simd => mix_pixels(simd, taps, rows, inner, results));
                    continue;
                }
                let (lines, mixed) = room.split_at_mut(from * group);
                if count < group {
                    lines.fill(T::ZERO);
                }
                MatrixMut::new(lines, group)
                    .block(0..from, 0..count)
                    .copy_from(Matrix::row_major(rows, count, from).transposed());
                mix_lines::<T, T>(taps, lines, inner * group, mixed);
                MatrixMut::new(results, to)
                    .copy_from(Matrix::row_major(mixed, to, group).block(0..to, 0..count).transposed());
            }
            Ok(())
        },
    )
}

/// For long lines. The last piece of each overlaps the one before.
fn mix_lines<T: Real, E: Element>(taps: Taps<T>, lines: &[E], len: usize, results: &mut [T]) {
    #[inline(always)]
    fn mix_line<T: Real, E: Element, S: Simd>(
        simd: S,
        taps: impl Iterator<Item = (usize, T)> + Clone,
        lines: &[E],
        results: &mut [T],
    ) {
        let (len, piece, lanes) = (results.len(), Floats::<S, BUNDLE, T>::LEN, Lanes::<T, S>::LEN);
        for column in (0..len).step_by(piece) {
            let (column, mut sums) = (column.min(len - piece), Floats::<S, BUNDLE, T>::splat(simd, T::ZERO));
            for (position, weight) in taps.clone() {
                let values = &lines[position * len + column..][..piece];
                for (sum, values) in sums.0.iter_mut().zip(values.chunks_exact(lanes)) {
                    *sum = Lanes::<T, S>::from_fn(
                        simd,
                        #[inline(always)]
                        |lane| values[lane].cast(),
                    )
                    .mul_add(weight, *sum);
                }
            }
            sums.store_slice(&mut results[column..]);
        }
    }
    dispatch!(simd => for (results, own) in results.chunks_exact_mut(len).zip(taps.each()) {
        mix_line(simd, own, lines, results);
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
