//! The best columns in each row of a product, found while a block of it is in the cache.

use super::{Epilogue, Packed, Right, dot_rows, multiply_block};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::{Output, View, threads};
use corten_base::Result;

/// Columns that are scored at once. A single query takes more, to read memory in longer runs.
const BLOCK: usize = 96;
const LONG_BLOCK: usize = 64 * BLOCK;

/// Queries that share one pass over the columns.
const QUERIES: usize = 256;

/// Scores that are tested against their thresholds at once.
const GROUP: usize = 16;

/// A key that is smallest for the best score, then the column, then the score's bits as a float64.
type Entry = [u64; 3];

const WORST: Entry = [u64::MAX; 3];

/// See [`corten_base::Primitive::MatMulTopK`].
pub(crate) fn best_columns(
    (k, largest): (usize, bool),
    left: View,
    right: View,
    outputs: &mut [Output],
) -> Result<()> {
    let [scores, columns] = outputs else { unreachable!("inference gives two results") };
    with_real!(left.dtype, T => {
        let (scores, columns): (&mut [T], &mut [u64]) = (scores.values(), columns.values());
        let (left, right) = (left.dense::<T>()?, right.typed::<T>(|layout| layout.strides()[0] == 1)?);
        let (left, items) = (Matrix::<T>::in_batch(left.view(), 0), Matrix::in_batch(right.view(), 0).transposed());
        for first in (0..left.rows()).step_by(QUERIES) {
            let queries = left.block(first..left.rows().min(first + QUERIES), 0..left.columns());
            for (at, entry) in (first * k..).zip(search(queries, items, k, largest)?.iter()) {
                (columns[at], scores[at]) = (entry[1], f64::from_bits(entry[2]) as T);
            }
        }
        Ok(())
    })
}

/// Returns each query's `k` best entries, in order.
fn search<T: Real>(queries: Matrix<T>, items: Matrix<T>, k: usize, largest: bool) -> Result<Scratch<Entry>> {
    let (isa, count, depth) = (Present::current(), queries.rows(), queries.columns());
    let packed = (count > 1).then(|| Packed::new(isa, queries.transposed())).transpose()?;
    let per_task = items.rows().div_ceil(8 * threads::count()).max(64 * k).next_multiple_of(BLOCK);
    let (tasks, room, pitch) = (items.rows().div_ceil(per_task), 2 * k, count.next_multiple_of(GROUP));
    let mut all = Scratch::<Entry>::new(tasks * count * room)?;
    let work = (items.rows() * depth).saturating_mul(count.div_ceil(6));
    threads::for_chunks(&mut all, count * room, work, |start, entries| {
        let first = start / (count * room) * per_task;
        let (mut leaders, mut scores) =
            (Leaders::new(entries, k, largest), Scratch::<T>::new(LONG_BLOCK.max(BLOCK * pitch))?);
        let (end, step) = (items.rows().min(first + per_task), if count > 1 { BLOCK } else { LONG_BLOCK });
        for start in (first..end).step_by(step) {
            let block = items.block(start..end.min(start + step), 0..depth);
            if let Some(packed) = &packed {
                let (scores, width) =
                    (&mut scores[..block.rows() * pitch], count.next_multiple_of(GROUP.min(packed.width())));
                let mut target = MatrixMut::new(scores, pitch);
                multiply_block(
                    isa,
                    block,
                    Right::Packed(packed, 0),
                    &Epilogue::NONE,
                    target.block(0..block.rows(), 0..width),
                )?;
                dispatch!(isa, _simd => for (column, scores) in (start..).zip(scores.chunks_exact(pitch)) {
                    leaders.offer_all(column, scores);
                });
            } else {
                dispatch!(isa, simd => dot_rows(simd, queries.row(0), block, &mut scores[..block.rows()]));
                (start..)
                    .zip(&scores[..block.rows()])
                    .for_each(|(column, &score)| leaders.offer(0, column, score));
            }
        }
        Ok(())
    })?;
    let mut best = Scratch::<Entry>::new(count * k)?;
    threads::for_chunks(&mut best, k, 16 * all.len(), |start, best| {
        let mut own = Scratch::<Entry>::new(tasks * room)?;
        for (task, entries) in own.chunks_exact_mut(room).enumerate() {
            entries.copy_from_slice(&all[(task * count + start / k) * room..][..room]);
        }
        own.select_nth_unstable(k - 1);
        best.copy_from_slice(&own[..k]);
        best.sort_unstable();
        Ok(())
    })?;
    Ok(best)
}

/// A superset of each query's best entries so far. When one fills its `2k` places it is cut to `k`, and the last
/// of those becomes its threshold.
struct Leaders<'a, T> {
    entries: &'a mut [Entry],
    counts: Vec<usize>,
    /// NaN lets every score pass.
    thresholds: Vec<T>,
    k: usize,
    largest: bool,
}

impl<'a, T: Real> Leaders<'a, T> {
    fn new(entries: &'a mut [Entry], k: usize, largest: bool) -> Self {
        entries.fill(WORST);
        let count = entries.len() / (2 * k);
        let mut thresholds = vec![corten_base::Element::cast(f32::NAN); count];
        thresholds.resize(count.next_multiple_of(GROUP), if largest { T::HIGHEST } else { T::LOWEST });
        Leaders { entries, counts: vec![0; count], thresholds, k, largest }
    }

    /// Columns come in rising order, so a later score that only equals the threshold loses.
    #[inline(always)]
    fn loses(&self, score: T, threshold: T) -> bool {
        if self.largest { score <= threshold } else { score >= threshold }
    }

    #[inline(always)]
    fn offer_all(&mut self, column: usize, scores: &[T]) {
        for (group, scores) in scores.as_chunks::<GROUP>().0.iter().enumerate() {
            let (first, mut all_lose) = (group * GROUP, true);
            for (&score, &threshold) in scores.iter().zip(&self.thresholds[first..first + GROUP]) {
                all_lose &= self.loses(score, threshold);
            }
            if !all_lose {
                self.offer_group(first, column, scores);
            }
        }
    }

    #[inline(never)]
    fn offer_group(&mut self, first: usize, column: usize, scores: &[T]) {
        (first..self.counts.len()).zip(scores).for_each(|(query, &score)| self.offer(query, column, score));
    }

    #[inline(always)]
    fn offer(&mut self, query: usize, column: usize, score: T) {
        if self.loses(score, self.thresholds[query]) {
            return;
        }
        let (own, count) = (&mut self.entries[query * 2 * self.k..][..2 * self.k], &mut self.counts[query]);
        let key = if self.largest { !score.key() } else { score.key() };
        own[*count] = [key, column as u64, score.cast::<f64>().to_bits()];
        *count += 1;
        if *count == own.len() {
            let last = own.select_nth_unstable(self.k - 1).1;
            (*count, self.thresholds[query]) = (self.k, corten_base::Element::cast(f64::from_bits(last[2])));
            own[self.k..].fill(WORST);
        }
    }
}
