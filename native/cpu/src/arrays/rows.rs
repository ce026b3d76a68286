use crate::arrays::convert::convert;
use crate::arrays::reader::Reader;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Element, Result};

/// Shorter rows are too short to repay a loop of their own, and are taken many at a time.
pub(crate) const SHORT_ROW: usize = 160;

/// How many short rows fit the L1 cache together, of so many elements in all.
pub(crate) fn rows_at_once(len: usize, size: usize) -> usize {
    (2048 / len).next_multiple_of(16).max(16).min(size / len)
}

/// Maps each row along the last axis to `width` results, spreading rows over threads. `new_worker` is called
/// once per task, so a worker can own scratch memory. `work` is the cost of one input element.
pub(crate) fn map_rows<T: Element, R: Element, W: FnMut(&[T], &mut [R])>(
    input: View,
    output: &mut [R],
    (width, work): (usize, usize),
    new_worker: impl Fn() -> Result<W> + Sync,
) -> Result<()> {
    map_groups(input, output, (width, work), 1, new_worker)
}

/// [`map_rows`] for a worker that takes up to `group` rows at once.
pub(crate) fn map_groups<T: Element, R: Element, W: FnMut(&[T], &mut [R])>(
    input: View,
    output: &mut [R],
    (width, work): (usize, usize),
    group: usize,
    new_worker: impl Fn() -> Result<W> + Sync,
) -> Result<()> {
    let input = input.untransposed()?;
    let (input, rows) = (input.view(), output.len() / width);
    let (len, row_work) = (input.width(), (input.width() + 16 / group.min(4)).saturating_mul(work));
    let chunk_len = threads::items_per_task(rows, row_work).next_multiple_of(group) * width;
    threads::for_chunks(output, chunk_len, rows.saturating_mul(row_work), |start, chunk| {
        let (mut reader, mut worker) = (Reader::new(input, T::DTYPE), new_worker()?);
        let end = (start + chunk.len()) / width;
        for (row, results) in (start / width..).step_by(group).zip(chunk.chunks_mut(group * width)) {
            worker(reader.read(row * len, group.min(end - row) * len)?, results);
        }
        Ok(())
    })
}

/// [`map_groups`] for results in the shape of the input. Those of 16 bits are rounded while they are in the cache.
pub(crate) fn map_floats<T: Element, W: FnMut(&[T], &mut [T])>(
    input: View,
    output: &mut Output,
    work: usize,
    group: usize,
    new_worker: impl Fn() -> Result<W> + Sync,
) -> Result<()> {
    let (dtype, len) = (output.dtype, input.width());
    map_groups(input, output.bytes, (len * dtype.size(), work), group, || {
        let mut worker = new_worker()?;
        let mut staged = (dtype != T::DTYPE).then(|| Scratch::<T>::new(group * len)).transpose()?;
        Ok(move |rows: &[T], bytes: &mut [u8]| {
            worker(rows, staged.as_mut().map_or_else(|| cast_slice_mut(bytes), |own| &mut own[..rows.len()]));
            if let Some(staged) = &staged {
                convert(T::DTYPE, cast_slice(&staged[..rows.len()]), dtype, bytes);
            }
        })
    })
}
