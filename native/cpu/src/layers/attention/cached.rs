//! One query for each head against a long cache of float16 keys and values, as fast as memory gives those.
//!
//! The keys are cut into spans, so that a model with few key heads keeps every thread busy.

use crate::arrays::matrix::Matrix;
use crate::arrays::reader::Reader;
use crate::layers::softmax::exponentiate;
use crate::math::lanes;
use crate::memory::Scratch;
use crate::simd::isa::{Present, prefetch, prefetch_near};
use crate::simd::{F32s, Simd};
use crate::{View, threads};
use corten_base::{DType, Result, f16};

const SPAN: usize = 128;

/// The query heads that pass over their keys together.
const TOGETHER: usize = 4;

/// The keys ahead that are fetched.
const AHEAD: usize = 12;

pub(super) fn serves(inputs: &[View]) -> bool {
    let isa = Present::current();
    let fits = |x: &View| {
        x.dtype == DType::F16
            && x.layout.strides()[3] == 1
            && x.width().is_multiple_of(dispatch!(isa, simd => pair_len(simd)))
    };
    matches!(inputs, [queries, keys, values] if queries.shape()[2] == 1 && fits(keys) && fits(values))
}

fn pair_len<S: Simd>(_: S) -> usize {
    2 * F32s::<S>::LEN
}

/// Some keys with their values, and the queries of the heads that share them.
struct Span<'a> {
    scale: f32,
    queries: &'a [f32],
    keys: Matrix<'a, f16>,
    values: Matrix<'a, f16>,
}

pub(super) fn attend(scale: f64, inputs: &[View], results: &mut [f32]) -> Result<()> {
    let (isa, &[batch, key_heads, count, depth]) = (Present::current(), inputs[1].shape()) else {
        unreachable!("keys have four axes")
    };
    let (sharing, width, spans) = (inputs[0].shape()[1] / key_heads, inputs[2].width(), count.div_ceil(SPAN));
    let mut reader = Reader::new(inputs[0], DType::F32);
    let queries: &[f32] = reader.read(0, batch * key_heads * sharing * depth)?;
    // For each span and head: the weighted sums, the largest score and the total weight.
    let state = width + 2;
    let mut states = Scratch::<f32>::new(batch * key_heads * spans * sharing * state)?;
    let (work, tasks) = (results.len() * count, batch * key_heads * spans);
    let per_task = (tasks / (4 * threads::count())).max(1);
    threads::for_chunks(&mut states, per_task * sharing * state, work, |start, states| {
        for (task, states) in (start / (sharing * state)..).zip(states.chunks_exact_mut(sharing * state)) {
            let (head, first) = (task / spans, task % spans * SPAN);
            let part = |x: View<'_>| (first..count.min(first + SPAN), 0..x.width());
            let [keys, values] =
                [inputs[1], inputs[2]].map(|x| Matrix::in_batch(x, head).block(part(x).0, part(x).1));
            let together = sharing.div_ceil(sharing.div_ceil(TOGETHER));
            let own = queries[head * sharing * depth..][..sharing * depth].chunks(together * depth);
            for (queries, states) in own.zip(states.chunks_mut(together * state)) {
                let span = Span { scale: scale as f32, queries, keys, values };
                match queries.len() / depth {
                    1 => dispatch!(isa, simd => span.attend::<_, 1>(simd, states)),
                    2 => dispatch!(isa, simd => span.attend::<_, 2>(simd, states)),
                    3 => dispatch!(isa, simd => span.attend::<_, 3>(simd, states)),
                    _ => dispatch!(isa, simd => span.attend::<_, TOGETHER>(simd, states)),
                }
            }
        }
        Ok(())
    })?;
    dispatch!(isa, _simd => for (head, results) in results.chunks_exact_mut(width).enumerate() {
        let first = (head / sharing * spans * sharing + head % sharing) * state;
        let own = || states[first..].chunks(sharing * state).take(spans);
        let top = own().fold(f32::MIN, |top, state| top.max(state[width]));
        let mut total = 0.0;
        results.fill(0.0);
        for state in own() {
            let share = (state[width] - top).exp();
            total += share * state[width + 1];
            for (result, sum) in results.iter_mut().zip(state) {
                *result += share * sum;
            }
        }
        let share = if total == 0.0 { 0.0 } else { 1.0 / total };
        for result in results {
            *result *= share;
        }
    });
    Ok(())
}

#[inline(always)]
fn widened<S: Simd>(simd: S, row: *const f16, at: usize) -> [F32s<S>; 2] {
    // SAFETY: callers stay within a row, whose length is whole pairs of vectors.
    simd.widen_halves(unsafe { F32s::read(simd, row.add(at).cast()) })
}

impl Span<'_> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn attend<S: Simd, const HEADS: usize>(&self, simd: S, states: &mut [f32]) {
        let (count, depth, width, lanes) =
            (self.keys.rows(), self.keys.columns(), self.values.columns(), F32s::<S>::LEN);
        assert!(
            self.queries.len() == HEADS * depth
                && depth.is_multiple_of(2 * lanes)
                && width.is_multiple_of(2 * lanes)
        );
        let (zero, mut scores, mut weights) =
            (F32s::splat(simd, 0.0), [[0.0; SPAN]; HEADS], [[0.0; SPAN]; HEADS]);
        for first in (0..count).step_by(2) {
            let (pair, mut sums) = ([first, (first + 1).min(count - 1)], [[zero; HEADS]; 2]);
            for key in pair {
                (0..depth).step_by(32).for_each(|at| prefetch_near(self.keys.address(key + AHEAD, at)));
                (0..width).step_by(32).for_each(|at| prefetch(self.values.address(key, at)));
            }
            for at in (0..depth).step_by(2 * lanes) {
                let keys = [
                    widened(simd, self.keys.address(pair[0], 0), at),
                    widened(simd, self.keys.address(pair[1], 0), at),
                ];
                for head in 0..HEADS {
                    for half in 0..2 {
                        // SAFETY: within the queries, by the assertion.
                        let query = unsafe {
                            F32s::read(simd, self.queries.as_ptr().add(head * depth + at + half * lanes))
                        };
                        for key in 0..2 {
                            sums[key][head] = keys[key][half].mul_add(query, sums[key][head]);
                        }
                    }
                }
            }
            for head in 0..HEADS {
                for key in 0..2 {
                    scores[head][first + key] = sums[key][head].reduce_sum() * self.scale;
                }
            }
        }
        for head in 0..HEADS {
            let top = lanes::max(simd, &scores[head][..count]).max(f32::MIN);
            let total =
                exponentiate::<f32, S, false>(simd, &scores[head][..count], top, &mut weights[head][..count]);
            states[head * (width + 2) + width..][..2].copy_from_slice(&[top, total as f32]);
        }
        for at in (0..width).step_by(2 * lanes) {
            let mut sums = [[zero; 2]; HEADS];
            for key in 0..count.min(SPAN) {
                // Memory would idle meanwhile, so it brings the next span's keys.
                prefetch(self.keys.address(SPAN + key, at));
                let values = widened(simd, self.values.address(key, 0), at);
                for head in 0..HEADS {
                    for half in 0..2 {
                        sums[head][half] = values[half].mul_add(weights[head][key], sums[head][half]);
                    }
                }
            }
            for head in 0..HEADS {
                for half in 0..2 {
                    sums[head][half]
                        .store_slice(&mut states[head * (width + 2) + at + half * lanes..][..lanes]);
                }
            }
        }
    }
}
