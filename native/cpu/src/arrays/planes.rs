//! Short rows side by side. A plane holds one column of many rows, so work along a row fills every lane of a vector.

use crate::arrays::convert::convert;
use crate::arrays::matrix::{Matrix, MatrixMut, turned};
use crate::arrays::reader::Reader;
use crate::arrays::runs::for_each_run;
use crate::math::number::Real;
use crate::memory::Buffer;
use crate::simd::isa::{Present, prefetch};
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Layout, Result};
use std::ops::Range;

/// Rows up to this length are worth turning into planes even for a single pass.
pub(crate) const LONGEST: usize = 16;

/// The same for rows that are stored as planes, such as the channels of a picture.
const LONGEST_STORED: usize = 160;

/// Whether a few passes along the last axis are quicker in planes than in rows.
pub(crate) fn are_quicker(input: View) -> bool {
    input.width() <= LONGEST || input.width() <= LONGEST_STORED && stored_starts(input).is_some()
}

/// Where each row starts, if rows start side by side.
fn stored_starts(input: View) -> Option<Layout> {
    if input.layout.is_contiguous() {
        return None;
    }
    let starts = input.layout.select(0..input.layout.rank() - 1).coalesced();
    matches!((starts.shape(), starts.strides()), ([.., (8..)], [.., 1])).then_some(starts)
}

/// How many rows go side by side, so that their planes fit the L1 cache if they can.
pub(crate) fn abreast(len: usize) -> usize {
    (2048 / len).next_multiple_of(64).max(64)
}

/// The planes of some rows, and those of their results.
pub(crate) struct Planes<'a> {
    pub rows: usize,
    pub values: &'a mut [u8],
    pub results: &'a mut [u8],
    /// As many planes as the values have, and two more, of any type.
    pub spare: &'a mut [u8],
}

/// Maps the rows along the last axis, read as a dtype, to equal parts of the output. `work` is the cost of one input
/// element. Both dtypes have four or eight bytes.
pub(crate) fn map_planes(
    (input, dtype): (View, DType),
    output: &mut Output,
    work: usize,
    compute: &(dyn Fn(Planes) + Sync),
) -> Result<()> {
    let (len, size, result_size) = (input.width(), dtype.size(), output.dtype.size());
    let all = input.layout.size() / len;
    let (row_bytes, group, starts) = (output.bytes.len() / all, abreast(len).min(all), stored_starts(input));
    let per_task = threads::items_per_task(all, len * work).next_multiple_of(group);
    threads::for_chunks(output.bytes, per_task * row_bytes, input.layout.size() * work, |start, chunk| {
        let (mut reader, mut room) = (Reader::new(input, dtype), Buffer::default());
        let lens = [len * size, row_bytes, (len + 2) * 8].map(|bytes| (group * bytes).next_multiple_of(64));
        let (values, rest) = room.reserve(lens.iter().sum())?.split_at_mut(lens[0]);
        let (results, spare) = rest.split_at_mut(lens[1]);
        for (first, own) in (start / row_bytes..).step_by(group).zip(chunk.chunks_mut(group * row_bytes)) {
            let rows = own.len() / row_bytes;
            let (values, results) = (&mut values[..rows * len * size], &mut results[..own.len()]);
            match &starts {
                Some(starts) => read_stored(input, starts, first, dtype, values),
                None => turn(reader.read_bytes(first * len, rows * len)?, [rows, len], values),
            }
            compute(Planes { rows, values, results, spare });
            turn(results, [row_bytes / result_size, rows], own);
        }
        Ok(())
    })
}

fn read_stored(input: View, starts: &Layout, first: usize, dtype: DType, planes: &mut [u8]) {
    let (from, to, apart) =
        (input.dtype.size(), dtype.size(), input.layout.strides()[input.layout.rank() - 1]);
    let rows = planes.len() / to / input.width();
    for_each_run(starts, first, rows, |done, len, position, _| {
        for (column, plane) in (0..).zip(planes.chunks_exact_mut(rows * to)) {
            let source = &input.bytes[position.wrapping_add_signed(column * apart) * from..][..len * from];
            convert(input.dtype, source, dtype, &mut plane[done * to..][..len * to]);
        }
    });
}

/// Transposes a dense matrix of a shape, whose elements have four or eight bytes. Rows become planes, and planes rows.
pub(crate) fn turn(source: &[u8], shape: [usize; 2], target: &mut [u8]) {
    if source.len() == 4 * shape[0] * shape[1] {
        turn_typed::<f32>(cast_slice(source), shape, cast_slice_mut(target))
    } else {
        turn_typed::<f64>(cast_slice(source), shape, cast_slice_mut(target))
    }
}

fn turn_typed<T: Real>(source: &[T], [rows, columns]: [usize; 2], target: &mut [T]) {
    let isa = Present::current();
    let lanes = isa.lanes::<T>();
    match (rows, columns) {
        (1, _) | (_, 1) => target.copy_from_slice(source),
        (_, 2) => split::<T, 2>(source, target),
        (_, 3) => split::<T, 3>(source, target),
        (_, 4) => split::<T, 4>(source, target),
        (2, _) => join::<T, 2>(source, target),
        (3, _) => join::<T, 3>(source, target),
        (4, _) => join::<T, 4>(source, target),
        _ if columns < lanes && rows >= 4 * lanes => {
            dispatch!(isa, simd => split_squares(simd, source, columns, target))
        }
        _ if rows < lanes && columns >= 4 * lanes => {
            dispatch!(isa, simd => join_squares(simd, source, rows, target))
        }
        _ => MatrixMut::new(target, rows).copy_from(Matrix::row_major(source, rows, columns).transposed()),
    }
}

/// Fetches a part of the rows that follow these. The CPU's own prefetching stops while the planes are worked on.
#[inline(always)]
fn fetch_next<T>(rows: &[T], part: Range<usize>) {
    for at in part.step_by(64 / size_of::<T>()) {
        prefetch(rows.as_ptr_range().end.wrapping_add(at));
    }
}

/// Each row is read as a whole vector, with the start of the next ones. So the last few rows go element by element.
#[inline(always)]
fn split_squares<T: Real, S: Simd>(simd: S, rows: &[T], len: usize, planes: &mut [T]) {
    let (lanes, count) = (Lanes::<T, S>::LEN, rows.len() / len);
    let whole = count + 1 - lanes.div_ceil(len);
    for first in (0..whole).step_by(lanes) {
        let (first, mut square) = (first.min(whole - lanes), [Lanes::<T, S>::splat(simd, T::ZERO); 16]);
        fetch_next(rows, first * len..(first + lanes) * len);
        for (line, vector) in square.iter_mut().enumerate().take(lanes) {
            *vector = Lanes::from_slice(simd, &rows[(first + line) * len..][..lanes]);
        }
        for (column, vector) in turned(simd, square).iter().enumerate().take(lanes) {
            if column < len {
                vector.store_slice(&mut planes[column * count + first..][..lanes]);
            }
        }
    }
    for row in whole..count {
        (0..len).for_each(|column| planes[column * count + row] = rows[row * len + column]);
    }
}

/// Each row is written as a whole vector, whose end the next rows overwrite.
#[inline(always)]
fn join_squares<T: Real, S: Simd>(simd: S, planes: &[T], len: usize, rows: &mut [T]) {
    let (lanes, count) = (Lanes::<T, S>::LEN, planes.len() / len);
    let whole = count + 1 - lanes.div_ceil(len);
    for first in (0..whole).step_by(lanes) {
        let (first, mut square) = (first.min(whole - lanes), [Lanes::<T, S>::splat(simd, T::ZERO); 16]);
        fetch_next(rows, first * len..(first + lanes) * len);
        for (column, vector) in square.iter_mut().enumerate().take(lanes) {
            *vector = Lanes::from_slice(simd, &planes[column.min(len - 1) * count + first..][..lanes]);
        }
        for (line, vector) in turned(simd, square).iter().enumerate().take(lanes) {
            vector.store_slice(&mut rows[(first + line) * len..][..lanes]);
        }
    }
    for row in whole..count {
        (0..len).for_each(|column| rows[row * len + column] = planes[column * count + row]);
    }
}

/// The compiler vectorizes this for a known length.
fn split<T: Real, const LEN: usize>(rows: &[T], planes: &mut [T]) {
    let count = rows.len() / LEN;
    assert!(planes.len() == LEN * count);
    let (rows, planes) = (rows.as_ptr(), planes.as_mut_ptr());
    dispatch!(_simd => {
        let (count, rows, planes) = (count, rows, planes);
        for row in 0..count {
            for column in 0..LEN {
                // SAFETY: both hold `LEN * count` elements.
                unsafe { *planes.add(column * count + row) = *rows.add(row * LEN + column) };
            }
        }
    })
}

fn join<T: Real, const LEN: usize>(planes: &[T], rows: &mut [T]) {
    let count = planes.len() / LEN;
    assert!(rows.len() == LEN * count);
    let (planes, rows) = (planes.as_ptr(), rows.as_mut_ptr());
    dispatch!(_simd => {
        let (count, rows, planes) = (count, rows, planes);
        for row in 0..count {
            for column in 0..LEN {
                // SAFETY: both hold `LEN * count` elements.
                unsafe { *rows.add(row * LEN + column) = *planes.add(column * count + row) };
            }
        }
    })
}
