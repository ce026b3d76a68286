//! Scaled dot-product attention. Scores exist for one block of queries at a time.

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::reader::Reader;
use crate::gemm::{Epilogue, Packed, Right, dot_rows, has_contiguous_rows, multiply_block};
use crate::layers::softmax::exponentiate;
use crate::math::lanes;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::Simd;
use crate::simd::isa::Present;
use crate::{Output, View, threads};
use corten_base::{AttentionOp, Element, Result};
use std::ops::Range;

/// Queries whose scores are held at once, and queries that share one packing of the keys.
const BLOCK: usize = 24;
const TASK: usize = 10 * BLOCK;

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
    keys: Matrix<'a, T>,
    values: Matrix<'a, T>,
    /// The mask, and the index in it of this head's first score.
    mask: Option<(View<'a>, usize)>,
}

pub(crate) fn attention(op: &AttentionOp, inputs: &[View], output: &mut Output) -> Result<()> {
    let &[batch, query_count, heads, width] = output.shape else { unreachable!("inference gives four axes") };
    let (key_heads, key_count) = (inputs[1].shape()[1], inputs[1].shape()[2]);
    let parts = divide(op, query_count, key_count);
    let scores: usize = parts.iter().map(|part| part.queries.len() * part.keys.len()).sum();
    let work = (batch * heads * (scores + 16 * key_count)).saturating_mul(width / 3 + 5);
    with_real!(output.dtype, T => {
        let queries = inputs[0].typed::<T>(has_contiguous_rows)?;
        let (keys, values) = (inputs[1].typed::<T>(|_| true)?, inputs[2].typed::<T>(|_| true)?);
        let (queries, keys, values) = (queries.view(), keys.view(), values.view());
        let head_at = |index: usize| {
            let key_index = index / (heads / key_heads);
            Head::<T> {
                op,
                queries: Matrix::in_batch(queries, index),
                keys: Matrix::in_batch(keys, key_index),
                values: Matrix::in_batch(values, key_index),
                mask: inputs.get(3).map(|&mask| (mask, index * query_count * key_count)),
            }
        };
        output.write_as(|results: &mut [T]| {
            if query_count == 1 && has_contiguous_rows(keys.layout) {
                let sharing = heads / key_heads;
                return threads::for_chunks(results, sharing * width, work, |start, results| {
                    attend_once(op, [queries, keys, values], inputs.get(3).copied(), start / width, MatrixMut::new(results, width))?;
                    (start / width..).zip(results.chunks_mut(width)).try_for_each(|(index, results)| {
                        head_at(index).mend(&parts[parts.len() - 1], MatrixMut::new(results, width))
                    })
                });
            }
            let results = MatrixMut::new(results, heads * width);
            threads::for_each(batch * parts.len() * heads, work, |task| {
                let (example, part, head) = (task / heads / parts.len(), &parts[task / heads % parts.len()], task % heads);
                let rows = example * query_count + part.queries.start..example * query_count + part.queries.end;
                // SAFETY: each task has its own queries of its own head.
                let mut target = unsafe { results.share_block(rows, head * width..(head + 1) * width) };
                let head = head_at(example * heads + head);
                head.attend(part, target.block(0..part.queries.len(), 0..width))?;
                head.mend(part, target)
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
            let share = weigh(simd, (op.scale.cast(), bias, count), &mut scores, weights);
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

fn divide(op: &AttentionOp, query_count: usize, key_count: usize) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut add_sequence = |queries: Range<usize>, keys: Range<usize>| {
        for start in queries.clone().step_by(TASK) {
            parts.push(Part {
                queries: start..queries.end.min(start + TASK),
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

impl<T: Real> Head<'_, T> {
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
            if let Some((mask, start)) = self.mask.filter(|_| count > 0) {
                let start = start + query * self.keys.rows() + first;
                scores.copy_from_slice(Reader::new(mask, f64::DTYPE).read(start, count)?);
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

    fn attend(&self, part: &Part, mut target: MatrixMut<T>) -> Result<()> {
        let (isa, depth, width) = (Present::current(), self.queries.columns(), target.columns());
        let seen = part.keys.start..part.keys.start + self.visible(part, part.queries.end - 1).max(1);
        let keys = Packed::new(isa, self.keys.block(seen.clone(), 0..depth).transposed())?;
        let values = Packed::new(isa, self.values.block(seen.clone(), 0..width))?;
        let room = BLOCK.min(part.queries.len()) * seen.len().next_multiple_of(16);
        let (mut scores, mut weights) = (Scratch::<T>::new(room)?, Scratch::<T>::new(room)?);
        let mut mask = self.mask.map(|(mask, first)| (Reader::new(mask, T::DTYPE), first));
        let scale: T = self.op.scale.cast();

        for start in part.queries.clone().step_by(BLOCK) {
            let queries = start..part.queries.end.min(start + BLOCK);
            // Rows are padded to whole vectors; the packed keys are zero there.
            let count = self.visible(part, queries.end - 1).max(1);
            let stride = count.next_multiple_of(16.min(keys.width()));
            let (scores, weights) =
                (&mut scores[..queries.len() * stride], &mut weights[..queries.len() * stride]);
            let left = self.queries.block(queries.clone(), 0..depth);
            multiply_block(
                isa,
                left,
                Right::Packed(&keys, 0),
                &Epilogue::NONE,
                MatrixMut::new(scores, stride),
            )?;

            let mut shares = [T::ZERO; BLOCK];
            let rows = scores.chunks_exact_mut(stride).zip(weights.chunks_exact_mut(stride));
            for ((query, share), (scores, weights)) in queries.clone().zip(&mut shares).zip(rows) {
                let visible = self.visible(part, query);
                let bias = match &mut mask {
                    Some((reader, first)) => {
                        reader.read(*first + query * self.keys.rows() + seen.start, visible)?
                    }
                    None => &[],
                };
                *share = dispatch!(isa, simd => weigh(simd, (scale, bias, visible), scores, weights));
            }

            let weights = Matrix::row_major(weights, queries.len(), stride).block(0..queries.len(), 0..count);
            let mut results =
                target.block(start - part.queries.start..queries.end - part.queries.start, 0..width);
            multiply_block(
                isa,
                weights,
                Right::Packed(&values, 0),
                &Epilogue::NONE,
                results.block(0..queries.len(), 0..width),
            )?;
            dispatch!(isa, _simd => for (row, &share) in shares[..queries.len()].iter().enumerate() {
                for result in results.row(row) {
                    *result *= share;
                }
            });
        }
        Ok(())
    }
}

/// Writes one query's unnormalized weights and returns the factor that normalizes them. A query that sees no
/// key gets zeros.
#[inline(always)]
fn weigh<T: Real, S: Simd>(
    simd: S,
    (scale, bias, visible): (T, &[T], usize),
    scores: &mut [T],
    weights: &mut [T],
) -> T {
    for score in scores.iter_mut() {
        *score *= scale;
    }
    for (score, &bias) in scores.iter_mut().zip(bias) {
        *score += bias;
    }
    scores[visible..].fill(T::LOWEST);
    let max = lanes::max(simd, scores);
    let total =
        exponentiate::<T, S, false>(simd, scores, if max == T::LOWEST { T::ZERO } else { max }, weights);
    if total == 0.0 { T::ZERO } else { total.recip().cast() }
}
