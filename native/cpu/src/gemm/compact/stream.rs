//! The dot products of a few rows with every line of a compact matrix, as fast as memory gives the lines.
//!
//! A vector of words is taken apart with masks, which leaves its values out of order. So the rows are put into that
//! order instead.

use super::lines::{Compact, Lines};
use crate::gemm::dot_rows;
use crate::isa::{Present, prefetch_near};
use crate::matrix::{Matrix, MatrixMut};
use crate::memory::Scratch;
use crate::simd::{BUNDLE, F32s, Floats, Simd};
use crate::threads;
use corten_base::{DType, Result};

/// Lines that are read side by side. They lie far apart, since neighbours confuse the prefetcher.
const STREAMS: usize = BUNDLE;

/// How many words ahead each stream fetches.
const AHEAD: usize = 256;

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
            let Some(words) =
                words.filter(|_| matrix.values.dtype != DType::F16 && matrix.len.is_multiple_of(2))
            else {
                return widen_and_dot(input, lines, target);
            };
            for (index, row) in rows.iter().enumerate() {
                let sums = target.row(index);
                match bits {
                    16 => dispatch!(isa, simd => row.dot::<_, 2>(simd, words, lines, sums)),
                    8 => dispatch!(isa, simd => row.dot::<_, 4>(simd, words, lines, sums)),
                    4 => dispatch!(isa, simd => row.dot::<_, 8>(simd, words, lines, sums)),
                    _ => dispatch!(isa, simd => row.dot::<_, 16>(simd, words, lines, sums)),
                }
            }
            Ok(())
        })
    })
}

/// For float16, and for lines that do not start words.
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
        for (from, to) in row.chunks(parts * lanes).zip(values.chunks_exact_mut(parts * lanes)) {
            for (part, (to, factor)) in to.chunks_exact_mut(lanes).zip(factors).enumerate() {
                to.iter_mut()
                    .zip(from.iter().skip(part).step_by(parts))
                    .for_each(|(to, from)| *to = from * factor);
            }
        }
        Ok(Row { values, totals, unit })
    }

    /// A word has `PARTS` values: two bfloat16s, or more codes.
    #[inline(always)]
    fn dot<S: Simd, const PARTS: usize>(&self, simd: S, words: &[f32], lines: &Lines, results: &mut [f32]) {
        let (lanes, len, last) = (F32s::<S>::LEN, lines.len / PARTS, results.len() - 1);
        let (share, groups) = (results.len().div_ceil(STREAMS), self.totals.len());
        let (shift, [scales, biases]) =
            lines.groups.map_or((0, [&[][..]; 2]), |(how, numbers)| ((how.group / PARTS).ilog2(), numbers));
        let lane_groups = F32s::from_fn(simd, |lane| f32::from_bits(lane as u32 >> shift));
        for turn in 0..share {
            // Streams that run out repeat the final line, so that every line takes the same instructions.
            let chosen = [turn, turn + share, turn + 2 * share, turn + 3 * share].map(|line| line.min(last));
            let mut sums = Floats::<S, STREAMS>::splat(simd, 0.0);
            for (at, values) in (0..).step_by(lanes).zip(self.values.chunks_exact(PARTS * lanes)) {
                for line in chosen {
                    prefetch_near(words.as_ptr().wrapping_add(line * len + at + AHEAD));
                }
                let packed = load(simd, words, chosen, (len, at));
                if PARTS == 2 {
                    let [even, odd] = [packed.to_bits() << 16, packed.to_bits() & 0xffff_0000];
                    let low = even.to_float() * repeated(simd, values, 0);
                    sums = sums + odd.to_float().mul_add(repeated(simd, values, 1), low);
                } else {
                    let scales = load(simd, scales, chosen, (groups, at >> shift)).permuted(lane_groups);
                    sums = dot_codes::<S, PARTS>(packed, values).mul_add(scales, sums);
                }
            }
            for at in (0..groups).step_by(lanes) {
                let totals = Floats([F32s::within(simd, &self.totals[at..]); STREAMS]);
                sums = load(simd, biases, chosen, (groups, at)).mul_add(totals, sums);
            }
            for (line, sums) in chosen.into_iter().zip(sums.0) {
                results[line] = sums.reduce_sum() * self.unit;
            }
        }
    }
}

fn lane_count<S: Simd>(_: S) -> usize {
    F32s::<S>::LEN
}

/// A vector of each chosen line of `len` values from `at` on, with zeros past its end.
#[inline(always)]
fn load<S: Simd>(
    simd: S,
    all: &[f32],
    chosen: [usize; STREAMS],
    (len, at): (usize, usize),
) -> Floats<S, STREAMS> {
    let (mut vectors, count) = (Floats::splat(simd, 0.0), len - at);
    assert!(chosen[STREAMS - 1] * len + len <= all.len());
    for (vector, line) in vectors.0.iter_mut().zip(chosen) {
        // SAFETY: the lines rise, and the last one lies inside `all`.
        let rest = unsafe { std::slice::from_raw_parts(all.as_ptr().add(line * len + at), count) };
        *vector = F32s::within(simd, rest);
    }
    vectors
}

#[inline(always)]
fn repeated<S: Simd>(simd: S, values: &[f32], part: usize) -> Floats<S, STREAMS> {
    Floats([F32s::from_slice(simd, &values[part * F32s::<S>::LEN..][..F32s::<S>::LEN]); STREAMS])
}

/// The highest code is shifted down, since its top bit would be a sign.
#[inline(always)]
fn dot_codes<S: Simd, const PARTS: usize>(words: Floats<S, STREAMS>, values: &[f32]) -> Floats<S, STREAMS> {
    let (simd, words, bits) = (words.simd(), words.to_bits(), 32 / PARTS);
    let mut sums = (words >> (32 - bits as u32)).as_integers() * repeated(simd, values, PARTS - 1);
    for part in 0..PARTS - 1 {
        sums = (words & ((1 << bits) - 1) << (part * bits))
            .as_integers()
            .mul_add(repeated(simd, values, part), sums);
    }
    sums
}
