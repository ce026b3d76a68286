//! The position of each row's extreme.

use super::abreast::{self, Order};
use crate::arrays::planes;
use crate::arrays::reader::Reader;
use crate::arrays::rows::{map_groups, map_rows, rows_at_once};
use crate::folds::reduce::fold_run;
use crate::math::number::{Ordered, Real};
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{Element, Kind, Result};
use std::hint::select_unpredictable;

/// Positions are held as floats, which count exactly up to here.
const LONGEST_TRACKED: usize = 1 << 24;

/// A longer row is copied or converted in pieces, unless its array is transposed first.
const LONGEST_COPIED: usize = 1 << 20;

/// So many elements are looked at before vectors or readers could start.
const FEW: usize = 128;

pub(crate) fn arg_extreme(largest: bool, input: View, output: &mut Output) -> Result<()> {
    let len = input.width();
    if let Some(rows) = input
        .contiguous_bytes()
        .filter(|_| input.layout.size() <= FEW && input.dtype == input.dtype.compute())
    {
        return with_ordered!(input.dtype, T => {
            let rows = bytemuck::cast_slice::<u8, T>(rows);
            for (row, result) in output.values::<i64>().iter_mut().enumerate() {
                *result = few(&rows[row * len..][..len], largest) as i64;
            }
            Ok(())
        });
    }
    let is_converted =
        || (input.dtype != input.dtype.compute() || !input.layout.is_contiguous()) && !input.is_transposed();
    if len >= 2 * threads::GRAIN && output.size() == 1 || len > LONGEST_COPIED && is_converted() {
        return with_ordered!(input.dtype, T => (0..).step_by(len).zip(output.values::<i64>()).try_for_each(|(start, result)| {
            in_pieces::<T>(largest, input, start).map(|at| *result = at as i64)
        }));
    }
    if planes::are_quicker(input) && abreast::is_quicker(input, 1) {
        return abreast::positions(Order { largest, nan_first: true }, 1, input, output);
    }
    if input.dtype.kind() == Kind::Float && (16..=LONGEST_TRACKED).contains(&len) {
        let group = if len < 256 { rows_at_once(len, input.layout.size()) } else { 1 };
        return with_real!(input.dtype, T => map_groups(input, output.values(), (1, 1), group, || {
            Ok(|rows: &[T], results: &mut [i64]| dispatch!(simd => for (row, result) in rows.chunks_exact(len).zip(results) {
                let found = if largest { track::<T, _, true>(simd, row) } else { track::<T, _, false>(simd, row) };
                *result = found.unwrap_or_else(|| search(row, largest)) as i64;
            }))
        }));
    }
    if len < 48 {
        let (group, flip) = (rows_at_once(len, input.layout.size()), if largest { 0 } else { u64::MAX });
        return with_ordered!(input.dtype, T => map_groups(input, output.values(), (1, 6), group, || {
            Ok(|rows: &[T], results: &mut [i64]| {
                rows.chunks_exact(len).zip(results).for_each(|(row, result)| *result = scan(row, flip) as i64)
            })
        }));
    }
    with_ordered!(input.dtype, T => map_rows(input, output.values(), (1, 1), || {
        Ok(|row: &[T], result: &mut [i64]| result[0] = search(row, largest) as i64)
    }))
}

/// Shares out the long row that starts at an element. Only the piece that holds the extreme is read twice.
fn in_pieces<T: Ordered>(largest: bool, input: View, start: usize) -> Result<usize> {
    const PIECE: usize = 4096;
    let len = input.width();
    let piece = |at: usize| (start + at * PIECE, PIECE.min(len - at * PIECE));
    let mut extremes = Scratch::<T>::new(len.div_ceil(PIECE))?;
    let per_task = threads::items_per_task(extremes.len(), PIECE);
    threads::for_chunks(&mut extremes, per_task, len, |first, chunk| {
        let mut reader = Reader::new(input, T::DTYPE);
        for (extreme, (start, len)) in chunk.iter_mut().zip((first..).map(piece)) {
            let values = reader.read(start, len)?;
            *extreme = dispatch!(_simd => extreme_of(values, largest));
        }
        Ok(())
    })?;
    let (first, len) = piece(search(&extremes, largest));
    Ok(first - start + search(Reader::new(input, T::DTYPE).read::<T>(first, len)?, largest))
}

#[inline(always)]
fn extreme_of<T: Ordered>(row: &[T], largest: bool) -> T {
    if largest { fold_run(row, T::LOWEST, T::larger) } else { fold_run(row, T::HIGHEST, T::smaller) }
}

/// One pass without branches, over at least one vector. None if the row may hold a NaN.
#[inline(always)]
fn track<T: Real, S: Simd, const LARGEST: bool>(simd: S, row: &[T]) -> Option<usize> {
    let (lanes, zero) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
    let worst = Lanes::splat(simd, if LARGEST { T::LOWEST } else { T::HIGHEST });
    let (mut extremes, mut starts, mut sums) = ([worst; 4], [zero; 4], [zero; 4]);
    for start in (0..row.len()).step_by(4 * lanes) {
        for chain in 0..4 {
            // The last vectors overlap those before.
            let start = (start + chain * lanes).min(row.len() - lanes);
            let (values, old) = (Lanes::from_slice(simd, &row[start..][..lanes]), extremes[chain]);
            let here = Lanes::splat(simd, (start as i32).cast());
            let (winner, loser) = if LARGEST { (values, old) } else { (old, values) };
            starts[chain] = starts[chain].replace_where_above(winner, loser, here);
            extremes[chain] = if LARGEST { old.max(values) } else { old.min(values) };
            sums[chain] = sums[chain] + values;
        }
    }
    if !LARGEST {
        extremes = [zero - extremes[0], zero - extremes[1], zero - extremes[2], zero - extremes[3]];
    }
    let extreme =
        Lanes::splat(simd, extremes[0].max(extremes[1]).max(extremes[2].max(extremes[3])).reduce_max());
    let (none, mut negated) = (Lanes::splat(simd, T::LOWEST), Lanes::splat(simd, T::LOWEST));
    let offsets = Lanes::from_fn(simd, |lane| (-(lane as i32)).cast());
    for chain in 0..4 {
        negated = negated.max((offsets - starts[chain]).replace_where_above(extreme, extremes[chain], none));
    }
    let is_clean = !((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum().is_nan();
    is_clean.then_some(-negated.reduce_max().cast::<f64>() as usize)
}

fn few<T: Ordered>(row: &[T], largest: bool) -> usize {
    let (mut best, mut position) = (row[0], 0);
    for (at, &value) in row.iter().enumerate() {
        if value.is_nan() {
            return at;
        }
        if if largest { value > best } else { value < best } {
            (best, position) = (value, at);
        }
    }
    position
}

/// For a short row, without branches. `flip` is all ones for the smallest value.
#[inline(always)]
fn scan<T: Ordered>(row: &[T], flip: u64) -> usize {
    let (mut best, mut position) = (0, 0);
    for (at, &value) in row.iter().enumerate() {
        let key = select_unpredictable(value.is_nan(), u64::MAX, value.key() ^ flip);
        (best, position) = (best.max(key), select_unpredictable(key > best, at, position));
    }
    position
}

fn search<T: Ordered>(row: &[T], largest: bool) -> usize {
    dispatch!(_simd => find_extreme(row, largest))
}

/// Two vector passes, for the value and then its place.
#[inline(always)]
fn find_extreme<T: Ordered>(row: &[T], largest: bool) -> usize {
    let extreme = extreme_of(row, largest);
    let is_it = |value: T| (value == extreme) | value.is_nan();
    let mut start = 0;
    for group in row.as_chunks::<32>().0 {
        let mut found = false;
        for &value in group {
            found |= is_it(value);
        }
        if found {
            break;
        }
        start += group.len();
    }
    start + row[start..].iter().position(|&value| is_it(value)).expect("the extreme is in the row")
}
