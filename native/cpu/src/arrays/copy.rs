//! Kernels that create or move elements without arithmetic.

use crate::arrays::convert::convert;
use crate::arrays::pieces::{copy_rows, copy_strided};
use crate::arrays::reader::{BLOCK, Reader};
use crate::arrays::runs::{for_each_run, gather};
use crate::arrays::transpose::{transpose, transpose_narrow};
use crate::memory::Buffer;
use crate::threads::{self, Shared};
use crate::{Output, View};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use corten_base::{DType, Layout, Ramp, Result, Scalar, Span, with_element};
use smallvec::SmallVec;

/// Up to this many elements, copying them one by one is quicker than planning better.
const FEW: usize = 256;

/// So many rows are enough to share out among threads, however long they are.
const MANY_ROWS: usize = 64;

pub(crate) fn fill(value: Scalar, output: &mut Output) -> Result<()> {
    let mut pattern = [0u64];
    with_element!(output.dtype, T => bytemuck::cast_slice_mut(&mut pattern)[0] = value.to::<T>());
    let size = output.size();
    with_bits!(output.dtype, T => {
        let value = cast_slice::<u64, T>(&pattern)[0];
        threads::for_chunks(output.values(), threads::items_per_task(size, 1), size, |_, chunk| {
            dispatch!(_simd => chunk.fill(value));
            Ok(())
        })
    })
}

pub(crate) fn iota(ramp: Ramp, output: &mut Output) -> Result<()> {
    let (size, dtype) = (output.size(), output.dtype);
    let ramp = match ramp {
        // Float64 has all of these exactly.
        Ramp::Whole([first, step])
            if dtype == DType::F64
                && u128::from(step.unsigned_abs()) * size as u128 + u128::from(first.unsigned_abs())
                    < 1 << 53 =>
        {
            Ramp::Real([first as f64, step as f64])
        }
        _ => ramp,
    };
    let wide = if matches!(ramp, Ramp::Whole(_)) { DType::I64 } else { DType::F64 };
    let write = |start: usize, values: &mut [u8]| {
        dispatch!(_simd => match ramp {
            Ramp::Whole([first, step]) => {
                let mut next = first.wrapping_add(step.wrapping_mul(start as i64));
                for value in cast_slice_mut::<u8, i64>(values) {
                    (*value, next) = (next, next.wrapping_add(step));
                }
            }
            // Only AVX-512 converts vectors of int64.
            Ramp::Real([first, step]) => for (at, value) in cast_slice_mut::<u8, f64>(values).iter_mut().enumerate() {
                *value = (start as f64 + f64::from(at as i32)) * step + first;
            },
        })
    };
    threads::for_chunks(
        output.bytes,
        threads::items_per_task(size, 1) * dtype.size(),
        size,
        |start, chunk| {
            let mut room = Buffer::default();
            for (start, block) in
                (start / dtype.size()..).step_by(BLOCK).zip(chunk.chunks_mut(BLOCK * dtype.size()))
            {
                if dtype == wide {
                    write(start, block);
                } else {
                    let values = room.reserve(block.len() / dtype.size() * wide.size())?;
                    write(start, values);
                    convert(wide, values, dtype, block);
                }
            }
            Ok(())
        },
    )
}

/// Writes a view's elements in row-major order and in the output's dtype.
pub(crate) fn cast(input: View, output: &mut Output) -> Result<()> {
    let (count, to) = (output.size(), output.dtype);
    if let Some(values) = input.contiguous_bytes().filter(|_| count <= BLOCK) {
        convert(input.dtype, values, to, output.bytes);
        return Ok(());
    }
    let layout = input.layout.coalesced();
    let input = input.with(&layout);
    if input.dtype == to && count <= FEW {
        gather(input.bytes, to, &layout, 0, output.bytes);
        return Ok(());
    }
    if input.dtype == to && input.is_transposed() {
        return match to.size() {
            1 => transpose_narrow::<u8, 4>(input, output.values()),
            2 => transpose_narrow::<u16, 2>(input, output.values()),
            4 => transpose::<f32>(input, output.values()),
            _ => transpose::<f64>(input, output.values()),
        };
    }
    let rows = input.untransposed()?;
    let input = rows.view();
    // Elements that lie apart are copied one by one.
    let work = if layout.strides().last() == Some(&1) && input.width() >= 16 { 1 } else { 4 };
    let chunk_len = threads::items_per_task(count, work).next_multiple_of(BLOCK) * to.size();
    threads::for_chunks(output.bytes, chunk_len, count.saturating_mul(work), |start, chunk| {
        let start = start / to.size();
        if input.dtype == to {
            gather(input.bytes, to, input.layout, start, chunk);
            return Ok(());
        }
        let mut reader = Reader::new(input, input.dtype);
        for (start, block) in (start..).step_by(BLOCK).zip(chunk.chunks_mut(BLOCK * to.size())) {
            convert(input.dtype, reader.read_bytes(start, block.len() / to.size())?, to, block);
        }
        Ok(())
    })
}

pub(crate) fn bitcast(input: View, output: &mut Output) -> Result<()> {
    // The output's memory is aligned for any dtype.
    cast(input, &mut Output { bytes: output.bytes, dtype: input.dtype, shape: input.shape() })?;
    if output.dtype == DType::Bool {
        output.bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(())
}

pub(crate) fn concat(axis: usize, inputs: &[View], output: &mut Output) -> Result<()> {
    let pitch: usize = output.shape[axis..].iter().product();
    let is_ready = |input: &View| input.dtype == output.dtype && input.layout.is_contiguous();
    if pitch == output.size() && pitch < threads::GRAIN && inputs.iter().all(is_ready) {
        inputs.iter().filter_map(|input| input.contiguous_bytes()).fold(0, |start, bytes| {
            output.bytes[start..][..bytes.len()].copy_from_slice(bytes);
            start + bytes.len()
        });
        return Ok(());
    }
    let rows = output.size() / pitch;
    let is_read_in_place = |input: &View| {
        input.layout.size() == 0 || spacing(input.layout, input.layout.size() / rows).is_some()
    };
    if inputs.len() <= 16 && (pitch <= BLOCK || rows >= MANY_ROWS && inputs.iter().all(is_read_in_place)) {
        return with_bits!(output.dtype, T => concat_rows::<T>(inputs, pitch, output.values()));
    }
    let (whole, mut start) = (Layout::row_major(output.shape), 0);
    for input in inputs {
        write_region(*input, &whole.narrow(axis, start, input.shape()[axis]), output)?;
        start += input.shape()[axis];
    }
    Ok(())
}

/// Writes a few whole rows of `pitch` elements at a time, so that short pieces of them share their cache lines.
fn concat_rows<T: Pod + Send>(inputs: &[View], pitch: usize, results: &mut [T]) -> Result<()> {
    let (size, rows, group) = (results.len(), results.len() / pitch, (4 * BLOCK / pitch).max(1));
    let filled = inputs.iter().filter(|input| input.layout.size() > 0);
    let inputs = filled.map(|input| input.untransposed()).collect::<Result<SmallVec<[_; 4]>>>()?;
    let (work, views) = (pitch + 8 * inputs.len(), inputs.iter().map(|input| input.view()));
    let sources: SmallVec<[_; 4]> =
        views.map(|input| (input, spacing(input.layout, input.layout.size() / rows))).collect();
    threads::for_chunks(
        results,
        threads::items_per_task(rows, work) * pitch,
        size / pitch * work,
        |start, chunk| {
            let mut readers: SmallVec<[_; 2]> = sources.iter().map(|_| None).collect();
            for (row, block) in (start / pitch..).step_by(group).zip(chunk.chunks_mut(group * pitch)) {
                let (count, mut column) = (block.len() / pitch, 0);
                for (&(input, spacing), reader) in sources.iter().zip(&mut readers) {
                    let len = input.layout.size() / rows;
                    let pieces = match spacing {
                        Some(apart) => (&input.storage()[input.layout.offset() + row * apart..], apart),
                        None => {
                            let reader = reader.get_or_insert_with(|| Reader::new(input, input.dtype));
                            (cast_slice(reader.read_bytes(row * len, count * len)?), len)
                        }
                    };
                    copy_rows(pieces, [count, len], (&mut block[column..], pitch));
                    column += len;
                }
            }
            Ok(())
        },
    )
}

/// How far apart the runs of a length lie, if they can be read in place.
fn spacing(layout: &Layout, len: usize) -> Option<usize> {
    let rows = layout.reshape(&[layout.size() / len, len])?;
    let apart = usize::try_from(rows.strides()[0]).ok().filter(|&apart| apart >= len);
    apart.filter(|_| len == 1 || rows.strides()[1] == 1)
}

/// Overwrites one span of each axis, leaving the output's other elements alone.
pub(crate) fn update_slice(spans: &[Span], values: View, output: &mut Output) -> Result<()> {
    assert!(spans.iter().all(|span| span.step != 0));
    write_region(values, &Layout::row_major(output.shape).slice(spans), output)
}

/// `region` is a slice of the output's own layout, so it names no element twice.
fn write_region(values: View, region: &Layout, output: &mut Output) -> Result<()> {
    let (count, dtype, region) = (region.size(), output.dtype, region.coalesced());
    if region.is_contiguous() {
        let bytes = &mut output.bytes[region.offset() * dtype.size()..][..count * dtype.size()];
        return cast(values, &mut Output { bytes, dtype, shape: values.shape() });
    }
    if let (&[rows, len @ ..=BLOCK], &[pitch @ 1..=isize::MAX, 1]) = (region.shape(), region.strides()) {
        let (pitch, values) = (pitch as usize, values.untransposed()?);
        let (values, group) = (values.view(), 4 * BLOCK / len);
        return with_bits!(dtype, T => {
            let target = &mut output.values::<T>()[region.offset()..][..(rows - 1) * pitch + len];
            threads::for_chunks(target, threads::items_per_task(rows, len + 4) * pitch, rows * (len + 4), |start, chunk| {
                let mut reader = Reader::new(values, dtype);
                for (row, block) in (start / pitch..).step_by(group).zip(chunk.chunks_mut(group * pitch)) {
                    let count = block.len().div_ceil(pitch);
                    let source = cast_slice(reader.read_bytes(row * len, count * len)?);
                    copy_rows((source, len), [count, len], (block, pitch));
                }
                Ok(())
            })
        });
    }
    fn scatter<T: Pod + Send>(block: &[u8], region: &Layout, start: usize, target: &Shared<T>) {
        let block: &[T] = cast_slice(block);
        for_each_run(region, start, block.len(), |done, len, position, stride| {
            // SAFETY: tasks cover different elements of the region, and those have different positions.
            unsafe {
                match stride {
                    1 => target.slice(position, len).copy_from_slice(&block[done..done + len]),
                    _ => copy_strided((block, done, 1), len, (target, position, stride)),
                }
            }
        });
    }
    let work = if region.strides().last() == Some(&1) { 1 } else { 4 };
    let (per_task, values) =
        (threads::items_per_task(count, work).next_multiple_of(BLOCK), values.untransposed()?);
    let values = values.view();
    let line = Some(values.layout.coalesced())
        .filter(|own| own.rank() == 1 && region.rank() == 1 && values.dtype == dtype);
    with_bits!(dtype, T => {
        let target = Shared::<T>::new(output.values());
        threads::for_each(count.div_ceil(per_task), count.saturating_mul(work), |task| {
            let (first, end) = (task * per_task, count.min((task + 1) * per_task));
            if let Some(line) = &line {
                let source = (values.storage(), line.position(first), line.strides()[0]);
                // SAFETY: as in `scatter`.
                unsafe { copy_strided(source, end - first, (&target, region.position(first), region.strides()[0])) };
                return Ok(());
            }
            let mut reader = Reader::new(values, dtype);
            for start in (first..end).step_by(BLOCK) {
                scatter(reader.read_bytes(start, BLOCK.min(end - start))?, &region, start, &target);
            }
            Ok(())
        })
    })
}
