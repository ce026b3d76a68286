//! Running sums, products, maxima and minima.

use crate::arrays::planes::{self, map_planes};
use crate::arrays::reader::{BLOCK, Reader};
use crate::math::number::Ordered;
use crate::math::totals::{Inexact, Product, Sum};
use crate::memory::Scratch;
use crate::simd::isa::prefetch_ahead;
use crate::simd::stream::{Fence, STREAMED_BYTES};
use crate::simd::{Lanes, Simd};
use crate::threads::Shared;
use crate::{Output, View, threads};
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Kind, ReduceOp, Result};

/// Shorter lines do not repay a vector loop.
const NARROW: usize = 14;

/// The values that are asked together whether any is a new extreme.
const QUIET: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Direction {
    pub axis: usize,
    pub reverse: bool,
    pub inclusive: bool,
}

pub(crate) fn scan(op: ReduceOp, direction: Direction, input: View, output: &mut Output) -> Result<()> {
    let (len, dtype) = (input.shape()[direction.axis], output.dtype);
    let inner: usize = input.shape()[direction.axis + 1..].iter().product();
    let is_along_rows = inner == 1 && len > planes::LONGEST && direction.inclusive && !direction.reverse;
    if is_along_rows
        && len >= 4 * QUIET
        && dtype.kind() == Kind::Float
        && matches!(op, ReduceOp::Max | ReduceOp::Min)
    {
        return with_real!(dtype, T => {
            let kernel = if op == ReduceOp::Max { running_extremes::<T, true> } else { running_extremes::<T, false> };
            output.write_as(|results| for_blocks(input, results, [len, 1], &|_, rows, results| {
                rows.chunks_exact(len).zip(results.chunks_exact_mut(len)).for_each(|(row, results)| kernel(row, results))
            }))
        });
    }
    if is_along_rows && op == ReduceOp::Sum && dtype.compute() == DType::F32 {
        return output.write_as(|results| {
            for_blocks(input, results, [len, 1], &|_, rows, results| {
                rows.chunks_exact(len)
                    .zip(results.chunks_exact_mut(len))
                    .for_each(|(row, results)| running_sums(row, results))
            })
        });
    }
    if dtype.is_inexact() && matches!(op, ReduceOp::Sum | ReduceOp::Prod) {
        return with_inexact!(dtype, T => {
            let kernel = if op == ReduceOp::Sum { wide_sums::<T> } else { wide_products::<T> };
            output.write_as(|results| for_blocks(input, results, [len, inner], &|sizes, blocks, results| {
                kernel((direction, sizes), blocks, results);
            }))
        });
    }
    with_fold!(op, dtype, T, identity, combine => {
        // An exclusive scan shows its identity, which must be the narrow dtype's own extreme.
        let identity: T = match (op, integer_range(dtype)) {
            (ReduceOp::Max, Some((lowest, _))) => lowest.cast(),
            (ReduceOp::Min, Some((_, highest))) => highest.cast(),
            _ => identity,
        };
        output.write_as(|results: &mut [T]| for_blocks(input, results, [len, inner], &|sizes, blocks, results| {
            scan_blocks((direction, sizes), identity, combine, |total| total, blocks, results);
        }))
    })
}

/// The range of a dtype that is narrower than its compute type.
fn integer_range(dtype: DType) -> Option<(i64, i64)> {
    (dtype.kind() == Kind::Integer && dtype != dtype.compute()).then(|| {
        let count = 1i64 << (8 * dtype.size());
        if dtype.is_unsigned() { (0, count - 1) } else { (-count / 2, count / 2 - 1) }
    })
}

/// Scans blocks that lie end to end, and each have so many lines of a length.
type BlockKernel<'a, T> = &'a (dyn Fn([usize; 2], &[T], &mut [T]) + Sync);

fn for_blocks<T: Element>(
    input: View,
    results: &mut [T],
    [lines, inner]: [usize; 2],
    kernel: BlockKernel<T>,
) -> Result<()> {
    // Wider elements take longer to transpose than to scan one by one.
    if lines == input.width() && inner == 1 && lines <= planes::LONGEST && size_of::<T>() == 4 {
        return map_planes((input, T::DTYPE), &mut Output::of(results, input.shape()), 4, &|planes| {
            kernel([lines, planes.rows], cast_slice(planes.values), cast_slice_mut(planes.results))
        });
    }
    let (len, input) = (lines * inner, input.untransposed()?);
    if lines <= MOST_STRIP_LINES && len >= 8 * STRIP && results.len() < 4 * len {
        return in_strips(input.view(), results, [lines, inner], kernel);
    }
    let (input, group) = (input.view(), (BLOCK / len).max(1) * len);
    let per_task = threads::items_per_task(results.len() / len, 4 * len);
    threads::for_chunks(results, per_task * len, 4 * input.layout.size(), |start, chunk| {
        let mut reader = Reader::new(input, T::DTYPE);
        for (start, results) in (start..).step_by(group).zip(chunk.chunks_mut(group)) {
            kernel([lines, inner], reader.read(start, results.len())?, results);
        }
        Ok(())
    })
}

/// The elements of a strip, which stays in the caches. With more lines, those would be too short.
const STRIP: usize = 1 << 13;
const MOST_STRIP_LINES: usize = 64;

/// For blocks of a few long lines, of which there may be too few to share out.
fn in_strips<T: Element>(
    input: View,
    results: &mut [T],
    [lines, inner]: [usize; 2],
    kernel: BlockKernel<T>,
) -> Result<()> {
    let (width, size) = ((STRIP / lines).next_multiple_of(16), results.len());
    let (across, results) = (inner.div_ceil(width), Shared::new(results));
    let count = size / (lines * inner) * across;
    let per_task = threads::items_per_task(count, 4 * STRIP);
    threads::for_each(count.div_ceil(per_task), 4 * size, |task| {
        let (mut reader, mut room) = (Reader::new(input, T::DTYPE), Scratch::<T>::new(2 * lines * width)?);
        for strip in task * per_task..count.min((task + 1) * per_task) {
            let column = strip % across * width;
            let (first, width) = (strip / across * lines * inner + column, width.min(inner - column));
            let (values, scanned) = room[..2 * lines * width].split_at_mut(lines * width);
            for (start, line) in (first..).step_by(inner).zip(values.chunks_exact_mut(width)) {
                line.copy_from_slice(reader.read(start, width)?);
            }
            kernel([lines, width], values, scanned);
            for (start, line) in (first..).step_by(inner).zip(scanned.chunks_exact(width)) {
                // SAFETY: each strip has its own columns of its own block.
                unsafe { results.slice(start, width) }.copy_from_slice(line);
            }
        }
        Ok(())
    })
}

fn wide_sums<T: Inexact>(how: (Direction, [usize; 2]), blocks: &[T], results: &mut [T]) {
    let (Direction { reverse, .. }, [lines, inner]) = how;
    let are_trusted = dispatch!(_simd => {
        scan_blocks(how, T::Wide::zeroed(), |sum, x: T| sum + x.widen(), T::narrow, blocks, results);
        // Only float64 can overflow in its wide type, and then it stays so until the last line.
        let first = if reverse { 0 } else { (lines - 1) * inner };
        let suspects = if results.len() == lines * inner { &results[first..first + inner] } else { &*results };
        T::DTYPE != DType::F64 || suspects.iter().fold(true, |all, sum| all & sum.is_bounded())
    });
    for (block, results) in doubted(are_trusted, how.1, blocks, results, T::is_bounded) {
        scan_blocks(how, Sum::new(), Sum::with, |sum| sum.over(1.0), block, results);
    }
}

fn wide_products<T: Inexact>(how: (Direction, [usize; 2]), blocks: &[T], results: &mut [T]) {
    let are_trusted = dispatch!(_simd => {
        scan_blocks(how, T::ONE.widen(), |product, x: T| product * x.widen(), T::narrow, blocks, results);
        results.iter().fold(true, |all, product| all & product.has_all_digits())
    });
    for (block, results) in doubted(are_trusted, how.1, blocks, results, T::has_all_digits) {
        scan_blocks(how, Product::new(), Product::with, Product::value, block, results);
    }
}

/// The blocks that have a result which is not trusted.
fn doubted<'a, T: Copy>(
    are_trusted: bool,
    [lines, inner]: [usize; 2],
    blocks: &'a [T],
    results: &'a mut [T],
    is_trusted: impl Fn(T) -> bool,
) -> impl Iterator<Item = (&'a [T], &'a mut [T])> {
    let pairs =
        if are_trusted { &[] } else { blocks }.chunks(lines * inner).zip(results.chunks_mut(lines * inner));
    pairs.filter(move |(_, results)| !results.iter().all(|&each| is_trusted(each)))
}

#[inline(always)]
fn scan_blocks<T: Element, A: Copy>(
    (direction, [lines, inner]): (Direction, [usize; 2]),
    identity: A,
    combine: impl Fn(A, T) -> A,
    finish: impl Fn(A) -> T,
    blocks: &[T],
    results: &mut [T],
) {
    let pairs = blocks.chunks_exact(lines * inner).zip(results.chunks_exact_mut(lines * inner));
    if inner == 1 && direction.inclusive && !direction.reverse {
        // With nothing else between the rows, the CPU overlaps them.
        for (row, results) in pairs {
            let mut total = identity;
            for (result, &value) in results.iter_mut().zip(row) {
                total = combine(total, value);
                *result = finish(total);
            }
        }
        return;
    }
    for (block, results) in pairs {
        scan_block((direction, inner), identity, &combine, &finish, block, results);
    }
}

/// Scans the outer axis of a `(len, inner)` block, with totals that may be of another type.
#[inline(always)]
fn scan_block<T: Element, A: Copy>(
    (Direction { reverse, inclusive, .. }, inner): (Direction, usize),
    identity: A,
    combine: impl Fn(A, T) -> A,
    finish: impl Fn(A) -> T,
    block: &[T],
    results: &mut [T],
) {
    // An exclusive scan is the inclusive one of the lines before, after a line of the identity.
    let (kept, skipped) = if inclusive { (block.len(), 0) } else { (block.len() - inner, inner) };
    let (block, (first, results)) = match reverse {
        false => (&block[..kept], results.split_at_mut(skipped)),
        true => {
            let (rest, last) = results.split_at_mut(kept);
            (&block[skipped..], (last, rest))
        }
    };
    first.fill(finish(identity));
    let step = |total: &mut A, value: T, result: &mut T| {
        *total = combine(*total, value);
        *result = finish(*total);
    };
    if inner == 1 {
        let (mut total, pairs) = (identity, results.iter_mut().zip(block));
        let each = |(result, &value): (&mut T, &T)| step(&mut total, value, result);
        return if reverse { pairs.rev().for_each(each) } else { pairs.for_each(each) };
    }
    let (len, mut few, mut many) = (block.len() / inner, [identity; 32], Vec::new());
    if inner < NARROW {
        // Each total stays in a register for some lines, and the CPU overlaps the columns.
        const STRIP: usize = 16;
        for first in (0..len).step_by(STRIP) {
            for (column, kept) in few[..inner].iter_mut().enumerate() {
                let mut total = *kept;
                for line in first..len.min(first + STRIP) {
                    let at = if reverse { len - 1 - line } else { line } * inner + column;
                    step(&mut total, block[at], &mut results[at]);
                }
                *kept = total;
            }
        }
        return;
    }
    if inner > few.len() {
        many.resize(inner.min(4 * BLOCK), identity);
    }
    let totals = if many.is_empty() { &mut few[..] } else { &mut many[..] };
    for column in (0..inner).step_by(4 * BLOCK) {
        let totals = &mut totals[..(4 * BLOCK).min(inner - column)];
        totals.fill(identity);
        for line in 0..len {
            let start = if reverse { len - 1 - line } else { line } * inner + column;
            for ((total, &value), result) in totals.iter_mut().zip(&block[start..]).zip(&mut results[start..])
            {
                step(total, value, result);
            }
        }
    }
}

/// Each step would wait for the one before, but few of them change anything.
fn running_extremes<T: Ordered, const LARGEST: bool>(row: &[T], results: &mut [T]) {
    let one_by_one = |total: T, values: &[T], results: &mut [T]| {
        values.iter().zip(results).fold(total, |total, (&value, result)| {
            *result = if LARGEST { total.larger(value) } else { total.smaller(value) };
            *result
        })
    };
    let ((groups, rest), (result_groups, last)) =
        (row.as_chunks::<QUIET>(), results.as_chunks_mut::<QUIET>());
    let total = dispatch!(_simd => {
        let mut total = row[0];
        for (values, results) in groups.iter().zip(result_groups) {
            let mut is_quiet = true;
            for &value in values {
                is_quiet &= if LARGEST { value < total } else { value > total };
            }
            if is_quiet {
                *results = [total; QUIET];
            } else {
                total = one_by_one(total, values, results);
            }
        }
        total
    });
    one_by_one(total, rest, last);
}

/// Sums float32 in float64, as PyTorch does. The order of the additions then shows only where terms some
/// 2²⁹ times the result cancel, so a long row is summed in pieces that each start from the total before them.
fn running_sums(row: &[f32], results: &mut [f32]) {
    const PIECE: usize = 1 << 15;
    if row.len() <= 2 * PIECE {
        return dispatch!(simd => sum_from(simd, 0.0, row, results, None));
    }
    let is_streamed = 2 * size_of_val(row) >= STREAMED_BYTES;
    let mut pieces: Vec<_> =
        row.chunks(PIECE).zip(results.chunks_mut(PIECE)).map(|piece| (piece, 0.0)).collect();
    threads::each(&mut pieces, row.len(), |((values, _), total)| {
        *total = dispatch!(simd => wide_sum(simd, values))
    });
    let mut so_far = 0.0;
    for (_, total) in &mut pieces {
        (*total, so_far) = (so_far, so_far + *total);
    }
    threads::each(&mut pieces, row.len(), |((values, results), start)| {
        let fence = is_streamed.then(|| Fence).filter(|_| results.as_ptr().addr().is_multiple_of(64));
        dispatch!(simd => sum_from(simd, *start, values, results, fence.as_ref()))
    });
}

#[inline(always)]
fn wide_sum<S: Simd>(_: S, values: &[f32]) -> f64 {
    let ((groups, rest), mut sums) = (values.as_chunks::<32>(), [0.0; 32]);
    for group in groups {
        prefetch_ahead(group);
        for (sum, &value) in sums.iter_mut().zip(group) {
            *sum += f64::from(value);
        }
    }
    sums.into_iter().chain(rest.iter().map(|&value| value.into())).sum()
}

/// With a fence, the results start a cache line and are streamed.
#[inline(always)]
fn sum_from<S: Simd>(simd: S, start: f64, values: &[f32], results: &mut [f32], fence: Option<&Fence>) {
    // Shifting known zeros in would compile to an expand, which on Zen waits for its register's last value.
    let (lanes, zero) = (Lanes::<f64, S>::LEN, std::hint::black_box(Lanes::splat(simd, 0.0)));
    let (mut from, mut to) = (values.chunks_exact(2 * lanes), results.chunks_exact_mut(2 * lanes));
    let mut total = Lanes::splat(simd, start);
    for (values, results) in from.by_ref().zip(to.by_ref()) {
        prefetch_ahead(values);
        // Only the sums of pairs run across the lanes.
        let low = Lanes::from_fn(simd, |lane| f64::from(values[lane]));
        let [even, odd] =
            simd.deinterleave(low, Lanes::from_fn(simd, |lane| f64::from(values[lanes + lane])));
        let mut sums = even + odd;
        for distance in [1, 2, 4] {
            if distance < lanes {
                sums = sums + simd.shuffle(zero, sums, |lane| lanes + lane - distance);
            }
        }
        let seconds = total + sums;
        let firsts = simd.shuffle(total, seconds, |lane| lanes + lane - 1) + even;
        let halves = simd.interleave(firsts, seconds);
        let narrow =
            Lanes::<f32, S>::from_fn(simd, |lane| halves[lane / lanes].as_slice()[lane % lanes] as f32);
        match fence {
            // SAFETY: a whole vector of the aligned results.
            Some(_) => unsafe { simd.stream(narrow, results.as_mut_ptr()) },
            None => narrow.store_slice(results),
        }
        total = total + simd.shuffle(sums, sums, |_| lanes - 1);
    }
    let mut total = total.as_slice()[0];
    for (&value, result) in from.remainder().iter().zip(to.into_remainder()) {
        total += f64::from(value);
        *result = total as f32;
    }
}
