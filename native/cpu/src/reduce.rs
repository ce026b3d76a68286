//! Sums, products, maxima and minima over any axes.
//!
//! Values are folded in segments of a fixed length, and the segments' results are folded again. That tree
//! keeps rounding errors small, gives threads independent work, and does not depend on their number.

use crate::elementwise::{Fused, FusedReader};
use crate::isa::prefetch_ahead;
use crate::memory::Scratch;
use crate::reader::{BLOCK, Reader};
use crate::{Output, View, threads};
use corten_base::{DType, Element, Layout, ReduceOp, Result};

const ROW_SEGMENT: usize = 4096;
const COLUMN_SEGMENT: usize = 128;

/// The two inner loops of one operation on one type.
struct Fold<'a, T> {
    identity: T,
    /// Folds a run into one value.
    along: &'a (dyn Fn(&[T]) -> T + Sync),
    /// Folds a run into as many running values.
    across: &'a (dyn Fn(&[T], &mut [T]) + Sync),
}

/// The elements to fold, in the order that [`Layout::folding_order`] chose.
#[derive(Clone, Copy)]
enum Source<'a> {
    Stored(View<'a>),
    Computed(&'a Fused, &'a [View<'a>], &'a [Layout]),
}

enum SourceReader<'a> {
    Stored(Reader<'a>),
    Computed(FusedReader<'a>),
}

impl<'a> Source<'a> {
    fn size(self) -> usize {
        match self {
            Source::Stored(view) => view.layout.size(),
            Source::Computed(_, _, layouts) => layouts[0].size(),
        }
    }

    fn reader(self, dtype: DType) -> Result<SourceReader<'a>> {
        Ok(match self {
            Source::Stored(view) => SourceReader::Stored(Reader::new(view, dtype)),
            Source::Computed(fused, inputs, layouts) => {
                SourceReader::Computed(FusedReader::new(fused, inputs, layouts, dtype)?)
            }
        })
    }
}

impl SourceReader<'_> {
    #[inline]
    fn read<T: Element>(&mut self, start: usize, len: usize) -> Result<&[T]> {
        match self {
            SourceReader::Stored(reader) => reader.read(start, len),
            SourceReader::Computed(reader) => reader.read_bytes(start, len).map(bytemuck::cast_slice),
        }
    }
}

pub(crate) fn reduce(op: ReduceOp, axes: &[usize], input: View, output: &mut Output) -> Result<()> {
    let (order, len, inner) = input.layout.folding_order(axes);
    fold_source(op, Source::Stored(input.with(&input.layout.select(order))), (len, inner), output)
}

/// Reduces the only output of a chain without storing it. That output has `shape`, and the result's compute type.
pub fn reduce_fused(
    (op, axes): (ReduceOp, &[usize]),
    (fused, shape): (&Fused, &[usize]),
    inputs: &[View],
    output: &mut Output,
) -> Result<()> {
    if output.bytes.is_empty() {
        return Ok(());
    }
    let (order, len, inner) = Layout::row_major(shape).folding_order(axes);
    let layouts: Vec<Layout> =
        inputs.iter().map(|input| input.layout.broadcast(shape).select(order.clone())).collect();
    fold_source(op, Source::Computed(fused, inputs, &layouts), (len, inner), output)
}

fn fold_source(op: ReduceOp, input: Source, (len, inner): (usize, usize), output: &mut Output) -> Result<()> {
    with_fold!(op, output.dtype, T, identity, combine => {
        let fold = Fold::<T> {
            identity,
            along: &|run| dispatch!(_simd => fold_run(run, identity, combine)),
            across: &|run, totals| dispatch!(_simd => for (total, &value) in totals.iter_mut().zip(run) {
                *total = combine(*total, value);
            }),
        };
        output.write_as(|results| fold.middle_axis(input, len, inner, results))
    })
}

impl<T: Element> Fold<'_, T> {
    /// Folds the middle axis of elements read as `(outer, len, inner)`.
    fn middle_axis(&self, input: Source, len: usize, inner: usize, results: &mut [T]) -> Result<()> {
        let segments = len.div_ceil(if inner == 1 { ROW_SEGMENT } else { COLUMN_SEGMENT });
        let fold_segments = |results: &mut [T]| match inner {
            1 => self.rows(input, len, segments, results),
            _ => self.columns(input, (len, inner), segments, results),
        };
        match segments {
            0 => results.fill(self.identity),
            1 => fold_segments(results)?,
            _ => {
                let mut partial = Scratch::new(results.len() * segments)?;
                fold_segments(&mut partial)?;
                let layout = Layout::row_major(&[partial.len()]);
                self.middle_axis(Source::Stored(View::of(&partial, &layout)), segments, inner, results)?;
            }
        }
        Ok(())
    }

    fn rows(&self, input: Source, len: usize, segments: usize, results: &mut [T]) -> Result<()> {
        let per_task = threads::items_per_task(results.len(), len.min(ROW_SEGMENT));
        threads::for_chunks(results, per_task, input.size(), |first, chunk| {
            let mut reader = input.reader(T::DTYPE)?;
            for (index, result) in (first..).zip(chunk) {
                let (row, start) = (index / segments, index % segments * ROW_SEGMENT);
                *result = (self.along)(reader.read(row * len + start, ROW_SEGMENT.min(len - start))?);
            }
            Ok(())
        })
    }

    fn columns(
        &self,
        input: Source,
        (len, inner): (usize, usize),
        segments: usize,
        results: &mut [T],
    ) -> Result<()> {
        let per_task = threads::items_per_task(results.len(), len.min(COLUMN_SEGMENT));
        let per_task = per_task.next_multiple_of(inner.min(4 * BLOCK));
        threads::for_chunks(results, per_task, input.size(), |mut index, mut chunk| {
            let mut reader = input.reader(T::DTYPE)?;
            while !chunk.is_empty() {
                let (line, column) = (index / inner, index % inner);
                let (outer, start) = (line / segments, line % segments * COLUMN_SEGMENT);
                let totals;
                (totals, chunk) = chunk.split_at_mut((inner - column).min(4 * BLOCK).min(chunk.len()));
                totals.fill(self.identity);
                for row in start..len.min(start + COLUMN_SEGMENT) {
                    (self.across)(reader.read((outer * len + row) * inner + column, totals.len())?, totals);
                }
                index += totals.len();
            }
            Ok(())
        })
    }
}

/// Folds in a fixed number of independent chains, which the compiler turns into vectors of any width.
#[inline(always)]
pub(crate) fn fold_run<T: Element>(run: &[T], identity: T, combine: impl Fn(T, T) -> T) -> T {
    #[inline(always)]
    fn halve<T: Copy, const HALF: usize>(chains: &[T], combine: &impl Fn(T, T) -> T) -> [T; HALF] {
        std::array::from_fn(|lane| combine(chains[lane], chains[lane + HALF]))
    }
    #[inline(always)]
    fn absorb<'a, T: Copy, const N: usize>(
        chains: &mut [T; N],
        run: &'a [T],
        combine: &impl Fn(T, T) -> T,
    ) -> &'a [T] {
        let (groups, rest) = run.as_chunks::<N>();
        for group in groups {
            prefetch_ahead(group);
            for lane in 0..N {
                chains[lane] = combine(chains[lane], group[lane]);
            }
        }
        rest
    }
    let mut wide = [identity; 64];
    let rest = absorb(&mut wide, run, &combine);
    let mut narrow = halve::<T, 16>(&halve::<T, 32>(&wide, &combine), &combine);
    let rest = absorb(&mut narrow, rest, &combine);
    let [a, b] = halve::<T, 2>(&halve::<T, 4>(&halve::<T, 8>(&narrow, &combine), &combine), &combine);
    rest.iter().fold(combine(a, b), |total, &value| combine(total, value))
}
