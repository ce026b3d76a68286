//! Turns any layout and dtype into contiguous blocks, so that kernels are written for that one case.

use crate::View;
use crate::arrays::convert::convert;
use crate::memory::Buffer;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Layout, Result};

/// Elements per block: a few blocks fit in the L1 cache together.
pub(crate) const BLOCK: usize = 1024;

/// Rows at least this long are worth a kernel call of their own, which saves copying them into a block.
const LONG_ROW: usize = 128;

/// Reads ranges of a view's elements, in row-major order and in a chosen dtype.
pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    from: DType,
    to: DType,
    layout: Layout,
    gathered: Buffer,
    converted: Buffer,
    /// The position and count of the single value that the last block repeated, if it did.
    repeated: Option<(usize, usize)>,
    row: Row,
}

/// The innermost run of elements that was read last. Most reads need it or the next, and so no division.
struct Row {
    len: usize,
    stride: isize,
    /// Of its first element.
    index: usize,
    position: usize,
    /// Rows that follow `pitch` apart.
    followers: usize,
    pitch: isize,
}

impl<'a> Reader<'a> {
    pub fn new(view: View<'a>, to: DType) -> Reader<'a> {
        let (gathered, converted) = Default::default();
        let layout = view.layout.coalesced();
        let (last, position) = (layout.rank() - 1, layout.offset());
        let (len, stride, pitch) =
            (layout.shape()[last], layout.strides()[last], layout.strides()[last.saturating_sub(1)]);
        let row = Row { len, stride, index: 0, position, followers: 0, pitch };
        Reader { bytes: view.bytes, from: view.dtype, to, layout, gathered, converted, repeated: None, row }
    }

    /// Moves to the row of an element, and returns the element's column.
    #[inline]
    fn seek(&mut self, index: usize) -> usize {
        let row = &mut self.row;
        let column = index.wrapping_sub(row.index);
        if column < row.len || self.layout.rank() == 1 {
            return column;
        }
        if column == row.len && row.followers > 0 {
            (row.index, row.position, row.followers) =
                (index, row.position.wrapping_add_signed(row.pitch), row.followers - 1);
            return 0;
        }
        let (number, rows) = (index / row.len, self.layout.shape()[self.layout.rank() - 2]);
        (row.index, row.followers) = (number * row.len, rows - 1 - number % rows);
        row.position = self.layout.position(row.index);
        index - row.index
    }

    /// The longest read from `start` that is not made slower by crossing into another row.
    #[inline]
    pub fn natural_len(&mut self, start: usize) -> usize {
        if self.layout.rank() > 1 && self.row.len >= LONG_ROW {
            self.row.len - self.seek(start)
        } else {
            usize::MAX
        }
    }

    #[inline]
    pub fn read<T: Element>(&mut self, start: usize, len: usize) -> Result<&[T]> {
        debug_assert_eq!(T::DTYPE, self.to);
        self.read_bytes(start, len).map(cast_slice)
    }

    #[inline]
    pub fn read_bytes(&mut self, start: usize, len: usize) -> Result<&[u8]> {
        let (size, column) = (self.from.size(), self.seek(start));
        let position = self.row.position.wrapping_add_signed(column as isize * self.row.stride);
        let in_one_row = column + len <= self.row.len;
        if in_one_row && self.row.stride == 1 && self.from == self.to {
            return Ok(&self.bytes[position * size..][..len * size]);
        }
        self.copy_bytes(start, len, position, in_one_row)
    }

    fn copy_bytes(&mut self, start: usize, len: usize, position: usize, in_one_row: bool) -> Result<&[u8]> {
        let (size, stride) = (self.from.size(), self.row.stride);
        let repeats = in_one_row && stride == 0;
        if repeats && self.repeated.is_some_and(|(last, count)| last == position && count >= len) {
            let block = if self.from == self.to { &self.gathered } else { &self.converted };
            return Ok(&block[..len * self.to.size()]);
        }
        self.repeated = repeats.then_some((position, len));
        let source = if in_one_row && stride == 1 {
            &self.bytes[position * size..][..len * size]
        } else {
            let block = self.gathered.reserve(len * size)?;
            if repeats {
                with_bits!(self.from, T => repeat(cast_slice::<u8, T>(self.bytes)[position], cast_slice_mut(block)));
            } else {
                gather(self.bytes, self.from, &self.layout, start, block);
            }
            block
        };
        if self.from == self.to {
            return Ok(source);
        }
        let block = self.converted.reserve(len * self.to.size())?;
        convert(self.from, source, self.to, block);
        Ok(block)
    }
}

fn repeat<T: Pod>(value: T, target: &mut [T]) {
    dispatch!(_simd => for slot in target {
        *slot = value;
    });
}

/// Copies a layout's elements from the row-major index `start` on.
pub(crate) fn gather(bytes: &[u8], dtype: DType, layout: &Layout, start: usize, target: &mut [u8]) {
    with_bits!(dtype, T => gather_typed::<T>(cast_slice(bytes), layout, start, cast_slice_mut(target)));
}

fn gather_typed<T: Pod>(storage: &[T], layout: &Layout, start: usize, target: &mut [T]) {
    for_each_run(layout, start, target.len(), |done, len, position, stride| {
        let run = &mut target[done..done + len];
        match stride {
            0 => run.fill(storage[position]),
            1 if len > 4 => run.copy_from_slice(&storage[position..position + len]),
            _ => {
                for (step, value) in run.iter_mut().enumerate() {
                    *value = storage[position.wrapping_add_signed(step as isize * stride)];
                }
            }
        }
    });
}

/// Walks `count` elements of a layout of rank 1 or more from the row-major index `start`, one run along the
/// last axis at a time. `visit` gets the number of elements before the run, its length, position and stride.
#[inline(always)]
pub(crate) fn for_each_run(
    layout: &Layout,
    start: usize,
    count: usize,
    mut visit: impl FnMut(usize, usize, usize, isize),
) {
    if count == 0 {
        return;
    }
    let (shape, strides, last) = (layout.shape(), layout.strides(), layout.rank() - 1);
    if last == 0 {
        return visit(0, count, layout.offset().wrapping_add_signed(start as isize * strides[0]), strides[0]);
    }
    let (row_len, stride, rows, row_stride) =
        (shape[last], strides[last], shape[last - 1], strides[last - 1]);
    let (mut column, mut row) = (start % row_len, start / row_len % rows);
    let (mut row_position, mut done) = (layout.position(start - column), 0);
    loop {
        let len = (row_len - column).min(count - done);
        visit(done, len, row_position.wrapping_add_signed(column as isize * stride), stride);
        done += len;
        if done == count {
            return;
        }
        (column, row) = (0, row + 1);
        if row == rows {
            (row, row_position) = (0, layout.position(start + done));
        } else {
            row_position = row_position.wrapping_add_signed(row_stride);
        }
    }
}
