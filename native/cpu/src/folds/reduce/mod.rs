//! Sums, means, products, maxima and minima over any axes.
//!
//! Values are folded in segments of a fixed length, and the segments' results are folded again. That tree
//! keeps rounding errors small, gives threads independent work, and does not depend on their number. Float results
//! that may have overflowed or underflowed on the way are folded again, one value at a time.

mod careful;
mod products;
mod tree;

use crate::arrays::planes;
use crate::arrays::reader::Reader;
use crate::elementwise::{Fused, FusedReader};
use crate::math::lanes::{RowFold, fold_each_row, fold_spaced_rows};
use crate::math::number::{Number, Real};
use crate::math::totals::{Inexact, Squares, Sum};
use crate::memory::Buffer;
use crate::simd::isa::prefetch_ahead;
use crate::{Output, View, threads};
use careful::Careful;
use corten_base::{Bool, DType, Dims, Element, Kind, Layout, ReduceOp, Reduction, Result};
use tree::{COLUMN_SEGMENT, Fold, LONG_ROW, Loop, ROW_SEGMENT, TOGETHER, fold_rows};

/// A [`Fold`] that combines a term of each value.
macro_rules! fold {
    ($identity:expr, $combine:expr, $term:expr) => {
        Fold {
            identity: $identity,
            settled: None,
            along: &|runs, results| {
                let len = runs.len() / results.len();
                dispatch!(_simd => for (result, run) in results.iter_mut().zip(runs.chunks_exact(len)) {
                    *result = match len {
                        ..128 => run.iter().fold($identity, |total, &value| $combine(total, $term(value))),
                        _ => fold_terms(run, $identity, $term, $combine),
                    };
                })
            },
            across: &|lines, pitch, totals| dispatch!(_simd => fold_lines(lines, pitch, totals, $term, $combine)),
        }
    };
}

mod narrow;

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

pub(crate) fn reduce(op: Reduction, axes: &[usize], input: View, output: &mut Output) -> Result<()> {
    let (order, len, inner) = folding_order(input.layout, axes);
    fold_source(op, Source::Stored(input.with(&input.layout.select(order))), (len, inner), output)
}

/// The sums of the absolute values of floats, of which there are some. No partial sum passes its whole.
pub fn sum_sizes(axes: &[usize], input: View, output: &mut Output) -> Result<()> {
    let (order, len, inner) = folding_order(input.layout, axes);
    let layout = input.layout.select(order);
    with_real!(output.dtype, T => {
        sum_terms((RowFold::Sizes, fold!(0.0, T::plus, T::abs)), Source::Stored(input.with(&layout)), (len, inner), output.values())
    })
}

/// Adds up rows that lie end to end, such as the partial sums of tasks.
pub(crate) fn sum_rows<T: Element>(rows: &[T], totals: &mut [T]) -> Result<()> {
    let (len, all) = (totals.len(), Layout::row_major(&[rows.len() / totals.len(), totals.len()]));
    reduce(ReduceOp::Sum.into(), &[0], View::of(rows, &all), &mut Output::of(totals, &[len]))
}

/// Rows that lie end to end are folded where they lie, however short, along them or across many of them.
fn folding_order(layout: &Layout, axes: &[usize]) -> (Dims, usize, usize) {
    let first = layout.rank() - axes.len();
    // Short rows that lie apart are quicker to copy than their columns.
    let has_short_rows = layout.strides().last() == Some(&1)
        && axes.len() == 1
        && layout.shape().last().is_some_and(|len| (4..Layout::SHORT_RUN).contains(len));
    if (layout.is_contiguous() || has_short_rows) && axes.first().is_some_and(|&axis| axis == first) {
        return ((0..layout.rank()).collect(), layout.shape()[first..].iter().product(), 1);
    }
    if layout.size() >= 2 * COLUMN_SEGMENT {
        let (order, len, inner) = layout.folding_order(axes, 2);
        let lines = layout.select(order.clone()).coalesced();
        if len >= COLUMN_SEGMENT
            && lines.strides().last() == Some(&1)
            && lines.shape().last() >= Some(&(len * inner))
        {
            return (order, len, inner);
        }
    }
    layout.folding_order(axes, Layout::SHORT_RUN)
}

/// Reduces the only output of a chain without storing it. That output has `shape`, and the result's compute type.
pub fn reduce_fused(
    (op, axes): (Reduction, &[usize]),
    (fused, shape): (&Fused, &[usize]),
    inputs: &[View],
    output: &mut Output,
) -> Result<()> {
    if output.bytes.is_empty() {
        return Ok(());
    }
    let (order, len, inner) = folding_order(&Layout::row_major(shape), axes);
    let by_rows = inputs.iter().map(|input| input.untransposed()).collect::<Result<Vec<_>>>()?;
    let inputs: &Vec<View> = &by_rows.iter().map(|input| input.view()).collect();
    let layouts: Vec<Layout> =
        inputs.iter().map(|input| input.layout.broadcast(shape).select(order.clone())).collect();
    fold_source(op, Source::Computed(fused, inputs, &layouts), (len, inner), output)
}

fn fold_source(op: Reduction, input: Source, sizes: (usize, usize), output: &mut Output) -> Result<()> {
    let (dtype, len) = (output.dtype, sizes.0);
    match op {
        Reduction::Fold(ReduceOp::Sum) if dtype.is_inexact() => {
            with_inexact!(dtype, T => output.write_as(|results| {
                fold_plainly(ReduceOp::Sum, input, sizes, &mut Output::of(results, &[]))?;
                // Two terms have no partial sum.
                if len <= 2 { Ok(()) } else { redo_sums::<T>(input, sizes, 1.0, results) }
            }))
        }
        Reduction::Fold(ReduceOp::Prod) if dtype.is_inexact() => products::fold(input, sizes, output),
        Reduction::Fold(op) => fold_plainly(op, input, sizes, output),
        Reduction::Mean { count } => with_real!(dtype, T => output.write_as(|results: &mut [T]| {
            fold_plainly(ReduceOp::Sum, input, sizes, &mut Output::of(results, &[]))?;
            finish_each(results, move |sum| sum / count as T);
            redo_sums(input, sizes, count, results)
        })),
        Reduction::MeanSquare { count, root } => with_real!(dtype, T => output.write_as(|results: &mut [T]| {
            sum_terms((RowFold::Squares, fold!(0.0, T::plus, |x: T| x * x)), input, sizes, results)?;
            // Below this, squares that underflowed may have mattered.
            let least = T::MIN_POSITIVE * len as T;
            finish_each(results, move |sum| {
                let mean = if sum < least { T::NAN } else { sum / count as T };
                if root { mean.sqrt() } else { mean }
            });
            let careful = Careful {
                start: Squares::default(),
                step: |squares: Squares, x: T| squares.with(x.widen()),
                finish: |squares: Squares| T::narrow(squares.over(count, root)),
                skips_zeros: true,
            };
            careful.redo(input, sizes, results, T::is_finite)
        })),
    }
}

/// The fold and the kernel for rows of middle length take the same term of each value.
fn sum_terms<T: Real>(
    (how, terms): (RowFold, Fold<T, T>),
    input: Source,
    sizes: (usize, usize),
    results: &mut [T],
) -> Result<()> {
    let side_by_side = |rows: &[T], results: &mut [T]| fold_each_row(how, (rows, sizes.0), results);
    let along: Loop<T, T> =
        if (planes::LONGEST + 1..LONG_ROW).contains(&sizes.0) { &side_by_side } else { terms.along };
    Fold { along, ..terms }.middle_axis(&fold!(T::ZERO, T::plus, same::<T>), input, sizes, results)
}

#[inline(always)]
fn same<T>(value: T) -> T {
    value
}

fn finish_each<T: Element>(results: &mut [T], finish: impl Fn(T) -> T + Copy + Sync) {
    threads::in_pieces(results, 2, |_, piece| {
        dispatch!(_simd => {
            // What a borrowed closure holds would be read again after every store.
            let own = finish;
            piece.iter_mut().for_each(|result| *result = own(*result));
        })
    });
}

fn fold_plainly(op: ReduceOp, input: Source, sizes: (usize, usize), output: &mut Output) -> Result<()> {
    if output.dtype == DType::Bool {
        return fold_truths(matches!(op, ReduceOp::Prod | ReduceOp::Min), input, sizes, output.values());
    }
    if let Source::Stored(view) = input {
        if narrow::are_bytes_to_sum(op, view, sizes, output) {
            return narrow::sum_bytes(view, sizes, output.values());
        }
        // The runs of one result, such as a channel's planes, lie between the others'. They are folded as they lie.
        if let (lines, 1) = (view.layout.coalesced(), sizes.1)
            && let (&[kept, count, run @ (32..)], &[apart, pitch, 1]) = (lines.shape(), lines.strides())
            && count * run == sizes.0
            && pitch > apart
        {
            let (mut room, partial) = (Buffer::default(), Layout::row_major(&[count, kept]));
            let (bytes, dtype) = (room.resize(count * kept, output.dtype.size())?, output.dtype);
            fold_plainly(
                op,
                Source::Stored(view.with(&lines.select([1, 0, 2]))),
                (run, 1),
                &mut Output { bytes, dtype, shape: partial.shape() },
            )?;
            return fold_plainly(
                op,
                Source::Stored(View { bytes, dtype, layout: &partial, derived: None }),
                (count, kept),
                output,
            );
        }
        if let Some(outcome) = narrow::fold(op, view, sizes, output) {
            return outcome;
        }
    }
    let how = match op {
        _ if output.dtype.kind() != Kind::Float || sizes.1 > 1 || sizes.0 >= LONG_ROW => None,
        ReduceOp::Sum => Some(RowFold::Sum),
        ReduceOp::Max => Some(RowFold::Max),
        ReduceOp::Min => Some(RowFold::Min),
        ReduceOp::Prod => None,
    };
    if let Some(how) = how.filter(|_| sizes.0 > planes::LONGEST) {
        return with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
            if let Source::Stored(view) = input
                && let lines = view.layout.coalesced()
                && let (&[count, len], &[pitch @ 0..=isize::MAX, 1]) = (lines.shape(), lines.strides())
                && (len, view.dtype) == (sizes.0, T::DTYPE)
            {
                let (values, pitch) = (&view.storage::<T>()[lines.offset()..], pitch as usize);
                let per_task = threads::items_per_task(count, len + 4).next_multiple_of(16);
                return threads::for_chunks(results, per_task, count * (len + 4), |first, results| {
                    fold_spaced_rows(how, (&values[first * pitch..], len), pitch, results);
                    Ok(())
                });
            }
            fold_rows(&|rows, results| fold_each_row(how, (rows, sizes.0), results), input, sizes.0, results)
        }));
    }
    with_fold!(op, output.dtype, T, identity, combine => {
        let fold = fold!(identity, combine, same::<T>);
        output.write_as(|results| fold.middle_axis(&fold, input, sizes, results))
    })
}

/// Whether all hold, or any. It reads no further than it must.
fn fold_truths(is_all: bool, input: Source, sizes: (usize, usize), results: &mut [Bool]) -> Result<()> {
    static UNSETTLED: [[u8; ROW_SEGMENT]; 2] = [[0; ROW_SEGMENT], [1; ROW_SEGMENT]];
    let (all, any) =
        (fold!(Bool::ONE, Bool::times, same::<Bool>), fold!(Bool::ZERO, Bool::plus, same::<Bool>));
    let plain = if is_all { all } else { any };
    let compare = |runs: &[Bool], results: &mut [Bool]| {
        let unsettled = &UNSETTLED[usize::from(is_all)][..runs.len() / results.len()];
        for (result, run) in
            results.iter_mut().zip(bytemuck::cast_slice::<_, u8>(runs).chunks_exact(unsettled.len()))
        {
            *result = Bool::from((run == unsettled) == is_all);
        }
    };
    let along = if sizes.0 < 8 { plain.along } else { &compare };
    let fold = Fold { along, settled: Some(Bool::from(!is_all)), ..plain };
    // A lone result is mostly settled before the other threads could start.
    if results.len() == 1 && sizes.0 > 8 * ROW_SEGMENT {
        along(input.reader(DType::Bool)?.read(0, ROW_SEGMENT)?, results);
        if fold.settled == Some(results[0]) {
            return Ok(());
        }
    }
    fold.middle_axis(&fold, input, sizes, results)
}

fn redo_sums<T: Inexact>(input: Source, sizes: (usize, usize), count: f64, results: &mut [T]) -> Result<()> {
    let finish = |sum: Sum<T>| sum.over(count);
    Careful { start: Sum::new(), step: Sum::with, finish, skips_zeros: true }.redo(
        input,
        sizes,
        results,
        T::is_bounded,
    )
}

#[inline(always)]
pub(crate) fn fold_run<T: Element>(run: &[T], identity: T, combine: impl Fn(T, T) -> T) -> T {
    fold_terms(run, identity, same, combine)
}

/// See [`Fold::across`].
#[inline(always)]
fn fold_lines<T: Element, A: Copy>(
    mut lines: &[T],
    pitch: usize,
    totals: &mut [A],
    term: impl Fn(T) -> A,
    combine: impl Fn(A, A) -> A,
) {
    let len = totals.len();
    while lines.len() > (TOGETHER - 1) * pitch {
        let [a, b, c, d]: [_; TOGETHER] =
            [&lines[..len], &lines[pitch..][..len], &lines[2 * pitch..][..len], &lines[3 * pitch..][..len]];
        for at in 0..len {
            let half = combine(combine(totals[at], term(a[at])), term(b[at]));
            totals[at] = combine(combine(half, term(c[at])), term(d[at]));
        }
        lines = lines.get(TOGETHER * pitch..).unwrap_or_default();
    }
    for line in lines.chunks(pitch) {
        totals.iter_mut().zip(line).for_each(|(total, &value)| *total = combine(*total, term(value)));
    }
}

/// Folds in a fixed number of independent chains, which the compiler turns into vectors of any width.
#[inline(always)]
fn fold_terms<T: Element, A: Copy>(
    run: &[T],
    identity: A,
    term: impl Fn(T) -> A,
    combine: impl Fn(A, A) -> A,
) -> A {
    #[inline(always)]
    fn halve<T: Copy, const HALF: usize>(chains: &[T], combine: &impl Fn(T, T) -> T) -> [T; HALF] {
        let mut halved = [chains[0]; HALF];
        for lane in 0..HALF {
            halved[lane] = combine(chains[lane], chains[lane + HALF]);
        }
        halved
    }
    #[inline(always)]
    fn absorb<'a, T: Copy, A: Copy, const N: usize>(
        chains: &mut [A; N],
        run: &'a [T],
        term: &impl Fn(T) -> A,
        combine: &impl Fn(A, A) -> A,
    ) -> &'a [T] {
        let (groups, rest) = run.as_chunks::<N>();
        for group in groups {
            prefetch_ahead(group);
            for lane in 0..N {
                chains[lane] = combine(chains[lane], term(group[lane]));
            }
        }
        rest
    }
    let mut wide = [identity; 64];
    let rest = absorb(&mut wide, run, &term, &combine);
    let mut narrow = halve::<A, 16>(&halve::<A, 32>(&wide, &combine), &combine);
    let rest = absorb(&mut narrow, rest, &term, &combine);
    // Otherwise the compiler works back from the last pair, and does all of the above but the long loop in pairs.
    let narrow = std::hint::black_box(narrow);
    let [a, b] = halve::<A, 2>(&halve::<A, 4>(&halve::<A, 8>(&narrow, &combine), &combine), &combine);
    rest.iter().fold(combine(a, b), |total, &value| combine(total, term(value)))
}
