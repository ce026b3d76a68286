use crate::reader::Reader;
use crate::{View, threads};
use corten_base::{Element, Result};

/// Maps each row along the last axis to `width` results, spreading rows over threads. `new_worker` is called
/// once per task, so a worker can own scratch memory. `work` is the cost of one input element.
pub(crate) fn map_rows<T: Element, R: Element, W: FnMut(&[T], &mut [R])>(
    input: View,
    output: &mut [R],
    (width, work): (usize, usize),
    new_worker: impl Fn() -> Result<W> + Sync,
) -> Result<()> {
    let (len, rows) = (input.width(), output.len() / width);
    let row_work = (len + 16).saturating_mul(work);
    let chunk_len = threads::items_per_task(rows, row_work) * width;
    threads::for_chunks(output, chunk_len, rows.saturating_mul(row_work), |start, chunk| {
        let (mut reader, mut worker) = (Reader::new(input, T::DTYPE), new_worker()?);
        for (row, results) in (start / width..).zip(chunk.chunks_exact_mut(width)) {
            worker(reader.read(row * len, len)?, results);
        }
        Ok(())
    })
}
