//! The vjp of attention. The scores of a few queries are made again, and used up while they are in the cache.

use super::{Head, Part, divide, weigh};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::folds::reduce::sum_rows;
use crate::gemm::{Epilogue, Packed, Right, dot_product, has_contiguous_rows, multiply_block};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{AttentionOp, Element, Result};
use std::ops::{Range, RangeInclusive};

/// Of a block's scores, and again of their gradients.
const BLOCK_BYTES: usize = 128 << 10;

/// The queries of a block are the depth of two products, which want many. A causal mask wants few.
const BLOCK_QUERIES: RangeInclusive<usize> = 36..=96;

/// Fewer heads are cut into slabs of at least so many queries. Their number follows from the shapes alone.
const TASKS: usize = 16;
const SLAB_QUERIES: usize = 384;

/// See [`corten_base::Primitive::AttentionGradients`].
pub(crate) fn gradients(op: &AttentionOp, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    with_real!(outputs[0].dtype, T => run::<T>(op, inputs, outputs))
}

fn run<T: Real>(op: &AttentionOp, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let (
        &[batch, heads, query_count, depth],
        &[_, key_heads, key_count, width],
        [of_queries, of_keys, of_values],
    ) = (inputs[1].shape(), inputs[3].shape(), outputs)
    else {
        unreachable!("inference gives four axes and three results")
    };
    let typed =
        inputs.iter().map(|input| input.typed::<T>(has_contiguous_rows)).collect::<Result<Vec<_>>>()?;
    let by_head = typed[0].view().layout.select([0, 2, 1, 3]);
    let (g, operands) = (typed[0].view().with(&by_head), [1, 2, 3].map(|at| typed[at].view()));
    let of_queries = MatrixMut::new(of_queries.values::<T>(), heads * depth);
    let (sequences, sharing) = (divide(op, [query_count, key_count], query_count), heads / key_heads);
    let scores: usize = sequences.iter().map(|own| own.queries.len() * own.keys.len()).sum();
    let (work, count) = (
        (batch * heads * (scores + 16 * key_count)).saturating_mul(width + 10),
        batch * sequences.len() * key_heads,
    );
    let slabs = (TASKS / count).min(sharing * query_count / sequences.len() / SLAB_QUERIES).max(1);
    let compute = |of_keys: &mut [T], of_values: &mut [T]| {
        let (of_keys, of_values) =
            (MatrixMut::new(of_keys, key_heads * depth), MatrixMut::new(of_values, key_heads * width));
        threads::for_each(count * slabs, work, |task| {
            let (slab, key_head, rest) = (task % slabs, task / slabs % key_heads, task / slabs / key_heads);
            let (example, sequence) = (rest / sequences.len(), &sequences[rest % sequences.len()]);
            let first_head = example * heads + key_head * sharing;
            let head_at = |index: usize| Head::at(op, operands, typed.get(4).map(|mask| mask.view()), index);
            // SAFETY: each task has its own blocks of queries, and its own slab of a sequence's keys and values.
            let share = |all, first: usize, own: &Range<usize>, head: usize, len: usize| unsafe {
                MatrixMut::<T>::share_block(
                    all,
                    first + own.start..first + own.end,
                    head * len..(head + 1) * len,
                )
            };
            let mut pass = Pass::new(&head_at(first_head), sequence)?;
            for item in (slab..sharing * pass.blocks).step_by(slabs) {
                let (index, first) = (first_head + item / pass.blocks, sequence.queries.start);
                let own = threads::share(sequence.queries.len(), pass.blocks, item % pass.blocks);
                let own = first + own.start..first + own.end;
                let target = share(&of_queries, example * query_count, &own, index % heads, depth);
                pass.pull(
                    &head_at(index),
                    Matrix::in_batch(g, index).block(own.clone(), 0..width),
                    own,
                    target,
                )?;
            }
            let (sums, keys) =
                (Matrix::row_major(&pass.sums, depth + width, pass.pitch).transposed(), &sequence.keys);
            for (all, own) in [(&of_keys, 0..depth), (&of_values, depth..depth + width)] {
                share(all, (slab * batch + example) * key_count, keys, key_head, own.len())
                    .copy_from(sums.block(0..keys.len(), own));
            }
            Ok(())
        })
    };
    if slabs == 1 {
        return compute(of_keys.values(), of_values.values());
    }
    let (mut keys, mut values) =
        (Scratch::new(slabs * of_keys.size())?, Scratch::new(slabs * of_values.size())?);
    compute(&mut keys, &mut values)?;
    sum_rows(&keys, of_keys.values())?;
    sum_rows(&values, of_values.values())
}

/// What the queries of one sequence share, in the heads that have the same keys.
struct Pass<'a, T> {
    isa: Present,
    sequence: &'a Part,
    keys: Packed<T>,
    /// The transposes of the keys and of the values.
    turned: [Packed<T>; 2],
    blocks: usize,
    /// Rows of this pitch have a column for each key.
    pitch: usize,
    /// The gradients of the keys and below them those of the values, transposed.
    sums: Scratch<T>,
    /// A block's weights, their gradients, and one row.
    room: Scratch<T>,
}

impl<'a, T: Real> Pass<'a, T> {
    fn new(head: &Head<T>, sequence: &'a Part) -> Result<Self> {
        let [keys, values] = [head.keys.wide(), head.values.wide()]
            .map(|all| all.block(sequence.keys.clone(), 0..all.columns()));
        let (isa, pitch) = (Present::current(), odd_pitch::<T>(keys.rows()));
        let most = (BLOCK_BYTES / size_of::<T>() / pitch).clamp(*BLOCK_QUERIES.start(), *BLOCK_QUERIES.end());
        Ok(Pass {
            isa,
            sequence,
            keys: Packed::new(isa, keys)?,
            turned: [Packed::new(isa, keys.transposed())?, Packed::new(isa, values.transposed())?],
            blocks: sequence.queries.len().div_ceil(most),
            pitch,
            sums: Scratch::zeroed((keys.columns() + values.columns()) * pitch)?,
            room: Scratch::new((2 * most.min(sequence.queries.len()) + 1) * pitch)?,
        })
    }

    /// Writes the gradient of some queries, and adds their terms to the sums.
    fn pull(
        &mut self,
        head: &Head<T>,
        g: Matrix<T>,
        own: Range<usize>,
        mut target: MatrixMut<T>,
    ) -> Result<()> {
        let (isa, sequence, pitch, count) = (self.isa, self.sequence, self.pitch, own.len());
        let (queries, seen) =
            (head.queries.block(own.clone(), 0..target.columns()), head.visible(sequence, own.end - 1));
        if seen == 0 {
            (0..count).for_each(|row| target.row(row).fill(T::ZERO));
            return Ok(());
        }
        let (columns, (line, rest)) =
            (seen.next_multiple_of(isa.lanes::<T>()), self.room.split_at_mut(pitch));
        let (weights, slopes) = rest[..2 * count * pitch].split_at_mut(count * pitch);
        for ((left, right), products) in
            [queries, g].into_iter().zip(&self.turned).zip([&mut *weights, &mut *slopes])
        {
            let mut products = MatrixMut::new(products, pitch);
            multiply_block(
                isa,
                left,
                Right::Packed(right, 0),
                &Epilogue::NONE,
                products.block(0..count, 0..columns),
            )?;
        }
        let (scale, rows) =
            (head.op.scale.cast::<T>(), weights.chunks_exact_mut(pitch).zip(slopes.chunks_exact_mut(pitch)));
        dispatch!(isa, simd => for (query, (weights, slopes)) in own.zip(rows) {
            let len = head.visible(sequence, query);
            let bias = head.mask.map_or(&[][..], |mask| &mask.row(query)[sequence.keys.start..]);
            let share = weigh(simd, (scale, bias), &mut weights[..len], &mut line[..len]);
            pull_softmax(simd, (&line[..len], share), scale, &mut weights[..columns], &mut slopes[..columns]);
        });
        let [weights, slopes] = [weights, slopes].map(|all| Matrix::row_major(all, count, pitch));
        multiply_block(
            isa,
            slopes.block(0..count, 0..seen),
            Right::Packed(&self.keys, 0),
            &Epilogue::NONE,
            target,
        )?;
        let (mut sums, mut first) = (MatrixMut::new(&mut self.sums, pitch), 0);
        for (left, right) in [(queries, slopes), (g, weights)] {
            let own = sums.block(first..first + left.columns(), 0..columns);
            multiply_block(isa, left.transposed(), Right::Panels(right), &Epilogue::ACCUMULATE, own)?;
            first += left.columns();
        }
        Ok(())
    }
}

/// Writes a query's weights, and turns their gradients into those of its products with the keys. Both go on with zeros to
/// whole vectors, past the keys that it sees.
#[inline(always)]
fn pull_softmax<T: Real, S: Simd>(
    simd: S,
    (powers, share): (&[T], T),
    scale: T,
    weights: &mut [T],
    slopes: &mut [T],
) {
    let (lanes, mean) = (Lanes::<T, S>::LEN, dot_product(simd, powers, &slopes[..powers.len()]) * share);
    for (at, (weights, slopes)) in
        weights.chunks_exact_mut(lanes).zip(slopes.chunks_exact_mut(lanes)).enumerate()
    {
        let rest = powers.get(at * lanes..).unwrap_or_default();
        let own = Lanes::<T, S>::within(simd, rest) * share;
        own.store_slice(weights);
        ((Lanes::<T, S>::from_slice(simd, slopes) - mean) * own * scale)
            .first(rest.len())
            .store_slice(slopes);
    }
}
