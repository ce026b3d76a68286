//! The dot products of a few rows with every line of a compact matrix, as fast as memory gives the lines.
//!
//! A vector of words is taken apart with masks, which leaves its values out of order. So the rows are put into that
//! order instead.

use super::lines::{Compact, Lines};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::dot_rows;
use crate::memory::Scratch;
use crate::simd::isa::{Present, prefetch_near};
use crate::simd::{BUNDLE, F32s, Floats, Simd};
use crate::threads;
use corten_base::{DType, Result};

/// Lines that are read side by side. They lie far apart, since neighbours confuse the prefetcher.
const STREAMS: usize = BUNDLE;

/// How many words ahead each stream fetches.
const AHEAD: usize = 384;

/// A task's lines stay in the L2 cache for the next row.
const TASK_BYTES: usize = 512 << 10;

pub(super) fn dot_lines(input: Matrix<f32>, matrix: Compact, sums: MatrixMut<f32>) -> Result<()> {
    let (isa, bits) = (Present::current(), matrix.groups.map_or(16, |(how, _)| how.bits));
    let rows =
        (0..input.rows()).map(|row| Row::new(isa, input.row(row), matrix)).collect::<Result<Vec<_>>>()?;
    let tasks =
        (matrix.count * matrix.len * bits / 8).div_ceil(TASK_BYTES).next_multiple_of(threads::count());
    let per_task = matrix.count.div_ceil(tasks).next_multiple_of(16);
    threads::for_each(matrix.count.div_ceil(per_task), matrix.count * matrix.len / 2, |task| {
        let own = task * per_task..matrix.count.min((task + 1) * per_task);
        // SAFETY: each task has its own columns.
        let mut target = unsafe { sums.share_block(0..rows.len(), own.clone()) };
        matrix.with_lines(own, |lines| {
            let words = bytemuck::try_cast_slice(lines.bytes).ok();
            let Some(words) = words.filter(|_| matrix.len.is_multiple_of(2)) else {
                return widen_and_dot(input, lines, target);
            };
            for (index, row) in rows.iter().enumerate() {
                let sums = target.row(index);
                match (bits, matrix.values.dtype) {
                    (_, DType::F16) => {
                        dispatch!(isa, simd => row.dot::<_, 2, true>(simd, words, lines, sums))
                    }
                    (16, _) => dispatch!(isa, simd => row.dot::<_, 2, false>(simd, words, lines, sums)),
                    (8, _) => dispatch!(isa, simd => row.dot::<_, 4, false>(simd, words, lines, sums)),
                    (4, _) => dispatch!(isa, simd => row.dot::<_, 8, false>(simd, words, lines, sums)),
                    _ => dispatch!(isa, simd => row.dot::<_, 16, false>(simd, words, lines, sums)),
                }
            }
            Ok(())
        })
    })
}

/// For lines that do not start words.
fn widen_and_dot(input: Matrix<f32>, lines: &Lines, mut sums: MatrixMut<f32>) -> Result<()> {
    let mut wide = Scratch::new(STREAMS * lines.len)?;
    for first in (0..sums.columns()).step_by(STREAMS) {
        let count = STREAMS.min(sums.columns() - first);
        (first..first + count)
            .zip(wide.chunks_exact_mut(lines.len))
            .for_each(|(line, target)| lines.widen(line, 0, target));
        for row in 0..input.rows() {
            let results = &mut sums.row(row)[first..first + count];
            dispatch!(simd => dot_rows(simd, input.row(row), Matrix::row_major(&wide, count, lines.len), results));
        }
    }
    Ok(())
}

/// A row of the input, made ready for a matrix.
struct Row {
    /// For each vector of words, a vector for each part of a word. Codes are not shifted down, so these are divided.
    values: Scratch<f32>,
    /// Of each group, for its bias.
    totals: Scratch<f32>,
    /// The power of two that was taken out, so that those divisions do not underflow.
    unit: f32,
}

impl Row {
    fn new(isa: Present, row: &[f32], matrix: Compact) -> Result<Row> {
        let groups = matrix.groups.map(|(how, _)| how);
        let (parts, lanes) =
            (groups.map_or(2, |how| how.per_word()), dispatch!(isa, simd => lane_count(simd)));
        let mut values = Scratch::zeroed(row.len().next_multiple_of(parts * lanes))?;
        let mut totals = Scratch::new(groups.map_or(0, |how| row.len() / how.group))?;
        let (mut unit, mut factors) = (1.0, [1.0; 16]);
        if let Some(how) = groups {
            let largest =
                dispatch!(_simd => row.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())));
            unit = f32::from_bits((largest >> 23).clamp(1, 127) << 23);
            for (part, factor) in factors[..parts].iter_mut().enumerate() {
                *factor = unit.recip() / if part + 1 < parts { (1 << (part * how.bits)) as f32 } else { 1.0 };
            }
            dispatch!(isa, simd => for (total, group) in totals.iter_mut().zip(row.chunks_exact(how.group)) {
                *total = crate::math::lanes::sum(simd, group) as f32 / unit;
            });
        }
        values[..row.len()].copy_from_slice(row);
        match parts {
            _ if matrix.values.dtype == DType::F16 => {}
            2 => dispatch!(isa, simd => reorder::<_, 2>(simd, &mut values, &factors)),
            4 => dispatch!(isa, simd => reorder::<_, 4>(simd, &mut values, &factors)),
            8 => dispatch!(isa, simd => reorder::<_, 8>(simd, &mut values, &factors)),
            _ => dispatch!(isa, simd => reorder::<_, 16>(simd, &mut values, &factors)),
        }
        Ok(Row { values, totals, unit })
    }

    /// A word has `PARTS` values: two bfloat16s or float16s, or more codes.
    #[inline(always)]
    fn dot<S: Simd, const PARTS: usize, const IS_F16: bool>(
        &self,
        simd: S,
        words: &[f32],
        lines: &Lines,
        results: &mut [f32],
    ) {
        let (lanes, len, last) = (F32s::<S>::LEN, lines.len / PARTS, results.len() - 1);
        let (share, groups) = (results.len().div_ceil(STREAMS), self.totals.len());
        let (shift, [scales, biases]) =
            lines.groups.map_or((0, [&[][..]; 2]), |(how, numbers)| ((how.group / PARTS).ilog2(), numbers));
        let lane_groups = F32s::from_fn(simd, |lane| f32::from_bits(lane as u32 >> shift));
        let (whole, rest) = self.values.split_at(len / lanes * lanes * PARTS);
        for turn in 0..share {
            // Streams that run out repeat the final line, so that every line takes the same instructions.
            let chosen = [turn, turn + share, turn + 2 * share, turn + 3 * share].map(|line| line.min(last));
            let [words, scales, biases] = [
                Streams::new(words, chosen, len),
                Streams::new(scales, chosen, groups),
                Streams::new(biases, chosen, groups),
            ];
            let mut sums = Floats::<S, STREAMS>::splat(simd, 0.0);
            let is_roomy = PARTS == 2 || scales.room >= groups + lanes;
            for (at, values) in (0..).step_by(lanes).zip(whole.chunks_exact(PARTS * lanes)) {
                words.prefetch(at + AHEAD);
                let products = products::<S, PARTS, IS_F16>(words.whole(simd, at), values);
                sums = if PARTS == 2 {
                    sums + products
                } else {
                    // The lanes that belong to the next line are not picked.
                    let scales = if is_roomy {
                        scales.whole(simd, at >> shift)
                    } else {
                        scales.within(simd, at >> shift)
                    };
                    products.mul_add(scales.permuted(lane_groups), sums)
                };
            }
            if !rest.is_empty() {
                let at = len / lanes * lanes;
                words.prefetch(at + AHEAD);
                let products = products::<S, PARTS, IS_F16>(words.within(simd, at), rest);
                sums = sums
                    + if PARTS == 2 {
                        products
                    } else {
                        products * scales.within(simd, at >> shift).permuted(lane_groups)
                    };
            }
            for at in (0..groups).step_by(lanes) {
                let totals = Floats([F32s::within(simd, &self.totals[at..]); STREAMS]);
                sums = biases.within(simd, at).mul_add(totals, sums);
            }
            for (line, sums) in chosen.into_iter().zip(sums.0) {
                results[line] = sums.reduce_sum() * self.unit;
            }
        }
    }
}

/// Gathers each part of some words into a vector of its own, times its factor.
#[inline(always)]
fn reorder<S: Simd, const PARTS: usize>(simd: S, values: &mut [f32], factors: &[f32]) {
    let lanes = F32s::<S>::LEN;
    for block in values.chunks_exact_mut(PARTS * lanes) {
        let mut vectors = [F32s::splat(simd, 0.0); PARTS];
        vectors
            .iter_mut()
            .zip(block.chunks_exact(lanes))
            .for_each(|(vector, from)| *vector = F32s::from_slice(simd, from));
        for _ in 0..PARTS.ilog2() {
            let mixed = vectors;
            for pair in 0..PARTS / 2 {
                [vectors[pair], vectors[PARTS / 2 + pair]] =
                    simd.deinterleave(mixed[2 * pair], mixed[2 * pair + 1]);
            }
        }
        for ((vector, to), &factor) in vectors.into_iter().zip(block.chunks_exact_mut(lanes)).zip(factors) {
            (vector * factor).store_slice(to);
        }
    }
}

fn lane_count<S: Simd>(_: S) -> usize {
    F32s::<S>::LEN
}

/// Lines of `len` values that are read side by side.
struct Streams<'a> {
    all: &'a [f32],
    starts: [usize; STREAMS],
    len: usize,
    /// At least this many values lie at and after each start.
    room: usize,
}

impl<'a> Streams<'a> {
    #[inline(always)]
    fn new(all: &'a [f32], chosen: [usize; STREAMS], len: usize) -> Self {
        let starts = [chosen[0] * len, chosen[1] * len, chosen[2] * len, chosen[3] * len];
        let last = starts[0].max(starts[1]).max(starts[2].max(starts[3]));
        Streams { all, starts, len, room: all[last..].len() }
    }

    #[inline(always)]
    fn prefetch(&self, at: usize) {
        for start in self.starts {
            prefetch_near(self.all.as_ptr().wrapping_add(start + at));
        }
    }

    /// A vector of each, which may run on into the next line.
    #[inline(always)]
    fn whole<S: Simd>(&self, simd: S, at: usize) -> Floats<S, STREAMS> {
        assert!(at + F32s::<S>::LEN <= self.room);
        let mut vectors = Floats::splat(simd, 0.0);
        for (vector, start) in vectors.0.iter_mut().zip(self.starts) {
            // SAFETY: there is room, by the assertion.
            *vector = unsafe { F32s::read(simd, self.all.as_ptr().add(start + at)) };
        }
        vectors
    }

    /// A vector of each, with zeros past the end of its line.
    #[inline(always)]
    fn within<S: Simd>(&self, simd: S, at: usize) -> Floats<S, STREAMS> {
        let (mut vectors, count) = (Floats::splat(simd, 0.0), self.len - at);
        if at + F32s::<S>::LEN <= self.room {
            vectors = self.whole(simd, at);
            vectors.0.iter_mut().for_each(|vector| *vector = vector.first(count));
        } else {
            for (vector, start) in vectors.0.iter_mut().zip(self.starts) {
                *vector = F32s::within(simd, &self.all[start + at..][..count]);
            }
        }
        vectors
    }
}

#[inline(always)]
fn repeated<S: Simd>(simd: S, values: &[f32], part: usize) -> Floats<S, STREAMS> {
    Floats([F32s::from_slice(simd, &values[part * F32s::<S>::LEN..][..F32s::<S>::LEN]); STREAMS])
}

/// In each lane, the sum of a word's values times the row's.
#[inline(always)]
fn products<S: Simd, const PARTS: usize, const IS_F16: bool>(
    packed: Floats<S, STREAMS>,
    values: &[f32],
) -> Floats<S, STREAMS> {
    let (simd, words, bits) = (packed.simd(), packed.to_bits(), 32 / PARTS);
    if PARTS == 2 {
        let [mut low, mut high] = [(words << 16).to_float(), (words & 0xffff_0000).to_float()];
        for stream in (0..STREAMS).filter(|_| IS_F16) {
            [low.0[stream], high.0[stream]] = simd.widen_halves(packed.0[stream]);
        }
        return high.mul_add(repeated(simd, values, 1), low * repeated(simd, values, 0));
    }
    // The highest code is shifted down, since its top bit would be a sign.
    let mut sums = (words >> (32 - bits as u32)).as_integers() * repeated(simd, values, PARTS - 1);
    for part in 0..PARTS - 1 {
        sums = (words & ((1 << bits) - 1) << (part * bits))
            .as_integers()
            .mul_add(repeated(simd, values, part), sums);
    }
    sums
}
