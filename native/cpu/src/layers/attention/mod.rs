//! Scaled dot-product attention.

mod blocks;
mod cached;
mod gradients;
mod short;
pub(crate) mod step;
mod stored;

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::reader::Reader;
use crate::gemm::{Epilogue, Right, dot_rows, has_contiguous_rows, multiply_block};
use crate::layers::softmax::exponentiate;
use crate::math::lanes;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::Simd;
use crate::simd::isa::Present;
use crate::{Output, View, threads};
use corten_base::{AttentionOp, DType, Element, Result};
pub(crate) use gradients::gradients;
use std::ops::Range;
use stored::Stored;

/// Queries that share one copy of the keys and values. No result depends on it.
const TASK: usize = 256;

/// Some queries of one sequence, and the keys of that sequence.
struct Part {
    queries: Range<usize>,
    keys: Range<usize>,
    /// One past the sequence's last query, which a causal mask aligns with its last key.
    queries_end: usize,
}

/// One head of one batch element.
struct Head<'a, T> {
    op: &'a AttentionOp,
    queries: Matrix<'a, T>,
    keys: Stored<'a, T>,
    values: Stored<'a, T>,
    mask: Option<Matrix<'a, T>>,
}

pub(crate) fn attention<'a>(op: &AttentionOp, inputs: &[View<'a>], output: &mut Output) -> Result<()> {
    let &[batch, query_count, heads, width] = output.shape else { unreachable!("inference gives four axes") };
    if output.dtype != DType::F64 && cached::serves(inputs) {
        return output.write_as(|results| cached::attend(op.scale, inputs, results));
    }
    let (key_heads, key_count) = (inputs[1].shape()[1], inputs[1].shape()[2]);
    let is_plenty = batch * heads * (query_count / TASK) >= 12 * threads::count();
    let parts = divide(op, [query_count, key_count], if is_plenty { 2 * TASK } else { TASK });
    let scores: usize = parts.iter().map(|part| part.queries.len() * part.keys.len()).sum();
    let work = (batch * heads * (scores + 16 * key_count)).saturating_mul(width / 3 + 5);
    with_real!(output.dtype, T => {
        let queries = inputs[0].typed::<T>(has_contiguous_rows)?;
        // A wide copy of a model's cache would take twice its memory, and another size with each part of a prompt.
        let widened = |x: &View<'a>| {
            let waits = x.dtype.size() == 2 && x.width() > 0 && has_contiguous_rows(x.layout) && query_count > 1
                && parts.iter().all(|part| part.keys.len() > short::MOST_KEYS);
            (!waits).then(|| x.typed::<T>(|_| true)).transpose()
        };
        let (keys, values) = (widened(&inputs[1])?, widened(&inputs[2])?);
        let keys = keys.as_ref().map_or(inputs[1], |wide| wide.view());
        let (queries, values) = (queries.view(), values.as_ref().map_or(inputs[2], |wide| wide.view()));
        let mask = inputs.get(3).map(|mask| mask.typed::<T>(|_| true)).transpose()?;
        let mask = mask.as_ref().map(|mask| mask.view());
        let head_at = |index: usize| Head::<T>::at(op, [queries, keys, values], mask, index);
        output.write_as(|results: &mut [T]| {
            if query_count == 1 && has_contiguous_rows(keys.layout) {
                let sharing = heads / key_heads;
                return threads::for_chunks(results, sharing * width, work, |start, results| {
                    attend_once(op, [queries, keys, values], mask, start / width, MatrixMut::new(results, width))?;
                    (start / width..).zip(results.chunks_mut(width)).try_for_each(|(index, results)| {
                        head_at(index).mend(&parts[parts.len() - 1], MatrixMut::new(results, width))
                    })
                });
            }
            let results = MatrixMut::new(results, heads * width);
            let count = batch * parts.len() * heads;
            let per_task = threads::GRAIN.div_ceil(work / count + 1);
            threads::for_each(count.div_ceil(per_task), work, |task| {
                let mut room = None;
                (task * per_task..count.min((task + 1) * per_task)).try_for_each(|item| {
                    let (example, part, head) = (item / heads / parts.len(), &parts[item / heads % parts.len()], item % heads);
                    let rows = example * query_count + part.queries.start..example * query_count + part.queries.end;
                    // SAFETY: each item has its own queries of its own head.
                    let mut target = unsafe { results.share_block(rows, head * width..(head + 1) * width) };
                    let (head, whole) = (head_at(example * heads + head), target.block(0..part.queries.len(), 0..width));
                    if head.has_few_keys(part) {
                        let room = match &mut room {
                            Some(room) => room,
                            None => room.insert(Scratch::zeroed(short::room_for(key_count, queries.width()))?),
                        };
                        head.attend_to_few(part, whole, room);
                    } else {
                        head.attend(part, whole)?;
                    }
                    head.mend(part, target)
                })
            })
        })
    })
}

/// One query for each of the heads from `first` on that share their keys, as in decoding. Packing the keys and
/// values would cost more than using them.
fn attend_once<T: Real>(
    op: &AttentionOp,
    [queries, keys, values]: [View; 3],
    mask: Option<View>,
    first: usize,
    target: MatrixMut<T>,
) -> Result<()> {
    let (isa, heads) = (Present::current(), target.rows());
    let (keys, values) =
        (Matrix::<T>::in_batch(keys, first / heads), Matrix::in_batch(values, first / heads));
    let (count, mut mask) = (keys.rows(), mask.map(|mask| Reader::new(mask, T::DTYPE)));
    let (mut scores, mut weights) = (Scratch::<T>::new(count)?, Scratch::<T>::new(heads * count)?);
    for (head, weights) in (first..).zip(weights.chunks_exact_mut(count)) {
        let bias = mask.as_mut().map_or(Ok(&[][..]), |reader| reader.read(head * count, count))?;
        dispatch!(isa, simd => {
            dot_rows(simd, Matrix::in_batch(queries, head).row(0), keys, &mut scores);
            let share = weigh(simd, (op.scale.cast(), bias), &mut scores, weights);
            for weight in weights {
                *weight *= share;
            }
        });
    }
    multiply_block(
        isa,
        Matrix::row_major(&weights, heads, count),
        Right::Plain(values),
        &Epilogue::NONE,
        target,
    )
}

fn divide(op: &AttentionOp, [query_count, key_count]: [usize; 2], len: usize) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut add_sequence = |queries: Range<usize>, keys: Range<usize>| {
        for start in queries.clone().step_by(len) {
            parts.push(Part {
                queries: start..queries.end.min(start + len),
                keys: keys.clone(),
                queries_end: queries.end,
            });
        }
    };
    match &op.sequence_lengths {
        None => add_sequence(0..query_count, 0..key_count),
        Some(lengths) => {
            let mut start = 0;
            for len in lengths {
                add_sequence(start..start + len, start..start + len);
                start += len;
            }
        }
    }
    parts
}

impl<'a, T: Real> Head<'a, T> {
    /// Heads are numbered through the batch.
    fn at(
        op: &'a AttentionOp,
        [queries, keys, values]: [View<'a>; 3],
        mask: Option<View<'a>>,
        index: usize,
    ) -> Self {
        let key_index = index / (queries.shape()[1] / keys.shape()[1]);
        Head {
            op,
            queries: Matrix::in_batch(queries, index),
            keys: Stored::in_batch(keys, key_index),
            values: Stored::in_batch(values, key_index),
            mask: mask.map(|mask| Matrix::in_batch(mask, index)),
        }
    }

    /// How many of the part's keys a query may see.
    fn visible(&self, part: &Part, query: usize) -> usize {
        part.keys.len().saturating_sub(if self.op.causal { part.queries_end - 1 - query } else { 0 })
    }

    /// The products multiply hidden keys by zero, which spreads their NaNs and infinities. So the queries whose
    /// results are not finite are taken again, with only the keys that they see.
    fn mend(&self, part: &Part, mut target: MatrixMut<T>) -> Result<()> {
        if self.mask.is_none() && !self.op.causal {
            return Ok(());
        }
        for (row, query) in part.queries.clone().enumerate() {
            let results = target.row(row);
            if results.iter().fold(true, |all, &each| all & (each > T::LOWEST) & (each < T::HIGHEST)) {
                continue;
            }
            let (count, first) = (self.visible(part, query), part.keys.start);
            let mut scores = Scratch::<f64>::zeroed(count)?;
            if let Some(mask) = self.mask {
                (first..).zip(&mut *scores).for_each(|(key, score)| *score = mask.get(query, key).cast());
            }
            for (key, score) in (first..).zip(&mut *scores).filter(|(_, bias)| **bias != f64::NEG_INFINITY) {
                let term = |(at, &own): (usize, &T)| own.cast::<f64>() * self.keys.get(key, at).cast::<f64>();
                *score += self.op.scale * self.queries.row(query).iter().enumerate().map(term).sum::<f64>();
            }
            let max = scores.iter().fold(f64::NEG_INFINITY, |max, &score| max.max(score));
            let seen = || (first..).zip(&*scores).filter(|(_, score)| **score != f64::NEG_INFINITY);
            let total: f64 = seen().map(|(_, score)| (score - max).exp()).sum();
            results.fill(T::ZERO);
            for (key, score) in seen() {
                let weight: T = ((score - max).exp() / total).cast();
                results
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, result)| *result += weight * self.values.get(key, at));
            }
        }
        Ok(())
    }
}

/// Writes one query's unnormalized weights and returns the factor that normalizes them. A query that sees no
/// key gets zeros.
#[inline(always)]
fn weigh<T: Real, S: Simd>(simd: S, (scale, bias): (T, &[T]), scores: &mut [T], weights: &mut [T]) -> T {
    for score in scores.iter_mut() {
        *score *= scale;
    }
    for (score, &bias) in scores.iter_mut().zip(bias) {
        *score += bias;
    }
    let max = lanes::max(simd, scores);
    let total =
        exponentiate::<T, S, false>(simd, scores, if max == T::LOWEST { T::ZERO } else { max }, weights);
    if total == 0.0 { T::ZERO } else { total.recip().cast() }
}
