//! Kernels that create or move elements without arithmetic.

use crate::arrays::convert::convert;
use crate::arrays::reader::{BLOCK, Reader, for_each_run, gather};
use crate::arrays::transpose::transpose;
use crate::threads::{self, Shared};
use crate::{Output, View};
use bytemuck::{Pod, cast_slice};
use corten_base::{DType, Layout, Result, Scalar, Span, with_element};

pub(crate) fn fill(value: Scalar, output: &mut Output) -> Result<()> {
    let mut pattern = [0u64];
    with_element!(output.dtype, T => bytemuck::cast_slice_mut(&mut pattern)[0] = value.to::<T>());
    let size = output.size();
    with_bits!(output.dtype, T => {
        let value = cast_slice::<u64, T>(&pattern)[0];
        threads::for_chunks(output.values(), threads::items_per_task(size, 1), size, |_, chunk| {
            chunk.fill(value);
            Ok(())
        })
    })
}

pub(crate) fn iota(output: &mut Output) -> Result<()> {
    let size = output.size();
    threads::for_chunks(output.values(), threads::items_per_task(size, 1), size, |start, chunk| {
        chunk.iter_mut().zip(start as i64..).for_each(|(slot, index)| *slot = index);
        Ok(())
    })
}

/// Writes a view's elements in row-major order and in the output's dtype.
pub(crate) fn cast(input: View, output: &mut Output) -> Result<()> {
    let (count, to, layout) = (output.size(), output.dtype, input.layout.coalesced());
    let input = input.with(&layout);
    if input.dtype == to && input.is_transposed() {
        return if to.size() == 4 {
            transpose::<f32>(input, output.values())
        } else {
            transpose::<f64>(input, output.values())
        };
    }
    let chunk_len = threads::items_per_task(count, 1).next_multiple_of(BLOCK) * to.size();
    threads::for_chunks(output.bytes, chunk_len, count, |start, chunk| {
        let start = start / to.size();
        if input.dtype == to {
            gather(input.bytes, to, &layout, start, chunk);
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
    let (whole, mut start) = (Layout::row_major(output.shape), 0);
    for input in inputs {
        write_region(*input, &whole.narrow(axis, start, input.shape()[axis]), output)?;
        start += input.shape()[axis];
    }
    Ok(())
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
    fn scatter<T: Pod + Send>(block: &[u8], region: &Layout, start: usize, target: &Shared<T>) {
        let block: &[T] = cast_slice(block);
        for_each_run(region, start, block.len(), |done, len, position, stride| {
            let run = if stride == 1 { len } else { 1 };
            for (step, values) in block[done..done + len].chunks_exact(run).enumerate() {
                // SAFETY: tasks cover different elements of the region, and those have different positions.
                unsafe { target.slice(position.wrapping_add_signed(step as isize * stride), run) }
                    .copy_from_slice(values);
            }
        });
    }
    let per_task = threads::items_per_task(count, 1).next_multiple_of(BLOCK);
    with_bits!(dtype, T => {
        let target = Shared::<T>::new(output.values());
        threads::for_each(count.div_ceil(per_task), count, |task| {
            let (mut reader, end) = (Reader::new(values, dtype), count.min((task + 1) * per_task));
            for start in (task * per_task..end).step_by(BLOCK) {
                scatter(reader.read_bytes(start, BLOCK.min(end - start))?, &region, start, &target);
            }
            Ok(())
        })
    })
}
